"""One simulation as MuJoCo's own renderer would show it: its cameras, lights, materials and sky."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from simgym.camera import lamps
from simgym.camera import stage as s
from simgym.camera.images import Images, draw_scenes
from simgym.camera.models.assets import assets_of
from simgym.camera.models.looks import GROUPS, in_groups, unposed_shapes
from simgym.camera.raycast import Options, new_scratch
from simgym.camera.scene import Shapes
from simgym.camera.sight import Sight
from simgym.config import Config
from simgym.errors import UserError, unknown
from simgym.jit.simd import SIDE, empty
from simgym.utils.arrays import Array

_SURFACES = ("geom_type", "geom_dataid", "geom_group", "hfield_data", "mat_texid")
_APPEARANCE = (
    *(f"{owner}_{name}" for owner in ("geom", "site") for name in ("size", "rgba", "matid")),
    *(f"mat_{name}" for name in ("rgba", "specular", "shininess", "emission", "texrepeat")),
    *(f"light_{name}" for name in ("active", "ambient", "diffuse", "specular")),
    *("site_group", "cam_fovy"),
)
"""An env may write to these fields at any time."""
_ORTHOGRAPHIC = 1


class FreeCamera(Config):
    """A camera that the model does not have, placed as MuJoCo's free camera is."""

    lookat: tuple[float, float, float] | None = None
    """The point in the middle of the picture, in metres. By default it is the model's centre. With
    `track`, it is an offset from that body."""
    track: str | None = None
    """The body whose centre of mass, with all that hangs from it, the camera follows."""
    distance: PositiveFloat | None = None
    """The metres from that point. By default, 1.5 times the model's extent."""
    azimuth: float | None = None
    """The direction of view about the vertical, in degrees from x. By default, the model's."""
    elevation: float | None = None
    """The direction of view above the horizon, in degrees. By default, the model's."""
    fovy: float | None = Field(default=None, gt=0, lt=180)
    """The vertical field of view, in degrees. By default, the model's."""


def names_of(model: Any, kind: str) -> list[str]:
    """List the names of a model's "camera" or "body" elements, in their order."""
    count = model.ncam if kind == "camera" else model.nbody
    return [getattr(model, kind)(index).name for index in range(count)]


class _Lens:
    """The columns of a view that a camera decides."""

    def __init__(self, model: Any, camera: str | int | FreeCamera, size: tuple[int, int]) -> None:
        self.row = np.zeros(s.VIEW_COLUMNS)
        self._id: int | None = None
        self._body: int | None = None
        self.row[[s.SUN + 2, s.VISIBILITY, s.ASPECT]] = 1
        self.row[s.NEAR] = model.vis.map.znear * model.stat.extent
        if isinstance(camera, FreeCamera):
            self._set_free(model, camera)
            return
        names = names_of(model, "camera")
        if camera not in (filter(None, names) if isinstance(camera, str) else range(len(names))):
            known = unknown("camera", str(camera), filter(None, names))
            raise UserError(f"{known} A mapping such as {{distance: 2}} gives a free camera.")
        self._id = index = names.index(camera) if isinstance(camera, str) else camera
        if model.cam_projection[index] == _ORTHOGRAPHIC:
            raise UserError(f"The camera {camera!r} is orthographic. Choose a perspective one.")
        self.row[s.FOVY] = model.cam_fovy[index]
        if (sensor := model.cam_sensorsize[index])[1]:
            focal, principal = model.cam_intrinsic[index].reshape(2, 2)
            self.row[s.FOVY] = np.degrees(2 * np.arctan(sensor[1] / focal[1] / 2))
            self.row[s.ASPECT] = np.divide(*(sensor / focal / size))
            self.row[s.MIDDLE : s.NEAR] = principal / focal

    def _set_free(self, model: Any, camera: FreeCamera) -> None:
        own = {name: getattr(model.vis.global_, name) for name in ("azimuth", "elevation", "fovy")}
        own |= {"lookat": np.zeros(3) if camera.track else model.stat.center}
        own |= {"distance": 1.5 * model.stat.extent} | camera.model_dump(exclude_none=True)
        if camera.track:
            if camera.track not in (bodies := names_of(model, "body")):
                raise unknown("body to track", camera.track, filter(None, bodies))
            self._body = bodies.index(camera.track)
        turn, rise = np.radians([own["azimuth"], own["elevation"]])
        right = np.array([np.sin(turn), -np.cos(turn), 0])
        back = -np.array([np.cos(rise) * np.cos(turn), np.cos(rise) * np.sin(turn), np.sin(rise)])
        self.row[s.EYE : s.AXES] = own["lookat"] + own["distance"] * back
        self.row[s.AXES : s.FOVY] = np.column_stack([right, np.cross(back, right), back]).ravel()
        self.row[s.FOVY] = own["fovy"]

    def place(self, data: Any, row: Array) -> None:
        """Fill the view `row` for a simulation's present state."""
        row[:] = self.row
        if self._id is not None:
            row[s.EYE : s.AXES], row[s.AXES : s.FOVY] = (
                data.cam_xpos[self._id],
                data.cam_xmat[self._id],
            )
        elif self._body is not None:
            row[s.EYE : s.AXES] += data.subtree_com[self._body]


