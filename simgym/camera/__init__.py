"""A batched ray caster for MuJoCo's primitive shapes, which needs no OpenGL."""

from simgym.camera.images import Images, render, render_views
from simgym.camera.scene import Camera, Lighting, Shape, Shapes, shapes_from_mujoco

__all__ = [
    "Camera",
    "Images",
    "Lighting",
    "Shape",
    "Shapes",
    "render",
    "render_views",
    "shapes_from_mujoco",
]
