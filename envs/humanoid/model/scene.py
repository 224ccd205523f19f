"""The robot's static surroundings, from an MJCF file."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from simgym.errors import UserError
from simgym.robots.description import compile_spec, included_files, parse_model
from simgym.utils.arrays import Array

from .ground import CONVEX, FIELD, PLANE, Ground, Solid, heights_under

MAX_GEOMS = 5000
_KIND = mujoco.mjtGeom
_FLUSH, _LEVEL = 0.01, 1 - 1e-6
"""Surfaces within these metres are at one height. A normal with a greater z than that is level."""
_HOLLOW = 0.9
"""A mesh that fills less than this share of its convex hull is worth a warning."""


@dataclass(frozen=True, eq=False)
class Scene:
    """Shapes that never move, in the world's frame."""

    model: mujoco.MjModel
    data: mujoco.MjData
    """The scene alone, with its geoms posed."""
    floors: tuple[int, ...]
    """The planes that take the place of the floor at z = 0."""
    ground: Ground
    warnings: tuple[str, ...]

    def heights(self, points: Array) -> Array:
        """Return the z [...] of the highest surface that is under each of `points` [..., 3], or
        less than 10 cm above it."""
        flat = np.array(points, np.float64, order="C").reshape(-1, 3)
        heights = np.empty(len(flat))
        heights_under(self.ground, flat, heights)
        return heights.reshape(np.shape(points)[:-1])


def read_scene(path: Path) -> Scene:
    """Read and check a scene. It is compiled once, for as long as its files do not change."""
    stats = [file.stat() for file in scene_files(path)]
    stamps = tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats)
    return _read(path.expanduser().absolute(), stamps)


def scene_files(path: Path) -> list[Path]:
    """List a scene's own file, the files that it includes, and those of its assets."""
    path = path.expanduser()
    spec, parts = parse_model(path), included_files(path)
    named = [Path(spec.meshdir, asset.file) for asset in (*spec.meshes, *spec.hfields)]
    named += [Path(spec.texturedir, texture.file) for texture in spec.textures]
    assets = (part.parent / name for name in named for part in parts)
    return list(dict.fromkeys([*parts, *filter(Path.is_file, assets)]))


@lru_cache(4)
def _read(path: Path, stamps: object) -> Scene:
    spec = parse_model(path)
    if len(spec.geoms) > MAX_GEOMS:
        raise UserError(f"{path}: the scene is over the limit of {MAX_GEOMS:,} geoms.")
    if spec.joints or spec.flexes:
        name = spec.joints[0].parent.name if spec.joints else spec.flexes[0].name
        raise UserError(
            f"{path}: a scene must be static, but {repr(name) if name else 'a body'} can move. "
            "Remove its joints. A robot is named by env.robot, so do not include it here."
        )
    model = compile_spec(spec, path)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    colliding = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
    for geom in colliding:
        if fault := _fault(model, data, geom):
            raise UserError(f"{path}: {_name(model, geom)} {fault}")
    floors = tuple(geom for geom in colliding if _is_floor(model, data, geom))
    solids = [_solid(model, data, geom) for geom in colliding]
    # A plane that stands as a wall is no ground.
    solids = [solid for solid in solids if solid.kind != PLANE or solid.values[2] > 0.1]
    if solids and not floors:
        solids.append(Solid(PLANE, np.array([0.0, 0.0, 1.0, 0.0])))
    doubts = {_doubt(model, data, geom, bool(floors)): geom for geom in reversed(colliding)}
    warnings = (f"{path}: {_name(model, geom)} {doubt}" for doubt, geom in doubts.items() if doubt)
    return Scene(model, data, floors, Ground.of(solids), tuple(warnings))


def _name(model: mujoco.MjModel, geom: int) -> str:
    return f"the geom {model.geom(geom).name or geom!r}"


