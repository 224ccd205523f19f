"""A robot as it is shown. A maker's has its own meshes, where physics has only their hulls."""

from functools import lru_cache
from pathlib import Path

import mujoco
import numpy as np

from simgym.camera import shapes_from_mujoco
from simgym.errors import UserError, warn
from simgym.robots.description import compile_spec
from simgym.utils.arrays import Array

from ..model.contacts import add_scene
from ..model.inference.meshes import unpack_meshes
from ..model.inference.rebuilding import HIDDEN, Likeness
from ..model.inference.source import Draft
from ..model.robot import Robot
from ..model.scene import Scene
from ..model.world import add_floor

GHOST_RGBA = (0.15, 0.75, 0.55, 0.55)
_GHOST = "ghost_"


class Appearance:
    """A model of the robot in its surroundings, which is posed and never simulated."""

    def __init__(self, robot: Robot, scene: Scene | None, with_ghost: bool) -> None:
        makers = _makers_spec(robot.files[1], robot.likeness) if robot.likeness else None
        self._likeness, figure = robot.likeness if makers else None, makers or robot.description
        self.spec = spec = figure.copy()
        add_floor(spec)
        if with_ghost:
            _add_ghost(spec, figure.copy())
        if scene:
            add_scene(spec, scene)
        self.model = model = compile_spec(spec, robot.files[1])
        self._data = data = mujoco.MjData(model)
        self.shapes = shapes_from_mujoco(model, data.geom_xpos, data.geom_xmat)
        """They follow `pose`."""

    def pose(self, *poses: Array, data: mujoco.MjData | None = None) -> None:
        """Put the robot, and then any ghost, in `poses` [nq] of the task's robot."""
        data, likeness = data or self._data, self._likeness
        data.qpos[:] = np.concatenate([likeness.pose(qpos) if likeness else qpos for qpos in poses])
        mujoco.mj_kinematics(data.model, data)
        mujoco.mj_comPos(data.model, data)  # the viewer's camera follows the centre of mass


def _add_ghost(spec: mujoco.MjSpec, ghost: mujoco.MjSpec) -> None:
    for geom in ghost.geoms:
        geom.material, geom.rgba = "", GHOST_RGBA if geom.rgba[3] else geom.rgba
        geom.contype = geom.conaffinity = 0
    spec.worldbody.add_frame().attach_body(ghost.worldbody.first_body(), _GHOST, "")
    for geom in spec.geoms:
        geom.meshname = geom.meshname.removeprefix(_GHOST)
    for mesh in [mesh for mesh in spec.meshes if mesh.name.startswith(_GHOST)]:
        spec.delete(mesh)


@lru_cache(2)
def _makers_spec(path: Path, likeness: Likeness) -> mujoco.MjSpec | None:
    """The maker's model with only what is to be seen, or `None` if that cannot be drawn."""
    try:
        spec = Draft.read(path, with_textures=True).spec
        parts = [
            (likeness.owners[number], geom, bool(geom.contype or geom.conaffinity))
            for number, body in enumerate(spec.bodies)
            for geom in body.geoms
        ]
        dressed = {link for link, geom, solid in parts if not solid and geom.group < HIDDEN}
        for link, geom, solid in parts:  # as `Rebuilt` chooses
            shown = not solid and geom.group < HIDDEN if link in dressed else solid
            geom.group, geom.contype, geom.conaffinity = 0 if shown else HIDDEN, 0, 0
        unpack_meshes(spec)
        data = mujoco.MjData(model := compile_spec(spec, path))
        shapes_from_mujoco(model, data.geom_xpos, data.geom_xmat)
    except UserError as error:
        warn(f"The robot is drawn as the hulls of its meshes. {error}")
        return None
    return spec
