import json
import re
import runpy
import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest
import yaml

from simgym import SimgymWarning, UserError
from simgym.envs.humanoid.env import HumanoidTrack
from simgym.envs.humanoid.model.kinematics import local_poses, to_world
from simgym.envs.humanoid.model.robot import load_robot
from simgym.envs.humanoid.motions.generated import generate
from tests.conftest import DATA, ROOT, needs_data
from tests.envs.humanoid.test_robot import posed, random_pose, touching

EXAMPLE = runpy.run_path(ROOT / "examples/g1_23.py")
MODEL = Path("robot/g1_23.xml")


@pytest.fixture
def own():
    return EXAMPLE["write_robot"](Path("robot"))


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count
    path.write_text(text)


def remap(path, **changes):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))


def test_a_robot_of_meshes_stands_on_the_soles_that_they_have(own, robot):
    mine = load_robot(MODEL)
    assert len(mine.joint_names) == 23
    np.testing.assert_allclose(
        np.sort(mine.sole_points, 1), np.sort(robot.sole_points, 1), atol=1e-6
    )
    qpos = generate("stand", mine).qpos[0] - 0.002 * np.eye(30)[2]
    assert touching(mine.model, qpos) == {
        frozenset(["floor", f"{s}_foot"]) for s in ("left", "right")
    }
    assert len(touching(mine.build_model("fast"), qpos)) == 8


@pytest.mark.slow
def test_it_is_retargeted_trained_and_shown_in_a_video(cli, own, walk_bvh):
    Path("walk.bvh").write_text(walk_bvh)
    assert cli("retarget", "walk.bvh", "--robot", own, "--out", "clips")[0] == 0
    assert np.load("clips/walk.npz")["qpos"].shape == (301, 30)
    small = ["trainer.num_envs=4", "trainer.max_steps=64", "trainer.video=false"]
    assert cli("train", "humanoid-quick", f"env.robot={own}", "env.motions=clips", *small)[0] == 0
    settings = json.loads(Path("runs/humanoid-quick/eval.json").read_text())["settings"]
    assert settings["robot"] == str(own.absolute())
    assert "the joints differ" in cli("eval", "humanoid", "env.motions=clips")[1]

    edit(MODEL, 'type="mesh"', 'type="mesh" rgba="1 0 0 1"')
    env = HumanoidTrack(robot=own, mirror=True, variations=1)
    env.reset(seed=0)
    picture = env.draw(0, (160, 90)).astype(int)
    assert (picture[..., 0] > 2 * picture[..., 1]).sum() > 60


def test_frames_defaults_and_scenery_of_the_file_do_not_matter(own):
    before = load_robot(own)
    spec = mujoco.MjSpec.from_file(str(MODEL))
    spec.delete(spec.joints[0])
    spec.default.geom.type, spec.default.actuator.ctrlrange = mujoco.mjtGeom.mjGEOM_BOX, [-0.1, 0.1]
    spec.option.gravity = [0, 0, 0]
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 1])
    spec.worldbody.add_body(name="ball").add_geom(size=[0.1, 0.1, 0.1])
    spec.add_actuator(target="left_knee_joint", trntype=mujoco.mjtTrn.mjTRN_JOINT)
    spec.add_pair(geomname1="floor", geomname2="left_foot")
    spec.compile()
    MODEL.write_text("\ufeff" + spec.to_xml())
    after = load_robot(own)
    np.testing.assert_allclose(
        generate("walk", after).qpos, generate("walk", before).qpos, atol=1e-4
    )
    for field in ("actuator_ctrllimited", "geom_type", "body_mass"):
        np.testing.assert_array_equal(getattr(after.model, field), getattr(before.model, field))
    assert after.model.opt.gravity[2] == -9.81


def test_joints_may_share_a_body_and_lie_off_its_origin(own):
    edit(
        MODEL,
        '<joint name="left_knee_joint"[^>]*>',
        r'\g<0><joint name="left_x" pos="0 .1 .2" ref=".3"/>',
    )
    edit(MODEL, '<joint name="right_knee_joint"[^>]*>', r'\g<0><joint name="right_x"/>')
    mine = load_robot(own)
    qpos = random_pose(mine, 0)
    world = to_world(qpos, local_poses(mine.tree, qpos[None])[0, :, :3])
    np.testing.assert_allclose(world, posed(mine.model, qpos).xanchor, atol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda own: remap(own, foot="{side}_ankle_rol_link"),
            "Did you mean 'left_ankle_roll_link'",
        ),
        (lambda own: remap(own, foot="left_ankle_roll_link"), "a leg of its own"),
        (lambda own: remap(own, torso="left_knee_link"), "must follow in turn"),
        (lambda own: remap(own, sides=["right", "left"]), "y to its left"),
        (lambda own: remap(own, heel="{side}_foot", toe="{side}_foot"), "must be spheres"),
        (lambda own: remap(own, default_pose={"*_knee_joint": 24}), "in radians"),
        (lambda own: remap(own, default_pose={"knee": 0.2}), "Unknown joint 'knee'"),
        (lambda own: remap(own, motors=[]), "no entry under `motors`"),
        (lambda own: edit(own, r"\*_knee_\*", "*_Knee_*"), r"'\*_Knee_\*' matches no joint"),
        (lambda own: edit(own, r'"waist_\*"', '"*"'), r"earlier entries take .*_hip_roll_"),
        (lambda own: remap(own, model="none.urdf"), "none.urdf: cannot read"),
        (lambda own: Path("robot/meshes/foot.obj").unlink(), "collision mesh foot.obj is missing"),
        (lambda own: edit(MODEL, "</worldbody>(.|\n)*", ""), "MuJoCo cannot load it"),
        (
            lambda own: edit(MODEL, 'name="left_knee_joint"', r'\g<0> type="slide"'),
            "must be a hinge",
        ),
        (lambda own: MODEL.write_text("<robot><xacro:leg/></robot>"), "xacro template"),
    ],
)
def test_mistakes_are_named(own, change, message):
    change(own)
    with pytest.raises(UserError, match=f"^robot/.*{message}"):
        load_robot(own)


@needs_data
@pytest.mark.parametrize("suffix", [".xml", ".urdf"])
def test_unitrees_own_files_give_the_built_in_robot(own, robot, walk, suffix):
    """Their meshes are not at hand: small ones stand in for those that collide."""
    model = Path(shutil.copy(DATA / f"robots/g1/g1_29dof_rev_1_0{suffix}", "robot"))
    edit(model, r"\.STL", ".obj")
    if suffix == ".urdf":
        edit(model, 'filename="', 'filename="package://g1_description/')
    for name in set(re.findall(r"\w+\.obj", model.read_text())) - {"left_rubber_hand.obj"}:
        EXAMPLE["write_obj"](Path("robot/meshes", name), EXAMPLE["MESHES"]["shin"] / 20)
    theirs = robot.map.model_dump(mode="json", exclude={"heel", "toe", "fast_pairs"})
    own.write_text(yaml.safe_dump(theirs | {"model": model.name}))
    with pytest.warns(SimgymWarning, match="left_rubber_hand"):
        mine = load_robot(own)
    assert mine.joint_names == robot.joint_names
    assert mine.build_model("fast").body_mass.sum() == pytest.approx(33.34, abs=0.01)
    np.testing.assert_allclose(generate("walk", mine).qpos, walk.qpos, atol=2e-3)
