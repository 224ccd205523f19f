"""What any Gymnasium env says of itself, whether it is a single one or a vector env."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from simgym.utils.arrays import Array

AnyVectorEnv = VectorEnv[Any, Array, Array]
AnyEnv = AnyVectorEnv | gym.Env[Any, Any]


def single_spaces(env: AnyEnv) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """Return one env's observation space and action space."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def innermost(env: AnyEnv) -> Any:
    """Return `env` without its wrappers. If it holds separate envs, return the first of them."""
    return getattr(env.unwrapped, "envs", [env])[0].unwrapped


def control_dt(env: AnyEnv) -> float:
    """Return the simulated seconds a step. An env that states none is taken to render each step."""
    inner = innermost(env)
    # Where there is a `control_hz`, as in PushT, `dt` is the physics' own.
    rate = getattr(inner, "control_hz", None)
    stated = getattr(inner, "control_dt", None), rate and 1 / rate, getattr(inner, "dt", None)
    seconds = next((value for value in stated if isinstance(value, int | float)), None)
    return float(seconds or 1 / (env.metadata.get("render_fps") or 50))
