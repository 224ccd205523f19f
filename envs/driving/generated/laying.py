"""Laying lanes, road edges and scenery along a spine, which is a road's centre line."""

import math

from simgym.jit import kernel

from ..model import kinds as k
from ..model.geometry import Pose, moved, point_at, pose_at, set_pose, turned
from ..model.routes import profile
from ..model.scene import FAR, NONE, SPACING, Record, Scene
from ..model.spawning import bernoulli, uniform

_SAG = 0.07
"""How far a straight piece may stray from the curve that it stands for."""


@kernel
def begin_lane(scene: Scene, width: float) -> Record:
    """Add and return a lane with no points yet."""
    status = scene.status
    lane, status.lanes = scene.lanes[status.lanes], status.lanes + 1
    lane.first, lane.count, lane.width, lane.oncoming = status.points, 0, width, False
    lane.left = lane.right = lane.gate = NONE
    lane.end = FAR
    return lane


@kernel
def finish_lane(scene: Scene, lane: Record) -> None:
    """Take a lane's points into use, and work out their curvatures and speeds."""
    scene.status.points += lane.count
    profile(scene.points[lane.first : lane.first + lane.count])


@kernel
def _add_point(scene: Scene, lane: Record, pose: Pose) -> None:
    point, lane.count = scene.points[lane.first + lane.count], lane.count + 1
    set_pose(point, pose)
    point.offset = 0.0


@kernel
def along_arc(pose: Pose, length: float, curvature: float) -> Pose:
    """Return the pose at the end of an arc of `length` metres and `curvature` in 1/m."""
    half = 0.5 * length * curvature
    chord = length * math.sin(half) / half if half else length
    return turned(moved(turned(pose, half), chord, 0.0), half)


@kernel
def lay_arc(
    scene: Scene, lane: Record, pose: Pose, length: float, curvature: float, skip: float
) -> float:
    """Add points from `skip` along an arc. Return how far beyond its end the next one is due."""
    here = along_arc(pose, skip, curvature)
    ahead, left, cos, sin = along_arc((0.0, 0.0, 1.0, 0.0), SPACING, curvature)
    while skip < length:
        _add_point(scene, lane, here)
        x, y, along, across = moved(here, ahead, left)
        here = x, y, along * cos - across * sin, across * cos + along * sin
        skip += SPACING
    return skip - length


@kernel
def beside(scene: Scene, spine: Record, s: float, d: float, way: float) -> Pose:
    """Return a pose that faces along the spine if `way` is 1, or back if it is -1, and is `d` to
    its left."""
    x, y, cos, sin = pose_at(scene.points, spine, s, way * d)
    return x, y, way * cos, way * sin


@kernel
def lay_beside(
    scene: Scene, lane: Record, spine: Record, start: float, end: float, d: float
) -> float:
    """Add points beside a spine, in either direction. Return as `lay_arc` does."""
    s, way = start, math.copysign(1.0, end - start)
    while way * (end - s) > 0:
        _add_point(scene, lane, beside(scene, spine, s, d, way))
        s += way * SPACING / (1.0 - way * d * point_at(scene.points, spine, s + way).curvature)
    return way * (s - end)


@kernel
def add_block(
    scene: Scene, paint: int, pose: Pose, half_length: float, half_width: float
) -> Record:
    """Add and return a flat block of scenery. In a full scene it replaces the last one."""
    block = scene.blocks[scene.status.blocks]
    scene.status.blocks = min(scene.status.blocks + 1, len(scene.blocks) - 1)
    set_pose(block, pose)
    block.half_length, block.half_width, block.paint = half_length, half_width, paint
    block.bottom = block.top = block.tone = 0.0
    return block


@kernel
def add_strip(scene: Scene, paint: int, a: Pose, b: Pose, half_width: float) -> None:
    """Paint a strip from one point to another. A kerb is also an edge of the road."""
    length = math.sqrt((b[0] - a[0]) ** 2 + (b[1] - a[1]) ** 2)
    pose = (a[0] + b[0]) / 2, (a[1] + b[1]) / 2, (b[0] - a[0]) / length, (b[1] - a[1]) / length
    # Wide strips overlap, or the outside of a bend would show gaps.
    add_block(scene, paint, pose, length / 2 + 0.08 * half_width, half_width)
    if paint == k.KERB:
        edge, scene.status.edges = scene.edges[scene.status.edges], scene.status.edges + 1
        set_pose(edge, pose)
        edge.half_length = length / 2


@kernel
def paint_along(
    scene: Scene, paint: int, spine: Record, span: tuple[float, float], d: float, half_width: float
) -> None:
    """Paint a line beside a spine, in pieces that are shorter in bends.

    A half width of 0 makes it dashed.
    """
    s, end = span
    while s < end - 0.1:
        bend = 1e-4
        for ahead in (1.0, 10.0, 20.0):
            bend = max(bend, abs(point_at(scene.points, spine, s + ahead).curvature))
        length = min(math.sqrt(8 * _SAG / bend), 24.0) if half_width else k.DASH
        a = pose_at(scene.points, spine, s, d)
        b = pose_at(scene.points, spine, min(s + length, end), d)
        add_strip(scene, paint, a, b, half_width or k.LINE_HALF_WIDTH)
        s += length if half_width else k.DASH_PERIOD


@kernel
def mark_road(
    scene: Scene, spine: Record, span: tuple[float, float], lanes: tuple[int, int], verge: float
) -> None:
    """Paint the kerbs and lines of a road with `lanes` to the spine's right and left.

    `verge` is the paved width beyond the lanes on the right.
    """
    right, left = lanes
    for line in range(-right, left + 1):
        d, paint, half_width = line * spine.width, k.WHITE_LINE, 0.0
        if line == -right or line == left:
            d, paint, half_width = d + (0.5 if line == left else -verge), k.KERB, 0.15
        elif line == 0:
            paint, half_width = k.YELLOW_LINE, 0.0 if scene.status.passing else k.LINE_HALF_WIDTH
        paint_along(scene, paint, spine, span, d, half_width)


@kernel
def line_with_scenery(
    scene: Scene, spine: Record, span: tuple[float, float], d: float, town: bool
) -> None:
    """Add houses or trees beyond the offset `d`."""
    status, (s, end) = scene.status, span
    while s < end:
        house = town and bernoulli(status, 0.75)
        half = uniform(status, 4.0, 8.0) if house else uniform(status, 1.2, 2.2)
        away = d + math.copysign(uniform(status, 4.0, 9.0) + half, d)
        pose = pose_at(scene.points, spine, s + half, away)
        block = add_block(scene, k.BUILDING if house else k.LEAVES, pose, half, half)
        block.bottom, block.top = 0.0 if house else 2.2, uniform(status, 5.0, 7.0 + half)
        block.tone = uniform(status, 0.0, 1.0)
        if not house:
            add_block(scene, k.TRUNK, pose, 0.25, 0.25).top = 2.2
        s += 2 * half + uniform(status, 8.0, 30.0)
