"""Stable-Baselines3's networks as simgym policies."""

import math
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch
from pydantic import PositiveFloat, PositiveInt
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecNormalize, VecTransposeImage
from torch import Tensor, nn

from simgym.config import OneOrMore
from simgym.errors import UserError, require_finite, warn
from simgym.files import read_bytes
from simgym.policies.base import Policy
from simgym.policies.layers import InputSettings, select_inputs
from simgym.policies.model import Model
from simgym.policies.sb3.archive import MAX_BYTES, SavedModel
from simgym.policies.sb3.spaces import Printed
from simgym.utils.arrays import Array, Observation
from simgym.utils.spaces import Space, as_parts, shapes, space_to_json

Algorithm = Literal["ppo", "sac", "td3"]
CLIP, EPSILON = 10.0, 1e-8
"""Those of `VecNormalize`."""


class NormedSiLU(nn.Module):
    """What lies between the `mlp` policy's layers."""

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.silu(nn.functional.layer_norm(values, values.shape[-1:]))


_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "normed_silu": NormedSiLU}


class Sb3Settings(InputSettings):
    """The settings of the policy `sb3`, whose actor and critic read the same `inputs`."""

    algorithm: Algorithm = "ppo"
    """The algorithm whose networks these are. The `sb3` trainer fills this in."""
    hidden: OneOrMore[PositiveInt] | None = None
    """The widths of the actor's and the critic's hidden layers. By default, SB3's."""
    activation: Literal["tanh", "relu", "normed_silu"] | None = None
    """The activation between layers, where `normed_silu` is that of `mlp`. By default, SB3's."""
    initial_noise: PositiveFloat | None = None
    """The exploration's standard deviation, by default 1 at PPO's start and 0.1 for TD3. SAC learns
    its own."""


class Sb3Policy(Model):
    """The networks of Stable-Baselines3's PPO, SAC or TD3, with their input statistics."""

    Settings = Sb3Settings

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: Sb3Settings,
    ) -> None:
        keys, space = select_inputs(observation_space, settings.inputs)
        super().__init__(space, action_space, label_spec, settings)
        self.parts = as_parts(space)
        _require_supported(settings.algorithm, self.parts, action_space)
        self.algorithm = getattr(stable_baselines3, settings.algorithm.upper())
        images = "CnnPolicy" if is_image_space(space) else "MlpPolicy"
        self.kind = self.algorithm.policy_aliases["MultiInputPolicy" if keys[0] else images]

        self.options: dict[str, Any] = {}
        if settings.hidden:
            self.options["net_arch"] = list(settings.hidden)
        if settings.activation:
            self.options["activation_fn"] = _ACTIVATIONS[settings.activation]
        if settings.initial_noise and settings.algorithm == "ppo":
            self.options["log_std_init"] = math.log(settings.initial_noise)
        self.network = self.kind(_channels_first(space), action_space, lambda _: 0, **self.options)

        self.normalised = [
            key
            for key, part in self.parts.items()
            if isinstance(part, gym.spaces.Box) and not is_image_space(part)
        ]
        self.register_buffer("normalising", torch.tensor(False))
        for index, key in enumerate(self.normalised):
            shape = self.parts[key].shape or ()
            self.register_buffer(f"moments_{index}", torch.ones((2, *shape), dtype=torch.float32))

    def moments(self, key: str) -> Tensor:
        """Return a part's mean and variance [2, ...], which apply if `normalising` is set."""
        return self.get_buffer(f"moments_{self.normalised.index(key)}")

    def decide(self, obs: Observation, time: Array) -> Array:
        with self.stage("inputs"):
            parts = {key: as_parts(obs)[key] for key in self.parts}
            for key in self.normalised:
                require_finite(parts[key], "observation")
                if self.get_buffer("normalising"):
                    mean, variance = self.moments(key).cpu().numpy()
                    standard = (parts[key] - mean) / np.sqrt(variance + EPSILON)
                    parts[key] = standard.clip(-CLIP, CLIP)
                parts[key] = single_precision(parts[key])
        with self.stage("network"):
            actions: Array = self.network.predict(parts.get("", parts), deterministic=True)[0]
        return actions[:, None]


def single_precision(values: Array) -> Array:
    """Narrow float64, which SB3 would move to the device as it is, and which `mps` lacks."""
    return values.astype(np.float32) if values.dtype == np.float64 else values


def _require_supported(algorithm: str, parts: Mapping[str, Space], action_space: Space) -> None:
    for space in (*parts.values(), action_space):
        if "parts" in space_to_json(space) or np.any(getattr(space, "start", 0)):
            raise UserError(f"SB3 takes no nested Dict, and no choices from other than 0: {space}.")
    if isinstance(action_space, gym.spaces.Box):
        if not action_space.is_bounded():
            raise UserError(f"SB3 needs bounded actions, not {action_space}.")
    elif algorithm != "ppo":
        raise UserError(f"{algorithm} needs continuous actions, not {action_space}. Use ppo.")


