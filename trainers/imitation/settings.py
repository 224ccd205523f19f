"""The imitation trainer's settings, and their presets `chunked` and `diffusion`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from simgym.config import AbsolutePath, OneOrMore
from simgym.datasets.hub import locate
from simgym.datasets.reader import open_store
from simgym.errors import UserError, warn
from simgym.lerobot.names import LABEL
from simgym.policies.imitation import hooks_of
from simgym.policies.planner.settings import PlannerTraining
from simgym.policies.thinkact.settings import ThinkActTraining
from simgym.registry import MODELS, lookup
from simgym.training import TrainerSettings
from simgym.utils.envs import AnyVectorEnv

from ..optim.schedules import Schedule
from .recorded import Recorded, open_dataset


class ImitationSettings(TrainerSettings):
    """The settings that every preset has."""

    default_policy: ClassVar[str] = "visuomotor"
    learning_schedule: ClassVar[Schedule] = Schedule(0.1, 0.02, 0.4, last=0.02)
    handover: ClassVar[tuple[float, float]] = 0.25, 0.5
    """The shares of the run between which the model takes over envs from the expert."""
    longest_side: ClassVar[float] = math.inf
    """SOAP does not rotate a longer side of a matrix."""

    num_envs: PositiveInt = 64
    """The number of envs of the section `env`."""
    max_steps: PositiveInt = 150_000
    """Stop after this many frames. The learning rate and the expert's share fall over them, or over
    as many as `max_minutes` leaves time for."""
    more_envs: tuple[dict[str, Any], ...] = ()
    """Further envs to learn in. Each entry changes the section `env`, and may give its own
    `num_envs`. Evaluations use `env` alone."""
    dataset: AbsolutePath | None = None
    """A LeRobot folder, its Hub id or a robomimic file to learn from, in place of the envs' expert.
    With it, an experiment needs no env."""
    held_out: float | None = Field(None, ge=0, lt=1)
    """The share of the dataset's episodes that are left out, for validation. By default it is a
    tenth, or none if there is an env to score in."""
    rename: dict[str, str | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """New names for the dataset's columns, by their old ones. `null` leaves a column out."""
    rollout_steps: int = Field(32, ge=2)
    """The steps of every env in a round. From a dataset, a round draws as many frames."""
    noise: NonNegativeFloat = 0.3
    """Each env's noise on the expert's actions has a standard deviation of up to this, in the
    actions' units. The labels have no noise."""
    expert_share: float = Field(0.4, ge=0, le=1)
    """The share of envs that the expert still drives at the end. The policy drives the others."""
    batch_size: int = Field(128, ge=2)
    """The frames in a gradient step."""
    learning_rate: PositiveFloat = 2e-3
    """The highest learning rate of the optimiser, which is SOAP."""
    max_gradient_norm: PositiveFloat = 10.0
    """A gradient with a larger norm is scaled down to this."""

    @field_validator("dataset", mode="before")
    @classmethod
    def _download(cls, name: Any) -> Any:
        """A run then stores the folder of one commit."""
        return str(locate(name)) if name and isinstance(name, str) else name

    def further_envs(self) -> list[dict[str, Any]]:
        """Return the changes to the section `env` that give each further kind of env."""
        return list(self.more_envs)

    def require_no_need_of_env(self, env_settings: Mapping[str, Any]) -> None:
        if not self.dataset:
            raise UserError("Give trainer.dataset to learn from, or an env.id that has an expert.")
        scoring = ("eval_env", "disturbed_eval", "stop_at_success")
        keys = [f"env.{key}" for key in env_settings]
        for key in keys + [f"trainer.{key}" for key in scoring if getattr(self, key)]:
            raise UserError(f"{key} needs an env. Give env.id, or leave it out.")

    def in_place_of_env(self) -> AnyVectorEnv:
        assert self.dataset
        return Recorded(open_dataset(self.dataset, self.rename))

    def adapt_policy(self, name: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """Replace the default, mlp. Switch off the parts of a new model that have no labels."""
        name = self.default_policy if name == "mlp" else name
        for key, labels in hooks_of(lookup("policy", name, MODELS)).switches.items():
            if self.dataset and not self.init_from and settings.get(key, True):
                columns = open_store(Path(self.dataset)).info.renamed(self.rename).values()
                if missing := [one for one in labels if LABEL + one not in columns]:
                    warn(f"{self.dataset} has no label {missing[0]}, so policy.{key} is false.")
                    settings = settings | {key: False}
        return name, settings


class ChunkedSettings(ThinkActTraining, ImitationSettings):
    """The preset for models that act in chunks."""


class DiffusionSettings(PlannerTraining, ImitationSettings):
    """The preset for the planner."""

    default_policy = "planner"
    learning_schedule = Schedule(0.3, 0.01, 0.25, last=0.01)
    handover = 0.02, 0.12
    longest_side = 600

    num_envs: PositiveInt = 256
    """The number of envs of the section `env`."""
    max_steps: PositiveInt = 400_000
    """Stop after this many frames. The learning rates and the expert's share fall over them, or
    over as many as `max_minutes` leaves time for."""
    rollout_steps: int = Field(8, ge=2)
    """The steps of every env in a round. From a dataset, a round draws as many frames."""
    noise: NonNegativeFloat = 1.0
    """The standard deviation of the swerves that perturb the planner's expert, in m/s². For any
    other model, it is the noise of `chunked`."""
    batch_size: PositiveInt = 192
    """The frames in a gradient step of the encoder."""
    learning_rate: PositiveFloat = 1.6e-3
    """The encoder's highest learning rate. The optimiser is SOAP."""
    recordings: OneOrMore[AbsolutePath] = ()
    """Files or folders of recorded traffic to learn in too. The log drives, and is the trajectory's
    target in frames with 3 s of it left. The other sections' targets are the expert's."""
    recorded_envs: PositiveInt = 16
    """The number of envs that replay `recordings` with the log at the wheel. Twice as many replay
    them for the expert and the policy."""
    maps: OneOrMore[AbsolutePath] = ()
    """Files or folders of maps or recordings, to learn in with generated traffic."""
    map_envs: PositiveInt = 64
    """The number of envs on `maps`."""
    file_disturbances: dict[str, Any] | None = None
    """The disturbances of the envs on `maps` and `recordings`, but for those that a log drives."""

    def further_envs(self) -> list[dict[str, Any]]:
        disturbed = {"disturbances": self.file_disturbances}
        recorded = {"scenes": self.recordings, "num_envs": self.recorded_envs}
        replays = [recorded | {"expert": "log", "disturbances": None}, recorded | disturbed]
        replays[1]["num_envs"] = 2 * self.recorded_envs
        mapped = {"scenes": self.maps, "num_envs": self.map_envs, "traffic": "generated"}
        return [
            *self.more_envs,
            *replays * bool(self.recordings),
            *[mapped | disturbed] * bool(self.maps),
        ]
