"""Floor work, wrists, overlaps, travel and scenes, on captures made from the robot's own poses."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simgym import UserError
from simgym.envs.humanoid.model.hull import Hull
from simgym.envs.humanoid.motions.bvh import parse_bvh
from simgym.envs.humanoid.motions.clip import Clip
from simgym.envs.humanoid.motions.conforming import Poses
from simgym.envs.humanoid.motions.generated import generate
from simgym.envs.humanoid.motions.hints import Hints
from simgym.envs.humanoid.motions.live import LiveRetargeter
from simgym.envs.humanoid.motions.retargeting.retarget import human_figure, make_clip
from simgym.envs.humanoid.motions.smpl import Smpl
from simgym.envs.humanoid.motions.synthetic import synthetic_amass, synthetic_bvh
from tests.conftest import DATA, needs_data
from tests.envs.humanoid.poses import shifted

TIME = np.arange(61) / 50
STRAIGHT = {"hip_pitch": 0, "knee": 0.2, "ankle_pitch": 0, "elbow": 1.3}
POSTURES = {
    # The pelvis's pitch in degrees, the joints' angles, and the links that bear the body.
    "lying": (-90, STRAIGHT, ["torso"]),
    "kneeling": (0, {"hip_pitch": 0, "knee": 1.8, "ankle_pitch": 0.5}, ["left_knee", "right_knee"]),
    "on all fours": (
        82,
        {"hip_pitch": -1.4, "knee": 1.8, "ankle_pitch": 0.5, "shoulder_pitch": -1.3, "elbow": 1.2},
        ["left_knee", "right_knee", "left_wrist_yaw", "right_wrist_yaw"],
    ),
}


def column(robot, joint):
    return 7 + robot.joint_names.index(f"{joint}_joint")


def posed(robot, name):
    """The posture on the floor, with one wrist moving."""
    pitch, angles, _ = POSTURES[name]
    qpos = np.tile(np.r_[np.zeros(7), robot.default_pose], (len(TIME), 1))
    for part, angle in angles.items():
        qpos[:, [7 + j for j, joint in enumerate(robot.joint_names) if part in joint]] = angle
    qpos[:, 3:7] = Rotation.from_euler("y", pitch, degrees=True).as_quat(scalar_first=True)
    qpos[:, column(robot, "left_wrist_roll")] = 0.1 * np.sin(5 * TIME)
    return shifted(qpos, 2, -Hull.of(robot).heights(qpos).min(axis=1))


def captured(robot, qpos):
    return parse_bvh(synthetic_bvh(Clip("", qpos), robot, 50).encode(), "capture")


def retargeted(robot, motion, **hints):
    motion = captured(robot, motion) if isinstance(motion, np.ndarray) else motion
    return make_clip(motion, robot, "test", "test", Hints(**hints))


def tilt(qpos):
    return np.degrees(np.arccos(np.clip(1 - 2 * np.sum(qpos[:, 4:6] ** 2, axis=1), -1, 1)))


def assert_rests_as(robot, qpos, name, reach=0.015):
    pitch, _, bearing = POSTURES[name]
    heights = Hull.of(robot).heights(qpos)
    np.testing.assert_allclose(tilt(qpos), abs(pitch), atol=8)
    assert heights.min() > -0.006
    assert heights[:, [robot.link_names.index(f"{link}_link") for link in bearing]].max() < reach


@pytest.mark.parametrize("name", POSTURES)
def test_floor_work_rests_on_the_floor_wherever_the_files_floor_is(robot, name):
    clip = retargeted(robot, shifted(posed(robot, name), 2, -0.4))
    assert_rests_as(robot, clip.qpos, name)
    assert all("not clear" in note for note in clip.notes)


@pytest.mark.parametrize("name", POSTURES)
def test_floor_work_is_retargeted_live(robot, name):
    amass, retarget = synthetic_amass(Clip("", posed(robot, name)), robot, 50), LiveRetargeter()
    frames = zip(amass["trans"], amass["poses"], strict=True)
    qpos = np.array([retarget({"trans": trans, "poses": poses}) for trans, poses in frames])
    assert_rests_as(robot, qpos[25:], name, reach=0.03)


def test_lying_is_not_stood_up_and_a_stated_up_is_obeyed(robot):
    amass = synthetic_amass(Clip("", posed(robot, "lying")), robot, 50)
    human = replace(Smpl.of(amass["trans"], amass["poses"], 50), up="z")
    assert tilt(retargeted(robot, human).qpos).min() > 80
    assert tilt(retargeted(robot, human, up="-x").qpos).max() < 10
    with pytest.raises(UserError, match="not zero"):
        retargeted(robot, human, up=(0, 0, 0))


@pytest.mark.parametrize("degrees", [(180, 0), (90, 0), (165, 0), (0, 20), (40, -110)])
def test_a_walk_in_a_cameras_frame_is_found_upright(robot, walk, degrees):
    amass, turn = synthetic_amass(walk, robot, 30), Rotation.from_euler("xy", degrees, degrees=True)
    poses = amass["poses"].copy()
    poses[:, :3] = (turn * Rotation.from_rotvec(poses[:, :3])).as_rotvec()
    clip = retargeted(robot, replace(Smpl.of(turn.apply(amass["trans"]), poses, 30), up="z"))
    assert tilt(clip.qpos).max() < 7
    assert clip.qpos[-1, 0] == pytest.approx(walk.qpos[-1, 0], rel=0.05)
    assert "--up" in clip.notes[0]


def test_a_still_pose_that_suits_two_directions_is_not_decided_silently(robot):
    amass = synthetic_amass(Clip("", generate("stand", robot).qpos[:20]), robot, 50)
    human = Smpl.of(amass["trans"] + 5, amass["poses"], 50)
    assert "not clear" in retargeted(robot, replace(human, up="x")).notes[0]
    amass = synthetic_amass(Clip("", posed(robot, "on all fours")), robot, 50)
    with pytest.raises(UserError, match=r"cannot be told.*--up"):
        retargeted(robot, replace(Smpl.of(amass["trans"] + 5, amass["poses"], 50), up="x"))


@pytest.mark.parametrize("joint", ["left_wrist_roll", "right_wrist_roll", "left_wrist_pitch"])
def test_wrists_carry_over(robot, joint):
    at, angles = column(robot, joint), 1.3 * np.sin(3 * TIME)
    qpos = shifted(generate("stand", robot).qpos[: len(TIME)], at, angles)
    qpos[:, [column(robot, f"{side}_elbow") for side in ("left", "right")]] = 0
    found = retargeted(robot, qpos).qpos[:, at]
    assert abs(found[0]) < 0.25  # the arm is swung outward, and the hand is not
    np.testing.assert_allclose(found - found[0], angles, atol=0.1)
    if "roll" in joint:
        assert np.abs(retargeted(robot, qpos, wrists=False).qpos[:, at]).max() < 0.05


def test_an_arm_goes_around_the_body_and_the_feet_stay(robot, walk):
    through = shifted(walk.qpos[:150], column(robot, "left_shoulder_roll"), -0.7)
    assert Hull.of(robot).overlaps(through)[0].max() > 0.04
    qpos = retargeted(robot, through).qpos
    assert Hull.of(robot).overlaps(qpos)[0].max() < 0.008
    assert np.abs(np.diff(qpos[:, 7:], 2, axis=0)).max() < 0.2
    plain = retargeted(robot, walk.qpos[:150]).qpos
    np.testing.assert_allclose(robot.soles(qpos), robot.soles(plain), atol=0.02)


@pytest.mark.parametrize("name", ["walk", "side-step", "march"])
def test_travel_is_restored_to_a_gait_in_place_but_not_to_a_march(robot, name):
    original = generate(name, robot).qpos
    clip = retargeted(robot, original * np.r_[0, 0, np.ones(34)])
    np.testing.assert_allclose(clip.qpos[-1, :2], original[-1, :2] - original[0, :2], atol=0.2)
    assert ["restored" in note for note in clip.notes] == [True] * (name != "march")


def test_rising_ground_is_levelled_with_a_note_but_kept_in_a_scene(robot, walk):
    slope = '<geom type="box" size="3 1 0.1" pos="2.5 0 0.2496" euler="0 -5.71 0"/>'
    Path("slope.xml").write_text(f"<mujoco><worldbody>{slope}</worldbody></mujoco>")
    uphill = shifted(walk.qpos, 2, 0.1 * walk.qpos[:, 0])
    level = retargeted(robot, uphill)
    assert np.ptp(level.qpos[:, 2]) < 0.08
    assert "--scene" in level.notes[0]
    soles = robot.soles(retargeted(robot, uphill, scene=Path("slope.xml")).qpos)
    above = (soles[..., 2] - robot.sole_radius - 0.1 * (soles[..., 0] + 1)).min(axis=(1, 2))
    assert np.abs(above).max() < 0.015


def test_a_part_is_cut_from_a_humans_motion_and_from_a_robots(robot, walk):
    human, whole = captured(robot, walk.qpos), retargeted(robot, walk.qpos).qpos
    part = retargeted(robot, human, start=2, end=3.5).qpos
    np.testing.assert_allclose(part[10:-10, 7:], whole[110:166, 7:], atol=0.05)
    np.testing.assert_allclose(part[0, :2], 0, atol=1e-9)
    points, parents = human_figure(human, robot, "", Hints(start=2, end=3.5))
    assert points.shape == (76, len(parents), 3)
    np.testing.assert_allclose(points[:, 0], part[:, :3], atol=0.04)
    np.testing.assert_array_equal(retargeted(robot, walk, start=5, end=60).qpos, walk.qpos[250:])
    for start, end in ((7, None), (3, 2), (1, 1.05), (-1, 2), (np.nan, None)):
        with pytest.raises(UserError, match=r"lasts 6\.00 s"):
            retargeted(robot, walk, start=start, end=end)


def test_a_robots_motion_is_kept_within_its_limits_and_on_the_floor(robot, walk):
    def imported(qpos, **hints):
        return retargeted(robot, Poses(qpos[:, :3], qpos[:, 3:7], qpos[:, 7:], 30), **hints).qpos

    jolting = walk.qpos.copy()
    jolting[::4, column(robot, "waist_roll")] = 0.58
    assert (imported(jolting)[:, 7:] <= robot.upper).all()
    lying = posed(robot, "lying")
    np.testing.assert_allclose(imported(lying)[0, 2], lying[0, 2])
    np.testing.assert_allclose(imported(shifted(lying, 2, 0.3))[0, 2], lying[0, 2], atol=0.01)
    np.testing.assert_allclose(
        imported(shifted(lying, 2, 0.3), scene="any")[0, 2], lying[0, 2] + 0.3
    )


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize(
    ("name", "least_tilt"), [("90_02", 160), ("111_03", 60), ("113_08", 85), ("85_05", 160)]
)
def test_real_floor_work_stays_on_the_floor(robot, name, least_tilt):
    path = DATA / f"mocap_library/train/{name}.bvh"
    clip, hull = retargeted(robot, parse_bvh(path.read_bytes(), name)), Hull.of(robot)
    lowest = hull.heights(clip.qpos).min(axis=1)
    assert tilt(clip.qpos).max() > least_tilt
    assert lowest.min() > -0.004
    assert np.quantile(lowest, 0.9) < 0.01
    assert hull.overlaps(clip.qpos)[0].max() < 0.02
    assert clip.notes == ()
