"""Random variations of clips. A policy that trains on a few clips alone learns them by heart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from simgym.output.progress import track
from simgym.utils.arrays import Array

from ...model.kinematics import local_poses, to_world
from ...model.robot import Robot
from ..clip import FPS, MIN_FRAMES, Clip
from ..retargeting.limbs import thumb_axes
from ..retargeting.retarget import solve_pose
from ..retargeting.touching import part_points
from ..targets import Targets, transform
from .pacing import poses_at

MAX_FRAMES = 6 * FPS
REVERSED_SHARE, BORROWED_ARMS_SHARE = 0.2, 0.5
_WANDER_FRAMES = 75
"""How long a wandering offset takes to reach an unrelated value."""

# The range of each draw, as a share or in metres and radians. A wandering one can overshoot it.
SPEED, STRIDE = 0.15, 0.15
ARM_ANGLE, WAIST_ANGLE = 0.4, 0.2
PELVIS_SHIFT = (0.025, 0.015, 0.035)
PELVIS_ANGLE = (0.05, 0.15, 0.15)
FOOT_SHIFT, FOOT_ANGLE = 0.03, 0.2


def vary_clips(clips: Sequence[Clip], robot: Robot, count: int) -> list[Clip]:
    """Make `count` variations, shared evenly among `clips`. They are the same at every call."""
    random = np.random.default_rng(0)
    order, varied = random.permutation(len(clips)), []
    for number in track(range(count), "Varying motions"):
        clip, lender = clips[order[number % len(clips)]], clips[int(random.integers(len(clips)))]
        qpos = vary(_retime(clip.qpos, random), _retime(lender.qpos, random), robot, random)
        varied.append(Clip(f"{clip.name}-varied-{number // len(clips) + 1}", qpos))
    return varied


def _retime(qpos: Array, random: np.random.Generator) -> Array:
    """Cut out a stretch of a motion, change its speed, and sometimes reverse it."""
    last = len(qpos) - 1
    count = max(MIN_FRAMES, round(last / random.uniform(1 - SPEED, 1 + SPEED)) + 1)
    first = random.integers(max(count - MAX_FRAMES, 0) + 1)
    retimed, _ = poses_at(qpos, np.linspace(0, last, count)[first : first + MAX_FRAMES])
    return retimed[::-1] if random.random() < REVERSED_SHARE else retimed


def vary(qpos: Array, lent: Array, robot: Robot, random: np.random.Generator) -> Array:
    """Change the stride, the stance and the posture of poses [frames, nq], with feet that stay
    planted. The arms may be those of the motion `lent`."""

    def wander(limits: Sequence[float]) -> Array:
        knots = np.arange(0, len(qpos) + _WANDER_FRAMES, _WANDER_FRAMES)
        values = random.uniform(-1, 1, (len(knots), len(limits))) * limits
        return np.asarray(CubicSpline(knots, values, bc_type="clamped")(np.arange(len(qpos))))

    waist = 6 + np.union1d(robot.tree.path(0, robot.torso), robot.tree.path(0, robot.pelvis))
    arms = 6 + np.concatenate([robot.tree.path(robot.torso, hand) for hand in robot.hands])
    qpos, touching = qpos.copy(), part_points(qpos, robot)
    if random.random() < BORROWED_ARMS_SHARE:
        qpos[:, arms] = np.pad(lent[:, arms], [(0, len(qpos)), (0, 0)], "reflect")[: len(qpos)]
    qpos[:, arms] += wander([ARM_ANGLE] * len(arms))
    qpos[:, waist] += wander([WAIST_ANGLE] * len(waist))
    targets = replace(_targets_of(qpos, robot), body_points=touching)

    # The feet's changes are constant in the world, so a foot that is planted stays so.
    stride = [*[random.uniform(1 - STRIDE, 1 + STRIDE)] * 2, 1]
    foot_shift = random.uniform(-FOOT_SHIFT, FOOT_SHIFT, (2, 3)) * [1, 1, 0]
    foot_yaw = Rotation.from_rotvec(random.uniform(-FOOT_ANGLE, FOOT_ANGLE, (2, 1)) * [0, 0, 1])
    pelvis_shift = transform(targets.pelvis_rotation, wander(PELVIS_SHIFT))
    pelvis_rotation = Rotation.from_rotvec(wander(PELVIS_ANGLE))
    varied = replace(
        targets,
        pelvis_position=stride * targets.pelvis_position + pelvis_shift,
        pelvis_rotation=targets.pelvis_rotation @ pelvis_rotation.as_matrix(),
        foot_position=stride * targets.foot_position + foot_shift,
        foot_rotation=foot_yaw.as_matrix() @ targets.foot_rotation,
    )
    return solve_pose(varied, robot)


def _targets_of(qpos: Array, robot: Robot) -> Targets:
    """Return the targets that the poses `qpos` meet."""
    poses = local_poses(robot.tree, qpos)
    local = Rotation.from_quat(poses[..., 3:].reshape(-1, 4), scalar_first=True).as_matrix()
    root = Rotation.from_quat(qpos[:, 3:7], scalar_first=True).as_matrix()
    rotations = root[:, None] @ local.reshape(len(qpos), -1, 3, 3)
    directions = [transform(rotations[:, links], axes) for links, axes in robot.arm_segments]
    straight = robot.tree.mount[robot.tree.path(0, robot.pelvis), :3].sum(axis=0)
    hanging = to_world(qpos, poses[:, robot.pelvis, :3])
    return Targets(
        pelvis_position=hanging - transform(rotations[:, robot.pelvis], straight),
        pelvis_rotation=rotations[:, robot.pelvis],
        torso_rotation=rotations[:, robot.torso],
        foot_position=to_world(qpos[:, None], poses[:, robot.feet, :3]),
        foot_rotation=rotations[:, robot.feet],
        arm_directions=np.stack(directions, axis=2),
        thumb_directions=transform(rotations[:, robot.hands], thumb_axes(robot)),
    )
