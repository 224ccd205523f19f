"""From a name or a path to a policy that is ready to act."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from simgym.adapters.making import make_envs, parse_settings, task_in
from simgym.errors import UserError, unknown
from simgym.inputs.names import BASELINES, policy_name
from simgym.inputs.trust import Trust, with_typed
from simgym.policies.baselines import ExpertPolicy, RandomPolicy
from simgym.policies.fit import require_fit, same_files
from simgym.policies.runner import Runner
from simgym.registry import resolve, shipped_policies
from simgym.utils.envs import AnyEnv, control_dt, single_spaces

if TYPE_CHECKING:
    from simgym.runs.checkpoint import Checkpoint

RUNTIMES = ("torch", "onnx")


def load_policy(
    source: str | Path,
    runtime: str = "torch",
    *,
    env: str | AnyEnv | None = None,
    device: str = "cpu",
    trust: Trust = False,
    **overrides: Any,
) -> Runner:
    """Load a policy into a runner, which has `act(obs)`, `reset(mask)` and `env_kwargs`.

    Args:
        source: A shipped name, a run folder (its last checkpoint), a checkpoint, an exported
            `.onnx` file, a `.zip` of Stable-Baselines3, "ws://host:port", "module:factory",
            "random", "expert", "constant-velocity" or "route-follower".
        runtime: What runs a checkpoint's network. "onnx" exports it first, which takes seconds.
            An exported file always runs in ONNX Runtime.
        env: An env or its id. The last seven kinds of source need it, and take its spaces. The
            others are checked against it.
        device: Where a checkpoint's network runs.
        trust: Lets a stored file name any code, or be unpickled.
        overrides: Changes to a checkpoint's policy settings, or a factory's further arguments.
            ONNX Runtime also takes `threads`, which is 1 by default.
    """
    if runtime not in RUNTIMES:
        raise unknown("runtime", runtime, RUNTIMES)
    if is_remote(source) and runtime == "torch":
        from simgym.remote.client import open_remote

        return open_remote(str(source), env, overrides, trust)
    trust = with_typed(trust, {"id": env if isinstance(env, str) else None})
    if runner := open_trained(source, runtime, device, overrides, trust):
        if env is None or isinstance(env, str):
            _require_its_files(source, runner, needed=env is not None)
        if env is not None:
            built = make_envs(env, 1, runner.env_kwargs) if isinstance(env, str) else env
            require_fit(source, runner, built)
        return runner
    source = policy_name(source) if isinstance(source, str) else source
    if runtime == "onnx":
        raise UserError(f"ONNX Runtime runs checkpoints and exported files, and not {source!r}.")
    if env is None:
        raise UserError(f"The policy {source!r} takes its spaces from an env: pass `env=ID`.")

    env = make_envs(env, 1, {}) if isinstance(env, str) else env
    observation_space, action_space = single_spaces(env)
    if source == "random":
        if not isinstance(action_space, gym.spaces.Box):
            raise UserError(f"The random policy needs continuous actions, not {action_space}.")
        policy: Any = _call(RandomPolicy, source, action_space, **overrides)
    elif source == "expert":
        policy = ExpertPolicy(getattr(env.unwrapped, "batch", env.unwrapped))
    elif source in BASELINES:
        if not ((task := task_in(env)) and source in task.baselines):
            raise UserError(f"This env has no policy {source}. It is for driving.")
        factory = resolve(task.baselines[str(source)])
        policy = _call(factory, source, observation_space, action_space, **overrides)
    elif _is_sb3_file(source):
        from simgym.policies.sb3.model import SavedSb3Policy

        path, overrides["trust"] = Path(source).expanduser(), trust is True
        policy = _call(SavedSb3Policy, source, path, observation_space, action_space, **overrides)
    else:
        policy = _call(resolve(str(source)), source, observation_space, action_space, **overrides)
        if not callable(getattr(policy, "decide", None)):
            raise UserError(f"{source} returned an object with no `decide(obs, time)` method.")
    env_id = env.spec.id if env.spec else None
    return Runner(policy, observation_space, action_space, control_dt(env), env_id)


def open_trained(
    source: str | Path,
    runtime: str = "torch",
    device: str = "cpu",
    overrides: Mapping[str, Any] | None = None,
    trust: Trust = False,
) -> Runner | None:
    """Open a checkpoint or an export, without checking it against an env. Other kinds give
    `None`."""
    checkpoint, overrides = find_checkpoint(source, trust), dict(overrides or {})
    if not (checkpoint or is_exported(source)):
        return None
    if checkpoint and runtime == "torch":
        return checkpoint.runner(device, overrides)
    from simgym.export.runtime import open_exported, open_model

    if device != "cpu":
        raise UserError(f"simgym runs ONNX on the cpu, and not on {device}.")
    threads = overrides.pop("threads", 1)
    if checkpoint:
        from simgym.export.writer import to_onnx

        return open_model(to_onnx(checkpoint.runner("cpu", overrides)), threads)
    for key in overrides:
        raise UserError(f"{source}: an exported policy is fixed. Give {key} to `simgym export`.")
    return open_exported(Path(source).expanduser(), threads, trust)


def _require_its_files(source: str | Path, runner: Runner, needed: bool) -> None:
    """An env that is made from `env_kwargs` must be the one trained on. A policy can act without
    their files, so unless they are `needed`, they may be gone."""
    values = [value for key, value in runner.env_kwargs.items() if f"env.{key}" in runner.inputs]
    paths = [path for value in values for path in (value if isinstance(value, list) else [value])]
    if runner.env_id and paths and (needed or all(Path(str(path)).exists() for path in paths)):
        same_files(source, runner, parse_settings(runner.env_id, runner.env_kwargs))


def is_remote(source: str | Path) -> bool:
    """Return whether `source` is the address of a policy's server."""
    return str(source).startswith(("ws://", "wss://"))


def is_exported(source: str | Path) -> bool:
    """Return whether `source` names an ONNX file, which need not exist."""
    if is_remote(source):
        return False
    return Path(source).suffix.lower() == ".onnx" and not Path(source).expanduser().is_dir()


def find_checkpoint(source: str | Path, trust: Trust = False) -> "Checkpoint | None":
    """Return the checkpoint that `source` names, or `None` for any other kind of policy."""
    if (folder := checkpoint_folder(source)) is None:
        return None
    from simgym.runs.checkpoint import Checkpoint  # imports torch, which the others do not need

    return Checkpoint.find(folder, trust)


def checkpoint_folder(source: str | Path) -> Path | None:
    """Return where `find_checkpoint` looks. Nothing there is read."""
    source = policy_name(source) if isinstance(source, str) else source
    if source in BASELINES or is_remote(source) or _is_sb3_file(source) or is_exported(source):
        return None
    shipped = shipped_policies()
    path = shipped[source] if source in shipped else Path(source).expanduser()
    if path.exists():
        return path
    if isinstance(source, str) and ":" in source and len(path.parts) == 1:
        return None
    raise UserError(
        f"There is no policy {str(source)!r}. Give a run folder, a checkpoint, module:factory, "
        f"ws://host:port, or one of: {', '.join([*shipped, *BASELINES])}."
    )


def _is_sb3_file(source: str | Path) -> bool:
    return Path(source).suffix == ".zip" and Path(source).expanduser().is_file()


def _call(factory: Any, source: str | Path, /, *spaces: Any, **overrides: Any) -> Any:
    try:
        inspect.signature(factory).bind(*spaces, **overrides)
    except TypeError as error:
        raise UserError(
            f"Cannot make the policy {source} from the env's spaces: {error}."
        ) from None
    return factory(*spaces, **overrides)
