"""Models whose decision is several functions of tensors, which a controller calls as it needs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from simgym.policies.model import Model
from simgym.utils.arrays import Array


class Stage(NamedTuple):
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
    keep_float: ClassVar[tuple[str, ...]] = ()
    """The submodules that an INT8 export leaves in floating point."""

    @property
    @abstractmethod
    def stages(self) -> dict[str, Stage]:
        """In an order in which they can run."""

    @abstractmethod
    def example_inputs(self, stage: str, known: dict[str, Tensor]) -> dict[str, Tensor]:
        """`known`, which is an observation and what earlier stages gave, with all that it lacks."""

    def run_stage(self, name: str, *inputs: Array) -> list[Array]:
        device = self.device
        with torch.inference_mode():
            given = [torch.from_numpy(one).to(device) for one in inputs]
            return [output.cpu().numpy() for output in self.stages[name].run(*given)]
