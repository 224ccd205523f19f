"""What the operator can ask of a running robot: a velocity, or a clip by its name."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..controller import Controller
from ..network import Network
from ..rotations import Array
from ..stream import Stream
from ..transitions import START_FRAMES
from .messages import G1_JOINTS

_DEAD_ZONE = 0.1


class Repertoire:
    """The controller of the export `model`, and its clips.

    `clips` are files from `simgym retarget`. `skills` are pairs of an export and its own clip.
    """

    def __init__(
        self, model: Path, clips: Sequence[Path] = (), skills: Sequence[Sequence[Path]] = ()
    ) -> None:
        self.controller = controller = Controller(model)
        if others := [name for name in controller.joint_names if name not in G1_JOINTS]:
            raise ValueError(f"{model} is not for a G1, which has no {others[0]}.")
        if not controller.stream.gait:
            raise ValueError(f"{model} is from an older simgym, and has no gait. Export it again.")
        if not controller.network.about.get("stands", True):
            raise ValueError(
                f"{model} has learned only its own clips, so it cannot stand or be steered. Run "
                f"a tracker, such as an export of `humanoid`, and add: --skill {model} CLIP.npz"
            )
        self.slots = np.array([G1_JOINTS.index(name) for name in controller.joint_names])
        self.clips: dict[str, tuple[Array, Network | None]] = {}
        for path in clips:
            self._add(path, None)
        for export, path in skills:
            self._add(path, controller.read_skill(export))
        self.chosen, self._was_steered = next(iter(self.clips), ""), False

    def _add(self, path: Path, skill: Network | None) -> None:
        body, frames = self.controller.body, self.controller.read_clip(path)
        if path.stem in self.clips:
            raise ValueError(f"Two clips are named {path.stem}. Rename {path}.")
        if len(frames) < START_FRAMES:
            raise ValueError(f"{path} is shorter than the second that a clip takes to fade in.")
        trial = Stream(body, 0)
        for number, frame in enumerate(frames):
            if not (trial.push(frame) or np.allclose(frame, frames[number - 1], 0, 1e-9)):
                raise ValueError(f"{path}: frame {number} jumps, or is no pose of this robot.")
        if not all(map(body.is_on_its_feet, (*frames[:START_FRAMES], frames[-1]))):
            raise ValueError(
                f"{path} begins or ends on the floor, which no blend with the stance reaches. Cut "
                "it with `simgym retarget --start S --end S`."
            )
        self.clips[path.stem] = frames, skill

    def choose(self, by: int) -> None:
        """Move the choice on `by` places among the clips."""
        if names := list(self.clips):
            self.chosen = names[(names.index(self.chosen) + by) % len(names)]

    def play(self, name: str) -> None:
        """End any clip, and play the one of this `name`, if there is one."""
        self.controller.play(*self.clips.get(name, ((), None)))

    def steer(self, remote: Array) -> None:
        """Follow the remote's sticks. Once they rest at the centre, others may steer."""
        sticks = np.nan_to_num([remote["ly"], -remote["lx"], -remote["rx"]]).clip(-1, 1)
        shares = np.sign(sticks) * (np.abs(sticks) - _DEAD_ZONE).clip(0) / (1 - _DEAD_ZONE)
        gait = self.controller.stream.gait
        if gait and (shares.any() or self._was_steered):
            self.controller.steer(*shares * np.where(shares > 0, gait.fastest, -gait.slowest))
        self._was_steered = bool(shares.any())
