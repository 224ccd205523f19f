"""Toy tasks with cases, whose scores are known, written as a user's plug-ins would be."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics

import simgym
from simgym.batched import Case
from simgym.config import Config
from tests.toys import Reach, ReachSettings

ROOMS = "tests.scored:Rooms"


class RoomSettings(ReachSettings):
    rooms: tuple[str, ...] = ("a", "b", "locked")
    doors: int = 0
    still: bool = False
    exam: bool = False
    length: int = 8


class Rooms(Reach):
    """`Reach`, where a locked room and a room's first door fail. It takes one room for a batch."""

    Settings = RoomSettings
    evaluation_settings: ClassVar = {"exam": True}
    episodes_per_case = 4
    cases_are_sample = False
    error_metrics = ("distance",)

    def _build(self):
        self.barred = np.zeros(self.num_envs, bool)
        return super()._build()

    def cases(self):
        doors = ("door", range(self.settings.doors)) if self.settings.doors else None
        return [Case(room, {"room": room}, doors) for room in self.settings.rooms]

    def _reset(self, ids, options):
        super()._reset(ids, options)
        if self.settings.still:
            self.position[ids], self.goal[ids] = 0, 0.5
        self.room = options.get("room", "")
        doors = np.array(options.get("door", [1] * self.num_envs))
        self.barred[ids] = self.room.startswith("locked") | (doors[ids] == 0)

    def _step(self, actions, live):
        step = super()._step(actions * ~self.barred[:, None], live)
        step.info["is_success"] &= ~self.barred
        return step


class Trap(simgym.Disturbance):
    """It strikes every other env at the third step, but never in room b. Half of those fail."""

    class Values(Config):
        size: float = 0.0

    harsh: ClassVar = {"size": 1.0}

    def setup(self):
        self.happened = self.keep("happened", dtype=bool, report=True)

    def reset(self, ids):
        self.happened[ids] = False

    def before_step(self, ids):
        task = self.world.task
        due = ids[(task.episode_steps[ids] == 3) & (ids % 2 == 0) & ~task.barred[ids]]
        if task.room != "b":
            self.happened[due] = True
            task.barred[due[due % 4 == 0]] = True


def wrapped(**settings):
    return RecordEpisodeStatistics(gym.make("toys/Rooms-v0", **settings))


simgym.register_env("toys/Rooms-v0", ROOMS)
