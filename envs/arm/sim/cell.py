"""Each env's own cell: its objects, bins and belt, written into the batch's model fields."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from simgym.camera import Camera, Shape, Shapes, shapes_from_mujoco
from simgym.physics import Physics
from simgym.utils.arrays import Array
from simgym.utils.text import text_of

from ..language.lexicon import Lexicon
from ..language.meaning import Rule
from ..language.words import as_bytes
from ..model import geometry as g
from ..model import mjcf
from ..model.design import Design
from ..model.kinematics import reach_for
from ..model.layouts import Layout
from ..model.objects import COLOUR_NAMES, EMPTY, MAX_OBJECTS, OWN, ROD, Item
from ..model.posing import Tree
from .own_slots import OwnSlots
from .state import ArmScene

_FIELDS = (
    *("geom_type", "geom_size", "geom_rbound", "geom_condim", "geom_rgba", "geom_surfacevel"),
    *("body_pos", "body_mass", "body_subtreemass", "body_inertia", "body_gravcomp"),
    *("body_invweight0", "dof_invweight0", "dof_M0"),
)
_FIRM_MASS = 0.03 / 40
"""For each newton of the gripper, the least mass that an object has as to its softness."""
_MESH = int(mujoco.mjtGeom.mjGEOM_MESH)
_COLOURS = {name: number for number, name in enumerate(COLOUR_NAMES)} | {"": EMPTY}
_COLOUR_NAMES = (*COLOUR_NAMES, "")


class Cell:
    """A batch of work cells, in the world frame and in metres, radians and kilograms.

    Methods take `envs` and `slots` as index arrays of one length, which name one object a pair.
    """

    def __init__(
        self,
        design: Design,
        lexicon: Lexicon,
        num_envs: int,
        slots: int,
        physics_dt: float,
        threads: int | None,
    ) -> None:
        self.design, self.lexicon = design, lexicon
        self.model = model = mjcf.build_model(design, slots, physics_dt)
        self.conveyor, self.area = design.belt is not None, design.area
        self.has_wall = bool(design.belt and design.belt.wall_heights)
        self._first = first = int(design.dims.joints) + 2
        self.physics = physics = Physics(model, num_envs, g.CONTROL_DT, threads)
        self.fields = {name: physics.expand(name) for name in _FIELDS}
        self.scene = ArmScene.empty(
            num_envs, slots, len(design.bins), design.dims, design.records()
        )
        self.poses = physics.qpos[:, first:].reshape(num_envs, slots, 7)
        self._velocities = physics.qvel[:, first:].reshape(num_envs, slots, 6)
        self.geoms = np.array([model.geom(f"object_{slot}").id for slot in range(slots)])
        self._bodies = model.geom_bodyid[self.geoms]
        self.bin_bodies = np.array([model.body(f"{name}_bin").id for name in design.bin_names])
        self._trees = Tree.of(model, "geom"), Tree.of(model, "cam")
        self.own = OwnSlots(design.kinds, physics, self.fields, slots) if design.kinds else None
        count = model.ngeom
        has_meshes = bool(model.nmesh)
        self._looks = (
            shapes_from_mujoco(model, np.zeros((count, 3)), np.zeros((count, 9)))
            if has_meshes
            else None
        )
        self._homes = ("", *design.bin_names)
        self.texts = np.full(num_envs, "", object)

    def state(self) -> dict[str, Array]:
        """Return the live arrays that a snapshot holds."""
        arrays = {"physics": self.physics.state, **self.fields, **self.scene._asdict()}
        return {name: array for name, array in arrays.items() if name not in ("dims", "kinds")}

    def reset(self, ids: Array, layouts: Sequence[Layout]) -> None:
        """Begin the envs `ids` anew, each from its layout."""
        physics, scene, places = self.physics, self.scene, self.fields["body_pos"]
        physics.reset(ids)
        slots = len(self.geoms)
        everywhere = ids.repeat(slots), np.tile(np.arange(slots), len(ids))
        scene.shape[ids], scene.away[ids], scene.colour[ids] = EMPTY, False, 0
        rows = np.zeros((len(ids), slots, 7))
        rows[:] = EMPTY, 0, 0.02, 0.1, 0, 0, 0
        scene.home[ids] = 0
        for env, row, layout in zip(ids, rows, layouts, strict=True):
            scene.home[env, : len(layout.items)] = [
                self._homes.index(o.inside) for o in layout.items
            ]
            row[: len(layout.items)] = [
                (self.design.number_of(o.shape), _COLOURS[o.colour], o.radius, mass, o.x, o.y, yaw)
                for o, mass, yaw in zip(layout.items, layout.masses, layout.yaws, strict=True)
            ]
        shapes, colours, radii, masses, x, y, yaws = rows.reshape(-1, 7).T
        scene.colour[everywhere], rgb = colours, mjcf.PALETTE[colours.astype(int)]
        self.fill(*everywhere, shapes.astype(int), radii, masses, rgb)
        self.put(*everywhere, x, y, yaws)
        self.park(*(index[shapes == EMPTY] for index in everywhere))

        scene.bins[ids] = places[ids[:, None], self.bin_bodies, :2] = [one.bins for one in layouts]
        dims, count = scene.dims, self._first - 2
        joints = np.tile(dims.posture[:count], (len(ids), 1))
        reach_for(dims, joints, np.array([one.tool for one in layouts]), np.empty((len(ids), 3)))
        physics.qpos[ids, :count], physics.qpos[ids, count : self._first] = joints, dims.stroke / 2
        physics.ctrl[ids] = physics.qpos[ids, : self.model.nu]
        if self.has_wall:
            y, scene.obstacle_height[ids] = np.transpose([one.obstacle for one in layouts])
            wall = self.model.geom("obstacle")
            places[ids, wall.bodyid[0], 1] = y
            places[ids, wall.bodyid[0], 2] = scene.obstacle_height[ids] - wall.size[2]
        if self.conveyor:
            places[ids, self.model.body("slats").id, 1] = 0
            self.drive_belt(ids, np.array([one.belt_speed for one in layouts]))
            self._velocities[ids, :, 1] = scene.belt_speed[ids, None] * (scene.shape[ids] != EMPTY)

    def fill(
        self, envs: Array, slots: Array, shapes: Array, radii: Array, masses: Array, rgb: Array
    ) -> None:
        """Give slots their objects. What mj_setConst would derive is written too, far faster."""
        scene, fields = self.scene, self.fields
        scene.shape[envs, slots], scene.radius[envs, slots] = shapes, radii
        own, shapes = shapes - OWN, np.where(shapes < OWN, shapes, 0)
        inertias = mjcf.GYRATIONS[shapes] * masses * radii**2
        scene.half_height[envs, slots] = radii * mjcf.HALF_HEIGHTS[shapes]
        geoms, bodies = (envs, self.geoms[slots]), (envs, self._bodies[slots])
        fields["geom_type"][geoms] = mjcf.KINDS[shapes]
        fields["geom_size"][geoms] = mjcf.SIZES[shapes] * radii[:, None]
        fields["geom_rbound"][geoms] = mjcf.BOUNDS[shapes] * radii
        fields["geom_condim"][geoms] = mjcf.CONDIMS[shapes]
        fields["geom_rgba"][*geoms, :3] = rgb
        if self.own:
            self.own.fill(envs, slots, own)
            at, kinds = own >= 0, own[own >= 0]
            inertias[at], scene.half_height[envs[at], slots[at]] = (
                self.own.inertias[kinds],
                self.own.rests[kinds],
            )
        fields["body_mass"][bodies] = fields["body_subtreemass"][bodies] = masses
        fields["body_inertia"][bodies], both = inertias[:, None], np.stack([masses, inertias], 1)
        # MuJoCo's contacts are as soft as a body is light, so the fingers would sink into a bolt.
        firm = _FIRM_MASS * scene.dims.force / scene.dims.fine
        fields["body_invweight0"][bodies] = np.minimum(masses / firm, 1)[:, None] / both
        dofs = envs[:, None], self._first + 6 * slots[:, None] + np.arange(6)
        fields["dof_invweight0"][dofs] = 1 / both.repeat(3, 1)
        fields["dof_M0"][dofs] = both.repeat(3, 1)

    def put(self, envs: Array, slots: Array, x: Array, y: Array, yaws: Array) -> None:
        """Stand objects on the table, or on the belt."""
        z = self.area.top + self.scene.half_height[envs, slots]
        cosine, sine = np.cos(yaws / 2), np.sin(yaws / 2)
        # A capsule's axis is z, so a rod is also turned onto its side.
        lying = (self.scene.shape[envs, slots] == ROD) * np.pi / 4
        flat, tipped = np.cos(lying), np.sin(lying)
        poses = np.stack([x, y, z, cosine * flat, cosine * tipped, sine * tipped, sine * flat], -1)
        if self.own:
            self.own.lay(poses[:, 3:], self.scene.shape[envs, slots] - OWN)
        self._set(envs, slots, poses, present=True)
        self._velocities[envs, slots, 1] = self.scene.belt_speed[envs] if self.conveyor else 0

    def park(self, envs: Array, slots: Array) -> None:
        """Take objects out of view and out of reach."""
        poses = np.hstack([mjcf.PARKING[slots], np.tile([1, 0, 0, 0], (len(slots), 1))])
        self._set(envs, slots, poses, present=False)

    def _set(self, envs: Array, slots: Array, poses: Array, present: bool) -> None:
        self.poses[envs, slots], self._velocities[envs, slots] = poses, 0
        self.fields["geom_rgba"][envs, self.geoms[slots], 3] = present
        self.fields["body_gravcomp"][envs, self._bodies[slots]] = not present
        if self.own:
            self.own.show(envs, slots, self.scene.shape[envs, slots] - OWN, present)

    def yaws(self, envs: Array, slots: Array) -> Array:
        """Return the yaws at which `put` would lay objects as they lie now."""
        turns = self.poses[envs, slots, 3:]
        if self.own:
            self.own.lay(turns, self.scene.shape[envs, slots] - OWN, undo=True)
        return np.asarray(2 * np.arctan2(turns[:, 3], turns[:, 0]))

    def drive_belt(self, ids: Array, speeds: ArrayLike) -> None:
        """Set the speeds [ids] of the belts, in m/s along y."""
        self.scene.belt_speed[ids] = speeds
        self.fields["geom_surfacevel"][ids, self.model.geom("belt").id, 1] = speeds

    def advance_slats(self, ids: Array, steps: Array | float = 1.0) -> None:
        """Move the lines on the belts by as far as they go in `steps` control steps."""
        if self.conveyor:
            y = self.fields["body_pos"][:, self.model.body("slats").id, 1]
            y[ids] = (y[ids] + steps * g.CONTROL_DT * self.scene.belt_speed[ids]) % mjcf.SLAT_PITCH

    @contextmanager
    def slats_rewound(self, ids: Array, steps: Array | float) -> Iterator[None]:
        """Put the lines on the belts back by `steps` control steps, within the block."""
        present = self.fields["body_pos"][ids]
        self.advance_slats(ids, -steps)
        yield
        self.fields["body_pos"][ids] = present

    def pose_all(self, ids: Array, qpos: Array) -> tuple[Shapes, dict[str, Camera]]:
        """Return the shapes of the envs `ids`, and their cameras by name, at the true positions
        `qpos` [envs, nq]."""
        model, fields = self.model, self.fields
        geoms, (eyes, axes) = (tree.pose(ids, qpos, fields["body_pos"]) for tree in self._trees)
        kind, size, rgba = (fields[name][ids] for name in ("geom_type", "geom_size", "geom_rgba"))
        if looks := self._looks:
            is_mesh = np.equal(looks.kind, Shape.MESH)
            kind, size[:, is_mesh] = (
                np.where(is_mesh | (kind != _MESH), kind, Shape.BOX),
                np.asarray(looks.size)[is_mesh],
            )
        return Shapes(kind, size, *geoms, rgba, looks.looks if looks else None), {
            model.camera(index).name: Camera(eyes[:, index], axes[:, index], model.cam_fovy[index])
            for index in range(model.ncam)
        }

    def items(self, env: int) -> list[Item]:
        """Return the objects of one env, where they are now."""
        scene = self.scene
        columns = scene.colour, scene.shape, scene.radius, self.poses[..., 0], self.poses[..., 1]
        rows = zip(
            *(one[env, :MAX_OBJECTS].tolist() for one in (*columns, scene.home)), strict=True
        )
        names, first = self.design.shape_names, self.design.dims.first_shape
        return [
            Item(_COLOUR_NAMES[colour], names[shape - first], radius, x, y, self._homes[home])
            for colour, shape, radius, x, y, home in rows
            if shape != EMPTY
        ]

    def instruct(self, env: int, text: str, assigned: Mapping[int, Rule]) -> None:
        """Give one env the instruction `text`, whose rule for each slot is in `assigned`."""
        scene = self.scene
        scene.goal[env], scene.reason[env], scene.turn[env] = EMPTY, 0, 0
        scene.instruction[env], scene.text[env] = self.lexicon.encode_any(text), as_bytes(text)
        self.texts[env] = text_of(scene.text[env])
        for slot, rule in assigned.items():
            scene.goal[env, slot] = self.lexicon.bin_names.index(rule.bin)
            scene.turn[env, slot] = rule.turn
            reason = self.lexicon.encode_reason(str(rule.objects))
            scene.reason[env, slot, : len(reason)] = reason

    def read_texts(self) -> None:
        """Decode `texts` again, once a snapshot has been restored."""
        self.texts[:] = [text_of(row) for row in self.scene.text]
