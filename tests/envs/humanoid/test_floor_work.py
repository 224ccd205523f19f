"""Lying, kneeling, rolling and turning upside down."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from simgym.envs.humanoid.model.hull import Hull
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.envs.humanoid.onboard import rotations
from simgym.envs.humanoid.onboard.body import Body
from simgym.envs.humanoid.onboard.stream import Stream
from simgym.envs.humanoid.sim.heading import heading_frames
from simgym.envs.humanoid.sim.live import describe_body
from tests.conftest import HUMANOID
from tests.envs.humanoid.poses import carry, deepest_contact, turned

pytestmark = pytest.mark.filterwarnings("ignore::simgym.SimgymWarning")
KNEELING = {"hip_pitch": 0, "knee": 1.9, "ankle_pitch": 0.5}
LYING = Rotation.from_euler("y", np.full((60, 1), -90), degrees=True)
SWEEP = np.linspace(0, 360, 101)[:, None]
WOBBLE = 0.05 * np.column_stack([np.cos(np.arange(101) / 5), np.sin(np.arange(101) / 5), 0 * SWEEP])
TURNS = {
    "cartwheel": Rotation.from_euler("x", SWEEP, degrees=True),
    "somersault": Rotation.from_euler("y", SWEEP, degrees=True),
    "roll": Rotation.from_euler("x", SWEEP, degrees=True) * LYING[0],
    "handstand": Rotation.from_rotvec(WOBBLE) * Rotation.from_euler("y", 180, degrees=True),
}


def on_the_floor(robot, pelvis, speed=0.0, **angles):
    qpos = np.tile(np.r_[np.zeros(7), robot.default_pose], (len(pelvis), 1))
    for part, angle in angles.items():
        qpos[:, [7 + j for j, name in enumerate(robot.joint_names) if part in name]] = angle
    qpos[:, 1], qpos[:, 3:7] = speed * np.arange(len(qpos)) / 50, pelvis.as_quat(scalar_first=True)
    qpos[:, 2] -= Hull.of(robot).heights(qpos).min(axis=1)
    return qpos


def following(robot, qpos, count=1, **settings):
    save_clip(Clip("down", qpos), robot, Path("down.npz"))
    return gym.make_vec(HUMANOID, count, **{"motions": "down.npz", "num_threads": 1} | settings)


def rotated(qpos, degrees):
    """Each pose with its pelvis turned by a rotation vector of the world."""
    pelvis = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    pelvis = Rotation.from_rotvec(degrees, degrees=True) * pelvis
    return np.hstack([qpos[:, :3], pelvis.as_quat(scalar_first=True), qpos[:, 7:]])


def links_on_the_floor(model):
    pairs = zip(model.pair_geom1, model.pair_geom2, strict=True)
    return {model.body(model.geom_bodyid[max(pair)]).name for pair in pairs if min(pair) == 0}


@given(st.integers(0, 2**31))
def test_heading_frames_follow_a_turn_at_any_tilt_and_have_no_jump(seed):
    random = np.random.default_rng(seed)
    tilt = random.choice([np.pi, random.uniform(0, np.pi)])
    goal = Rotation.from_euler("zyz", [random.uniform(-3, 3), tilt, random.uniform(-3, 3)])
    yaw = Rotation.from_euler("z", random.uniform(-3, 3))

    def frames(own, goal):
        own, goal = (one.as_quat(scalar_first=True) for one in (own, goal))
        found = Rotation.from_quat(heading_frames(tuple(own), tuple(goal)), scalar_first=True)
        onboard = rotations.multiply(rotations.turn(own, goal), rotations.heading_frame(goal))
        assert found[0].approx_equal(Rotation.from_quat(onboard, scalar_first=True), atol=1e-6)
        return found

    exact = frames(yaw * goal, goal)
    assert (exact[0] * exact[1].inv()).approx_equal(yaw, atol=1e-6)
    own, near = Rotation.from_rotvec(random.uniform(-0.01, 0.01, (2, 3)))
    assert (frames(own * yaw * goal, near * goal) * exact.inv()).magnitude().max() < 0.1


@pytest.mark.parametrize("name", TURNS)
def test_a_good_turn_succeeds_and_a_wrong_heading_fails(robot, name):
    qpos = on_the_floor(robot, TURNS[name], speed=1.0)
    env = following(robot, qpos, start_noise=0)
    for error in ([8, 0, 0], [0, -8, 0]):
        info, rewards = carry(env, rotated(qpos, error))
        assert info["is_success"]
        assert min(rewards) > 0.7
    assert carry(env, turned(qpos, 40))[0]["is_success"]
    assert carry(env, turned(qpos, 50))[0]["failure"] == "heading"


@pytest.mark.parametrize(("roll", "failure"), [(50, ""), (100, "heading"), (180, "heading")])
def test_a_body_that_lies_may_roll_a_little_but_not_over(robot, roll, failure):
    qpos = on_the_floor(robot, LYING, hip_pitch=0, knee=0, shoulder_roll=0, elbow=1.5)
    env = following(robot, qpos, start_noise=0, terminations={"height": None})
    assert carry(env, rotated(qpos, [roll, 0, 0]))[0]["failure"] == failure


@pytest.mark.slow
def test_fast_physics_has_floor_contact_only_where_a_clip_needs_it(robot):
    feet = {"left_ankle_roll_link", "right_ankle_roll_link"}
    upright = gym.make_vec(HUMANOID, 1, motions=["walk-fast", "squat"], physics="fast")
    assert upright.model.ngeom == robot.build_model("fast").ngeom
    kneeling = on_the_floor(robot, Rotation.identity(10), **KNEELING)
    legs = {f"{side}_{link}_link" for side in ("left", "right") for link in ("knee", "hip_yaw")}
    assert links_on_the_floor(following(robot, kneeling, physics="fast").model) == feet | legs
    live = gym.make_vec(HUMANOID, 1, live=True, physics="fast")
    assert links_on_the_floor(live.model) > {"torso_link", "left_wrist_yaw_link", "pelvis"}


@pytest.mark.parametrize("physics", ["fast", "accurate"])
def test_a_lying_robot_starts_on_the_floor_and_stays_there(robot, physics):
    qpos = on_the_floor(robot, LYING, hip_pitch=0, knee=0, shoulder_pitch=0)
    env = following(robot, qpos - 0.03 * np.eye(36)[2], 4, physics=physics, start="first")
    env.reset(seed=0)
    for pose in env.qpos:
        assert -1e-3 < deepest_contact(robot.model, pose) <= 0
        assert deepest_contact(robot.model, pose - 0.01 * np.eye(36)[2]) < 0
    for _ in range(59):
        *_, info = env.step(np.zeros((4, 29)))
        assert env.qvel[:, 2].max() < 0.3
    assert info["is_success"].all()
    assert (env.qpos[:, 2] > 0.04).all()
    assert np.abs(env.qvel[:, :3]).max() < 0.05


def test_the_controller_observes_a_cartwheel_as_the_env_does(robot):
    qpos = on_the_floor(robot, TURNS["cartwheel"])
    env, body = following(robot, qpos, 99, future_frames=0), Body(describe_body(robot))
    env.reset(seed=0, options={"frame": np.arange(1, 100)})
    env.qpos[:] = rotated(env.qpos, [5, 10, 15])
    obs, features = env.set_state(env.get_state()), body.describe(qpos)
    np.testing.assert_allclose(obs["reference"], features, atol=1e-4)
    for row, (pose, speed) in enumerate(zip(env.qpos, env.qvel, strict=True)):
        seen = body.observe(pose, speed[3:6], speed[6:], np.zeros(29), qpos[row + 1], features[row])
        np.testing.assert_allclose(seen["error"], obs["error"][row], atol=1e-4)


@pytest.mark.parametrize("name", TURNS)
def test_a_stream_plays_floor_work_as_it_was_sent(robot, name):
    qpos, stream = (
        on_the_floor(robot, TURNS[name], speed=1.0),
        Stream(Body(describe_body(robot)), 5),
    )
    stream.reset(qpos)
    for pose in qpos[1:90]:
        stream.advance()
        np.testing.assert_allclose(stream.window()[1], pose, atol=1e-6)
    assert not stream.push(np.r_[0, 0, 0.1, 1, 0, 0, 0, robot.default_pose], 100.0)


@pytest.mark.parametrize("kneels", [False, True])
def test_a_stream_that_stops_on_the_floor_stays_there_and_goes_on_from_there(robot, kneels):
    pelvis, angles = (Rotation.identity(60), KNEELING) if kneels else (LYING, {})
    qpos, stream = on_the_floor(robot, pelvis, **angles), Stream(Body(describe_body(robot)), 5)
    stream.reset(qpos[:10])
    states = []
    for step in range(140):
        if step > 75:
            stream.push(turned(qpos[:1], 120)[0], 10 + step / 50)
        stream.advance()
        states.append(stream.state)
        np.testing.assert_allclose(stream.window()[1], qpos[0], atol=1e-6)
    assert ("standing" in states, stream.state) == (True, "following")
