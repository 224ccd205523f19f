"""A maker's meshes: as small convex hulls for physics, and whole for pictures."""

import re
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from simgym.errors import UserError
from simgym.files import read_bytes
from simgym.robots.bodies import corners
from simgym.utils.arrays import Array

MAX_BYTES = 2**28
_LEAST_VOLUME = 1e-8
"""In cubic metres. A smaller shape is a sticker or a screw."""
_VERTEX = re.compile(rb"(?m)^[ \t]*v(?:ertex)?[ \t]+(\S+)[ \t]+(\S+)[ \t]+(\S+)")
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])
_STL_HEADER, _MUJOCO_TRIANGLES = 84, 200_000


def shrink_meshes(spec: mujoco.MjSpec) -> None:
    """Put its corners in the place of each mesh's file. MuJoCo would take seconds and hundreds of
    megabytes to read a maker's meshes, and refuses those that are text or very large."""
    weighed = spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    for mesh in [mesh for mesh in spec.meshes if mesh.file]:
        users = [geom for geom in spec.geoms if geom.meshname == mesh.name]
        massive = [geom for geom in users if geom.density and geom.mass != 0]
        if mesh.file.lower().endswith(".msh") or any(
            weighed or not geom.parent.explicitinertial for geom in massive
        ):
            continue  # its body's mass comes from its true shape
        points = corners(_vertices(Path(mesh.file))) if users else np.empty((0, 3))
        if len(points) and ConvexHull(points).volume * abs(mesh.scale.prod()) > _LEAST_VOLUME:
            mesh.file, mesh.content_type, mesh.uservert = "", "", points.ravel()
        else:
            for element in (*users, mesh):
                spec.delete(element)


def unpack_meshes(spec: mujoco.MjSpec) -> None:
    """Put its triangles in the place of each STL file that MuJoCo refuses: one that is text, is
    very large or has bytes to spare."""
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # so that it may be flat
        if mesh.file.lower().endswith(".stl"):
            points, size = _vertices(Path(mesh.file)), Path(mesh.file).stat().st_size
            count = len(points) // 3
            if count > _MUJOCO_TRIANGLES or size != _STL_HEADER + count * _TRIANGLE.itemsize:
                points, faces = np.unique(points[: 3 * count], axis=0, return_inverse=True)
                mesh.file, mesh.content_type = "", ""
                mesh.uservert, mesh.userface = points.ravel(), faces.ravel()


def _vertices(path: Path) -> Array:
    """Read the points [n, 3] of an STL or OBJ file."""
    data = read_bytes(path, MAX_BYTES)
    count = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
    if path.suffix.lower() == ".stl" and len(data) >= _STL_HEADER + count * _TRIANGLE.itemsize:
        points = np.frombuffer(data, _TRIANGLE, count, _STL_HEADER)["corners"].reshape(-1, 3)
    else:
        try:
            points = np.array(_VERTEX.findall(data), np.float32)
        except ValueError:
            points = np.empty((0, 3))
    if not points.size or not np.isfinite(points).all():
        raise UserError(f"{path}: the mesh is damaged or cut short. Export or copy it again.")
    return np.asarray(points, np.float64)
