"""`simgym serve`: a policy behind a websocket."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from itertools import chain
from queue import Empty, SimpleQueue
from socket import AF_INET, AF_INET6, create_server
from typing import Any, Self

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from simgym.errors import UserError
from simgym.policies.runner import Runner
from simgym.progress import say
from simgym.spaces import space_to_json
from simgym.tasks import make_envs, policy_settings
from simgym.trial import Trial

from .session import Session, executed
from .wire import EXTENSION, MAX_MESSAGE_BYTES, VERSION, pack, unpack

MAX_CLIENTS = 64
_HANDOVER_SECONDS = 0.1
"""How long a new client waits for the policy of one that is leaving, before another is loaded."""


class PolicyServer:
    """Listens from when it is made. `load` is called again for each further client at a time."""

    def __init__(
        self,
        load: Callable[[], Runner],
        host: str = "127.0.0.1",
        port: int = 8000,
        label_spec: dict[str, Any] | None = None,
    ) -> None:
        runner = load()
        self._load, self._idle = load, SimpleQueue[Runner]()
        self._idle.put(runner)
        self._seats, self._loading = threading.Semaphore(MAX_CLIENTS), threading.Lock()
        self._vocabulary = (label_spec or {}).get("instruction", {}).get("vocabulary", [])
        self._metadata = pack({EXTENSION: _describe(runner)})
        try:
            listener = create_server((host, port), family=AF_INET6 if ":" in host else AF_INET)
        except (OSError, TypeError) as error:
            raise UserError(
                f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
            ) from None
        self.address = f"ws://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        self.is_local = ip_address(listener.getsockname()[0]).is_loopback
        (quiet := logging.getLogger("simgym.remote")).addHandler(logging.NullHandler())
        self._server = serve(
            self._attend,
            sock=listener,
            origins=[None],  # a web page's scripts can reach loopback, and always name an origin
            process_request=_answer_health_check,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            ping_interval=None,
            logger=quiet,
        )

    @classmethod
    def of(
        cls,
        source: str,
        env_id: str | None = None,
        overrides: Iterable[str] = (),
        runtime: str = "torch",
        device: str = "cpu",
        **address: Any,
    ) -> Self:
        """A server of any `POLICY` but the expert."""
        if source == "expert":
            raise UserError("The expert reads the simulator, so it cannot be served.")
        trial = Trial.of(source, env_id, overrides, runtime)
        env = make_envs(trial.env_id, 1, trial.env_settings)

        def load() -> Runner:
            runner = trial.runner(env, device)
            runner.env_id = trial.env_id
            runner.env_kwargs = policy_settings(trial.env_id, trial.env_settings)
            return runner

        return cls(load, label_spec=getattr(env.unwrapped, "label_spec", {}), **address)

    def serve_forever(self) -> None:
        self._server.serve_forever()

    def close(self) -> None:
        self._server.shutdown()

    def _attend(self, client: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            if not self._seats.acquire(blocking=False):
                client.send(f"The server has its limit of {MAX_CLIENTS} clients.")
                return
            try:
                client.send(self._metadata)
                self._converse(client, client.recv())
            finally:
                self._seats.release()

    def _converse(self, client: ServerConnection, first: bytes | str) -> None:
        """As in openpi, an error is sent as text, and ends the connection."""
        runner = self._take_policy()
        try:
            session = Session(runner, self._vocabulary)
            for data in chain([first], client):
                try:
                    reply = _reply(session, data)
                except Exception as error:  # a policy can raise anything, and the server stays up
                    ours = isinstance(error, UserError)
                    say(f"Refused a request: {error}" if ours else traceback.format_exc())
                    client.send(str(error) if ours else repr(error))
                    client.close(CloseCode.INTERNAL_ERROR)
                    return
                client.send(reply)
        finally:
            self._idle.put(runner)

    def _take_policy(self) -> Runner:
        with suppress(Empty):
            return self._idle.get(timeout=_HANDOVER_SECONDS)
        with self._loading:
            return self._load()


def _reply(session: Session, data: bytes | str) -> bytes:
    try:
        request = unpack(data)
    except ValueError as error:
        raise UserError(f"The request is malformed: {error}.") from None
    start = time.perf_counter()
    answer = session.answer(request)
    return pack(answer | {"server_timing": {"infer_ms": 1000 * (time.perf_counter() - start)}})


def _describe(runner: Runner) -> dict[str, Any]:
    return {
        "version": VERSION,
        "env_id": runner.env_id,
        "env_kwargs": runner.env_kwargs,
        "observation_space": space_to_json(runner.observation_space),
        "action_space": space_to_json(runner.action_space),
        "control_dt": runner.control_dt,
        "execute": executed(runner),
    }


def _answer_health_check(client: ServerConnection, request: Request) -> Response | None:
    return client.respond(HTTPStatus.OK, "OK\n") if request.path == "/healthz" else None
