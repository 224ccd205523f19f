import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from simgym.envs.humanoid.model.hull import Hull
from simgym.envs.humanoid.motions.clip import Clip
from simgym.envs.humanoid.motions.generated import generate
from simgym.envs.humanoid.motions.varying.augmenting import augment, free_arms, splice
from simgym.envs.humanoid.sim.stretches import Stretches
from simgym.errors import UserError
from tests.conftest import HUMANOID
from tests.envs.humanoid.poses import turned
from tests.helpers import assert_resumes_as_if_left_alone, weights_of
from tests.trainers.test_world_model import SMALL

LIBRARY = {"motions": ["walk", "stand"], "augment": True, "episode_seconds": 1, "num_threads": 1}


def idle(env, steps):
    return [env.step(np.zeros(env.last_action.shape))[0]["reference"] for _ in range(steps)]


def test_augmented_motions_stay_sound_and_reach_the_wrists_whole_range(robot, walk):
    random, source = np.random.default_rng(0), walk.qpos[:100]
    poses = np.array([augment(source, robot, random) for _ in range(30)])
    np.testing.assert_allclose(np.linalg.norm(poses[..., 3:7], axis=2), 1)
    assert ((robot.lower <= poses[..., 7:]) & (poses[..., 7:] <= robot.upper)).all()
    assert np.abs(np.diff(poses, axis=1)).max() < 0.5
    lowest = robot.sole_heights(poses.reshape(-1, 36)).min(axis=1)
    assert np.abs(lowest).max() < 0.04
    wrists = ["wrist" in name for name in robot.joint_names]
    covered = np.ptp(poses[..., 7:], axis=(0, 1)) / (robot.upper - robot.lower)
    assert covered[wrists].min() > 0.8


def test_floor_work_is_left_as_it_is(robot, walk):
    lying = walk.qpos[:50].copy()
    lying[:, 2:7] = [0.1, 0.5**0.5, 0, -(0.5**0.5), 0]
    for seed in range(5):
        np.testing.assert_array_equal(augment(lying, robot, np.random.default_rng(seed)), lying)


def test_free_arms_keep_mostly_clear_of_the_body(robot, walk):
    random, hull = np.random.default_rng(0), Hull.of(robot)
    poses = np.vstack([free_arms(walk.qpos.copy(), robot, random) for _ in range(6)])
    blind = poses.copy()
    blind[:, 22:] = random.uniform(robot.lower, robot.upper, (len(poses), 29))[:, 15:]
    inside, blindly = ((hull.overlaps(one)[0] > 0.02).mean() for one in (poses, blind))
    assert inside < blindly / 2
    assert (np.ptp(poses[:, 22:], axis=0) > 0.5 * (robot.upper - robot.lower)[15:]).all()


def test_a_splice_goes_on_from_the_first_motion_in_its_heading(walk):
    joined = splice(walk.qpos[:80], turned(walk.qpos[79:], 130) + np.eye(36)[0] * 5)
    np.testing.assert_allclose(joined, walk.qpos, atol=1e-6)


def test_no_stretch_holds_what_no_robot_can_do(robot, walk):
    flying = walk.qpos.copy()
    flying[100:170, 2] += 1
    stretches = Stretches([Clip("flying", flying, warnings=("It flies.",))], robot)
    random, bins = np.random.default_rng(0), len(stretches.weights)
    drawn = [stretches.draw(place % bins, 120, random) for place in range(40)]
    assert max(one.qpos[:, 2].max() for one in drawn) < 1
    assert {*np.concatenate([one.bins for one in drawn])} == {*range(bins)}
    with pytest.raises(UserError, match="nothing to augment"):
        Stretches([Clip("flying", flying[100:170], warnings=("It flies.",))], robot)


def test_the_reel_renews_itself_and_a_snapshot_replays_across_that():
    env, other = (gym.make_vec(HUMANOID, 3, **LIBRARY) for _ in range(2))
    env.reset(seed=0)
    first = env.reference.qpos.copy()
    idle(env, 130)
    snapshot, expected = env.get_state(), idle(env, 90)
    assert not np.array_equal(first[:50], env.reference.qpos[:50])
    assert env.reel.state["reel_counts"].sum(axis=1).min() > 0
    other.set_state(snapshot)
    np.testing.assert_array_equal(idle(other, 90), expected)
    env.reset(seed=0)
    np.testing.assert_array_equal(first[:50], env.reference.qpos[:50])
    assert env.draw(0, (64, 48)).any()
    with pytest.raises(UserError, match="augment=True"):
        env.reset(options={"clip": 0})


