"""Turning a slot's geoms into one of the user's objects, in each env's own model fields."""

from collections.abc import Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from simgym.physics import Physics
from simgym.utils.arrays import Array

from ..model import mjcf
from ..model.design import Kind
from ..model.objects import MAX_OBJECTS, OWN

_GEOM = mujoco.mjtGeom
_COPIED = ("type", "size", "rbound", "dataid", "pos", "quat")
_SPECK = 1e-4
_MANY_POSES = 10
"""An object that can lie in more ways than this is round, and needs rolling friction."""


class OwnSlots:
    """Methods take index arrays of one length: envs, slots, and kinds, of which a negative one is
    not the user's. The fields that it expands join `fields`."""

    def __init__(
        self, kinds: Sequence[Kind], physics: Physics, fields: dict[str, Array], slots: int
    ) -> None:
        model, count = physics.model, max(1, *(len(kind.pieces) for kind in kinds))
        names = [f"object_{slot}" for slot in range(min(slots, MAX_OBJECTS))]
        self._geoms = np.array([model.geom(name).id + np.arange(count) for name in names])
        # The last column stands for a slot that holds none of the kinds.
        drawn = [
            [f"{name}:{kind.name}" if kind.looks else name for kind in kinds] + [name]
            for name in names
        ]
        self._drawn = np.array([[model.geom(name).id for name in row] for row in drawn])
        rows = [_geoms_of(kind, model, count) for kind in kinds]
        rows.append([_speck(np.zeros(3))] * count)
        self._values = {
            f"geom_{name}": np.array([[geom[name] for geom in row] for row in rows])
            for name in rows[0][0]
        }
        self._frictions = np.array([*(kind.friction for kind in kinds), 1.0])
        self._pairs = np.array(
            [
                np.flatnonzero(np.isin(model.pair_geom1, row) | np.isin(model.pair_geom2, row))
                for row in self._geoms
            ]
        )
        self._table, self._is_slippery = (
            model.geom("tabletop").id,
            bool((self._frictions != 1).any()),
        )
        wanted = *self._values, *("geom_friction", "pair_friction") * self._is_slippery
        fields |= {name: physics.expand(name) for name in wanted}
        self._fields, self._rgbs = fields, np.array([*(kind.rgb for kind in kinds), (0, 0, 0)])
        self._starts = Rotation.from_quat([kind.start for kind in kinds], scalar_first=True)
        self.inertias = np.array([kind.mass * kind.gyration for kind in kinds])
        self.rests = np.array([kind.pose["rest"] for kind in kinds])

    def fill(self, envs: Array, slots: Array, kinds: Array) -> None:
        """Give slots the geoms of their kinds."""
        envs, slots, kinds = (one[slots < MAX_OBJECTS] for one in (envs, slots, kinds.clip(-1)))
        for name, values in self._values.items():
            self._fields[name][envs[:, None], self._geoms[slots]] = values[kinds]
        self._fields["geom_rgba"][envs, self._geoms[slots, 0], :3] = self._rgbs[kinds]

    def show(self, envs: Array, slots: Array, kinds: Array, present: bool) -> None:
        """Hide all of each slot's geoms, but for that which shows its kind if it is `present`."""
        envs, slots, kinds = (one[slots < MAX_OBJECTS] for one in (envs, slots, kinds.clip(-1)))
        alpha = self._fields["geom_rgba"][..., 3]
        alpha[envs[:, None], self._drawn[slots]] = 0
        alpha[envs, self._drawn[slots, kinds]] = present * (kinds >= 0)

    def lay(self, turns: Array, kinds: Array, undo: bool = False) -> None:
        """Change the wxyz quaternions `turns` [n, 4] of yaws into those of objects that lie so."""
        if (own := kinds >= 0).any():
            starts = self._starts[kinds[own]]
            turned = Rotation.from_quat(turns[own], scalar_first=True) * (
                starts.inv() if undo else starts
            )
            turns[own] = turned.as_quat(scalar_first=True)

    def apply_friction(self, shapes: Array) -> None:
        """Give each object of `shapes` [envs, slots] its friction. The disturbance `friction` knows
        only the model's, so its factor is read from the table."""
        if self._is_slippery:
            geoms, kinds = (
                self._fields["geom_friction"],
                (shapes[:, : len(self._geoms)] - OWN).clip(-1),
            )
            values = (self._frictions[kinds] * geoms[:, self._table, :1])[..., None]
            geoms[:, self._geoms, 0] = values
            self._fields["pair_friction"][:, self._pairs, :2] = values[..., None]


def _speck(place: Array) -> dict[str, object]:
    """Return the values of a geom that is not needed. It hides at `place`, inside one that is."""
    shape = int(_GEOM.mjGEOM_SPHERE), np.full(3, _SPECK), _SPECK, -1, place, np.eye(4)[0]
    return dict(zip(_COPIED, shape, strict=True)) | {
        "sameframe": 0,
        "contype": 0,
        "conaffinity": 0,
        "condim": 3,
    }


def _geoms_of(kind: Kind, model: mujoco.MjModel, count: int) -> list[dict[str, object]]:
    """Return the values of each of a slot's `count` geoms."""
    if kind.primitive:
        shape, size = kind.primitive
        shapes = [{"type": int(shape), "size": size, "rbound": np.linalg.norm(size)}]
    else:
        stored = (model.geom(f"{kind.name}/{number}").id for number in range(len(kind.pieces)))
        shapes = [
            {name: getattr(model, f"geom_{name}")[geom] for name in _COPIED} for geom in stored
        ]
    common = _speck(np.zeros(3)) | {"condim": 6 if kind.record["pose_count"] > _MANY_POSES else 3}
    if count == 1:
        return [
            common | shapes[0] | {"contype": mjcf.OBJECT_CONTACT, "conaffinity": mjcf.ANY_CONTACT}
        ]
    contact = {"contype": mjcf.PIECE_CONTACT, "conaffinity": mjcf.ANY_CONTACT}
    pieces = [common | shape | contact for shape in shapes[1:] or shapes]
    unused = [_speck(np.asarray(pieces[0]["pos"]))] * (count - 1 - len(pieces))
    return [common | shapes[0] | {"contype": mjcf.HULL_CONTACT}, *pieces, *unused]
