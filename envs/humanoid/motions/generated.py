"""Built-in motions, generated from footstep plans and arm curves, so nothing is downloaded.

Lengths and speeds are given for the G1, and scale with the robot.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from ..model.robot import Robot
from .clip import FPS, Clip
from .retargeting.retarget import solve_pose
from .signals import smooth, smoothstep
from .targets import Targets, transform, unit

SECONDS, FIRST_STEP_SECONDS = 6.0, 0.5
_TIME = np.arange(round(SECONDS * FPS) + 1) / FPS
_SIDE = np.array([1.0, -1.0])
GRAVITY = 9.81
_STANCE_WIDTH = 0.85
"""The feet's distance apart, as a share of the hips'."""
_SWING_SHARE = 0.8
"""The part of a step in which one foot is in the air."""


def _rotations(yaw: Array, pitch: Array | float = 0.0) -> Array:
    angles = np.stack(np.broadcast_arrays(yaw, pitch), axis=-1)
    matrices: Array = Rotation.from_euler("ZY", angles.reshape(-1, 2)).as_matrix()
    return matrices.reshape(*angles.shape[:-1], 3, 3)


def _arms(torso: Array, swing: Array, bend: Array | float, splay: float = 0.22) -> Array:
    """Return the directions of arms that swing forward by `swing` [frames, side] and bend at the
    elbow by `bend`, in radians."""
    pitch = np.stack(np.broadcast_arrays(swing, swing + bend, swing + bend), axis=-1)
    outward = np.broadcast_to(splay * _SIDE[:, None] * [1, 0.6, 0.6], pitch.shape)
    local = unit(np.stack([np.sin(pitch), outward, -np.cos(pitch)], axis=-1))
    return transform(torso[:, None, None], local)


def _ankle_height(robot: Robot) -> float:
    return robot.sole_radius - float(robot.sole_points[0, 0, 2])


def _pelvis_height(robot: Robot, leg_extension: float) -> float:
    return _ankle_height(robot) + leg_extension * robot.leg_length - float(robot.hip_points[0, 2])


def _pulses(start: float, period: float, count: int) -> Array:
    """Return `count` smooth rises from 0 to 1 and back."""
    phase = np.clip((_TIME - start) / period, 0, count)
    return np.asarray(np.sin(np.pi * phase) ** 2)


def _stand(robot: Robot) -> Targets:
    still = np.zeros((len(_TIME), 2))
    upright = _rotations(still[:, 0])
    feet = robot.hip_points * [0, 1, 0] + [-0.015 * robot.size, 0, _ankle_height(robot)]
    root = [0 - robot.hip_points[0, 0], 0, _pelvis_height(robot, 0.975)]
    return Targets(
        pelvis_position=np.tile(root, (len(_TIME), 1)),
        pelvis_rotation=upright,
        torso_rotation=upright,
        foot_position=np.tile(feet, (len(_TIME), 1, 1)),
        foot_rotation=_rotations(still),
        arm_directions=_arms(upright, still - 0.1, 0.55),
    )


def plan_gait(
    robot: Robot,
    forward: float = 0.0,
    left: float = 0.0,
    yaw_rate: float = 0.0,
    step_seconds: float = 0.45,
    lift: float = 0.06,
    arm_swing: float = 0.3,
) -> Targets:
    """Step off from standing at a velocity in m/s and rad/s, and come to a stand again."""
    # As a pendulum's, a longer leg's swing takes longer, by the square root of its length.
    start, size, slower = FIRST_STEP_SECONDS, robot.size, robot.size**0.5
    forward, left, step_seconds = forward * slower, left * slower, step_seconds * slower
    steps = int((SECONDS - 2 * start) / step_seconds)
    end = start + steps * step_seconds
    pace = smoothstep(_TIME, start, start + 1) * (1 - smoothstep(_TIME, end - 1.3, end - 0.3))
    yaw = np.cumsum(yaw_rate * pace) / FPS
    path = np.cumsum(transform(_rotations(yaw), pace[:, None] * [forward, left, 0]), axis=0) / FPS
    # Sideways steps start wider, so that the trailing foot does not land on the leading one.
    width = _STANCE_WIDTH * robot.hip_points[0, 1] + abs(left) * step_seconds * pace / 2
    beside = width[:, None, None] * _SIDE[:, None] * [0, 1, 0] + [-0.015 * size, 0, 0]
    places = path[:, None] + transform(_rotations(yaw)[:, None], beside)
    places = np.concatenate([places, np.tile(yaw[:, None, None], (1, 2, 1))], axis=-1)

    feet = np.tile(places[0], (len(_TIME), 1, 1))  # x, y, z, yaw
    in_air = np.zeros((len(_TIME), 2))
    for step in range(steps):
        side = step % 2
        lift_off = start + step * step_seconds
        phase = np.clip((_TIME - lift_off) / (_SWING_SHARE * step_seconds), 0, 1)
        mid_stance = min(round((lift_off + 1.4 * step_seconds) * FPS), len(_TIME) - 1)
        landing = places[mid_stance if step < steps - 2 else -1, side]
        feet[:, side] += smoothstep(phase, 0, 1)[:, None] * (landing - feet[-1, side])
        feet[:, side, 2] += size * lift * np.sin(np.pi * phase) ** 2
        in_air[:, side] += (phase > 0) & (phase < 1)

    height = _pelvis_height(robot, 0.965)
    load = (1 - in_air)[..., None]
    support = smooth(np.sum(load * feet[..., :2], axis=1) / load.sum(axis=1), 0.03)
    pelvis = np.column_stack([_balance_over(support, height), np.full(len(_TIME), height)])
    pelvis += transform(_rotations(yaw), np.array([0.015 * size - robot.hip_points[0, 0], 0, 0]))
    stepping = smoothstep(_TIME, start, start + 0.5) * (1 - smoothstep(_TIME, end - 0.5, end))
    beat = stepping * np.cos(np.pi * (_TIME - start) / step_seconds + 0.1 * np.pi)
    torso = _rotations(yaw, 0.08 * forward / slower * pace)
    return Targets(
        pelvis_position=pelvis,
        pelvis_rotation=_rotations(yaw),
        torso_rotation=torso,
        foot_position=feet[..., :3] + [0, 0, _ankle_height(robot)],
        foot_rotation=_rotations(feet[..., 3]),
        arm_directions=_arms(torso, arm_swing * beat[:, None] * _SIDE - 0.1, 0.55),
    )


def _balance_over(support: Array, height: float) -> Array:
    """Solve x - x'' h/g = p for the path x of an inverted pendulum, whose p is `support`."""
    stiffness = height / GRAVITY * FPS**2
    bands = np.tile([[-stiffness], [1 + 2 * stiffness], [-stiffness]], len(support))
    bands[1, [0, -1]] -= stiffness  # at rest at both ends
    return np.asarray(solve_banded((1, 1), bands, support))


def _squat(robot: Robot) -> Targets:
    stand, depth = _stand(robot), _pulses(0.5, 2.5, 2)
    torso = _rotations(0 * depth, 0.5 * depth)
    both = np.column_stack([depth, depth])
    return replace(
        stand,
        pelvis_position=stand.pelvis_position + robot.size * depth[:, None] * [-0.09, 0, -0.23],
        pelvis_rotation=_rotations(0 * depth, 0.4 * depth),
        torso_rotation=torso,
        arm_directions=_arms(torso, 1.7 * both - 0.1, 0.55 - 0.3 * both),
    )


def _wave(robot: Robot) -> Targets:
    stand = _stand(robot)
    raised = smoothstep(_TIME, 0.4, 1.6) * (1 - smoothstep(_TIME, SECONDS - 1.6, SECONDS - 0.4))
    arms = _arms(
        stand.torso_rotation, raised[:, None] * [0, 1.3] - 0.1, 0.55 + raised[:, None] * [0, 1.1]
    )
    outward = np.column_stack([np.full_like(raised, 0.9), *[0.5 * np.sin(9 * _TIME) + 0.2] * 2])
    arms[:, 1, :, 1] -= raised[:, None] * outward
    return replace(stand, arm_directions=unit(arms))


def _punch(robot: Robot) -> Targets:
    stand = _stand(robot)
    guard = smoothstep(_TIME, 0.2, 1.0) * (1 - smoothstep(_TIME, SECONDS - 1.0, SECONDS - 0.2))
    left_turn = (_TIME - 1.2) // 0.6 % 2 == 0
    thrust = _pulses(1.2, 0.6, 6)[:, None] * np.column_stack([left_turn, ~left_turn])
    twist = -0.4 * thrust @ _SIDE
    torso = _rotations(twist, 0.1 * guard)
    swing = 0.5 * guard[:, None] + 1.1 * thrust - 0.1
    return replace(
        stand,
        pelvis_position=stand.pelvis_position + robot.size * guard[:, None] * [-0.02, 0, -0.03],
        pelvis_rotation=_rotations(0.3 * twist),
        torso_rotation=torso,
        arm_directions=_arms(torso, swing, 0.55 + 1.5 * guard[:, None] - 1.8 * thrust),
    )


class Generator(NamedTuple):
    """A built-in motion's description, and the function that plans it for a robot."""

    about: str
    targets: Callable[[Robot], Targets]


