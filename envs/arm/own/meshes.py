"""Reading triangle meshes, and making them fewer triangles to draw."""

import io
from pathlib import Path
from typing import TypeAlias

import numpy as np
import trimesh

from simgym.errors import UserError
from simgym.files import read_bytes
from simgym.utils.arrays import Array

MAX_BYTES = 2**28
Mesh: TypeAlias = trimesh.Trimesh


def read_mesh(path: Path) -> Mesh:
    """Read all the triangles of an STL, OBJ or COLLADA file as one mesh."""
    data, kind = io.BytesIO(read_bytes(path, MAX_BYTES)), path.suffix.lower()[1:]
    damaged = UserError(f"{path}: the mesh is empty, damaged or cut short. Export it again.")
    try:
        scene = trimesh.load_scene(data, kind, process=False, skip_materials=True)
        metres = (
            trimesh.units.unit_conversion(scene.units, "m") if kind == "dae" and scene.units else 1
        )
        whole = scene.to_mesh()
    except Exception:  # its readers raise whatever their parsing meets
        raise damaged from None
    if not len(whole.faces) or not np.isfinite(whole.vertices).all():
        raise damaged
    return Mesh(whole.vertices * metres, whole.faces, process=False)


def coarsened(mesh: Mesh, cell: float) -> Mesh:
    """Merge the vertices in each cube of the side `cell`, and drop the triangles that collapse."""
    places = ((mesh.vertices - mesh.bounds[0]) / cell).astype(np.int64)
    _, merged, counts = np.unique(
        places @ [2**40, 2**20, 1], return_inverse=True, return_counts=True
    )
    vertices = (
        np.stack([np.bincount(merged, axis) for axis in mesh.vertices.T], 1) / counts[:, None]
    )
    faces = merged[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, 1)).all(1)]
    faces = faces[np.unique(np.sort(faces), axis=0, return_index=True)[1]]
    return Mesh(vertices, faces, process=False)


def surface_points(mesh: Mesh, count: int) -> Array:
    """Return the same `count` points [count, 3] each time, spread over the surface."""
    return np.asarray(trimesh.sample.sample_surface(mesh, count, seed=0)[0])
