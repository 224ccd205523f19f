from dataclasses import replace

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError
from simgym.envs.humanoid.model.kinematics import local_poses
from simgym.envs.humanoid.motions.bvh import parse_bvh
from simgym.envs.humanoid.motions.clip import Clip
from simgym.envs.humanoid.motions.generated import GENERATORS, generate
from simgym.envs.humanoid.motions.hints import Hints
from simgym.envs.humanoid.motions.library.feasibility import find_problems
from simgym.envs.humanoid.motions.retargeting.retarget import make_clip
from simgym.envs.humanoid.motions.signals import envelope, limit_rate
from simgym.envs.humanoid.motions.synthetic import synthetic_bvh
from tests.conftest import DATA, needs_data
from tests.envs.humanoid.poses import shifted, turned

REAL_FILES = sorted(DATA.glob("mocap/**/*.bvh"))


@pytest.fixture(scope="module")
def capture(robot, walk):
    return parse_bvh(synthetic_bvh(walk, robot).encode(), "walk")


@pytest.fixture(scope="module")
def result(robot, capture):
    return solve(capture, robot)


def solve(bvh, robot, **hints):
    if isinstance(bvh, str):
        bvh = parse_bvh(bvh.encode(), "test")
    return make_clip(bvh, robot, "test", "test", Hints(**hints)).qpos


def link_gaps(robot, first, second):
    """[frames]: the mean distance between links, each in its pelvis frame."""
    poses = [local_poses(robot.tree, qpos)[..., :3] for qpos in (first, second)]
    return np.linalg.norm(poses[0] - poses[1], axis=-1).mean(axis=1)


def assert_fit_for_the_robot(robot, qpos):
    """Limits and soles, measured with MuJoCo and with a notion of stance of its own."""
    joints = qpos[:, 7:]
    assert ((robot.lower - 1e-9 <= joints) & (joints <= robot.upper + 1e-9)).all()
    assert (np.abs(np.diff(joints, axis=0)) * 50 <= robot.max_speed).all()
    data, soles = mujoco.MjData(robot.model), []
    for pose in qpos:
        data.qpos[:] = pose
        mujoco.mj_kinematics(robot.model, data)
        soles.append(data.geom_xpos[robot.model.geom_size[:, 0] == 0.005].reshape(2, 4, 3))
    heights = np.array(soles)[..., 2].min(axis=2) - 0.005
    assert heights.min() > -0.01
    speeds = np.linalg.norm(np.diff(soles, axis=0), axis=-1).min(axis=2) * 50
    resting = np.lib.stride_tricks.sliding_window_view(speeds < 0.15, 4, axis=0).all(axis=-1)
    stance = resting & (heights < heights.min(axis=1, keepdims=True) + 0.01)[2:-2]
    assert stance.any()
    assert heights[2:-2][stance].max() < 0.015
    return speeds[(heights[1:] < 1e-3) & (heights[:-1] < 1e-3)]


@pytest.mark.slow
@pytest.mark.parametrize("name", GENERATORS)
def test_built_in_motions_are_feasible_and_survive_a_round_trip(robot, name):
    clip = generate(name, robot)
    assert assert_fit_for_the_robot(robot, clip.qpos).mean() < 0.02
    assert find_problems(clip.qpos, robot) == ()
    again = solve(synthetic_bvh(clip, robot), robot)
    assert link_gaps(robot, again, clip.qpos).mean() < 0.03
    np.testing.assert_allclose(
        again[:, :3] - again[0, :3], clip.qpos[:, :3] - clip.qpos[0, :3], atol=0.03
    )


@pytest.mark.parametrize(
    ("name", "velocity"),
    [
        ("walk-slow", [0.4, 0]),
        ("walk-fast", [1.2, 0]),
        ("walk-backwards", [-0.45, 0]),
        ("side-step", [0, 0.3]),
    ],
)
def test_built_in_gaits_go_at_their_stated_speed(robot, name, velocity):
    qpos = generate(name, robot).qpos
    np.testing.assert_allclose((qpos[200, :2] - qpos[100, :2]) / 2, velocity, atol=0.04)


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.stem)
def test_real_captures(robot, path):
    bvh = parse_bvh(path.read_bytes(), path.name)
    qpos = solve(bvh, robot)
    has_t_pose = path.stem.split("_")[0] not in ("fair", "max", "rokoko")
    seconds = (len(bvh.frames) - 1 - has_t_pose) * bvh.frame_time
    assert (len(qpos) - 1) / 50 == pytest.approx(seconds, abs=0.0101)
    assert np.median(assert_fit_for_the_robot(robot, qpos)) < 0.1
    assert 0.6 < np.median(qpos[:, 2]) < 0.82


