"""The settings that every policy on a vision-language model has."""

from typing import Literal

from pydantic import Field, PositiveInt

from simgym.config import Config

Precision = Literal["auto", "float32", "bfloat16"]


class BackboneSettings(Config):
    """Which parts of a pretrained model run, and how."""

    backbone: str | None = Field(None, min_length=1)
    """A pretrained model, as a Hub name or a folder. It needs the extra `backbone`."""
    backbone_layers: PositiveInt = 6
    """How many of its first layers read the text. The others are not kept."""
    vision_layers: PositiveInt | None = None
    """The same for a vision-language model's vision encoder. With `null`, all of them."""
    image_scale: float = Field(1.0, gt=0, le=16)
    """A vision-language model sees the image at this scale, rounded to whole tokens each way."""
    lora_rank: int = Field(16, ge=1, le=512)
    """The rank of the adapters on each projection of a vision-language model's text layers."""
    precision: Precision = "auto"
    """That of a vision-language model's products. With `auto`, a CPU infers from the text layers in
    INT8, and all else is in `bfloat16` where the processor has instructions for it. It can change
    after training."""
