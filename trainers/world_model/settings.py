"""The settings of the world-model trainer."""

from itertools import pairwise
from typing import Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from simgym.config import Config, OneOrMore
from simgym.training import TrainerSettings

_SCHEDULE = ("learning_rate", "steady_iterations", "average")


class Stage(Config):
    """A later part of a run. It starts from the averaged weights, and its rates fall anew."""

    from_steps: NonNegativeInt
    """The env steps after which it begins."""
    learning_rate: PositiveFloat
    """The policy's first learning rate in it."""
    steady_iterations: PositiveInt
    """After this many of its iterations, the rates fall."""
    average: float = Field(ge=0, lt=1)
    """The share of itself that the moving average of the weights keeps at each iteration."""


class WorldModelSettings(TrainerSettings):
    """The settings of the trainer `world_model`. Actions count as lying in [-1, 1]."""

    num_envs: PositiveInt = 64
    """The number of envs in the batch."""
    rollout_steps: PositiveInt = 4
    """How many real steps every env takes in an iteration."""
    noise: NonNegativeFloat = 0.1
    """The deviation of the noise on real actions, from which the model learns what they do."""
    replay_steps: PositiveInt = 32_768
    """How many of the last env steps the model learns from. A checkpoint holds them."""
    recent_steps: PositiveInt = 4096
    """How many of the last env steps an imagined rollout may start from."""
    warm_up_iterations: NonNegativeInt = 10
    """The first iterations, in which only the model learns."""

    model_hidden: OneOrMore[PositiveInt] = (64, 64)
    """The widths of the dynamics model's hidden layers."""
    model_updates: PositiveInt = 3
    """The model's gradient steps in an iteration."""
    model_batch: PositiveInt = 512
    """The real steps in each of them."""
    model_learning_rate: PositiveFloat = 5e-3
    """The model's first learning rate."""

    horizon: int = Field(16, ge=2, le=256)
    """The steps of an imagined rollout."""
    batch: int = Field(128, ge=2)
    """The rollouts that are imagined in an iteration."""
    target_step: PositiveFloat = 0.1
    """How far an imagined action is moved along the return's gradient, on average. The policy is
    fitted to the results."""
    policy_updates: PositiveInt = 4
    """The policy's gradient steps in an iteration."""
    minibatches: int = Field(2, ge=2, multiple_of=2)
    """The rollouts are cut into this many batches, which those steps take in turn."""
    critic_updates: PositiveInt = 2
    """The critic's gradient steps in an iteration."""
    learning_rate: PositiveFloat = 2e-3
    """The policy's first learning rate."""
    freeze_sparse: bool = False
    """Whether the router and the routed experts of a policy such as `moe` stay as they are."""
    model_noise: NonNegativeFloat = 0.07
    """The deviation of the noise on the model's outputs, so that the policy cannot rely on them."""
    action_rate: NonNegativeFloat = 0.0
    """The weight in the loss of the mean squared change of the action."""
    effort: NonNegativeFloat = 0.01
    """The weight in the loss of the mean squared action. It also draws back an output that is
    beyond the bounds, where no other gradient reaches it."""
    discount: float = Field(0.98, ge=0, lt=1)
    """The factor by which a step counts less for each one that it lies ahead."""
    trace_decay: float = Field(0.95, ge=0, le=1)
    """The lambda of the return. Lower values rely more on the critic, and less on the model."""
    critic_hidden: OneOrMore[PositiveInt] = (128, 128)
    """The widths of the critic's hidden layers."""
    critic_learning_rate: PositiveFloat = 4e-3
    """The critic's first learning rate."""
    steady_iterations: PositiveInt = 120
    """After this many iterations, the learning rates fall with the count. So a run needs no set
    length."""
    rate_power: NonNegativeFloat = 0.75
    """They fall as the count to the minus this power. A steep fall suits one skill, whose errors
    are soon set by the gradient's noise."""
    average: float = Field(0.95, ge=0, lt=1)
    """The policy that is scored and stored is a moving average of the weights, which keeps this
    share of itself at each iteration. It grows longer as the rates fall."""
    stages: tuple[Stage, ...] = ()
    """Later stages, in the order of their steps. Each has `from_steps`, and its own
    `learning_rate`, `steady_iterations` and `average`."""

    def stage_at(self, steps: int) -> Stage:
        """Return the stage that a run is in after `steps` env steps."""
        first = Stage(from_steps=0, **{key: getattr(self, key) for key in _SCHEDULE})
        return [first, *(stage for stage in self.stages if stage.from_steps <= steps)][-1]

    @model_validator(mode="after")
    def _keep_stages_in_order(self) -> Self:
        if any(one.from_steps >= then.from_steps for one, then in pairwise(self.stages)):
            raise ValueError("each of stages must have more from_steps than the one before")
        return self

    @model_validator(mode="after")
    def _hold_a_rollout(self) -> Self:
        least = self.num_envs * (max(self.horizon, self.rollout_steps) + 2)
        if not least <= self.recent_steps <= self.replay_steps:
            raise ValueError(
                f"recent_steps must be from {least} to replay_steps, to hold a rollout of each env"
            )
        if self.batch < self.minibatches:
            raise ValueError("batch must be at least minibatches")
        return self
