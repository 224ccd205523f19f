"""Making vector envs by id, whether they are simgym's tasks or anyone's Gymnasium envs."""

import importlib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from simgym.arrays import Array
from simgym.batched import BatchedEnv
from simgym.errors import UserError, unknown
from simgym.registry import ENVS, resolve

AnyVectorEnv = VectorEnv[Any, Array, Array]
AnyEnv = AnyVectorEnv | gym.Env[Any, Any]


def _spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except (ImportError, TypeError) as error:
            raise UserError(f"Cannot import the module of env {env_id!r}: {error}.") from None
    if name not in gym.registry:
        raise UserError(f"{unknown('env', name, ENVS)} Any registered Gymnasium id also works.")
    return gym.registry[name]


def task_class(env_id: str) -> type[BatchedEnv] | None:
    """The class behind a simgym task's id, or `None` for another Gymnasium env."""
    spec = _spec(env_id)
    if spec.vector_entry_point != "simgym.batched:make_batched":
        return None
    task: type[BatchedEnv] = resolve(spec.kwargs["task"])
    return task


def resolve_settings(env_id: str, settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A task's settings, checked and with every default filled in. Other envs' pass through."""
    if task := task_class(env_id):
        return task.Settings.parse(settings, prefix).anchored().model_dump(mode="json")
    return dict(settings)


def policy_settings(env_id: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `settings` that shape observations and actions. For other envs, any might."""
    task = task_class(env_id)
    return {k: v for k, v in settings.items() if task is None or k in task.policy_settings}


def evaluation_settings(env_id: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Training `settings`, changed to those under which the task reports scores."""
    task = task_class(env_id)
    return {**settings, **(task.evaluation_settings if task else {})}


def make_envs(env_id: str, num_envs: int, settings: Mapping[str, Any]) -> AnyVectorEnv:
    """`gym.make_vec`, with another env's complaints about its settings as `UserError`s."""
    if task_class(env_id):
        return gym.make_vec(env_id, num_envs, **resolve_settings(env_id, settings))
    try:
        return gym.make_vec(env_id, num_envs, **settings)
    except (TypeError, gym.error.Error) as error:
        raise UserError(f"Cannot make {env_id}: {error}") from None


def single_spaces(env: AnyEnv) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """One env's observation space and action space."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def control_dt(env: AnyEnv) -> float:
    """Simulated seconds a step. Envs that do not say are taken to show every step."""
    return float(getattr(env.unwrapped, "control_dt", 1 / env.metadata.get("render_fps", 50)))
