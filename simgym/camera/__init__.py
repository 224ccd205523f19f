"""A batched ray caster for MuJoCo's primitive shapes and convex hulls, which needs no OpenGL."""

from simgym.camera.images import Images, render, render_views
from simgym.camera.scene import HULL, Camera, Lighting, Shape, Shapes, shapes_from_mujoco

__all__ = [
    "HULL",
    "Camera",
    "Images",
    "Lighting",
    "Shape",
    "Shapes",
    "render",
    "render_views",
    "shapes_from_mujoco",
]
