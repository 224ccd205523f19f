"""Sums over processes of one machine, through Unix sockets.

Gloo hands each message to threads of its own, which wait milliseconds for a core when every core
has a rank. PPO takes about a hundred sums a second.
"""

import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from simgym.utils.arrays import Array

_BUFFER_BYTES = 1 << 22


class Neighbours:
    """One process's place in a binary tree. All call `listen`, then all `connect`, then `accept`.

    Each step raises `OSError` if another process is not there, dies, or takes over `seconds`.
    """

    def __init__(self, folder: Path, index: int, count: int, seconds: float) -> None:
        self._folder, self._index, self._count, self._seconds = folder, index, count, seconds
        self._sockets = ExitStack()
        self._parent: socket.socket | None = None
        self._children: list[socket.socket] = []

    def listen(self) -> None:
        self._door = self._keep(socket.socket(socket.AF_UNIX))
        self._door.bind(str(self._folder / str(self._index)))
        self._door.listen()

    def connect(self) -> None:
        for child in range(2 * self._index + 1, self._count)[:2]:
            self._children.append(self._keep(socket.socket(socket.AF_UNIX)))
            self._children[-1].connect(str(self._folder / str(child)))

    def accept(self) -> None:
        if self._index:
            self._parent = self._keep(self._door.accept()[0])

    def add_up(self, values: Array) -> None:
        """Replace contiguous `values` by their sum, which is the same to the bit everywhere."""
        for child in self._children:
            values += _receive(child, np.empty_like(values))
        if self._parent:
            self._parent.sendall(values.data)
            _receive(self._parent, values)
        for child in self._children:
            child.sendall(values.data)

    def close(self) -> None:
        self._sockets.close()

    def _keep(self, one: socket.socket) -> socket.socket:
        self._sockets.enter_context(one).settimeout(self._seconds)
        one.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        return one


def _receive(source: socket.socket, values: Array) -> Array:
    left = values.reshape(-1).view(np.uint8)
    while len(left):
        if not (size := source.recv_into(left.data)):
            raise ConnectionError("Connection closed by peer")
        left = left[size:]
    return values
