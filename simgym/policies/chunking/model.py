"""What ACT and Diffusion Policy share as models, and how the imitation trainer batches for them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simgym.policies.backbones import BACKBONE
from simgym.policies.imitation import FEATURES, Batch, Encoder, ImitationHooks, Round, Update
from simgym.policies.layers import select_inputs
from simgym.policies.parts import action_vector
from simgym.policies.staged import Stage, StagedModel
from simgym.policies.stateful import Tensors
from simgym.utils.arrays import Array
from simgym.utils.spaces import Space, input_name, shapes

from .control import READS
from .senses import Senses
from .settings import ChunkSettings
from .targets import Targets

_SIDE_PER_FRAME = 5
"""SOAP rotates a matrix's side if it is at most this many times the batch. A longer one would cost
more than a fraction of the gradient's time."""


def shifted(images: Array, rows: Array, share: float) -> Array:
    """Return the `rows` of `images` [frames, height, width, channels], each moved at random by up
    to `share` of its sides. Their edges are drawn out into the gap."""
    sides = images.shape[1:3]
    down, right = margins = [round(share * side) for side in sides]
    padded = np.pad(images[rows], [(0, 0), (down, down), (right, right), (0, 0)], "edge")
    corners = [torch.randint(2 * margin + 1, rows.shape).tolist() for margin in margins]
    crops = zip(padded, *corners, strict=True)
    return np.stack([one[y : y + sides[0], x : x + sides[1]] for one, y, x in crops])


class ChunkHooks(ImitationHooks):
    """Images stay bytes. All that is random is drawn here, so that threads can share a batch."""

    reads_labels = False

    def __init__(self, model: Any, settings: Any, control_dt: float) -> None:
        super().__init__(model, settings, control_dt)
        self.shards = torch.get_num_threads() if model.device.type == "cpu" else 1
        self.longest_side = _SIDE_PER_FRAME * settings.batch_size
        cameras = model.senses.each_camera()
        self.image_shapes = {name: camera.shrinking.shape for name, camera in cameras.items()}
        model.label_spec[READS]["seconds"] = control_dt
        if backbone := model.senses.backbone:
            key = backbone.identity["sha256"]
            self.encoders = {k: Encoder(key, v.features, self._encode) for k, v in cameras.items()}

    @torch.inference_mode()
    def _encode(self, images: Array) -> Array:
        maps: Tensor = self.model.senses.backbone(torch.tensor(images, device=self.model.device))
        return maps.cpu().numpy()

    def updates(self, data: Round) -> Iterator[Update]:
        model, senses = self.model, self.model.senses
        if senses.vectors and not senses.normaliser.count:
            vectors = {name: data.frames.obs[name] for name in senses.vectors}
            first = replace(data.frames, obs=vectors, labels={}).take(data.rows).to(model.device)
            senses.update_statistics(first.obs)
            if model.settings.relative:
                model.targets.fit(senses.joined(first.obs), first.action)
        return super().updates(data)

    def _part(self, frames: Batch[Array], name: str, rows: Array) -> Array:
        if name in self.encoders or name not in self.image_shapes:
            return np.asarray(frames.labels.get(FEATURES + name, frames.obs[name])[rows])
        return shifted(frames.obs[name], rows, self.model.settings.shift)

    def batches(self, frames: Batch[Array], rows: Array, count: int) -> Iterator[Batch[Tensor]]:
        model = self.model
        for some in np.array_split(rows, count):
            obs = {name: self._part(frames, name, some) for name in model.senses.kinds}
            drawn = {name: values.numpy() for name, values in model.draw(len(some)).items()}
            yield Batch(obs, frames.action[some], frames.valid[some], drawn).to(model.device)


class ChunkModel(StagedModel):
    """It learns in the units of its `targets`, and answers in the actions' own units."""

    imitation_hooks = ChunkHooks
    keep_float = ("senses",)

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: ChunkSettings,
    ) -> None:
        actions = action_vector(action_space, self.controller)
        _, read = select_inputs(observation_space, settings.inputs)
        super().__init__(read, action_space, label_spec, settings)
        self.horizon, self.action_size = settings.horizon, actions.shape[0]
        self.senses, self.targets = Senses(read, label_spec, settings), Targets(actions)
        own = {"parts": self.senses.kinds, "actions": self.action_size}
        self.label_spec = label_spec | {READS: label_spec.get(READS, {}) | own}
        if self.senses.backbone:
            self.label_spec[BACKBONE] = self.senses.backbone.identity

    @abstractmethod
    def draw(self, count: int) -> Tensors:
        """Return the random numbers of the loss of `count` frames, which it gets as labels."""

    def anchors(self, obs: Tensors) -> Tensor:
        """Return the values [batch, 1, action] that the network's outputs are offsets from."""
        if self.senses.vectors:
            return self.targets.anchors(self.senses.joined(obs))
        return self.targets.spread.expand(next(iter(obs.values())).shape[0], 1, -1) * 0

    def reading_stage(self, read: Callable[[Tensors], tuple[Tensor, ...]], *outputs: str) -> Stage:
        """Make a stage that takes the observation's parts."""

        def run(*parts: Tensor) -> tuple[Tensor, ...]:
            return read(dict(zip(self.senses.kinds, parts, strict=True)))

        return Stage(run, list(map(input_name, self.senses.kinds)), list(outputs), {})

    def example_inputs(self, stage: str, known: Tensors) -> Tensors:
        kinds = {k: getattr(torch, self.senses.kinds[k]) for k in shapes(self.observation_space)}
        return known | {input_name(k): known[input_name(k)].to(kind) for k, kind in kinds.items()}
