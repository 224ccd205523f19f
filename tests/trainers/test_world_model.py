import json
import shutil
from pathlib import Path

import pytest
import torch

from simgym import load_policy
from simgym.batched.differentiable import Differentiable, View
from simgym.devices import torch_threads
from simgym.output.tensorboard import read_scalars
from simgym.trainers.world_model.critic import Critic
from simgym.trainers.world_model.imagining import Imagined, lambda_returns, lessons
from simgym.trainers.world_model.replay import Replay
from simgym.trainers.world_model.settings import WorldModelSettings
from simgym.trainers.world_model.trainer import WorldModelTrainer
from tests.conftest import ROOT
from tests.helpers import assert_resumes_as_if_left_alone, assert_same, toy_experiment, weights_of

SMALL = ["trainer.num_envs=4", "trainer.horizon=4", "trainer.batch=8", "trainer.model_batch=16"]
SMALL += ["trainer.warm_up_iterations=1", "trainer.recent_steps=32", "trainer.replay_steps=64"]
SMALL += ["trainer.eval_episodes=2", "trainer.video=false"]
CART_POLE = [*SMALL, "trainer.max_steps=128"]


def copy_example():
    for name in ("cart_pole.py", "cart_pole.yaml"):
        shutil.copy(ROOT / "examples" / name, name)


@pytest.fixture
def train():
    copy_example()
    return ["train", "cart_pole.yaml"]


@pytest.mark.slow
def test_it_learns_the_example_through_a_model_that_it_learns(cli, train):
    code, printed = cli(*train, "trainer.eval_episodes=30", "--out", "run")
    assert code == 0, printed
    result = json.loads(Path("run/eval.json").read_text())
    assert result["success_rate"] >= 0.8  # Seeds 0 to 5 give 0.93 to 1.
    assert result["steps"] < 100_000
    tags = ["model_loss", "error_after_01", "error_after_16", "cost_gap", "real_cost"]
    logs = read_scalars(Path("run"), [f"world_model/{tag}" for tag in tags])
    loss, first, last, gap, cost = (logs[f"world_model/{tag}"][1] for tag in tags)
    assert loss[-1] < loss[0] / 10
    assert first[-1] < last[-1]
    assert abs(gap[-1]) < cost[-1]


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["history", "tests.actors:Lstm", "tests.actors:Mixture"])
def test_any_actor_learns_and_resumes_to_the_same_weights(cli, train, policy):
    train = [*train, *CART_POLE, f"policy.name={policy}"]
    assert_resumes_as_if_left_alone(cli, train, after=70, before=128)
    assert cli(*train, "trainer.max_steps=32", "--out", "early")[0] == 0
    early, late = weights_of("early"), weights_of("whole")
    learned = [name for name in late if name.endswith("weight")]
    assert learned
    assert not any(torch.equal(early[name], late[name]) for name in learned)


@pytest.mark.slow
def test_threads_change_no_bit_and_init_from_keeps_the_statistics(cli, train):
    for threads in (1, 2):
        with torch_threads(threads):
            assert cli(*train, *CART_POLE, "--out", f"on-{threads}")[0] == 0
    assert_same(first := weights_of("on-1"), weights_of("on-2"))
    assert cli(*train, *CART_POLE, "trainer.init_from=on-1", "--out", "more")[0] == 0
    assert torch.equal(weights_of("more")["normaliser.mean"], first["normaliser.mean"])
    assert (
        0 < (weights_of("more")["network.0.weight"] - first["network.0.weight"]).abs().max() < 0.05
    )


@pytest.mark.slow
def test_a_stage_starts_from_the_averaged_weights_at_its_own_rate_and_resumes(cli, train):
    stage = (
        "trainer.stages=[{{from_steps: 64, learning_rate: {}, steady_iterations: 1, average: 0}}]"
    )
    assert cli(*train, *CART_POLE, "trainer.max_steps=64", "--out", "first")[0] == 0
    assert cli(*train, *CART_POLE, stage.format(1e-9), "--out", "still")[0] == 0
    first, still = (weights_of(run)["network.0.weight"] for run in ("first", "still"))
    torch.testing.assert_close(still, first)
    train = [*train, *CART_POLE, stage.format(1e-3)]
    assert_resumes_as_if_left_alone(cli, train, after=70, before=128)
    assert (weights_of("whole")["network.0.weight"] - first).abs().max() > 1e-4


def test_the_manual_shows_the_examples_formulas():
    page = (ROOT / "docs/world-model.md").read_text()
    assert (
        page.split("```python\n")[1].split("```")[0] in (ROOT / "examples/cart_pole.py").read_text()
    )


