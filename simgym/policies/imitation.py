"""What a model and the imitation trainer hand each other.

A model needs only `horizon` and `compute_loss(batch)`. One that gathers or batches its frames in
its own way also names a subclass of `ImitationHooks` as its `imitation_hooks`.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from simgym import ranks
from simgym.output.tensorboard import Board
from simgym.policies.base import Policy
from simgym.policies.runner import Runner
from simgym.utils.arrays import Array, Columns

T = TypeVar("T", Array, Tensor)
FEATURES = "features/"
MAIN_GROUP = "optimiser"


@dataclass
class Batch(Mapping[str, Any], Generic[T]):
    """Frames to learn from, with a row each. `batch.obs` and `batch["obs"]` are the same."""

    obs: dict[str, T]
    """The parts that the model reads. An observation that is no Dict is the part ""."""
    action: T
    """[rows, horizon, action]: the expert's actions from each frame on, in the env's units."""
    valid: T
    """[rows, horizon]: false past the end of an episode or a round, whose last action repeats."""
    labels: dict[str, T]
    """The task's labels, and "age", which counts the episode's frames just before each row."""
    options: dict[str, Any] = field(default_factory=dict)
    """What a model's own hooks tell its `compute_loss`."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def take(self, rows: Array | Tensor | slice) -> "Batch[T]":
        """Return the batch of some rows."""
        return self._map(lambda column: column[rows])

    def to(self, device: torch.device, **options: Any) -> "Batch[Tensor]":
        """Return arrays as tensors on `device`, with `options`. Doubles become floats."""
        return replace(self._map(lambda column: _as_tensor(column).to(device)), options=options)

    def _map(self, change: Callable[[Any], Any]) -> "Batch[Any]":
        obs, labels = ({k: change(v) for k, v in part.items()} for part in (self.obs, self.labels))
        return Batch(obs, change(self.action), change(self.valid), labels, self.options)


def _as_tensor(values: Array) -> Tensor:
    """Apple's `mps` has no doubles."""
    return torch.from_numpy(values.astype(np.float32) if values.dtype == np.float64 else values)


class Rollout(NamedTuple):
    """Who drives a vector env for one round of DAgger."""

    guided: Array
    """[envs]: true where the expert drives."""
    act: Callable[[Any, Array], tuple[Array, Columns]]
    """Takes the observation and the mask of first frames. Returns the model's actions, and any
    further labels."""
    label: Callable[[Any], Columns]
    """Takes the observation. Returns the labels, with the expert's "action", and optionally a mask
    "usable" of the frames to learn from."""
    noise: float = 0.0
    """The largest standard deviation of the Gaussian noise on the expert's actions."""


class Round(NamedTuple):
    """One round's frames, and where to report on them."""

    frames: Batch[Array]
    """Each episode's frames are in their order."""
    rows: Array
    """The frames to learn from."""
    progress: float
    """The share of `max_steps` that was done before this round."""
    board: Board
    step: int
    scalars: dict[str, float]
    """Hooks may add to these, which are logged when the round ends."""


class Encoder(NamedTuple):
    """A frozen network that reads pictures."""

    key: str
    """What tells it from any other."""
    shape: tuple[int, ...]
    """That of one picture's features."""
    run: Callable[[Array], Array]


class Group(NamedTuple):
    """Weights that have an optimiser of their own."""

    module: nn.Module
    learning_rate: float
    decay_from: float | None = None
    """The share of the run after which the learning rate falls. By default, the preset's."""


class Update(NamedTuple):
    """One gradient step."""

    batch: Batch[Tensor]
    group: str = MAIN_GROUP
    frames_done: float = 0
    """How far into the round the learning rate's schedule has got."""


class ImitationHooks:
    """How frames are gathered and batched for a model. `settings` are the trainer's."""

    required_labels: ClassVar[tuple[str, ...]] = ()
    optional_labels: ClassVar[tuple[str, ...]] = ()
    """A dataset's labels of either kind must be finite, and have the task's shapes."""
    switches: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The model's settings that turn false if a dataset lacks one of the labels given here."""
    reads_labels = True
    """If not, a dataset's labels stay unread, but for those that hold the expert's actions."""
    image_shapes: Mapping[str, tuple[int, ...]] = MappingProxyType({})
    """The shapes in which the model takes a dataset's images, where not those of its space."""
    encoders: Mapping[str, Encoder] = MappingProxyType({})
    """The frozen networks that read images first. A dataset's frames then have their cached
    outputs, as the labels `FEATURES` plus the part's name."""
    reset_frames = 0
    """How many first frames of extra episodes a round adds for each env. The label "fresh" marks
    them."""
    longest_side = math.inf
    """SOAP does not rotate a longer side of a matrix."""
    shards = 0
    """If not 0, this many threads share a batch, whose loss may then draw no random numbers."""

    def __init__(self, model: Any, settings: Any, control_dt: float) -> None:
        self.model, self.settings, self.control_dt = model, settings, control_dt
        self.horizon: int = getattr(model, "horizon", 0)
        """The actions in a frame's chunk. It is 0 for a model that learns from labels alone."""
        self.groups = {MAIN_GROUP: Group(model, settings.learning_rate)}
        self.extras: dict[str, nn.Module] = {}
        """Modules that only training uses, which checkpoints keep for resuming."""

    def policy(self) -> Policy:
        """Return the model as a policy."""
        policy: Policy = self.model
        return policy

    def driver(self, task: Any) -> Policy:
        """Return the policy that drives `task` for one round."""
        return self.policy()

    def rollout(self, task: Any, expert_share: float) -> Rollout:
        """Give each env of `task` to the noisy expert with the probability `expert_share`."""
        spaces = self.model.observation_space, self.model.action_space
        runner = Runner(self.driver(task), *spaces, self.control_dt)
        guided = torch.rand(task.num_envs).numpy() < expert_share

        def act(obs: Any, first: Array) -> tuple[Array, Columns]:
            runner.reset(first)
            runner.retire(guided)
            return runner.act(obs), {}

        return Rollout(guided, act, lambda _: task.labels(), self.settings.noise)

    def check_labels(self, labels: Columns, dataset: Path) -> None:
        """Refuse, convert or warn of a dataset's labels. By default, all are taken as they are."""

    def updates(self, data: Round) -> Iterator[Update]:
        """Yield a round's gradient steps, each of which is taken before the next is asked for."""
        model, size = self.model, self.settings.batch_size
        if not data.progress and hasattr(model, "update_statistics"):
            model.update_statistics(data.frames.take(data.rows).to(model.device).obs)
        count = max(1, round(min(ranks.numbers(len(data.rows))) / size))
        rows = data.rows[torch.randperm(len(data.rows)).numpy()]
        for number, batch in enumerate(self.batches(data.frames, rows, count)):
            yield Update(batch, frames_done=number * size * ranks.count)

    def compute_loss(self, batch: Batch[Tensor]) -> Any:
        """Return the loss of an update's batch, and a dict to log."""
        return self.model.compute_loss(batch)

    def batches(self, frames: Batch[Array], rows: Array, count: int) -> Iterator[Batch[Tensor]]:
        """Deal the shuffled `rows` into `count` batches. Parts are float32, as `step` gets them."""
        for some in np.array_split(rows, count):
            batch = frames.take(some).to(self.model.device)
            yield replace(batch, obs={name: part.float() for name, part in batch.obs.items()})


def hooks_of(model: Any) -> type[ImitationHooks]:
    """Return the hooks of a model or of its class."""
    return getattr(model, "imitation_hooks", ImitationHooks)
