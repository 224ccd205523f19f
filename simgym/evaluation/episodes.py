"""Playing one episode in each env of a batch, step by step."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from simgym.adapters.sparing import spare
from simgym.batched import BatchedEnv
from simgym.evaluation.cases import EpisodeSpec, options_of
from simgym.latency.delays import DecisionLog, Latency, place_in_trace
from simgym.policies.runner import Runner
from simgym.utils.arrays import Array, Info, Observation
from simgym.utils.envs import AnyVectorEnv

MAX_FOREIGN_STEPS = 100_000
"""Where an episode of another library's env is cut off, should it have no end."""

Act = Callable[[Observation], Array]


class PlayedStep(NamedTuple):
    """A batch just after its reset or a step. The env stays in that state until the next one."""

    number: int
    """How many steps have been taken, so 0 after the reset."""
    obs: Any
    reward: Array
    info: Info
    ended: Array
    """The mask [envs] of the episodes that this step has ended."""
    playing: Array
    """The mask [envs] of the episodes that go on."""


def play_steps(
    env: AnyVectorEnv,
    act: Act,
    seed: Any = None,
    options: dict[str, Any] | None = None,
    used: int | None = None,
) -> Iterator[PlayedStep]:
    """Reset `env`, and step it with `act(obs)` until the first `used` envs have ended an episode.

    Only each env's first episode counts. To take later ones too would favour those that end soon.
    """
    obs, info = env.reset(seed=seed, options=options)
    playing = np.arange(env.num_envs) < (used or env.num_envs)
    reward, ended = np.zeros(env.num_envs), np.zeros_like(playing)
    may_never_end = not isinstance(env.unwrapped, BatchedEnv)
    for number in count():
        yield PlayedStep(number, obs, reward, info, ended, playing)
        if not playing.any():
            return
        obs, reward, terminated, truncated, info = env.step(act(obs))
        cut = may_never_end and number + 1 >= MAX_FOREIGN_STEPS
        ended = playing & (terminated | truncated | cut)
        playing = playing & ~ended


def play_episodes(
    env: AnyVectorEnv, runner: Runner, specs: Sequence[EpisodeSpec], act: Act | None = None
) -> Iterator[PlayedStep]:
    """Play each of `specs` in an env of its own, with `runner` or with an `act` that calls it."""
    padded = [*specs, *[specs[-1]] * (env.num_envs - len(specs))]
    seeds, inner = [spec.seed for spec in padded], env.unwrapped
    # A vector env of another library's own making takes only one seed.
    seed = seeds if isinstance(inner, BatchedEnv | SyncVectorEnv | AsyncVectorEnv) else seeds[0]
    options = options_of(padded if isinstance(inner, BatchedEnv) else padded[:1])
    for step in play_steps(env, act or runner.act, seed, options, len(specs)):
        if not step.number:
            runner.reset(places=[place_in_trace(spec.phase, spec.round) for spec in padded])
        runner.retire(~step.playing)
        yield step


def play_sparingly(
    env: AnyVectorEnv, runner: Runner, specs: Sequence[EpisodeSpec]
) -> Iterator[PlayedStep]:
    """Do as `play_episodes`, for a score. Images that the policy does not read may be old ones."""

    def act(obs: Observation) -> Array:
        actions = runner.act(obs)
        spare(env, step.playing, runner.will_look())
        return actions

    is_task = isinstance(env.unwrapped, BatchedEnv)
    for step in play_episodes(env, runner, specs, None if is_task else act):
        yield step


def put_in_loop(runner: Runner, env: AnyVectorEnv, latency: Latency) -> DecisionLog:
    """Let `env` move on while the policy computes, and begin a record of the decisions."""
    runner.set_latency(latency, env=env)
    runner.log = DecisionLog()
    return runner.log
