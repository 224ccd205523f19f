"""What disturbances may change of a task's cameras. A task offers it as its attribute `rig`."""

from collections.abc import Sequence

import numpy as np

from simgym.camera.scene import Camera, Lighting


class Rig:
    """Each env's own sun, and the errors in how its cameras are mounted."""

    def __init__(self, num_envs: int, cameras: Sequence[str], lighting: Lighting) -> None:
        """`cameras` are named as their images are in the observation, with the main one first."""
        self.usual_lighting = lighting
        self.sun = np.tile(np.asarray(lighting.sun, float), (num_envs, 1))
        self.shift = {name: np.zeros((num_envs, 3)) for name in cameras}
        """[envs, 3] by camera: metres in the camera's own frame."""
        self.rotation = {name: np.tile(np.eye(3), (num_envs, 1, 1)) for name in cameras}
        """[envs, 3, 3] by camera: the mounted camera's axes in the nominal one's frame."""

    def mounted(self, name: str, camera: Camera, ids: np.ndarray | slice | int) -> Camera:
        """Return `camera` with the mounting errors of the envs `ids`."""
        rotation = np.ascontiguousarray(camera.rotation)
        position = camera.position + (rotation @ self.shift[name][ids, :, None])[..., 0]
        return Camera(position, rotation @ self.rotation[name][ids], camera.fovy)
