"""From raw sensor values to motor targets."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .attitude import Attitude
from .body import FPS, Body
from .gait import Gait
from .joints import JointMap
from .network import Network
from .rotations import Array, multiply, turn
from .spline import Spline
from .stream import Stream

RISE_SECONDS = 0.01
"""A target is reached this long after its decision. A slower rise topples the policy."""
_STOP_MARGIN = 0.1
"""Over this many radians before a joint's stop, the torque that is fed forward fades out."""


class Controller:
    """Call `decide` 50 times a second, and `targets` and `torques` at the motors' rate.

    Args:
        model: The ONNX file that `simgym export` wrote.
        joint_map: A JSON file of the motors. By default they are the policy's joints, in radians.
        imu_seconds: How long the IMU's quaternion is averaged over, with the gyro's help.
    """

    def __init__(
        self, model: str | Path, joint_map: str | Path | None = None, imu_seconds: float = 0.2
    ) -> None:
        if not imu_seconds >= 0:
            raise ValueError(f"imu_seconds must be 0 or more, not {imu_seconds}.")
        self._imu_seconds = imu_seconds
        self.network = Network(model)
        about = self.network.about
        self.mode_machine: int | None = about.get("mode_machine")
        """Unitree's number for the variant that the policy was trained on, if the file has it."""
        self.joint_names: list[str] = about["joint_names"]
        self.body, self.motors = Body(about["body"]), JointMap(self.joint_names, joint_map)
        self.kp, self.kd, self.max_torque, self.armature = (
            self.motors.spread(about[key]) for key in ("kp", "kd", "max_torque", "armature")
        )
        """In the motors' order, and per radian whatever their unit."""
        gait = Gait(about["gait"], self.body.stance) if "gait" in about else None
        self.stream = Stream(self.body, max(*self.network.future, about["lead_frames"]), gait)
        self.push, self.steer = self.stream.push, self.stream.steer
        self.reset()

    def reset(self, frames: ArrayLike = ()) -> None:
        """Begin anew in the stance, or in the first of `frames`. The robot must be in that pose."""
        self.stream.reset(frames)
        self.network.reset()
        self._acting = self._skill = self.network
        self._attitude = Attitude(self._imu_seconds)
        self._spline: Spline | None = None
        self._features: Array | None = None
        self.window = self.stream.window()
        """The stream's, as last prepared."""

    def read_clip(self, path: str | Path) -> Array:
        """Read the poses [frames, 7 + joints] of a file from `simgym retarget`."""
        with Path(path).open("rb") as file:
            try:
                clip = np.load(file)
                names, qpos = clip["joint_names"].tolist(), clip["qpos"].astype(float)
                is_ours = "format_version" in clip and clip["fps"] == FPS
                if is_ours and sorted(names) == sorted(self.joint_names):
                    columns = [*range(7), *(7 + names.index(name) for name in self.joint_names)]
                    return np.asarray(qpos[:, columns])
            except Exception:  # A damaged archive fails in many ways, which all mean the same.
                pass
        raise ValueError(f"{path} is not a clip of this robot from `simgym retarget`.")

    def read_skill(self, model: str | Path) -> Network:
        """Load another export for the same robot, which `play` can give a clip to."""
        skill = Network(model)
        if any(skill.about[key] != self.network.about[key] for key in ("joint_names", "kp", "kd")):
            raise ValueError(f"{model} is for other joints or gains than the tracker is.")
        if skill.future.max() > self.stream.lookahead:
            raise ValueError(f"{model} looks further ahead than the tracker does.")
        return skill

    def play(self, frames: ArrayLike, skill: Network | None = None) -> None:
        """Come to the stance, and then follow `frames`. A `skill` takes over between the blends."""
        self.stream.play(frames)
        self._skill = skill or self.network

    def prepare(self) -> Array:
        """Do the part of the next decision that needs no readings, unless it is done. Return the
        reference's features."""
        if self._features is None:
            if self._spline is not None:
                self.stream.advance()
            self.window = self.stream.window()
            self._features = self.body.describe(self.window)
        return self._features

    def decide(
        self,
        time: float,
        quaternion: ArrayLike,
        gyro: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike,
    ) -> None:
        """Take one step of the policy. Unsound readings raise `ValueError`, and change nothing.

        Args:
            time: In seconds, on the clock that `targets` is given.
            quaternion: The pelvis's orientation, wxyz, with z up and any heading.
            gyro: Its angular velocity in its own frame, in rad/s.
            positions: The motors' readings, as the joint map describes them.
            velocities: Their rates, per second.
        """
        pelvis, rates = np.array(quaternion, float), np.array(gyro, float)
        angles, speeds = self.motors.angles(positions), self.motors.speeds(velocities)
        if pelvis.shape != (4,) or rates.shape != (3,) or not abs(np.linalg.norm(pelvis) - 1) < 0.1:
            raise ValueError("The IMU must give a unit wxyz quaternion, and three rates.")
        if not np.isfinite([time, *rates, *speeds]).all():
            raise ValueError("The time, the gyro or a velocity is NaN or infinite.")
        if not (sound := (angles > self.body.lower - 0.5) & (angles < self.body.upper + 0.5)).all():
            raise ValueError(
                f"{self.joint_names[sound.argmin()]} reads {angles[sound.argmin()]:.2f} rad, which "
                "is out of its range. Check its encoder, and its entry in the joint map."
            )
        pelvis, features = self._attitude.update(time, pelvis, rates), self.prepare()
        window, self._features = self.window, None
        if self._spline is None:
            self._north = turn(window[1, 3:7], pelvis)
            self._spline = Spline(angles, time, RISE_SECONDS, 1 / FPS)

        pose = np.concatenate([np.zeros(3), multiply(self._north, pelvis), angles])
        network = self._skill if self.stream.is_in_clip else self.network
        if network is not self._acting:
            network.reset()
        self._acting = network
        obs = self.body.observe(pose, rates, speeds, network.action, window[1], features[0])
        offsets = network.step({**obs, "reference": features[network.future].ravel()})
        before, aimed, after = window[network.about["lead_frames"] :][:3, 7:]
        self._spline.aim(aimed + offsets, (after - before) * FPS / 2, time)

    def targets(self, time: float) -> Array:
        """Return the motors' position targets, within the joints' ranges. Until the first decision,
        they are the pose that the robot must begin in."""
        return self.motors.positions(self._aim(time).clip(self.body.lower, self.body.upper))

    def torques(self, time: float, positions: ArrayLike) -> Array:
        """Return the torques, in N m, that the motors add to their PD loops'.

        A policy pushes hard by aiming past a joint's range. These make up for what `targets` cuts
        off, but not where the motors' readings `positions` are at that stop.
        """
        aim = self._aim(time)
        within = aim.clip(self.body.lower, self.body.upper)
        room = np.sign(aim - within) * (within - self.motors.angles(positions))
        share = np.nan_to_num(room / _STOP_MARGIN).clip(0, 1) * np.sign(self.motors.radians)
        torques = self.kp * self.motors.spread(share * (aim - within))
        return np.asarray(torques.clip(-self.max_torque, self.max_torque))

    def _aim(self, time: float) -> Array:
        return self.window[1, 7:] if self._spline is None else self._spline.at(time)
