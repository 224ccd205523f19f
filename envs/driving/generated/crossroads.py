"""The map of a junction of two roads.

Traffic on arm 0 heads along x. Arms 1, 2 and 3 follow anticlockwise, so arm 1 comes from arm 0's
right. Each arm has four lanes through the junction, with a gate each.
"""

import math

from simgym.jit import kernel

from ..model import kinds as k
from ..model.geometry import (
    Pose,
    moved,
    rotated_into,
    seen_from,
    set_pose,
    ways_meet,
)
from ..model.optics import LIGHT_HEIGHT
from ..model.scene import NONE, SPACING, Scene
from ..model.spawning import bernoulli, uniform
from . import laying

ARM, _STRAIGHT = 130.0, 35.0
"""From the centre to a road's ends, and to where it begins to bend."""
TURNING_LEFT, INNER, OUTER, TURNING_RIGHT = k.codes(4)
ARMS, WAYS, _SPINES = 4, 4, 2
_VERGE, _TOO_CLOSE = 0.5, 2.9

Pair = tuple[int, int]


@kernel
def lane_of(arm: int, way: int) -> int:
    """Return the index of the lane that takes `way` through the junction from `arm`."""
    return _SPINES + WAYS * arm + way


@kernel
def _lay_spine(scene: Scene, heading: float, width: float) -> None:
    status, spine = scene.status, laying.begin_lane(scene, width)
    bends = uniform(status, -1.0, 1.0) / 220, 0.0, uniform(status, -1.0, 1.0) / 220
    lengths = ARM - _STRAIGHT, 2 * _STRAIGHT, ARM - _STRAIGHT + SPACING
    pose = moved((0.0, 0.0, math.cos(heading), math.sin(heading)), -_STRAIGHT, 0.0)
    pose, skip = laying.along_arc(pose, -lengths[0], bends[0]), 0.0
    for piece in range(3):
        skip = laying.lay_arc(scene, spine, pose, lengths[piece], bends[piece], skip)
        pose = laying.along_arc(pose, lengths[piece], bends[piece])
    laying.finish_lane(scene, spine)


@kernel
def _on_arm(scene: Scene, arm: int, past_centre: float, d: float) -> Pose:
    way = 1.0 if arm % ARMS < 2 else -1.0
    return laying.beside(scene, scene.lanes[arm % 2], ARM + way * past_centre, d, way)


@kernel
def _fillet(a: Pose, b: Pose) -> tuple[float, float, float, float]:
    """The straight, the arc and the straight that lead from `a` to `b`, and the arc's curvature."""
    (ahead, left), (cos, sin) = seen_from(a, b[0], b[1]), rotated_into(a, b[2], b[3])
    if abs(sin) < 0.01:
        return ahead, 0.0, 0.0, 0.0
    first, second, angle = ahead - left * cos / sin, left / sin, math.atan2(sin, cos)
    leg = min(first, second)
    radius = leg / math.tan(abs(angle) / 2)
    return first - leg, radius * abs(angle), second - leg, math.copysign(1 / radius, angle)


@kernel
def _lay_way(scene: Scene, arm: int, way: int, lanes: Pair, mouths: tuple[float, float]) -> None:
    width = scene.lanes[0].width
    onto = (arm + (1 if way == TURNING_LEFT else 3 if way == TURNING_RIGHT else 0)) % ARMS
    d_in = -width * (lanes[arm % 2] - 0.5 if way >= OUTER else 0.5)
    d_out = -width * (lanes[onto % 2] - 0.5 if way >= OUTER else 0.5)
    way_in, way_out = 1.0 if arm < 2 else -1.0, 1.0 if onto < 2 else -1.0
    lane, mouth = laying.begin_lane(scene, width), ARM - way_in * mouths[arm % 2]
    skip = laying.lay_beside(scene, lane, scene.lanes[arm % 2], ARM - way_in * ARM, mouth, d_in)

    lane.gate = WAYS * arm + way
    gate = scene.gates[lane.gate]
    gate.at, gate.next, gate.signal, gate.conflicts = lane.count * SPACING - skip, NONE, NONE, 0
    pose = _on_arm(scene, arm, -mouths[arm % 2], d_in)
    pieces = _fillet(pose, _on_arm(scene, onto, mouths[onto % 2], d_out))
    gate.exit = gate.at + pieces[0] + pieces[1] + pieces[2]
    for piece in range(3):
        curvature = pieces[3] if piece == 1 else 0.0
        skip = laying.lay_arc(scene, lane, pose, pieces[piece], curvature, skip)
        pose = laying.along_arc(pose, pieces[piece], curvature)
    start = ARM + way_out * (mouths[onto % 2] + skip)
    laying.lay_beside(scene, lane, scene.lanes[onto % 2], start, ARM + way_out * ARM, d_out)
    laying.finish_lane(scene, lane)


