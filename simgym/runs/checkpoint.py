"""Checkpoints: a folder that holds all that is needed to act, and to resume training."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import save

import simgym
from simgym.adapters.making import policy_settings
from simgym.config import merge
from simgym.devices import select_device
from simgym.errors import NonFiniteError, UserError
from simgym.files import atomic, write_json
from simgym.inputs.hashes import Hashes, Inputs, hash_files
from simgym.inputs.trust import Trust, require_trusted
from simgym.inputs.versions import read_versioned
from simgym.policies.fit import TrainedOn
from simgym.policies.model import Model
from simgym.policies.runner import Runner
from simgym.registry import MODELS, lookup
from simgym.runs.experiment import Experiment
from simgym.runs.kept import run_of, with_copies
from simgym.utils.serialise import load_tensors, load_tree, save_tree
from simgym.utils.spaces import Space, space_from_json, space_to_json

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS, TRAINER_STATE = "policy.json", "policy.safetensors", "trainer.safetensors"
SCORES = "scores.json"


class Description(TrainedOn):
    """The content of `policy.json`."""

    format_version: int
    """The version of this file's format."""
    simgym_version: str
    """The version of simgym that wrote it."""
    experiment: Experiment
    """The resolved experiment that trained the policy."""
    label_spec: dict[str, Any]
    """The shapes and vocabularies of the task's labels."""
    steps: int
    """The env steps of training so far."""
    seconds: float
    """The wall-clock seconds of training so far."""


@dataclass(frozen=True)
class Checkpoint:
    """A folder with a policy's description and weights, and perhaps its trainer's state."""

    folder: Path
    description: Description

    @classmethod
    def write(
        cls,
        folder: Path,
        model: Model,
        experiment: Experiment,
        trainer_state: Any,
        *,
        control_dt: float,
        steps: int,
        seconds: float,
        scores: Mapping[str, Any] | None = None,
    ) -> Self:
        """Write a checkpoint, whole or not at all. With no `trainer_state` it cannot be resumed."""
        # Copies, since safetensors refuses a tensor that a model holds under two names.
        weights = {name: v.cpu().contiguous().clone() for name, v in model.state_dict().items()}
        for name, value in weights.items():
            if not value.isfinite().all():
                raise NonFiniteError(f"NaN or infinity in the weights {name}: not saving them.")
        description = Description(
            format_version=FORMAT_VERSION,
            simgym_version=simgym.__version__,
            experiment=experiment,
            env_kwargs=policy_settings(experiment.env.id, experiment.env.settings),
            observation_space=space_to_json(model.observation_space),
            action_space=space_to_json(model.action_space),
            label_spec=model.label_spec,
            control_dt=control_dt,
            steps=steps,
            seconds=seconds,
            inputs=experiment.inputs,
        )
        with atomic(folder) as temporary:
            write_json(temporary / DESCRIPTION, description.model_dump(mode="json"))
            (temporary / WEIGHTS).write_bytes(save(weights))
            if trainer_state is not None:
                save_tree(trainer_state, temporary / TRAINER_STATE)
            if scores is not None:
                write_json(temporary / SCORES, scores)
        return cls(folder, description)

    @classmethod
    def find(cls, path: Path, trust: Trust = False) -> Self:
        """Open a checkpoint, given as its folder or a file in it, or a run folder's last one.
        Without `trust`, one that names code beyond the user's plug-ins is refused."""
        if path.name in (DESCRIPTION, WEIGHTS, TRAINER_STATE):
            path = path.parent
        if not (path / DESCRIPTION).exists():
            found = list_checkpoints(path / "checkpoints") or list_checkpoints(path)
            if not found:
                raise UserError(
                    f"{path}: no checkpoint here. Expected a run folder, or a folder with "
                    f"{DESCRIPTION} and {WEIGHTS}."
                )
            path = found[-1]
        about = read_versioned(path / DESCRIPTION, Description, [FORMAT_VERSION])
        # Its trainer is left out: nothing ever imports that from here.
        named = [about.experiment.model_dump(include={"env", "policy"}), about.env_kwargs]
        require_trusted(named, path / DESCRIPTION, trust)
        return cls(path, about.migrated(about.experiment.env.id))

    @property
    def observation_space(self) -> Space:
        return space_from_json(self.description.observation_space)

    @property
    def action_space(self) -> Space:
        return space_from_json(self.description.action_space)

    @property
    def env_id(self) -> str:
        return self.description.experiment.env.id

    @cached_property
    def env_kwargs(self) -> dict[str, Any]:
        """The description's, with the run's own copies in the place of files that are gone."""
        stored = self.description.env_kwargs
        return with_copies(self.env_id, stored, run_of(self.folder), as_trained=True)

    @property
    def inputs(self) -> Inputs:
        return self.description.inputs

    def load_weights(self, model: Model, as_a_start: bool = False) -> None:
        """Fill `model` with the weights. Refuse one that has other sizes or reads other parts.
        `as_a_start` leaves its `fresh_parts` as they are."""
        weights = load_tensors(self.folder / WEIGHTS)[0]
        if as_a_start:
            fresh = model.fresh_parts(weights)
            weights = {k: v for k, v in weights.items() if not k.startswith(fresh)}
            weights |= {k: v for k, v in model.state_dict().items() if k.startswith(fresh)}
        wanted = {name: list(value.shape) for name, value in model.state_dict().items()}
        stored = {name: list(value.shape) for name, value in weights.items()}
        for name in sorted(wanted.keys() | stored.keys()):
            if wanted.get(name) != stored.get(name):
                raise UserError(
                    f"{self.folder / WEIGHTS}: {name} has shape {stored.get(name)} in the file, "
                    f"but {wanted.get(name)} in the model. Use the settings it was trained with."
                )
        trained = list(self.description.observation_space.get("parts", ()))
        if trained != (read := list(space_to_json(model.observation_space).get("parts", ()))):
            raise UserError(
                f"{self.folder}: the policy was trained to read {trained}, and not {read}. "
                "Use the settings it was trained with."
            )
        model.load_state_dict(weights)

    def hashes(self) -> Hashes:
        """Hash the weights and the policy's settings. Paths and times do not change how it acts."""
        policy = json.dumps(self.description.experiment.policy.model_dump(), sort_keys=True)
        digest = hashlib.sha256(policy.encode()).hexdigest()
        return hash_files([self.folder / WEIGHTS]) | {DESCRIPTION: digest}

    def trainer_state(self) -> Any:
        return load_tree(self.folder / TRAINER_STATE)

    def runner(self, device: str = "cpu", overrides: Mapping[str, Any] | None = None) -> Runner:
        """Build the model, with `overrides` of its settings, and return it ready to act."""
        about = self.description
        kind = lookup("policy", about.experiment.policy.name, MODELS)
        settings = merge(about.experiment.policy.settings, overrides or {})
        # Building a model draws its first weights, which must not move the caller's random stream.
        with torch.random.fork_rng(devices=[]):
            model = kind(
                *about.spaces(), about.label_spec, kind.Settings.parse(settings, "policy.")
            )
        self.load_weights(model)
        about = about.model_copy(update={"env_kwargs": self.env_kwargs})
        return about.runner(model.to(select_device(device)).eval(), self.env_id or None)


def checkpoint_name(steps: int) -> str:
    """Return the name of the folder for so many env steps. Names sort by age."""
    return f"step-{steps:012d}"


def list_checkpoints(folder: Path) -> list[Path]:
    """Return the whole checkpoints in `folder`, oldest first."""
    return sorted(folder.glob("step-" + "[0-9]" * 12))
