"""Running a rehearsal in real time, on the G1's topics, on loopback alone."""

import gc
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from simgym.errors import UserError
from simgym.files import check_writable
from simgym.output.viewer import open_viewer

from ..model.robot import load_robot
from ..motions.clip import Clip, save_clip
from ..onboard.node.dds import LOOPBACK, Channel, participant_on
from ..onboard.node.messages import COMMAND, COMMAND_TOPIC, ROBOT_DOMAIN, STATE, STATE_TOPIC
from .rehearsal import KEYS, Conditions, Rehearsal
from .simulated import STEP_SECONDS

_MOST_BEHIND = 0.05
"""Seconds that it catches up on. Past that, the simulation's clock slips."""
_TICKS_A_PICTURE = 16


class Server:
    """Publishes a rehearsal's states, and feeds it the commands."""

    def __init__(self, rehearsal: Rehearsal, domain: int) -> None:
        if domain == ROBOT_DOMAIN:
            raise UserError(f"Real robots are in domain {domain}. Rehearse in another.")
        own = participant_on(LOOPBACK[0], domain)
        self._send = Channel(own, STATE_TOPIC, STATE).sender()
        self._commands = Channel(own, COMMAND_TOPIC, COMMAND).receiver()
        self.rehearsal, self._due = rehearsal, 0.0

    def tick(self) -> None:
        """Wait for the next step's time, and take it."""
        self._due = max(self._due + STEP_SECONDS, time.monotonic() - _MOST_BEHIND)
        time.sleep(max(self._due - time.monotonic(), 0))
        for state in self.rehearsal.tick(self._commands()):
            self._send(state)


@contextmanager
def _keyboard() -> Iterator["queue.SimpleQueue[str]"]:
    """Yield the keys as they are typed, or as a pipe brings them. On Windows they need Enter."""
    keys: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read() -> None:
        with open(0, "rb", buffering=0, closefd=False) as typed:
            while key := typed.read(1):
                keys.put(key.decode("latin-1").lower())

    with ExitStack() as stack:
        if sys.platform != "win32" and sys.stdin.isatty():
            import termios
            import tty

            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setcbreak(0)
        threading.Thread(target=read, daemon=True).start()
        yield keys


def serve(
    options: Mapping[str, Any], domain: int, record: Path | None, overwrite: bool, viewer: bool
) -> None:
    """Run the simulated robot until Ctrl-C, and then `record` what it did as a clip."""
    check_writable(record, overwrite)
    rehearsal = Rehearsal(Conditions.parse(options), lambda line: print(line, flush=True))
    robot, g1 = rehearsal.robot, load_robot()
    server, signal_before = Server(rehearsal, domain), signal.getsignal(signal.SIGTERM)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, signal_before)
        keys, window = stack.enter_context(_keyboard()), None
        if viewer:
            window = stack.enter_context(open_viewer(robot.model, robot.data, "--record FILE"))
        print(f"A G1 hangs from its gantry, on loopback in domain {domain}.\n{KEYS}", flush=True)
        gc.freeze()
        while not window or window.is_running():
            while not keys.empty():
                rehearsal.press(keys.get())
            server.tick()
            if not record:
                rehearsal.poses.clear()
            if window and not rehearsal.ticks % _TICKS_A_PICTURE:
                window.sync()
    if record:
        qpos = np.zeros((len(rehearsal.poses), g1.model.nq))
        qpos[:, [*range(7), *(7 + robot.slots)]] = rehearsal.poses
        save_clip(Clip(record.stem, qpos), g1, record, overwrite)
        print(f"Clip: {record}")
