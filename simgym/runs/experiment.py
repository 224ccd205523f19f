"""Experiments: an env, a policy and a trainer."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, PrivateAttr

from simgym.adapters.making import comparable_settings, resolve_settings
from simgym.config import Config, leaves, merge
from simgym.inputs.hashes import Inputs
from simgym.registry import MODELS, TRAINERS, lookup
from simgym.runs.kept import with_copies
from simgym.utils.yaml_text import dump_yaml

CONFIG = "config.yaml"
"""What a run calls its experiment."""
POLICY_KEYS = ("init_from", "teacher")
"""The settings of trainers that name a trained policy."""


class Section(Config):
    """A name, and the settings of what it names, which `Experiment.resolved` checks."""

    model_config = ConfigDict(extra="allow")

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class EnvSection(Section):
    """The section `env` of an experiment. Its other keys are the env's settings."""

    id: str = ""
    """A registered Gymnasium id, "module:id" or "module:attribute". A run on `trainer.dataset`
    needs none."""


class PolicySection(Section):
    """The section `policy` of an experiment. Its other keys are the model's settings."""

    name: str = "mlp"
    """A built-in model, or "module:Class"."""


class TrainerSection(Section):
    """The section `trainer` of an experiment. Its other keys are the trainer's settings."""

    name: str = "ppo"
    """A built-in trainer, or "module:Class"."""


class Experiment(Config):
    """All that decides a run."""

    seed: int = Field(0, ge=0, lt=2**31)
    """It seeds the first weights, the envs and the evaluations."""
    env: EnvSection = EnvSection()
    """The env to train in, and its settings."""
    policy: PolicySection = PolicySection()
    """The model to train, and its settings."""
    trainer: TrainerSection = TrainerSection()
    """The trainer, and its settings."""
    _inputs: Inputs = PrivateAttr({})

    @property
    def inputs(self) -> Inputs:
        """The hashes of the files that it names, as its run read them."""
        return self._inputs

    def with_inputs(self, inputs: Inputs) -> Self:
        known = self.model_copy()
        known._inputs = inputs
        return known

    def with_copies(self, run: Path, as_trained: bool = False) -> Self:
        """Return a copy in which the files that `run` keeps stand in for those that are gone."""
        return self.with_env(with_copies(self.env.id, self.env.settings, run, as_trained))

    def with_env(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with other values of some of the env's settings."""
        return self.model_copy(update={"env": self.env.model_copy(update=settings)})

    def resolved(self, typed: Collection[str] = ()) -> Self:
        """Return a copy with every setting checked, and every default written out. `typed` are the
        env's keys that come straight from the user."""
        env = resolve_settings(self.env.id, self.env.settings, "env.", typed)
        trainer = self.trainer_settings()
        if not self.env.id:
            trainer.require_no_need_of_env(self.env.settings)
        if changes := trainer.eval_env:
            scored = resolve_settings(
                self.env.id, merge(env, changes), "trainer.eval_env.", changes
            )
            # One setting may stand for others, as the arm's `cell` does.
            changes = {
                key: one for key, one in scored.items() if key in changes or one != env.get(key)
            }
            trainer = trainer.model_copy(update={"eval_env": changes})
        name, settings = trainer.adapt_policy(self.policy.name, self.policy.settings)
        policy = lookup("policy", name, MODELS).Settings.parse(settings, "policy.")
        sections = {
            "env": {"id": self.env.id, **env},
            "policy": {"name": name, **policy.model_dump(mode="json")},
            "trainer": {"name": self.trainer.name, **trainer.model_dump(mode="json")},
        }
        return self.parse({"seed": self.seed, **sections})

    def comparable(self) -> Self:
        """Return a copy that equals another if their settings mean the same."""
        env = EnvSection(id=self.env.id, **comparable_settings(self.env.id, self.env.settings))
        return self.model_copy(update={"env": env})

    def to_yaml(self) -> str:
        return dump_yaml(self.model_dump(mode="json"))

    def differences(self, other: Self) -> set[str]:
        """Return the dotted keys whose values differ. Entries of `more_envs` go by number."""
        mine, theirs = self._leaves(), other._leaves()
        return {key for key in mine | theirs if mine.get(key) != theirs.get(key)}

    def _leaves(self) -> dict[str, Any]:
        content = self.model_dump(mode="json")
        if isinstance(more := content["trainer"].get("more_envs"), list):
            content["trainer"]["more_envs"] = dict(enumerate(more))
        return dict(leaves(content))

    def trainer_settings(self) -> Any:
        """Check the section `trainer`, and return it as that trainer's `Settings`."""
        kind = lookup("trainer", self.trainer.name, TRAINERS)
        return kind.Settings.parse(self.trainer.settings, "trainer.")
