"""The accelerations with which traffic and the expert cruise, follow and stop."""

import math

from simgym.jit import kernel
from simgym.utils.arrays import Array

from .geometry import point_at
from .scene import Record

EAGERNESS, COMFORTABLE = 2.0, 1.8
"""The usual acceleration and braking."""
STANDSTILL_GAP, SHORT_OF_LINE = 3.0, 1.5


@kernel
def bend_speed(points: Array, lane: Record, user: Record) -> float:
    """It looks a second ahead, which is how far `cruise` lags."""
    here, ahead = point_at(points, lane, user.s), point_at(points, lane, user.s + user.speed)
    return float(min(here.speed, ahead.speed) + 0.0)


@kernel
def cruise(speed: float, wish: float, braking: float) -> float:
    return min(max(wish - speed, -braking), EAGERNESS) if wish > 0 else -braking


@kernel
def follow(speed: float, gap: float, leader_speed: float, headway: float) -> float:
    """The Intelligent Driver Model's term for the leader (Treiber and others, 2000)."""
    closing = speed - leader_speed
    moving = speed * (headway + closing / (2 * math.sqrt(EAGERNESS * COMFORTABLE)))
    wanted = (STANDSTILL_GAP + max(moving, 0.0)) / max(gap, 0.1)
    return EAGERNESS * (1.0 - wanted * wanted)


@kernel
def stop_within(speed: float, gap: float, braking: float) -> float:
    """Keeps to the speeds from which `braking` stops at the end of `gap`."""
    gap = max(gap, 0.02)
    allowed = math.sqrt(2 * braking * gap)
    if speed >= allowed:
        return -speed * speed / (2 * gap)
    return (allowed - speed) * (gap > 1.0) - braking * speed / allowed
