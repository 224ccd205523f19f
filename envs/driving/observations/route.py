"""The part `route`: what a navigation system with a lane-level map tells of the way ahead."""

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from ..model.geometry import point_at, pose_at, pose_of, seen_from
from ..model.kinds import STOP_SIGN
from ..model.rules import shown, to_line
from ..model.scene import EGO, NONE, SPACING, Record, Scene

AHEAD = (0.0, 4.0, 8.0, 12.0, 17.0, 23.0, 30.0, 40.0, 55.0, 80.0, 120.0)
"""The metres along the route at which it gives a point."""
NOISE = {f"{axis}_{ahead:g}": 1.0 for ahead in AHEAD for axis in "xy"} | {"line": 5.0, "minor": 0.0}
_LINE_RANGE, _IN_LANE, _REACH = 80.0, 1.9, 4


@kernel
def _to_middle(points: Array, lane: Record, s: float) -> float:
    """A recording's route is a logged path, which must not give away where in its lane the driver
    went. This is the offset from there to the lane's middle."""
    total = 0.0
    for step in range(-_REACH, _REACH + 1):
        offset = point_at(points, lane, s + step * SPACING).offset
        total -= offset * (abs(offset) < _IN_LANE)
    return total / (2 * _REACH + 1)


@kernel
def sense_route(scene: Scene, bound: float, row: Array) -> None:
    """Write the values that `NOISE` names, none of them beyond `bound`."""
    status, ego, lane = scene.status, scene.users[EGO], scene.lanes[scene.status.route]
    for number, ahead in enumerate(AHEAD):
        s = status.progress + ahead
        x, y, _, _ = pose_at(scene.points, lane, s, _to_middle(scene.points, lane, s))
        x, y = seen_from(pose_of(ego), x, y)
        row[2 * number], row[2 * number + 1] = clamp(x, -bound, bound), clamp(y, -bound, bound)
    row[-2] = _LINE_RANGE
    if ego.gate != NONE and to_line(scene.gates[ego.gate], ego) < _LINE_RANGE:
        gate = scene.gates[ego.gate]
        row[-2] = max(to_line(gate, ego), -_LINE_RANGE)
        row[-1] = gate.minor or shown(scene, gate.signal) == STOP_SIGN
