"""From a robot's poses as another program stored them, to a clip."""

from typing import NamedTuple

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model.hull import Hull
from ..model.robot import Robot
from .bvh import FPS_RANGE, MAX_SECONDS
from .clip import FPS, MIN_FRAMES, Clip
from .signals import resample
from .targets import unit

WXYZ = [3, 0, 1, 2]
"""The columns of an xyzw quaternion, in MuJoCo's order."""
_RANGE_SLACK, _RARE = 0.2, 0.1
_ON_THE_FLOOR, _LYING_ON_THE_FLOOR, _WORTH_SAYING = 0.005, 0.02, 0.04


class Poses(NamedTuple):
    """A robot's motion at a file's own rate: the pelvis in the world, and the joints' angles."""

    position: Array
    quaternion: Array
    """[frames, 4], wxyz."""
    joints: Array
    fps: float

    def qpos(self) -> Array:
        """Join the parts into [frames, nq], with continuous unit quaternions."""
        return np.hstack([self.position, continuous(unit(self.quaternion)), self.joints])

    def check(self, robot: Robot, source: object) -> None:
        """Refuse a motion of the wrong length, number of joints or kind of rotation."""
        require_duration(len(self.joints), self.fps, source)
        if (count := self.joints.shape[1]) != len(robot.joint_names):
            raise UserError(
                f"{source}: the motion has {count} joints, and the robot {len(robot.joint_names)}. "
                "Choose its own robot, or retarget the human motion that it came from."
            )
        if (odd := np.abs(np.linalg.norm(self.quaternion, axis=1) - 1) > 0.01).any():
            raise UserError(
                f"{source}: the pelvis's rotation in frame {odd.argmax()} is no unit quaternion. "
                "The layout must be position, quaternion, joints."
            )


def continuous(quaternions: Array) -> Array:
    """Choose the signs of quaternions [frames, 4] so that their columns can be interpolated."""
    flips = np.sum(quaternions[1:] * quaternions[:-1], axis=1) < 0
    return np.asarray(
        quaternions * np.cumprod(np.where([quaternions[0, 0] < 0, *flips], -1, 1))[:, None]
    )


def require_duration(frames: int, fps: float, source: object) -> None:
    """Refuse a frame rate out of range, and a motion that is too short or too long."""
    if not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
        raise UserError(
            f"{source}: the frame rate is {fps:g}, and must be from {FPS_RANGE[0]:g} to "
            f"{FPS_RANGE[1]:g}."
        )
    if (frames - 1) / fps * FPS < MIN_FRAMES - 1.001:
        raise UserError(f"{source}: the motion is too short. It needs {(MIN_FRAMES - 1) / FPS} s.")
    if frames / fps > MAX_SECONDS:
        raise UserError(f"{source}: the motion is over the limit of {MAX_SECONDS} s. Split it.")


def conform(poses: Poses, robot: Robot, name: str, source: object, keep_heights: bool) -> Clip:
    """Resample a robot's motion to the clip rate, keep it within the joints' limits, and put it on
    the floor unless it should `keep_heights`."""
    poses.check(robot, source)
    qpos = poses.qpos()
    _require_this_layout(qpos, robot, source)
    if poses.fps != FPS:
        qpos = resample(qpos, poses.fps)
        qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
    qpos[:, 7:] = qpos[:, 7:].clip(robot.lower, robot.upper)
    floor = 0.0 if keep_heights else _floor(qpos, robot)
    qpos[:, 2] -= floor
    side = "above" if floor > 0 else "under"
    note = f"It was {side} the floor, and was put on it. To keep that, give --scene or env.scene."
    return Clip(name, qpos, notes=(note,) * bool(abs(floor) > _WORTH_SAYING))


def _floor(qpos: Array, robot: Robot) -> float:
    """Estimate the height of a motion's floor, or return 0 if that is near enough."""
    soles, lowest = robot.sole_heights(qpos).min(axis=1), Hull.of(robot).heights(qpos).min(axis=1)
    on_feet = (soles < lowest + 0.01) & (qpos[:, 2] - soles > 0.6 * robot.leg_length)
    if on_feet.mean() > _RARE:
        floor = float(np.quantile(soles[on_feet], 0.25))
        return floor if abs(floor) > _ON_THE_FLOOR else 0.0
    # Other programs give the body other shapes, and let a hand or a knee dip into the floor.
    floor = float(np.clip(0, *np.quantile(lowest, [0.25, 0.9])))
    return floor if abs(floor) > _LYING_ON_THE_FLOOR else 0.0


def _require_this_layout(qpos: Array, robot: Robot, source: object) -> None:
    """Refuse poses that make no sense in this layout. Only that tells a file that names nothing
    from its look-alikes."""
    joints, height = qpos[:, 7:], qpos[:, 2]
    beyond = (np.maximum(robot.lower - joints, joints - robot.upper) > _RANGE_SLACK).mean(axis=0)
    if beyond.max() > _RARE:
        raise UserError(
            f"{source}: its layout is ambiguous. {robot.joint_names[beyond.argmax()]} is out of "
            f"its range in {beyond.max():.0%} of the frames. Joints must be in radians, and in the "
            "order of the robot's model."
        )
    if np.median(np.abs(height)) > 10 * robot.leg_length:
        raise UserError(f"{source}: the pelvis is {np.median(height):.0f} high. Give z in metres.")
    tilted = np.sum(qpos[:, 4:6] ** 2, axis=1) > 0.25  # by over 60 degrees
    # A handstand or a deep bow is as high and as tilted, but a hand or a foot is on the floor.
    ends = Hull.of(robot).heights(qpos)[:, [*robot.feet, *robot.hands]]
    unsupported = np.abs(ends).min(axis=1) > 0.1 * robot.leg_length
    if (tilted & unsupported & (height > 0.9 * robot.leg_length)).mean() > 0.5:
        raise UserError(
            f"{source}: its layout is ambiguous. The pelvis is at standing height, but tipped "
            "over. Check that z is up, and whether the format's quaternions are xyzw or wxyz."
        )
