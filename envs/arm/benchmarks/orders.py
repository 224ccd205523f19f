"""The benchmark of typed orders. docs/benchmarks.md gives its method and its results.

A model wrote `orders.tsv` before the phrase books existed. Never tune on it.
"""

import csv
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from simgym.benchmarks.measuring import Metrics
from simgym.devices import torch_threads
from simgym.errors import warn
from simgym.evaluation.episodes import play_steps
from simgym.policies.runner import Runner
from simgym.runs.loading import load_policy
from simgym.utils.arrays import Array

from ..env import ArmTask
from ..model.objects import BIN_NAMES, EMPTY
from ..sim.episodes import ALL_PAIRS
from .env import TASKS

TEST_SET = Path(__file__).with_name("orders.tsv")
_ABSENT_ORDERS = 100


class TypedOrder(NamedTuple):
    """A row of a set of orders. It is `expected` to be "carried" out or "declined"."""

    language: str
    task: str
    expected: str
    goal: str
    text: str


def read_orders(path: Path) -> list[TypedOrder]:
    """Read a file with the columns of `TypedOrder`, and tabs between them."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [TypedOrder(**row) for row in rows]


def play_orders(runner: Runner, task: str, orders: Sequence[TypedOrder]) -> dict[str, Array]:
    """Play each order in a scene that its goal shapes, as the setting `goal` would."""
    with closing(TASKS[task](len(orders), autoreset_mode="Disabled")) as env:

        def draw(random: Random, text: str | None = None, goal: str | None = None) -> Any:
            settings = env.settings.model_copy(update={"goal": goal})
            return env.sampler_class(settings, env.design).draw(random, text)

        vars(env.sampler)["draw"] = draw
        options = {"instruction": [o.text for o in orders], "goal": [o.goal for o in orders]}
        return _outcomes(env, runner, options)


def _outcomes(env: ArmTask, runner: Runner, options: dict[str, Any]) -> dict[str, Array]:
    runner.reset()
    for step in play_steps(env, runner.act, seed=1, options=options):
        runner.retire(~step.playing)
    return {
        "success": step.info["is_success"],
        "declined": runner.policy.details["reply"] > 0,
        "in_a_bin": (env.assess().over != EMPTY).any(1),
    }


def _absent_objects(runner: Runner) -> dict[str, Array]:
    """Ask for an object that is not there, but that has the colour or the shape of one that is."""
    with closing(TASKS["pick"](_ABSENT_ORDERS, autoreset_mode="Disabled")) as env:
        random, texts, goals = Random(1), [], env.reset(seed=1)[1]["instruction"]
        for items in env.objects:
            there, like = {(o.colour, o.shape) for o in items}, random.choice(items)
            near = [p for p in ALL_PAIRS if p not in there and {*p} & {like.colour, like.shape}]
            name = " ".join(random.choice(near))
            texts.append(f"put the {name} in the {random.choice(BIN_NAMES)} bin")
        return _outcomes(env, runner, {"instruction": texts, "goal": goals})


def score_orders(runner: Runner, orders: Sequence[TypedOrder]) -> Metrics:
    """Return the shares that succeed, are declined and end with an object in a bin, by language and
    for the impossible ones. A language's success is also given by task."""
    found: dict[str, list[bool]] = defaultdict(list)
    for task in dict.fromkeys(order.task for order in orders):
        some = [order for order in orders if order.task == task]
        for name, values in play_orders(runner, task, some).items():
            for order, value in zip(some, values, strict=True):
                is_possible = order.expected == "carried"
                if name != ("in_a_bin" if is_possible else "success"):
                    found[f"{order.language if is_possible else 'impossible'}_{name}"].append(value)
                if is_possible and name == "success":
                    found[f"{order.language}_{task}_success"].append(value)
    return {f"{name}_rate": float(np.mean(values)) for name, values in found.items()}


def orders(threads: int) -> Metrics:
    """Score `arm` and `arm-vlm` on the test set's English, and `arm-open` on all of it. The text
    mode of `arm-vlm` is slow, and gets only the Pick orders that can be carried out."""
    every, metrics = read_orders(TEST_SET), dict[str, float]()
    english = [order for order in every if order.language == "en"]
    sets = {"arm": english, "arm-open": every, "arm-vlm": english}
    if not find_spec("transformers"):
        warn("arm-orders leaves out arm-open and arm-vlm, which need the extra `backbone`.")
        sets = {"arm": english}
    with torch_threads(threads):
        for name, some in sets.items():
            runner = load_policy(name)
            found, absent = score_orders(runner, some), _absent_objects(runner)
            found |= {f"absent_{key}_rate": absent[key].mean() for key in ("declined", "in_a_bin")}
            metrics |= {f"{name}_{key}": value for key, value in found.items()}
        if "arm-vlm" in sets:
            picks = [one for one in english if (one.task, one.expected) == ("pick", "carried")]
            found = score_orders(load_policy("arm-vlm", mode="full_reasoning"), picks)
            metrics |= {f"arm-vlm_full_reasoning_{key}": value for key, value in found.items()}
    return metrics
