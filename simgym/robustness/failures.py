"""Replaying an episode that failed, and recording a video of its end."""

import tempfile
from collections import deque
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from simgym.batched import BatchedEnv
from simgym.evaluation.cases import EpisodeSpec
from simgym.evaluation.episodes import play_episodes, put_in_loop
from simgym.evaluation.playback import VIDEO_FPS, drawable
from simgym.latency import Latency
from simgym.output.video import encode_image, write_video
from simgym.policies.runner import Runner
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv

ATTEMPTS = 50
SECONDS = 4.0
SIZE = (480, 270)


class Failure(NamedTuple):
    """A failed episode, with the level of the disturbance under which it failed."""

    level: float
    case: str
    cause: str
    video: bytes
    """MP4."""
    poster: bytes
    """The last frame, as JPEG."""


Failures = dict[tuple[int, str], Failure]
"""By the index of the policy and the name of the sweep."""


def record_failure(
    env: AnyVectorEnv, runner: Runner, latency: Latency, specs: Sequence[EpisodeSpec], level: float
) -> Failure | None:
    """Record the last seconds of the first of `specs` that fails, if the env can be drawn."""
    if not isinstance(task := env.unwrapped, BatchedEnv) or not drawable(env):
        return None
    put_in_loop(runner, env, latency)
    # Alone, an episode may go otherwise than in its batch: a network rounds differently there.
    for spec in specs[:ATTEMPTS]:
        # Drawing costs far more than a snapshot, and most of these states are never shown.
        states = deque[dict[str, Any]](maxlen=max(1, round(SECONDS / task.control_dt)))
        for step in play_episodes(env, runner, [spec]):
            states.append(task.get_state())
            info = step.info
        if not info["is_success"][0]:
            cause = str(info["failure"][0]) if "failure" in info else ""
            return Failure(level, spec.case.name, cause, *_encode(task, list(states)))
    return None


def _encode(task: BatchedEnv, states: list[dict[str, Any]]) -> tuple[bytes, bytes]:
    stride = max(1, round(1 / (VIDEO_FPS * task.control_dt)))
    fps = 1 / (stride * task.control_dt)

    def draw(state: dict[str, Any]) -> Array:
        task.set_state(state)
        return task.draw(0, SIZE)

    last = draw(states[-1])
    frames = chain(map(draw, states[::-stride][::-1]), [last] * round(fps))  # it ends in a pause
    with tempfile.TemporaryDirectory() as folder:
        write_video(path := Path(folder, "failure.mp4"), frames, fps)
        return path.read_bytes(), encode_image(last, "JPEG", quality=80)
