"""The colour of sixteen rays' hits. Vectors are in the camera's frame."""

from typing import Any

import numpy as np

from simgym.camera import stage as s
from simgym.camera.intersect import BOX, MESH, PLANE, SimdVec, face_axis, normal
from simgym.camera.lamps import lamplight
from simgym.camera.meshes import COORDINATES, NORMALS
from simgym.camera.scene import Looks
from simgym.camera.shadows import cast_shadows
from simgym.camera.stage import broadcast_vec
from simgym.camera.textures import GIVEN, texture_colours
from simgym.jit import called, kernel
from simgym.jit.simd import (
    SimdFloat,
    SimdMask,
    any_of,
    broadcast,
    floor,
    gather_rows,
    gather_values,
    load,
    maximum,
    minimum,
    reduce_max,
    sqrt,
    where,
)
from simgym.jit.spatial import Vec, add, dot, scale, sub, vec
from simgym.utils.arrays import Array


@kernel
def _where_vec(mask: SimdMask, yes: Any, no: SimdVec) -> SimdVec:
    return where(mask, yes[0], no[0]), where(mask, yes[1], no[1]), where(mask, yes[2], no[2])


@kernel
def _facing_the_eye(shape: Array, axis: int) -> Vec:
    return scale(vec(shape, s.ROTATION + 3 * axis), np.sign(shape[s.ORIGIN + axis]))


@kernel
def face_normal(shape: Array, label: float) -> SimdVec:
    """Return the normal of the face of a box or a plane that `label` names."""
    return broadcast_vec(_facing_the_eye(shape, face_axis(label)))


@kernel
def _brightness(light: s.Light, facing: Any, sunlit: Any) -> Any:
    return light.ambient * (0.8 + 0.2 * dot(facing, light.up)) + light.diffuse * sunlit


@kernel
def light_faces(shapes: Array, light: s.Light) -> None:
    """Store the brightness of each box's visible faces where no shadow falls."""
    for index in range(len(shapes)):
        shape = shapes[index]
        for axis in range(3 if shape[s.KIND] == BOX and shape[s.ALPHA] > 0.0 else 0):
            facing = _facing_the_eye(shape, axis)
            shape[s.FACES + axis] = _brightness(light, facing, max(dot(facing, light.sun), 0.0))


@kernel
def flat_colours(shapes: Array, labels: SimdFloat, first: float) -> tuple[SimdVec, bool]:
    """Return the colours of unshadowed hits, and whether they hold, which needs all hits to be on
    plain boxes. `first` is any one of the labels."""
    colour, label = broadcast_vec((0.0, 0.0, 0.0)), first
    while label >= 0.0 and shapes[int(label), s.KIND] == BOX and not shapes[int(label), s.TEXTURE]:
        shape, here = shapes[int(label)], labels == label
        brightness = shape[s.FACES + face_axis(label)]
        colour = _where_vec(here, scale(vec(shape, s.RGB), brightness), colour)
        labels = where(here, -2.0, labels)
        if not any_of(labels > -2.0):
            return colour, True
        label = reduce_max(labels)
    return colour, False


@kernel
def fade(light: s.Light, colour: SimdVec, t: SimdFloat) -> SimdVec:
    """Blend `colour` into the sky's, by the depth `t` in metres."""
    return add(colour, scale(sub(light.sky, colour), t * t / (t * t + light.squared_visibility)))


@kernel
def _corner_mean(
    corners: Array, at: int, step: int, triangles: SimdFloat, hits: Array
) -> SimdFloat:
    """Blend a value of the triangles' corners, which lies in the columns `at`, `step` apart."""
    first = gather_rows(corners[0, at:], triangles)
    second = gather_rows(corners[0, at + step :], triangles) - first
    third = gather_rows(corners[0, at + 2 * step :], triangles) - first
    return first + load(hits[s.WEIGHTS]) * second + load(hits[s.WEIGHTS + 1]) * third


@called
def _mesh_normals(shapes: Array, corners: Array, labels: SimdFloat, hits: Array) -> SimdVec:
    """Those of the hits that are on meshes, each in its mesh's frame."""
    kinds = gather_values(shapes[0, s.KIND :], floor(maximum(labels, 0.0)) * s.COLUMNS)
    on_mesh = (kinds == MESH) & (labels >= 0.0)
    if not any_of(on_mesh):
        return broadcast_vec((0.0, 0.0, 0.0))
    triangles = where(on_mesh, load(hits[s.TRIANGLE]), 0.0)
    x = _corner_mean(corners, NORMALS, 3, triangles, hits)
    y = _corner_mean(corners, NORMALS + 1, 3, triangles, hits)
    z = _corner_mean(corners, NORMALS + 2, 3, triangles, hits)
    return scale((x, y, z), 1.0 / sqrt(x * x + y * y + z * z + 1e-30))


@called
def _texture(
    looks: Looks,
    shape: Array,
    label: float,
    local: SimdVec,
    footprint: SimdFloat,
    here: SimdMask,
    hits: Array,
) -> SimdVec:
    u = v = broadcast(0.0)
    if shape[s.MAPPING] == GIVEN:
        triangles = where(here, load(hits[s.TRIANGLE]), 0.0)
        u = _corner_mean(looks.forest.corners, COORDINATES, 2, triangles, hits)
        v = _corner_mean(looks.forest.corners, COORDINATES + 1, 2, triangles, hits)
    return texture_colours(looks.atlas, shape, face_axis(label), local, (u, v), footprint, here)


