"""The settings that every trainer has."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from simgym.config import Config
from simgym.disturbances.choice import DisturbanceSetting
from simgym.errors import UserError
from simgym.inputs.names import PolicyPath
from simgym.utils.envs import AnyVectorEnv


class DisturbedEvaluation(Config):
    """A second score of each evaluation, under disturbances."""

    disturbances: DisturbanceSetting = Field(min_length=1)
    """A preset such as `realistic`, or names with levels."""
    episodes: PositiveInt = 64
    """How many episodes it plays."""
    stop_at_success: float | None = Field(None, gt=0, le=1)
    """Training stops only once this success rate is reached too."""


class TrainerSettings(Config):
    """The settings that every trainer has."""

    num_envs: PositiveInt = 256
    """The number of envs in the batch."""
    max_steps: PositiveInt = 10_000_000
    """Training stops after this many env steps."""
    max_minutes: PositiveFloat | None = None
    """Training stops after this many minutes of wall-clock time. They include set-up, leave out the
    final evaluation and video, and add up over resumes."""
    checkpoint_seconds: PositiveFloat = 60.0
    """The wall-clock seconds between checkpoints."""
    eval_steps: NonNegativeInt = 1_000_000
    """The env steps between evaluations during training, or 0 for none. They use other seeds than
    the final evaluation."""
    eval_episodes: PositiveInt | None = None
    """The episodes of an evaluation, raised so that every case has one. The default is the task's
    number, which is cut to 256 during training."""
    eval_env: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Changes to the env's settings for evaluations, such as `motions` that training leaves out."""
    disturbed_eval: DisturbedEvaluation | None = None
    """Adds a score under disturbances. During training it is taken only once the plain one has
    reached `stop_at_success`."""
    video: bool | Literal["last"] = True
    """Whether a video is recorded at each evaluation, or only at the `last`."""
    export: bool = False
    """Whether the run ends by writing `policy.onnx`, with any controller beside it."""
    stop_at_success: float | None = Field(None, gt=0, le=1)
    """Training stops once an evaluation during it reaches this success rate, from 0 to 1."""
    init_from: PolicyPath | None = None
    """A shipped policy, a run folder or a checkpoint. The policy starts from its weights and input
    statistics, and must have its sizes, its inputs and its `env_kwargs`. The optimiser and any
    critic start afresh."""

    def require_no_need_of_env(self, env_settings: Mapping[str, Any]) -> None:
        """Refuse an experiment that names no env, unless the trainer has `in_place_of_env`."""
        raise UserError("env.id: this key is required.")

    def in_place_of_env(self) -> AnyVectorEnv:
        """Return what has the spaces and the rate of a run with no env. It is never stepped."""
        raise NotImplementedError

    def adapt_policy(self, name: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return the name and the settings of the model to train, given the experiment's."""
        return name, settings
