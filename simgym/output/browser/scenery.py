"""The shapes of a `Sight` in viser's scene. Its focus is kept at the origin, to orbit around."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.camera import Lighting, Shape, Shapes
from simgym.camera import stage as s
from simgym.camera.meshes import triangles_of
from simgym.camera.sight import Sight
from simgym.camera.textures import mean_colour
from simgym.utils.arrays import Array

_GAMMA = 2.2
"""viser takes the colours of copies and of lines as linear ones."""
_PLAN, _ALTERNATIVE, _GRID = (255, 12, 130), (255, 130, 200), (30, 36, 44)
_WIDEST, _SUNK = 200.0, 0.1
"""Ground is cut to this half side, and lowered by these metres. The depth of so large a face is
too coarse for what lies just above it."""


class _Copies(NamedTuple):
    """Copies of one solid, under the names that viser gives their arrays."""

    batched_positions: Array
    batched_wxyzs: Array
    batched_scales: Array
    batched_colors: Array
    batched_opacities: Array


def _pieces(shapes: Shapes) -> Iterator[tuple[Hashable, Array, Array, Array]]:
    """Yield a unit solid or a mesh, the shapes that it draws, and their centres and scales."""
    kind, size, position, rotation = map(
        np.asarray, (shapes.kind, shapes.size, shapes.position, shapes.rotation)
    )
    table = _table(shapes)
    shown = np.asarray(shapes.rgba)[:, 3] > 0
    for solid, own, axes in (
        (Shape.BOX, Shape.BOX, [0, 1, 2]),
        (Shape.SPHERE, Shape.SPHERE, [0, 0, 0]),
        (Shape.SPHERE, Shape.ELLIPSOID, [0, 1, 2]),
        (Shape.CYLINDER, Shape.CYLINDER, [0, 0, 1]),
        (Shape.CYLINDER, Shape.CAPSULE, [0, 0, 1]),
    ):
        ids = np.flatnonzero(shown & (kind == own))
        yield solid, ids, position[ids], size[ids][:, axes]
    for end in (-1, 1):
        along = end * rotation[ids, :, 2] * size[ids, 1:2]
        yield Shape.SPHERE, ids, position[ids] + along, size[ids][:, [0, 0, 0]]
    ids = np.flatnonzero(shown & (kind == Shape.PLANE))
    extent = np.pad(table[ids, s.EXTENT : s.EXTENT + 2], [(0, 0), (0, 1)], constant_values=0.01)
    below = position[ids] - 0.012 * rotation[ids, :, 2]
    yield Shape.BOX, ids, below, np.where(extent > 0, extent, np.inf)
    for index in np.flatnonzero(shown & (kind == Shape.MESH))[:, None]:
        yield ("mesh", int(table[index[0], s.ROOT])), index, position[index], np.ones((1, 3))


def _table(shapes: Shapes) -> Array:
    table = np.zeros((np.size(shapes.kind), s.COLUMNS))
    if shapes.looks:
        table[: len(shapes.looks.table), s.LOOK :] = shapes.looks.table[: len(table)]
    return table


def _copies(sight: Sight) -> dict[tuple[Hashable, bool], _Copies]:
    """Group a sight's pieces by their solid, and by whether they are see-through."""
    shapes, rgba = sight.shapes, np.array(sight.shapes.rgba, float).clip(0, 1)
    for index in np.flatnonzero(textures := _table(shapes)[:, s.TEXTURE].astype(int)):
        assert shapes.looks
        rgba[index, :3] *= mean_colour(shapes.looks.atlas, textures[index])
    turns = np.tile([1.0, 0, 0, 0], (len(rgba), 1))
    if (shown := rgba[:, 3] > 0).any():
        turns[shown] = Rotation.from_matrix(np.asarray(shapes.rotation)[shown]).as_quat()[
            :, [3, 0, 1, 2]
        ]
    groups: dict[tuple[Hashable, bool], list[Array]] = {}
    for solid, ids, centres, scales in _pieces(shapes):
        centres = centres - np.outer(scales[:, :2].min(axis=1) > _WIDEST, [0, 0, _SUNK])
        rows = np.hstack([centres - sight.focus, turns[ids], scales.clip(0, _WIDEST), rgba[ids]])
        for clear in {*(rows[:, -1] < 1).tolist()}:
            groups.setdefault((solid, clear), []).append(rows[(rows[:, -1] < 1) == clear])
    copies = {}
    for key, parts in groups.items():
        rows = np.vstack(parts).astype(np.float32)
        # The page builds a solid anew when the number of its copies changes, so that is rounded up.
        count, rows = len(rows), np.resize(rows, (1 << (len(rows) - 1).bit_length(), 14))
        rows[count:, 7:10] = 1e-6
        centres, quats, scales, colours, alphas = np.split(rows, [3, 7, 10, 13], axis=1)
        colours = np.rint(255 * colours**_GAMMA).astype(np.uint8)
        copies[key] = _Copies(centres, quats, scales, colours, alphas[:, 0])
    return copies


