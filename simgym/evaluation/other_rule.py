"""Scoring by a rule that others publish, beside the task's own."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from simgym.batched.cases import OtherRule
from simgym.evaluation.cases import EpisodeSpec
from simgym.evaluation.episodes import play_episodes
from simgym.evaluation.scores import Episode
from simgym.policies.runner import Runner
from simgym.utils.envs import AnyVectorEnv


def judge_wave(
    rule: OtherRule, env: AnyVectorEnv, runner: Runner, specs: Sequence[EpisodeSpec]
) -> Iterator[tuple[int, Episode]]:
    """Play `specs` to their ends, and yield each one's row and its episode as `rule` sees it."""
    steps, holds = play_episodes(env, runner, specs), np.ones(env.num_envs, bool)
    sums: dict[str, Any] = {}
    next(steps)
    for step in steps:
        kept, errors = rule.judge(env.unwrapped, step.info)
        holds &= kept
        sums = {name: sums.get(name, 0) + values for name, values in errors.items()}
        for row in np.flatnonzero(step.ended).tolist():
            means = {name: float(total[row] / step.number) for name, total in sums.items()}
            # Its errors stand in for a return, by which repeats of an episode are told.
            yield row, Episode(-sum(means.values()), step.number, bool(holds[row]), metrics=means)
