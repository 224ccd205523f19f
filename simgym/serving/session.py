"""What `simgym serve` answers to one client's requests, and how large a batch it takes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import psutil
from PIL import Image

from simgym.errors import UserError, require_finite
from simgym.output.progress import say
from simgym.policies.base import ChunkedPolicy, Policy, ask
from simgym.policies.runner import Runner
from simgym.remote.wire import ACTIONS, EXTENSION, PROMPT, usual_key
from simgym.utils.arrays import Array, Observation
from simgym.utils.spaces import TEXT, as_parts, holds_text, shapes
from simgym.utils.text import text_part, tokens_of

_NEVER_RESET = (
    "The policy has memory, and this client did not begin with `reset: true`. Send that with the "
    "first request of each episode, or the policy takes them all for one. openpi's `reset()` sends "
    "nothing."
)

BATCH_BYTES = 2**29
"""The most that one client's batch may take, however much is free."""
_BYTES_AN_ENV, _BYTES_A_VALUE = 2**14, 16
"""With twice the state, these give 1.5 to 2 times what each shipped policy was measured to take."""


class Footprint:
    """Estimates a policy's memory for each env, and knows whether it remembers anything."""

    def __init__(self, runner: Runner, max_batch: int | None = None) -> None:
        policy, self._max_batch = runner.policy, max_batch
        shrink(policy)
        state = getattr(policy, "state", None)
        parts = state.values() if isinstance(state, Mapping) else ()
        forgets = getattr(type(policy), "reset", Policy.reset) is not Policy.reset
        known = bool(parts) if isinstance(state, Mapping) else forgets
        self.has_memory: bool = getattr(policy, "has_memory", known)
        values = sum(math.prod(shape or ()) for shape in shapes(runner.observation_space).values())
        kept = sum(getattr(part, "nbytes", 0) for part in parts)
        self._bytes_an_env = _BYTES_AN_ENV + _BYTES_A_VALUE * values + 2 * kept

    def largest_batch(self) -> int:
        """Return how many envs fit in the memory that is free now, beside other clients'
        batches."""
        room = min(BATCH_BYTES, psutil.virtual_memory().available // 4)
        return self._max_batch or max(1, int(room // self._bytes_an_env))


def shrink(policy: Policy) -> None:
    """Make it hold the state of one env, and so free that of a batch."""
    if reset := getattr(policy, "reset", None):
        reset(np.ones(1, bool))


def executed(runner: Runner) -> int:
    """Return how many actions of a chunk are taken before the policy is asked again, or 0 for
    all."""
    return runner.policy.execute if isinstance(runner.policy, ChunkedPolicy) else 0


class ClientSession:
    """A client has a policy to itself, so the policy's memory is that client's."""

    def __init__(
        self,
        runner: Runner,
        vocabulary: Sequence[str],
        footprint: Footprint,
        actions: int | Literal["all"] | None = None,
    ) -> None:
        self.runner, self._policy, self._vocabulary = runner, runner.policy, vocabulary
        self._footprint, self._actions = footprint, actions
        self._batch, self._time = 0, 0.0

    def answer(self, request: Mapping[Any, Any]) -> dict[str, Any]:
        if EXTENSION not in request:
            return self._answer_one(request)
        call = request[EXTENSION]
        if "taken" in call and isinstance(self._policy, ChunkedPolicy):
            actions = call["taken"], call["chunk"]
            if "ending" in call:
                share = np.float64(call["share"])  # as in the queue, so that it rounds alike
                return {ACTIONS: self._policy.join_after(call["ending"], share, *actions)}
            return {ACTIONS: self._policy.join(*actions)}
        time = np.asarray(call["time"], float)
        if time.ndim != 1 or not len(time):
            raise UserError("`time` must hold each env's seconds so far.")
        if len(time) > self._batch and len(time) > (most := self._footprint.largest_batch()):
            raise UserError(
                f"The batch has {len(time):,} envs, and the server has memory for {most:,}. Send "
                "fewer, or start it with --max-batch."
            )
        obs = self._observation(request, time.shape)
        chunk = self._decide(obs, time, call["asking"], call["reset"])
        details = getattr(self._policy, "details", {}).items()
        return {
            ACTIONS: chunk,
            "details": {name: values for name, values in details if name in ("experts", "gates")},
            "counts": self._policy.counts() if isinstance(self._policy, ChunkedPolicy) else {},
            "stages": dict(getattr(self._policy, "stage_seconds", {})),
        }

    def _answer_one(self, request: Mapping[Any, Any]) -> dict[str, Any]:
        """The client is taken to play all the actions that it gets, unless it gives `time`."""
        obs, reset = self._observation(request, ()), bool(request.get("reset"))
        time = request.get("time", 0.0 if reset else self._time)
        if not (isinstance(time, int | float | np.number) and math.isfinite(time)):
            raise UserError("`time` must be the episode's seconds so far.")
        answer: dict[str, Any] = {}
        if self._footprint.has_memory and not (self._batch or reset):
            say(f"Warning: {_NEVER_RESET}")
            answer["warning"] = _NEVER_RESET
        chunk = self._decide(obs, np.array([float(time)]), np.ones(1, bool), np.array([reset]))[0]
        if isinstance(self._actions, int) and self._actions > len(chunk):
            raise UserError(
                f"The server has --actions {self._actions}, but the policy plans {len(chunk)}."
            )
        if self._actions != "all":
            chunk = chunk[: self._actions or executed(self.runner) or None]
        self._time = float(time) + len(chunk) * self.runner.control_dt
        return {ACTIONS: chunk} | answer

    def _decide(self, obs: Observation, time: Array, asking: Array, resets: Array | None) -> Array:
        if len(time) != self._batch:
            self._batch, resets = len(time), np.ones(len(time), bool)
        if resets is not None and resets.any() and hasattr(self._policy, "reset"):
            self._policy.reset(resets)
        getattr(self._policy, "stage_seconds", {}).clear()
        return ask(self._policy, asking, obs, time)

    def _observation(self, request: Mapping[Any, Any], batch: tuple[int, ...]) -> Observation:
        """With a batch axis, whether or not the request has one."""
        space = self.runner.observation_space
        parts = {}
        for name, part in as_parts(space).items():
            wanted, key = tuple(part.shape or ()), name if name in request else usual_key(name)
            is_order = bool(self._vocabulary) and (name == "instruction" or holds_text(name, part))
            if key in request:
                values = np.asarray(request[key])
            elif is_order and PROMPT in request:
                text = request[PROMPT]
                text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
                encode = text_part if name == TEXT else tokens_of
                values = np.tile(encode(text, self._vocabulary, wanted[0]), (*batch, 1))
            elif is_order and (tokens := _tokens_in(request)) is not None:
                values = text_part(tokens, self._vocabulary, wanted[0])
            else:
                key = PROMPT if is_order else key
                raise UserError(f"The request has no {key!r}, only {list(request)!s:.200}.")
            values = values if batch else fitted(values, wanted)
            if values.shape != (*batch, *wanted) or values.dtype.kind not in "biuf":
                raise UserError(
                    f"{key!r} holds {values.dtype} of shape {list(values.shape)}, but the policy "
                    f"reads numbers of shape {[*batch, *wanted]}."
                )
            parts[name] = values if batch else values[None]
            require_finite(parts[name], f"request's {key!r}")
        return parts.get("", parts)


def _tokens_in(request: Mapping[Any, Any]) -> Array | None:
    tokens = np.asarray(request.get("instruction", request.get(usual_key("instruction"))))
    return tokens if tokens.dtype.kind in "iu" and tokens.ndim and tokens.size else None


def fitted(image: Array, shape: tuple[int, ...]) -> Array:
    """Resize `image` to `shape`, less any padding. Return one that cannot be made to fit as it
    is."""
    is_image = image.dtype == np.uint8 and image.shape[2:] == shape[2:] == (3,) and image.size
    if not is_image or (picture := _unpadded(image, *shape[:2])) is None:
        return image
    method = Image.Resampling.BOX if len(picture) >= shape[0] else Image.Resampling.BICUBIC
    return np.array(Image.fromarray(picture).resize((shape[1], shape[0]), method))


def _unpadded(image: Array, height: int, width: int) -> Array | None:
    """The picture of that aspect which `resize_with_pad` put between two black bars."""
    if image.shape[0] * width == image.shape[1] * height:
        return image
    ratio = max(height / image.shape[0], width / image.shape[1])
    rows, columns = int(height / ratio), int(width / ratio)
    top, left = (image.shape[0] - rows) // 2, (image.shape[1] - columns) // 2
    # A camera of another size may have been rounded the other way, by a pixel.
    loosely = image[max(top - 1, 0) : top + rows + 1, max(left - 1, 0) : left + columns + 1]
    if not (rows and columns) or np.count_nonzero(loosely) != np.count_nonzero(image):
        return None
    return image[top : top + rows, left : left + columns]