def simplified(triangles: Array, most: int = 3000) -> tuple[Array, Array]:
    """Return the points and the faces of a mesh [triangles, 3, 3], whose near corners are merged
    until `most` faces are left. A maker's robot has too many for a browser with no GPU."""
    corners, owners = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
    points, faces, cells = corners, owners.reshape(-1, 3), 256.0
    while len(faces) > most:
        cells *= 0.8
        places = ((corners - corners.min(0)) * (cells / np.ptp(corners, axis=0).max())).astype(int)
        _, merged, counts = np.unique(
            places @ [1 << 16, 1 << 8, 1], return_inverse=True, return_counts=True
        )
        points = np.column_stack([np.bincount(merged, axis) / counts for axis in corners.T])
        faces = merged[owners].reshape(-1, 3)
        faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    return points, faces


class Scenery:
    """Keeps viser's scene like the last sight that it was shown."""

    def __init__(self, scene: Any) -> None:
        self._scene, self._sky = scene, None
        self._solids: dict[tuple[Hashable, bool], Any] = {}
        self._forest: Any = None
        # Shadows and reflections would take seconds a frame in a browser with no GPU.
        scene.configure_default_lights(False, cast_shadow=False)
        scene.configure_environment_map(None)
        scene.add_light_ambient("/ambient", intensity=1.3)
        scene.add_light_directional("/sun", intensity=2.0, position=Lighting().sun)
        lines = np.array([[(at, -15, 0), (at, 15, 0)] for at in range(-15, 16)], float)
        self._grid = scene.add_line_segments(
            "/grid", np.vstack([lines, lines[..., [1, 0, 2]]]), _GRID, thickness=0.01
        )
        self._paths = scene.add_line_segments(
            "/paths", np.zeros((1, 2, 3)), _PLAN, thickness=4, thickness_units="screen"
        )

    def show(self, sight: Sight) -> None:
        """Send the page whatever has changed."""
        shapes, wanted = sight.shapes, _copies(sight)
        forest = shapes.looks.forest if shapes.looks else None
        if forest is not self._forest:
            while self._solids:
                self._solids.popitem()[1].remove()
            self._forest = forest
        for key, copies in wanted.items():
            if key not in self._solids:
                self._solids[key] = self._add(*key, copies)
            for name, values in copies._asdict().items():
                if key[1] or name != "batched_opacities":
                    setattr(self._solids[key], name, values)
        for key, solid in self._solids.items():
            solid.visible = key in wanted
        self._show_ground(sight)
        self._show_paths(sight)

    def _add(self, solid: Any, clear: bool, copies: _Copies) -> Any:
        from trimesh import creation

        if isinstance(solid, Shape):
            made = {
                Shape.BOX: lambda: creation.box((2, 2, 2)),
                Shape.SPHERE: lambda: creation.icosphere(2),
                Shape.CYLINDER: lambda: creation.cylinder(1, 2),
            }[solid]()
            points, faces = made.vertices, made.faces
        else:
            points, faces = simplified(triangles_of(self._forest, solid[1]))
        return self._scene.add_batched_meshes_simple(
            f"/solid{len(self._solids)}",
            points,
            faces,
            **copies._asdict() | ({} if clear else {"batched_opacities": None}),
            lod="off",
            flat_shading=solid is not Shape.SPHERE,
        )

    def _show_ground(self, sight: Sight) -> None:
        """Lines on the first plane show how the view travels."""
        planes = np.flatnonzero(np.asarray(sight.shapes.kind) == Shape.PLANE)
        self._grid.visible = bool(len(planes))
        if len(planes):
            x, y, z = np.asarray(sight.shapes.position)[planes[0]] - sight.focus
            self._grid.position = x % 1, y % 1, z + 0.002
        if (sky := (255 * np.clip(sight.sky, 0, 1)).astype("u1").tolist()) != self._sky:
            self._scene.set_background_image(np.full((2, 2, 3), sky, "u1"), "png")
            self._sky = sky

    def _show_paths(self, sight: Sight) -> None:
        lines = [np.stack([path[:-1], path[1:]], 1) - sight.focus for path in sight.paths]
        self._paths.visible = any(map(len, lines))
        if self._paths.visible:
            colours = np.full((sum(map(len, lines)), 2, 3), _ALTERNATIVE, np.uint8)
            colours[len(colours) - len(lines[-1]) :] = _PLAN
            self._paths.points, self._paths.colors = np.vstack(lines, dtype="f4"), colours
