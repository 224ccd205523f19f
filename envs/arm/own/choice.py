"""The design that a cell's settings ask for: the built-in one, or one that is worked out."""

from dataclasses import replace

from simgym.camera import Camera

from ..model.design import Design, builtin_design
from .cell_settings import CellSettings
from .settings import ConveyorSettings


def design_cell(settings: CellSettings, has_belt: bool) -> Design:
    """Return the design of a cell, or refuse the part of it that cannot work."""
    conveyor = settings.conveyor or ConveyorSettings()
    moves_belt = has_belt and conveyor.x is not None
    if settings.robot or settings.objects or settings.bins or settings.area or moves_belt:
        from .designing import own_design  # its libraries are slow to load

        design = own_design(settings, conveyor if has_belt else None)
    else:
        design = builtin_design(has_belt)
    if belt := design.belt:
        heights = None if conveyor.wall is False else belt.wall_heights
        belt = belt._replace(speeds=conveyor.speed or belt.speeds, wall_heights=heights)
    cameras = (settings.cameras or {}).items()
    views = {name: Camera.look_at(one.position, one.look_at, one.fovy) for name, one in cameras}
    design.dims.shape_token, design.dims.bin_token = settings.lexicon.first_tokens()
    camera, wrist = views.get("image", design.camera), views.get("wrist_image")
    return replace(design, belt=belt, camera=camera, wrist_camera=wrist)
