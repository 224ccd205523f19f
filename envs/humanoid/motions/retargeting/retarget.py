"""From a file's motion, a human's or a robot's, to a clip that the robot can follow."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ...model.hull import Hull
from ...model.robot import Robot
from ...model.scene import read_scene
from ..bvh import Bvh
from ..clip import FPS, MIN_FRAMES, Clip
from ..conforming import Poses, conform
from ..hints import Hints
from ..signals import envelope, limit_rate, speed
from ..targets import Ground, Targets, flat_ground, transform
from .footing import bring_within_reach, plant_feet
from .human import Human
from .limbs import fit_limbs, share_bend
from .settling import SLACK, settle
from .touching import find_pins
from .travel import restore_travel

MAX_PLAUSIBLE_SPEED = 100.0
MAX_FLOOR_RANGE = 0.22
"""Metres at the G1's size. A capture's ground that varies by less is taken to be meant as flat."""


def make_clip(
    motion: Clip | Poses | Bvh, robot: Robot, name: str, source: object, hints: Hints
) -> Clip:
    """Make the robot's clip of the part of a motion that `hints` asks for.

    A human's motion starts at the origin and faces +x. A robot's keeps its place.
    """
    if isinstance(motion, Poses):
        motion = conform(motion, robot, name, source, keep_heights=bool(hints.scene))
    if isinstance(motion, Clip):
        span = _span(len(motion.qpos), 0.0, source, hints)
        return replace(motion, name=name, qpos=motion.qpos[span])
    human = Human(motion, robot, str(source), hints)
    targets, _, notes = _place(human, robot, source, hints)
    if hints.scene:
        qpos = solve_pose(targets, robot, read_scene(hints.scene).heights)
    else:
        qpos = _start_at_origin(solve_pose(targets, robot))
    return Clip(name, qpos, notes=human.notes + notes)


def human_figure(bvh: Bvh, robot: Robot, source: object, hints: Hints) -> tuple[Array, list[int]]:
    """Return a capture's joints [frames, joints, 3] where its clip has them, and their parents."""
    human = Human(bvh, robot, str(source), hints)
    (targets, turn, _), (points, parents) = _place(human, robot, source, hints), human.figure()
    hips = targets.pelvis_position + transform(targets.pelvis_rotation, robot.hip_points.mean(0))
    return points[_span(len(points), human.start, source, hints)] @ turn.T + hips[:, None], parents


def solve_pose(targets: Targets, robot: Robot, ground: Ground = flat_ground) -> Array:
    """Solve for poses [frames, nq] within the joints' position and speed limits, with every link
    above the ground and clear of the other limbs."""
    hull, qpos = Hull.of(robot), fit_limbs(bring_within_reach(targets, robot, ground), robot)
    max_step = 0.99 * robot.max_speed / FPS
    qpos[:, 7:] = limit_rate(qpos[:, 7:], max_step)
    pins = find_pins(qpos, robot, targets.body_points, ground)
    qpos = settle(qpos, robot, pins, ground(hull.lowest_points(qpos)))
    qpos[:, 7:] = limit_rate(qpos[:, 7:], max_step).clip(robot.lower, robot.upper)
    qpos[:, 2] += envelope(np.maximum(-hull.heights(qpos).min(axis=1) - SLACK, 0), 0.04)
    return qpos


def _place(
    human: Human, robot: Robot, source: object, hints: Hints
) -> tuple[Targets, Array, tuple[str, ...]]:
    """Cut a capture, move it to the origin and plant it. Also return the turn [3, 3] that made it
    face +x, and notes on what was changed."""
    targets = human.targets()
    span = _span(len(targets.pelvis_position), human.start, source, hints)
    _require_a_body(targets := targets.frames(span), source)
    targets, notes = restore_travel(share_bend(targets, robot), robot)
    start = targets.pelvis_position[:1] * [1, 1, 0]
    turn = _facing_x(Rotation.from_matrix(targets.pelvis_rotation[0])).as_matrix()
    targets = targets.shifted(-start).rotated(turn)
    if hints.scene:
        return plant_feet(targets, robot, read_scene(hints.scene).heights), turn, notes
    planted = plant_feet(targets, robot)
    rise = np.ptp(planted.pelvis_position[:, 2] - targets.pelvis_position[:, 2])
    if rise > MAX_FLOOR_RANGE * robot.size:
        notes += (
            "Its ground rises or falls, and was levelled. To keep steps or a slope, give --scene "
            "or env.scene.",
        )
    return planted, turn, notes


def _span(frames: int, offset: float, source: object, hints: Hints) -> slice:
    """Return the frames between `hints.start` and `hints.end`. The first is at `offset` seconds."""
    seconds = offset + (frames - 1) / FPS
    end = seconds if hints.end is None else min(hints.end, seconds)
    if not 0 <= hints.start <= end - (MIN_FRAMES - 1.001) / FPS:
        raise UserError(
            f"{source}: it lasts {seconds:.2f} s, and a clip needs {(MIN_FRAMES - 1) / FPS} s. "
            "Choose a --start and an --end within it, in that order."
        )
    first = min(max(0, round((hints.start - offset) * FPS)), frames - MIN_FRAMES)
    return slice(first, max(round((end - offset) * FPS) + 1, first + MIN_FRAMES))


def _require_a_body(targets: Targets, source: object) -> None:
    if (speeds := speed(targets.pelvis_position)).max() > MAX_PLAUSIBLE_SPEED:
        raise UserError(
            f"{source}: the pelvis moves at {speeds.max():.0f} m/s at "
            f"{speeds.argmax() / FPS:.1f} s. Check Frame Time, and that positions have the same "
            "unit as offsets."
        )
    for rotations in (targets.pelvis_rotation, targets.torso_rotation, targets.foot_rotation):
        if not (np.linalg.det(rotations) > 0.99).all():
            raise UserError(f"{source}: the poses are not a human body's. Check the skeleton map.")


def _facing_x(rotation: Rotation) -> Rotation:
    """Return the turn about the vertical that undoes the heading of `rotation`."""
    _, _, z, w = rotation.as_quat()
    return Rotation.from_euler("z", -2 * np.arctan2(z, w))


def _start_at_origin(qpos: Array) -> Array:
    rotations = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    undo, moved = _facing_x(rotations[0]), qpos.copy()
    moved[:, :3] = undo.apply(qpos[:, :3] - [*qpos[0, :2], 0])
    moved[:, 3:7] = (undo * rotations).as_quat(scalar_first=True)
    moved[:, 3:7] *= np.copysign(1, moved[0, 3])
    return moved
