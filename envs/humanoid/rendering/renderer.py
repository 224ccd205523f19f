"""The picture of an episode: the robot, and its reference as a ghost beside it."""

from collections.abc import Mapping

import mujoco
import numpy as np

from simgym.camera import Camera, Lighting, render
from simgym.camera.sight import Sight
from simgym.output.captions import add_caption
from simgym.utils.arrays import Array

from ..model.robot import Robot
from ..model.scene import Scene
from ..motions.clip import FPS, Clip
from .appearance import Appearance

GHOST_OFFSET = np.array([0.55, 0.75, 0.0])
"""Where the ghost stands, from the reference: to the robot's right in the picture. In a scene,
it stands in the reference's own place, where the steps are."""
_EYE_OFFSET = np.array([2.0, -1.9, 0.55])
_FOCUS_HEIGHT = 0.68
"""The lengths above suit the G1, and grow with the robot."""


class Renderer:
    """Draws the robot in a pose `qpos` [nq], and its ghost in a `frame` of a `clip`."""

    def __init__(
        self, robot: Robot, num_threads: int | None = None, scene: Scene | None = None
    ) -> None:
        self._appearance = Appearance(robot, scene, with_ghost=True)
        self._robot, self._scene, self._num_threads = robot, scene, num_threads
        self._offset = np.zeros(3) if scene else robot.size * GHOST_OFFSET

    def viewer_model(self) -> mujoco.MjModel:
        """Compile a model for MuJoCo's viewer, whose data `pose` takes."""
        _dress_for_viewer(spec := self._appearance.spec.copy())
        return spec.compile()

    def pose(self, qpos: Array, clip: Clip, frame: int, data: mujoco.MjData | None = None) -> None:
        """Pose the shapes that are drawn, or else `data`."""
        ghost = clip.qpos[frame].copy()
        ghost[:3] += self._offset
        self._appearance.pose(qpos, ghost, data=data)

    def sight(self, qpos: Array, clip: Clip, frame: int, notes: Mapping[str, str]) -> Sight:
        """Return the posed shapes, and where to look at them from."""
        self.pose(qpos, clip, frame)
        # Follow the reference's mean path, not the pelvis itself, which sways with every step.
        nearby = np.clip(frame + np.arange(-FPS // 2, FPS // 2 + 1), 0, len(clip.qpos) - 1)
        drift = qpos[:3] - clip.qpos[frame, :3]
        focus = clip.qpos[nearby, :3].mean(axis=0) + (self._offset + drift) / 2
        focus[2] = self._robot.size * _FOCUS_HEIGHT
        if self._scene:
            focus[2] += self._scene.heights(self._robot.soles(clip.qpos[nearby])).mean()
        return Sight(self._appearance.shapes, focus, self._robot.size * _EYE_OFFSET, notes)

    def draw(
        self, qpos: Array, clip: Clip, frame: int, size: tuple[int, int], caption: str = ""
    ) -> Array:
        """Render RGB bytes [height, width, 3]. `size` is the width and height."""
        seen = self.sight(qpos, clip, frame, {})
        camera = Camera.look_at(np.add(seen.focus, seen.eye), seen.focus, fovy=38)
        image = render(seen.shapes, camera, size, samples=2, num_threads=self._num_threads).rgb[0]
        return add_caption(image, caption)


def _dress_for_viewer(spec: mujoco.MjSpec) -> None:
    """Add a sky and a checkered floor for MuJoCo's renderer. The ray caster makes its own."""
    kind, pattern, sky = mujoco.mjtTexture, mujoco.mjtBuiltin, Lighting().sky
    for name, shape, builtin, first, second in (
        ("simgym_sky", kind.mjTEXTURE_SKYBOX, pattern.mjBUILTIN_FLAT, sky, sky),
        ("simgym_tiles", kind.mjTEXTURE_2D, pattern.mjBUILTIN_CHECKER, [1, 1, 1], [0.8, 0.8, 0.8]),
    ):
        spec.add_texture(
            name=name, type=shape, builtin=builtin, rgb1=first, rgb2=second, width=128, height=128
        )
    floor = spec.add_material(name="simgym_floor", texuniform=True, texrepeat=[2, 2])
    floor.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "simgym_tiles"
    spec.geom("floor").material = floor.name
    spec.visual.headlight.ambient = [0.35, 0.35, 0.35]
    for light in spec.lights:
        light.castshadow = False  # a shadow map covers only a patch around the origin
