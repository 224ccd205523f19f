"""A policy of your own, under the robustness sweep. From this folder:

simgym robustness own_policy:Swinger --env Pendulum-v1 --out report
simgym eval own_policy:Swinger --env Pendulum-v1 --latency-ms 100 policy.stiffness=5
"""

import numpy as np


class Swinger:
    """Pumps energy into a pendulum, and balances it once it is near the top."""

    def __init__(self, observation_space, action_space, stiffness=10.0):
        self.limit, self.stiffness = action_space.high, stiffness

    def decide(self, obs, time):
        """A batch of observations in, and actions [batch, horizon, action] out."""
        cos, sin, speed = obs.T
        missing_energy = 15 * (1 - cos) - speed**2 / 2
        pump = missing_energy * np.where(speed < 0, -1, 1)
        balance = -self.stiffness * sin - 2 * speed
        torque = np.where(cos > 0.85, balance, pump)
        return torque[:, None, None].clip(-self.limit, self.limit)
