"""A `.zip` that Stable-Baselines3 saved, read from its JSON and its weights.

Beside each pickle in it, SB3 stores the object's attributes as text. That is enough to build its
own networks, and those of the user's project. Only a trusted file is unpickled.
"""

import base64
import importlib
import inspect
import io
import json
import math
import pickletools
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import json_to_data
from torch import nn

from simgym.errors import UserError
from simgym.files import read_bytes
from simgym.inputs.trust import require_trusted
from simgym.policies.sb3.spaces import printed_parts
from simgym.utils.arrays import Array
from simgym.utils.spaces import Space

MAX_BYTES, MAX_DATA_BYTES = 2**31, 2**28
_PICKLE = ":serialized:"
_POLICY_MODULES = {
    *(f"stable_baselines3.{name}.policies" for name in ("common", "dqn", "sac", "td3")),
    *(f"sb3_contrib.{name}.policies" for name in ("ars", "crossq", "qrdqn", "tqc")),
    *(f"sb3_contrib.common.{name}.policies" for name in ("maskable", "recurrent")),
}
_LAYER_MODULES = {
    "torch.nn.modules.activation",
    "torch.nn.modules.linear",
    "stable_baselines3.common.torch_layers",
}
_NOT_FOR_ACTING = {":type:", _PICKLE, "device", "optimizer_class", "optimizer_kwargs"}


class SavedModel:
    """The spaces, the network and the training history in a saved file."""

    def __init__(self, path: Path, trust: bool = False) -> None:
        self.path = path
        if not zipfile.is_zipfile(content := io.BytesIO(read_bytes(path, MAX_BYTES))):
            raise UserError(f"{path}: cut short, or not a zip file. Copy it again.")
        with self._reading(), zipfile.ZipFile(content) as archive:
            for name, limit in (("data", MAX_DATA_BYTES), ("policy.pth", MAX_BYTES)):
                if archive.getinfo(name).file_size > limit:
                    raise UserError(f"{path}: {name} is over the limit of {limit // 2**20} MiB.")
            self._data = json.loads(archive.read("data"))
            weights = io.BytesIO(archive.read("policy.pth"))
            self._weights = torch.load(weights, map_location="cpu", weights_only=True)
            self.observations = printed_parts(self._data["observation_space"])
            self.actions = printed_parts(self._data["action_space"])
            self._kind, self._options = self._unpickled() if trust else self._named()

    def network(self, observations: Space, actions: Space) -> BasePolicy:
        """Build the trained network, on the spaces that `self.observations` and `actions` print."""
        sde = {"use_sde": True} if self._data.get("use_sde") else {}
        # Building it draws first weights, which must not move the caller's random stream.
        with self._reading(), torch.random.fork_rng(devices=[]):
            bases = map(inspect.signature, self._kind.__mro__[:-1])
            # ARS has no optimiser, and another argument in that place.
            rate = [lambda _: 0] if any("lr_schedule" in one.parameters for one in bases) else []
            network: BasePolicy = self._kind(observations, actions, *rate, **(self._options | sde))
            network.load_state_dict(self._weights)
        return network

    def had_normaliser(self, observations: Mapping[str, Space]) -> bool | None:
        """Tell whether it was trained under `VecNormalize`, or `None` if the file does not say.

        PPO and A2C keep an original observation only then. The algorithms with a replay buffer
        always keep one, so there the sign is a last observation that the env cannot have given.
        """
        if self._data.get("_last_original_obs") is None:
            return False
        if "buffer_size" not in self._data:
            return True
        with self._reading():
            seen = self._floats("_last_obs", observations)
            original = self._floats("_last_original_obs", observations)
        pairs = [(observations[k], seen[k], original[k]) for k in seen.keys() & original.keys()]
        for space, one, other in pairs:
            if one.dtype != other.dtype or (_within(other, space) and not _within(one, space)):
                return True
        # `VecNormalize` gives float32.
        raw = all(one.dtype != np.float32 or np.array_equal(one, other) for _, one, other in pairs)
        return False if raw else None

    def _floats(self, name: str, observations: Mapping[str, Space]) -> dict[str, Array]:
        """The parts of a pickled observation that are floats, by a scan that runs nothing."""
        if self._data.get(name) is None:
            return {}
        found, key = {}, ""
        for _, value, _ in pickletools.genops(base64.b64decode(self._data[name][_PICKLE])):
            if isinstance(value, str) and value in observations:
                key = value
            elif isinstance(value, bytes | bytearray) and key in observations:
                shape = self._data["n_envs"], *(observations[key].shape or ())
                width = len(value) / math.prod(shape)
                if np.dtype(observations[key].dtype).kind == "f" and width in (4, 8):
                    found[key] = np.frombuffer(value, f"<f{width:.0f}").reshape(shape)
        return found

    def _unpickled(self) -> tuple[Any, dict[str, Any]]:
        data = json_to_data(json.dumps(self._data))
        options = data["policy_kwargs"].items()
        return data["policy_class"], {k: v for k, v in options if k not in _NOT_FOR_ACTING}

    def _named(self) -> tuple[Any, dict[str, Any]]:
        about = self._data["policy_class"]
        # The class's own name is only in the pickle, but its methods print it.
        method = re.search(r"<function (\w+)\.\w+ at ", str(list(about.values())))
        name = f"{about.get('__module__')}.{method[1] if method else '?'}"
        kind = self._class(name, _POLICY_MODULES, BasePolicy)
        options = {k: v for k, v in self._data["policy_kwargs"].items() if k not in _NOT_FOR_ACTING}
        for key, value in options.items():
            if isinstance(value, str):  # how SB3 writes what JSON cannot hold
                if not (layer := re.fullmatch(r"<class '(.+)'>", value)):
                    raise self._needs_trust(f"its policy_kwargs has {key:.40}={value:.120}")
                options[key] = self._class(layer[1], _LAYER_MODULES, nn.Module)
        return kind, options

    def _class(self, name: str, modules: set[str], base: type) -> type:
        """A class of `modules`, or one of the user's own project."""
        module, _, attribute = name.rpartition(".")
        found = None
        if all(part.isidentifier() for part in name.split(".")) and module != "__main__":
            if module not in modules:
                require_trusted(f"{module}:{attribute}", self.path)
            found = getattr(importlib.import_module(module), attribute, None)
        if not (inspect.isclass(found) and issubclass(found, base) and found.__module__ == module):
            raise self._needs_trust(f"its network needs {name:.120}")
        return found

    def _needs_trust(self, cause: str) -> UserError:
        return UserError(
            f"{self.path}: {cause}, which only its pickle holds, and a pickle can run any code. "
            "If you trust the file, pass --trust, or trust=True."
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (UserError, MemoryError):
            raise
        except ModuleNotFoundError as error:
            remedy = "Install it, or work in the folder that holds it."
            raise UserError(f"{self.path} needs the module {error.name}. {remedy}") from None
        except Exception as error:  # zipfile, json, torch and SB3 share no narrower base
            raise UserError(
                f"{self.path}: damaged, or not a model that Stable-Baselines3 saved "
                f"({error!r:.200}). Copy or save it again."
            ) from None


def _within(values: Array, space: Space) -> bool:
    assert isinstance(space, gym.spaces.Box)
    return bool(((values >= space.low) & (values <= space.high)).all())
