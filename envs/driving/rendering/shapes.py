"""A scene as the boxes that `simgym.camera` draws, for one view at a time.

Lamps and lines are never drawn narrower than a pixel, or they would flicker in and out of a small
image. A line that is widened so is also paler.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.camera import Shape, Shapes
from simgym.jit import kernel
from simgym.jit.spatial import Vec, add, put, scale, sub, vec
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.geometry import Pose, extents, moved, pose_of, seen_from
from ..model.optics import LIGHT_HEIGHT, SIGN_HEIGHT, visibility
from ..model.rules import shown
from ..model.scene import DT, Record, Scene, scene_of
from . import parts as p

_GROUND_RANGE, _DASH_RANGE, _RANGE = 110.0, 50.0, 130.0
_LEVELS = (0.0, 0.012, 0.012, 0.1)
"""The tops of what lies on the ground."""
_FLASH_TICKS = 3


class Boxes(NamedTuple):
    """`simgym.camera.Shapes` [views, boxes, ...], and how many each view has."""

    size: Array
    position: Array
    rotation: Array
    rgba: Array
    counts: Array

    @classmethod
    def empty(cls, views: int, boxes: int) -> Self:
        rotation = np.zeros((views, boxes, 3, 3))
        rotation[..., 2, 2] = 1
        size, position = np.zeros((2, views, boxes, 3))
        return cls(size, position, rotation, np.zeros((views, boxes, 4)), np.zeros(views, np.int64))

    def shapes(self, views: int) -> Shapes:
        """Return those of the first `views`."""
        most = self.counts[:views].max()
        size, position, rotation, rgba = (array[:views, :most] for array in self[:4])
        return Shapes(np.full(most, Shape.BOX), size, position, rotation, rgba)


class _View(NamedTuple):
    row: int
    eye: Pose
    spread: float
    """The tangent of half the field."""
    pixel: float
    """Its width at 1 m."""
    haze: float
    sky: Vec
    gain: float
    """What undoes the ambient light, for lamps."""


@kernel
def _depth(view: _View, pose: Pose, half_length: float, half_width: float) -> float:
    """How far ahead a box's centre is, or -1 if the box is out of the view."""
    ahead, left = seen_from(view.eye, pose[0], pose[1])
    deep, wide = extents(view.eye, pose, half_length, half_width)
    inside = abs(left) - wide < (ahead + deep) * view.spread and ahead + deep > 0
    return max(ahead, 0.0) if inside and ahead - deep < _RANGE else -1.0


@kernel
def _add(boxes: Boxes, view: _View, pose: Pose, z: float, half: Vec, rgb: Vec) -> None:
    row, at = view.row, boxes.counts[view.row]
    if at < boxes.size.shape[1]:
        boxes.counts[row] += 1
        put(boxes.size[row, at], 0, half)
        put(boxes.position[row, at], 0, (pose[0], pose[1], z))
        put(boxes.rgba[row, at], 0, rgb)
        rotation, boxes.rgba[row, at, 3] = boxes.rotation[row, at], 1.0
        rotation[0, 0] = rotation[1, 1] = pose[2]
        rotation[0, 1], rotation[1, 0] = -pose[3], pose[3]


@kernel
def _glow(view: _View, rgb: Vec, depth: float) -> Vec:
    """A lamp's colour. It shines three times as far through the dark and through fog."""
    haze = (depth * view.haze) ** 2
    wanted = scale(add(rgb, scale(view.sky, haze / 9)), (1.0 + haze) / (1.0 + haze / 9))
    return scale(sub(wanted, scale(view.sky, haze)), view.gain)