def _stepping(about: str, **gait: float) -> Generator:
    return Generator(about, lambda robot: plan_gait(robot, **gait))


GENERATORS = {
    "stand": Generator("Stand still.", _stand),
    "walk-slow": _stepping("Walk at 0.4 m/s.", forward=0.4, step_seconds=0.5, arm_swing=0.15),
    "walk": _stepping("Walk at 0.8 m/s.", forward=0.8),
    "walk-fast": _stepping("Walk at 1.2 m/s.", forward=1.2, step_seconds=0.38, arm_swing=0.4),
    "walk-backwards": _stepping("Walk backwards at 0.45 m/s.", forward=-0.45, arm_swing=-0.15),
    "turn": _stepping(
        "Walk half a circle to the left.", forward=0.35, yaw_rate=0.8, arm_swing=0.15
    ),
    "side-step": _stepping("Step left at 0.3 m/s.", left=0.3, step_seconds=0.4, arm_swing=0),
    "march": _stepping("March on the spot.", step_seconds=0.55, lift=0.16, arm_swing=0.45),
    "squat": Generator("Squat twice.", _squat),
    "wave": Generator("Wave the right hand.", _wave),
    "punch": Generator("Throw six punches from a guard.", _punch),
}


def generate(name: str, robot: Robot) -> Clip:
    """Make the built-in motion `name` for a robot."""
    return Clip(name, solve_pose(GENERATORS[name].targets(robot), robot))
