"""Users' terms in runs, scores, datasets and servers."""

import importlib
import json
import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from simgym import SimgymWarning, UserError, load_policy
from simgym.adapters.making import make_envs
from simgym.datasets import collect
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.setup import EvaluationSetup
from simgym.inputs.trust import require_trusted
from simgym.policies.baselines import RandomPolicy
from simgym.policies.runner import Runner
from simgym.runs.experiment import Experiment
from simgym.serving.server import PolicyServer
from simgym.trainers.imitation.dataset_source import require_same_settings
from tests.conftest import HUMANOID
from tests.helpers import toy_experiment
from tests.released import DATA
from tests.toys import REACH

MODULE = """
import functools
from pathlib import Path

import simgym

Path("imported-" + __name__).touch()

def clock(env, rate=1.0):
    return rate * env.episode_steps[:, None]

def at_once(env):
    return env.episode_steps > 0

@simgym.term
def marked(env): ...

@functools.cache
def decorated(env): ...
"""
CLOCK = {"clock": {"func": "mine:clock", "mirror": None}}
ADD_CLOCK, END_AT_ONCE = "env.observations.clock=mine:clock", "env.terminations.now=mine:at_once"


@pytest.fixture(autouse=True)
def _modules(monkeypatch, tmp_path):
    """The same module in the project, in an installed package and in the run `got`."""
    Path("packages/lib-1.0.dist-info").mkdir(parents=True)
    Path("got").mkdir()
    Path("got/policy.safetensors").touch()
    for path in ("mine.py", "packages/lib.py", "got/extra.py"):
        Path(path).write_text(MODULE)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path), str(tmp_path / "packages")])
    importlib.invalidate_caches()


@pytest.mark.parametrize("section", ["rewards", "observations", "terminations"])
@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("mine:clock", None),
        ("lib:marked", None),
        ("lib:clock", "marked with @simgym.term"),
        ("lib:decorated", "marked with @simgym.term"),
        ("got.extra:marked", "stored folder"),
        ("os:mkdir", "part of Python"),
    ],
)
def test_a_stored_file_names_only_own_and_marked_terms(section, name, refusal):
    for term in (name, {"func": name}):
        check = partial(require_trusted, {"env": {section: {"one": term}}}, Path("got/policy.json"))
        if refusal:
            with pytest.raises(UserError, match=refusal):
                check()
        check(trust=bool(refusal))
    assert not Path("imported-got.extra").exists()


def experiment_with(function):
    return Experiment.parse({"env": {"id": REACH, "rewards": {"low": {"func": function}}}})


def test_a_function_is_stored_only_if_its_name_leads_back_to_it():
    def nested(env):
        return np.ones(env.num_envs)

    mine = importlib.import_module("mine")
    stored = experiment_with(mine.at_once).resolved().env.settings["rewards"]
    assert stored == {"low": {"func": "mine:at_once", "weight": 1.0}}
    for function in (nested, lambda env: nested(env), partial(mine.at_once)):
        with pytest.raises(UserError, match=r"env\.rewards\.low: .* top of a module"):
            experiment_with(function).resolved()
        # Nothing is stored to act in such an env.
        load_policy(DATA / "run-format-1", env=make_envs(REACH, 1, {"rewards": {"low": function}}))


def test_scores_ignore_the_users_terminations_and_say_so():
    def score(*overrides):
        setup = EvaluationSetup.of("expert", REACH, overrides)
        with closing(Evaluator(setup.env_id, setup.env_settings, 4)) as evaluator:
            return evaluator.score(setup.runner, 0)

    plain, given = score(), score(END_AT_ONCE)
    assert (plain.pop("notes"), "env.terminations" in given.pop("notes")[0]) == ([], True)
    assert given == plain
    # `play` makes its env from the setup alone, and so keeps what was typed.
    assert "now" in EvaluationSetup.of("expert", REACH, [END_AT_ONCE]).env_settings["terminations"]


@pytest.mark.slow
def test_a_dataset_has_the_users_observation_and_the_tasks_terminations():
    with pytest.warns(SimgymWarning, match="env.terminations"):
        dataset = collect(REACH, 1, "data", overrides=[ADD_CLOCK, END_AT_ONCE])
    assert dataset[0].observation["clock"][:, 0].tolist() == list(range(12))
    assert dataset.source.settings["terminations"] == {}

    def check(root, observations):
        require_same_settings(root, make_envs(REACH, 1, {"observations": observations}), but=())

    check(dataset.root, CLOCK)
    check(dataset.root, {})
    faster = {"clock": {"func": "mine:clock", "rate": 2}}
    for root, observations in [(dataset.root, faster), (DATA / "dataset-format-1", CLOCK)]:
        with pytest.raises(UserError, match=r"collected with env\.observations\.clock"):
            check(root, observations)


@pytest.mark.slow
def test_an_observation_travels_with_its_policy(cli):
    code, printed = cli("train", toy_experiment(), ADD_CLOCK, END_AT_ONCE, "--out", "run")
    assert code == 0, printed
    result, policy = json.loads(Path("run/eval.json").read_text()), load_policy("run", env=REACH)
    assert policy.env_kwargs == result["env_kwargs"] == {"observations": CLOCK}
    assert "clock" in policy.observation_space.spaces
    assert (result["mean_length"] > 1, result["notes"]) == (True, [])
    assert EvaluationSetup.of("run", None, []).env_settings["terminations"] == {}

    faster = {"clock": {"func": "mine:clock", "rate": 2}}
    with pytest.raises(UserError, match=r"trained with observations\.clock="):
        load_policy("run", env=gym.make(REACH, observations=faster))
    with pytest.raises(UserError, match="'clock'"):
        load_policy("run", env=gym.make(REACH))
    # A policy that was trained with no such part is not disturbed by one, and does not bring one.
    old = str(DATA / "run-format-1")
    assert load_policy(old, env=gym.make(REACH, observations=CLOCK)).env_kwargs == {}
    for order in (["run", old], [old, "run"]):
        setups = dict(zip(order, EvaluationSetup.of_several(order, None, []), strict=True))
        assert [setups[name].env_settings["observations"] for name in ("run", old)] == [CLOCK, {}]


@pytest.mark.parametrize(("name", "is_allowed"), [("mine:clock", True), ("lib:clock", False)])
def test_a_servers_observations_are_held_to_the_rule_for_stored_files(name, is_allowed):
    box, kwargs = gym.spaces.Box(-1, 1, (2,)), {"observations": {"clock": {"func": name}}}
    runner = Runner(RandomPolicy(box), box, box, 0.02, HUMANOID, kwargs)
    with closing(PolicyServer(lambda: runner, port=0)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        if not is_allowed:
            with pytest.raises(UserError, match="would run 'lib:clock'"):
                load_policy(server.address)
            with pytest.raises(UserError, match="would run 'lib:clock'"):
                EvaluationSetup.of(server.address, None, [])
        assert load_policy(server.address, trust=not is_allowed).env_kwargs == kwargs
