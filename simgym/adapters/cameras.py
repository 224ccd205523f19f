"""`simgym.AddCameras`: images from any MuJoCo env, with no OpenGL."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv, VectorWrapper
from pydantic import Field, StrictInt, field_validator
from scipy.spatial.transform import Rotation

from simgym.adapters.simulations import Simulation, simulations_of
from simgym.camera import Lighting
from simgym.camera.models.looks import GROUPS
from simgym.camera.models.view import FreeCamera, ModelView
from simgym.camera.rig import Rig
from simgym.config import Config, OneOrMore
from simgym.errors import UserError
from simgym.utils.arrays import Array, Info
from simgym.utils.envs import AnyEnv, AnyVectorEnv, single_spaces
from simgym.utils.spaces import batch_of
from simgym.utils.threads import share_out

ADD_CAMERAS, STATE = "add_cameras", "state"
"""The key of the setting, and the part that an observation becomes if it was no Dict."""
_EACH_ALONE = "Wrap each env instead: make_vec(..., wrappers=[lambda env: AddCameras(env, ...)])."
_Side = Annotated[int, Field(ge=1, le=4096)]


class CameraSettings(Config):
    """The arguments of `AddCameras`, which in an experiment are `env.add_cameras`."""

    cameras: dict[str, str | StrictInt | FreeCamera] = Field(min_length=1, max_length=64)
    """For each new part of the observation, a camera's name or number, or a free camera."""
    size: _Side | tuple[_Side, _Side] = 96
    """The images' side in pixels, or their width and height."""
    depth: bool = False
    """Whether to add `PART_depth`: metres along the camera's axis."""
    segmentation: bool = False
    """Whether to add `PART_segmentation`: a geom's id, `model.ngeom` plus a site's, or -1."""
    groups: OneOrMore[Annotated[int, Field(ge=0, le=5)]] = GROUPS
    """The groups of geoms that are drawn."""
    sites: bool = True
    """Whether the sites of groups 0 to 2 are drawn, which often mark a task's goal."""

    @field_validator("cameras", mode="before")
    @classmethod
    def _read_free_cameras(cls, given: Any) -> Any:
        """So that a mistake in one is named, and not taken for a bad name."""
        if not isinstance(given, Mapping):
            return given
        return {
            part: FreeCamera.parse(one, f"{part}.") if isinstance(one, Mapping) else one
            for part, one in given.items()
        }

    @property
    def sides(self) -> tuple[int, int]:
        """The width and the height."""
        return (self.size, self.size) if isinstance(self.size, int) else self.size


def camera_settings(given: Any) -> CameraSettings:
    """Check `env.add_cameras`, in which a key that is no setting names a part."""
    if not isinstance(given, Mapping):
        raise UserError(f"env.{ADD_CAMERAS} is a mapping such as {{image: CAMERA, size: 96}}.")
    own = {key: value for key, value in given.items() if key in CameraSettings.model_fields}
    if parts := {key: value for key, value in given.items() if key not in own}:
        own["cameras"] = parts | dict(own.get("cameras") or {})
    return CameraSettings.parse(own, f"env.{ADD_CAMERAS}.")


class Eyes:
    """The cameras of one simulation."""

    def __init__(self, simulation: Simulation, settings: CameraSettings) -> None:
        self._simulation, self.settings = simulation, settings
        self.view = self._view_of(simulation().model)
        self.rig: Rig | None = None
        self.row = 0
        """This simulation's row of `rig`."""
        self._sun, self._turn = list(np.asarray(Lighting().sun)), None

    def _view_of(self, model: Any) -> ModelView:
        own = self.settings
        return ModelView(model, list(own.cameras.values()), own.sides, own.groups, own.sites)

    def pose(self) -> None:
        """Take over the simulation's present state, and any disturbance of the cameras."""
        data = self._simulation()
        if data.model is not self.view.model:  # some envs build a new one for each episode
            self.view = self._view_of(data.model)
        self.view.pose(data)
        if rig := self.rig:
            for index, part in enumerate(self.settings.cameras):
                self.view.knock(index, rig.shift[part][self.row], rig.rotation[part][self.row])
            if (sun := rig.sun[self.row].tolist()) != self._sun:
                turn = Rotation.align_vectors(sun, rig.usual_lighting.sun)[0]
                self._sun, self._turn = sun, turn.as_matrix()
            if self._turn is not None:
                self.view.turn_lights(self._turn)

    def see(self) -> dict[str, Array]:
        """Draw what `pose` took over, by the parts' names."""
        own, parts = self.settings, {}
        images = self.view.observe(colour_only=not (own.depth or own.segmentation))
        for index, part in enumerate(own.cameras):
            parts[part] = images.rgb[index]
            if own.depth:
                parts[f"{part}_depth"] = images.depth[index]
            if own.segmentation:
                parts[f"{part}_segmentation"] = images.ids[index]
        return parts


