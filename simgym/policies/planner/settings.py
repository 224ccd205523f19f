"""The planner's settings."""

from typing import Literal

from pydantic import Field, PositiveInt

from simgym.config import Config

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


class Decoding(Config):
    """How an answer is written. These can change after training."""

    decoder: DecoderName = "scaffold_speculative"
    rollouts: int = Field(1, ge=1, le=64)
    """1 is greedy. With more, that many trajectories are sampled and averaged."""
    temperature: float = Field(0.5, ge=1e-3, le=100)
    """Of the sampled trajectories."""
    confidence: float = Field(0.9, ge=0, le=1)
    """The diffusion decoders reveal every token that is this likely, or else the likeliest."""
    draft_ahead: bool = True
    """Whether the pass that verifies a block also drafts the next."""


class PlannerSettings(Decoding):
    vision: bool = True
    """If false, it reads only the ego's motion and the command."""
    channels: PositiveInt = 32
    """Of the first convolution. The later ones have two and three times as many."""
    hidden: PositiveInt = 256
    """The encoder's width."""
    width: int = Field(64, gt=0, multiple_of=HEADS)
    """The transformer's."""
    layers: PositiveInt = 3
