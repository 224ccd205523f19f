"""The diffusion trainer's settings."""

from typing import Any

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from simgym.config import AbsolutePath, Config, OneOrMore
from simgym.training import TrainerSettings

Beta = tuple[PositiveFloat, PositiveFloat]


class SectionWeights(Config):
    critical_objects: NonNegativeFloat = 1.5
    explanation: NonNegativeFloat = 1.0
    future_meta_behavior: NonNegativeFloat = 2.0
    trajectory: NonNegativeFloat = 3.0


class NoiseSchedules(Config):
    """The Beta distribution from which each section draws its share of masked values."""

    critical_objects: Beta = (1.0, 2.0)
    explanation: Beta = (1.0, 1.0)
    future_meta_behavior: Beta = (1.0, 1.5)
    trajectory: Beta = (2.0, 1.0)


class DiffusionSettings(TrainerSettings):
    num_envs: PositiveInt = 256
    max_steps: PositiveInt = 400_000
    """Stop after this many frames. The learning rates and the expert's share fall over them."""
    more_envs: tuple[dict[str, Any], ...] = ()
    """Further envs to learn in. Each entry changes the section `env`, and may give `num_envs`."""
    recordings: OneOrMore[AbsolutePath] = ()
    """Files or folders of recorded traffic. Their logs drive, and are the targets."""
    recorded_envs: PositiveInt = 16
    dataset: AbsolutePath | None = None
    """A dataset folder to learn from, in place of the envs' expert."""
    rename: dict[str, str | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """New names for the dataset's columns."""
    rollout_steps: int = Field(8, ge=2)
    """Steps of every env in a round."""
    noise: NonNegativeFloat = 1.0
    """The most deviation of the swerves that perturb the expert's starts, in m/s²."""
    expert_share: float = Field(0.4, ge=0, le=1)
    """The share of envs that the expert still drives at the end. The policy drives the others."""
    focus: float = Field(0.6, ge=0, le=2)
    """The encoder draws a frame with a chance that goes as its error to this power."""
    encoder_share: NonNegativeFloat = 1.0
    """Frames that the encoder learns from, for each that is gathered. 0 leaves it as it is."""
    writer_share: PositiveFloat = 0.1
    """The same for the transformer. Half of them come in the last fifth of the run."""
    new_writer: bool = False
    """Whether the transformer starts afresh, so that `init_from` gives only the encoder."""
    section_weights: SectionWeights = SectionWeights()
    noise_schedules: NoiseSchedules = NoiseSchedules()
    batch_size: PositiveInt = 192
    writer_batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1.6e-3
    writer_learning_rate: PositiveFloat = 2e-3
    max_gradient_norm: PositiveFloat = 10.0
