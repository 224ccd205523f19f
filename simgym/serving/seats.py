"""The server's clients: how many there may be, and which must make room."""

import math
import threading
import time
from collections.abc import Iterator
from functools import partial

from websockets.frames import CloseCode
from websockets.sync.server import ServerConnection

MAX_CLIENTS = 64
KEPT_SECONDS = 10.0
"""For so long after an answer, a client keeps its seat whoever else comes."""


class Seats:
    """A silent client keeps its seat only while nobody needs it, and for at most `timeout` seconds.

    A robot's client may wait minutes for its operator, so the time-out alone cannot be short.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout, self._lock = timeout, threading.RLock()
        self._kept_until: dict[ServerConnection, float] = {}

    @property
    def full(self) -> bool:
        with self._lock:
            seated = self._kept_until.values()
            return len(seated) >= MAX_CLIENTS and min(seated) > time.monotonic()

    def take(self, client: ServerConnection) -> bool:
        """Seat a client if there is room. Those who never asked anything are the first to lose
        theirs."""
        with self._lock:
            if self.full:
                return False
            if len(self._kept_until) >= MAX_CLIENTS:
                silent = min(self._kept_until, key=self._kept_until.__getitem__)
                del self._kept_until[silent]
                why = "This client was silent, and another needed its place. Connect again."
                # Closing waits for an answer, which a silent client may never give.
                closing = partial(silent.close, CloseCode.GOING_AWAY, why)
                threading.Thread(target=closing, daemon=True).start()
            self._kept_until[client] = -math.inf
            return True

    def leave(self, client: ServerConnection) -> None:
        with self._lock:
            self._kept_until.pop(client, None)

    def requests(self, client: ServerConnection) -> Iterator[bytes | str]:
        """Yield what a client sends, for as long as it has its seat."""
        while True:
            try:
                data = client.recv(self._timeout)
            except TimeoutError:
                why = f"This client was silent for {self._timeout:g} s, the server's --timeout."
                client.close(CloseCode.GOING_AWAY, why)
                return
            if not self._keep(client, math.inf):
                return
            yield data

    def answered(self, client: ServerConnection) -> None:
        """Start the time for which a client keeps its seat. Call it before sending, which waits on
        a client that does not read."""
        self._keep(client, KEPT_SECONDS)

    def _keep(self, client: ServerConnection, seconds: float) -> bool:
        with self._lock:
            if seated := client in self._kept_until:
                self._kept_until[client] = time.monotonic() + seconds
            return seated
