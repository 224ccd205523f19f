"""A vector env as a trainer steps it: its observation, its episodes' log and its snapshots."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from simgym.adapters.making import takes_snapshots
from simgym.errors import UserError, require_finite
from simgym.output.tensorboard import EpisodeLog
from simgym.utils.arrays import Array, Info, Observation
from simgym.utils.envs import AnyVectorEnv


class Step(NamedTuple):
    """The outcome of one step. Each array is [envs]."""

    reward: Array
    terminated: Array
    ended: Array
    valid: Array
    """False where the env only reset itself, and ignored the action."""
    info: Info


class EnvLoop:
    """Steps a vector env, under either of Gymnasium's kinds of autoreset."""

    def __init__(self, env: AnyVectorEnv, seed: int) -> None:
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if mode == AutoresetMode.DISABLED:
            raise UserError("Training needs a vector env that resets itself. Enable its autoreset.")
        self.env, self.log = env, EpisodeLog(env.num_envs)
        self.observation: Observation = env.reset(seed=seed)[0]
        self.same_step = mode == AutoresetMode.SAME_STEP
        self.live: Array = np.ones(env.num_envs, bool)
        """False where the episode has ended, and the next step will only reset the env."""
        self.first: Array = np.ones(env.num_envs, bool)
        """Where `observation` begins an episode, so that a policy's memory must be reset."""

    def step(self, actions: Array) -> Step:
        """Take `actions` [envs, action], and log the episodes that end."""
        require_finite(actions, "policy's action")
        self.observation, reward, terminated, truncated, info = self.env.step(actions)
        require_finite(reward, "reward")
        ended, valid = terminated | truncated, self.live
        self.log.add(reward, terminated, ended, info, valid)
        self.first, self.live = (ended, valid) if self.same_step else (~valid, ~ended)
        return Step(reward, terminated, ended, valid, info)

    def get_state(self) -> dict[str, Any]:
        """Return a snapshot. It is empty for an env that takes none, which resumes afresh."""
        if not takes_snapshots(self.env):
            return {}
        snapshot = self.env.get_state()  # type: ignore[attr-defined]
        return {
            "env": snapshot,
            "live": self.live,
            "first": self.first,
            "running": self.log.running,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Go on from a snapshot."""
        if state:
            self.observation = self.env.set_state(state["env"])  # type: ignore[attr-defined]
            self.live, self.log.running = state["live"], state["running"]
            self.first = state.get("first", self.first)  # only a policy with memory needs it
