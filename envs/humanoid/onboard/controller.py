"""From raw sensor values to motor targets."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from .attitude import Attitude
from .body import CONTROLLER_VERSION, FPS, SENSED_PARTS, Body
from .joints import JointMap
from .rotations import Array, multiply, turn
from .spline import Spline
from .stream import Stream

RISE_SECONDS = 0.01
"""A target is reached this long after its decision. A slower rise topples the policy."""
OLDEST_RUNTIME = (1, 19)
"""ONNX Runtime 1.17 refuses the file, and 1.18 aborts the process on its INT8 products."""


class Controller:
    """Call `decide` 50 times a second, and `targets` as often as the motors take them.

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
        if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < OLDEST_RUNTIME:
            raise RuntimeError(
                f"The controller needs ONNX Runtime 1.19 or later, not {onnxruntime.__version__}. "
                "Run: python3 -m pip install --upgrade pip 'onnxruntime>=1.19'"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            Path(model).read_bytes(), options, ["CPUExecutionProvider"]
        )
        entries = self._session.get_modelmeta().custom_metadata_map
        if entries.get("controller_version") != str(CONTROLLER_VERSION):
            raise ValueError(f"{model} is not this controller's model. Export both again.")
        self._about = about = {key: json.loads(value) for key, value in entries.items()}
        if others := sorted(set(about["observation_space"]["parts"]) - set(SENSED_PARTS)):
            raise ValueError(f"{model} reads {', '.join(others)}, which no controller computes.")
        self.mode_machine: int | None = about.get("mode_machine")
        """Unitree's number for the variant that the policy was trained on, if the file has it."""
        self.joint_names: list[str] = about["joint_names"]
        self.body, self.motors = Body(about["body"]), JointMap(self.joint_names, joint_map)
        self.kp, self.kd, self.max_torque, self.armature = (
            self.motors.spread(about[key]) for key in ("kp", "kd", "max_torque", "armature")
        )
        """In the motors' order, and per radian whatever their unit."""
        self._future = np.array(about["future_frames"])
        self._radians = np.array(about["action_radians"])
        self.stream = Stream(self.body, max(*self._future, about["lead_frames"]))
        self.push = self.stream.push
        self.reset()

    def reset(self, frames: ArrayLike = ()) -> None:
        """Begin anew in the stance, or in the first of `frames`. The robot must be in that pose."""
        self.stream.reset(frames)
        self._memory = {
            one.name: np.zeros((1, *one.shape[1:]), np.int64 if "int64" in one.type else np.float32)
            for one in self._session.get_inputs()
            if one.name in self._about["state"]
        }
        self._action = np.zeros(len(self.joint_names))
        self._attitude = Attitude(self._imu_seconds)
        self._spline: Spline | None = None
        self._first = self.stream.window()[1]

    def read_clip(self, path: str | Path) -> Array:
        """Read the poses [frames, 7 + joints] of a file from `simgym retarget`."""
        with np.load(path) as clip:
            names = clip["joint_names"].tolist() if "format_version" in clip else []
            if sorted(names) != sorted(self.joint_names) or clip["fps"] != FPS:
                raise ValueError(f"{path} is not a clip of this robot from `simgym retarget`.")
            return np.asarray(clip["qpos"])[
                :, [*range(7), *(7 + names.index(n) for n in self.joint_names)]
            ]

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
        pelvis = self._attitude.update(time, pelvis, rates)
        if self._spline is None:
            self._north = turn(self._first[3:7], pelvis)
            self._spline = Spline(angles, time, RISE_SECONDS, 1 / FPS)
        else:
            self.stream.advance()

        pose = np.concatenate([np.zeros(3), multiply(self._north, pelvis), angles])
        window = self.stream.window()
        features = self.body.describe(window)
        obs = self.body.observe(pose, rates, speeds, self._action, window[1], features[0])
        obs["reference"] = features[self._future].ravel()
        parts = self._about["observation_space"]["parts"]
        action, *memory = self._session.run(
            ["action", *(f"next_{name}" for name in self._memory)],
            {**{part: obs[part][None].astype(np.float32) for part in parts}, **self._memory},
        )
        self._memory = dict(zip(self._memory, memory))
        self._action = action[0, 0].clip(-1, 1)
        before, aimed, after = window[self._about["lead_frames"] :][:3, 7:]
        self._spline.aim(aimed + self._action * self._radians, (after - before) * FPS / 2, time)

    def targets(self, time: float) -> Array:
        """Return the motors' position targets, within the joints' ranges. Until the first decision,
        they are the pose that the robot must begin in."""
        angles = self._first[7:] if self._spline is None else self._spline.at(time)
        return self.motors.positions(angles.clip(self.body.lower, self.body.upper))
