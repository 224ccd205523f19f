"""A MuJoCo model's own lights, which shine by OpenGL's classic rules."""

from typing import Any

import numpy as np

from simgym.camera import stage as s
from simgym.camera.intersect import SimdVec
from simgym.jit import kernel
from simgym.jit.simd import SimdFloat, broadcast, maximum, sqrt, where
from simgym.jit.spatial import add, dot, put, scale, sub, vec
from simgym.utils.arrays import Array

# Columns of a lamp. TOWARDS points at a distant lamp, or back along a spot's axis. CUTOFF is the
# cosine of a spot's half angle.
KIND, POSITION, TOWARDS, AMBIENT, DIFFUSE, SPECULAR, ATTENUATION = 0, 1, 4, 7, 10, 13, 16
CUTOFF, EXPONENT, COLUMNS = 19, 20, 21
DISTANT, SUN, SPOT, HEADLIGHT = range(4)
"""The sun is a distant lamp that casts shadows."""
_MUJOCO_SPOT, _MUJOCO_DIRECTIONAL, _MOST = 0, 1, 8


def lamps_of(model: Any) -> tuple[Array, Array]:
    """Return a model's lamps [lamps, columns] with no poses, and the lights that the first of
    them stand for. The last is the headlight."""
    shining = model.light_active & np.isin(model.light_type, [_MUJOCO_SPOT, _MUJOCO_DIRECTIONAL])
    head = model.vis.headlight
    ids = np.flatnonzero(shining)[: _MOST - head.active]
    lamps = np.zeros((len(ids) + 1, COLUMNS))
    lamps[:-1, KIND] = np.where(model.light_type[ids] == _MUJOCO_SPOT, SPOT, DISTANT)
    lamps[np.flatnonzero((lamps[:-1, KIND] == DISTANT) & model.light_castshadow[ids])[:1], 0] = SUN
    colours = model.light_ambient, model.light_diffuse, model.light_specular
    spots = model.light_attenuation, np.cos(np.radians(model.light_cutoff)), model.light_exponent
    lamps[:-1, AMBIENT:] = np.column_stack([*colours, *spots])[ids]
    lamps[-1, KIND] = HEADLIGHT
    if head.active:
        lamps[-1, AMBIENT:ATTENUATION] = [*head.ambient, *head.diffuse, *head.specular]
    elif not len(ids):
        lamps[-1, AMBIENT:DIFFUSE] = 0.3
    return lamps, ids


@kernel
def stage_lamps(lamps: Array, view: Array, staged: Array) -> None:
    """Copy `lamps` into the camera's frame."""
    for index in range(len(lamps)):
        lamp, own = lamps[index], staged[index]
        for column in range(COLUMNS):
            own[column] = lamp[column]
        offset = sub(vec(lamp, POSITION), vec(view, s.EYE))
        put(own, POSITION, s.transform_back(view, s.AXES, offset))
        towards = s.transform_back(view, s.AXES, vec(lamp, TOWARDS))
        put(own, TOWARDS, (0.0, 0.0, 1.0) if lamp[KIND] == HEADLIGHT else towards)


@kernel
def _power(top: SimdFloat, bottom: SimdFloat, exponent: SimdFloat) -> SimdFloat:
    """Nearly the square root of `top / bottom`, which is at most 1, to the power `exponent`."""
    # The floor keeps the powers out of the denormal numbers, which are slow.
    root = maximum(1.0 - exponent * (1 / 16) * (bottom - top) / (bottom + top), 0.05)
    for _ in range(4):
        root = root * root
    return root


@kernel
def lamplight(
    lamps: Array,
    point: SimdVec,
    facing: SimdVec,
    to_eye: SimdVec,
    shininess: SimdFloat,
    in_sun: SimdFloat,
) -> tuple[SimdVec, SimdVec]:
    """Return the light that a surface's colour reflects, and that of its highlights."""
    matt = gloss = s.broadcast_vec((0.0, 0.0, 0.0))
    frontal = dot(facing, to_eye)
    for index in range(len(lamps)):
        lamp = lamps[index]
        towards, strength = s.broadcast_vec(vec(lamp, TOWARDS)), broadcast(1.0)
        if lamp[KIND] == SPOT:
            offset = sub(vec(lamp, POSITION), point)
            metres = sqrt(dot(offset, offset) + 1e-12)
            towards = scale(offset, 1.0 / metres)
            aim, (constant, linear, square) = (
                dot(towards, vec(lamp, TOWARDS)),
                vec(lamp, ATTENUATION),
            )
            beam = _power(aim * aim, broadcast(1.0), broadcast(lamp[EXPONENT]))
            fading = constant + metres * (linear + metres * square)
            strength = where(aim >= lamp[CUTOFF], beam / fading, 0.0)
        matt = add(matt, scale(vec(lamp, AMBIENT), strength))
        slant = dot(facing, towards)
        strength = where(slant > 0.0, in_sun if lamp[KIND] == SUN else strength, 0.0)
        matt = add(matt, scale(vec(lamp, DIFFUSE), strength * slant))
        aligned = maximum(slant + frontal, 0.0)
        highlight = _power(aligned * aligned, 2.00001 + 2.0 * dot(towards, to_eye), shininess)
        gloss = add(gloss, scale(vec(lamp, SPECULAR), strength * highlight))
    return matt, gloss
