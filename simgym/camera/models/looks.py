"""A model's geoms and sites as the camera's shapes, with their materials."""

from dataclasses import replace
from typing import Any

import numpy as np

from simgym.camera import stage as s
from simgym.camera.intersect import BOX, CAPSULE, CYLINDER, ELLIPSOID, MESH, PLANE, SPHERE
from simgym.camera.models.assets import Assets, assets_of, surfaces_of, textures_of
from simgym.camera.scene import Looks, Shapes
from simgym.camera.textures import CUBE, FLAT, GIVEN, WRAPPED
from simgym.utils.arrays import Array

GROUPS = (0, 1, 2)
"""Those that MuJoCo's viewer shows at first."""
_ROUND = (SPHERE, CAPSULE, ELLIPSOID, CYLINDER)
_PLAIN_MATERIAL = (0.5, 0.5, 0.0)


def in_groups(groups: Array, shown: tuple[int, ...] = GROUPS) -> Array:
    """Return the mask of the geoms or sites whose `groups` are shown."""
    return np.isin(groups.clip(0, 5), shown)


def shapes_from_mujoco(model: Any, geom_xpos: Array, geom_xmat: Array) -> Shapes:
    """Return a model's visible geoms, posed by the arrays of an `MjData` or of a `Batch`.

    Shape `i` is geom `i`. As in MuJoCo's viewer, groups 3 and up are hidden. Planes are endless.
    """
    shown = in_groups(model.geom_group)
    shapes = unposed_shapes(model, assets_of(model, shown), shown)
    assert shapes.looks
    shapes.looks.table[:, s.EXTENT - s.LOOK : s.SPECULAR - s.LOOK] = 0
    rotation, looks = geom_xmat.reshape(*geom_xpos.shape, 3), shapes.looks._replace(sky=0)
    return replace(shapes, position=geom_xpos, rotation=rotation, looks=looks)


def unposed_shapes(model: Any, assets: Assets, shown: Array) -> Shapes:
    """Return the geoms and then the sites, as far as the mask `shown` reaches."""
    kind, size, rgba, materials = (
        np.concatenate([getattr(model, f"{owner}_{name}") for owner in ("geom", "site")])[
            : len(shown)
        ]
        for name in ("type", "size", "rgba", "matid")
    )
    tinted = (materials >= 0) & (rgba == [0.5, 0.5, 0.5, 1]).all(axis=1)
    rgba[tinted] = model.mat_rgba[materials[tinted]]
    table = np.zeros((len(kind), s.COLUMNS), np.float32)
    own = np.column_stack([model.mat_specular, model.mat_shininess, model.mat_emission])
    table[:, s.SPECULAR : s.TEXTURE] = np.vstack([own, _PLAIN_MATERIAL])[materials] * [1, 128, 1]
    table[:, s.EXTENT : s.SPECULAR] = size[:, :2]

    drawn = shown & np.isin(kind, [PLANE, BOX, *_ROUND])
    kind[~drawn], bounds, density = BOX, size.copy(), np.zeros(len(kind))
    covered = set()
    for geom, surface in reversed(surfaces_of(model, shown[: model.ngeom]).items()):
        # Makers often give a link its mesh twice, to collide and to be seen.
        place = surface, model.geom_bodyid[geom], *model.geom_pos[geom], *model.geom_quat[geom]
        table[geom, s.ROOT], bounds[geom], density[geom] = assets.surfaces[surface]
        kind[geom], drawn[geom] = MESH, place not in covered
        covered |= {place} if rgba[geom, 3] >= 1 else set()
    rgba[~drawn, 3] = 0
    for at, texture in enumerate(textures_of(model, materials).tolist()):
        if drawn[at] and texture in assets.textures:
            table[at, s.TEXTURE] = assets.textures[texture]
            table[at, s.MAPPING :] = _mapping(
                kind[at], size[at], model.mat(materials[at]), model.tex_type[texture], density[at]
            )
    looks = Looks(table[:, s.LOOK :].copy(), assets.forest, assets.atlas, assets.sky)
    return Shapes(kind, bounds, np.zeros(3), np.eye(3), rgba, looks)


def _mapping(kind: int, size: Array, material: Any, is_cube: int, density: float) -> list[float]:
    """The columns from `MAPPING` on. `density` is that of a mesh's own coordinates."""
    half = size[{SPHERE: [0, 0, 0], CAPSULE: [0, 0, 1], CYLINDER: [0, 0, 1]}.get(kind, [0, 1, 2])]
    bounded, half = half[:2] > 0, np.where(half > 0, half, 1.0)
    zoom = np.ones(3) if kind == MESH else 1 / half
    uniform = half if material.texuniform[0] else np.ones(3)
    if is_cube and not density:
        zoom = (np.ones(3) if kind == PLANE else zoom) * uniform
        return [CUBE, *zoom, 1, 1, 0, 0, np.median(zoom)]
    repeat = np.where(material.texrepeat > 0, material.texrepeat, 1) * uniform[:2]
    if density:
        return [GIVEN, *zoom, *repeat, 0, 0, density * repeat.max()]
    if kind == MESH:
        zoom, shift = 1 / half, np.full(2, -0.5)
    else:
        shift = repeat / 2 * bounded - 0.5 * (not bounded.all())
    mapping = WRAPPED if kind in _ROUND else FLAT
    return [mapping, *zoom, *repeat, *shift, (zoom[:2] * repeat).max() / 2]
