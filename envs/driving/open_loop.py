"""Scoring a policy's plans in the states that the expert or the log drives through."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import cycle, islice
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from simgym.adapters.making import make_envs
from simgym.errors import UserError
from simgym.evaluation.episodes import play_steps
from simgym.evaluation.evaluator import MAX_BATCH
from simgym.policies.baselines import ExpertPolicy
from simgym.policies.runner import Runner
from simgym.utils.arrays import Columns

from .baselines import coasting
from .env import Drive
from .expert.flags import FLAGS
from .metrics import ade, flag_scores, open_loop_metrics
from .observations.logged import is_on_log
from .sim.tracking import WAYPOINT_SCALE, WAYPOINTS

_COASTING, _EPISODES = "constant_velocity", 100


def expert_steps(
    episodes: int | None, seed: int, **settings: Any
) -> Iterator[tuple[Columns, Columns, bool]]:
    """Yield each step's observation and labels, and whether it begins the batch's episodes.

    The labels also have the ego's `velocity`, and the mask `known` of the rows that are live
    and have a truth. That is the expert's plan in a generated scene. In a recording it is the
    log, of which 5 s must be left. The `episodes` go to the generated families in turn, at least
    one to each. Each recorded ego drives once, since a replay would only repeat it.
    """
    settings = {"action": "trajectory", "expert": "log"} | settings
    if settings["action"] != "trajectory" or (episodes is not None and episodes < 1):
        raise UserError("Open-loop scores need a policy with action=trajectory, and an episode.")
    seeds, count = np.random.default_rng(seed), min(episodes or MAX_BATCH, MAX_BATCH)
    with closing(Drive(count, autoreset_mode=AutoresetMode.DISABLED, **settings)) as env:
        if "ego" in env.user_terms.removed:
            raise UserError("Open-loop scores need the observation part `ego`. Do not remove it.")
        velocity = env.label_spec["trajectory"]["velocity"]
        labels: Columns = {}
        for options, used in _batches(env, episodes):
            reset_seed = int(seeds.integers(2**31))
            for step in play_steps(env, lambda _: labels["action"], reset_seed, options, used):
                if not step.number:  # A log that had to be slowed is no truth.
                    is_truth = is_on_log(env.scenes)
                if step.playing.any():
                    labels.update(env.labels(), velocity=step.obs["ego"][:, velocity])
                    logged = is_truth & (labels["logged"] == WAYPOINTS)
                    has_truth = np.equal(env.ego_id, "") | logged
                    yield step.obs, labels | {"known": step.playing & has_truth}, not step.number


def _batches(env: Drive, episodes: int | None) -> Iterator[tuple[dict[str, list[str]], int]]:
    """The options of each reset, and how many of its rows are episodes and not filling."""
    sources = [(case.name, case.starts[1] if case.starts else ()) for case in env.cases()]
    families = [(name,) for name, egos in sources if not egos]
    if families and episodes is None:
        raise UserError("Generated scenes have no end of egos. Give a number of episodes.")
    drawn = list(islice(cycle(families), max(episodes or 0, len(families))))
    for starts in (drawn, [(name, ego) for name, egos in sources for ego in egos]):
        for done in range(0, len(starts), env.num_envs):
            batch = starts[done : done + env.num_envs]
            columns = zip(*islice(cycle(batch), env.num_envs), strict=True)
            yield dict(zip(("scene", "ego"), map(list, columns), strict=False)), len(batch)


def evaluate_open_loop(
    policy: Runner, episodes: int | None = _EPISODES, seed: int = 0, **settings: Any
) -> dict[str, float]:
    """Return the open-loop metrics over `expert_steps`, the number of `plans`, and the ADE of going
    on at constant velocity. A planner's flags are scored too."""
    steps, planner = [], hasattr(policy.policy, "plan")
    for obs, labels, first in expert_steps(episodes, seed, **policy.env_kwargs | settings):
        if first:
            policy.reset()
        known = labels["known"]
        step = {
            name: labels[name][known] for name in ("trajectory", "velocity", "critical_objects")
        }
        if not planner:
            step["plan"] = policy.act(obs)[known].reshape(-1, WAYPOINTS, 2) * WAYPOINT_SCALE
        elif known.any():
            answers = policy.plan({name: part[known] for name, part in obs.items()})
            step["plan"] = np.array([answer["trajectory"] for answer in answers])
            step["flags"] = np.array([[a["critical_objects"][f] for f in FLAGS] for a in answers])
        steps += [step] * bool(known.any())
    if not steps:
        raise UserError("No ego of these recordings has the 5 s of log that a plan is scored on.")
    rows = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    truths, velocity = rows["trajectory"], rows["velocity"]
    scores = open_loop_metrics(rows["plan"], truths, np.hypot(*velocity.T))
    for seconds in (3, 5):
        scores[f"{_COASTING}_ade_{seconds}s"] = float(
            ade(coasting(velocity), truths, seconds).mean()
        )
    scores["plans"] = len(truths)
    if planner:
        scores |= flag_scores(rows["flags"] == "yes", rows["critical_objects"], FLAGS)
    return scores


def report(
    load: Callable[[Any], Runner], settings: Mapping[str, Any], episodes: int | None, seed: int
) -> dict[str, Any]:
    """Return the result of `simgym eval --open-loop`, for the policy that `load` fits to an env."""

    def loaded(settings: Mapping[str, Any]) -> Runner:
        with closing(make_envs("simgym/Drive-v0", 1, settings)) as env:
            return load(env)

    settings = {**settings, "expert": "log"}
    if isinstance((policy := loaded(settings)).policy, ExpertPolicy):
        raise UserError("The expert and the log are the truth of --open-loop. Name another policy.")
    if settings["action"] != "trajectory" and not policy.env_kwargs:  # It takes the env's action.
        policy = loaded(settings := settings | {"action": "trajectory"})
    scores = evaluate_open_loop(policy, episodes or _EPISODES, seed, **settings)
    theirs = {name: scores.pop(f"{_COASTING}_{name}") for name in ("ade_3s", "ade_5s")}
    baselines = {_COASTING: {"metrics": theirs}}
    plans = scores.pop("plans")
    return {"plans": plans, "metrics": scores, "baselines": baselines, "settings": settings}
