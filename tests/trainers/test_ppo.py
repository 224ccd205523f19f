import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence

from simgym import NonFiniteError, UserError, load_policy
from simgym.policies.mlp import MlpPolicy, MlpSettings
from simgym.runs.checkpoint import Checkpoint
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from simgym.trainers.ppo.rollout import advantages
from simgym.trainers.ppo.trainer import PPO, PPOSettings
from simgym.training.launch import prepare
from tests.helpers import toy_experiment
from tests.toys import REACH


def make_ppo(env, **settings):
    torch.manual_seed(0)
    policy = MlpPolicy(env.single_observation_space, env.single_action_space, {}, MlpSettings())
    return PPO(PPOSettings(**settings), env, policy, seed=0)


def valid_steps(ppo):
    rollout = ppo.collector.collect(ppo.settings.rollout_steps, ppo.log_std.detach().exp())
    columns = ppo._prepare(rollout)
    return {name: column[columns["valid"]] for name, column in columns.items()}


@given(st.integers(0, 1000), st.floats(0, 1), st.floats(0, 1))
def test_advantages_match_their_definition(seed, discount, decay):
    rng = np.random.default_rng(seed)
    rewards, values, following = rng.normal(size=(3, 9, 2))
    ended = rng.random((9, 2)) < 0.3
    fell = ended & (rng.random((9, 2)) < 0.5)
    residuals = rewards + discount * np.where(fell, 0, following) - values
    expected = np.zeros((9, 2))
    for start, env in np.ndindex(9, 2):
        for step in range(start, 9):
            expected[start, env] += (discount * decay) ** (step - start) * residuals[step, env]
            if ended[step, env]:
                break
    tensors = map(torch.from_numpy, (rewards, values, following, fell, ended))
    np.testing.assert_allclose(advantages(*tensors, discount, decay), expected, atol=1e-6)


def test_both_autoresets_give_the_same_transitions_and_bootstrap_time_outs():
    batches = []
    for mode, steps in (("NextStep", 4), ("SameStep", 3)):
        env = gym.make_vec(REACH, 5, length=3, autoreset_mode=mode)
        ppo = make_ppo(env, rollout_steps=steps, gae_lambda=0)
        ppo.log_std.data.fill_(-30)
        torch.nn.init.constant_(ppo.critic.network[-1].bias, 50)
        batches.append(valid_steps(ppo))
        # Had the time-outs been falls, their targets would be near 0 and not near 50.
        assert ppo.critic.returns.variance < 1
    assert len(batches[0]["inputs"]) == 15
    torch.testing.assert_close(batches[0]["inputs"], batches[1]["inputs"])
    torch.testing.assert_close(batches[0]["returns"], batches[1]["returns"], atol=1e-3, rtol=0)


def test_the_loss_matches_torchs_distributions():
    ppo = make_ppo(gym.make_vec(REACH, 8))
    batch, policy = valid_steps(ppo), ppo.actor
    old_log_std = policy.log_std.detach().clone()
    policy.log_std.data += torch.tensor([0.2, -0.1])
    policy.network[-1].bias.data += 0.15
    old = Normal(batch["means"], old_log_std.exp())
    new = Normal(policy.network(batch["inputs"][:, : policy.input_size]), policy.log_std.exp())
    actions = old.mean + old.stddev * batch["noise"]
    ratio = (new.log_prob(actions) - old.log_prob(actions)).sum(1).exp()
    objective = torch.min(ratio * batch["advantages"], ratio.clamp(0.8, 1.2) * batch["advantages"])
    loss, logs = ppo._policy_loss(batch, {}, slice(None), old_log_std)
    torch.testing.assert_close(loss, -objective.mean())
    torch.testing.assert_close(logs["ppo/kl"], kl_divergence(old, new).sum(1).mean())


def test_only_the_critic_reads_privileged():
    ppo = make_ppo(gym.make_vec(REACH, 2))
    assert (ppo.actor.network[0].in_features, ppo.critic.network[0].in_features) == (4, 6)


@pytest.mark.parametrize("part", ["offset", "privileged"], ids=["policy", "critic"])
def test_symmetry_refuses_a_part_with_no_mirror_by_name(part):
    env, same = gym.make_vec(REACH, 2), [[0, 1], [1, 1]]
    others = dict.fromkeys(env.single_observation_space.keys() - {part}, same)
    spaces = env.single_observation_space, env.single_action_space
    spec = {"mirror": {"observation": others, "action": same}}
    with pytest.raises(UserError, match=rf"'{part}' has none.*env.observations.{part}.mirror"):
        PPO(PPOSettings(), env, MlpPolicy(*spaces, spec, MlpSettings(symmetric=True)), 0)


@pytest.mark.slow
def test_it_solves_a_task_that_has_constant_inputs(cli):
    assert cli("train", toy_experiment(num_envs=64, max_steps=30_000), "--out", "run")[0] == 0
    assert json.loads(Path("run/eval.json").read_text())["success_rate"] >= 0.95


@pytest.mark.slow
def test_it_runs_on_anyones_env_in_that_envs_action_range(cli):
    overrides = ["env.id=Pendulum-v1", "trainer.num_envs=2", "trainer.eval_episodes=1"]
    assert cli("train", toy_experiment(), *overrides, "--out", "run")[0] == 0
    policy = load_policy("run")
    policy.policy.network[-1].bias.data.fill_(9)
    assert policy.act(np.zeros(3, np.float32)).tolist() == [2.0]


def test_the_time_budget_stops_training(cli):
    assert cli("train", toy_experiment(max_steps=10**9, max_minutes=1e-6), "--out", "run")[0] == 0
    assert Checkpoint.find(Path("run")).description.steps == 128


@pytest.mark.parametrize("source", ["observation", "reward"])
def test_nan_is_reported_by_its_source_before_any_update(cli, source):
    overrides = [f"env.poison={source}", "env.poison_after=20"]
    experiment = toy_experiment(max_steps=1024, checkpoint_seconds=1e-6)
    code, output = cli("train", experiment, *overrides, "--out", "run")
    assert code == 2
    assert f"NaN or infinity in the {source} of env 15" in output
    assert Checkpoint.find(Path("run")).description.steps == 256
    assert all(value.isfinite().all() for value in load_policy("run").policy.state_dict().values())


def test_a_nan_gradient_never_reaches_the_weights():
    experiment = load_experiment(str(toy_experiment()))
    with prepare(experiment, RunFolder(Path("run")), "cpu", 0) as training:
        log_std = training.model.log_std
        with pytest.raises(NonFiniteError, match="gradient"):
            training.apply_gradients(log_std.sqrt().sum(), training.trainer.optimisers, 1.0)
        assert log_std.isfinite().all()