@kernel
def _add_scenery(boxes: Boxes, view: _View, scene: Scene) -> None:
    asphalt = scale(vec(p.PAINTS[k.ASPHALT], 0), 1.0 - 0.4 * scene.status.wet)
    for index in range(scene.status.blocks):
        block = scene.blocks[index]
        pose = pose_of(block)
        half_length, half_width = block.half_length + 0.0, block.half_width + 0.0
        depth, rgb = _depth(view, pose, half_length, half_width), vec(p.PAINTS[block.paint], 0)
        if depth < 0:
            continue
        if block.paint > k.KERB:
            half = half_length, half_width, (block.top - block.bottom) / 2 + 0.0
            tint = 0.3 * block.tone - 0.2, 0.15 * block.tone - 0.1, -0.1 * block.tone
            tint = scale(tint, 0.6 * (block.tone > 0))
            _add(boxes, view, pose, block.bottom + half[2], half, add(rgb, tint))
        elif block.paint == k.ASPHALT:
            if depth - half_length < _GROUND_RANGE:
                _add(boxes, view, pose, -0.01, (half_length, half_width, 0.01), asphalt)
        elif depth - half_length < _DASH_RANGE + 15.0 * (half_length > 2.0):
            wide = max(half_width, 0.5 * view.pixel * depth)
            rgb = add(asphalt, scale(sub(rgb, asphalt), math.sqrt(half_width / wide)))
            half = half_length, wide, _LEVELS[block.paint] / 2
            _add(boxes, view, pose, half[2], half, rgb)


@kernel
def _add_signals(boxes: Boxes, view: _View, scene: Scene) -> None:
    for index in range(scene.status.signals):
        pose, colour = pose_of(scene.signals[index]), shown(scene, index)
        depth = _depth(view, pose, 1.0, 1.0)
        ahead, left = seen_from(pose, view.eye[0], view.eye[1])
        if not 0 <= depth < 90.0:
            continue
        faces, rgb = abs(left) < 3.0 - 0.5 * ahead and ahead < 0, vec(p.LAMPS[colour], 0)
        face = moved(pose, -0.2, 0.0)
        if colour == k.STOP_SIGN:
            r, z = max(0.5, 1.2 * view.pixel * depth), SIGN_HEIGHT
            _add(boxes, view, pose, z / 2, (0.06, 0.06, z / 2), p.POLE)
            rgb = _glow(view, rgb, depth) if faces else p.POLE
            _add(boxes, view, face, z, (0.02, r, 0.6 * r), rgb)
            _add(boxes, view, face, z, (0.02, 0.6 * r, r), rgb)
            white = _glow(view, (1.0, 1.0, 1.0), depth)
            for letter in range(4 if faces and depth < 20.0 else 0):
                place = moved(face, 0.0, (letter - 1.5) * 0.4 * r)
                _add(boxes, view, place, z, (0.03, 0.13 * r, 0.22 * r), white)
        else:
            r, z = max(0.25, 1.05 * view.pixel * depth), LIGHT_HEIGHT
            _add(boxes, view, pose, z, (0.15, 1.4 * r, 2.6 * r), (0.05, 0.05, 0.06))
            if faces and colour != k.DARK:
                z += 1.3 * r * (colour - k.YELLOW)
                _add(boxes, view, face, z, (0.03, r, r), _glow(view, rgb, depth))


