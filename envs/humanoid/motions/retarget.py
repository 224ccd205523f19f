"""From `Targets` to joint angles that the robot can reach."""

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model.robot import Robot
from .bvh import Bvh
from .clip import FPS, Clip
from .conforming import continuous
from .feasibility import find_problems
from .footing import bring_within_reach, plant_feet, sole_points
from .human import human_targets
from .ik import Goal, solve_chain
from .signals import envelope, limit_rate, speed
from .skeleton import SkeletonMap, find_roles
from .targets import Targets, transform

MAX_PLAUSIBLE_SPEED = 100.0
_ARM_WEIGHTS = (1.0, 1.0, 0.15)
"""Upper arm, forearm and hand. Captured hands are noisy, and must not steer the arm."""


def retarget(
    bvh: Bvh, robot: Robot, name: str, source: str, skeleton: SkeletonMap | None = None
) -> Clip:
    """Make the robot's version of a capture, starting at the origin and facing +x."""
    roles, _ = find_roles(bvh, source, skeleton)
    targets = human_targets(bvh, roles, robot, source, skeleton.up if skeleton else None)
    _require_a_body(targets, source)
    targets, floor_range = plant_feet(targets, robot)
    qpos = _start_at_origin(solve_pose(targets, robot))
    return Clip(name, qpos, find_problems(qpos, robot, floor_range))


def solve_pose(targets: Targets, robot: Robot) -> Array:
    """Solve for poses [frames, nq] within the joints' position and speed limits, and above the
    floor."""
    qpos = fit_limbs(bring_within_reach(targets, robot), robot)
    qpos[:, 7:] = limit_rate(qpos[:, 7:], 0.99 * robot.max_speed / FPS)
    qpos[:, 2] += envelope(np.maximum(-robot.sole_heights(qpos).min(axis=1) - 0.003, 0), 0.04)
    return qpos


def fit_limbs(targets: Targets, robot: Robot, passes: int = 3) -> Array:
    """Fit poses [frames, nq] within the joints' ranges. Each further pass keeps soles off the
    floor."""
    qpos = np.empty((len(targets.pelvis_position), robot.model.nq))
    qpos[:, :3] = targets.pelvis_position
    quaternions = Rotation.from_matrix(targets.pelvis_rotation).as_quat(scalar_first=True)
    qpos[:, 3:7], qpos[:, 7:] = continuous(quaternions), robot.default_pose
    _solve_legs(qpos, targets, robot, passes)
    _solve_upper_body(qpos, targets, robot)
    return qpos


def _require_a_body(targets: Targets, source: str) -> None:
    if (speeds := speed(targets.pelvis_position)).max() > MAX_PLAUSIBLE_SPEED:
        raise UserError(
            f"{source}: the pelvis moves at {speeds.max():.0f} m/s at "
            f"{speeds.argmax() / FPS:.1f} s. Check Frame Time, and that positions have the same "
            "unit as offsets."
        )
    for rotations in (targets.pelvis_rotation, targets.torso_rotation, targets.foot_rotation):
        if not (np.linalg.det(rotations) > 0.99).all():
            raise UserError(f"{source}: the poses are not a human body's. Check the skeleton map.")


def _solve_legs(qpos: Array, targets: Targets, robot: Robot, passes: int) -> None:
    soles = sole_points(targets, robot)
    wanted = soles[..., 2].min(axis=2) - robot.sole_radius
    for _ in range(passes):
        for side, foot in enumerate(robot.feet):
            links = robot.tree.path(0, foot)
            goals = [
                Goal(foot, point, soles[:, side, index], is_point=True)
                for index, point in enumerate(robot.sole_points[side])
            ]
            qpos[:, 6 + links] = solve_chain(robot, links, qpos[:, :7], goals, rest_weight=0.01)
        # An ankle at its limit tilts the sole into the floor: aim that much higher next time.
        soles[..., 2] += (wanted - robot.sole_heights(qpos)).clip(-0.03, 0.03)[..., None]


def _solve_upper_body(qpos: Array, targets: Targets, robot: Robot) -> None:
    if len(waist := robot.tree.path(0, robot.torso)):
        goals = [Goal(robot.torso, np.eye(3)[i], targets.torso_rotation[..., i]) for i in (1, 2)]
        qpos[:, 6 + waist] = solve_chain(robot, waist, qpos[:, :7], goals, rest_weight=0.1)

    # Arms follow the torso: where the waist cannot bend as far, hands still clear the body.
    torso = np.tile([0.0, 0, 0, 1, 0, 0, 0], (len(qpos), 1))
    directions = transform(targets.torso_rotation.mT[:, None, None], targets.arm_directions)
    for side, hand in enumerate(robot.hands):
        arm = robot.tree.path(robot.torso, hand)
        goals = [
            Goal(links[side], axes[side], directions[:, side, i], _ARM_WEIGHTS[i])
            for i, (links, axes) in enumerate(robot.arm_segments)
        ]
        qpos[:, 6 + arm] = solve_chain(robot, arm, torso, goals, rest_weight=0.1)


def _start_at_origin(qpos: Array) -> Array:
    w, _, _, z = qpos[0, 3:7]
    undo = Rotation.from_euler("z", -2 * np.arctan2(z, w))
    moved = qpos.copy()
    moved[:, :3] = undo.apply(qpos[:, :3] - [*qpos[0, :2], 0])
    rotated = undo * Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    moved[:, 3:7] = rotated.as_quat(scalar_first=True)
    moved[:, 3:7] *= np.copysign(1, moved[0, 3])
    return moved
