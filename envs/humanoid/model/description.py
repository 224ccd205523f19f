"""A humanoid's model as it is written: a floating robot of named hinges."""

from pathlib import Path

import mujoco

from simgym.errors import UserError, warn
from simgym.robots.description import (
    drop_missing_textures,
    find_meshes,
    included_files,
    isolate,
    parse_model,
)

_FREE, _HINGE = mujoco.mjtJoint.mjJNT_FREE, mujoco.mjtJoint.mjJNT_HINGE


def read_description(path: Path) -> mujoco.MjSpec:
    """Read the robot alone, with a free joint at its root and no actuators."""
    spec = parse_model(path)
    for actuator in list(spec.actuators):
        spec.delete(actuator)
    _float(isolate(spec, path), path)
    drop_missing_textures(spec, path)  # a run's copy of a robot has none
    if left_out := find_meshes(spec, path):
        message = f"{path}: {len(left_out)} visual meshes, such as {left_out[0]}, are not drawn."
        warn(f"{message} They are missing, or not STL or OBJ.")
    return spec


def model_files(model: Path) -> list[Path]:
    """List a model's own file, the files that it includes, and its meshes."""
    meshes = [Path(mesh.file) for mesh in read_description(model).meshes if mesh.file]
    return [*included_files(model), *dict.fromkeys(meshes)]


def _float(root: mujoco.MjsBody, path: Path) -> None:
    if not root.joints:
        root.add_freejoint()
    first, *joints = root.find_all("joint")
    if first.type != _FREE:
        raise UserError(f"{path}: the root body {root.name!r} must have a free joint, or none.")
    for joint in joints:
        if joint.type != _HINGE or not joint.name:
            raise UserError(
                f"{path}: the joint {joint.name!r} of {joint.parent.name!r} must be a hinge with a "
                "name. Make it one, or give the map `infer: true`, which welds it."
            )
