"""The planner's settings, and those of its training."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from simgym.config import Config
from simgym.policies.vlm.settings import BackboneSettings

HEADS = 2
DecoderName = Literal[
    "scaffold_speculative",
    "self_speculative",
    "section_diffusion",
    "full_diffusion",
    "autoregressive",
    "scaffold_autoregressive",
    "regression",
]
Beta = tuple[PositiveFloat, PositiveFloat]


class Decoding(Config):
    """How an answer is written. These can change after training."""

    decoder: DecoderName = "scaffold_speculative"
    """The method that writes the answer. It can change after training."""
    rollouts: int = Field(1, ge=1, le=64)
    """1 is greedy. With more, the first three sections are decoded once, and this many trajectories
    are sampled and averaged. It can change after training."""
    temperature: float = Field(0.5, ge=1e-3, le=100)
    """The temperature of the sampled trajectories. It can change after training."""
    confidence: float = Field(0.9, ge=0, le=1)
    """A pass of diffusion reveals every token that has this probability, or else the likeliest one.
    It can change after training."""
    draft_ahead: bool = True
    """Whether speculation drafts and verifies all sections in the same passes. If not, it takes one
    section at a time. It can change after training."""
    longitudinal: str | None = None
    """A behaviour, such as `stop`, that every answer is made to hold. The trajectory then follows
    from it. It can change after training."""
    lateral: str | None = None
    """The same for a behaviour such as `lane_change_left`. It can change after training."""


class PlannerSettings(BackboneSettings, Decoding):
    """The policy `planner`."""

    vision: bool = True
    """Whether the encoder reads the cameras. If not, it reads only `ego`, `command`, `route` and
    `delay`. A `backbone` reads them either way."""
    channels: PositiveInt = 32
    """The channels of the first convolution. The later ones have two and three times as many."""
    hidden: PositiveInt = 256
    """The width of the encoder."""
    width: int = Field(64, gt=0, multiple_of=HEADS)
    """The width of the transformer, which has two heads. With a `backbone`, that of the inputs
    that it adds to the backbone's, and of its heads."""
    layers: PositiveInt = 3
    """The number of the transformer's layers, if it has no `backbone`."""


class SectionWeights(Config):
    """The weight of each section's diffusion loss."""

    critical_objects: NonNegativeFloat = 1.5
    """The weight of the flags."""
    explanation: NonNegativeFloat = 1.0
    """The weight of the explanation's words."""
    future_meta_behavior: NonNegativeFloat = 2.0
    """The weight of the two behaviours."""
    trajectory: NonNegativeFloat = 3.0
    """The weight of the accelerations."""


class NoiseSchedules(Config):
    """The Beta distribution from which each section draws its share of masked values."""

    critical_objects: Beta = (1.0, 2.0)
    """The two shape parameters for the flags."""
    explanation: Beta = (1.0, 1.0)
    """The two shape parameters for the explanation's words."""
    future_meta_behavior: Beta = (1.0, 1.5)
    """The two shape parameters for the behaviours."""
    trajectory: Beta = (2.0, 1.0)
    """The two shape parameters for the accelerations."""


class PlannerTraining(Config):
    """The trainer's settings that only the planner reads."""

    focus: float = Field(0.6, ge=0, le=2)
    """A frame is drawn with a probability in proportion to the encoder's error to this power."""
    caution: float = Field(1.5, ge=0, le=100)
    """A frame is drawn this much more often for each m/s² that the expert brakes harder than the
    car does. At 0, the policy brakes only for what it finds likelier than not."""
    encoder_share: NonNegativeFloat = 1.0
    """The frames that the encoder learns from, for each that is gathered. 0 leaves it as it is."""
    writer_share: PositiveFloat = 0.1
    """The frames that the transformer learns from, for each that is gathered. Half of them come in
    the last fifth of the run."""
    new_writer: bool = False
    """Whether the transformer starts afresh, so that `init_from` gives only the encoder."""
    section_weights: SectionWeights = SectionWeights()
    """The weight of each section's diffusion loss."""
    noise_schedules: NoiseSchedules = NoiseSchedules()
    """The Beta distribution from which each section draws its share of masked values."""
    writer_batch_size: PositiveInt = 32
    """The frames in a gradient step of the transformer."""
    writer_learning_rate: PositiveFloat = 2e-3
    """The transformer's highest learning rate."""
