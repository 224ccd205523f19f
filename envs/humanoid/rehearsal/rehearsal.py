"""The simulated G1 behind a link that loses and delays packets, with keys for its remote."""

from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from pydantic import Field

from simgym.config import Config
from simgym.utils.arrays import Array

from ..motions.clip import FPS
from ..onboard.node.messages import BUTTON_BITS, REMOTE, crc
from .simulated import STEP_SECONDS, SimulatedG1, load_model

BUTTON_KEYS = {"1": "start", "2": "A", " ": "select", "x": "X", "y": "Y", "[": "left", "]": "right"}
STICK_KEYS = {"w": (0, 1), "s": (0, -1), "a": (1, -1), "d": (1, 1), "q": (2, -1), "e": (2, 1)}
"""The stick that a key moves, of ly, lx and rx, and its direction."""
KEYS = """\
Remote: 1 start, 2 A, space select (damp), x X, y Y, [ left, ] right.
Sticks: w s forward and back, a d sideways, q e turn, 0 centres them.
World: g lowers, releases or hoists. p pushes. Ctrl-C ends.
Faults: h heats a motor, f cuts off the states, c gives one a bad CRC, n one with NaN."""
_STICK_STEP, _PRESS_SECONDS, _PUSH_SECONDS, _KEY_PUSH, _HOT = 0.25, 0.1, 2.0, 0.4, 100
_REMOTE_HEAD = 0x5155


class Conditions(Config):
    """The options of `simgym sim-robot` that shape the robot and its world."""

    model: Path | None = None
    mode_machine: int = Field(default=5, ge=0, le=255)
    noise: float = Field(default=1.0, ge=0, le=10)
    push: float = Field(default=0.0, ge=0, le=5)
    friction: float = Field(default=1.0, gt=0, le=10)
    delay_ms: float = Field(default=0.0, ge=0, le=1000)
    jitter_ms: float = Field(default=0.0, ge=0, le=1000)
    loss: float = Field(default=0.0, ge=0, le=1)
    seed: int = 0


class Line:
    """One direction of the link. Packets keep their order, as DDS's readers see them."""

    def __init__(self, conditions: Conditions, random: np.random.Generator) -> None:
        self._conditions, self._random = conditions, random
        self._on_the_way: deque[tuple[float, Array]] = deque()

    def carry(self, messages: Iterable[Array], now: float) -> list[Array]:
        """Take in `messages`, and return those that arrive by `now`, in seconds."""
        given, arrived = self._conditions, []
        for message in messages:
            if self._random.random() >= given.loss:
                late = given.delay_ms + given.jitter_ms * self._random.random()
                self._on_the_way.append((now + late / 1000, message))
        while self._on_the_way and self._on_the_way[0][0] <= now:
            arrived.append(self._on_the_way.popleft()[1])
        return arrived


class Rehearsal:
    """Call `tick` every `STEP_SECONDS`. `poses` gathers the robot's at the rate of a clip."""

    def __init__(self, conditions: Conditions, say: Callable[[str], None]) -> None:
        self.conditions, self._say, random = conditions, say, np.random.default_rng(conditions.seed)
        model = load_model(conditions.model)
        model.geom_friction[:, 0] *= conditions.friction
        self.robot = SimulatedG1(model, conditions.noise, random)
        self._inward, self._outward = Line(conditions, random), Line(conditions, random)
        self.sticks, self.poses, self.ticks = np.zeros(3), list[Array](), 0
        self._pressed: dict[str, float] = {}
        self._spoiled, self._is_cut, self._seen = "", False, (True, False)

    def press(self, key: str) -> None:
        """Act on one of `KEYS`."""
        robot = self.robot
        if key in BUTTON_KEYS:
            self._pressed[BUTTON_KEYS[key]] = robot.data.time + _PRESS_SECONDS
        elif key in STICK_KEYS or key == "0":
            stick, way = STICK_KEYS.get(key, (0, 0))
            self.sticks[stick] += way * _STICK_STEP
            self.sticks = self.sticks.clip(-1, 1) * abs(way) + 0.0
            self._say("Sticks: ly {:g}, lx {:g}, rx {:g}.".format(*self.sticks))
        elif key == "g":
            robot.work_gantry()
            self._say(f"The robot is {robot.gantry}.")
        elif key == "p":
            robot.push(_KEY_PUSH)
        elif key == "h":
            robot.celsius[0] = robot.celsius[1] if robot.celsius[0] == _HOT else _HOT
            self._say(f"The first motor is at {robot.celsius[0]} degrees.")
        elif key == "f":
            self._is_cut = not self._is_cut
            self._say("The states are cut off." if self._is_cut else "The states flow again.")
        elif key in ("c", "n"):
            self._spoiled = key

    def tick(self, commands: Iterable[Array]) -> list[Array]:
        """Take the `commands` that were sent, simulate a step, and return the states to publish."""
        robot = self.robot
        for command in self._inward.carry(commands, robot.data.time):
            is_ours = command["mode_machine"] == self.conditions.mode_machine
            if is_ours and not command["mode_pr"] and command["crc"] == crc(command):
                robot.obey(command)
        if not self.ticks % round(1 / (FPS * STEP_SECONDS)):
            self.poses.append(robot.data.qpos.copy())
            self._report()
        self.ticks += 1
        if robot.gantry == "released" and not self.ticks % round(_PUSH_SECONDS / STEP_SECONDS):
            robot.push(self.conditions.push)
        robot.step()
        return self._outward.carry([] if self._is_cut else [self._state()], robot.data.time)

    def _report(self) -> None:
        (was_damped, had_fallen), robot = self._seen, self.robot
        self._seen = is_damped, has_fallen = robot.is_damped, robot.has_fallen
        if is_damped != was_damped:
            self._say("The motors are damped." if is_damped else "The motors are driven.")
        if has_fallen and not had_fallen:
            self._say("The robot is down.")

    def _state(self) -> Array:
        state, now = self.robot.state(), self.robot.data.time
        remote = state["wireless_remote"].view(REMOTE)
        remote["head"], (remote["ly"], remote["lx"], remote["rx"]) = _REMOTE_HEAD, self.sticks
        remote["buttons"] = sum(BUTTON_BITS[k] for k, until in self._pressed.items() if now < until)
        state["mode_machine"] = self.conditions.mode_machine
        if self._spoiled == "n":
            state["imu_state"]["gyroscope"][0] = np.nan
        state["crc"], self._spoiled = crc(state) ^ (self._spoiled == "c"), ""
        return state
