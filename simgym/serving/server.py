"""`simgym serve`: a policy behind a websocket."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from itertools import chain
from queue import Empty, SimpleQueue
from socket import AF_INET, AF_INET6, create_server
from typing import Any, Literal, Self

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from simgym.adapters.making import make_envs, policy_settings
from simgym.errors import UserError
from simgym.evaluation.setup import EvaluationSetup
from simgym.inputs.names import policy_name
from simgym.output.progress import say
from simgym.policies.runner import Runner
from simgym.remote.connection import limit_sending
from simgym.remote.wire import EXTENSION, MAX_MESSAGE_BYTES, VERSION, pack, unpack
from simgym.utils.spaces import space_to_json

from .seats import MAX_CLIENTS, Seats
from .session import ClientSession, Footprint, executed, shrink

_FULL = f"The server has its limit of {MAX_CLIENTS} clients."
_SENDING_SECONDS = 60
_HANDOVER_SECONDS = 0.1
"""How long a new client waits for the policy of one that is leaving, before another is loaded."""


class PolicyServer:
    """Listens from when it is made. `load` is called again for each further client at a time.

    `actions`, `max_batch` and `timeout` are the options of `simgym serve`.
    """

    def __init__(
        self,
        load: Callable[[], Runner],
        host: str = "127.0.0.1",
        port: int = 8000,
        label_spec: dict[str, Any] | None = None,
        actions: int | Literal["all"] | None = None,
        max_batch: int | None = None,
        timeout: float = 3600,
    ) -> None:
        runner = load()
        self._load, self._idle = load, SimpleQueue[Runner]()
        self._idle.put(runner)
        self._seats, self._loading = Seats(timeout), threading.Lock()
        self._footprint, self._actions = Footprint(runner, max_batch), actions
        label_spec = label_spec or getattr(runner.policy, "label_spec", {})
        self._vocabulary = label_spec.get("instruction", {}).get("vocabulary", [])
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
            origins=[None],  # a browser's scripts can reach loopback, and always name an origin
            process_request=self._answer_health_check,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=1,  # or a client could make it hold sixteen messages of that size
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
        trust: bool = False,
        **options: Any,
    ) -> Self:
        """Make a server of any `POLICY` but the expert."""
        if policy_name(source) == "expert":
            raise UserError("The expert reads the simulator, so it cannot be served.")
        setup = EvaluationSetup.of(source, env_id, overrides, runtime, trust, needs_env=False)
        env = make_envs(setup.env_id, 1, setup.env_settings) if setup.env_id else None

        def load() -> Runner:
            runner = setup.runner(env, device)
            runner.env_id = setup.env_id or None
            runner.env_kwargs = policy_settings(setup.env_id, setup.env_settings)
            return runner

        return cls(load, label_spec=getattr(env and env.unwrapped, "label_spec", {}), **options)

    def serve_forever(self) -> None:
        self._server.serve_forever()

    def close(self) -> None:
        self._server.shutdown()

    def _attend(self, client: ServerConnection) -> None:
        limit_sending(client.socket, _SENDING_SECONDS)
        with suppress(ConnectionClosed):
            if not self._seats.take(client):
                client.send(_FULL)
                return
            try:
                client.send(self._metadata)
                requests = self._seats.requests(client)
                if (first := next(requests, None)) is not None:
                    self._converse(client, chain([first], requests))
            finally:
                self._seats.leave(client)

    def _converse(self, client: ServerConnection, requests: Iterator[bytes | str]) -> None:
        """As in openpi, an error is sent as text, and ends the connection."""
        runner = self._take_policy()
        try:
            session = ClientSession(runner, self._vocabulary, self._footprint, self._actions)
            for data in requests:
                try:
                    reply = _reply(session, data)
                except Exception as error:  # a policy can raise anything, and the server stays up
                    ours = isinstance(error, UserError)
                    say(f"Refused a request: {error}" if ours else traceback.format_exc())
                    self._seats.answered(client)
                    client.send(str(error) if ours else repr(error))
                    client.close(CloseCode.INTERNAL_ERROR)
                    return
                self._seats.answered(client)
                client.send(reply)
        finally:
            shrink(runner.policy)
            self._idle.put(runner)

    def _take_policy(self) -> Runner:
        with suppress(Empty):
            return self._idle.get(timeout=_HANDOVER_SECONDS)
        with self._loading:
            return self._load()

    def _answer_health_check(self, client: ServerConnection, request: Request) -> Response | None:
        if request.path != "/healthz":
            return None
        if self._seats.full:
            return client.respond(HTTPStatus.SERVICE_UNAVAILABLE, f"{_FULL}\n")
        return client.respond(HTTPStatus.OK, "OK\n")


def _reply(session: ClientSession, data: bytes | str) -> bytes:
    try:
        request = unpack(data)
    except ValueError as error:
        raise UserError(f"The request is malformed: {error}.") from None
    start = time.perf_counter()
    answer = session.answer(request)
    return pack(answer | {"server_timing": {"infer_ms": 1000 * (time.perf_counter() - start)}})


def _describe(runner: Runner) -> dict[str, Any]:
    hashes = runner.inputs.items()
    inputs = {key: files for key, files in hashes if key.removeprefix("env.") in runner.env_kwargs}
    return ({"inputs": inputs} if inputs else {}) | {
        "version": VERSION,
        "env_id": runner.env_id,
        "env_kwargs": runner.env_kwargs,
        "observation_space": space_to_json(runner.observation_space),
        "action_space": space_to_json(runner.action_space),
        "control_dt": runner.control_dt,
        "execute": executed(runner),
    }