def _fault(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> str:
    kind = model.geom_type[geom]
    if model.geom_surfacevel[geom].any():
        return "has a surface that moves, and a scene must be static. Remove its surfacevel."
    if kind == _KIND.mjGEOM_SDF:
        return "is a signed distance field. Use primitives, meshes or height fields."
    if kind == _KIND.mjGEOM_HFIELD and data.geom_xmat[geom, 8] < _LEVEL:
        return "is a tilted height field. Turn it about z alone, and put the slope in its data."
    return ""


def _doubt(model: mujoco.MjModel, data: mujoco.MjData, geom: int, has_floor: bool) -> str:
    """Say why the robot will not meet a geom's surface where the user put it."""
    if (kind := model.geom_type[geom]) == _KIND.mjGEOM_PLANE:
        return ""
    points = _points(model, data, geom)
    is_field = kind == _KIND.mjGEOM_HFIELD
    if not has_floor and (points[:, 2].min() if is_field else points[:, 2].max()) < -_FLUSH:
        return "has ground under the floor at z = 0. Give the scene a level plane below it."
    if kind == _KIND.mjGEOM_MESH:
        a, b, c = (points - points.mean(axis=0))[mesh_faces(model, geom).T]
        if abs(np.sum(np.cross(a, b) * c)) / 6 < _HOLLOW * ConvexHull(points).volume:
            return "is a concave mesh, and collides as its convex hull. Split it into convex ones."
    return ""


def _is_floor(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> bool:
    """A slope through the origin is the ground itself. One elsewhere rises from the floor."""
    normal = data.geom_xmat[geom, 2::3]
    is_slope = normal[2] > 0.5 and abs(normal @ data.geom_xpos[geom]) < _FLUSH
    return bool(model.geom_type[geom] == _KIND.mjGEOM_PLANE and (normal[2] > _LEVEL or is_slope))


def _solid(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Solid:
    kind, centre = model.geom_type[geom], data.geom_xpos[geom]
    if kind == _KIND.mjGEOM_PLANE:
        normal = data.geom_xmat[geom, 2::3]
        return Solid(PLANE, np.append(normal, normal @ centre))
    points = _points(model, data, geom)
    corners = np.array([points[:, :2].min(axis=0), points[:, :2].max(axis=0)])
    if kind != _KIND.mjGEOM_HFIELD:
        faces = ConvexHull(points).equations * [1, 1, 1, -1]
        return Solid(CONVEX, np.unique(faces.round(12) + 0.0, axis=0), corners)
    grid = field_points(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T + centre
    steps = np.linalg.inv((grid[[0, 1], [1, 0], :2] - grid[0, 0, :2]).T)
    to_cell = np.column_stack([steps, -steps @ grid[0, 0, :2]])
    base = centre[2] - model.hfield_size[model.geom_dataid[geom], 3]
    return Solid(FIELD, np.r_[grid.shape[1::-1], to_cell.ravel(), base, points[:, 2]], corners)


def _points(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Array:
    """Return points [n, 3] of a geom's surface in the world. Those of a round shape span it to
    within 1% of its radius."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    if kind == _KIND.mjGEOM_HFIELD:
        local = field_points(model, geom).reshape(-1, 3)
    elif kind == _KIND.mjGEOM_MESH:
        local = mesh_vertices(model, geom)
    elif kind == _KIND.mjGEOM_BOX:
        local = np.array(list(product((-1, 1), repeat=3))) * size
    else:
        around, up = np.mgrid[:32, -8:9].reshape(2, -1) * np.pi / 16
        ball = np.column_stack([np.cos(around), np.sin(around), np.tan(up)]) * np.cos(up)[:, None]
        if kind == _KIND.mjGEOM_CYLINDER:
            ball = ball[up == 0]
        local = ball * (size if kind == _KIND.mjGEOM_ELLIPSOID else size[0])
        if int(kind) in (_KIND.mjGEOM_CYLINDER, _KIND.mjGEOM_CAPSULE):
            local = np.vstack([local + np.array([0, 0, end * size[1]]) for end in (-1, 1)])
    return np.asarray(local @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])


def field_points(model: mujoco.MjModel, geom: int) -> Array:
    """Return the samples [rows, columns, 3] of a height field, in its geom's frame."""
    field = model.hfield(model.geom_dataid[geom])
    rows, columns = field.data.shape
    x, y = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows))
    return np.asarray(np.dstack([x, y, field.data]) * field.size[:3])


def mesh_vertices(model: mujoco.MjModel, geom: int) -> Array:
    """Return the vertices [n, 3] of a mesh, in its geom's frame."""
    mesh = model.geom_dataid[geom]
    return np.asarray(model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]])


def mesh_faces(model: mujoco.MjModel, geom: int) -> Array:
    """Return the triangles [n, 3] of a geom's mesh, as indices of its vertices."""
    mesh = model.geom_dataid[geom]
    return np.asarray(model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]])