def test_no_float64_reaches_the_device(cli, train, moved):
    assert cli(*train, *CART_POLE, "--out", "run")[0] == 0
    assert moved & {torch.float32, torch.float64} == {torch.float32}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=0", "Reach has no `differentiable` formulas"),
        ("env.id=Pendulum-v1", "needs a `simgym.BatchedEnv`"),
        ("trainer.recent_steps=20", "recent_steps must be from"),
    ],
)
def test_what_it_cannot_train_is_refused(cli, override, message):
    code, printed = cli("train", toy_experiment(name="world_model"), override)
    assert code == 2
    assert message in " ".join(printed.split())


def test_drawn_runs_are_consecutive_and_within_one_episode_after_the_ring_has_wrapped():
    """A state is its episode's number and its step, and an action and a memory repeat the step."""
    random, state = torch.Generator().manual_seed(0), torch.zeros(3, 2)
    replay = Replay(state, 1, {"step": state[:, 1:]}, slots=12, recent=8)
    for _ in range(40):
        first, before = torch.rand(3, generator=random) < 0.15, state[:, 1:]
        state = torch.stack([state[:, 0] + first, state[:, 1] + 1], 1)
        replay.add({"step": before}, before, state, first)
    for recent, oldest in ((False, 29), (True, 33)):
        states, actions, memory = replay.draw(200, 3, random, recent)
        assert torch.equal(states.diff(dim=0), torch.tensor([0.0, 1]).expand(3, 200, 2))
        assert torch.equal(actions, states[:-1, :, 1:])
        assert states[..., 1].min() == oldest
    assert torch.equal(memory["step"], states[0, :, 1:])
    assert len(replay.draw(1, 30, random).actions) < 12


def test_returns_end_at_a_failure_and_are_usual_where_an_episode_runs_out():
    rewards, values = torch.ones(2, 3), torch.tensor([[0.2, 0.4, 0.6], [0.5] * 3, [0.9] * 3])
    survival = torch.tensor([[1.0, 1, 1], [1, 0, 1]])
    final = torch.tensor([[False] * 3, [False, False, True]])
    returns = lambda_returns(rewards, values, survival, final, discount=0.5, decay=0.8)
    later = torch.tensor([0.5 + 0.5 * 0.9, 0, 0.4])
    torch.testing.assert_close(returns, torch.stack([0.5 + 0.5 * (0.1 + 0.8 * later), later]))


def test_lessons_have_the_gradients_of_a_linear_system():
    """A state moves by its action and costs its own value, so each later step adds to its slope."""
    settings = WorldModelSettings(discount=0.5, trace_decay=1, effort=0, target_step=0.1)
    states, means = [torch.zeros(2, 1, requires_grad=True)], []
    for _ in range(4):
        means.append(torch.zeros(2, 1, requires_grad=True))
        states.append(states[-1] + means[-1])
    views = [View({"": state}, state, state[:, 0]) for state in states]
    for_policy, for_critic = lessons(
        Imagined(states, views, [{}] * 4, means), Critic(1, (4,), 1), settings
    )
    torch.testing.assert_close(for_critic.slopes[:, 0, 0], -torch.tensor([15 / 16, 7 / 8 + 1]))
    steps = torch.tensor([15.0, 14, 12, 8])
    torch.testing.assert_close(for_policy.targets[0, :, 0], -0.1 * steps / steps.mean())


def test_one_rollout_with_a_huge_gradient_does_not_drown_the_others():
    states, means = [torch.zeros(9, 1, requires_grad=True)], []
    for _ in range(2):
        means.append(torch.zeros(9, 1, requires_grad=True))
        states.append(states[-1] + means[-1])
    views = [View({"": one}, one, one[:, 0] * torch.tensor([1e4] + [1] * 8)) for one in states]
    imagined = Imagined(states, views, [{}] * 2, means)
    targets = lessons(imagined, Critic(1, (4,), 1), WorldModelSettings(trace_decay=1))[0].targets
    assert (targets[0] / targets[1]).max() == pytest.approx(4, rel=0.2)


@pytest.mark.slow
def test_in_envs_that_rehearse_it_is_taught_what_the_first_policy_does(cli, train, monkeypatch):
    assert cli(*train, *CART_POLE, "--out", "first")[0] == 0
    taught, fit = [], WorldModelTrainer._fit_policy

    def noting(trainer, training, halves):
        taught.extend(halves)
        return fit(trainer, training, halves)

    monkeypatch.setattr(Differentiable, "first_rehearsing", 3)
    monkeypatch.setattr(WorldModelTrainer, "_fit_policy", noting)
    again = [*train, *CART_POLE, "trainer.init_from=first"]
    assert_resumes_as_if_left_alone(cli, again, after=70, before=128)
    obs, memories, labels, targets = taught[-1]
    errors = (load_policy("first").policy.repeat(obs, memories, labels)[0] - targets).abs()
    assert (errors.amax((1, 2)) < 1e-5).tolist() == [False] * 4 + [True] * 4