@kernel
def _is_lit(status: Record, user: Record, when: float, left: bool, tick: int) -> bool:
    driven = user.mode == k.DRIVING or user.mode == k.REPLAYED or user.mode == k.STEERED
    if when == p.BY_NIGHT:
        return bool(driven and (status.daylight < 0.5 or status.fog > 0))
    if when == p.BRAKING:
        return bool(driven and (user.acceleration < -1.0 or user.speed < 0.1))
    if when == p.SIGNALLING:
        halts = user.mode == k.PARKED and k.TRUCK <= user.kind <= k.BUS
        drift = (user.aim - user.d) * (user.mode == k.DRIVING)
        return bool(halts or (abs(drift) > 0.5 and (drift > 0) == left))
    return (tick // _FLASH_TICKS % 2 == 0) == bool(when == p.FLASH)


@kernel
def _add_users(boxes: Boxes, view: _View, scene: Scene, first: int, ago: float) -> None:
    status, tick = scene.status, scene.status.tick - round(ago / DT)
    for index in range(first, status.users):
        user = scene.users[index]
        pose = user.x - user.vx * ago, user.y - user.vy * ago, user.cos, user.sin
        depth = _depth(view, pose, user.half_length, user.half_width)
        if depth < 0 or user.mode == k.ABSENT:
            continue
        own = vec(p.LIVERIES[int(user.tone * len(p.LIVERIES))], 0)
        towards = seen_from(pose, view.eye[0], view.eye[1])[0]
        for number in range(p.FIRST_PART[user.kind], p.FIRST_PART[user.kind + 1]):
            part = p.PARTS[number]
            half = part[3] * user.half_length, part[4] * user.half_width, part[5] * user.height
            rgb, least = own if part[6] < 0 else vec(part, 6), 0.5 * view.pixel * depth
            if part[9] != p.ALWAYS:
                hidden = part[9] < p.FLASH and part[0] * towards < 0
                if hidden or not _is_lit(status, user, part[9], part[1] > 0, tick):
                    continue
                rgb = _glow(view, rgb, depth)
                least *= 2.0 if part[9] == p.FLASH or part[9] == p.OTHER_FLASH else 1.0
            elif user.kind >= k.CYCLIST and status.daylight < 0.5 and not status.fog:
                rgb = _glow(view, scale(rgb, 0.8), depth)  # the headlights pick them out
            if part[9] != p.ALWAYS or user.kind >= k.MOTORCYCLE:
                half = max(half[0], least * (part[9] != p.BRAKING)), max(half[1], least), half[2]
                half = half[0], half[1], max(half[2], least * (part[9] != p.ALWAYS))
            if depth < part[10]:
                place = moved(pose, part[0] * user.half_length, part[1] * user.half_width)
                _add(boxes, view, place, part[2] * user.height, half, rgb)


@kernel
def light(scenes: Scene, ids: Array, rows: Array) -> None:
    """Write each env's ambient and diffuse light, visibility and sky colour."""
    for number in range(len(ids)):
        status, row = scenes.status[ids[number]], rows[number]
        day, overcast = status.daylight, min(1.0, status.rain + 100 * status.fog)
        row[0], row[1] = 0.6 + 0.18 * day, 0.4 * day * (1 - 0.8 * overcast)
        row[2] = visibility(status)
        dusk = 4 * day * (1 - day) * (1 - overcast)
        clear = 0.58 + 0.5 * dusk, 0.76 + 0.05 * dusk, 0.96 - 0.15 * dusk
        grey = 0.78 - 0.25 * status.rain
        sky = add(scale(clear, 1 - overcast), scale((grey, grey + 0.01, grey + 0.04), overcast))
        glare = 0.14 * min(1.0, 100 * status.fog)
        night = 0.02 + glare, 0.025 + glare, 0.06 + glare
        put(row, 3, add(scale(sky, day), scale(night, 1 - day)))


@kernel
def fill(
    scenes: Scene, envs: Array, eyes: Array, lights: Array, lens: Vec, first: int, boxes: Boxes
) -> None:
    """Fill `boxes` for each view `n`, which is of `envs[n]` from the pose `eyes[n]`.

    `lens` holds the tangent of half the field, a pixel's width at 1 m, and how many seconds ago the
    scene is shown, with everyone at their present velocity. Users are drawn from the index `first`.
    """
    for row in range(len(envs)):
        scene = scene_of(scenes, envs[row])
        eye = eyes[row, 0], eyes[row, 1], eyes[row, 2], eyes[row, 3]
        haze, sky = 1.0 / lights[row, 2], vec(lights[row], 3)
        view = _View(row, eye, lens[0], lens[1], haze, sky, 1.25 / lights[row, 0])
        boxes.counts[row] = 0
        _add(boxes, view, eye, -0.53, (2000.0, 2000.0, 0.5), p.GRASS)
        _add_users(boxes, view, scene, first, lens[2])
        _add_signals(boxes, view, scene)
        _add_scenery(boxes, view, scene)
    most = 0
    for row in range(len(envs)):
        most = max(most, boxes.counts[row])
    for row in range(len(envs)):
        boxes.rgba[row, boxes.counts[row] : most, 3] = 0.0
