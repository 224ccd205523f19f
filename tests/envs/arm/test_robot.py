import mujoco
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from simgym.envs.arm.model.design import builtin_design
from simgym.envs.arm.model.kinematics import yaw_of
from simgym.envs.arm.model.mjcf import build_model
from simgym.envs.arm.model.ur5e import forward, inverse
from tests.conftest import DATA, needs_data
from tests.envs.arm.helpers import follow, make, posed, until_lifted

DESIGN = builtin_design(conveyor=False)
MODEL = build_model(DESIGN, 1, 0.01)
# Universal Robots' DH table: a, d and alpha.
DH = [
    (0, 0.1625, 90),
    (-0.425, 0, 0),
    (-0.3922, 0, 0),
    (0, 0.1333, 90),
    (0, 0.0997, -90),
    (0, 0.0996, 0),
]
angles = st.lists(st.floats(-np.pi, np.pi), min_size=6, max_size=6).map(np.array)


def site(model, name, joints):
    data = mujoco.MjData(model)
    data.qpos[:6] = joints
    mujoco.mj_kinematics(model, data)
    return data.site(name).xpos, data.site(name).xmat.reshape(3, 3)


@given(angles)
def test_the_flange_is_where_the_dh_table_puts_it(joints):
    pose = np.eye(4)
    for (a, d, alpha), theta in zip(DH, joints, strict=True):
        c, s, ca, sa = (
            np.cos(theta),
            np.sin(theta),
            *(f(np.radians(alpha)) for f in (np.cos, np.sin)),
        )
        pose = pose @ [
            [c, -s * ca, s * sa, a * c],
            [s, c * ca, -c * sa, a * s],
            [0, sa, ca, d],
            [0, 0, 0, 1],
        ]
    position, rotation = site(MODEL, "flange", joints)
    np.testing.assert_allclose(position, pose[:3, 3], atol=1e-9)
    np.testing.assert_allclose(rotation, pose[:3, :3], atol=1e-9)
    point, axes = forward(joints)
    np.testing.assert_allclose(point, site(MODEL, "tool", joints)[0], atol=1e-9)
    np.testing.assert_allclose(np.transpose(axes), rotation, atol=1e-9)


@given(
    st.tuples(*map(st.floats, DESIGN.dims.reach_low, DESIGN.dims.reach_high)), st.floats(-2.2, 2.2)
)
def test_inverse_kinematics_reaches_the_whole_box_pointing_down(point, yaw):
    joints = np.array(inverse(point, yaw))
    reached, axes = forward(joints)
    np.testing.assert_allclose([*reached, yaw_of(axes), axes[2][2]], [*point, yaw, -1], atol=1e-6)
    assert (np.abs(joints) < MODEL.jnt_range[:6, 1]).all()


@needs_data
def test_masses_and_limits_are_the_makers():
    def read(name):
        text = (DATA / "robots/ur5e" / name).read_text()
        return yaml.safe_load(text.replace("!degrees", ""))

    inertial = read("physical_parameters.yaml")["inertia_parameters"]
    for link in inertial["tensor"]:
        body = MODEL.body(f"{link}_link")
        assert body.mass[0] == inertial[f"{link}_mass"]
        np.testing.assert_allclose(
            body.ipos, list(inertial["center_of_mass"][f"{link}_cog"].values())
        )
        moments = [inertial["tensor"][link][key] for key in ("ixx", "iyy", "izz")]
        np.testing.assert_allclose(sorted(body.inertia), sorted(moments), rtol=1e-4)
    for index, (name, limits) in enumerate(read("joint_limits.yaml")["joint_limits"].items()):
        assert MODEL.joint(index).name == name
        assert MODEL.jnt_actfrcrange[index, 1] == limits["max_effort"]
        assert np.degrees(MODEL.jnt_range[index, 1]) == pytest.approx(limits["max_position"])
        assert limits["max_velocity"] == 180


@pytest.mark.parametrize("action", ["cartesian", "joint"])
def test_no_action_drives_a_joint_past_its_speed_limit(action):
    env = make(count=16, action=action)
    env.physics.expand("opt.disableflags")[:] = int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    fastest = 0
    for actions in (
        np.random.default_rng(0).choice([-1, 1], (20, *env.action_space.shape)).repeat(3, 0)
    ):
        env.step(actions)
        fastest = max(fastest, np.abs(env.qvel[:, :6]).max())
    assert 2 < fastest < np.pi


def test_a_cartesian_action_moves_the_tool_as_documented():
    env = make(count=4)
    before = env.assess().tool.copy()
    env.step(np.hstack([-0.8 * np.eye(4), -np.ones((4, 1))]))
    for _ in range(4):
        env.step(env.hold_action())
    np.testing.assert_allclose(
        env.assess().tool - before, -0.8 * np.diag([0.05] * 3 + [0.2]), atol=1e-3
    )


def test_a_grasp_holds_by_friction_alone():
    env = make(count=1, episode_seconds=100)
    slot = until_lifted(env)
    assert env.model.neq == 1  # the fingers' gear
    for step in range(100):
        info = env.step([[0, (-1) ** (step // 3), 0, 0.5 * (-1) ** (step // 5), 1]])[4]
    assert env.assess().held[0] == slot
    assert info["metrics"]["slip_mm"][0] < 2
    env.physics.expand("pair_friction")[..., :2] = 0.001
    for _ in range(8):
        env.step(env.hold_action())
    assert env.cell.poses[0, slot, 2] < 0.04


def test_each_envs_objects_are_those_that_mujoco_would_compile():
    env = make(count=3, disturbances={"distractors": 1})
    follow(env, 1)
    seen = set()
    for row in range(3):
        model, _ = posed(env, row)
        for geom in env.cell.geoms[env.scene.shape[row] >= 0]:
            own, spec = model.body(model.geom_bodyid[geom]), mujoco.MjSpec()
            body = spec.worldbody.add_body()
            body.add_freejoint()
            kind = mujoco.mjtGeom(model.geom_type[geom])
            body.add_geom(type=kind, size=model.geom_size[geom], mass=own.mass[0])
            true = spec.compile()
            np.testing.assert_allclose(own.inertia, true.body_inertia[1].mean(), rtol=0.02)
            np.testing.assert_allclose(own.invweight0, [1 / own.mass[0], 1 / own.inertia[0]])
            assert model.geom_rbound[geom] == pytest.approx(true.geom_rbound[0])
            seen.add(int(kind))
    assert len(seen) == 5
