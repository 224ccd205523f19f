import re

import mujoco
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError
from simgym.cli.making import robot_map
from simgym.envs.arm.model.geometry import dimensions
from simgym.envs.arm.model.kinematics import forward
from simgym.envs.arm.own.arm.inferring import load_arm
from simgym.envs.arm.own.arm.stance import solve
from simgym.files import asset_path
from tests.conftest import DATA, needs_data
from tests.envs.arm.helpers import CELL, SORT, finish, make, posed

URDF, UR5E = CELL.parent / "arm.urdf", asset_path("robots", "ur5e.xml")
PAD = '<geom type="box" size="0.005 0.011 0.02" pos="{} 0 {}"/>'
LINK = '<geom type="capsule" size="0.004" fromto="0 0 0 0 0 0.05"/>'


def four_bar(name, side):
    """A finger on a parallelogram, whose loop a `connect` closes."""
    joint = f'<joint name="{name}_{{}}" axis="0 {side} 0" {{}}/>'
    return f"""
      <body pos="{side * 0.03} 0 0.08">{joint.format("drive", 'range="-0.5 0.5"')}{LINK}
        <body name="{name}" pos="0 0 0.05">
          {joint.format("knuckle", "")}{PAD.format(-side * 0.001, 0.02)}
        </body>
      </body>
      <body name="{name}_rod" pos="{side * 0.045} 0 0.08">{joint.format("rod", "")}{LINK}</body>"""


def with_gripper(folder, bodies, more=""):
    """The UR5e's file with other fingers."""
    text = re.sub(r"<equality>.*</actuator>", more, UR5E.read_text(), flags=re.DOTALL)
    fingers = r'<body name="left_finger".*name="right_finger" class="finger"/>\s*</body>'
    (path := folder / "arm.xml").write_text(re.sub(fingers, bodies, text, flags=re.DOTALL))
    return path


@pytest.fixture
def linkage(tmp_path):
    loops = "".join(f'<connect body1="{n}_rod" body2="{n}" anchor="0 0 0.05"/>' for n in "ab")
    tendon = "".join(f'<joint joint="{name}_drive" coef="0.5"/>' for name in "ab")
    more = f"""<equality>{loops}</equality><tendon><fixed name="both">{tendon}</fixed></tendon>
      <actuator><motor tendon="both"/></actuator>"""
    return with_gripper(tmp_path, four_bar("a", 1) + four_bar("b", -1), more)


@pytest.fixture
def one_jaw(tmp_path):
    jaw = '<joint name="jaw" axis="0 1 0" range="0 1.5"/>'
    jaw += '<geom type="box" size="0.005 0.011 0.04" pos="0 0 0.04"/>'
    fixed = '<geom type="box" size="0.005 0.011 0.04" pos="-0.005 0 0.12"/>'
    return with_gripper(tmp_path, f'{fixed}<body pos="0.005 0 0.08">{jaw}</body>')


@given(st.lists(st.floats(-2, 2), min_size=7, max_size=7))
def test_the_chain_agrees_with_mujoco_on_the_makers_model(angles):

    spec = mujoco.MjSpec.from_file(str(URDF))
    spec.compiler.fusestatic = False
    data = mujoco.MjData(model := spec.compile())
    data.qpos[:7] = angles
    mujoco.mj_kinematics(model, data)
    hand, dims = data.body("hand"), dimensions(load_arm(URDF).dims)
    point, axes = forward(dims, np.array(angles), 0.0)
    np.testing.assert_allclose(axes[2], hand.xmat[2::3], atol=1e-9)
    np.testing.assert_allclose(
        point, hand.xpos + hand.xmat[2::3] * (0.13 - dims.finger_tip), atol=5e-4
    )


@given(st.floats(0.3, 0.65), st.floats(-1, 1), st.floats(0.02, 0.25), st.floats(-1.2, 1.2))
def test_the_numerical_inverse_reaches_the_table_within_the_joints_ranges(radius, bearing, z, yaw):
    dims = dimensions(load_arm(URDF).dims)
    pose = [radius * np.cos(bearing), radius * np.sin(bearing), z, yaw]
    angles, errors = solve(dims, dims.posture, np.array([pose]))
    assert errors.max() < 1e-3
    assert (abs(angles) <= dims.ranges[:, 1]).all()


def test_what_is_inferred_of_the_built_in_arms_file_is_what_it_was_built_with():
    dims = load_arm(UR5E).dims
    measured = dims.finger_tip, dims.palm, dims.finger_thickness, dims.finger_half_width
    assert measured == pytest.approx((0.012, 0.068, 0.01, 0.011), abs=5e-4)
    assert (dims.joints, dims.force, dims.lopsided) == (6, 40, 0)


def test_a_linkage_under_a_tendon_is_measured_and_works(linkage):
    assert load_arm(linkage).dims.stroke == pytest.approx(
        2 * (0.024 + 0.05 * np.sin(0.5)), abs=1e-3
    )
    assert finish(make(robot=linkage))["is_success"].all()


def test_a_lone_jaw_moves_and_the_tool_point_stays_between_the_fingers(one_jaw):
    env = make(robot=one_jaw)
    assert abs(env.design.dims.lopsided) == 1
    _, data = posed(env)
    left, right = (data.geom(name).xpos for name in ("left_finger", "right_finger"))
    np.testing.assert_allclose((left + right)[:2] / 2, env.tool_pos[0, :2], atol=1e-4)
    assert finish(env)["is_success"].all()


def test_a_written_map_gives_the_same_arm_and_its_edits_count(tmp_path):
    robot_map(str(URDF), path := tmp_path / "map.yaml")
    np.testing.assert_allclose(make(robot=path).qpos, make(robot=URDF).qpos, atol=1e-3)
    entries = yaml.safe_load(path.read_text())
    assert (entries["fingers"], entries["stroke"]) == (["left_slide"], 0.09)
    path.write_text(yaml.safe_dump(entries | {"stroke": 0.06, "force": 80}))
    assert make(robot=path).model.actuator(7).forcerange[1] == 80
    path.write_text(yaml.safe_dump(entries | {"fingers": "left_slid"}))
    with pytest.raises(UserError, match="Did you mean 'left_slide'"):
        make(robot=path)


def test_an_arm_without_a_gripper_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"arm\.xml: no two-finger gripper"):
        load_arm(with_gripper(tmp_path, ""))


@needs_data
@pytest.mark.parametrize(
    ("file", "stroke"),
    [
        ("panda_description/urdf/panda.urdf", 0.08),
        ("so101/so101_new_calib.xml", 0.068),
        ("so101/so101_new_calib.urdf", 0.068),
    ],
)
def test_the_expert_sorts_with_makers_arms(file, stroke):
    env = make(SORT, robot=DATA / "robots" / file)
    assert env.design.dims.stroke == pytest.approx(stroke, abs=1e-3)
    assert finish(env)["is_success"].mean() >= 0.75