def test_stretches_favour_a_lone_failure_over_a_clip_that_fails_throughout():
    env = gym.make_vec(HUMANOID, 1, **LIBRARY)
    env.reset(seed=0)
    counts, (first, _) = env.reel.state["reel_counts"], env.reel.stretches.parts
    counts[0], counts[1], counts[1, 6] = 1000, 1000 * (first > 0), 1000
    idle(env, 100)
    weights = env.reel.state["reel_weights"][1]
    assert min(weights[5:7]) > 2 * weights[first > 0].max()
    assert weights[first > 0].min() > 2 * weights[0]


def test_a_run_that_is_cut_off_goes_on_in_its_stride(robot):
    whole = generate("walk-fast", robot).qpos
    whole = np.hstack([1.2 * whole[:, :2], whole[:, 2:]])
    brief = Stretches([Clip("brief", whole[80:140])], robot)
    qpos, bins = brief._looped(*brief._cut(0, 130, 1.0), 130, 1.0)
    assert len(qpos) == len(bins) == 130
    np.testing.assert_allclose(qpos[:100], whole[80:180], atol=0.06)
    halting = Stretches([Clip("halting", whole[240:])], robot)
    assert len(halting._looped(*halting._cut(0, 130, 1.0), 130, 1.0)[0]) == len(whole) - 240


def test_half_of_the_envs_rehearse(robot):
    env = gym.make_vec(HUMANOID, 16, motions="stand", rehearse=["walk", "wave"], episode_seconds=1)
    env.reset(seed=0)
    clips = np.array([env.step(np.zeros((16, 29)))[4]["clip"] for _ in range(120)])
    assert (clips[:, :8] == 0).all()
    assert {*clips[:, 8:].ravel()} == {1, 2}
    assert [case.name for case in env.cases()] == ["stand"]
    np.testing.assert_allclose(env.reference.qpos[:20], generate("stand", robot).qpos[:20])


@pytest.mark.slow
def test_imagination_follows_the_reel_and_the_references_noise():
    env = gym.make_vec(HUMANOID, 4, **LIBRARY, disturbances={"reference_noise": 0.5})
    env.reset(seed=0)
    task = env.differentiable(["proprio", "reference", "error"], torch.device("cpu"))
    state, still = task.read(None), torch.zeros(4, 29)
    for step in range(230):
        obs = env.step(still.numpy())[0]
        state = task.read(state)
        if not step % 20:
            for name, part in task.view(state, torch.Generator()).observation.items():
                np.testing.assert_allclose(part, obs[name], atol=0.01, err_msg=name)
            np.testing.assert_allclose(task._jitter(state)[2], env.channel.jitter, atol=1e-6)


@pytest.mark.slow
def test_the_general_tracker_resumes_is_scored_on_other_motions_and_starts_a_skill(
    cli, monkeypatch
):
    monkeypatch.setattr("simgym.envs.humanoid.sim.reel._STRETCH_FRAMES", (12, 12))
    small = [*SMALL, "trainer.minibatches=4", "trainer.critic_hidden=8", "trainer.model_hidden=8"]
    train = ["train", "humanoid-general", *small, "env.motions=walk", "env.episode_seconds=1"]
    train += ["policy={width: 16, encoder_hidden: 16, experts: 4, expert_hidden: 4}"]
    train += ["trainer.eval_env.motions=stand", "trainer.max_steps=208"]
    # The reel is first renewed after 96 steps, and 48 later all episodes are in its new half.
    assert_resumes_as_if_left_alone(cli, train, after=150, before=208)
    result = json.loads(Path("whole/eval.json").read_text())
    assert [case["name"] for case in result["cases"]] == ["stand"]

    skill = ["train", "humanoid-skill", *small, "trainer.init_from=whole", "env.rehearse=stand"]
    skill += ["trainer.max_steps=96", "trainer.disturbed_eval=null", "trainer.export=false"]
    skill += ["trainer.rollout_steps=4"]
    code, printed = cli(*skill, "--out", "skill")
    assert code == 0, printed
    assert "routing" in json.loads(Path("skill/eval.json").read_text())
    code, printed = cli("eval", "skill", "--episodes", 1)
    assert code == 0, printed
    before, after = weights_of("whole"), weights_of("skill")
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert "head.weight" in moved
    assert not [name for name in moved if "router" in name or "experts" in name]
