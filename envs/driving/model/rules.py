"""Lights, stop signs and the right of way, for traffic and the expert alike."""

import math

from simgym.jit import kernel

from .kinds import AMBULANCE, DARK, DRIVING, RED, STEERED, STOP_SIGN, YELLOW, codes
from .scene import DT, EGO, FAR, NONE, Record, Scene

GO, AT_LIGHT, AT_SIGN, GIVING_WAY = codes(4)
"""Why a road user is held at its gate."""
_FREE, _BY_EGO, _BY_TRAFFIC = codes(3)

STOPPED, STOP_ZONE = 0.5, 5.0
"""A stop is a speed under the first, within the second of the line."""
_FULL_STOP_SECONDS = 1.0
_FIRM, _HARDEST = 3.2, 7.5
"""The braking that drivers accept for a yellow light or to give way, and for a red light."""
_SIREN_SECONDS = 4.5
_PATIENCE = 30.0
"""After these seconds at a line, traffic edges out, which undoes a gridlock."""
_ALERT_SPEED = 6.0
"""Traffic with priority that is faster than this trusts the ego to keep out of its way."""


@kernel
def shown(scene: Scene, signal: int) -> int:
    """Return what a signal shows now. `NONE` is dark."""
    if signal == NONE:
        return int(DARK)
    return int(scene.colours[signal, min(scene.status.light_clock, scene.colours.shape[1] - 1)])


@kernel
def to_line(gate: Record, user: Record) -> float:
    """Return the metres from a road user's front to a gate's stop line."""
    return float(gate.at - user.s - user.half_length)


@kernel
def gate_after(scene: Scene, lane: Record, s: float) -> int:
    """Return the first gate of a lane that has not been left behind at `s`, or `NONE`."""
    gate = lane.gate
    while gate != NONE and scene.gates[gate].exit < s:
        gate = scene.gates[gate].next
    return int(gate)


@kernel
def time_to(distance: float, speed: float, top: float) -> float:
    """Return the seconds that `distance` takes, when speeding up to `top` at 2 m/s²."""
    reached = min(math.sqrt(speed * speed + 4 * max(distance, 0.0)), max(top, speed, 0.1))
    speeding_up = (reached * reached - speed * speed) / 4
    return (reached - speed) / 2 + (distance - speeding_up) / max(reached, 0.1)


@kernel
def claim_gates(scene: Scene) -> None:
    """Note at each gate who is in the junction, and how soon the next one comes."""
    gates = scene.gates
    for index in range(scene.status.gates):
        gates[index].arrival, gates[index].taken = FAR, _FREE
    for index in range(scene.status.users):
        user = scene.users[index]
        if user.gate == NONE or (user.mode != DRIVING and user.mode != STEERED):
            continue
        gate = gates[user.gate]
        gap = to_line(gate, user)
        if user.s > gate.exit:
            user.gate, user.waited = gate.next, 0.0
            continue
        if user.speed < STOPPED and -1.0 < gap < STOP_ZONE:
            user.waited += DT
        arrival = time_to(gap, user.speed, user.desired_speed)
        entering = gap < 0 or (user.speed**2 > 2 * _FIRM * gap and user.held == GO)
        if entering or (user.kind == AMBULANCE and arrival < _SIREN_SECONDS):
            gate.arrival = 0.0
            gate.taken = max(gate.taken, _BY_EGO if index == EGO else _BY_TRAFFIC)
        elif user.held == GO or (user.held == GIVING_WAY and user.speed > 1.0):
            # One who is stuck in a queue must not be waited for, or all may wait for each other.
            queued = user.leader_speed < 1.0 and user.gap < gap
            gate.arrival = gate.arrival if queued else min(gate.arrival, arrival)


@kernel
def hold(scene: Scene, user: Record) -> int:
    """Return why a road user must stop at its next gate, or `GO`."""
    if user.gate == NONE or user.kind == AMBULANCE:
        return int(GO)
    gate = scene.gates[user.gate]
    gap, colour = to_line(gate, user), shown(scene, gate.signal)
    if gap < 0:
        return int(GO)
    braking = user.speed**2 / (2 * gap + 1e-6)
    # One who is braking already keeps to the decision.
    willing = _FIRM + 1.5 * (user.acceleration < -1.5)
    if (colour == RED and braking < _HARDEST) or (colour == YELLOW and braking < willing):
        return int(AT_LIGHT)
    if colour == STOP_SIGN and user.waited < _FULL_STOP_SECONDS:
        return int(AT_SIGN)
    if braking > willing or not gate.conflicts:
        return int(GO)
    if user.leader_speed < 1.0 and gap < user.gap < gap + gate.exit - gate.at + user.half_length:
        return int(GIVING_WAY)  # it would stand in the junction
    if user.waited > _PATIENCE and user.mode == DRIVING:
        return int(GO)
    needed = 1.0 + time_to(gap + 0.8 * (gate.exit - gate.at), min(user.speed, 8.0), 7.0)
    for index in range(scene.status.gates):
        other = scene.gates[index]
        if gate.conflicts >> index & 1 and (
            other.taken == _BY_TRAFFIC
            or (other.taken == _BY_EGO and user.speed < _ALERT_SPEED)
            or (other.rank > gate.rank and other.arrival < needed)
        ):
            return int(GIVING_WAY)
    return int(GO)