class ModelView:
    """Draws an `MjData` through some cameras. It only reads the model and the data."""

    def __init__(
        self,
        model: Any,
        cameras: Sequence[str | int | FreeCamera],
        size: tuple[int, int],
        groups: tuple[int, ...] = GROUPS,
        sites: bool = True,
        stretch: bool = True,
    ) -> None:
        """With `stretch`, a camera that has a sensor's size fills the image with that, as in
        MuJoCo. Otherwise pixels are square."""
        self._stretch = stretch
        self.model, self._cameras, self.size = model, cameras, size
        self._groups, self._sites = groups, sites
        self._watched = [
            [getattr(model, name) for name in some] for some in (_SURFACES, _APPEARANCE)
        ]
        self._seen: Sequence[bytes | None] = [None, None]
        self._with_still: s.Scratch | None = None
        self._metres = 0.0
        """How far before the first camera the browser view has its focus."""
        self._refresh()

    def _refresh(self) -> None:
        seen = [b"".join(arrays) for arrays in self._watched]
        if seen == self._seen:
            return
        model = self.model
        self._lenses = [_Lens(model, camera, self.size) for camera in self._cameras]
        for lens in () if self._stretch else self._lenses:
            lens.row[s.ASPECT] = 1
        self.far = float(np.float32(model.vis.map.zfar * model.stat.extent))
        """The metres beyond which MuJoCo sees nothing."""
        geoms = in_groups(model.geom_group, self._groups)
        if seen[0] != self._seen[0]:
            self._assets = assets_of(model, geoms)
        shown = np.append(geoms, in_groups(model.site_group) & self._sites)
        shapes, count = unposed_shapes(model, self._assets, shown), len(shown)
        rgba = np.array(shapes.rgba, float)
        # MuJoCo blends what is see-through twice.
        rgba[:, 3] = np.where(rgba[:, 3] < 0.995, 1 - (1 - rgba[:, 3]) ** 2, 1)
        own_lamps, self._lights = lamps.lamps_of(model)
        self._sun = np.flatnonzero(own_lamps[:, lamps.KIND] == lamps.SUN).tolist()
        self._scenes = s.Scenes(
            np.array(shapes.kind, float).reshape(1, count, 1),
            np.array(shapes.size, float)[None],
            np.zeros((1, count, 3)),
            np.zeros((1, count, 9)),
            rgba[None],
            np.zeros((len(self._lenses), s.VIEW_COLUMNS)),
            own_lamps[None],
        )
        assert shapes.looks
        self._looks, self._seen = shapes.looks, seen
        self._scratch = new_scratch(shapes.looks, len(own_lamps), -(-self.size[0] // SIDE))
        bodies = model.geom_bodyid
        fixed = (model.body_weldid[bodies] == 0) & (
            model.body_mocapid[model.body_rootid[bodies]] < 0
        )
        self._fixed = np.flatnonzero(fixed & (rgba[: model.ngeom, 3] == 1))
        self._moving_scenes = self._scenes._replace(rgba=self._scenes.rgba.copy())
        self._moving_scenes.rgba[0, self._fixed] = 0
        self._setting = b""

    def pose(self, data: Any) -> None:
        """Take over the present poses."""
        self._refresh()
        scenes, geoms = self._scenes, self.model.ngeom
        scenes.position[0, :geoms], scenes.position[0, geoms:] = data.geom_xpos, data.site_xpos
        scenes.rotation[0, :geoms], scenes.rotation[0, geoms:] = data.geom_xmat, data.site_xmat
        own = scenes.lamps[0, :-1]
        own[:, lamps.POSITION : lamps.TOWARDS] = data.light_xpos.take(self._lights, 0)
        own[:, lamps.TOWARDS : lamps.AMBIENT] = -data.light_xdir.take(self._lights, 0)
        for lens, row in zip(self._lenses, scenes.views, strict=True):
            lens.place(data, row)

    def knock(self, camera: int, shift: Array, rotation: Array) -> None:
        """Move a posed camera by `shift` [3] and `rotation` [3, 3], both in its own frame."""
        row = self._scenes.views[camera]
        axes = row[s.AXES : s.FOVY].reshape(3, 3)
        row[s.EYE : s.AXES] += axes @ shift
        axes[:] = axes @ rotation

    def turn_lights(self, rotation: Array) -> None:
        """Turn the posed lights' directions by `rotation` [3, 3]."""
        towards = self._scenes.lamps[0, :, lamps.TOWARDS : lamps.AMBIENT]
        towards[:] = towards @ rotation.T

    def sight(self) -> Sight:
        """Return the posed scene for the browser view, as the first camera looks at it."""
        kind, size, position, rotation, rgba = (array[0] for array in self._scenes[:5])
        shapes = Shapes(kind[:, 0], size, position, rotation.reshape(-1, 3, 3), rgba, self._looks)
        view, stat = self._scenes.views[0], self.model.stat
        eye, back = view[s.EYE : s.AXES], view[s.AXES + 2 : s.FOVY : 3]
        moving = np.delete(position[: self.model.ngeom], self._fixed, 0)
        metres = (eye - (moving.mean(axis=0) if len(moving) else stat.center)) @ back
        metres = self._metres = self._metres or max(metres, 0.1 * stat.extent)
        return Sight(shapes, eye - metres * back, metres * back)

    def observe(self, colour_only: bool = False) -> Images:
        """Draw the posed scene, with a row of images for each camera. Where nothing is seen, the
        depth is `far`. The sites' ids follow the geoms'."""
        scenes, scratch = self._scenes, self._scratch
        poses = scenes.position.take(self._fixed, 1), scenes.rotation.take(self._fixed, 1)
        setting = b"".join(array.tobytes() for array in (scenes.views, scenes.lamps, *poses))
        if setting == self._setting:
            scenes, scratch = self._moving_scenes, self._with_still or self._keep_still()
        else:
            self._setting, self._with_still = setting, None
        options = Options(*self.size, 1, False, False)
        images = draw_scenes(scenes, self._looks, options, colour_only, 1, scratch)
        if not colour_only:
            beyond = images.depth > self.far
            images.depth[beyond], images.ids[beyond] = self.far, -1
        return images

    def _keep_still(self) -> s.Scratch:
        """While the cameras and lights stand still, what is fixed to the world is drawn once."""
        columns, rows = (-(-side // SIDE) for side in self.size)
        scratch = self._scratch._replace(still=empty(len(self._lenses), rows, columns, s.HIT_ROWS))
        fixed = self._scenes._replace(rgba=self._scenes.rgba - self._moving_scenes.rgba)
        draw_scenes(fixed, self._looks, Options(*self.size, 1, False, True), True, 1, scratch)
        self._with_still = scratch
        return scratch

    def picture(self) -> Array:
        """Draw the posed scene's colours [cameras, height, width, 3] for people to look at, with
        shadows and smooth edges."""
        scenes = self._scenes
        for sun in self._sun:
            scenes.views[:, s.SUN : s.AMBIENT] = scenes.lamps[0, sun, lamps.TOWARDS : lamps.AMBIENT]
        options = Options(*self.size, 2, bool(self._sun), False)
        return draw_scenes(scenes, self._looks, options, True, None).rgb
