"""Making vector envs by id, whether they are simgym's tasks or anyone's Gymnasium envs."""

import importlib
import inspect
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from simgym.adapters.cameras import ADD_CAMERAS, AddCamerasVector, camera_settings
from simgym.adapters.disturb import DisturbVector
from simgym.adapters.metaworld import SeededStarts, is_metaworld
from simgym.adapters.outcomes import Outcomes
from simgym.adapters.sparing import Resting
from simgym.batched import BatchedEnv, EnvSettings
from simgym.config import merge
from simgym.errors import UserError, unknown
from simgym.inputs.hashes import Inputs, inputs_of, record
from simgym.inputs.names import only_typed
from simgym.registry import ENVS, resolve, task_entry_points
from simgym.terms.settings import require_importable
from simgym.utils.envs import AnyEnv, AnyVectorEnv, innermost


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
    """Return the class behind a simgym task's id, or `None` for another Gymnasium env or none."""
    if not env_id:
        return None
    spec = _spec(env_id)
    if spec.vector_entry_point != "simgym.batched.env:make_batched":
        return None
    task: type[BatchedEnv] = resolve(spec.kwargs["task"])
    return task


def parse_settings(
    env_id: str, settings: Mapping[str, Any], prefix: str = "", typed: Collection[str] = ()
) -> EnvSettings | None:
    """Check a task's settings, or return `None` for another library's env.

    `typed` are the keys that come straight from the user. Only in those is a name refused that is
    both a built-in one and a file.
    """
    if (task := task_class(env_id)) is None:
        return None
    if ADD_CAMERAS in settings and ADD_CAMERAS not in task.Settings.model_fields:
        raise UserError(
            f"{prefix}{ADD_CAMERAS} is for other libraries' envs. Use this task's own cameras, or "
            "wrap it in simgym.AddCameras in your own code."
        )
    with only_typed(typed):
        return task.Settings.parse(settings, prefix)


def resolve_settings(
    env_id: str, settings: Mapping[str, Any], prefix: str = "", typed: Collection[str] = ()
) -> dict[str, Any]:
    """Return settings as a run or a dataset stores them. A task's are checked, and come back as
    JSON values with every default. Those of another library's env pass through."""
    if (parsed := parse_settings(env_id, settings, prefix, typed)) is None:
        return dict(settings)
    require_importable(parsed, prefix)
    return parsed.model_dump(mode="json")


def comparable_settings(env_id: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return stored `settings` in a form that is equal for any version of simgym that wrote them.
    No file is read."""
    if (task := task_class(env_id)) is None:
        return dict(settings)
    defaults = task.Settings.model_construct().model_dump(mode="json")
    return task.Settings.comparable(merge(defaults, settings))


def hash_env(env_id: str, settings: Mapping[str, Any]) -> Inputs:
    """Hash the user's files that an env with these settings reads."""
    return record(inputs_of(parse_settings(env_id, settings, "env."), "env."))


def _undisturbed(settings: Mapping[str, Any]) -> dict[str, Any]:
    # With no `disturbances` beside it, `curriculum` is another library's own argument.
    ours = ("disturbances", "curriculum") if "disturbances" in settings else ()
    return {key: value for key, value in settings.items() if key not in ours}


def policy_settings(
    env_id: str, settings: Mapping[str, Any], keep_empty: bool = False
) -> dict[str, Any]:
    """Select the settings that shape observations and actions, and so travel with a policy as its
    `env_kwargs`. Any setting of another library's env might.

    Empty `observations` are left out, unless they are to replace others and so `keep_empty`.
    """
    task = task_class(env_id)
    kept = task.travelling_settings() if task else _undisturbed(settings)
    empty: object = () if keep_empty or not task else ("observations", {})
    return {key: value for key, value in settings.items() if key in kept and (key, value) != empty}


def evaluation_settings(env_id: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Change a run's training `settings` to those under which its scores are reported."""
    task, plain = task_class(env_id), with_own_terminations(env_id, _undisturbed(settings))[0]
    return {**plain, **(task.evaluation_settings if task else {})}


def with_own_terminations(env_id: str, settings: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """Return `settings` with the task's own terminations, and a note if they had others."""
    task = task_class(env_id)
    own = task.Settings.own_terminations(settings) if task else None
    if own is None or (settings.get("terminations") or own) == own:
        return dict(settings), ""
    note = "env.terminations is left out: success is always decided by the task's own rules."
    return {**settings, "terminations": own}, note


def make_envs(
    env_id: str, num_envs: int, settings: Mapping[str, Any], autoreset: bool = True
) -> AnyVectorEnv:
    """Call `gym.make_vec`. Another library's env is given its `disturbances` by a wrapper, and its
    complaints about its settings become `UserError`s."""
    mode: dict[str, Any] = {} if autoreset else {"autoreset_mode": AutoresetMode.DISABLED}
    if task := task_class(env_id):
        parse_settings(env_id, settings)  # so that no stray key reaches Gymnasium as its own
        with only_typed(()):
            return gym.make_vec(_spec(env_id), num_envs, **task.unattended(settings), **mode)
    own = _undisturbed(settings)
    cameras = None if (given := own.pop(ADD_CAMERAS, None)) is None else camera_settings(given)
    if mode or cameras:
        own |= {"vectorization_mode": "sync", "vector_kwargs": mode}
    spec = _spec(env_id)
    if own.get("vectorization_mode") in ("sync", "async") or not spec.vector_entry_point:
        own["wrappers"] = [*own.get("wrappers", ()), _in_our_terms]
    try:
        env = gym.make_vec(spec, num_envs, **own)
    except (TypeError, gym.error.Error) as error:
        raise UserError(f"Cannot make {env_id}: {error}") from None
    if cameras:
        env = AddCamerasVector(env, **dict(cameras))
    if "disturbances" not in settings:
        return env
    return DisturbVector(env, settings["disturbances"], settings.get("curriculum"))


def _in_our_terms(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    return Resting(Outcomes(SeededStarts(env) if is_metaworld(env) else env))


def takes_snapshots(env: AnyVectorEnv) -> bool:
    """Return whether `get_state` holds all of `env`. A wrapper may have state of its own."""
    return hasattr(env, "get_state") and not isinstance(env, gym.vector.VectorWrapper)


def task_in(env: AnyEnv) -> BatchedEnv | None:
    """Return the task that `env` is, or that its first env holds under Gymnasium's wrappers."""
    inner = innermost(env)
    return next((t for t in (inner, getattr(inner, "batch", 0)) if isinstance(t, BatchedEnv)), None)