@kernel
def _times(a: SimdVec, b: SimdVec) -> SimdVec:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@kernel
def shade(
    scratch: s.Scratch,
    looks: Looks,
    light: s.Light,
    rays: SimdVec,
    hits: Array,
    labels: SimdFloat,
    shadows: bool,
    pitch: float,
) -> tuple[SimdVec, SimdFloat]:
    """Return the colour and the alpha of `hits` along `rays`, which are `pitch` apart at a depth
    of 1. Where `labels` is -1, the alpha is 0."""
    t, zero = where(labels >= 0.0, minimum(load(hits[s.DISTANCE]), 1e9), 0.0), broadcast(0.0)
    point, facing, surface = scale(rays, t), (zero, zero, zero), (zero, zero, zero)
    pattern, by_lamps = broadcast_vec((1.0, 1.0, 1.0)), len(scratch.lamps) > 0
    alpha, gloss, shininess, emission, left = zero, zero, zero, zero, labels
    mesh_normals = facing
    if len(looks.forest.corners):
        mesh_normals = _mesh_normals(scratch.shapes, looks.forest.corners, labels, hits)
    while any_of(left >= 0.0):
        label = reduce_max(left)
        shape, here = scratch.shapes[int(label)], left == label
        left, kind = where(here, -1.0, left), int(shape[s.KIND])
        colour, outward = broadcast_vec(vec(shape, s.RGB)), face_normal(shape, label)
        if kind != BOX or shape[s.TEXTURE]:
            local = add(vec(shape, s.ORIGIN), s.transform(shape, s.ROTATION, point))
            if kind != BOX and kind != PLANE:
                outward = mesh_normals if kind == MESH else normal(kind, vec(shape, s.SIZE), local)
                outward = s.transform_back(shape, s.ROTATION, outward)
                gloss = where(here, 1.0, gloss)
            if shape[s.TEXTURE] or (kind == PLANE and light.tile > 0.0):
                # A sample covers a long patch at a grazing angle.
                footprint = t * pitch / maximum(abs(dot(outward, rays)), 1e-6)
                if shape[s.TEXTURE]:
                    found = _texture(looks, shape, label, local, footprint, here, hits)
                    pattern = _where_vec(here, found, pattern)
                else:
                    colour = scale(colour, _checker(local, footprint, 1.0 / light.tile))
        facing, surface = _where_vec(here, outward, facing), _where_vec(here, colour, surface)
        alpha = where(here, shape[s.ALPHA], alpha)
        if by_lamps:
            gloss = where(here, shape[s.SPECULAR], gloss)
            shininess = where(here, shape[s.SHININESS], shininess)
            emission = where(here, shape[s.EMISSION], emission)

    sunlit = maximum(dot(facing, light.sun), 0.0)
    if shadows and any_of(sunlit > 0.0):
        lifted = add(point, scale(facing, 1e-4))
        sunlit = cast_shadows(scratch, looks.forest, light, lifted, floor(labels), sunlit)
    if by_lamps:
        to_eye, in_sun = scale(rays, -1.0 / sqrt(dot(rays, rays))), where(sunlit > 0.0, 1.0, 0.0)
        matt, shine = lamplight(scratch.lamps, point, facing, to_eye, shininess, in_sun)
        r, g, b = add(
            _times(surface, add(matt, (emission, emission, emission))), scale(shine, gloss)
        )
        return _times((minimum(r, 1.0), minimum(g, 1.0), minimum(b, 1.0)), pattern), alpha
    colour = scale(_times(surface, pattern), _brightness(light, facing, sunlit))
    if any_of(gloss > 0.0):  # In the sun's light, all curved shapes have a highlight.
        specular = where(sunlit > 0.0, gloss * _specular(light, facing, rays), 0.0)
        colour = add(colour, (specular, specular, specular))
    return fade(light, colour, t), alpha


@kernel
def _stripe(position: SimdFloat, sharpness: SimdFloat) -> SimdFloat:
    """A square wave between -1 and 1, of period 2."""
    triangle = abs(position + 0.5 - 2.0 * floor(0.5 * position + 0.75)) - 0.5
    return minimum(maximum(triangle * sharpness, -1.0), 1.0)


@kernel
def _checker(local: SimdVec, footprint: SimdFloat, per_tile: float) -> SimdFloat:
    """Return a checkerboard's brightness, blurred by a sample's `footprint` against aliasing."""
    sharpness = 2.0 / (footprint * per_tile)
    across = _stripe(local[0] * per_tile, sharpness)
    return 1.0 + 0.1 * across * _stripe(local[1] * per_tile, sharpness)


@kernel
def _specular(light: s.Light, facing: SimdVec, rays: SimdVec) -> SimdFloat:
    halfway = sub(light.sun, scale(rays, 1.0 / sqrt(dot(rays, rays))))
    alignment = maximum(dot(facing, halfway), 0.0)
    # The floor keeps the powers out of the denormal numbers, which are slow.
    specular = maximum(alignment * alignment / (dot(halfway, halfway) + 1e-12), 0.1)
    for _ in range(4):
        specular = specular * specular
    return 0.3 * specular * light.diffuse
