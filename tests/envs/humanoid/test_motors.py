"""Real motors' limits, the safety metrics, and the review of a batch of episodes."""

from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from simgym.envs.humanoid.model.motors import Motors, torque_range
from simgym.envs.humanoid.model.robot_map import Curve, Motor
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.errors import UserError
from simgym.evaluation.episodes import play_steps
from tests.conftest import HUMANOID


def make(count=1, **settings):
    settings = {"motions": "stand", "start": "first", "start_noise": 0} | settings
    env = gym.make_vec(HUMANOID, count, num_threads=1, autoreset_mode="Disabled", **settings)
    env.reset(seed=0)
    return env


def test_the_curves_are_unitrees(robot):
    def limits(joint, speed):
        return torque_range(robot.motors, robot.joint_names.index(f"{joint}_joint"), speed)

    assert limits("left_knee", 14.0) == (-131, 111)
    assert limits("left_knee", -18.6) == pytest.approx((-55.5, 65.5))
    assert limits("left_knee", 23.0) == (0, 0)
    assert limits("left_ankle_pitch", 0.0) == limits("waist_roll", 0.0) == (-35, 35)
    assert limits("left_elbow", 1.0) == (-25, 24.8)


def test_a_motor_with_no_curve_has_one_from_its_limits():
    motors = Motors.of([Motor(joints="a", kp=1, kd=1, torque=60, speed=12)])
    assert [torque_range(motors, 0, v)[1] for v in (8.0, 10.0, 12.0)] == pytest.approx([60, 30, 0])
    with pytest.raises(UserError, match="must be lower"):
        Curve.parse({"driving": 1, "knee_speed": 3, "no_load_speed": 2})


@pytest.mark.parametrize("more", [{}, {"action_delay": {"ms": 5}, "observation_delay": {"ms": 5}}])
def test_limits_slow_a_free_swing_and_change_nothing_within_them(robot, more):
    elbow, found = robot.joint_names.index("left_elbow_joint"), {}
    for push in (0.01, 1):
        for limits in (0, 1):
            env = make(action_scale=8, disturbances={"motor_limits": limits} | more)
            for _ in range(3):
                info = env.step(-push * np.eye(29)[elbow][None])[4]
            found[push, limits] = info["metrics"]["peak_speed_share"][0], env.qpos.copy()
    np.testing.assert_allclose(found[0.01, 0][1], found[0.01, 1][1], atol=1e-12)
    assert found[1, 1][0] < 1.08 < found[1, 0][0]


def test_limits_follow_the_motors_strength(robot):
    env = make(action_scale=8, disturbances={"motor_limits": 1, "motor_strength": {"scale": 0.5}})
    env.step(np.zeros((1, 29)))
    ankle = robot.joint_names.index("left_ankle_pitch_joint")
    assert env.physics.expanded["actuator_forcerange"][0, ankle].tolist() == [-17.5, 17.5]


def test_the_metrics_of_torque_jitter_and_impact(robot):
    env, data, rising = make(2, action_scale=2), mujoco.MjData(robot.model), []
    wrist = np.eye(29)[robot.joint_names.index("left_wrist_yaw_joint")]
    env.qpos[0, 2] += 0.1
    for step in range(12):
        metrics = env.step(np.stack([0 * wrist, (-1) ** step * wrist]))[4]["metrics"]
        data.qpos[:], data.qvel[:] = env.qpos[0], env.qvel[0]
        mujoco.mj_forward(robot.model, data)
        mujoco.mj_subtreeVel(robot.model, data)
        rising.append(data.subtree_linvel[1, 2])
    assert metrics["peak_impact_weights"][0] == pytest.approx(
        1 + np.diff(rising).max() / 0.02 / 9.81
    )
    assert metrics["peak_impact_weights"][0] > 2 > metrics["peak_impact_weights"][1] > 0.8
    assert metrics["torque_limit_share"][0] == 0
    assert metrics["torque_limit_share"][1] >= 0.5
    assert metrics["action_jitter_rad"] == pytest.approx([0, 2 * env.action_radians @ wrist / 29])
    env.reset(seed=0)
    assert env.step(np.zeros((2, 29)))[4]["metrics"]["torque_limit_share"].tolist() == [0, 0]


def test_a_fall_is_counted_apart_from_a_drift():
    env = make(2)
    env.qvel[1, 0] = 1.2
    for step in range(40):
        env.qpos[0, 1] += 0.04 * (step < 10)  # It is carried aside, upright.
        info = env.step(np.zeros((2, 29)))[4]
    assert info["failure"].tolist() == ["travel", "travel"]
    assert info["metrics"]["drifted"].tolist() == [1, 0]
    assert info["metrics"]["fell"].tolist() == [0, 1]


def test_a_snapshot_from_before_the_safety_metrics_restores():
    env = make()
    env.step(np.zeros((1, 29)))
    del (state := env.get_state())["arrays"]["safety"]
    env.set_state(state)
    assert not env.watch.totals.any()


@pytest.mark.filterwarnings("ignore:.*No link is near")
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("flies", "in the air for longer"),
        ("takes off", "in the air for longer"),
        ("flails", "turns left_elbow_joint at 1"),
        ("strains", "left_ankle_roll_joint is at its torque limit"),
        ("nothing", "its balance"),
    ],
)
def test_a_review_names_the_second_and_the_cause_of_a_failure(robot, fault, cause):
    qpos, action = make().reference.qpos[:1].repeat(150, axis=0), np.zeros((2, 29))
    if fault == "flies":
        qpos[:, 2] += 0.5
    if fault == "takes off":
        qpos[:, 2] += np.linspace(-0.5, 7, 150).clip(0, 0.5)
    if fault == "flails":
        qpos[5:7, 7 + robot.joint_names.index("left_elbow_joint")] -= 1.6
    action[:, robot.joint_names.index("left_ankle_roll_joint")] = fault == "strains"
    save_clip(Clip("clip", qpos), robot, Path("clip.npz"))
    env = make(2, motions="clip.npz", action_scale=2)
    steps = (step for step in play_steps(env, lambda _: action, seed=0) if step.number)
    *extremes, failure, likely = env.review((s.playing | s.ended, s.info) for s in steps)
    assert f"2 of 2 episodes fail, 2 of them at about {env.episode_steps[0] / 50:.1f} s" in failure
    assert cause in likely
    assert len(extremes) == 3
    assert ("left_ankle_roll_joint is at its torque limit" in extremes[0]) == (fault == "strains")
