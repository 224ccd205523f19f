import re
import xml.etree.ElementTree as ET
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from simgym import SimgymWarning, UserError
from simgym.envs.humanoid.model.inference.motors import LAG_SECONDS
from simgym.envs.humanoid.model.kinematics import local_poses, rotate_vectors
from simgym.envs.humanoid.model.robot import load_robot, robot_files
from simgym.envs.humanoid.motions.clip import FPS
from simgym.envs.humanoid.motions.generated import generate
from simgym.envs.humanoid.sim.control import LEAD_FRAMES
from tests.conftest import DATA, HUMANOID, needs_data
from tests.envs.humanoid.figures import BOX, FOOT, FOREARM, KNEE, figure, urdf, words
from tests.envs.humanoid.test_robot import posed, random_pose

pytestmark = pytest.mark.slow


def load(text, name="bot.xml"):
    Path(name).write_text(text, encoding="utf-8")
    return load_robot(name)


def adding(text, **children):
    """Add XML to the bodies with these names, or to the `mujoco` element."""
    model = ET.fromstring(text)
    for name, xml in children.items():
        parent = model if name == "mujoco" else model.find(f".//body[@name='{name}']")
        parent.extend(ET.fromstring(f"<a>{xml}</a>"))
    return ET.tostring(model, "unicode")


def part(name, joint="", inside="", mass=0.02, at="0 0 -.25"):
    inertial = f'<inertial pos="0 0 -.02" mass="{mass}" diaginertia="1e-5 1e-5 1e-5"/>'
    return f'<body name="{name}" pos="{at}">{inertial}<joint name="{name}" {joint}/>{inside}</body>'


def at(robot, values, name):
    return values[robot.joint_names.index(name)]


def assert_stands(robot, size=1.0):
    """The default pose has flat feet, knees a little forward, and arms that hang."""
    qpos = np.array([[0, 0, 0, 1, 0, 0, 0, *robot.default_pose]])
    poses = local_poses(robot.tree, qpos)[0]
    assert robot.leg_length == pytest.approx(0.6 * size, abs=1e-3)
    assert np.ptp(robot.soles(qpos)[..., 2]) < 0.004 * size
    assert np.ptp(robot.sole_points[0], axis=0) == pytest.approx(size * BOX * [2, 2, 0], abs=1e-3)
    assert robot.sole_points[:, -1, 0] == pytest.approx(0.13 * size, abs=1e-3)
    for side, outward in enumerate((1, -1)):
        knee, ankle = poses[robot.tree.path(0, robot.feet[side])[[-3, -1]], :3]
        assert (knee[0] - ankle[0]) / size == pytest.approx(0.06, abs=0.015)
        upper, lower, _ = (
            rotate_vectors(poses[a[side], 3:], b[side]) for a, b in robot.arm_segments
        )
        assert upper == pytest.approx([-0.14, 0.24 * outward, -0.96], abs=0.05)
        assert lower == pytest.approx([0.4, 0.24 * outward, -0.89], abs=0.05)


@pytest.mark.parametrize(
    "build",
    [
        {"waist": "below", "arms": "sideways"},
        {"waist": None, "arms": "forward", "size": 0.4},
        {"knee": -1, "hip": np.array([0, 0.87, -0.5])},
        {"bent": 0.9, "size": 1.4},
    ],
    ids=str,
)
def test_any_build_is_found_and_stands(build):
    robot = load(figure(**build))
    assert_stands(robot, build.get("size", 1.0))
    waist = build.get("waist", "above")
    assert (robot.pelvis, robot.torso) == {"above": (0, 1), "below": (1, 0), None: (0, 0)}[waist]
    assert len(robot.joint_names) == 22 + bool(waist)
    qpos = random_pose(robot, 0)
    places, mirrored = (posed(robot.model, q).xipos for q in (qpos, robot.mirror(qpos[None])[0]))
    np.testing.assert_allclose(np.sort(mirrored, 0), np.sort(places * [1, -1, 1], 0), atol=1e-5)


