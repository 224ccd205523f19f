"""A maker's robot as plain MJCF that needs no other file: a body for each link, and only hinges."""

from dataclasses import dataclass
from xml.etree import ElementTree as ET

import mujoco
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from simgym.robots.bodies import combined_inertia, corners
from simgym.utils.arrays import Array

from .limbs import Limbs
from .source import Source

HIDDEN = 3
"""Geoms of this group and higher ones are not drawn."""
GHOSTLY = {"contype": "0", "conaffinity": "0"}
_KIND = mujoco.mjtGeom
_SIZES = {"sphere": 1, "capsule": 2, "cylinder": 2, "ellipsoid": 3, "box": 3}


def numbers(values: ArrayLike, decimals: int = 6) -> str:
    """Write numbers as an attribute of MJCF."""
    return " ".join(f"{value:.9g}" for value in np.round(np.ravel(values), decimals) + 0.0)


def _centre_ankle(pose: mujoco.MjData, before: int, last: int) -> None:
    """Slide the point of a leg's last joint along its axis, to where the one before crosses it.
    Makers put it at the motor, and the retargeter takes it for the ankle."""
    axis, other = pose.xaxis[[last, before]]
    if abs(axis @ other) < 0.5:
        gap = pose.xanchor[before] - pose.xanchor[last]
        pose.xanchor[last] += axis * np.linalg.lstsq(np.column_stack([axis, other]), gap)[0][0]


def _origin(legs: Array) -> Array:
    """The task takes the root for a point of the trunk, but some makers put it on the floor.
    `legs` [side, joints, 3] are the joints' points."""
    hips, ankles = legs[:, 0].mean(axis=0), legs[:, -1].mean(axis=0)
    return hips if hips[2] > -ankles[2] else np.zeros(3)


@dataclass(frozen=True, eq=False)
class Likeness:
    """How the maker's model follows the rebuilt one."""

    rest: Array
    """The maker's `qpos`, when the rebuilt root is at the origin and its joints are at zero."""
    places: Array
    """Where each of the rebuilt joints is in that."""
    owners: Array
    """[bodies]: the body that each of the maker's has become part of."""

    def pose(self, qpos: Array) -> Array:
        """Return the maker's `qpos` for one of the rebuilt model."""
        pose = self.rest.copy()
        mujoco.mju_mulPose(pose[:3], pose[3:7], qpos[:3], qpos[3:7], self.rest[:3], self.rest[3:7])
        pose[self.places] = qpos[7:]
        return pose


