"""The imitation trainer, with models that a user brings."""

import json
import runpy
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml

from simgym import load_policy
from simgym.datasets import collect
from simgym.policies.stateful import SteppedModel
from simgym.policies.visuomotor import VisuomotorPolicy, VisuomotorSettings
from simgym.trainers.imitation.source import with_chunks
from simgym.trainers.optim.schedules import Schedule
from tests.conftest import HUMANOID, ROOT
from tests.envs.arm.helpers import PICK
from tests.envs.driving.helpers import DRIVE
from tests.helpers import (
    assert_resumes_as_if_left_alone,
)
from tests.toys import REACH
from tests.trainers.test_router import curve

HERE = "tests.trainers.test_imitation"
EXAMPLE = {"name": "chunk_model:Chunker", "inputs": ["offset"], "width": 32}


class Still(SteppedModel):
    """It has no settings, learns one action, and keeps what it is shown."""

    horizon = 3

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.action = torch.nn.Parameter(torch.zeros(self.action_space.shape))

    def step(self, obs, state):
        Still.stepped = obs, self.training
        return {"action": self.action.expand(len(next(iter(obs.values()))), self.horizon, -1)}

    def compute_loss(self, batch):
        Still.taught = batch, self.training
        return (self.action - batch["action"]).square().mean(), {"answer": 42.0}


class Terse(Still):
    def compute_loss(self, batch):
        return super().compute_loss(batch)[0]


def clock(env):
    return env.episode_steps[:, None] + 0.5


def experiment(env, policy, **trainer):
    quick = {"num_envs": 2, "rollout_steps": 4, "max_steps": 1, "eval_episodes": 1, "video": False}
    content = {"env": env, "policy": policy, "trainer": {"name": "chunked", **quick, **trainer}}
    Path("own.yaml").write_text(yaml.safe_dump(content))
    return "train", "own.yaml"


@pytest.fixture
def example():
    for name in ("chunk_model.py", "chunk_model.yaml"):
        shutil.copy(ROOT / "examples" / name, name)


@pytest.mark.slow
@pytest.mark.parametrize("dataset", [None, "data"])
def test_the_example_learns_from_an_expert_and_from_a_dataset(cli, example, dataset):
    if dataset:
        collect(REACH, 40, dataset, noise=0.3)
    sizes = {"num_envs": 32, "rollout_steps": 12, "max_steps": 8000, "batch_size": 64}
    train = experiment({"id": REACH}, EXAMPLE, **sizes, learning_rate=0.01, dataset=dataset)
    code, printed = cli(*train, "trainer.eval_episodes=30", "--out", "run")
    assert (code, "Warning" in printed) == (0, False), printed
    assert json.loads(Path("run/eval.json").read_text())["success_rate"] > 0.9
    for tag in ("loss/total", "error/first_action"):
        assert curve("run", tag)[-3:].mean() < 0.8 * curve("run", tag)[0]


@pytest.mark.slow
def test_the_example_runs_as_a_script_and_is_exported(example):
    assert len(Path("chunk_model.py").read_text().splitlines()) <= 40
    content = yaml.safe_load(Path("chunk_model.yaml").read_text())
    content["trainer"] |= {"max_steps": 1, "num_envs": 2, "eval_episodes": 1, "video": False}
    Path("chunk_model.yaml").write_text(yaml.safe_dump(content))
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path("chunk_model.py", run_name="__main__")
    own, exported = (load_policy("runs/chunk_model", runtime) for runtime in ("torch", "onnx"))
    obs, _ = gym.make(DRIVE, **own.env_kwargs).reset(seed=0)
    np.testing.assert_allclose(exported.act(obs), own.act(obs), atol=1e-4)


@pytest.mark.slow
def test_a_users_model_resumes_as_if_left_alone(cli, example):
    train = experiment({"id": REACH}, EXAMPLE, max_steps=40)
    assert_resumes_as_if_left_alone(cli, train, 10, 40)


@pytest.mark.slow
@pytest.mark.parametrize("dataset", [None, "data"])
@pytest.mark.parametrize(
    ("task", "size", "label"), [(PICK, 16, "target"), (DRIVE, [16, 8], "trajectory")]
)
def test_a_batch_has_the_parts_as_step_gets_them_and_the_labels(cli, task, size, label, dataset):
    """The observation term has the name of a label, and neither replaces the other."""
    env = {"image_size": size, "max_episode_steps": 5}
    env |= {"observations": {label: {"func": f"{HERE}:clock"}}}
    env |= {"scenes": "following"} if task == DRIVE else {}
    if dataset:
        collect(task, 1, dataset, overrides=[f"env={json.dumps(env)}"])
    train = experiment({"id": task, **env}, {"name": f"{HERE}:Still"}, dataset=dataset)
    code, printed = cli(*train, "--out", "run")
    assert code == 0, printed
    (batch, training), (obs, evaluating) = Still.taught, Still.stepped
    assert (training, evaluating) == (True, False)
    assert batch["obs"] is batch.obs
    kinds = [{name: (v.dtype, v.shape[1:]) for name, v in one.items()} for one in (obs, batch.obs)]
    assert kinds[0] == kinds[1]
    assert "image" in obs
    assert batch.obs[label][:, 0].tolist() == (batch.labels["age"] + 0.5).tolist()
    assert batch.labels[label].shape[1:] == ((3,) if task == PICK else (5, 2))
    assert batch.action.shape[:2] == batch.valid.shape == (8, 3)
    torch.testing.assert_close(batch.action[:, 0], batch.labels["action"])
    assert curve("run", "answer").tolist() == [42]


@pytest.mark.parametrize(
    ("env", "policy", "message"),
    [
        (REACH, "simgym.policies.mlp:MlpPolicy", "has no horizon and no compute_loss"),
        (REACH, f"{HERE}:Terse", "must return the loss"),
        (HUMANOID, f"{HERE}:Still", "has no expert"),
        ("CartPole-v1", f"{HERE}:Still", "needs continuous actions"),
    ],
)
def test_what_cannot_be_cloned_is_named(cli, env, policy, message):
    code, printed = cli(*experiment({"id": env}, {"name": policy}))
    assert (code, message in " ".join(printed.split())) == (2, True), printed


def test_the_default_model_embeds_an_instruction_as_words():
    env = gym.make_vec(PICK, image_size=16)
    spaces = env.single_observation_space, env.single_action_space
    model = VisuomotorPolicy(*spaces, env.label_spec, VisuomotorSettings(hidden=4))
    assert model.words.num_embeddings == len(env.label_spec["instruction"]["vocabulary"])
    assert "instruction" not in model.vectors


def test_a_chunk_ends_with_its_episode():
    labels = {"age": np.array([0, 1, 2, 3, 0, 1]), "action": np.arange(6.0)[:, None]}
    live = np.array([1, 1, 1, 0, 1, 1], bool)
    frames = with_chunks({}, labels, live, 3).take(live)
    assert frames.action[..., 0].tolist() == [[0, 1, 2], [1, 2, 2], [2, 2, 2], [4, 5, 5], [5, 5, 5]]
    assert frames.valid.sum(1).tolist() == [3, 2, 1, 2, 1]


def test_a_schedule_rises_holds_and_falls():
    schedule = Schedule(first=0.2, warm_up=0.1, decay_from=0.5, decay_until=0.9, last=0.4)
    factors = [schedule.at(progress) for progress in (0, 0.05, 0.3, 0.7, 2)]
    assert factors == pytest.approx([0.2, 0.6, 1, 0.7, 0.4])
    assert [Schedule().at(progress) for progress in (0, 0.25, 1)] == [1, 0.75, 0]
