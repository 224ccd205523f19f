"""Measuring a gripper, by closing it and watching its fingers' surfaces."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..meshes import surface_points
from . import linkage
from .chain import joints_named
from .robot_map import ArmMap
from .source import Source

_STEPS, _POINTS = 17, 3000
_MOST_RECESSION = 0.3
"""As a jaw swings open its tip draws back. Past this share of its length, it is of no use."""
_FORCES = (10.0, 40.0)
_NO_GRIPPER = (
    "no two-finger gripper was found at the arm's end. Give the model that has the gripper, or "
    "name the arm's `joints` and its `fingers` in a map."
)


@dataclass(frozen=True)
class Gripper:
    """A gripper as two parallel pads. Places are in the world, with the arm's joints at 0."""

    drivers: list[int]
    axes: Array
    """[3, 3]: its columns are the way that the fingers move, their width and the way they point."""
    tool: Array
    """Where the fingers meet."""
    stroke: float
    tip: float
    palm: float
    finger_size: tuple[float, float]
    force: float
    sides: dict[int, int]
    """For each moving body, 1 or -1: the side of x on which it is."""
    half_open: Array
    """`qpos` at half the stroke."""

    @property
    def lopsided(self) -> int:
        """The side of the only finger that moves, or 0 if both do."""
        return sum(set(self.sides.values()))

    def flipped(self) -> Self:
        """Return the same gripper, with its frame half a turn about the way that it points."""
        sides = {body: -side for body, side in self.sides.items()}
        return replace(self, axes=self.axes * [-1, -1, 1], sides=sides)


class _Hand:
    """The points on the surfaces of all that hangs from the arm's last joint."""

    def __init__(self, source: Source, body: int) -> None:
        self.source, self.body = source, body
        self.points = {
            one: np.vstack([surface_points(s.mesh, _POINTS) for s in surfaces])
            for one in source.below(body)
            if (surfaces := [s for s in source.surfaces[one] if s.mesh.area > 0])
        }
        self.moving = [one for one in self.points if source.model.body_weldid[one] != body]
        self.fixed = [one for one in self.points if one not in self.moving]

    def at(self, qpos: Array) -> dict[int, Array]:
        """Return each body's points in the world."""
        self.source.pose(qpos)
        return {body: self.source.in_world(body, points) for body, points in self.points.items()}


def _joined(cloud: dict[int, Array], bodies: list[int]) -> Array:
    return np.vstack([np.empty((0, 3)), *(cloud[body] for body in bodies)])


def _unit(vector: Array) -> Array:
    if not (length := np.linalg.norm(vector)) > 1e-7:
        raise UserError(_NO_GRIPPER)
    return np.asarray(vector / length)


def _snapped(direction: Array, frame: Array, least: float) -> Array:
    """Return the axis of `frame` whose cosine with `direction` is over `least`, or else that."""
    cosines = (direction := _unit(direction)) @ frame
    nearest = abs(cosines).argmax()
    axis: Array = frame[:, nearest] * np.sign(cosines[nearest])
    return axis if abs(cosines[nearest]) > least else direction


def measure_gripper(source: Source, last: int, qpos: Array, given: ArmMap) -> Gripper:
    """Measure what hangs from the arm's `last` joint, with the arm at `qpos`."""
    model, hand = source.model, _Hand(source, source.model.jnt_bodyid[last])
    joints = [
        j for j in range(last + 1, model.njnt) if model.jnt_bodyid[j] in source.below(hand.body)
    ]
    drivers = linkage.find_drivers(model, hand.body, joints)
    drivers = joints_named(model, given.fingers, "fingers") if given.fingers else drivers
    if not drivers or not hand.moving or not set(drivers) <= set(joints):
        raise UserError(_NO_GRIPPER)
    ends = {driver: linkage.travel(model, driver) for driver in drivers}
    axes = _find_axes(
        hand, last, linkage.sweep(source, qpos, {drivers[0]: ends[drivers[0]]}, joints, 9), given
    )
    ends = {one: _open_to_shut(hand, qpos, one, ends[one], joints, axes) for one in drivers}
    states = linkage.sweep(source, qpos, ends, joints, _STEPS)
    return _Closing(hand, axes, states).measure(drivers, given)


