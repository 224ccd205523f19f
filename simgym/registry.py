"""Names for envs, trainers, policies and experiments.

The core knows tasks and trainers only as "module:attribute" strings, as it knows users' plug-ins.
"""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from simgym.errors import UserError, unknown
from simgym.files import package_path

ENVS = {"simgym/HumanoidTrack-v0": "simgym.envs.humanoid.env:HumanoidTrack"}
TRAINERS = {"ppo": "simgym.trainers.ppo:PPO"}
MODELS = {"mlp": "simgym.policies.mlp:MlpPolicy"}
RETARGETER = "simgym.envs.humanoid.motions.sources:retarget_files"


def resolve(reference: str) -> Any:
    """Import the object that "module:attribute" names."""
    module_name, _, attribute = reference.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), attribute)):
        raise UserError(f"Cannot read {reference!r}: expected module:attribute.")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise UserError(f"Cannot import {reference!r}: {error}.") from None
    if not hasattr(module, attribute):
        public = (name for name in vars(module) if not name.startswith("_"))
        raise unknown(f"attribute of {module_name}:", attribute, public)
    return getattr(module, attribute)


def lookup(kind: str, name: str, known: Mapping[str, str]) -> Any:
    """The trainer or model class behind a built-in name or a "module:attribute" string."""
    if name not in known and ":" not in name:
        raise unknown(kind, name, known)
    found = resolve(known.get(name, name))
    if not hasattr(found, "Settings"):
        raise UserError(f"{name} is not a simgym {kind}: it has no `Settings` class.")
    return found


def experiments() -> dict[str, Path]:
    """The built-in experiment files, which lie beside their tasks."""
    return {path.stem: path for path in sorted(package_path("envs").glob("*/experiments/*.yaml"))}


def register_env(env_id: str, task: str) -> None:
    """Register the `BatchedEnv` subclass "module:Class" for `gym.make` and `gym.make_vec`."""
    gym.register(
        env_id,
        entry_point="simgym.single:SingleEnv",
        vector_entry_point="simgym.batched:make_batched",
        kwargs={"task": task},
    )


def register_builtin_envs() -> None:
    for env_id, task in ENVS.items():
        register_env(env_id, task)
