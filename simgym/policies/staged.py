"""Models whose decision is several functions of tensors, which a controller calls as it needs."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import ClassVar, NamedTuple

import gymnasium as gym
import torch
from torch import Tensor

from simgym.errors import UserError
from simgym.policies.model import Model
from simgym.utils.arrays import Array
from simgym.utils.spaces import Space, shapes


class Stage(NamedTuple):
    """A function of tensors, with the names of its inputs and its outputs."""

    run: Callable[..., tuple[Tensor, ...]]
    inputs: list[str]
    outputs: list[str]
    axes: Mapping[str, tuple[int, ...]]
    """For an input, the axes beside the batch whose length varies."""


class StagedModel(Model):
    """The controller holds all the branching and the memory, in numpy. So the same controller
    drives these stages in torch, or their export in ONNX Runtime."""

    controller: ClassVar[str]
    """Its name in the registry's `CONTROLLERS`. The class takes a function that runs a stage by
    name, the `label_spec`, and the settings as a dict."""

    @property
    @abstractmethod
    def stages(self) -> dict[str, Stage]:
        """The stages by name, in an order in which they can run."""

    @abstractmethod
    def example_inputs(self, stage: str, known: dict[str, Tensor]) -> dict[str, Tensor]:
        """Add what a stage lacks to `known`, which is an observation and earlier outputs."""

    def run_stage(self, name: str, *inputs: Array) -> list[Array]:
        """Run a stage on arrays, with no gradients."""
        device = self.device
        with torch.inference_mode():
            given = [torch.from_numpy(one).to(device) for one in inputs]
            return [output.cpu().numpy() for output in self.stages[name].run(*given)]


def read_parts(space: Space, names: Collection[str], policy: str, remedy: str) -> gym.spaces.Dict:
    """Return the space of the parts `names`, or refuse an env that lacks one."""
    if missing := [name for name in names if name not in shapes(space)]:
        raise UserError(f"{policy} reads {', '.join(missing)}. Use {remedy}.")
    assert isinstance(space, gym.spaces.Dict)
    return gym.spaces.Dict([(name, space[name]) for name in names])
