"""The benchmark of `simgym deploy` on the simulated robot. See docs/benchmarks.md."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from simgym.benchmarks.measuring import Metrics
from simgym.errors import UserError, warn
from simgym.export.writer import export_policy
from simgym.runs.loading import load_policy

from ..onboard.node.machine import MOVE_SECONDS
from ..rehearsal.plots import read_log
from ..rehearsal.rehearsal import Conditions, Rehearsal

_DOMAIN, _WALK_SECONDS, _TIMEOUT_SECONDS = 71, 30.0, 30.0


class Operator:
    """Works the simulated robot in this process, and a node in another."""

    def __init__(self, conditions: Conditions, domain: int) -> None:
        from ..rehearsal.serving import Server  # It needs the extra `deploy`.

        self.rehearsal = Rehearsal(conditions, lambda _: None)
        self.robot, self.domain = self.rehearsal.robot, domain
        self.server, self._output = Server(self.rehearsal, domain), Path(os.devnull)

    @contextmanager
    def running(self, command: Sequence[object], log: Path) -> Iterator["Operator"]:
        """Start a node by its `command`, and end it as Ctrl-C does when the block is left."""
        place = "--interface", "lo", "--domain", self.domain, "--log", log
        self._output = log.with_suffix(".txt")
        with self._output.open("w") as output:
            words = [*map(str, (*command, *place))]
            self.node = psutil.Popen(words, stdout=output, stderr=subprocess.STDOUT)
        try:
            yield self
        finally:
            with suppress(psutil.NoSuchProcess):
                self.node.resume()
                self.node.terminate()
            self.wait(until=lambda: self.node.poll() is not None)

    @property
    def printed(self) -> str:
        return self._output.read_text()

    def watchdog(self) -> psutil.Process:
        """Return the node's watchdog."""
        return next(one for one in self.node.children() if "spawn_main" in "".join(one.cmdline()))

    def wait(self, seconds: float = 0.0, until: Callable[[], object] = lambda: True) -> float:
        """Simulate for `seconds`, and on `until` that holds. Return how long it took."""
        began = time.monotonic()
        while (taken := time.monotonic() - began) < seconds or not until():
            if taken > seconds + _TIMEOUT_SECONDS:
                raise UserError(f"The node did not do as expected. It said: {self.printed}")
            self.server.tick()
        return taken

    def hold(self) -> None:
        """Move the hanging robot to its stance."""
        self.wait(until=lambda: "passive" in self.printed or self.node.poll() is not None)
        if self.node.returncode is not None:
            raise UserError(f"The node has ended. It said: {self.printed}")
        self.rehearsal.press("1")
        self.wait(until=lambda: not self.robot.is_damped)

    def stand_up(self) -> None:
        """Take the robot from its gantry to standing free."""
        self.hold()
        for key, seconds in (("g", MOVE_SECONDS + 0.2), ("2", 0.5), ("g", 1.5)):
            self.rehearsal.press(key)
            self.wait(seconds)


def _overturn(operator: Operator) -> None:
    operator.robot.data.qpos[2:7] = 1.5, 0.5**0.5, 0.5**0.5, 0, 0


def _race(operator: Operator) -> None:
    """A motor that runs away is driven on until the node damps it."""
    robot, step = operator.robot, operator.robot.step

    def racing() -> None:
        step()
        robot.data.qvel[-1] = 30 * (not robot.is_damped)

    vars(robot)["step"] = racing


FAULTS: dict[str, Callable[[Operator], object]] = {
    "stop_button": lambda operator: operator.rehearsal.press(" "),
    "stale_state": lambda operator: operator.rehearsal.press("f"),
    "bad_crc": lambda operator: operator.rehearsal.press("c"),
    "nan": lambda operator: operator.rehearsal.press("n"),
    "hot_motor": lambda operator: operator.rehearsal.press("h"),
    "tilt": _overturn,
    "joint_speed": _race,
    "hang": lambda operator: operator.node.suspend(),
    "ctrl_c": lambda operator: operator.node.send_signal(signal.SIGINT),
    "exception": lambda operator: operator.watchdog().kill(),
    "sigkill": lambda operator: operator.node.kill(),
}
"""What each does to a running node and its robot."""


def deploy(threads: int) -> Metrics:
    """Measure the node's rate of commands on a walk, and how soon each fault leads to damping."""
    if not find_spec("cyclonedds"):
        warn("humanoid-deploy needs the extra `deploy`, and measures nothing without it.")
        return {}
    with TemporaryDirectory() as name:
        export_policy(load_policy("humanoid"), model := Path(name, "policy.onnx"), int8=True)
        command = [sys.executable, "-m", "simgym", "deploy", model]
        metrics: Metrics = {}
        for fault, cause in FAULTS.items():
            log, is_first = Path(name, f"{fault}.log"), not metrics
            with Operator(Conditions(), _DOMAIN).running(command, log) as operator:
                operator.stand_up()
                operator.rehearsal.sticks[0] = 0.6
                operator.wait(_WALK_SECONDS if is_first else 2.0)
                if operator.robot.is_damped:
                    raise UserError(f"The node damped before the fault: {operator.printed}")
                cause(operator)
                seconds = operator.wait(until=lambda: operator.robot.is_damped)
            metrics |= _rates(log) if is_first else {}
            metrics[f"{fault}_to_damping_ms"] = 1000 * seconds
        return metrics


def _rates(log: Path) -> Metrics:
    head, rows = read_log(log)
    gaps = 1000 * np.diff(rows["time"][rows["mode"] == head.modes.index("running")])
    found = {"commands_per_second": 1000 / gaps.mean(), "longest_gap_ms": gaps.max()}
    return found | {f"gap_p{share}_ms": np.percentile(gaps, share) for share in (50, 99)}
