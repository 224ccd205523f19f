"""A maker's model, compiled whatever its faults, so that it can be measured."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

import mujoco
import numpy as np

from simgym.errors import unknown
from simgym.robots.description import (
    compile_spec,
    drop_missing_textures,
    drop_textures,
    find_meshes,
    isolate,
    parse_model,
)
from simgym.robots.markup import tidy_text
from simgym.utils.arrays import Array

from ..kinematics import Tree, at_zero, links_of_bodies
from .meshes import shrink_meshes

_UNREAD_MESHES = (".dae", ".glb", ".gltf", ".ply", ".fbx")


@dataclass(frozen=True)
class Draft:
    """A maker's robot, parsed. No mesh has been read yet."""

    path: Path
    spec: mujoco.MjSpec
    speeds: dict[str, float]
    """The limits that a URDF file states, in rad/s by joint."""
    left_out: list[str]
    """The files of the meshes that it does without."""

    @classmethod
    def read(cls, path: Path, with_textures: bool = False) -> Self:
        """Parse the robot alone, with one free joint at its top and names for all its parts."""
        text, figures = tidy_text(path)
        spec = parse_model(path, text)
        paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
        top = isolate(spec, path)
        for joint in list(spec.joints):
            joint.armature = figures.get("armature", {}).get(joint.name, joint.armature)
            if joint.parent is top or joint.type == mujoco.mjtJoint.mjJNT_FREE:
                spec.delete(joint)
        joints = {joint.name for joint in spec.joints}
        idle = [actuator for actuator in spec.actuators if actuator.target not in joints]
        for element in (*idle, *spec.pairs, *spec.cameras, *spec.lights):
            spec.delete(element)
        top.add_freejoint()
        if with_textures:
            drop_missing_textures(spec, path)
        else:
            drop_textures(spec)
        unread = {mesh.name for mesh in spec.meshes if mesh.file.lower().endswith(_UNREAD_MESHES)}
        for geom in spec.geoms:
            if geom.meshname in unread:
                geom.contype = geom.conaffinity = 0
            elif geom.name in paired:
                geom.contype = 1
        for kind, elements in (("body", spec.bodies), ("joint", spec.joints)):
            taken = {element.name for element in elements}
            fresh = (name for number in count() if (name := f"{kind}_{number}") not in taken)
            for element in elements:
                element.name = element.name or next(fresh)
        spec.compiler.balanceinertia = spec.compiler.autolimits = True
        spec.compiler.boundmass = max(spec.compiler.boundmass, 1e-6)
        spec.compiler.boundinertia = max(spec.compiler.boundinertia, 1e-9)
        spec.compiler.alignfree = False
        return cls(path, spec, figures.get("velocity", {}), find_meshes(spec, path))


class Source:
    """A maker's robot, compiled. As in a `Tree`, links are numbered as their joints are."""

    def __init__(self, draft: Draft) -> None:
        shrink_meshes(draft.spec)
        self.model = model = compile_spec(draft.spec, draft.path)
        self.speeds = draft.speeds
        self.tree, self.link_of = Tree.from_model(model), links_of_bodies(model)
        self.zero = at_zero(model)
        self.joint_names = [model.joint(joint).name for joint in range(model.njnt)]
        self.is_hinge = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
        self.below = np.eye(model.njnt, dtype=bool)
        """[links, links]: whether the second is the first, or hangs from it."""
        for link in range(model.njnt - 1, 0, -1):
            self.below[self.tree.parent[link]] |= self.below[link]
        self.carried: Array = self.below[:, self.link_of[1:]] @ model.body_mass[1:]
        """[links]: the kilograms of each link and of all that hangs from it."""

    def body(self, name: str) -> int:
        """Find the number of a body that a map names."""
        names = [self.model.body(body).name for body in range(1, self.model.nbody)]
        if name not in names:
            raise unknown("body", name, names)
        return names.index(name) + 1

    def fork(self, links: Array) -> int:
        """Find the last link that all of `links` hang from."""
        return int(np.flatnonzero(self.below[:, links].all(axis=1))[-1])

    def centre(self, link: int) -> Array:
        """Return the centre [3] of the mass that a link carries, in the pose `zero`."""
        bodies = np.flatnonzero(self.below[link, self.link_of[1:]]) + 1
        return np.asarray(np.average(self.zero.xipos[bodies], 0, self.model.body_mass[bodies]))