@kernel
def _dress_arm(scene: Scene, arm: int, lanes: Pair, mouths: tuple[float, float]) -> None:
    """Its lines and houses, and the kerb round the corner to its right."""
    spine, own, onto = scene.lanes[arm % 2], lanes[arm % 2], (arm + 3) % ARMS
    half, mouth = own * spine.width + _VERGE, mouths[arm % 2]
    span = (0.0, ARM - mouth) if arm < 2 else (ARM + mouth, 2 * ARM)
    laying.mark_road(scene, spine, span, (own, own), _VERGE)
    if arm < 2:
        laying.paint_along(scene, k.ASPHALT, spine, (0.0, 2 * ARM), 0.0, half)
    # The corners on the ego's side stay open, so that it sees the traffic that it must yield to.
    if arm == 2:
        for d in (half, -half):
            laying.line_with_scenery(scene, spine, (span[0] + 8.0, span[1]), d, True)
    elif arm % 2:
        far_side = (span[0] + 25.0 * (arm == 3), span[1] - 40.0 * (arm == 1))
        laying.line_with_scenery(scene, spine, far_side, -half, True)

    pose = _on_arm(scene, arm, -mouth, -half)
    end = _on_arm(scene, onto, mouths[onto % 2], -lanes[onto % 2] * spine.width - _VERGE)
    before, arc, after, curvature = _fillet(pose, end)
    for piece in range(6):
        length = before if piece == 0 else after if piece == 5 else arc / 4
        onward = laying.along_arc(pose, length, curvature * (0 < piece < 5))
        if length > 0.05:
            laying.add_strip(scene, k.KERB, pose, onward, 0.15)
            laying.add_strip(scene, k.ASPHALT, moved(pose, 0.0, 1.9), moved(onward, 0.0, 1.9), 1.9)
        pose = onward


@kernel
def _add_signal(scene: Scene, arm: int, lanes: Pair, mouth: float, lights: bool) -> None:
    """A stop line, with a light beyond the junction or a sign beside the line."""
    status, half = scene.status, lanes[arm % 2] * scene.lanes[0].width
    laying.add_block(scene, k.WHITE_LINE, _on_arm(scene, arm, -mouth, -half / 2), 0.3, half / 2)
    place = (mouth, -half / 2) if lights else (1.0 - mouth, -half - 1.4)
    set_pose(scene.signals[status.signals], _on_arm(scene, arm, place[0], place[1]))
    if lights:
        reach, top = half / 4 + 0.8, LIGHT_HEIGHT + 0.4
        boom = _on_arm(scene, arm, mouth + 0.3, -half / 2 - reach)
        laying.add_block(scene, k.MAST, moved(boom, 0.0, -reach), 0.1, 0.1).top = top
        block = laying.add_block(scene, k.MAST, boom, 0.07, reach)
        block.bottom, block.top = top - 0.14, top
    scene.colours[status.signals, :] = k.RED if lights else k.STOP_SIGN
    scene.gates["signal"][WAYS * arm : WAYS * (arm + 1)] = status.signals
    status.signals += 1


@kernel
def lay_junction(scene: Scene, wide: bool, lights: bool, minor: int) -> Pair:
    """Lay out a junction, and return each road's lanes a side.

    The road `minor`, 0 or 1, has no priority, and has stop signs unless there are lights. With
    lights, signal `n` is arm `n`'s.
    """
    status = scene.status
    width, angle = uniform(status, 3.3, 3.8), math.radians(uniform(status, 76.0, 104.0))
    lanes = (
        1 + (wide or (bernoulli(status, 0.35) and (lights or minor == 1))),
        1 + (wide or (bernoulli(status, 0.35) and (lights or minor == 0))),
    )
    for heading in (0.0, angle):
        _lay_spine(scene, heading, width)
    corner, skew = uniform(status, 5.5, 7.5), abs(math.cos(angle))
    mouths = (
        corner + width * (lanes[1] + lanes[0] * skew) / math.sin(angle),
        corner + width * (lanes[0] + lanes[1] * skew) / math.sin(angle),
    )
    status.gates = ARMS * WAYS
    for arm in range(ARMS):
        for way in range(WAYS):
            _lay_way(scene, arm, way, lanes, mouths)
            priority = 2 * (arm % 2 != minor) + (way != TURNING_LEFT)
            gate = scene.gates[WAYS * arm + way]
            gate.rank = ARMS * priority + arm
            gate.minor = way == TURNING_LEFT or (arm % 2 == minor and not lights)
        _dress_arm(scene, arm, lanes, mouths)
        if lights or arm % 2 == minor:
            _add_signal(scene, arm, lanes, mouths[arm % 2], lights)
    for a in range(status.gates):
        for b in range(a // WAYS * WAYS):
            own, other = scene.lanes[_SPINES + a], scene.lanes[_SPINES + b]
            if ways_meet(scene.points, own, scene.gates[a], other, scene.gates[b], _TOO_CLOSE):
                scene.gates[a].conflicts |= 1 << b
                scene.gates[b].conflicts |= 1 << a
    return lanes
