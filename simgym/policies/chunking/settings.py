"""The settings of the policies `act` and `diffusion_policy`. Nothing here imports torch."""

from pathlib import Path
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from simgym.config import Config, OneOrMore

GROUPS = 8
"""The groups of the U-Net's normalisation."""


class ChunkSettings(Config):
    """The settings that both policies have."""

    inputs: OneOrMore[str] | None = Field(None, min_length=1)
    """The parts that the policy reads. By default, all but `privileged` and `text`."""
    horizon: int = Field(16, ge=1, le=1000)
    """The number of actions in a chunk."""
    execute: PositiveInt = 8
    """How many of them are taken before it decides again, and at most all. It may be changed after
    training."""
    real_time: bool = True
    """Under latency, a new chunk begins with the actions that are taken while it is computed, and
    parts from the last one by degrees. It may be changed after training."""
    relative: bool = True
    """An action that stays near one of the observation's values, as a joint's target stays near its
    angle, is learned as an offset from that value."""
    image_size: int = Field(96, ge=8)
    """A larger image is shrunk until its longer side has this many pixels."""
    channels: OneOrMore[PositiveInt] = Field((16, 32, 64), min_length=1)
    """The channels of each stage of a camera's residual network. The first stage has a quarter of
    the image's side, and each later one half of the one before."""
    blocks: OneOrMore[NonNegativeInt] = Field((0, 1, 0), min_length=1)
    """The residual blocks of each stage. The last number also holds for any further stages."""
    key_points: PositiveInt = 16
    """The number of key points that it finds in each stage's maps."""
    shift: float = Field(0.04, ge=0, le=0.5)
    """In training, each image is moved at random by up to this share of its sides."""
    backbone: str | None = Field(None, min_length=1)
    """The Hub name or the folder of a pretrained vision network, which reads the images in place of
    the residual ones. It stays frozen, so `blocks` and `shift` do not apply."""

    @property
    def stage_blocks(self) -> list[int]:
        """The blocks of each of the stages that `channels` has."""
        return [self.blocks[min(at, len(self.blocks) - 1)] for at in range(len(self.channels))]

    @field_validator("backbone")
    @classmethod
    def _find_the_folder(cls, name: str | None) -> str | None:
        is_folder = name and (path := Path(name).expanduser()).is_dir()
        return str(path.absolute()) if is_folder else name


class ActSettings(ChunkSettings):
    """The policy `act`."""

    width: PositiveInt = 96
    """The width of the transformer's tokens."""
    heads: PositiveInt = 4
    """The heads of each attention."""
    feedforward: PositiveInt = 256
    """The hidden width of each layer's MLP."""
    encoder_layers: NonNegativeInt = 1
    """The layers over the observation's tokens."""
    decoder_layers: PositiveInt = 1
    """The layers over the chunk's steps."""
    latent: NonNegativeInt = 16
    """The size of the CVAE's latent, which takes up a demonstrator's style. 0 leaves it out."""
    latent_layers: PositiveInt = 1
    """The layers of the CVAE's encoder, which only training runs."""
    kl_weight: NonNegativeFloat = 10.0
    """The weight of the latent's divergence from its prior."""
    ensembling: float | None = Field(None, ge=-0.5, le=0.5)
    """If given, it decides at every step, and averages all chunks that cover a step. Each weighs
    exp(-ensembling) times the one before it. It may be changed after training."""

    @model_validator(mode="after")
    def _share_out_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class DiffusionPolicySettings(ChunkSettings):
    """The policy `diffusion_policy`."""

    width: PositiveInt = 256
    """The width of the MLP that makes the U-Net's condition from the observation."""
    unet: OneOrMore[PositiveInt] = Field((32, 64), min_length=1, max_length=8)
    """The channels of each level of the U-Net, in multiples of 8."""
    kernel: int = Field(3, ge=1, le=31)
    """The steps of a chunk that one of its convolutions spans, which is an odd number."""
    sampler: Literal["ddim", "dpm"] = "ddim"
    """`dpm` is the second-order DPM-Solver++, which differs from DDIM from four steps on. It may
    be changed after training."""
    sampling_steps: int = Field(4, ge=1, le=1000)
    """How many times the U-Net runs for a chunk. It may be changed after training."""

    @model_validator(mode="after")
    def _fit_the_convolutions(self) -> Self:
        if any(channels % GROUPS for channels in self.unet):
            raise ValueError(f"each of unet must be a multiple of {GROUPS}")
        if not self.kernel % 2:
            raise ValueError("kernel must be odd")
        return self
