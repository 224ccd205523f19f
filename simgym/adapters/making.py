"""Making vector envs by id, whether they are simgym's tasks or anyone's Gymnasium envs."""

import importlib
import inspect
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from simgym.batched import BatchedEnv, EnvSettings
from simgym.errors import UserError, unknown
from simgym.inputs.names import only_typed
from simgym.registry import ENVS, resolve, task_entry_points
from simgym.terms.settings import TermSettings
from simgym.utils.arrays import Array

AnyVectorEnv = VectorEnv[Any, Array, Array]
AnyEnv = AnyVectorEnv | gym.Env[Any, Any]


def _spec(env_id: str) -> EnvSpec:
    """The spec of "id", "module:id" or "module:attribute". The last needs no registering."""
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except (ImportError, TypeError) as error:
            raise UserError(f"Cannot import the module of env {env_id!r}: {error}.") from None
        if name.isidentifier() and name not in gym.registry:
            return _attribute_spec(env_id)
    if name not in gym.registry:
        raise UserError(
            f"{unknown('env', name, ENVS)} Any registered Gymnasium id also works, and so does "
            "module:Class."
        )
    return gym.registry[name]


def _attribute_spec(reference: str) -> EnvSpec:
    found = resolve(reference)
    if isinstance(found, type) and issubclass(found, BatchedEnv):
        if inspect.isabstract(found):
            missing = ", ".join(sorted(found.__abstractmethods__))
            raise UserError(f"The task {reference} lacks the methods {missing}.")
        return EnvSpec(reference, **task_entry_points(reference))
    if not callable(found) or (isinstance(found, type) and not issubclass(found, gym.Env)):
        raise UserError(
            f"{reference} is no simgym task, no gym.Env, and no function that makes one."
        )
    return EnvSpec(reference, reference)


def task_class(env_id: str) -> type[BatchedEnv] | None:
    """The class behind a simgym task's id, or `None` for another Gymnasium env."""
    spec = _spec(env_id)
    if spec.vector_entry_point != "simgym.batched.env:make_batched":
        return None
    task: type[BatchedEnv] = resolve(spec.kwargs["task"])
    return task


def parse_settings(
    env_id: str, settings: Mapping[str, Any], prefix: str = "", typed: Collection[str] = ()
) -> EnvSettings | None:
    """A task's settings with absolute paths, or `None` for another env. `typed` are the keys that
    come straight from the user, where a name that means two things is refused."""
    if (task := task_class(env_id)) is None:
        return None
    with only_typed(typed):
        return task.Settings.parse(settings, prefix).anchored()


def resolve_settings(
    env_id: str, settings: Mapping[str, Any], prefix: str = "", typed: Collection[str] = ()
) -> dict[str, Any]:
    """A task's settings, checked and with every default filled in. Other envs' pass through."""
    parsed = parse_settings(env_id, settings, prefix, typed)
    return parsed.model_dump(mode="json") if parsed else dict(settings)


def _undisturbed(settings: Mapping[str, Any]) -> dict[str, Any]:
    # With no `disturbances` beside it, `curriculum` is another library's own argument.
    ours = ("disturbances", "curriculum") if "disturbances" in settings else ()
    return {key: value for key, value in settings.items() if key not in ours}


def policy_settings(env_id: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `settings` that shape observations and actions. For other envs, any might."""
    task = task_class(env_id)
    kept = task.policy_settings if task else _undisturbed(settings)
    if task and settings.get("observations") and _has_terms(task, "observations"):
        kept = (*kept, "observations")
    return {key: value for key, value in settings.items() if key in kept}


def evaluation_settings(env_id: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Training `settings`, changed to those under which scores are reported: undisturbed."""
    task = task_class(env_id)
    own_rules = {"terminations": {}} if task and _has_terms(task, "terminations") else {}
    return {**_undisturbed(settings), **own_rules, **(task.evaluation_settings if task else {})}


def _has_terms(task: type[BatchedEnv], key: str) -> bool:
    """A user's task may have a setting of the same name, with a meaning of its own."""
    return isinstance(task.Settings.model_fields[key].default, TermSettings)


def make_envs(
    env_id: str, num_envs: int, settings: Mapping[str, Any], autoreset: bool = True
) -> AnyVectorEnv:
    """`gym.make_vec`, with another env's complaints about its settings as `UserError`s."""
    mode: dict[str, Any] = {} if autoreset else {"autoreset_mode": AutoresetMode.DISABLED}
    if task_class(env_id):
        resolved = resolve_settings(env_id, settings)
        with only_typed(()):
            return gym.make_vec(_spec(env_id), num_envs, **resolved, **mode)
    own = _undisturbed(settings)
    if mode:
        own |= {"vectorization_mode": "sync", "vector_kwargs": mode}
    try:
        env = gym.make_vec(_spec(env_id), num_envs, **own)
    except (TypeError, gym.error.Error) as error:
        raise UserError(f"Cannot make {env_id}: {error}") from None
    if "disturbances" not in settings:
        return env
    from simgym.adapters.disturb import DisturbVector  # which imports this module

    return DisturbVector(env, settings["disturbances"], settings.get("curriculum"))


def takes_snapshots(env: AnyVectorEnv) -> bool:
    """Whether `get_state` holds all of `env`. A wrapper may have state of its own."""
    return hasattr(env, "get_state") and not isinstance(env, gym.vector.VectorWrapper)


def single_spaces(env: AnyEnv) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """One env's observation space and action space."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def control_dt(env: AnyEnv) -> float:
    """Simulated seconds a step. Envs that do not say are taken to show every step."""
    inner = getattr(env.unwrapped, "envs", [env])[0].unwrapped
    stated = (getattr(inner, name, None) for name in ("control_dt", "dt"))
    seconds = next((value for value in stated if isinstance(value, int | float)), None)
    return float(seconds or 1 / (env.metadata.get("render_fps") or 50))
