"""MuJoCo's own renderer in place of the ray caster, for a batch. It needs OpenGL."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from simgym.camera.images import Images
from simgym.camera.scene import Camera, Lighting
from simgym.errors import UserError
from simgym.utils.arrays import Array


class OpenGlCameras:
    """Draws one simulation after another, with no shadows and no multisampling.

    The model must have a light, which becomes the sun, and a camera, which is put at each view.
    """

    def __init__(self, batch: Any, size: tuple[int, int]) -> None:
        self._batch, self._size = batch, size
        self._model = copy.copy(batch.model)
        self._data = mujoco.MjData(self._model)
        self._renderer: Any = None

    def _open(self) -> Any:
        """On first use, so that a process that only builds the env needs no context."""
        visual = self._model.vis
        visual.global_.offwidth, visual.global_.offheight = self._size
        visual.quality.offsamples = visual.quality.shadowsize = 0
        try:
            with warnings.catch_warnings(action="ignore"):
                renderer = mujoco.Renderer(self._model, *self._size[::-1])
        except Exception as error:  # each backend fails with its own kind
            raise UserError(
                f"MuJoCo's renderer cannot start: {error}. Install OSMesa or EGL and set "
                "MUJOCO_GL to osmesa or egl, or use renderer=raycast."
            ) from None
        for flag in ("SHADOW", "REFLECTION", "SKYBOX"):
            renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = False
        return renderer

    def render(
        self,
        ids: Array,
        cameras: Mapping[str, Camera],
        lighting: Lighting,
        depth: bool = False,
        segmentation: bool = False,
    ) -> dict[str, Images]:
        """Render the envs `ids`, for which `cameras` and the sun have a row each.

        Depth and segmentation that are not asked for are zeros.
        """
        self._renderer = self._renderer or self._open()
        shape = (len(ids), *self._size[::-1])
        found = {
            name: Images(
                np.zeros((*shape, 3), np.uint8),
                np.zeros(shape, np.float32),
                np.zeros(shape, np.int32),
            )
            for name in cameras
        }
        for row, env in enumerate(ids):
            self.pose(env, np.asarray(lighting.sun)[row], lighting)
            for name, camera in cameras.items():
                images = found[name]
                images.rgb[row] = self.draw(camera, row)
                if depth:
                    self._renderer.enable_depth_rendering()
                    images.depth[row] = self._renderer.render()
                    self._renderer.disable_depth_rendering()
                if segmentation:
                    self._renderer.enable_segmentation_rendering()
                    images.ids[row] = self._renderer.render()[..., 0]
                    self._renderer.disable_segmentation_rendering()
        return found

    def pose(self, env: int, sun: Array, lighting: Lighting) -> None:
        """Copy one simulation's pose and light into the renderer's model."""
        model, data = self._batch.get_model(env, self._model), self._data
        data.qpos[:] = self._batch.bind("qpos")[env]
        mujoco.mj_kinematics(model, data)
        data.light_xdir[0] = -sun / np.linalg.norm(sun)
        model.vis.headlight.active = 0
        model.light_ambient[0], model.light_diffuse[0] = lighting.ambient, lighting.diffuse

    def draw(self, camera: Camera, row: int) -> Array:
        """Render the posed simulation from one row of `camera`, as [height, width, 3] uint8."""
        self._data.cam_xpos[0] = np.asarray(camera.position)[row]
        self._data.cam_xmat[0] = np.asarray(camera.rotation)[row].ravel()
        self._model.cam_fovy[0] = camera.fovy
        self._renderer.update_scene(self._data, camera=0)
        return np.asarray(self._renderer.render())

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
            self._renderer = None
