"""A model's meshes, height fields and textures, prepared once and shared by all that draw it."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from simgym.camera.meshes import Forest, Mesh, face_normals, plant
from simgym.camera.textures import Atlas, pack
from simgym.errors import UserError
from simgym.utils.arrays import Array

MAX_TRIANGLES = 4_000_000
HEIGHT_FIELD, MESH, SDF = 1, 7, 8
"""Values of `mjtGeom`."""
_FLAT_TEXTURE, _SKYBOX, _RGB_ROLE, _SRGB = 0, 2, 1, 2
_CREASE = 0.8
"""A corner whose normal has a smaller cosine with its face's lies on an edge, as in MuJoCo."""
_CONTENT = (
    *("mesh_vert", "mesh_face", "mesh_facenum", "mesh_normal", "mesh_facenormal"),
    *("mesh_texcoord", "mesh_facetexcoord", "hfield_data", "hfield_size", "hfield_ncol"),
    *("tex_data", "tex_type", "tex_width", "tex_height", "tex_colorspace", "mat_texid"),
)

Surface = tuple[bool, int]
"""Whether it is a height field, and its number among those or among the meshes."""


class Planted(NamedTuple):
    """One surface of a forest."""

    root: int
    half_sides: Array
    """[3]: those of a box around it, about its origin."""
    density: float
    """The texture coordinates that a metre spans on average, or 0 if it has none."""


class Assets(NamedTuple):
    """All that is large of a model."""

    forest: Forest
    surfaces: dict[Surface, Planted]
    atlas: Atlas
    textures: dict[int, int]
    """The first level of each of the model's textures that can be drawn."""
    sky: int


def surfaces_of(model: Any, shown: Array) -> dict[int, Surface]:
    """Return the surface of each geom of the mask `shown` that is made of triangles."""
    kinds, numbers = model.geom_type, model.geom_dataid
    geoms = np.flatnonzero(shown & np.isin(kinds, [HEIGHT_FIELD, MESH, SDF]) & (numbers >= 0))
    return {int(geom): (bool(kinds[geom] == HEIGHT_FIELD), int(numbers[geom])) for geom in geoms}


def textures_of(model: Any, materials: Array) -> Array:
    """Return the colour texture of each of `materials`. Both are -1 for none."""
    return np.append(model.mat_texid[:, _RGB_ROLE], -1)[materials]


def assets_of(model: Any, shown: Array) -> Assets:
    """Prepare what the geoms of the mask `shown` need. Equal models get the same arrays."""
    surfaces, cells = surfaces_of(model, shown).values(), model.hfield_nrow * model.hfield_ncol
    count = sum(
        int(2 * cells[n] if is_field else model.mesh_facenum[n]) for is_field, n in surfaces
    )
    if count > MAX_TRIANGLES:
        raise UserError(
            f"The model shows {count:,} triangles, and the camera's limit is {MAX_TRIANGLES:,}. "
            "Simplify its meshes and height fields, or hide some by their geoms' group."
        )
    digest = hashlib.sha1(usedforsecurity=False)
    for name in _CONTENT:
        digest.update(getattr(model, name))
    return _prepare(_Source(digest.digest(), tuple(sorted(set(surfaces))), [model]))


@dataclass(frozen=True)
class _Source:
    digest: bytes
    surfaces: tuple[Surface, ...]
    model: list[Any] = field(compare=False)
    """It is taken out, so that the cache does not keep it alive."""


@lru_cache(4)
def _prepare(source: _Source) -> Assets:
    model = source.model.pop()
    meshes = [mesh_of(model, surface) for surface in source.surfaces]
    forest, roots = plant(meshes)
    planted = [
        Planted(root, np.abs(mesh.points).reshape(-1, 3).max(axis=0), _density(mesh))
        for root, mesh in zip(roots, meshes, strict=True)
    ]
    skies = np.flatnonzero(model.tex_type == _SKYBOX)[:1].tolist()
    used = {*textures_of(model, np.arange(model.nmat)).tolist(), *skies} - {-1}
    ids = [texture for texture in sorted(used) if model.tex_nchannel[texture] in (3, 4)]
    atlas, firsts = pack([faces_of(model, texture) for texture in ids])
    textures = dict(zip(ids, firsts, strict=True))
    sky = textures.get(skies[0], 0) if skies else 0
    return Assets(forest, dict(zip(source.surfaces, planted, strict=True)), atlas, textures, sky)


def mesh_of(model: Any, surface: Surface) -> Mesh:
    """Return a surface's triangles, in the frame of a geom that has it."""
    is_field, number = surface
    if is_field:
        return _height_field(model, number)
    faces = slice(start := model.mesh_faceadr[number], start + model.mesh_facenum[number])
    points = model.mesh_vert[model.mesh_vertadr[number] :].take(model.mesh_face[faces], 0)
    normals = model.mesh_normal[model.mesh_normaladr[number] :].take(
        model.mesh_facenormal[faces], 0
    )
    if (first := model.mesh_texcoordadr[number]) >= 0:
        return Mesh(points, normals, model.mesh_texcoord[first:][model.mesh_facetexcoord[faces]])
    return _creased(points, normals)


def _creased(points: Array, normals: Array) -> Mesh:
    facing = face_normals(points)
    smooth = np.einsum("tci,ti->tc", normals, facing) >= _CREASE
    return Mesh(points, np.where(smooth[..., None], normals, facing[:, None]))


def _height_field(model: Any, number: int) -> Mesh:
    """The surface, and as one more ring of cells the walls down to its base."""
    heights, (*half, top, base) = model.hfield(number).data, model.hfield_size[number]
    heights = np.broadcast_to(top * heights, np.maximum(heights.shape, 2))
    y, x = (np.linspace(-h, h, n) for h, n in zip(half[::-1], heights.shape, strict=True))
    along_y, along_x = np.gradient(heights, y, x)
    normals = np.dstack([-along_x, -along_y, np.ones_like(heights)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    walls = np.meshgrid(np.pad(x, 1, "edge"), np.pad(y, 1, "edge"))
    points = np.dstack([*walls, np.pad(heights, 1, constant_values=-base)])
    return _creased(_triangles(points), _triangles(np.pad(normals, [(1, 1), (1, 1), (0, 0)])))


def _triangles(grid: Array) -> Array:
    grid = grid.astype(np.float32)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)


def _density(mesh: Mesh) -> float:
    if mesh.coordinates is None:
        return 0.0
    flat = np.pad(mesh.coordinates, [(0, 0), (0, 0), (0, 1)])
    mapped, area = (
        np.linalg.norm(np.cross(p[:, 1] - p[:, 0], p[:, 2] - p[:, 0]), axis=1).sum()
        for p in (flat, mesh.points)
    )
    return max(float(np.sqrt(mapped / max(area, 1e-20))), 1e-9)


def faces_of(model: Any, texture: int) -> tuple[Array, bool]:
    """Return a texture's bytes [faces, height, width, 3], and whether it is a cube map."""
    width, height = model.tex_width[texture], model.tex_height[texture]
    data = model.tex_data[model.tex_adr[texture] :][: width * height * model.tex_nchannel[texture]]
    if model.tex_type[texture] != _FLAT_TEXTURE:
        return data.reshape(height // width, width, width, -1)[..., :3], True
    if model.tex_colorspace[texture] == _SRGB:  # MuJoCo shows the linear values
        levels = np.linspace(0, 1, 256)
        linear = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
        data = np.rint(255 * linear).astype(np.uint8)[data]
    return data.reshape(1, height, width, -1)[..., :3], False
