"""From `Targets` to joint angles, one chain of joints at a time."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from ...model.kinematics import ORIGIN, local_poses, rotate_vectors
from ...model.robot import Robot
from ..conforming import continuous
from ..targets import Targets, across, transform
from .footing import sole_points
from .ik import Goal, solve_chain

_ARM_WEIGHTS = (1.0, 1.0, 0.15)
"""Upper arm, forearm and hand. Captured hands are noisy, and must not steer the arm."""
_TORSO_SHARE = 0.7
"""The share of a bend that the waist cannot make, by which the pelvis follows the torso."""


def fit_limbs(targets: Targets, robot: Robot, passes: int = 3) -> Array:
    """Fit poses [frames, nq] within the joints' ranges. Each further pass keeps soles off the
    floor."""
    qpos = _fit_trunk(targets, robot)
    _fit_legs(qpos, targets, robot, passes)
    if robot.has_arms:
        _fit_arms(qpos, targets, robot)
    return qpos


def share_bend(targets: Targets, robot: Robot) -> Targets:
    """Turn the pelvis about the hips toward the torso, where the waist is too stiff or absent."""
    torso = _world_poses(_fit_trunk(targets, robot), robot, robot.torso)
    reached = Rotation.from_quat(torso[:, 3:], scalar_first=True)
    missing = (Rotation.from_matrix(targets.torso_rotation) * reached.inv()).as_rotvec()
    rotation = Rotation.from_rotvec(_TORSO_SHARE * missing).as_matrix() @ targets.pelvis_rotation
    shift = transform(targets.pelvis_rotation - rotation, robot.hip_points.mean(axis=0))
    return replace(
        targets, pelvis_position=targets.pelvis_position + shift, pelvis_rotation=rotation
    )


@lru_cache(4)
def thumb_axes(robot: Robot) -> Array:
    """Return the directions [side, 3] of the thumbs in the hands' frames. With a straight wrist, a
    thumb points the way that the elbow bends."""
    quaternions = local_poses(robot.tree, np.r_[ORIGIN, robot.default_pose][None])[0, :, 3:]
    upper, fore, _ = (rotate_vectors(quaternions[at], axes) for at, axes in robot.arm_segments)
    thumbs = across([0.05, 0, 0] - upper, fore)
    return rotate_vectors(quaternions[robot.arm_segments[1][0]] * [1, -1, -1, -1], thumbs)


def _world_poses(qpos: Array, robot: Robot, link: int) -> Array:
    return local_poses(robot.tree, qpos, qpos[:, :7])[:, link] if link else qpos[:, :7]


def _quaternions(rotations: Array) -> Array:
    return continuous(Rotation.from_matrix(rotations).as_quat(scalar_first=True))


def _fit_trunk(targets: Targets, robot: Robot) -> Array:
    """Place the pelvis exactly, and bend the waist toward the torso. Either may be the root."""
    qpos = np.empty((len(targets.pelvis_position), robot.model.nq))
    qpos[:, :3], qpos[:, 7:] = targets.pelvis_position, robot.default_pose

    def turn(links: Array, rotations: Array) -> None:
        base = _world_poses(qpos, robot, robot.tree.parent[links[0]])
        goals = [Goal(links[-1], np.eye(3)[i], rotations[..., i]) for i in (1, 2)]
        qpos[:, 6 + links] = solve_chain(robot, links, base, goals, rest_weight=0.1)

    root, below = targets.pelvis_rotation, robot.tree.path(0, robot.pelvis)
    if len(below):
        qpos[:, 3:7] = _quaternions(targets.torso_rotation)
        turn(below, targets.pelvis_rotation)
        pelvis = local_poses(robot.tree, qpos)[:, robot.pelvis]
        root = root @ Rotation.from_quat(pelvis[:, 3:], scalar_first=True).as_matrix().mT
        straight = robot.tree.mount[below, :3].sum(axis=0)
        qpos[:, :3] += transform(targets.pelvis_rotation, straight) - transform(root, pelvis[:, :3])
    qpos[:, 3:7] = _quaternions(root)
    if len(above := np.setdiff1d(robot.tree.path(0, robot.torso), below)):
        turn(above, targets.torso_rotation)
    return qpos


def _fit_legs(qpos: Array, targets: Targets, robot: Robot, passes: int) -> None:
    soles, base = sole_points(targets, robot), _world_poses(qpos, robot, robot.pelvis)
    wanted = soles[..., 2].min(axis=2) - robot.sole_radius
    for done in range(passes):
        if done:  # An ankle at its limit tilts the sole into the floor: aim that much higher.
            soles[..., 2] += (wanted - robot.sole_heights(qpos)).clip(-0.03, 0.03)[..., None]
        for side, foot in enumerate(robot.feet):
            links = robot.tree.path(robot.pelvis, foot)
            goals = [
                Goal(foot, point, soles[:, side, index], is_point=True)
                for index, point in enumerate(robot.sole_points[side])
            ]
            rest_weight = 0.01 * robot.size
            qpos[:, 6 + links] = solve_chain(robot, links, base, goals, rest_weight)


def _fit_arms(qpos: Array, targets: Targets, robot: Robot) -> None:
    # Arms follow the torso: where the waist cannot bend as far, hands still clear the body.
    torso, to_torso = np.tile(ORIGIN, (len(qpos), 1)), targets.torso_rotation.mT
    directions = transform(to_torso[:, None, None], targets.arm_directions)
    thumbs, forearms = targets.thumb_directions, robot.arm_segments[1][0]
    for side, hand in enumerate(robot.hands):
        goals = [
            Goal(links[side], axes[side], directions[:, side, i], _ARM_WEIGHTS[i])
            for i, (links, axes) in enumerate(robot.arm_segments)
        ]
        arm = robot.tree.path(robot.torso, hand if thumbs is None else forearms[side])
        qpos[:, 6 + arm] = solve_chain(
            robot, arm, torso, goals if thumbs is None else goals[:2], rest_weight=0.1
        )
        if thumbs is not None and len(wrist := robot.tree.path(forearms[side], hand)):
            # The wrist is solved apart, so that a twist past its range does not swing the elbow.
            poses = local_poses(robot.tree, qpos)
            above = Rotation.from_quat(poses[:, robot.torso, 3:], scalar_first=True).as_matrix()
            along, thumb = directions[:, side, 2], transform(to_torso, thumbs[:, side])
            goals = [
                Goal(hand, goals[2].local, transform(above, along)),
                Goal(hand, thumb_axes(robot)[side], transform(above, thumb), 0.7),
            ]
            qpos[:, 6 + wrist] = solve_chain(robot, wrist, poses[:, forearms[side]], goals, 0.1)