def _open_eyes(env: AnyEnv, **arguments: Any) -> tuple[list[Eyes], spaces.Dict]:
    """Return the cameras of each simulation, and one env's new observation space."""
    settings = CameraSettings.parse(arguments)
    if isinstance(env.unwrapped, AsyncVectorEnv):
        raise UserError(f"AddCameras cannot reach envs in other processes. {_EACH_ALONE}")
    if not (eyes := [Eyes(simulation, settings) for simulation in simulations_of(env)]):
        raise UserError(f"AddCameras needs a MuJoCo env, and {env.unwrapped} has no `data`.")
    shape, views = settings.sides[::-1], [one.view for one in eyes]
    kinds: dict[str, spaces.Box[Any]] = {"": spaces.Box(0, 255, (*shape, 3), np.uint8)}
    if settings.depth:
        kinds["_depth"] = spaces.Box(0, max(view.far for view in views), shape, np.float32)
    if settings.segmentation:
        most = max(view.model.ngeom + view.model.nsite for view in views)
        kinds["_segmentation"] = spaces.Box(-1, most, shape, np.int32)
    space = single_spaces(env)[0]
    parts = dict(space.items()) if isinstance(space, spaces.Dict) else {STATE: space}
    for name, box in ((part + end, box) for part in settings.cameras for end, box in kinds.items()):
        if name in parts or not name:
            raise UserError(f"The observation already has a part {name!r}. Choose another name.")
        parts[name] = box
    return eyes, spaces.Dict(parts)


def _with_parts(observation: Any, parts: Mapping[str, Array]) -> dict[str, Any]:
    return {**(observation if isinstance(observation, Mapping) else {STATE: observation}), **parts}


class AddCameras(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds images to any MuJoCo env's observation. Given a vector env, it makes an
    `AddCamerasVector`. The arguments are those of `CameraSettings`."""

    passes_lateness = True

    def __new__(cls, env: Any = None, *arguments: Any, **options: Any) -> Any:
        if isinstance(env, VectorEnv):
            return AddCamerasVector(env, *arguments, **options)
        return super().__new__(cls)

    def __init__(
        self,
        env: Any,
        cameras: Mapping[str, Any],
        size: int | tuple[int, int] = 96,
        depth: bool = False,
        segmentation: bool = False,
        **more: Any,
    ) -> None:
        more |= {"cameras": cameras, "size": size, "depth": depth, "segmentation": segmentation}
        gym.utils.RecordConstructorArgs.__init__(self, **more)
        super().__init__(env)
        self.eyes, self.observation_space = _open_eyes(env, **more)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._observe(observation), reward, terminated, truncated, info

    def _observe(self, observation: Any) -> dict[str, Any]:
        self.eyes[0].pose()
        return _with_parts(observation, self.eyes[0].see())

    def render(self) -> Any:
        """With the mode "rgb_array", return what the first camera sees."""
        if self.render_mode != "rgb_array":
            return self.env.render()
        self.eyes[0].pose()
        return self.eyes[0].view.picture()[0]


class AddCamerasVector(VectorWrapper):
    """`AddCameras` for a vector env in this process, which resets itself in the next step or not
    at all."""

    passes_lateness = True

    def __init__(
        self,
        env: AnyVectorEnv,
        cameras: Mapping[str, Any],
        size: int | tuple[int, int] = 96,
        depth: bool = False,
        segmentation: bool = False,
        **more: Any,
    ) -> None:
        super().__init__(env)
        if AutoresetMode(env.metadata.get("autoreset_mode", "NextStep")) == AutoresetMode.SAME_STEP:
            raise UserError(
                f"AddCameras cannot see a last state that is reset at once. {_EACH_ALONE}"
            )
        more |= {"cameras": cameras, "size": size, "depth": depth, "segmentation": segmentation}
        self.eyes, self.single_observation_space = _open_eyes(env, **more)
        self.observation_space = batch_of(self.single_observation_space, env.num_envs)
        self.skipped: Array = np.zeros(env.num_envs, bool)
        """The envs that keep their images in the next step."""
        self._seen: list[dict[str, Array]] = [{} for _ in self.eyes]

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        self.skipped[:] = False
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        return self._observe(observation), reward, terminated, truncated, info

    def _observe(self, observation: Any) -> dict[str, Any]:
        rows, seen = np.flatnonzero(~self.skipped), self._seen
        self.skipped[:] = False

        def draw(share: Array) -> None:
            for row in share:
                seen[row] = self.eyes[row].see()

        for row in rows:
            self.eyes[row].pose()
        share_out(draw, rows, None, least=4)
        return _with_parts(observation, {k: np.stack([one[k] for one in seen]) for k in seen[0]})

    def render(self) -> Any:
        """With the mode "rgb_array", return what each env's first camera sees."""
        if self.render_mode != "rgb_array":
            return self.env.render()
        for eyes in self.eyes:
            eyes.pose()
        return tuple(eyes.view.picture()[0] for eyes in self.eyes)


def eyes_of(env: Any) -> Iterator[Eyes]:
    """Yield the cameras that the outermost `AddCameras` has given each env of `env`."""
    if isinstance(env, AddCameras | AddCamerasVector):
        yield from env.eyes
    elif isinstance(env, gym.Wrapper | VectorWrapper):
        yield from eyes_of(env.env)
    elif isinstance(env, gym.vector.SyncVectorEnv):
        for member in env.envs:
            yield from eyes_of(member)


def rig_of(env: AnyEnv) -> Rig | None:
    """Return what moves the cameras that were added to `env`, if there are any."""
    eyes = list(eyes_of(env))
    if len(eyes) != (env.num_envs if isinstance(env, VectorEnv) else 1):
        return None
    if not (rig := eyes[0].rig) or len(rig.sun) != len(eyes):
        rig = Rig(len(eyes), list(eyes[0].settings.cameras), Lighting())
        for row, one in enumerate(eyes):
            one.rig, one.row = rig, row
    return rig
