"""Images of scenes from any cameras."""

import math

import numpy as np

from simgym.camera import Camera, Lighting, render_views
from simgym.jit import kernel
from simgym.jit.splitmix import mix, to_fraction
from simgym.utils.arrays import Array

from ..model.scene import Scene
from .shapes import Boxes, fill, light

MOST_BOXES = 1024
"""In one view. Scenery is added last, and so is what would be left out."""
_DROPS_A_PIXEL = 1 / 110


def about_z(angles: Array) -> Array:
    """Return the matrices [..., 3, 3] that rotate about the vertical by `angles` in radians."""
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.zeros((*np.shape(angles), 3, 3))
    rotations[..., 0, 0] = rotations[..., 1, 1] = cos
    rotations[..., 0, 1], rotations[..., 1, 0], rotations[..., 2, 2] = -sin, sin, 1
    return rotations


@kernel
def _rain(scenes: Scene, envs: Array, ago: float, images: Array) -> None:
    """Streaks, which are the same whenever that tick is drawn."""
    height, width = images.shape[1:3]
    length = 1 + height // 14
    for row in range(len(envs)):
        status = scenes.status[envs[row]]
        key = int((status.azimuth + 4.0) * 1e9) + 7919 * (status.tick - int(10 * ago))
        for drop in range(int(status.rain * _DROPS_A_PIXEL * width * 48)):
            place = int(to_fraction(mix(key + drop)) * (height - length) * width)
            for y in range(place // width, place // width + length):
                pixel = images[row, y, place % width]
                for channel in range(3):
                    pixel[channel] += (215 - pixel[channel]) * (0.12 + 0.25 * status.daylight)


def render(
    scenes: Scene,
    envs: Array,
    camera: Camera,
    size: tuple[int, int],
    sun: Array,
    boxes: Boxes,
    *,
    ago: float = 0.0,
    with_ego: bool = False,
    samples: int = 1,
) -> Array:
    """Render images [views, height, width, 3].

    `envs`, `camera` and `sun` have a row for each view, and `boxes` is working memory for at least
    as many.
    """
    count, back = len(envs), np.asarray(camera.rotation)[:, :2, 2]
    facing = -back / np.maximum(np.hypot(back[:, :1], back[:, 1:]), 1e-9)
    eyes = np.hstack([np.asarray(camera.position)[:, :2], facing])
    lights = np.empty((count, 6))
    light(scenes, envs, lights)
    pixel = 2 * math.tan(math.radians(np.asarray(camera.fovy)) / 2) / size[1]
    # A tilted camera sees a little more of the ground to its sides.
    lens = 0.57 * pixel * size[0], pixel / samples, ago
    fill(scenes, envs, eyes, lights, lens, int(not with_ego), boxes)
    sun = (about_z(scenes.status["azimuth"][envs]) @ sun[..., None])[..., 0]
    lighting = Lighting(sun, lights[:, 0], lights[:, 1], lights[:, 3:], lights[:, 2], 0.0)
    images = render_views(
        boxes.shapes(count),
        [camera],
        size,
        lighting,
        samples=samples,
        shadows=False,
        colour_only=True,
        num_threads=1,
    )[0].rgb
    _rain(scenes, envs, ago, images)
    return images
