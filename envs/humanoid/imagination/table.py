"""All that the formulas need of each reference frame, and poses as states beside their frames."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from simgym.jit.fused import Fused
from simgym.utils.arrays import Array

from ..model.ground import heights_under
from ..model.kinematics import local_poses, to_world
from ..onboard.rotations import LEANING, between, heading_frame, matrix, rotate, tilt_kept
from ..sim.control import LEAD_FRAMES
from ..sim.reference import lay_end_to_end, rows_after
from ..sim.state import TRAVEL_FRAMES, Reference
from .balance import balance
from .body import Masses, momentum, move
from .formulas import Formulas, Quantities
from .state import Columns, half_angle, turned, yaws

_OUTLOOK_FRAMES = 14
"""The critic sees the reference now, and this many frames ahead."""
_CHUNK_FRAMES = 8192
"""Rows are worked out for about this many frames at a time, which bounds the memory."""


class Table:
    """`rows` has the `columns` of each frame of an env's reference, in a state's level frames."""

    def __init__(self, env: Any, formulas: Formulas, typical: Sequence[Array]) -> None:
        """`means` and `deviations` have the statistics of the `typical` motions, by name."""
        self._env, self._formulas, reference = env, formulas, env.reference
        sizes = reference.qpos.shape[1], reference.qvel.shape[1], 3
        self._centre = Fused(self._centre_of_mass, [], sizes)
        self._describe: tuple[Fused, list[str]] | None = None
        sample = self._columns(lay_end_to_end(list(typical), env.state.robot, env.state.ground))
        self.means = {name: values.mean(0) for name, values in sample.items()}
        self.deviations = {name: values.std(0) for name, values in sample.items()}
        self.columns = Columns.of(sample)
        self.rows = np.zeros((len(reference.qpos), self.columns.size), np.float32)
        self._editions: dict[int, Any] = {}
        self._fill(slice(0, env.reel.first_row if env.reel else len(self.rows)))

    def refresh(self) -> None:
        """Follow the rows that the env's reel has renewed."""
        for half, edition in self._env.reel.editions.items() if self._env.reel else ():
            if self._editions.get(half) != edition:
                self._fill(edition[1])
                self._editions[half] = edition

    def _fill(self, rows: slice) -> None:
        reference, start = self._env.reference, rows.start
        while start < rows.stop:
            stop = reference.clip_end[min(start + _CHUNK_FRAMES, rows.stop) - 1] + 1
            part = Reference(*(array[start:stop] for array in reference))
            columns = self._columns(
                part._replace(clip_start=part.clip_start - start, clip_end=part.clip_end - start)
            )
            columns["last"] = part.clip_end[:, None]
            spread = self.deviations["outlook"] + 0.05
            columns["outlook"] = (columns["outlook"] - self.means["outlook"]) / spread
            self.rows[start:stop], start = self.columns.join(columns), stop

    def _columns(self, reference: Reference) -> Quantities:
        qpos, firsts = reference.qpos, np.unique(reference.clip_start)[1:]
        world = self._in_world(qpos, reference.qvel, np.zeros((len(qpos), 3)))
        yaw = np.vstack([yaws(quats) for quats in np.split(world["quat"], firsts)])
        motion = turned(world, *half_angle(-yaw))
        motion["quat"] = np.vstack([_unflipped(one) for one in np.split(motion["quat"], firsts)])

        robot, formulas = self._env.robot, self._formulas
        poses = local_poses(robot.tree, qpos, qpos[:, :7])
        points = to_world(poses[:, formulas.links], formulas.spheres[:, :3])
        ground = np.empty(points.shape[:2])
        heights_under(self._env.state.ground, points.reshape(-1, 3), ground.reshape(-1))
        found = self._quantities(motion, ground) | _travel(reference, world["offset"], yaw)
        footing = robot.soles(qpos)[..., :2], found["clearances"]
        lean, found["bearing"] = balance(reference, world["offset"], *footing, robot.size)
        found["lean"] = turned({"offset": lean}, *half_angle(-yaw))["offset"]
        level = {"ground": ground, "place": world["offset"], "level": np.hstack(half_angle(-yaw))}
        return found | _sensed(reference, motion["quat"]) | level

    def _quantities(self, motion: Quantities, ground: Array) -> Quantities:
        given, names = Columns.of(motion), list[str]()

        def describe(row: Array, under: Array) -> list[Array]:
            names.extend(found := self._formulas.quantities(given.split(row), under))
            return list(found.values())

        self._describe = self._describe or (
            Fused(describe, [], [given.size, ground.shape[1]]),
            names,
        )
        fused, names = self._describe
        rows = fused.forward(np.hstack([given.join(motion), ground], dtype=np.float32))
        return dict(zip(names, np.hsplit(rows, np.cumsum(fused.sizes[:-1])), strict=True))

    def _centre_of_mass(self, qpos: Array, qvel: Array, shift: Array) -> tuple[Array, Array]:
        robot = self._env.robot
        moving, rotation = move(robot, qpos[7:], qvel[3:6], qvel[6:]), matrix(qpos[3:7])
        centre, flow, _ = momentum(Masses.of(robot, shift), moving)
        return qpos[:3] + rotation @ centre, qvel[:3] + rotation @ flow

    def _in_world(self, qpos: Array, qvel: Array, shift: Array) -> Quantities:
        found = self._centre.forward(np.hstack([qpos, qvel, shift], dtype=np.float32))
        centre = {"offset": found[:, :2], "height": found[:, 2:3], "velocity": found[:, 3:]}
        pose = {"quat": qpos[:, 3:7], "angles": qpos[:, 7:], "shift": shift}
        return centre | pose | {"spin": qvel[:, 3:6], "speeds": qvel[:, 6:]}

    def beside(self, frames: Array, qpos: Array, qvel: Array, shift: Array) -> Quantities:
        """Return the columns of states that poses and velocities decide, at these `frames`."""
        world, goal = self._in_world(qpos, qvel, shift), self.columns.split(self.rows[frames])
        world["offset"] = world["offset"] - goal.place
        state = turned(world, *np.hsplit(goal.level, 2))
        state["quat"] *= np.copysign(1, np.sum(state["quat"] * goal.quat, 1))[:, None]
        return state


def _unflipped(quats: Array) -> Array:
    flips = np.sum(quats[1:] * quats[:-1], axis=1) < 0
    return np.asarray(quats * (-1) ** np.r_[0, flips.cumsum()][:, None])


def _travel(reference: Reference, centres: Array, yaw: Array) -> Quantities:
    at, features = partial(rows_after, reference), reference.features
    return {
        "aim": reference.qpos[at(LEAD_FRAMES), 7:],
        "move": turned({"offset": centres[at(1)] - centres}, *half_angle(-yaw))["offset"],
        "turn": np.hstack(half_angle(yaw - yaw[at(1)])),
        "distance": np.linalg.norm(centres - centres[at(-TRAVEL_FRAMES)], axis=1)[:, None],
        "last": reference.clip_end[:, None],
        "outlook": np.hstack([features, features[at(_OUTLOOK_FRAMES)] - features]),
    }


def _sensed(reference: Reference, quat: Array) -> Quantities:
    ankles = reference.ankles
    return {
        "quat": quat,
        "tilt_kept": tilt_kept(quat, LEANING),
        "heading": heading_frame(quat),
        "ankles": ankles.reshape(-1, 6),
        "stride": rotate(between(heading_frame(quat), quat), ankles[:, 0] - ankles[:, 1]),
    }
