"""The ego: a bicycle model whose grip limits its braking and cornering."""

import math

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from .geometry import moved, pose_of, project
from .scene import EGO, NONE, Record, Scene

THROTTLE, BRAKE = 4.0, 8.0
"""The accelerations of the actions 1 and -1."""
TOP_SPEED, GRAVITY = 45.0, 9.81
DRY_GRIP, RAIN_GRIP = 0.9, 0.6
"""The most that the tyres give, as a share of gravity."""
LOCK, STEERING_RATE = 0.6, 1.2
LOCK_ACCELERATION = 10.0
AXLE = 0.6
"""From the centre to either axle, as a share of half the length."""


@kernel
def half_wheelbase(ego: Record) -> float:
    """Return the distance in metres from the centre to either axle."""
    return float(AXLE * ego.half_length)


@kernel
def lock(ego: Record) -> float:
    """Return the wheels' angle in radians at an action of 1.

    It narrows with speed, to a little beyond the grip.
    """
    return min(LOCK, LOCK_ACCELERATION * 2 * half_wheelbase(ego) / (ego.speed**2 + 1e-9))


@kernel
def steering_for(ego: Record, curvature: float) -> float:
    """Return the wheels' angle in radians that gives the rear axle a `curvature` in 1/m."""
    return math.atan(2 * half_wheelbase(ego) * curvature)


@kernel
def from_action(ego: Record, action: Array) -> tuple[float, float]:
    """Return the acceleration in m/s² and the wheels' angle in radians of an `action` [2]."""
    return action[0] * (THROTTLE if action[0] > 0 else BRAKE), action[1] * lock(ego)


@kernel
def to_action(ego: Record, acceleration: float, steering: float, action: Array) -> None:
    """Write into `action` [2] the inverse of `from_action`, clipped to [-1, 1]."""
    action[0] = clamp(acceleration / (THROTTLE if acceleration > 0 else BRAKE), -1.0, 1.0)
    action[1] = clamp(steering / lock(ego), -1.0, 1.0)


@kernel
def drive(
    status: Record, ego: Record, acceleration: float, steering: float, seconds: float
) -> None:
    """Move the ego on by `seconds`, which is a tick at most.

    What the tyres cannot give is taken from braking and cornering alike.
    """
    change = clamp(steering, -lock(ego), lock(ego)) - status.steering
    status.steering += clamp(change, -STEERING_RATE * seconds, STEERING_RATE * seconds)
    curvature = math.tan(status.steering + status.bias) / (2 * half_wheelbase(ego))
    acceleration = clamp(acceleration, -BRAKE, THROTTLE)
    demand = math.sqrt(acceleration**2 + (curvature * ego.speed**2) ** 2)
    share = min(1.0, status.grip * GRAVITY / (demand + 1e-9))
    speed = clamp(ego.speed + share * acceleration * seconds, 0.0, TOP_SPEED)

    # The rear axle goes where it points, and the centre swings out beside it.
    slip = share * curvature * half_wheelbase(ego)
    forward = 1.0 / math.sqrt(1.0 + slip * slip)
    distance = 0.5 * (ego.speed + speed) * seconds * forward
    turn = share * curvature * distance
    ego.x, ego.y, _, _ = moved(
        pose_of(ego), distance * (1.0 - 0.5 * slip * turn), distance * (slip + 0.5 * turn)
    )
    status.heading += turn
    ego.cos, ego.sin = math.cos(status.heading), math.sin(status.heading)
    ego.vx, ego.vy, _, _ = moved(
        (0.0, 0.0, ego.cos, ego.sin), speed * forward, speed * forward * slip
    )
    ego.speed, ego.acceleration = speed, (speed - ego.speed) / seconds


@kernel
def locate(scene: Scene) -> None:
    """Find the ego on its route, and on the lane that it is in."""
    status, ego, points = scene.status, scene.users[EGO], scene.points
    lane = scene.lanes[ego.lane]
    beside = lane.left if ego.d > 0 else lane.right
    if abs(ego.d) > 0.5 * lane.width and beside != NONE:
        ego.lane = beside
    ego.s, ego.d, _, _ = project(points, scene.lanes[ego.lane], ego.x, ego.y, ego.s)
    if ego.lane == status.route:
        status.progress = ego.s
    else:
        route = scene.lanes[status.route]
        status.progress = project(points, route, ego.x, ego.y, status.progress)[0]