@pytest.mark.parametrize("turn", [(0, 0, 180), (90, 0, 0), (0, 90, 90)])
def test_a_root_is_turned_upright_and_the_joints_keep_their_meaning(turn):
    model = ET.fromstring(figure())
    root, frame = model.find("worldbody/body"), ET.Element("frame")
    quat = Rotation.from_euler("xyz", turn, degrees=True).as_quat(scalar_first=True)
    frame.set("quat", words(quat))
    frame.extend(root.findall("body"))
    root[:] = [child for child in root if child.tag != "body"] + [frame]
    robot = load(ET.tostring(model, "unicode"))
    assert_stands(robot)
    qpos = random_pose(robot, 1)
    ours, theirs = (posed(m, qpos) for m in (robot.model, mujoco.MjModel.from_xml_string(figure())))
    np.testing.assert_allclose(ours.cinert, theirs.cinert, atol=1e-4)


def test_an_origin_on_the_floor_is_moved_to_the_hips():
    raised = figure().replace("<freejoint />", '<freejoint/><frame pos="0 0 .75">')
    robot = load(raised.replace("</body></worldbody>", "</frame></body></worldbody>"))
    np.testing.assert_allclose(robot.hip_points, [[0, 0.1, 0], [0, -0.1, 0]], atol=1e-6)
    assert_stands(robot)


def test_urdf_gives_its_limits_and_feet_that_only_have_looks():
    robot = load("\ufeff" + urdf(figure()).replace("\n", "\r\n"), "BOT.URDF")
    assert_stands(robot)
    assert robot.link_names[0] == "n0"
    assert (at(robot, robot.max_torque, KNEE[0]), set(robot.max_speed)) == (120, {12})


@pytest.mark.parametrize(
    ("motor", "joint", "torque"),
    [
        ('<motor gear="40" ctrlrange="-2 2"', "", 80),
        ('<motor forcerange="-70 70" ctrlrange="-200 200"', "", 70),
        ('<position kp="900" ctrlrange="-2 2" forcerange="-90 90"', 'damping="60"', 90),
        ('<motor ctrlrange="-1 1"', 'actuatorfrcrange="-50 50"', 50),
    ],
)
def test_torque_is_read_wherever_it_is_stated(motor, joint, torque):
    text = re.sub(f'<motor (joint="{KNEE[0]}")[^/]*', rf"{motor} \1", figure())
    robot = load(text.replace(f'<joint name="{KNEE[0]}"', f'<joint name="{KNEE[0]}" {joint}'))
    assert at(robot, robot.max_torque, KNEE[0]) == torque
    assert (robot.kd + robot.model.dof_damping[6:]) / robot.kp == pytest.approx(LAG_SECONDS, 0.01)
    assert pytest.approx(LEAD_FRAMES / FPS, abs=0.5 / FPS) == LAG_SECONDS + 0.5 / FPS
    assert ((robot.max_torque / robot.kp > 0.28) & (robot.max_torque / robot.kp < 1.85)).all()


@pytest.mark.parametrize("effort", ["0", "1000"])
def test_an_unlikely_torque_is_guessed_and_announced(effort):
    with pytest.warns(SimgymWarning, match="no likely torque limit for n7 and 1 more"):
        robot = load(urdf(figure()).replace('effort="120"', f'effort="{effort}"'), "bot.urdf")
    assert 80 < at(robot, robot.max_torque, KNEE[0]) < 150


