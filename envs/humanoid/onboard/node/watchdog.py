"""A second process that damps the robot if the node hangs or dies.

The node sends a byte at each tick, which says whether it is driving the motors. The watchdog
answers with one for each command of its own.
"""

from __future__ import annotations

import multiprocessing
import os
import select
import signal
import socket
import time
from contextlib import suppress

from ..rotations import Array
from .dds import Channel, participant_on
from .messages import COMMAND, COMMAND_TOPIC

_ARMED, _IDLE = b"a", b"i"
_RESEND_SECONDS, _LAST_SECONDS, _START_SECONDS = 0.002, 1.0, 60.0


def _watch(line: socket.socket, interface: str, domain: int, damping: Array, wait: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It ends with the node, and never before it.
    if hasattr(os, "setsid"):
        os.setsid()  # It must outlive the node's terminal.
    send = Channel(participant_on(interface, domain), COMMAND_TOPIC, COMMAND).sender()
    line.setblocking(False)
    is_armed, timeout = False, wait
    with suppress(ConnectionError):
        line.send(_IDLE)
        while True:
            if select.select([line], [], [], timeout)[0]:
                if not (beats := line.recv(4096)):
                    break
                is_armed, timeout = beats[-1:] == _ARMED, wait
            elif is_armed:
                with suppress(BlockingIOError):
                    line.send(_ARMED)
                send(damping)
                timeout = _RESEND_SECONDS
    for _ in range(round(_LAST_SECONDS / _RESEND_SECONDS) * is_armed):
        send(damping)
        time.sleep(_RESEND_SECONDS)


class Watchdog:
    """Starts the process, which sends the command `damping` once `patience` seconds pass with no
    `beat`, or the node's process ends."""

    def __init__(self, interface: str, domain: int, damping: Array, patience: float) -> None:
        self._line, other = socket.socketpair()
        arguments = other, interface, domain, damping, patience
        self._process = multiprocessing.get_context("spawn").Process(None, _watch, args=arguments)
        with other:
            self._process.start()
        self._line.settimeout(_START_SECONDS)
        if not self._line.recv(1):
            raise RuntimeError("The watchdog did not start.")
        self._line.setblocking(False)

    def beat(self, is_armed: bool) -> None:
        """Show that the node lives."""
        try:
            self._line.send(_ARMED if is_armed else _IDLE)
        except OSError:
            raise RuntimeError("The watchdog has died or hangs, so the node ends.") from None

    def has_damped(self) -> bool:
        """Say whether it has sent a command since the last call."""
        with suppress(OSError):
            return bool(self._line.recv(4096))
        return False

    def close(self) -> None:
        """Let it end. If the last beat was armed, it first damps for a second."""
        self._line.close()
        self._process.join(2 * _LAST_SECONDS)
