import xml.etree.ElementTree as ET

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from simgym.envs.humanoid.model.kinematics import local_poses, to_world
from tests.conftest import DATA, needs_data

seeds = st.integers(0, 2**31)


def random_pose(robot, seed):
    rng = np.random.default_rng(seed)
    joints = rng.uniform(robot.lower, robot.upper)
    return np.concatenate([rng.normal(size=3), Rotation.random(rng=rng).as_quat(), joints])


def posed(model, qpos):
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_forward(model, data)
    return data


def touching(model, qpos):
    pairs = posed(model, qpos).contact.geom
    return {frozenset(model.geom(geom).name for geom in pair) for pair in pairs}


@pytest.fixture(scope="module")
def unitree():
    spec = mujoco.MjSpec.from_file(str(DATA / "robots/g1/g1_29dof_rev_1_0.xml"))
    for element in [*(geom for geom in spec.geoms if geom.meshname), *spec.meshes]:
        spec.delete(element)
    return spec.compile()


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize("physics", ["accurate", "fast"])
def test_the_model_matches_unitrees(robot, unitree, physics):
    model = robot.build_model(physics)
    assert [unitree.body(i).name for i in range(1, unitree.nbody)] == robot.link_names
    assert [unitree.actuator(i).name for i in range(unitree.nu)] == robot.joint_names
    np.testing.assert_array_equal(model.body_mass, unitree.body_mass)
    np.testing.assert_array_equal(model.jnt_range, unitree.jnt_range)
    np.testing.assert_array_equal(model.actuator_forcerange, unitree.jnt_actfrcrange[1:])
    for seed in range(200):
        ours, theirs = (posed(m, random_pose(robot, seed)) for m in (model, unitree))
        np.testing.assert_allclose(ours.xpos, theirs.xpos, atol=1e-5)
        np.testing.assert_allclose(ours.xipos, theirs.xipos, atol=1e-5)
        np.testing.assert_allclose(ours.cinert, theirs.cinert, atol=2e-5)


@needs_data
def test_speed_limits_match_unitrees(robot):
    joints = ET.parse(DATA / "robots/g1/g1_29dof_rev_1_0.urdf").findall("joint[limit]")
    speeds = {joint.get("name"): float(joint.find("limit").get("velocity")) for joint in joints}
    assert speeds == dict(zip(robot.joint_names, robot.max_speed, strict=True))


def test_the_motors_are_pd_controllers_with_torque_limits(robot):
    data = mujoco.MjData(robot.model)
    data.qvel[6:], data.ctrl[:] = 0.5, 0.1
    mujoco.mj_forward(robot.model, data)
    np.testing.assert_allclose(data.qfrc_actuator[6:], 0.1 * robot.kp - 0.5 * robot.kd)
    data.ctrl[:] = 50
    mujoco.mj_forward(robot.model, data)
    np.testing.assert_allclose(data.qfrc_actuator[6:], robot.max_torque)
    armature = robot.model.dof_armature[6:]
    np.testing.assert_allclose(robot.kp, armature * (20 * np.pi) ** 2, rtol=1e-3)
    np.testing.assert_allclose(robot.kd, 4 * armature * 20 * np.pi, rtol=1e-3)


def test_accurate_physics_has_whole_body_contact_and_self_collision(robot, walk):
    accurate, fast = robot.build_model("accurate"), robot.build_model("fast")
    assert accurate.opt.timestep <= 0.005
    assert all("floor" in pair for qpos in walk.qpos for pair in touching(accurate, qpos))
    lying = np.concatenate([[0, 0, 0.05, 0.5**0.5, 0, 0.5**0.5, 0], robot.default_pose])
    assert {"floor", "head"} in touching(accurate, lying)
    hugging = np.concatenate([[0, 0, 2, 1, 0, 0, 0], robot.default_pose])
    hugging[7 + robot.joint_names.index("left_shoulder_roll_joint")] = -0.5
    assert {"chest_left", "left_upper_arm"} in touching(accurate, hugging)
    assert not touching(fast, hugging)


@given(seeds)
def test_kinematics_match_mujocos(robot, seed):
    qpos = random_pose(robot, seed)
    world = to_world(qpos, local_poses(robot.tree, qpos[None])[0, :, :3])
    np.testing.assert_allclose(world, posed(robot.model, qpos).xpos[1:], atol=1e-8)


@given(seeds)
def test_a_mirrored_pose_is_the_reflection(robot, seed):
    qpos = random_pose(robot, seed)
    mirrored = robot.mirror(qpos[None])[0]
    swap = {"left": "right", "right": "left"}
    partners = ["_".join(swap.get(w, w) for w in name.split("_")) for name in robot.link_names]
    reflected = posed(robot.model, qpos).xpos[1:] * [1, -1, 1]
    order = [robot.link_names.index(name) for name in partners]
    np.testing.assert_allclose(posed(robot.model, mirrored).xpos[1:], reflected[order], atol=1e-3)
    assert ((robot.lower <= mirrored[7:]) & (mirrored[7:] <= robot.upper)).all()