def test_fingers_toes_and_linkages_are_welded_and_pass_their_torque_on():
    text, mass = figure(), mujoco.MjModel.from_xml_string(figure()).body_mass.sum()
    for knee, foot, forearm in zip(KNEE, FOOT, FOREARM, strict=True):
        fingers = part(f"{forearm}a", inside=part(f"{forearm}b", at="0 0 -.03"))
        fingers += part(f"{forearm}c", 'type="slide"')
        toe = part(f"{foot}a", 'axis="0 1 0"', '<geom size=".01"/>', at=".14 0 -.04")
        rod = part(f"{knee}b", 'type="ball"', at="0 0 -.03")
        gears = (
            f'<equality><joint joint1="{knee}" joint2="{knee}a" polycoef="0 .5 0 0 0"/></equality>'
        )
        text = text.replace(f'joint="{knee}"', f'joint="{knee}a"')
        text = adding(text, mujoco=gears, **{forearm: fingers, foot: toe})
        text = adding(text, **{knee: part(f"{knee}a", inside=rod, at="0 0 -.1")})
    robot = load(text)
    assert robot.joint_names == load(figure()).joint_names
    assert robot.model.body_mass.sum() == pytest.approx(mass + 12 * 0.02)
    assert (robot.model.neq, at(robot, robot.max_torque, KNEE[0])) == (0, 240)


def test_an_old_scene_with_text_meshes_and_odd_contacts_rests_on_its_feet():
    corners = BOX * (np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1)
    Path("parts").mkdir()
    Path("parts/foot.STL").write_text("solid\n" + "".join(f"vertex {words(c)}\n" for c in corners))
    text = re.sub(
        'size="[^"]*" type="box"', 'type="mesh" mesh="foot" contype="0" conaffinity="0"', figure()
    )
    pairs = (
        '<contact><pair geom1="floor" geom2="box1"/><pair geom1="floor" geom2="box-1"/></contact>'
    )
    text = adding(text, mujoco=f'<asset><mesh file="foot.STL"/></asset>{pairs}')
    Path("parts/robot.xml").write_text(adding(text, n0='<geom size=".17" pos="0, 0, -.3"/>'))
    robot = load(
        """<mujoco><option><flag sensornoise="enable"/></option><include file="parts/robot.xml"/>
        <asset><texture type="2d" file="gone.png"/></asset><worldbody><body><freejoint/>
        <geom size="1"/></body>
        <geom name="floor" type="plane" size="0 0 1"/></worldbody></mujoco>"""
    )
    assert_stands(robot)
    assert ("n0", KNEE[0]) in robot.map.no_contact
    for physics in ("accurate", "fast"):
        model, qpos = robot.build_model(physics), generate("stand", robot).qpos[0]
        data = posed(model, qpos)
        data.ctrl[:] = qpos[7:]
        mujoco.mj_step(model, data, round(0.2 / model.opt.timestep))
        assert set(model.geom_bodyid[data.contact.geom[:, 0]]) == {0}
        assert abs(data.qpos[:3] - qpos[:3]).max() < 0.02
        assert abs(data.qvel).max() < 0.5


def test_soles_that_are_not_level_are_announced():
    with pytest.warns(SimgymWarning, match="soles are not flat"):
        load(figure().replace('type="box"', 'type="box" euler="0 .2 0"'))


def quadruped():
    leg = '<body pos="{} {} 0"><joint axis="1 0 0"/><geom size=".03"/>{}</body>'
    lower = '<body pos="0 0 -.2"><joint axis="0 1 0"/><geom size=".03"/>{}</body>'
    legs = (
        leg.format(x, y, lower.format(lower.format(""))) for x in (-0.3, 0.3) for y in (-0.1, 0.1)
    )
    return f'<mujoco><worldbody><body><geom size=".1"/>{"".join(legs)}</body></worldbody></mujoco>'


def two_arms_on_a_stand():
    model = ET.fromstring(figure(legs_only=True))
    root, frame = model.find("worldbody/body"), ET.Element("frame", quat="0 1 0 0")
    frame.extend(root.findall("body"))
    root[:] = [child for child in root if child.tag != "body"] + [frame]
    return ET.tostring(model, "unicode")


