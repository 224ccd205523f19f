"""The model that an env simulates: the robot in its scene, and which of its shapes touch what."""

from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np

from simgym.utils.arrays import Array

from .hull import Hull
from .kinematics import link_positions, links_of_bodies
from .robot import Robot
from .scene import Scene, mesh_faces, mesh_vertices

NEAR = 0.1
"""Metres at the G1's size. A robot that tracks well may touch the floor with what is this near."""
_STRIDE = 4
"""One frame in this many is looked at. No link goes from `NEAR` to the floor and back in fewer."""
_RECESS = 0.004
"""How deep a foot's other shapes sink before they touch, in metres. Otherwise they would double
the contacts of its sole in every step."""
_FLOOR_BIT, _OTHER_BIT, _EVERY_BIT = 1, 2, 2**31 - 1
_COPIED = ("size", "group", "condim", "priority", "friction", "solref", "solimp", "gap", "adhesion")
_KIND, _PLAIN = mujoco.mjtGeom, mujoco.MjSpec()


def links_near_floor(robot: Robot, motions: Iterable[Array]) -> Array:
    """Return a mask of the links that the poses [frames, nq] of `motions` bring near the floor.

    Feet and shins are near it in any walk, where the soles keep them off it. So they count only
    while a knee, or a shape that is clear of the floor in the stance, is near it too.
    """
    hull, near = Hull.of(robot), NEAR * robot.size

    def heights(qpos: Array) -> Array:
        return np.stack([hull.heights(qpos), link_positions(robot.tree, qpos)[..., 2]], axis=1)

    standing = heights(np.r_[0, 0, 0, 1, 0, 0, 0, robot.default_pose][None])[0]
    is_high, found = standing - standing[0].min() > 2 * near, np.zeros(len(robot.link_names), bool)
    for qpos in motions:
        low = heights(qpos[::_STRIDE]) < near
        found |= low[(low & is_high).any(axis=(1, 2)), 0].any(axis=0)
    return found


def add_shapes(spec: mujoco.MjSpec, robot: Robot, links: Array, in_scene: bool) -> None:
    """Give a spec of `fast` physics the shapes of the mask `links`, to touch the floor with, and
    the solids of a scene."""
    model, soles = robot.model, {pair.geomname2 for pair in _floor_pairs(spec)}
    bits, link_of = model.geom_contype | model.geom_conaffinity, links_of_bodies(model)
    for geom in np.flatnonzero(bits & (_EVERY_BIT if in_scene else _FLOOR_BIT)).tolist():
        link = link_of[body := model.geom_bodyid[geom]]
        if link < 0 or not links[link] or model.geom(geom).name in soles:
            continue
        shape = _copy_geom(spec, spec.bodies[body], model, geom, f"simgym_shape_{geom}")
        shape.pos, shape.quat = model.geom_pos[geom], model.geom_quat[geom]
        shape.margin = -_RECESS * (link in robot.feet)
        if bits[geom] & _FLOOR_BIT:
            spec.add_pair(
                _PLAIN.default, geomname1="floor", geomname2=shape.name, margin=shape.margin
            )
        else:
            shape.conaffinity = _OTHER_BIT


def add_scene(spec: mujoco.MjSpec, scene: Scene) -> None:
    """Put a scene's shapes into a spec of the robot on its floor, in either physics.

    They are copied as compiled, so no name, default or unit of one file meets the other's.
    """
    model, data = scene.model, scene.data
    for pair in _floor_pairs(spec):
        spec.geom(pair.geomname2).conaffinity |= _FLOOR_BIT
        if scene.floors:
            spec.delete(pair)
    if scene.floors:
        spec.delete(spec.geom("floor"))
    for geom in range(model.ngeom):
        name = "floor" if geom in scene.floors[:1] else f"simgym_scene_{geom}"
        shape = _copy_geom(spec, spec.worldbody, model, geom, name)
        shape.pos, shape.margin = data.geom_xpos[geom], model.geom_margin[geom]
        mujoco.mju_mat2Quat(shape.quat, data.geom_xmat[geom])
        if model.geom_contype[geom] | model.geom_conaffinity[geom]:
            shape.contype = shape.conaffinity = _FLOOR_BIT if geom in scene.floors else _EVERY_BIT


def _floor_pairs(spec: mujoco.MjSpec) -> list[mujoco.MjsPair]:
    return [pair for pair in spec.pairs if pair.geomname1 == "floor"]


def _copy_geom(
    spec: mujoco.MjSpec, body: mujoco.MjsBody, model: mujoco.MjModel, geom: int, name: str
) -> mujoco.MjsGeom:
    """Add a geom of a compiled model to `body`, with no mass, pose or contact bits."""
    values: dict[str, Any] = {key: getattr(model, f"geom_{key}")[geom] for key in _COPIED}
    kind = _KIND(model.geom_type[geom])
    if kind == _KIND.mjGEOM_MESH:
        mesh = spec.add_mesh(_PLAIN.default, name=name, uservert=mesh_vertices(model, geom).ravel())
        mesh.inertia, values["meshname"] = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL, name
        mesh.userface = mesh_faces(model, geom).ravel()
    elif kind == _KIND.mjGEOM_HFIELD:
        field, values["hfieldname"] = model.hfield(model.geom_dataid[geom]), name
        rows, columns = field.data.shape
        spec.add_hfield(
            name=name, size=field.size, nrow=rows, ncol=columns, userdata=field.data.ravel()
        )
    values |= {"rgba": _colour(model, geom), "mass": 0, "contype": 0, "conaffinity": 0}
    return body.add_geom(_PLAIN.default, name=name, type=kind, **values)


def _colour(model: mujoco.MjModel, geom: int) -> Array:
    """Return a geom's own RGBA, or else its material's, times the mean colour of any texture."""
    rgba, material = model.geom_rgba[geom].copy(), model.geom_matid[geom]
    if material < 0:
        return np.asarray(rgba)
    if (rgba == _PLAIN.default.geom.rgba).all():
        rgba = model.mat_rgba[material].copy()
    if (texture := model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
        rgba[:3] *= model.tex(texture).data.mean(axis=(0, 1))[:3] / 255
    return np.asarray(rgba)
