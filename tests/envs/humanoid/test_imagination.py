import inspect
import json
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from simgym import load_policy
from simgym.envs.humanoid.benchmarks.skills import skill
from simgym.envs.humanoid.imagination.conditions import Conditions
from simgym.envs.humanoid.imagination.state import half_angle, turned, yaws
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.envs.humanoid.motions.generated import GENERATORS
from simgym.envs.humanoid.onboard.rotations import from_vector, multiply
from simgym.errors import UserError
from simgym.output.tensorboard import read_scalars
from tests.conftest import HUMANOID
from tests.helpers import assert_resumes_as_if_left_alone
from tests.trainers.test_world_model import SMALL

PARTS = ["proprio", "reference", "error"]
EXACT = {"sensor_delay": {"ms": [0, 30]}, "joint_offset": 0.1, "mass": {"com_shift": 0.04}}


def imagined(count=16, **settings):
    env = gym.make_vec(HUMANOID, count, num_threads=1, **settings)
    env.reset(seed=0)
    return env, env.differentiable(PARTS, torch.device("cpu"))


def transitions(env, task, steps, noise):
    """Yield each state, its action, the next state and its observation, within episodes."""
    state, random = task.read(None), np.random.default_rng(0)
    for _ in range(steps):
        action = random.normal(0, noise, env.last_action.shape).astype(np.float32)
        obs, *_ = env.step(action)
        before, state, going = state, task.read(state), env.episode_steps > 0
        seen = {name: part[going] for name, part in obs.items()}
        yield before[going], torch.from_numpy(action)[going], state[going], seen


@pytest.fixture
def rolling(robot):
    """A clip that lies on its back, and then rolls over and turns."""
    angles = np.linspace(0, 1, 60)[:, None]
    quats = multiply(from_vector(angles * [2, 0, 1]), from_vector(np.array([0, -np.pi / 2, 0])))
    qpos = np.hstack(
        [angles * [0, -0.3, 0] + [0, 0, 0.12], quats, np.tile(robot.default_pose, (60, 1))]
    )
    save_clip(Clip("roll", qpos), robot, Path("roll.npz"))
    return "roll.npz"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*inside the ground")
@pytest.mark.parametrize("motion", ["turn", "rolling"])
def test_the_formulas_observe_and_move_as_the_env_does(motion, rolling):
    env, task = imagined(motions=rolling if motion == "rolling" else motion, disturbances=EXACT)
    spans, errors, changes = task._state.spans, [], []
    for before, action, after, obs in transitions(env, task, 12, 0.2):
        for name, part in task.view(after, torch.Generator()).observation.items():
            np.testing.assert_allclose(part, obs[name], atol=0.01, err_msg=name)
        guess = task.advance(before, action, torch.zeros(len(action), task.change_size), None)
        for name in ("past", "anchor", "frame", "action", "zeros"):
            torch.testing.assert_close(guess[:, spans[name]], after[:, spans[name]], msg=name)
        errors.append((guess - after).abs().mean(0))
        changes.append((before - after).abs().mean(0))
    for name in ("quat", "angles", "speeds", "spin", "velocity", "offset"):
        error, change = (sum(one)[spans[name]].mean() for one in (errors, changes))
        assert error < (0.7 if motion == "rolling" else 0.5) * change, name


@pytest.mark.slow
def test_noise_pushes_failure_and_gradients_are_imagined():
    env, task = imagined(64, motions="stand", start="first", disturbances="realistic")
    random, rows = torch.Generator().manual_seed(0), list(transitions(env, task, 4, 0.1))
    state, obs = (
        torch.cat([row[2] for row in rows]),
        {k: np.vstack([row[3][k] for row in rows]) for k in PARTS},
    )
    first, second = (task.view(state, random) for _ in range(2))
    for name in ("proprio", "error"):
        real, own = (
            obs[name] - first.observation[name].numpy(),
            (second.observation[name] - first.observation[name]).numpy(),
        )
        np.testing.assert_allclose(own.std(0), real.std(0), rtol=0.3, atol=1e-3)

    idle = torch.zeros(len(state), 29), torch.zeros(len(state), task.change_size)
    kicks = task.advance(state, *idle, random) - task.advance(state, *idle, None)
    speeds = kicks[:, task._state.spans["velocity"]].norm(dim=1)
    assert 0 < len(speeds[speeds > 0]) < 25
    np.testing.assert_allclose(speeds[speeds > 0], 0.4, rtol=1e-3)

    far = state.clone()
    far[:, task._state.spans["offset"]] += 0.3
    assert first.safety.min() > 3
    assert task.view(far, random).safety.max() < 0

    def loss(action):
        return task.view(task.advance(state, action, idle[1], None), random).loss

    action, nudge = (
        idle[0].clone().requires_grad_(),
        0.01 * torch.randn(len(state), 29, generator=random),
    )
    slopes = (torch.autograd.grad(loss(action).sum(), action)[0] * nudge).sum(1)
    assert torch.cosine_similarity(slopes, loss(nudge) - loss(-nudge), 0) > 0.99


