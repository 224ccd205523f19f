"""The think/act policy's settings, and those of its training."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from simgym.config import Config
from simgym.policies.vlm.settings import BackboneSettings

CHUNK_STEPS = 16
HEADS = 4
DRAFTS = {"tiny": (1 / 3, 1), "small": (0.55, 1), "medium": (2 / 3, 2)}
"""Each draft model's share of the main model's width, and its layers."""


class Triggers(Config):
    """The events on which Think runs."""

    enabled: bool = True
    """Whether Think runs only on events. If not, it runs for every chunk."""
    max_age_seconds: NonNegativeFloat = 3.0
    """A plan is renewed after this many seconds, if the gripper is empty."""
    min_fit: float = Field(default=0.5, ge=0, le=1)
    """The scene has changed if the check gives the plan a lower probability than this."""
    min_confidence: float = Field(default=0.6, ge=0, le=1)
    """A plan in which Think has less confidence than this is renewed at once, so that Think keeps
    looking while its target is hidden or gone."""


class Summarizer(Config):
    """The compression of the scene image's tokens."""

    enabled: bool = True
    """Whether Think reads only some patches, and summaries of the others."""
    max_summary_tokens: int = Field(default=4, ge=1, le=4096)
    """The other patches are averaged on the largest square grid with at most this many cells."""
    top_k_patch_keep: int = Field(default=16, ge=1, le=65536)
    """The number of patches with the highest prior that keep their own tokens."""


class Speculation(Config):
    """Speculative decoding, wherever text is written."""

    enabled: bool = True
    """Whether a draft model proposes tokens, which the main decoder checks in one pass."""
    draft_model_size: str = "small"
    """The draft model: `tiny`, `small` or `medium`, with 9 to 13, 5 to 6 or about 3 times fewer
    weights than the decoder."""
    draft_tokens: int = Field(default=5, ge=1, le=64)
    """The number of tokens in a draft."""
    fallback_threshold: float | None = Field(default=None, gt=0, le=1)
    """A drafted token is also accepted if the main decoder gives it this probability. Over 0.5 that
    changes nothing. With `null`, the text is that of greedy decoding."""

    @field_validator("draft_model_size", mode="before")
    @classmethod
    def _require_preset(cls, size: object) -> object:
        if not isinstance(size, str) or size not in DRAFTS:
            raise ValueError(f"this model has no such draft. Its presets are {', '.join(DRAFTS)}")
        return size


class CacheSettings(Config):
    """The cache of earlier chunks."""

    enabled: bool = False
    """Whether a cached chunk may answer in place of Act."""
    top_k: int = Field(default=8, ge=1)
    """Of this many entries with the most similar view, the one that began nearest answers."""
    similarity_threshold: float = Field(default=0.75, ge=-1, le=1)
    """The least cosine similarity between the wrist image's features and an entry's."""
    semantic_verify: bool = True
    """Whether the check must confirm the target first. If it fails, the entry is evicted and Think
    runs."""
    ttl_seconds: PositiveFloat = 600.0
    """An entry expires after this many seconds of simulated time."""
    capacity: int = Field(default=1024, ge=1, le=2**20)
    """The most entries for each env. A full cache drops its oldest."""


