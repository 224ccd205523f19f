"""The log of a deployment: a line of JSON, and then a packed row for each tick."""

from __future__ import annotations

import json
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .faults import CAUSES
from .machine import MODES, Node

LOG_VERSION = 1
_ROWS_A_WRITE = 30


def log_row(joints: int) -> np.dtype[Any]:
    """Return the layout of a row."""
    sizes = dict.fromkeys(("target", "position", "velocity", "torque"), joints)
    sizes.update({"quaternion": 4, "gyro": 3, "command": 3, "reference": 7 + joints})
    head = [("time", "<f8"), ("mode", "u1"), ("cause", "u1")]
    return np.dtype([*head, *((name, "<f4", size) for name, size in sizes.items())])


class Log:
    """Writes a new file on a thread of its own, since a slow or full disk must fell no robot."""

    def __init__(self, path: Path, node: Node, say: Callable[[str], None]) -> None:
        names = node.controller.joint_names
        self._node, self._say, self._layout = node, say, log_row(len(names))
        self._rows: list[Any] = []
        self._waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._file = path.open("xb", buffering=0)
        head = {"format_version": LOG_VERSION, "joint_names": names, "modes": MODES}
        self._file.write(json.dumps({**head, "causes": CAUSES}).encode() + b"\n")
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def add(self, now: float) -> None:
        """Record the tick that the node has just taken."""
        node, controller = self._node, self._node.controller
        if not (node.reading and node.is_sending):
            return
        motors, imu = node.reading.motors, (node.reading.quaternion, node.reading.gyro)
        head = now, MODES.index(node.mode), CAUSES.index(node.cause), node.targets
        measured = motors["q"], motors["dq"], motors["tau_est"], *imu
        self._rows.append((*head, *measured, controller.stream.command, controller.window[1]))
        if len(self._rows) >= _ROWS_A_WRITE:
            self._flush()

    def _flush(self) -> None:
        if self._rows and self._thread.is_alive():
            self._waiting.put(np.array(self._rows, self._layout).tobytes())
        self._rows.clear()

    def _write(self) -> None:
        try:
            for rows in iter(self._waiting.get, b""):
                self._file.write(rows)
        except OSError as error:
            self._say(f"Warning: the log ends here: {error.strerror}.")

    def close(self) -> None:
        self._flush()
        self._waiting.put(b"")
        self._thread.join()
        self._file.close()
