"""A policy that asks a server: `simgym serve`, openpi's own, or any that speaks its protocol."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from simgym.adapters.making import make_envs, policy_settings
from simgym.config import Config
from simgym.errors import UserError, unknown
from simgym.inputs.trust import Trust, require_trusted
from simgym.policies.base import ChunkedPolicy
from simgym.policies.fit import TrainedOn, require_fit
from simgym.policies.runner import Runner
from simgym.registry import ENVS
from simgym.utils.arrays import Array, Observation
from simgym.utils.envs import AnyEnv, control_dt, single_spaces
from simgym.utils.spaces import TEXT, Space, as_parts, holds_text
from simgym.utils.text import text_of, words_in

from .connection import Connection
from .wire import ACTIONS, EXTENSION, PROMPT, VERSION, usual_key


class RemoteSettings(Config):
    """The settings of a policy at a `ws://` address."""

    timeout: float = Field(60.0, gt=0, le=1e6)
    """The seconds to wait for the server to listen, and for each answer."""
    keys: dict[str, str | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The server's name for a part of the observation, or null to leave that out."""
    actions_key: str = ACTIONS
    """The key under which the server's answer has the actions."""
    prompt: str | None = None
    """This text is sent in place of the env's instruction."""
    execute: PositiveInt | None = None
    """The actions of a chunk that are taken before the next request. By default all are."""


class Served(TrainedOn):
    """What `simgym serve` says of its policy."""

    version: int
    """The version of simgym's additions to the protocol."""
    env_id: str | None
    """The env that the policy is for."""
    execute: NonNegativeInt
    """The actions that are taken from one decision to the next, or 0 for a whole chunk."""


class RemotePolicy(ChunkedPolicy):
    """Asks about one env at a time, and takes the server to have no memory."""

    def __init__(
        self, connection: Connection, settings: RemoteSettings, spaces: tuple[Space, Space]
    ) -> None:
        self.connection, self.settings = connection, settings
        self.execute = settings.execute or 0
        self._action = spaces[1].shape or ()
        parts = as_parts(spaces[0])
        for part in settings.keys.keys() - (names := {part or "observation" for part in parts}):
            raise unknown("part in policy.keys:", part, names)
        unasked = {"privileged", *(name for name, part in parts.items() if holds_text(name, part))}
        self.choose_keys(p for p in parts if p not in unasked or p in settings.keys)
        self.vocabulary: list[str] = []

    def choose_keys(self, parts: Iterable[str]) -> None:
        """Send `parts` of the observation, under the user's names for them or else openpi's."""
        keys = {p: self.settings.keys.get(p or "observation", usual_key(p)) for p in parts}
        self.keys = {part: key for part, key in keys.items() if key}

    def speak(self, vocabulary: list[str]) -> None:
        """Send the instruction as text, and not as these words' numbers."""
        self.vocabulary = vocabulary
        if "instruction" in self.keys.keys() - self.settings.keys.keys():
            self.keys["instruction"] = PROMPT

    def decide_for(self, asking: Array, obs: Observation, time: Array) -> Array:
        parts = as_parts(obs)
        chunks = [self._ask(parts, row) for row in np.flatnonzero(asking).tolist()]
        horizon = min(map(len, chunks), default=1)
        answer = np.zeros((len(time), horizon, *self._action))
        for row, chunk in zip(np.flatnonzero(asking), chunks, strict=True):
            answer[row] = chunk[:horizon]
        return answer

    def _ask(self, parts: Mapping[str, Array], row: int) -> Array:
        request: dict[str, Any] = {key: parts[part][row] for part, key in self.keys.items()}
        if self.vocabulary and (key := self.keys.get("instruction")):
            # A text that has no tokens goes as it was typed.
            request[key] = words_in(request[key], self.vocabulary) or text_of(
                parts.get(TEXT, parts["instruction"])[row]
            )
        if self.settings.prompt is not None:
            request[self.keys.get("instruction", PROMPT)] = self.settings.prompt
        return self._actions(self.connection.ask(request), self.settings.actions_key, ())

    def _actions(self, answer: Mapping[Any, Any], key: str, batch: tuple[int, ...]) -> Array:
        """[*batch, horizon, *action]. A single action is a chunk of one."""
        fail = self.connection.fail
        if key not in answer:
            fail(f"answered with {list(answer)!s:.200} but no {key!r}. Set policy.actions_key")
        try:
            chunk = np.asarray(answer[key])
        except ValueError:
            chunk = np.asarray(None)
        if chunk.dtype.kind not in "iuf" or not np.isfinite(chunk).all():
            fail(f"sent a malformed answer: its {key!r} must be an array of finite numbers")
        chunk = chunk[None] if not batch and chunk.shape == self._action else chunk
        horizon = chunk.shape[len(batch) :][:1]
        if horizon in ((), (0,)) or chunk.shape != (*batch, *horizon, *self._action):
            wanted = ", ".join(map(str, (*batch, "horizon", *self._action)))
            fail(f"sent {key!r} of shape {list(chunk.shape)}, but the env takes [{wanted}]")
        return chunk


