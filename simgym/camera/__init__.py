"""A batched renderer for MuJoCo's shapes, meshes and textures, which needs no OpenGL."""

from simgym.camera.images import Images, render, render_views
from simgym.camera.models.looks import shapes_from_mujoco
from simgym.camera.scene import Camera, Lighting, Shape, Shapes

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