class ThinkActSettings(BackboneSettings):
    """The policy `thinkact`. The settings from `mode` on can change after training."""

    think: bool = True
    """Whether it reasons. If not, one pass of a network takes the place of reasoning. Under
    `language=grammar`, that is a CNN that makes the plan, for every chunk."""
    language: Literal["grammar", "free", "vlm"] = "grammar"
    """It reads the tokens of `instruction` with `grammar`. The other two read any `text`, about the
    built-in objects and bins. For `free`, a `backbone` is a text encoder to read with too. For
    `vlm`, it is the vision-language model that reads and reasons."""
    width: int = Field(default=96, ge=24, le=4096, multiple_of=24)
    """The width of Think's encoder and of its decoder, which is a multiple of 24."""
    layers: int = Field(default=3, ge=1, le=64)
    """The number of layers in Think's encoder, and in its decoder."""
    patch_channels: int = Field(default=16, ge=1, le=1024)
    """The width of the CNN that spots entities in the scene image."""
    latent_steps: int = Field(default=6, ge=1, le=64)
    """The number of latents, for `grammar` and `vlm`. With `free`, the order decides."""
    act_width: int = Field(default=256, ge=8, le=8192)
    """The width of Act's hidden layers."""
    head: Literal["regression", "flow"] = "regression"
    """How Act makes a chunk: by `regression`, or by `flow` matching."""

    mode: Literal["fast", "full_reasoning"] = "fast"
    """`full_reasoning` runs all visual tokens, the text and Act for every chunk, whatever the
    switches below say."""
    execute: int = Field(default=4, ge=1, le=CHUNK_STEPS)
    """The actions that are taken from one decision to the next. The rest of the 16 bridge a
    delay."""
    blend_steps: int = Field(default=2, ge=0, le=CHUNK_STEPS)
    """The steps over which the robot rejoins the path of a late chunk. 0 leaves the gap open."""
    max_delay_steps: int = Field(default=3, ge=0, le=8)
    """The longest delay of observations or actions that the policy detects and makes up for."""
    min_certainty: float = Field(default=0.5, ge=0, le=1)
    """An order is declined if its likeliest reading has a lower probability. With `vlm`, only
    the latents have one."""
    zero_latents: bool = False
    """Whether the latents are replaced by zeros, which shows what they carry."""
    flow_steps: int = Field(default=4, ge=1, le=100)
    """The number of the flow head's Euler steps."""
    temperature: float = Field(default=0.0, ge=0, le=10)
    """The standard deviation of the noise that the flow head starts from."""
    event_triggers: Triggers = Triggers()
    """The events on which Think runs."""
    latent_reasoning: bool = True
    """Whether Think reasons in latents, in place of text."""
    visual_summarizer: Summarizer = Summarizer()
    """The compression of the scene image's tokens."""
    speculative_decoding: Speculation = Speculation()
    """The drafting of text, which acts with `latent_reasoning` off, and in `verbalise`."""
    motion_cache: CacheSettings = CacheSettings()
    """The cache of earlier chunks."""

    @model_validator(mode="after")
    def _require_think(self) -> Self:
        if self.mode == "full_reasoning" and not self.think:
            raise ValueError("mode=full_reasoning needs a policy that was trained with think=true")
        if self.backbone and self.language == "grammar":
            raise ValueError("backbone needs language=free or language=vlm")
        if self.language == "vlm" and not (self.backbone and self.think):
            raise ValueError("language=vlm needs a backbone, and think=true")
        return self

    def in_effect(self) -> Self:
        """Return these settings, with every technique of fast mode off in `full_reasoning`."""
        if self.mode == "fast":
            return self
        names = ("event_triggers", "visual_summarizer", "speculative_decoding", "motion_cache")
        off = {name: getattr(self, name).model_copy(update={"enabled": False}) for name in names}
        return self.model_copy(update=off | {"latent_reasoning": False})


class Lessons(Config):
    """What a policy with `language=free` learns in each round. Its four parts share no weights."""

    motion: bool = True
    """Whether Think and Act learn from the round's frames."""
    reading: int = Field(default=32, ge=0)
    """The batches of typed orders that the reader learns from."""
    reasoning: int = Field(default=8, ge=0)
    """The batches of scenes and steps that the reasoner learns from."""
    writing: int = Field(default=16, ge=0)
    """The batches from which the reasoner in text and its drafts learn."""
    languages: tuple[Literal["en", "de", "es", "fr", "zh"], ...] = Field(
        default=("en",), min_length=1
    )
    """The languages of the typed orders. One that is named twice is drawn twice as often."""


class ThinkActTraining(Config):
    """The trainer's settings that only the think/act policy reads."""

    fresh_scenes: int = Field(default=10, ge=0)
    """For `thinkact`, the first frames of extra episodes to train on, for each env and round. They
    give Think more instructions than whole episodes would."""
    think_share: float = Field(default=0.5, gt=0, le=1)
    """For `thinkact`, the share of a batch that Think learns from."""
    text_share: float = Field(default=0.2, ge=0, le=1)
    """For `thinkact`, the share of Think's frames that also train the text, the verbaliser and the
    drafts."""
    lessons: Lessons = Lessons()
    """For `thinkact` with `language=free`, what each round teaches. `vlm` reads `motion` and
    `reasoning`, and with `reading: 0` its backbone learns only to see."""
    backbone_scenes: int = Field(default=2, ge=1)
    """For `thinkact` with `language=vlm`, the scenes in a gradient step. Each has 12 orders."""
    backbone_learning_rate: PositiveFloat = 2e-3
    """The highest learning rate of that backbone's adapters, and of the parts around it."""