def test_yaws_follow_turns_about_the_vertical_at_any_tilt():
    angles = np.linspace(1, 9, 200)[:, None]
    for tilt in (0, 1.6, 3.1):
        quats = multiply(from_vector(angles * [0, 0, 1]), from_vector(np.array([0, tilt, 0])))
        np.testing.assert_allclose(np.diff(yaws(quats), axis=0), np.diff(angles, axis=0), atol=0.01)
        level = turned({"quat": quats}, *half_angle(-angles))["quat"]
        np.testing.assert_allclose(
            level, np.tile(from_vector(np.array([0, tilt, 0])), (200, 1)), atol=1e-9
        )


@pytest.mark.parametrize(
    ("settings", "parts", "named"),
    [
        ({}, ["privileged"], "the part `privileged`"),
        ({"disturbances": {"observation_delay": 0.5}}, PARTS, "the disturbance observation_delay"),
        ({"rewards": {"feet": 0.9}}, PARTS, "env.rewards"),
        (
            {"terminations": {"own": {"func": lambda env: env.qpos[:, 2] < 0}}},
            PARTS,
            "env.terminations",
        ),
    ],
)
def test_what_has_no_formula_is_refused_by_name(settings, parts, named):
    with pytest.raises(UserError, match=f"no formula for .*{named}.*humanoid-skill-ppo"):
        Conditions(gym.make_vec(HUMANOID, 1, **settings), parts)


@pytest.mark.slow
def test_a_skill_resumes_and_ends_with_both_scores_a_review_and_a_controller(cli):
    train = ["train", "humanoid-skill", *SMALL, "trainer.max_steps=96", "policy.hidden=[16]"]
    train += ["trainer.critic_hidden=[16]", "trainer.disturbed_eval.episodes=3"]
    assert_resumes_as_if_left_alone(cli, [*train, "trainer.export=false"], after=50, before=96)
    code, printed = cli(*train, "--out", "cut", "--resume")
    assert code == 0, printed
    result = json.loads(Path("cut/eval.json").read_text())
    assert (result["episodes"], result["disturbed"]["episodes"]) == (2, 3)
    assert result["disturbed"]["settings"]["disturbances"] == {"preset": "realistic"}
    assert "2 of 2 episodes fail" in result["review"][-2]
    assert result["review"][-1] in printed
    tags = ["eval/fell", "eval_disturbed/peak_impact_weights", "loss/odometry"]
    assert len(read_scalars(Path("whole"), tags)) == 3

    env = gym.make_vec(HUMANOID, 1, **(own := load_policy("cut")).env_kwargs)
    exported, obs = load_policy("cut/policy.onnx"), env.reset(seed=0)[0]
    for _ in range(5):
        np.testing.assert_allclose(exported.act(obs), action := own.act(obs), atol=1e-5)
        obs, *_ = env.step(action)
    controller = runpy.run_path("cut/policy_controller.py")["Controller"]("cut/policy.onnx")
    controller.decide(0, [1, 0, 0, 0], np.zeros(3), controller.targets(0), np.zeros(29))
    assert np.isfinite(controller.targets(0.01)).all()


@pytest.mark.slow
def test_a_mixture_of_experts_trains_with_a_rule_removed(cli):
    changes = ["policy.name=moe", "env.terminations.travel=null", "trainer.disturbed_eval=null"]
    changes += ["trainer.max_steps=64", "trainer.export=false", "trainer.critic_hidden=[16]"]
    changes += ["env.future_frames=[1, 2, 3, 4, 5, 6, 7]"]
    code, printed = cli("train", "humanoid-skill", *SMALL, *changes, "--out", "run")
    assert code == 0, printed
    assert read_scalars(Path("run"), ["loss/consistency"])["loss/consistency"][1].min() > 0


@pytest.mark.slow
def test_an_arm_that_bears_no_weight_stops_at_its_limit(robot):
    """The target is 3 rad beyond it, and the limit is a soft one."""
    _, task = imagined(1, motions="stand", start="first", action_scale=3)
    elbow, state = robot.joint_names.index("left_elbow_joint"), task.read(None)
    for _ in range(12):
        state = task.advance(state, -torch.eye(29)[[elbow]], torch.zeros(1, task.change_size), None)
    assert abs(state[0, task._state.spans["angles"]][elbow] - robot.lower[elbow]) < 0.25


def test_the_benchmarks_default_motions_exist():
    assert {*inspect.signature(skill).parameters["motions"].default} <= GENERATORS.keys()
