"""Watching a policy: as frames for a video, or live in MuJoCo's viewer."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice

from simgym.adapters.simulations import simulations_of
from simgym.batched import BatchedEnv
from simgym.errors import PolicyLostError, UserError, warn
from simgym.evaluation.cases import Cases
from simgym.evaluation.episodes import PlayedStep, play_episodes
from simgym.evaluation.filming import Filmed
from simgym.output.progress import bar
from simgym.output.viewer import open_viewer
from simgym.policies.base import ChunkedPolicy
from simgym.policies.runner import Runner
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv

VIDEO_FPS = 25


Drawable = BatchedEnv | Filmed


def drawable(env: AnyVectorEnv) -> Drawable | None:
    """Return the task inside `env` if it can draw itself, or else `env` with pictures of its
    MuJoCo model, if it has one."""
    task = env.unwrapped
    if isinstance(task, BatchedEnv):
        return task if type(task).draw is not BatchedEnv.draw else None
    try:
        return next((Filmed(env, simulation) for simulation in simulations_of(env)), None)
    except UserError as error:
        warn(f"There will be no video. {error}")
        return None


def frames_a_step(control_dt: float, fps: float = VIDEO_FPS) -> int:
    """Return how many frames show a step, for a task whose steps are longer than a frame."""
    return max(1, int(fps * control_dt + 0.5))


@contextmanager
def with_overlay(env: Drawable, runner: Runner) -> Iterator[None]:
    """For a while, let `env` draw what the policy has in mind."""
    if isinstance(runner.policy, ChunkedPolicy) and env.episode_steps[0]:
        env.policy_overlay = runner.policy.overlay(0)
    yield
    env.policy_overlay = {}


def _play_cases(
    env: Drawable, runner: Runner, seed: int, episodes: int | None
) -> Iterator[PlayedStep]:
    cases = Cases.of(env)
    for index in islice(count(), episodes):
        yield from play_episodes(env, runner, [cases.spec(index, seed)])


def video_frames(
    env: Drawable,
    runner: Runner,
    seed: int,
    *,
    episodes: int | None = None,
    seconds: float | None = None,
    size: tuple[int, int] | None = None,
    fps: float = VIDEO_FPS,
) -> tuple[Iterator[Array], float]:
    """Return frames [height, width, 3], which are drawn as they are read, and their rate in Hz.

    They show `episodes` episodes, by default some of each case, for at most `seconds` of simulated
    time. `size` is (width, height).
    """
    stride = max(1, round(1 / (fps * env.control_dt)))
    per_step = frames_a_step(env.control_dt, fps)
    rate = per_step / (stride * env.control_dt)
    episodes = episodes or env.episodes_per_video * len(Cases.of(env).cases)
    limit = None if seconds is None else max(1, round(seconds / env.control_dt))

    def frames() -> Iterator[Array]:
        finished = 0
        with bar("Rendering") as update:
            for step, played in enumerate(islice(_play_cases(env, runner, seed, episodes), limit)):
                finished += (last := bool(played.ended[0]))
                if last or step % stride == 0:
                    share = max(finished / episodes, step / limit if limit else 0)
                    update(share, f"{step * env.control_dt:.1f} s")
                    with with_overlay(env, runner):
                        drawn = env.draw_step(0, size or env.settings.render_size, per_step)
                    yield from drawn + drawn[-1:] * round(last * env.pause_seconds * rate)

    return frames(), rate


@contextmanager
def until_lost(frames: Iterator[Array]) -> Iterator[Iterator[Array]]:
    """Yield `frames`, which simply end if a remote policy is lost. Raise its error afterwards."""
    errors = []

    def kept() -> Iterator[Array]:
        try:
            yield from frames
        except PolicyLostError as error:
            errors.append(error)

    yield kept()
    if errors:
        raise errors[0]


def watch(env: Drawable, runner: Runner, seed: int, episodes: int | None = None) -> None:
    """Play in real time in MuJoCo's viewer, until `episodes` are over or its window is closed."""
    import mujoco

    model, pose = env.viewer_scene()
    data = mujoco.MjData(model)
    with open_viewer(model, data, "--video FILE") as window:
        for _ in _play_cases(env, runner, seed, episodes):
            deadline = time.perf_counter() + env.control_dt
            with window.lock():
                pose(data)
            window.sync()
            if not window.is_running():
                break
            time.sleep(max(0.0, deadline - time.perf_counter()))