def _find_axes(hand: _Hand, last: int, states: Array, given: ArmMap) -> Array:
    """The fingers point away from the wrist, and move across that."""
    clouds = np.array([_joined(hand.at(state), hand.moving) for state in states])
    data = hand.source.data
    frame, wrist = data.xmat[hand.body].reshape(3, 3), data.xanchor[last]
    centres, roll = clouds.mean(1) - wrist, data.xaxis[last]
    outward = _unit(centres[abs(centres @ roll).argmax()])
    if abs(outward @ roll) > 0.7:
        approach = roll * np.sign(outward @ roll)
    else:
        approach = _snapped(_unit(centres.mean(0)), frame, 0.9)
    approach = _unit(frame @ given.approach) if given.approach else approach
    # Each point is followed where it reaches furthest. There a swinging jaw moves straight across.
    depths = clouds @ approach
    step = min(depths.max(1).argmax(), len(states) - 2)
    motions = clouds[step + 1] - clouds[step]
    motions -= np.outer(motions @ approach, approach)
    if abs(motions).max() < 1e-4:
        raise UserError(_NO_GRIPPER)
    closing = _snapped(np.linalg.svd(motions, full_matrices=False)[2][0], frame, 0.97)
    closing = frame @ given.closing if given.closing else closing
    closing = _unit(closing - approach * (closing @ approach))
    return np.stack([closing, np.cross(approach, closing), approach], 1)


def _open_to_shut(
    hand: _Hand, qpos: Array, driver: int, ends: Array, joints: list[int], axes: Array
) -> Array:
    """Order a driver's `ends`. At the open one, what it moves is further out to the side."""
    states = linkage.sweep(hand.source, qpos, {driver: ends}, joints, 5)[[0, -1]]
    first, last = ({body: points @ axes for body, points in hand.at(one).items()} for one in states)
    moved = [body for body in hand.moving if abs(first[body] - last[body]).max() > 1e-4]
    if not moved:
        raise UserError(_NO_GRIPPER)
    middle = (hand.source.data.xpos[hand.body] @ axes)[0]
    spreads = [abs(_joined(cloud, moved)[:, 0] - middle).mean() for cloud in (first, last)]
    return ends if spreads[0] > spreads[1] else ends[::-1]