class ServedPolicy(RemotePolicy):
    """Asks `simgym serve` about a whole batch, and tells it of time and of resets. So the policy
    there acts as it would here."""

    _resets: Array | None = None
    _counts: Mapping[str, int] = {}

    def reset(self, mask: Array) -> None:
        """Note the rows of `mask` [batch], whose reset travels with the next request."""
        earlier = self._resets
        self._resets = mask | (
            earlier if earlier is not None and len(earlier) == len(mask) else False
        )

    def decide_for(self, asking: Array, obs: Observation, time: Array) -> Array:
        parts = as_parts(obs)
        call = {"asking": asking, "time": time, "reset": self._resets}
        request: dict[str, Any] = {key: np.asarray(parts[part]) for part, key in self.keys.items()}
        if self.settings.prompt is not None:
            for part in ("instruction", TEXT):
                request.pop(self.keys.get(part, ""), None)
            request[PROMPT] = self.settings.prompt
        answer = self.connection.ask(request | {EXTENSION: call})
        self._resets, chunk = None, self._actions(answer, self.settings.actions_key, (len(time),))
        try:
            self.details = {str(k): np.asarray(v) for k, v in answer["details"].items()}
            self._counts = {str(k): int(v) for k, v in answer["counts"].items()}
            self.stage_seconds.update({str(k): float(v) for k, v in answer["stages"].items()})
        except (KeyError, AttributeError, TypeError, ValueError, OverflowError) as error:
            self.connection.fail(f"sent a malformed answer ({error!r:.100})")
        return chunk

    def join(self, taken: Array, chunk: Array) -> Array:
        if not self.execute:
            return super().join(taken, chunk)
        return self._joined(chunk, taken=taken)

    def join_after(self, ending: Array, share: float, taken: Array, chunk: Array) -> Array:
        if not self.execute:
            return super().join_after(ending, share, taken, chunk)
        return self._joined(chunk, ending=ending, share=share, taken=taken)

    def _joined(self, chunk: Array, **played: Any) -> Array:
        answer = self.connection.ask({EXTENSION: played | {"chunk": chunk}})
        return self._actions(answer, ACTIONS, ())[: len(chunk)]

    def counts(self) -> dict[str, int]:
        return dict(self._counts)


def _open(
    address: str, overrides: Mapping[str, Any], trust: Trust
) -> tuple[Connection, RemoteSettings, Served | None]:
    """Connect, and read what `simgym serve` says of its policy. Other servers give `None`."""
    settings = RemoteSettings.parse(overrides, "policy.")
    connection = Connection(address, settings.timeout)
    about = connection.metadata.get(EXTENSION)
    if not isinstance(about, dict) or about.get("version") != VERSION:
        return connection, settings, None
    try:
        served = Served.parse(about)
    except UserError as error:
        connection.fail(f"sent malformed metadata ({error!s:.200})")
    # An env id can name a module to import, so only a built-in one is taken from a server.
    env_id = name if (name := (served.env_id or "").removeprefix("simgym:")) in ENVS else None
    kwargs = policy_settings(env_id, served.env_kwargs) if env_id else {}
    require_trusted(kwargs, address, trust)
    return connection, settings, served.model_copy(update={"env_id": env_id, "env_kwargs": kwargs})


def served_env(
    address: str, overrides: Mapping[str, Any], trust: Trust = False
) -> tuple[str | None, dict[str, Any]]:
    """Ask a server for the id and the `env_kwargs` of its policy's env. Not every one says."""
    connection, _, served = _open(address, overrides, trust)
    connection.close()
    return (served.env_id, served.env_kwargs) if served else (None, {})


def open_remote(
    address: str, env: str | AnyEnv | None, overrides: Mapping[str, Any], trust: Trust = False
) -> Runner:
    """Connect to a policy's server. Only `simgym serve` states its spaces: others need `env`."""
    connection, settings, served = _open(address, overrides, trust)
    if isinstance(env, str):
        env = make_envs(env, 1, served.env_kwargs if served and served.env_id == env else {})
    if served:
        spaces = served.spaces()
        whole = ServedPolicy(connection, settings, spaces if env is None else single_spaces(env))
        whole.choose_keys(as_parts(spaces[0]))
        whole.execute = settings.execute or served.execute
        runner = served.runner(whole, served.env_id)
        if env is not None:
            require_fit(address, runner, env)
        return runner
    if env is None:
        raise UserError(f"The policy at {address} takes its spaces from an env: pass `env=ID`.")
    policy = RemotePolicy(connection, settings, single_spaces(env))
    if words := getattr(env.unwrapped, "label_spec", {}).get("instruction", {}).get("vocabulary"):
        policy.speak(words)
    return Runner(policy, *single_spaces(env), control_dt(env), env.spec.id if env.spec else None)