class Rebuilt:
    """The new model. Bodies keep their names and frames, but the root's is turned upright. Joints
    keep their names, their order and the meaning of their angles."""

    def __init__(self, source: Source, limbs: Limbs, kept: Array) -> None:
        self.source, model = source, source.model
        self.pose = pose = mujoco.MjData(model)
        """The source, upright, with the kept joints at zero and the others where they rest."""
        pose.qpos[:7], pose.qpos[model.jnt_qposadr[kept]] = source.zero.qpos[:7], 0
        for joint in np.flatnonzero(~kept & model.jnt_limited.astype(bool)).tolist():
            if model.jnt_type[joint] != int(mujoco.mjtJoint.mjJNT_BALL):
                at = model.jnt_qposadr[joint]
                pose.qpos[at] = pose.qpos[at].clip(*model.jnt_range[joint])
        mujoco.mj_kinematics(model, pose)
        for leg in limbs.legs:
            _centre_ankle(pose, *leg[-2:])
        self.origin = _origin(pose.xanchor[limbs.legs])
        """[3]: where the new root lies, from the maker's."""
        pose.xpos[limbs.root] = self.origin
        self.owner = np.full(model.nbody, limbs.root)
        """[bodies]: the body that each of the source's has become part of."""
        for body in range(2, model.nbody):
            moves = kept[model.jnt_bodyid == body].any()
            self.owner[body] = body if moves else self.owner[model.body_parentid[body]]
        self.axes = pose.xmat.reshape(-1, 3, 3).copy()
        """[bodies, 3, 3]: the new frames, in the root's."""
        self.axes[limbs.root] = np.eye(3)

        rest = np.r_[pose.qpos[:3] - self.origin, pose.qpos[3:]]
        self.likeness = Likeness(rest, model.jnt_qposadr[kept], self.owner)

        self.xml = ET.Element("mujoco", model="robot")
        ET.SubElement(self.xml, "compiler", angle="radian")
        self._asset, world = (ET.SubElement(self.xml, tag) for tag in ("asset", "worldbody"))
        self._meshes: dict[str, str] = {}
        self.bodies = {limbs.root: ET.SubElement(world, "body", name=model.body(limbs.root).name)}
        ET.SubElement(self.bodies[limbs.root], "freejoint")
        for joint in np.flatnonzero(kept).tolist():
            self._add_joint(joint)
        feet = self.owner[model.jnt_bodyid[limbs.legs[:, -1]]]
        for body in self.bodies:
            self._add_inertia(body)
            self._add_shapes(body, is_foot=body in feet)

    def text(self) -> str:
        """Return the model's MJCF."""
        ET.indent(self.xml)
        return ET.tostring(self.xml, "unicode") + "\n"

    def name_of(self, body: int) -> str:
        """Return the name of the body that one of the source's is now part of."""
        return str(self.source.model.body(self.owner[body]).name)

    def _placed(self, body: int, position: Array, axes: Array) -> dict[str, str]:
        turn = Rotation.from_matrix(self.axes[body].T @ axes.reshape(3, 3))
        return {
            "pos": numbers((position - self.pose.xpos[body]) @ self.axes[body]),
            "quat": numbers(turn.as_quat(canonical=True, scalar_first=True), 8),
        }

    def _add_joint(self, joint: int) -> None:
        model = self.source.model
        if (body := int(model.jnt_bodyid[joint])) not in self.bodies:
            parent = self.owner[model.body_parentid[body]]
            place = self._placed(parent, self.pose.xpos[body], self.axes[body])
            name = model.body(body).name
            self.bodies[body] = ET.SubElement(self.bodies[parent], "body", {"name": name, **place})
        ET.SubElement(
            self.bodies[body],
            "joint",
            name=model.joint(joint).name,
            pos=numbers((self.pose.xanchor[joint] - self.pose.xpos[body]) @ self.axes[body]),
            axis=numbers(self.pose.xaxis[joint] @ self.axes[body], 8),
            range=numbers(model.jnt_range[joint] * model.jnt_limited[joint], 9),
        )

    def _add_inertia(self, body: int) -> None:
        parts = np.flatnonzero(self.owner[1:] == body) + 1
        frame = self.pose.xpos[body], self.axes[body]
        mass, centre, moments = combined_inertia(self.source.model, self.pose, parts, *frame)
        ET.SubElement(
            self.bodies[body],
            "inertial",
            pos=numbers(centre),
            mass=numbers(mass),
            fullinertia=numbers(moments, 10),
        )

    def _add_shapes(self, body: int, is_foot: bool) -> None:
        """A part with no collision shape collides as it looks, and one with no looks shows its
        collision shapes. A foot that has some keeps to those, since they decide its sole."""
        model = self.source.model
        geoms = np.flatnonzero(self.owner[model.geom_bodyid] == body)
        parts, colours = model.geom_bodyid[geoms], model.geom_rgba[geoms]
        tinted = (model.geom_matid[geoms] >= 0) & (colours == [0.5, 0.5, 0.5, 1]).all(axis=1)
        colours[tinted] = model.mat_rgba[model.geom_matid[geoms][tinted]]
        solid = (model.geom_contype | model.geom_conaffinity)[geoms] > 0
        shown = ~solid & (model.geom_group[geoms] < HIDDEN) & (colours[:, 3] > 0)
        drawn = shown | (solid & ~shown.any())
        bare = ~solid.any() if is_foot else ~np.isin(parts, parts[solid])
        solid |= (shown | (is_foot and not shown.any())) & bare
        for index in np.flatnonzero(solid | drawn):
            if shape := self._shape(body, geoms[index]):
                # As in the built-in G1, contact bit 1 is the floor, and bit 2 the robot itself.
                shape |= {"contype": "2", "conaffinity": "3"} if solid[index] else GHOSTLY
                shape |= {"name": name} if (name := model.geom(geoms[index]).name) else {}
                looks = {"rgba": numbers([*colours[index, :3], 1], 3)}
                shape |= looks if drawn[index] else {"group": str(HIDDEN)}
                ET.SubElement(self.bodies[body], "geom", shape)

    def _shape(self, body: int, geom: int) -> dict[str, str]:
        model, place, axes = self.source.model, self.pose.geom_xpos[geom], self.pose.geom_xmat[geom]
        kind = _KIND(model.geom_type[geom]).name.removeprefix("mjGEOM_").lower()
        if size := _SIZES.get(kind):
            shape = {"type": kind, "size": numbers(model.geom_size[geom, :size].clip(1e-6))}
            return shape | self._placed(body, place, axes)
        if (mesh := model.geom_dataid[geom]) < 0 or kind == "hfield":
            return {}
        points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        points = (place + points @ axes.reshape(3, 3).T - self.pose.xpos[body]) @ self.axes[body]
        if not (vertex := numbers(corners(points.round(4)))):
            return {}
        if vertex not in self._meshes:
            self._meshes[vertex] = f"hull_{len(self._meshes)}"
            ET.SubElement(self._asset, "mesh", name=self._meshes[vertex], vertex=vertex)
        return {"type": "mesh", "mesh": self._meshes[vertex]}
