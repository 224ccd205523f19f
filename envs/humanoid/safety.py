"""The metrics that an owner checks before a policy goes onto a robot."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import Vec, add, cross, dot, inverse, put, quat, rotate, scale, sub, vec
from simgym.utils.arrays import Array

from .model.motors import Motors, demand
from .model.robot import Robot
from .motions.clip import FPS
from .sim.heading import to_frame
from .sim.state import RobotArrays
from .sim.tracking import Frame

SAFETY_METRICS = (
    *("torque_limit_share", "peak_speed_share", "action_jitter_rad", "peak_impact_weights"),
    *("fell", "drifted"),
)
AT_LIMIT, PEAK_SPEED, JITTER, PEAK_IMPACT, FELL, DRIFTED, STEPS, RISING, IMPACT = range(9)
"""The columns of `Watch.totals`. The last two hold the centre of mass's vertical velocity, and the
last step's force on the ground."""
GRAVITY = 9.81
_DROP, _TILT, _OVERREACH = 0.2, math.radians(40), 0.4
"""A robot is falling if its pelvis is this far under the reference's or this much more tilted, or
if its capture point is this far from where the reference has it over the feet. Lengths are metres
at the G1's size."""
PENDULUM_SECONDS = 0.27
"""The square root of a standing G1's height over gravity."""


class Watch(NamedTuple):
    """What the safety metrics are made from."""

    motors: Motors
    action_radians: Array
    mass_shares: Array
    mass_centres: Array
    twists: Array
    """[links, 6]: scratch for the links' linear and angular velocities in the pelvis frame."""
    totals: Array
    """[envs, 9]: each episode's sums and peaks so far."""

    @classmethod
    def of(cls, robot: Robot, action_radians: Array, count: int) -> Self:
        """Allocate the arrays for `count` envs."""
        scratch = np.zeros((len(robot.link_names), 6)), np.zeros((count, IMPACT + 1))
        return cls(robot.motors, action_radians, *robot.link_masses(), *scratch)


@kernel
def count_limits(watch: Watch, live: Array, qpos: Array, qvel: Array, ctrl: Array) -> None:
    """Count half a step for the envs of the mask `live` that ask a motor for more than it has. It
    is called at both ends of a step."""
    for env in range(len(live)):
        most = 0.0
        for j in range(ctrl.shape[1]):
            offset = ctrl[env, j] - qpos[env, 7 + j]
            most = max(most, demand(watch.motors, j, offset, qvel[env, 6 + j]))
        watch.totals[env, AT_LIMIT] += 0.5 * (live[env] and most >= 1)


@kernel
def _rising_speed(watch: Watch, robot: RobotArrays, own: Frame) -> float:
    """Return the vertical velocity of the centre of mass, in m/s."""
    (parent, mount), twists, poses = robot.tree, watch.twists, own.links
    put(twists[0], 0, (0.0, 0.0, 0.0))
    put(twists[0], 3, vec(own.qvel, 3))
    total = (0.0, 0.0, 0.0)
    for link in range(len(parent)):
        place, turn, twist = vec(poses[link], 0), quat(poses[link], 3), twists[link]
        if link:
            spin = scale(rotate(turn, vec(mount[link], 3)), own.qvel[5 + link])
            put(twist, 0, add(vec(twists[parent[link]], 0), cross(place, spin)))
            put(twist, 3, add(vec(twists[parent[link]], 3), spin))
        centre = add(place, rotate(turn, vec(watch.mass_centres[link], 0)))
        velocity = add(vec(twist, 0), cross(vec(twist, 3), centre))
        total = add(total, scale(velocity, watch.mass_shares[link]))
    return float(own.qvel[2] + rotate(quat(own.qpos, 3), total)[2])


@kernel
def _capture_point(frame: Frame, feet: Array, size: float) -> Vec:
    """Return where the body would come to rest, from between the feet and in the heading frame."""
    middle = scale(add(vec(frame.links[feet[0]], 0), vec(frame.links[feet[1]], 0)), 0.5)
    ahead = scale(vec(frame.qvel, 0), PENDULUM_SECONDS * math.sqrt(size))
    x, y, _ = sub(ahead, rotate(quat(frame.qpos, 3), middle))
    return to_frame(frame.heading, (x, y, 0.0))


@kernel
def _is_falling(robot: RobotArrays, own: Frame, goal: Frame) -> bool:
    """An episode ends before the robot lands, often by `travel`, so the fall must be foreseen."""
    up, size = (0.0, 0.0, 1.0), robot.size
    upright = dot(rotate(inverse(quat(own.qpos, 3)), up), rotate(inverse(quat(goal.qpos, 3)), up))
    gap = sub(_capture_point(own, robot.feet, size), _capture_point(goal, robot.feet, size))
    is_low, is_far = (
        goal.qpos[2] - own.qpos[2] > _DROP * size,
        dot(gap, gap) > (_OVERREACH * size) ** 2,
    )
    return bool(is_low or is_far or upright < math.cos(_TILT))


@kernel
def watch_step(
    watch: Watch,
    robot: RobotArrays,
    env: int,
    own: Frame,
    goal: Frame,
    actions: tuple[Array, Array],
    failed: bool,
) -> None:
    """Add a step to an env's totals. `actions` are this step's and the one before."""
    totals, (action, last) = watch.totals[env], actions
    fastest = change = 0.0
    for j in range(len(action)):
        fastest = max(fastest, abs(own.qvel[6 + j]) / watch.motors.max_speed[j])
        change += abs(action[j] - last[j]) * watch.action_radians[j]
    rising = _rising_speed(watch, robot, own)
    if totals[STEPS]:
        totals[JITTER] += change / len(action)
        totals[IMPACT] = 1 + (rising - totals[RISING]) * FPS / GRAVITY
    totals[PEAK_SPEED] = max(totals[PEAK_SPEED], fastest)
    totals[PEAK_IMPACT] = max(totals[PEAK_IMPACT], totals[IMPACT])
    totals[STEPS], totals[RISING] = totals[STEPS] + 1, rising
    if failed:
        falling = _is_falling(robot, own, goal)
        totals[FELL], totals[DRIFTED] = falling, not falling


@kernel
def report_safety(totals: Array, out: Array) -> None:
    """Fill `out` with an episode's `SAFETY_METRICS`."""
    out[AT_LIMIT] = totals[AT_LIMIT] / max(totals[STEPS], 1.0)
    out[JITTER] = totals[JITTER] / max(totals[STEPS] - 1, 1.0)
    for metric in (PEAK_SPEED, PEAK_IMPACT, FELL, DRIFTED):
        out[metric] = totals[metric]
