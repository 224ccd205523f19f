"""The think/act policy's settings."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from simgym.config import Config

CHUNK_STEPS = 16
HEADS = 4
DRAFTS = {"tiny": (1 / 3, 1), "small": (0.55, 1), "medium": (2 / 3, 2)}
"""Each draft model's share of the main model's width, and its layers."""


class Triggers(Config):
    enabled: bool = True
    """Think only on events. Otherwise Think runs for every chunk."""
    max_age_seconds: NonNegativeFloat = 3.0
    min_fit: float = Field(default=0.5, ge=0, le=1)
    """The scene has changed if the check finds it less likely than this that the plan holds."""
    min_confidence: float = Field(default=0.6, ge=0, le=1)
    """A plan that Think is less sure of than this is old at once."""


class Summarizer(Config):
    enabled: bool = True
    max_summary_tokens: int = Field(default=4, ge=1, le=4096)
    """The image is summarised on the largest square grid with no more cells than this."""
    top_k_patch_keep: int = Field(default=16, ge=1, le=65536)


class Speculation(Config):
    enabled: bool = True
    draft_model_size: str = "small"
    draft_tokens: int = Field(default=5, ge=1, le=64)
    fallback_threshold: float | None = Field(default=None, gt=0, le=1)
    """Also accept a drafted token to which the main model gives this probability."""

    @field_validator("draft_model_size", mode="before")
    @classmethod
    def _require_preset(cls, size: object) -> object:
        if not isinstance(size, str) or size not in DRAFTS:
            raise ValueError(f"this model has no such draft. Its presets are {', '.join(DRAFTS)}")
        return size


class CacheSettings(Config):
    enabled: bool = False
    top_k: int = Field(default=8, ge=1)
    """How many of the most similar entries are searched for one that began where the tool is."""
    similarity_threshold: float = Field(default=0.75, ge=-1, le=1)
    semantic_verify: bool = True
    ttl_seconds: PositiveFloat = 600.0
    capacity: int = Field(default=1024, ge=1, le=2**20)
    """Entries for each env."""


class ThinkActSettings(Config):
    think: bool = True
    """Without Think, one small network turns the observation into a plan for every chunk."""
    width: int = Field(default=96, ge=24, le=4096, multiple_of=24)
    layers: int = Field(default=3, ge=1, le=64)
    """Of Think's encoder, and of its decoder."""
    latent_steps: int = Field(default=6, ge=1, le=64)
    act_width: int = Field(default=256, ge=8, le=8192)
    head: Literal["regression", "flow"] = "regression"

    mode: Literal["fast", "full_reasoning"] = "fast"
    execute: int = Field(default=4, ge=1, le=CHUNK_STEPS)
    """Actions of a chunk that are taken before the next is asked for."""
    blend_steps: int = Field(default=2, ge=0, le=CHUNK_STEPS)
    """Steps over which the robot rejoins the path of a chunk that came late."""
    flow_steps: int = Field(default=4, ge=1, le=100)
    temperature: float = Field(default=0.0, ge=0, le=10)
    """The deviation of the noise that the flow head starts from."""
    event_triggers: Triggers = Triggers()
    latent_reasoning: bool = True
    visual_summarizer: Summarizer = Summarizer()
    speculative_decoding: Speculation = Speculation()
    motion_cache: CacheSettings = CacheSettings()

    @model_validator(mode="after")
    def _require_think(self) -> Self:
        if self.mode == "full_reasoning" and not self.think:
            raise ValueError("mode=full_reasoning needs a policy that was trained with think=true")
        return self

    def in_effect(self) -> Self:
        """These settings, with every technique of fast mode off in `full_reasoning`."""
        if self.mode == "fast":
            return self
        names = ("event_triggers", "visual_summarizer", "speculative_decoding", "motion_cache")
        off = {name: getattr(self, name).model_copy(update={"enabled": False}) for name in names}
        return self.model_copy(update=off | {"latent_reasoning": False})