def _channels_first(space: Space) -> Space:
    """The space as an SB3 algorithm hands it to its networks."""
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict([(key, _channels_first(part)) for key, part in space.items()])
    if isinstance(space, gym.spaces.Box) and is_image_space(space):
        is_ready = is_image_space_channels_first(space)
        return space if is_ready else VecTransposeImage.transpose_space(space)
    return space


class SavedSb3Policy(Policy):
    """A `.zip` that SB3 itself saved.

    `vec_normalize` is the file of the `VecNormalize` that it was trained under, or false if its
    observations were not normalised. That file is a pickle, so it needs `trust`.
    """

    def __init__(
        self,
        path: Path,
        observations: Space,
        actions: Space,
        vec_normalize: str | Path | Literal[False] | None = None,
        trust: bool = False,
    ) -> None:
        saved = SavedModel(path, trust)
        self._normaliser, parts = None, dict(as_parts(observations))
        if vec_normalize is not None and vec_normalize is not False:
            self._normaliser = _read_normaliser(vec_normalize, observations, trust)
            # It turns an image into floats, and changes the space to match.
            made = as_parts(self._normaliser.observation_space)
            parts |= {k: made[k] for k in made if k in parts and is_image_space(parts[k])}
        parts = {key: _channels_first(part) for key, part in parts.items()}
        _require_spaces(path, "observation", saved.observations, parts)
        _require_spaces(path, "action", saved.actions, as_parts(actions))
        parts = {key: parts[key] for key in saved.observations}
        if vec_normalize is None:
            _require_raw_inputs(path, saved.had_normaliser(parts))
        read = parts[""] if "" in parts else gym.spaces.Dict(list(parts.items()))
        self.network, self._keys = saved.network(read, actions), [key for key in parts if key]
        self.has_memory = hasattr(self.network, "lstm_hidden_state_shape")
        self.state: Any = None
        """A recurrent network's."""
        self._starts = np.ones(0, bool)

    def reset(self, mask: Array) -> None:
        if len(mask) != len(self._starts):
            self.state, self._starts = None, np.ones(len(mask), bool)
        self._starts |= mask

    def decide(self, obs: Observation, time: Array) -> Array:
        self.reset(np.zeros(len(time), bool))
        read: Any = self._normaliser.normalize_obs(obs) if self._normaliser else obs
        read = {key: read[key] for key in self._keys} or read
        actions, self.state = self.network.predict(read, self.state, self._starts, True)
        self._starts = np.zeros(len(time), bool)
        return actions[:, None]


def _require_spaces(
    path: Path, kind: str, trained: dict[str, Printed], given: Mapping[str, Space]
) -> None:
    """As SB3's own `load` does, but the env may have further parts."""
    for key, part in trained.items():
        if key not in given or not part.describes(given[key]):
            name = f"{kind} {key!r:.60}" if key else kind
            raise UserError(
                f"{path} was trained with {name} {part}, but the env has "
                f"{given.get(key, 'none')!s:.500}. Give --env the env that it was trained in. If "
                "that had wrappers such as RescaleAction, register it with them."
            )


def _require_raw_inputs(path: Path, normalised: bool | None) -> None:
    remedy = (
        "Give its statistics as policy.vec_normalize=FILE, with --trust. If the observations "
        "were not normalised, give policy.vec_normalize=false."
    )
    if normalised:
        raise UserError(f"{path} was trained under VecNormalize. {remedy}")
    if normalised is None:
        warn(f"{path} does not tell whether it was trained under VecNormalize. {remedy}")


def _read_normaliser(source: object, observations: Space, trust: bool) -> VecNormalize:
    if not isinstance(source, str | Path):
        raise UserError(f"policy.vec_normalize is a file or false, not {source!r:.40}.")
    data = read_bytes(path := Path(source).expanduser(), MAX_BYTES)
    if not trust:
        raise UserError(
            f"{path}: a saved VecNormalize is a pickle, which can run any code. If you trust the "
            "file, pass --trust, or trust=True."
        )
    try:
        normaliser = pickle.loads(data)
    except Exception:  # a damaged pickle can raise anything
        normaliser = None
    if not isinstance(normaliser, VecNormalize):
        raise UserError(f"{path}: cut short, or not a saved VecNormalize. Copy it again.")
    if (
        normaliser.norm_obs
        and shapes(normaliser.observation_space).items() - shapes(observations).items()
    ):
        raise UserError(
            f"{path} holds statistics of {normaliser.observation_space!s:.300}, but the env has "
            f"{observations!s:.300}. Give the file that was saved with the model."
        )
    return normaliser
