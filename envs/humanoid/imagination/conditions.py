"""What imagination knows of an env's disturbances, and what it must refuse."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..motions.clip import FPS
from ..onboard.body import SENSED_PARTS

_IMAGINED = (
    *("sensor_delay", "imu_noise", "observation_noise", "push", "joint_offset"),
    *("friction", "motor_strength", "mass", "motor_limits", "action_noise", "reference_noise"),
)
"""The model must learn the effect of those that have no formula."""
_MORE_PUSHES = 3
"""Most failures follow a push, so this many times as many are imagined."""


class Conditions:
    """Reads each episode's disturbances into the columns that a state has for them."""

    def __init__(self, env: Any, parts: Sequence[str]) -> None:
        """`parts` are those of the observation that the policy reads."""
        _require_formulas(env, parts)
        self._members, self._count = env.disturbance_suite.members, env.num_envs
        self._joints = len(env.robot.joint_names)
        delay, push = self._members.get("sensor_delay"), self._members.get("push")
        self.past_readings = math.ceil(delay.values.ms * FPS / 1000) if delay else 0
        self.jitter = self._members.get("reference_noise")
        is_limited = "motor_limits" in self._members
        self.torques: Array = env.robot.motors.driving if is_limited else env.robot.max_torque
        self.push_probability = (
            min(_MORE_PUSHES / (push.values.interval * FPS), 0.5) if push else 1e-9
        )

    def _reported(self, name: str, key: str, default: float = 0.0, width: int = 1) -> Array:
        if name not in self._members:
            return np.full((self._count, width), default)
        return np.asarray(self._members[name].report[key].reshape(self._count, width))

    def read(self) -> dict[str, Array]:
        """Return the columns [envs, size] by name."""
        read, push = self._reported, self._members.get("push")
        scales = [read(name, "scale", 1.0) for name in ("friction", "motor_strength", "mass")]
        steps_late = read("sensor_delay", "ms") * FPS / 1000
        kick = read("push", "strength") * (push.values.speed if push else 0)
        jitter = np.empty((self._count, 0))
        if self.jitter:
            words = self.jitter.origins().view(np.uint16).reshape(-1, 4)
            jitter = np.column_stack([self.jitter.radians, words])
        return {
            "jitter": jitter,
            "zeros": read("joint_offset", "radians", width=self._joints),
            "scales": np.hstack(scales),
            "shift": read("mass", "com_shift", width=3),
            "lateness": (1 - np.abs(steps_late - np.arange(self.past_readings + 1))).clip(0),
            "noises": np.hstack(
                [read("observation_noise", "std"), read("imu_noise", "radians"), kick]
            ),
        }

    def reference_noise(self, state: SimpleNamespace) -> tuple[Array, ...]:
        """Return the `offsets` of `reference_noise` for plain states [rows, size]."""
        origins = state.jitter[:, 1:].astype(np.uint16, order="C").view(np.int64)[:, 0]
        frames, radians = state.frame[:, 0].astype(np.int64), state.jitter[:, 0].astype(float)
        return tuple(self.jitter.offsets(origins, frames, radians))


def context(state: SimpleNamespace) -> Array:
    """Return a state's mechanical disturbances, at sizes of about 1."""
    return np.concatenate([3 * (state.scales - 1), 20 * state.shift])


def _require_formulas(env: Any, parts: Sequence[str]) -> None:
    def refuse(what: str, remedy: str) -> None:
        raise UserError(
            f"The world_model trainer has no formula for {what}, so the policy would not learn "
            f"from it. {remedy}, or use trainer.name=ppo, as humanoid-skill-ppo does."
        )

    for part in sorted(set(parts) - set(SENSED_PARTS)):
        refuse(f"the part `{part}`", f"Set 'policy.inputs=[{', '.join(SENSED_PARTS)}]'")
    for name in sorted(set(env.disturbance_suite.members) - set(_IMAGINED)):
        refuse(f"the disturbance {name}", f"Keep to {', '.join(_IMAGINED)}")
    if env.settings.rewards != type(env.settings)(robot=env.settings.robot).rewards:
        refuse("env.rewards", "Leave it out")
    if env.user_terms.terminations:
        refuse("a function in env.terminations", "Leave it out")