class _Closing:
    """The hand's points in the frame of `axes`, at each of `states` from open to shut."""

    def __init__(self, hand: _Hand, axes: Array, states: Array) -> None:
        self.hand, self.axes, self.states = hand, axes, states
        self.clouds = [{b: points @ axes for b, points in hand.at(q).items()} for q in states]
        self.sides = sides = self._find_sides()
        self.jaws = [[b for b in sides if sides[b] == side] or hand.fixed for side in (1, -1)]
        if not all(self.jaws):
            raise UserError(_NO_GRIPPER)
        depths = [[_joined(cloud, jaw)[:, 2].max() for jaw in self.jaws] for cloud in self.clouds]
        self.reaches = np.min(depths, axis=1)
        """How far forward both fingers reach, at each state."""
        self.length = self.reaches.max() - _joined(self.clouds[-1], hand.moving)[:, 2].min()
        tips = map(self._tips, range(len(states)))
        self.gaps = np.array([plus[:, 0].min() - minus[:, 0].max() for plus, minus in tips])

    def _find_sides(self) -> dict[int, int]:
        """If all that moves goes one way, it is one jaw. Otherwise, each body is where it lies."""
        moving, opened, shut = self.hand.moving, self.clouds[0], self.clouds[-1]
        travels = [(opened[body] - shut[body])[:, 0].mean() for body in moving]
        if max(travels) < 1e-3 or min(travels) > -1e-3:
            return dict.fromkeys(moving, 1 if max(travels, key=abs) > 0 else -1)
        middle = _joined(shut, moving)[:, 0].mean()
        return {body: 1 if opened[body][:, 0].mean() > middle else -1 for body in moving}

    def _tips(self, step: int) -> list[Array]:
        """Return the points of each fingertip."""
        band = np.clip(0.2 * self.length, 0.006, 0.02)
        jaws = (_joined(self.clouds[step], jaw) for jaw in self.jaws)
        return [points[points[:, 2] > points[:, 2].max() - band] for points in jaws]

    def _meeting(self, step: int) -> tuple[Array, Array]:
        """Return the point [3] at which the fingers' ends meet, and a fingertip's size [2]."""
        plus, minus = self._tips(step)
        faces = plus[:, 0].min(), minus[:, 0].max()
        fixed = [x for x, jaw in zip(faces, self.jaws, strict=True) if jaw is self.hand.fixed]
        tip = minus if self.jaws[1] is self.hand.fixed else plus
        point = np.mean(fixed or faces), (tip[:, 1].min() + tip[:, 1].max()) / 2, self.reaches[step]
        return np.array(point), np.ptp(tip[:, :2], axis=0).clip(0.004, [0.015, 0.03]).round(4)

    def _palm(self, step: int, tool: Array, stroke: float, width: float) -> float:
        """Return how far behind the tool point something fixed lies between the fingers."""
        middle = [sum(set(self.sides.values())) * 0.4 * stroke, 0, 0]
        points = _joined(self.clouds[step], self.hand.fixed) - tool - middle
        between = points[(abs(points[:, :2]) < [0.15 * stroke, width / 2]).all(1)]
        depth = -between[:, 2].max(initial=self.reaches.max() - self.length - tool[2])
        return round(float(np.clip(depth, 0.3 * stroke, 0.9 * stroke + 0.02)), 4)

    def measure(self, drivers: list[int], given: ArmMap) -> Gripper:
        """Return the gripper, with what is `given` in the place of what is measured."""
        gaps, source = self.gaps, self.hand.source
        usable = np.flatnonzero(self.reaches > self.reaches.max() - _MOST_RECESSION * self.length)
        widest, narrowest = usable[gaps[usable].argmax()], usable[abs(gaps[usable]).argmin()]
        half = widest + int(abs(gaps[widest:] - gaps[widest] / 2).argmin())
        stroke = given.chosen("stroke", round(float(gaps[widest]), 4))
        if stroke < 0.005 or self.length < 0.005:
            raise UserError(_NO_GRIPPER)
        end, size = self._meeting(narrowest)
        tip = given.chosen("tip", round(float(np.clip(0.14 * stroke, 0.003, 0.012)), 4))
        tool = self.axes @ (end - [0, 0, tip])
        if given.tool:
            tool = source.in_world(self.hand.body, np.array(given.tool))
        force = _force(source, drivers, self.states[[widest, narrowest]], stroke)
        return Gripper(
            drivers,
            self.axes,
            tool,
            stroke,
            tip,
            given.chosen("palm", self._palm(half, tool @ self.axes, stroke, size[1])),
            given.chosen("finger_size", tuple(size.tolist())),
            given.chosen("force", force),
            self.sides,
            self.states[half],
        )


def _force(source: Source, drivers: list[int], states: Array, stroke: float) -> float:
    """The work that the drivers can do over their travel, spread over half the stroke."""
    travels = abs(states[1] - states[0])[source.model.jnt_qposadr[drivers]]
    work = sum(
        linkage.strength(source.model, one) * far
        for one, far in zip(drivers, travels, strict=True)
        if far
    )
    return round(float(np.clip(work / (stroke / 2), *_FORCES)), 1)
