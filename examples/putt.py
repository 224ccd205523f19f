"""A task of your own: a mallet must putt a puck onto a mark, which only a camera shows.

From this folder:

    simgym train putt.yaml --out runs/putt
    simgym robustness runs/putt expert --out report
    simgym collect putt:Putt --episodes 20 --out data/putt
    python putt.py      # Stable-Baselines3 with `spawn` workers, from the true positions
"""

import gymnasium as gym
import numpy as np

import simgym

MJCF = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <worldbody>
    <camera name="side" pos="0 -0.85 0.6" xyaxes="1 0 0 0 0.6 0.85" fovy="40"/>
    <camera name="top" pos="0 0 1.2" fovy="38"/>
    <geom type="plane" size="1 1 0.1" rgba="0.75 0.78 0.8 1" friction="0.5"/>
    <body name="mallet" pos="0 0 0.03">
      <joint name="x" type="slide" axis="1 0 0" range="-0.38 0.38"/>
      <joint name="y" type="slide" axis="0 1 0" range="-0.38 0.38"/>
      <geom type="sphere" size="0.025" mass="0.5" rgba="0.15 0.35 0.85 1" friction="0.2"/>
    </body>
    <body name="puck" pos="0 0 0.03">
      <freejoint/>
      <geom type="cylinder" size="0.05 0.03" mass="0.1" rgba="0.9 0.2 0.15 1" friction="0.2"/>
    </body>
    <body name="mark" mocap="true">
      <geom type="cylinder" size="0.06 0.001" rgba="0.2 0.75 0.3 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <actuator>
    <velocity joint="x" kv="30" ctrlrange="-0.4 0.4"/>
    <velocity joint="y" kv="30" ctrlrange="-0.4 0.4"/>
  </actuator>
</mujoco>
"""
MALLET, PUCK = slice(0, 2), slice(2, 4)  # their x and y in qpos
TOUCHING, CLOSE_ENOUGH = 0.075, 0.04  # metres


def length(vectors):
    return np.linalg.norm(vectors, axis=1)


def unit(angles):
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


class Putt(simgym.MujocoTask):
    """Every array has a row an env."""

    mjcf = MJCF
    cameras = {"image": "top"}  # noqa: RUF012
    control_dt = 0.05
    episode_seconds = 6.0

    @property
    def mark(self):
        return self.field("mocap_pos")[:, 0, :2]

    def begin(self, ids, options):
        random, count = self.np_random, len(ids)
        puck = random.uniform(-0.1, 0.1, (count, 2))
        self.qpos[ids, PUCK] = puck
        self.qpos[ids, MALLET] = puck + 0.2 * unit(random.uniform(-np.pi, np.pi, count))
        self.mark[ids] = puck + 0.18 * unit(random.uniform(-np.pi, np.pi, count))

    def sense(self):
        puck = self.qpos[:, PUCK]
        return {
            "proprio": np.hstack([self.qpos[:, MALLET], self.qvel[:, MALLET]]),
            # No policy reads this part unless it is told to.
            "privileged": np.hstack([puck - self.qpos[:, MALLET], self.mark - puck]),
        }

    def judge(self):
        puck = self.qpos[:, PUCK]
        gap, reach = length(self.mark - puck), length(puck - self.qpos[:, MALLET])
        success, lost = gap < CLOSE_ENOUGH, np.abs(puck).max(axis=1) > 0.36
        return 20 * (success * 1.0 - lost) - gap - 0.5 * reach, success, lost

    def metrics(self):
        return {"gap_mm": 1000 * length(self.mark - self.qpos[:, PUCK])}

    def expert(self):
        """Circle the puck until it lies before the mark, and then push."""
        puck = self.qpos[:, PUCK]
        away, ahead = self.qpos[:, MALLET] - puck, self.mark - puck
        angle = np.arctan2(away[:, 1], away[:, 0])
        behind = np.arctan2(-ahead[:, 1], -ahead[:, 0])
        turn = (behind - angle + np.pi) % (2 * np.pi) - np.pi
        radius = np.interp(np.abs(turn), [0.1, 0.7], [TOUCHING - 0.025, TOUCHING + 0.045])
        target = radius[:, None] * unit(angle + np.clip(2 * turn, -0.6, 0.6))
        velocity = 20 * (target - away)
        return velocity / np.maximum(1, length(velocity))[:, None]


simgym.register_env("Putt-v0", "putt:Putt")


def make_env():
    """A `spawn` worker starts afresh, so the id names the module that registers it."""
    return gym.make("putt:Putt-v0", cameras=False, num_threads=1)


def train_with_sb3(steps=100_000):
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

    envs = VecNormalize(VecMonitor(SubprocVecEnv([make_env] * 2, start_method="spawn")))
    model = PPO("MultiInputPolicy", envs, n_steps=512, seed=0, verbose=1).learn(steps)
    envs.close()
    return model


if __name__ == "__main__":
    train_with_sb3()
