"""Users' actors under PPO, from training to export."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from simgym import UserError, load_policy
from simgym.config import Config
from simgym.policies.actor import Actor
from simgym.runs.checkpoint import Checkpoint
from simgym.trainers.ppo.rollout import Collector
from simgym.trainers.ppo.trainer import PPO, PPOSettings
from tests import trackers
from tests.actors import RECALL, Lstm, Mixture
from tests.conftest import ROOT
from tests.helpers import assert_same, toy_experiment, weights_of
from tests.toys import REACH
from tests.trainers.test_router import curve

LSTM = "policy.name=tests.actors:Lstm"


@pytest.fixture
def train(cli):
    """Train with updates of 40 steps, which end within episodes."""
    trainer = "{num_envs: 8, rollout_steps: 5, epochs: 1, minibatches: 2, critic_hidden: 8}"
    Path("own.yaml").write_text(f"env: {{id: '{RECALL}'}}\ntrainer: {trainer}")

    def run(out, steps, *arguments):
        code, printed = cli(
            "train", "own.yaml", f"trainer.max_steps={steps}", *arguments, "--out", out
        )
        assert code == 0, printed
        return json.loads(Path(out, "eval.json").read_text())

    return run


@pytest.fixture
def example():
    for name in ("gru_policy.py", "gru_policy.yaml"):
        shutil.copy(ROOT / "examples" / name, name)


def built(kind, env):
    torch.manual_seed(0)
    return kind(env.single_observation_space, env.single_action_space, {}, Config())


@pytest.mark.slow
def test_the_example_learns_what_an_mlp_cannot_remember(train, example):
    faster = ["trainer.num_envs=32", "trainer.rollout_steps=8", "trainer.learning_rate=0.01"]
    gru = train("gru", 6400, *faster, "policy.name=gru_policy:Gru", "policy.width=8")
    assert gru["success_rate"] == 1
    assert train("mlp", 6400, *faster, "policy.hidden=8")["success_rate"] < 0.7


@pytest.mark.slow
def test_the_example_runs_as_a_program(example, monkeypatch):
    small = ["trainer.num_envs=2", "trainer.max_steps=64", "trainer.eval_episodes=1"]
    monkeypatch.setattr(sys, "argv", ["gru_policy.py", *small, "trainer.video=false"])
    with pytest.raises(SystemExit) as ending:
        runpy.run_path("gru_policy.py", run_name="__main__")
    assert ending.value.code == 0
    assert load_policy("runs/gru_policy").act(np.zeros(2, np.float32)).shape == (1,)
    assert len(Path("gru_policy.py").read_text().splitlines()) <= 40


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_segment_unrolls_to_the_means_that_were_taken(mode):
    env = gym.make_vec(REACH, 3, length=3, autoreset_mode=mode)
    collector = Collector(actor := built(Lstm, env), env, 0)
    collector.collect(2, torch.ones(2))
    rollout = collector.collect(7, torch.ones(2))
    first, taken = (rollout.columns[name].transpose(0, 1) for name in ("first", "means"))
    obs = actor.split_parts(rollout.observations[:-1].transpose(0, 1))
    torch.testing.assert_close(actor.unroll(obs, rollout.state, first)[0], taken)
    assert rollout.state["h"].any()
    starts = {name: part[first] for name, part in obs.items()}
    fresh, _ = actor.action_mean(starts, actor.empty_state(int(first.sum())))
    assert len(fresh) == 6
    torch.testing.assert_close(fresh, taken[first])


def test_gradients_flow_back_through_an_episode_and_no_further():
    actor = built(Lstm, gym.make_vec(RECALL, 1))
    cue, first = torch.ones(1, 5, 1, requires_grad=True), torch.arange(5)[None] == 2
    means, _ = actor.unroll({"cue": cue, "clock": torch.ones(1, 5, 1)}, actor.new_state(1), first)
    means[0, -1, 0].backward()
    assert (cue.grad.flatten() != 0).tolist() == [False, False, True, True, True]


def test_a_step_keeps_the_parts_of_the_state_apart():
    actor = built(Lstm, gym.make_vec(RECALL, 2))
    obs, state = dict.fromkeys(("cue", "clock"), torch.ones(2, 1)), actor.new_state(2)
    with torch.no_grad():
        means = [actor.advance(obs, state)[0] for _ in range(2)]
    torch.testing.assert_close([state["earlier"], state["action"]], means)
    assert not state["h"].equal(state["c"])


@pytest.mark.slow
def test_a_recurrent_run_resumes_exactly_and_starts_another(train):
    train("whole", 120, LSTM)
    train("parts", 40, LSTM)
    train("parts", 120, LSTM, "--resume")
    assert_same(weights_of("whole"), weights_of("parts"))
    assert Checkpoint.find(Path("parts")).trainer_state()["trainer"]["actor_state"]["h"].any()
    train("warm", 40, LSTM, "trainer.init_from=whole", "trainer.warm_up_steps=40")
    assert_same(*(weights_of(run)["head.weight"] for run in ("warm", "whole")))


def test_an_actor_gains_the_settings_that_it_lacks(train):
    given = ["policy.name=tests.actors:Mixture", "policy.inputs=cue", "policy.initial_noise=0.1"]
    train("run", 40, *given)
    actor = load_policy("run").policy
    assert (actor.input_size, actor.log_std.exp().item()) == (1, pytest.approx(0.1, abs=0.01))
    assert Mixture.Settings.model_fields.keys() == {"consistency", "inputs", "initial_noise"}


@pytest.mark.slow
def test_the_consistency_loss_calms_a_users_own_router(train):
    changes = []
    for weight in (1e-6, 10):
        given = ["policy.name=tests.actors:Mixture", f"policy.consistency={weight}"]
        train(f"run{weight}", 1200, *given, "trainer.learning_rate=0.01", "trainer.target_kl=null")
        changes.append(curve(f"run{weight}", "loss/consistency")[-5:].mean() / weight)
    assert changes[1] < changes[0] / 4


@pytest.mark.slow
def test_a_recurrent_actor_exports_in_the_envs_action_range(train):
    train("run", 40, LSTM, "env.id=Pendulum-v1", "trainer.eval_episodes=1", "trainer.video=false")
    exact, exported = load_policy("run"), load_policy("run", runtime="onnx")
    for step, obs in enumerate(np.random.default_rng(0).normal(size=(6, 4, 3))):
        for policy in (exact, exported):
            policy.reset(np.arange(4) == step)
        actions = exact.act(obs)
        np.testing.assert_allclose(exported.act(obs), actions, atol=1e-5)
        np.testing.assert_allclose(actions, 2 * exact.policy.state["action"].clamp(-1, 1))


@pytest.mark.slow
def test_ppo_trains_every_part_of_the_moe_and_resumes_exactly(cli):
    small = [word for word in trackers.TINY if not word.startswith(("trainer.d", "trainer.ppo"))]
    common = ["train", "humanoid", "trainer.name=ppo", *small, "trainer.critic_hidden=8"]
    assert cli(*common, "trainer.max_steps=48", "--out", "whole")[0] == 0
    assert cli(*common, "trainer.max_steps=24", "--out", "parts")[0] == 0
    halfway = weights_of("parts")
    assert cli(*common, "trainer.max_steps=48", "--out", "parts", "--resume")[0] == 0
    assert_same(weights_of("whole"), weights := weights_of("parts"))
    assert not [
        name for name in weights if "experts" not in name and weights[name].equal(halfway[name])
    ]
    assert (curve("whole", "loss/balance") > 0).all()


@pytest.mark.parametrize(
    "answer",
    [lambda mean: mean, lambda mean: (mean[:, :1], {}), lambda mean: (mean, {"new": mean})],
    ids=["no state", "too few actions", "another state"],
)
def test_a_wrong_answer_is_refused_with_the_right_shapes(answer):
    class Wrong(Actor):
        def action_mean(self, obs, state):
            return answer(obs["offset"])

    env = gym.make_vec(REACH, 3)
    with pytest.raises(UserError, match=r"Wrong.action_mean returned .*\(\[3, 2\], \{\}\)"):
        PPO(PPOSettings(), env, built(Wrong, env), 0)


def test_a_model_that_is_no_actor_is_refused_with_the_remedy(cli):
    code, printed = cli("train", toy_experiment(), "policy.name=visuomotor", "--out", "run")
    assert (code, "simgym.policies.actor.Actor" in printed) == (2, True), printed