@pytest.mark.parametrize("fps", [30, 59.94, 100, 120, 250])
def test_duration_and_speed_survive_any_frame_rate(robot, walk, fps):
    qpos = solve(synthetic_bvh(walk, robot, fps), robot)
    assert len(qpos) == len(walk.qpos)
    assert qpos[200, 0] - qpos[100, 0] == pytest.approx(
        walk.qpos[200, 0] - walk.qpos[100, 0], rel=0.01
    )


@pytest.mark.parametrize(
    "form",
    [{"order": "XYZ", "up": "z"}, {"order": "YXZ", "unit": 1.0}, {"up": "x", "unit": 0.0254}],
)
def test_units_axes_and_channel_order_change_nothing(robot, walk, result, form):
    np.testing.assert_allclose(solve(synthetic_bvh(walk, robot, **form), robot), result, atol=2e-3)


@pytest.mark.parametrize("lift", [-0.4, 1.5])
def test_the_captures_height_and_heading_change_nothing(robot, walk, result, lift):
    moved = Clip("moved", turned(shifted(walk.qpos, 2, lift), 100 * lift))
    np.testing.assert_allclose(solve(synthetic_bvh(moved, robot), robot), result, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [None, *(pytest.param(name, marks=needs_data) for name in ("02_01", "16_17", "14_24"))]
)
@pytest.mark.parametrize("start", [25, 60])
def test_a_later_start_gives_the_same_frames(robot, capture, name, start):
    path = DATA / f"mocap/cmu/train/{name}.bvh"
    bvh = parse_bvh(path.read_bytes(), name) if name else capture
    bvh = replace(bvh, frames=bvh.frames[1:])
    whole = solve(bvh, robot)[start + 15 :]
    later = solve(replace(bvh, frames=bvh.frames[start * 12 // 5 :]), robot)[15:]
    assert link_gaps(robot, whole, later).max() < 0.01
    assert np.abs(whole[:, 7:] - later[:, 7:]).mean() < 0.01


def test_a_leading_t_pose_is_dropped(robot, capture, result):
    t_pose = np.zeros(capture.frames.shape[1])
    for joint in capture.joints:
        if joint.name in ("LeftArm", "RightArm"):
            t_pose[joint.channels["xrotation"]] = 90
    with_t_pose = replace(capture, frames=np.vstack([t_pose, capture.frames]))
    np.testing.assert_allclose(solve(with_t_pose, robot), result, atol=1e-9)


def test_capture_glitches_are_filtered(robot, capture, result):
    frames = capture.frames.copy()
    frames[300:303, 6:9] += 90
    frames[500, :3] += 80
    assert np.abs(solve(replace(capture, frames=frames), robot) - result).max() < 0.05


def test_sliding_feet_on_a_sloping_floor_are_planted(robot, walk):
    drifting = shifted(shifted(walk.qpos, 1, np.linspace(0, 0.6, 301)), 2, np.linspace(0, 0.1, 301))
    qpos = solve(synthetic_bvh(Clip("drifting", drifting), robot), robot)
    assert np.median(assert_fit_for_the_robot(robot, qpos)) < 0.01


def test_a_jump_leaves_the_floor(robot):
    time = np.arange(301) / 50 - 3
    jump = shifted(generate("stand", robot).qpos, 2, np.maximum(0.3 - 4.9 * time**2, 0))
    qpos = solve(synthetic_bvh(Clip("jump", jump), robot), robot)
    assert robot.sole_heights(qpos).max() == pytest.approx(0.3, abs=0.03)


def test_positions_in_another_unit_than_offsets_are_refused(robot, capture):
    frames = capture.frames.copy()
    frames[:, :3] *= 1000
    with pytest.raises(UserError, match="same unit"):
        solve(replace(capture, frames=frames), robot)


def test_a_single_pose_is_too_short(robot, capture):
    with pytest.raises(UserError, match="too short"):
        solve(replace(capture, frames=capture.frames[:1]), robot)


@given(st.lists(st.floats(-3, 3), min_size=2, max_size=40))
def test_rate_limits_and_envelopes_hold_for_any_signal(values):
    signal = np.array(values)
    limited = limit_rate(signal[:, None], np.array([0.4]))[:, 0]
    assert np.abs(np.diff(limited)).max() <= 0.4 + 1e-12
    assert signal.min() <= limited.min() <= limited.max() <= signal.max()
    assert (envelope(signal, 0.1) >= signal - 1e-12).all()
