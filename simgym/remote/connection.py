"""One websocket to a policy's server. Whatever goes wrong on it is a `PolicyLostError`."""

import re
import socket
import struct
import sys
import time
import weakref
from contextlib import ExitStack
from typing import Any, NoReturn, cast
from urllib.parse import urlsplit

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from simgym.errors import PolicyLostError, UserError
from simgym.output.progress import say

from .wire import MAX_MESSAGE_BYTES, pack, unpack

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_RETRY_SECONDS = 0.2


class Connection:
    """An open websocket, on which each request gets one answer within `timeout` seconds."""

    def __init__(self, address: str, timeout: float) -> None:
        self.address, self.timeout = address, timeout
        stack = ExitStack()
        try:
            self._socket = _wait_for_server(address, timeout, stack)
        except (OSError, ValueError, ImportError, WebSocketException) as error:
            raise UserError(
                f"Cannot connect to {address}: {str(error).rstrip('.')}. Start the policy's "
                "server, or check its host and port."
            ) from None
        self.close = weakref.finalize(self, stack.close)
        limit_sending(self._socket.socket, timeout)
        self.metadata = self.ask(None)
        """What the server says first."""

    def ask(self, request: dict[str, Any] | None) -> dict[Any, Any]:
        """Send a request, if one is given, and return the server's next message."""
        try:
            if request is not None:
                self._socket.send(pack(request))
            answer = self._socket.recv(self.timeout)
        except TimeoutError:
            self.fail(f"gave no answer within {self.timeout:g} s. Raise policy.timeout")
        except (OSError, WebSocketException) as error:
            self.fail(f"dropped the connection ({error}). Look at the server's log")
        if isinstance(answer, str):  # openpi's way to report an error
            text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", answer[-2000:])
            self.fail(f"reports an error: {text.strip().rstrip('.')}")
        try:
            return unpack(answer)
        except ValueError as error:
            self.fail(f"sent a malformed answer: {error}")

    def fail(self, what: str) -> NoReturn:
        """Hang up, so that no late answer is ever taken for that of a later request."""
        self.close()
        raise PolicyLostError(f"The policy at {self.address} {what}.") from None


def _wait_for_server(address: str, timeout: float, stack: ExitStack) -> ClientConnection:
    """A server refuses connections until it has loaded its policy. openpi's client waits too."""
    deadline, told = time.monotonic() + timeout, False
    while True:
        try:
            opening = connect(
                address,
                proxy=None if urlsplit(address).hostname in _LOOPBACK else True,
                compression=None,
                max_size=MAX_MESSAGE_BYTES,
                open_timeout=timeout,
                close_timeout=1,
                ping_interval=None,  # openpi's server answers no ping while its model runs
            )
            return cast(ClientConnection, stack.enter_context(opening))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise OSError(f"nothing listened for {timeout:g} s (policy.timeout)") from None
        if not told:
            say(f"Waiting for a server at {address}, for up to {timeout:g} s (policy.timeout).")
        told = True
        time.sleep(_RETRY_SECONDS)


def limit_sending(connection: socket.socket, seconds: float) -> None:
    """Give up sending after `seconds`. A large message would otherwise wait for ever on a peer that
    has stopped reading."""
    whole = int(seconds) + 1
    value = (
        struct.pack("L", 1000 * whole) if sys.platform == "win32" else struct.pack("ll", whole, 0)
    )
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, value)
