"""All that the formulas need of each reference frame, and poses as states beside their frames."""

from typing import Any

import numpy as np

from simgym.jit.fused import Fused
from simgym.utils.arrays import Array

from ..model.ground import heights_under
from ..model.kinematics import local_poses, to_world
from ..onboard.rotations import LEANING, between, heading_frame, matrix, rotate, tilt_kept
from ..sim.control import LEAD_FRAMES
from ..sim.state import TRAVEL_FRAMES
from .body import Masses, momentum, move
from .formulas import Formulas, Quantities
from .state import Columns, half_angle, turned, yaws

_OUTLOOK_FRAMES = 14
"""The critic sees the reference now, and this many frames ahead."""


class Table:
    """`columns` has arrays [frames, size] by name, in the level frames of a state."""

    def __init__(self, env: Any, formulas: Formulas) -> None:
        self._robot, self._reference = env.robot, env.reference
        qpos, qvel = env.reference.qpos, env.reference.qvel
        self._centre = Fused(self._centre_of_mass, [], [qpos.shape[1], qvel.shape[1], 3])
        world = self._in_world(qpos, qvel, np.zeros((len(qpos), 3)))
        self._centres, self._yaws = world["offset"], yaws(world["quat"])
        motion = turned(world, *half_angle(-self._yaws))
        flips = np.sum(motion["quat"][1:] * motion["quat"][:-1], axis=1) < 0
        self._quats = motion["quat"] = motion["quat"] * (-1) ** np.r_[0, flips.cumsum()][:, None]

        poses = local_poses(env.robot.tree, qpos, qpos[:, :7])
        points = to_world(poses[:, formulas.links], formulas.spheres[:, :3])
        ground = np.empty(points.shape[:2])
        heights_under(env.state.ground, points.reshape(-1, 3), ground.reshape(-1))
        ahead = [env.reference.features[self._at(n)] for n in env.settings.future_frames]
        self.columns = _quantities(formulas, motion, ground) | self._travel() | self._sensed()
        self.columns |= {"ground": ground, "reference": np.hstack(ahead)}

    def _centre_of_mass(self, qpos: Array, qvel: Array, shift: Array) -> tuple[Array, Array]:
        moving, rotation = move(self._robot, qpos[7:], qvel[3:6], qvel[6:]), matrix(qpos[3:7])
        centre, flow, _ = momentum(Masses.of(self._robot, shift), moving)
        return qpos[:3] + rotation @ centre, qvel[:3] + rotation @ flow

    def _in_world(self, qpos: Array, qvel: Array, shift: Array) -> Quantities:
        found = self._centre.forward(np.hstack([qpos, qvel, shift], dtype=np.float32))
        centre = {"offset": found[:, :2], "height": found[:, 2:3], "velocity": found[:, 3:]}
        pose = {"quat": qpos[:, 3:7], "angles": qpos[:, 7:], "shift": shift}
        return centre | pose | {"spin": qvel[:, 3:6], "speeds": qvel[:, 6:]}

    def beside(self, frames: Array, qpos: Array, qvel: Array, shift: Array) -> Quantities:
        """Return the columns of states that poses and velocities decide, at these `frames`."""
        world = self._in_world(qpos, qvel, shift)
        world["offset"] = world["offset"] - self._centres[frames]
        state = turned(world, *half_angle(-self._yaws[frames]))
        state["quat"] *= np.copysign(1, np.sum(state["quat"] * self._quats[frames], 1))[:, None]
        return state

    def _at(self, frames: int) -> Array:
        """Return the row that is `frames` after each, within its clip."""
        rows = np.arange(len(self._quats)) + frames
        return np.asarray(rows.clip(self._reference.clip_start, self._reference.clip_end))

    def _travel(self) -> Quantities:
        centres, at, features = self._centres, self._at, self._reference.features
        outlook = np.hstack([features, features[at(_OUTLOOK_FRAMES)] - features])
        step = turned({"offset": centres[at(1)] - centres}, *half_angle(-self._yaws))
        return {
            "aim": self._reference.qpos[at(LEAD_FRAMES), 7:],
            "move": step["offset"],
            "turn": np.hstack(half_angle(self._yaws - self._yaws[at(1)])),
            "distance": np.linalg.norm(centres - centres[at(-TRAVEL_FRAMES)], axis=1)[:, None],
            "last": self._reference.clip_end[:, None],
            "outlook": (outlook - outlook.mean(0)) / (outlook.std(0) + 0.05),
        }

    def _sensed(self) -> Quantities:
        quat, ankles = self._quats, self._reference.ankles
        return {
            "quat": quat,
            "tilt_kept": tilt_kept(quat, LEANING),
            "heading": heading_frame(quat),
            "ankles": ankles.reshape(-1, 6),
            "stride": rotate(between(heading_frame(quat), quat), ankles[:, 0] - ankles[:, 1]),
        }


def _quantities(formulas: Formulas, motion: Quantities, ground: Array) -> Quantities:
    given, names = Columns.of(motion), list[str]()

    def describe(row: Array, under: Array) -> list[Array]:
        names.extend(found := formulas.quantities(given.split(row), under))
        return list(found.values())

    fused = Fused(describe, [], [given.size, ground.shape[1]])
    rows = fused.forward(np.hstack([given.join(motion), ground], dtype=np.float32))
    return dict(zip(names, np.hsplit(rows, np.cumsum(fused.sizes[:-1])), strict=True))
