"""A node and the simulated robot on one clock, with no DDS between them."""

from simgym.envs.humanoid.onboard.node import machine
from simgym.envs.humanoid.onboard.node.repertoire import Repertoire
from simgym.envs.humanoid.rehearsal.rehearsal import Conditions, Rehearsal


class Lockstep:
    def __init__(self, export, clips=(), skills=(), **conditions):
        self.said, self.sent, self.arrived, self.lost_seconds = [], [], [], 0
        self.rehearsal = Rehearsal(Conditions(**conditions), self.said.append)
        self.robot = self.rehearsal.robot
        self.node = machine.Node(Repertoire(export, clips, skills), self, 5, self.said.append)

    def send(self, command):
        self.sent.append(command)

    def states(self):
        return self.arrived

    def run(self, keys="", seconds=0.04, each=lambda: None):
        for key in keys:
            self.rehearsal.press(key)
        for _ in range(round(500 * seconds)):
            self.arrived, self.sent = self.rehearsal.tick(self.sent), []
            self.node.tick(self.robot.data.time + self.lost_seconds)
            each()
        return self

    def stand_up(self):
        self.run(seconds=machine.LISTEN_SECONDS + 0.02)
        return self.run("1g", max(machine.MOVE_SECONDS + 0.02, 1)).run("2", 0.2).run("g", 0.7)