@pytest.mark.parametrize("waist", ["above", None])
def test_a_robot_whose_arms_are_fixed_follows_a_human_with_its_legs(walk, walk_bvh, waist):
    robot = load(figure(waist=waist, legs_only=True))
    assert (len(robot.joint_names), robot.has_arms) == (14 + bool(waist), False)
    Path("walk.bvh").write_text(walk_bvh)
    env = gym.make_vec(HUMANOID, 1, robot="bot.xml", motions="walk.bvh", variations=1)
    qpos = env.clips[0].qpos
    assert qpos[-1, 0] == pytest.approx(robot.size * walk.qpos[-1, 0], rel=0.05)
    assert np.abs(robot.sole_heights(qpos).min(axis=1)).max() < 0.005


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (two_arms_on_a_stand(), "no humanoid: it has one pair of limbs"),
        (quadruped(), "no humanoid: it has four limbs"),
        (f"<mujoco><worldbody>{part('a', inside=part('b'))}</worldbody></mujoco>", "no pair"),
        (re.sub('<geom [^>]*type="box"[^>]*>', "", figure()), "feet have no shape"),
        (figure()[:900], "MuJoCo cannot load it"),
    ],
    ids=["two arms", "quadruped", "arm", "no feet", "cut short"],
)
def test_what_is_no_humanoid_is_refused(text, message):
    with pytest.raises(UserError, match=f"^bot.xml: .*{message}"):
        load(text)


def test_the_written_map_gives_the_same_robot_and_can_be_edited(cli):
    before = load(figure(waist="below", arms="sideways"))
    assert "Found 23 joints" in cli("robot-map", "bot.xml", "--out", "maps/bot.yaml")[1]
    assert robot_files("maps/bot.yaml") == robot_files("bot.xml")
    assert "--overwrite" in cli("robot-map", "bot.xml", "--out", "maps/bot.yaml")[1]

    written = yaml.safe_load(Path("maps/bot.yaml").read_text())
    assert written["model"] == "../bot.xml"
    changes = {"motors": [{"joints": KNEE, "kp": 200}], "default_pose": {"n1": 0.1}}
    after = load(yaml.safe_dump({"model": "bot.xml", "weld": "n[23]", **changes}), "bot.yaml")
    assert set(before.joint_names) - set(after.joint_names) == {"n2", "n3"}
    assert (at(after, after.kp, KNEE[1]), at(after, after.kd, KNEE[1])) == (200, 12.8)
    assert (after.default_pose[0], after.default_pose[-1]) == (0.1, before.default_pose[-1])


def test_built_in_motions_scale_with_the_robot(robot):
    small, large = (load(figure(size=size), f"{size}.xml") for size in (0.5, 1.0))
    assert (robot.size, small.size) == (1.0, pytest.approx(large.size / 2, abs=1e-5))
    squats = (generate("squat", one).qpos[:, 7:] for one in (small, large))
    np.testing.assert_allclose(*squats, atol=0.02)
    travel = [generate("walk", one).qpos[-1, 0] for one in (small, large)]
    assert travel[0] / travel[1] == pytest.approx(0.5**0.5, abs=0.04)


@needs_data
def test_unitrees_own_g1_comes_out_near_the_tuned_one(robot):
    mine = load_robot(DATA / "robots/g1/g1_29dof_rev_1_0.urdf")
    assert mine.joint_names == robot.joint_names
    for name in ("max_torque", "max_speed", "sole_points", "hip_points", "hands", "torso"):
        np.testing.assert_allclose(getattr(mine, name), getattr(robot, name), atol=2e-3)
    np.testing.assert_allclose(mine.default_pose, robot.default_pose, atol=0.05)
    np.testing.assert_allclose(mine.kp, robot.kp, rtol=0.5)
    np.testing.assert_allclose(mine.arm_segments[1][1], robot.arm_segments[1][1], atol=0.01)


@needs_data
@pytest.mark.parametrize("suffix", ["xml", "urdf"])
def test_boosters_own_t1_stands_on_its_legs(suffix):
    """Its waist lies below its root, so its arms also point away from its other limbs."""
    t1 = load_robot(DATA / f"robots/t1/T1_23dof.{suffix}")
    assert [t1.joint_names[link - 1] for link in t1.feet] == ["Left_Ankle_Roll", "Right_Ankle_Roll"]
    assert (t1.torso, t1.joint_names[t1.pelvis - 1], len(t1.joint_names)) == (0, "Waist", 23)
