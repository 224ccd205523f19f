"""A maker's model as it is measured: its joints, its couplings, and each body's true surface."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from simgym.files import Made
from simgym.robots import description
from simgym.robots.markup import tidy_text
from simgym.utils.arrays import Array
from simgym.utils.yaml_text import dump_yaml

from ..meshes import Mesh, read_mesh
from .robot_map import read_map

_GEOM = mujoco.mjtGeom
_SUFFIXES = (".stl", ".obj", ".dae")
_UNPAINTED = (0.5, 0.5, 0.5, 1)


class Surface(NamedTuple):
    """One geom of a body, in that body's frame."""

    mesh: Mesh
    rgb: Array
    primitive: int | None
    """The geom's id, if it is no mesh."""


@dataclass(frozen=True)
class Source:
    """A compiled model in which a ball stands for each mesh, and `surfaces` has the shapes."""

    path: Path
    model: mujoco.MjModel
    data: mujoco.MjData
    surfaces: dict[int, list[Surface]]
    """By body: its geoms that are for show, or else those that collide."""
    speeds: dict[str, float]
    """The speed limits that the file gives, by joint."""

    def pose(self, qpos: Array) -> None:
        """Put the bodies of `data` at `qpos`."""
        self.data.qpos[:] = qpos
        mujoco.mj_kinematics(self.model, self.data)

    def in_world(self, body: int, points: Array) -> Array:
        """Return where `points` [n, 3] of a body's frame now are."""
        return np.asarray(points @ self.data.xmat[body].reshape(3, 3).T + self.data.xpos[body])

    def below(self, body: int) -> list[int]:
        """Return `body` and all that hang from it."""
        found = [body]
        for other in range(body + 1, self.model.nbody):
            found += [other] * (self.model.body_parentid[other] in found)
        return found


def _parse(path: Path) -> tuple[mujoco.MjSpec, dict[str, float]]:
    text, figures = tidy_text(path)
    spec = description.parse_model(path, text)
    description.isolate(spec, path)
    description.drop_textures(spec)
    description.find_meshes(spec, path, _SUFFIXES)
    return spec, figures.get("velocity", {})


def arm_files(path: Path) -> list[Path | Made]:
    """List all the files of an arm. A map comes as it would be written in the folder above them."""
    given, model = read_map(path)
    meshes = (Path(mesh.file) for mesh in _parse(model)[0].meshes if mesh.file)
    named = *description.included_files(model.resolve()), *meshes
    files = list(dict.fromkeys(file.resolve() for file in named))
    if model == path:
        return [*files]
    top = os.path.commonpath([file.parent for file in files])
    entries = given.model_dump(mode="json", exclude_none=True)
    entries["model"] = files[0].relative_to(top).as_posix()
    return [Made(path.name, dump_yaml(entries).encode()), *files]


def load_source(path: Path) -> Source:
    """Read an MJCF or URDF file and its meshes."""
    spec, speeds = _parse(path)
    _drop_dangling(spec)
    read, assets = cache(read_mesh), {mesh.name: mesh for mesh in spec.meshes}
    meshes = []
    for geom in [geom for geom in spec.geoms if geom.meshname]:
        asset = assets.get(geom.meshname)
        if asset is None or not (asset.file or len(asset.userface)):
            spec.delete(geom)
            continue
        inline = np.reshape(asset.uservert, (-1, 3)), np.reshape(asset.userface, (-1, 3))
        mesh = read(Path(asset.file)) if asset.file else Mesh(*inline, process=False)
        turn = Rotation.from_quat(asset.refquat, scalar_first=True).inv()
        mesh = Mesh(
            turn.apply(mesh.vertices - asset.refpos) * asset.scale, mesh.faces, process=False
        )
        # A body with no `inertial` gets about the mass that its mesh would give it.
        geom.type, geom.meshname = _GEOM.mjGEOM_SPHERE, ""
        geom.size = [max(0.5 * np.cbrt(mesh.extents.prod()), 1e-4), 0, 0]
        meshes.append((geom, mesh))
    for asset in assets.values():
        spec.delete(asset)
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-3, 1e-8
    spec.compiler.balanceinertia = True
    model = description.compile_spec(spec, path)
    by_geom = {geom.id: mesh for geom, mesh in meshes}
    return Source(path, model, mujoco.MjData(model), _surfaces(model, by_geom), speeds)


def _drop_dangling(spec: mujoco.MjSpec) -> None:
    """Delete what serves no measurement, and may refer to something that is gone."""
    for element in (*spec.pairs, *spec.excludes, *spec.cameras, *spec.lights, *spec.skins):
        spec.delete(element)


def _surfaces(model: mujoco.MjModel, meshes: dict[int, Mesh]) -> dict[int, list[Surface]]:
    surfaces: dict[int, list[Surface]] = {}
    for body in range(1, model.nbody):
        geoms = np.flatnonzero(model.geom_bodyid == body)
        shown = geoms[(model.geom_contype[geoms] | model.geom_conaffinity[geoms]) == 0]
        surfaces[body] = []
        for geom in (shown if any(one in meshes for one in shown) else geoms).tolist():
            mesh = meshes[geom] if geom in meshes else _primitive(model.geom(geom))
            turn = Rotation.from_quat(model.geom_quat[geom], scalar_first=True)
            placed = Mesh(
                turn.apply(mesh.vertices.copy()) + model.geom_pos[geom], mesh.faces, process=False
            )
            rgba, material = model.geom_rgba[geom], model.geom_matid[geom]
            if (rgba == _UNPAINTED).all():
                rgba = model.mat_rgba[material] if material >= 0 else (0.8, 0.81, 0.83, 1)
            surfaces[body].append(
                Surface(placed, np.array(rgba[:3]), None if geom in meshes else geom)
            )
    return surfaces


def _primitive(geom: mujoco.MjsGeom) -> Mesh:
    kind, size = geom.type[0], geom.size
    if kind == _GEOM.mjGEOM_CYLINDER:
        return trimesh.creation.cylinder(size[0], 2 * size[1], 16)
    if kind == _GEOM.mjGEOM_CAPSULE:
        return trimesh.creation.capsule(2 * size[1], size[0], [8, 8])
    if kind in (_GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_ELLIPSOID):
        radii = size if kind == _GEOM.mjGEOM_ELLIPSOID else size[0]
        return trimesh.creation.icosphere(1).apply_scale(radii)
    return trimesh.creation.box(2 * size)
