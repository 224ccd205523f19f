"""A base that makes a batched task of an MJCF model and a few functions on arrays."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import mujoco
import numpy as np
from pydantic import Field

from simgym.batched import BatchedEnv, EnvSettings, Transition
from simgym.camera import Camera, Lighting, Shapes, render, render_views, shapes_from_mujoco
from simgym.camera.rig import Rig
from simgym.camera.sight import Sight
from simgym.errors import UserError, unknown
from simgym.latency.schedule import LookBack, Rewind
from simgym.physics import Physics
from simgym.utils.arrays import Array

_VELOCITY_STAGE = int(mujoco.mjtStage.mjSTAGE_VEL)
_OVERVIEW = np.array([1, -1, 0.8])


class MujocoSettings(EnvSettings):
    """The settings of a `MujocoTask`."""

    image_size: int = Field(64, ge=8, le=4096)
    """The side of each camera's square image, in pixels."""
    cameras: bool = True
    """Whether the observation holds the cameras' images."""


class MujocoTask(BatchedEnv):
    """A subclass sets `mjcf` and `control_dt`, and writes `begin`, `sense` and `judge`.

    They work on `qpos`, `qvel` and `field(name)`, which all have a row an env.
    """

    Settings: ClassVar[type[MujocoSettings]] = MujocoSettings
    policy_settings: ClassVar[tuple[str, ...]] = ("image_size", "cameras")
    failure_names = ("", "failure", "diverged", "timeout")
    settings: MujocoSettings

    mjcf: ClassVar[str | Path]
    """The model as XML text, or its file. The robot is its first body."""
    cameras: ClassVar[Mapping[str, str]] = {}
    """The model's camera for each image of the observation."""
    video_camera: ClassVar[str | None] = None
    """The model's camera for videos. By default, its first, or else a view of the whole model."""
    lighting: ClassVar[Lighting] = Lighting()
    control_dt = 0.05
    episode_seconds: float = 10.0

    @abstractmethod
    def begin(self, ids: Array, options: Mapping[str, Any]) -> None:
        """Lay out new episodes in the envs `ids`, drawing only from `self.np_random`. They are at
        the model's first keyframe, or else at its default pose."""

    @abstractmethod
    def sense(self) -> Mapping[str, Array]:
        """Return the parts [envs, ...] of the observation other than images."""

    @abstractmethod
    def judge(self) -> tuple[Array, Array, Array]:
        """Return the reward [envs] for the step just taken, and the masks [envs] of success and of
        failure. Either ends an episode."""

    def expert(self) -> Array | None:
        """Return the right actions [envs, actions] from the present state, whatever led there."""
        return None

    def metrics(self) -> Mapping[str, Array]:
        """Return metrics [envs] by name. Evaluations report them as they are at an episode's
        end."""
        return {}

    def controls(self, actions: Array) -> Array:
        """Turn actions [envs, actions] in [-1, 1] into `ctrl`. By default they span each actuator's
        `ctrlrange`."""
        limited = self.model.actuator_ctrllimited[:, None]
        low, high = np.where(limited, self.model.actuator_ctrlrange, [-1, 1]).T
        return np.asarray(low + (actions + 1) / 2 * (high - low))

    def field(self, name: str) -> Array:
        """Return a field [envs, ...] of `MjData`, such as "site_xpos". Those of the state can be
        written to."""
        if name not in self._fields:
            self._fields[name] = self.physics.batch.bind(name)
            self._stale[:] = True
        if self._stale.any() and not self._fields[name].flags.writeable:
            self.physics.batch.forward(np.flatnonzero(self._stale), _VELOCITY_STAGE)
            self._stale[:] = False
        return self._fields[name]

    def keep(self, name: str, *shape: int, dtype: type = float) -> Array:
        """Return zeros [envs, *shape] that snapshots hold, or what an earlier call gave for
        `name`."""
        if name not in self._kept:
            self._kept[name] = np.zeros((self.num_envs, *shape), dtype)
        return self._kept[name]

    def _build(self) -> tuple[gym.Space[Any], int]:
        self.model = model = self._compile()
        self.physics = Physics(model, self.num_envs, self.control_dt, self.settings.num_threads)
        self.qpos, self.qvel = self.physics.qpos, self.physics.qvel
        self.substeps = self.physics.substeps
        self._fields: dict[str, Array] = {}
        self._kept: dict[str, Array] = {}
        self._stale = np.ones(self.num_envs, bool)
        self.last_action = np.zeros((self.num_envs, model.nu))
        wanted = self.cameras.items() if self.settings.cameras else ()
        self._eyes = {part: self._camera_id(name) for part, name in wanted}
        if self._eyes:
            self.rig = Rig(self.num_envs, list(self._eyes), self.lighting)
        # One episode is tried, to learn the observation's shapes and to make all that is kept.
        self._reset(np.arange(self.num_envs), {})
        self.judge()
        parts = {name: self._space(name, part) for name, part in self._observe().items()}
        if not parts:
            raise UserError(f"{type(self).__name__} observes nothing. Give `sense` or `cameras`.")
        return gym.spaces.Dict(parts), model.nu

    def _compile(self) -> mujoco.MjModel:
        name, source = type(self).__name__, getattr(self, "mjcf", None)
        if source is None:
            raise UserError(f"{name} needs `mjcf`: its model as XML text, or the path of that.")
        is_text = isinstance(source, str) and source.lstrip().startswith("<")
        try:
            load = mujoco.MjSpec.from_string if is_text else mujoco.MjSpec.from_file
            spec = load(str(source).strip())
            for body in spec.bodies[1:2]:
                body.simple = False  # or `mass` could not move its centre
            model = spec.compile()
        except ValueError as error:
            raise UserError(f"{name}.mjcf: {' '.join(str(error).split())}") from None
        if not model.nu:
            raise UserError(f"{name}.mjcf has no actuator.")
        return model

    def _camera_id(self, name: str) -> int:
        names = [self.model.camera(index).name for index in range(self.model.ncam)]
        if name not in names:
            raise unknown(f"camera of {type(self).__name__}.mjcf:", name, names)
        return names.index(name)

    def _space(self, name: str, part: Array) -> gym.Space[Any]:
        if part.ndim < 2 or len(part) != self.num_envs:
            raise UserError(
                f"{type(self).__name__}.sense gave {name!r} the shape {list(part.shape)}, but a "
                f"part has a row of values an env: [{self.num_envs}, ...]."
            )
        if part.dtype == np.uint8:
            return gym.spaces.Box(0, 255, part.shape[1:], np.uint8)
        return gym.spaces.Box(-np.inf, np.inf, part.shape[1:], np.float32)

    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        self._clear(ids)
        self.begin(ids, options)
        self._stale[ids] = True

    def _clear(self, ids: Array) -> None:
        self.physics.reset(ids)
        self._stale[ids] = True
        for name in ("qpos", "qvel", "ctrl") if self.model.nkey else ():
            getattr(self.physics, name)[ids] = getattr(self.model, f"key_{name}")[0]

    def _step(self, actions: Array, live: Array) -> Transition:
        self.physics.ctrl[live] = self.controls(actions)[live]
        controls = None
        # A task's own `controls` may have a memory, so it is asked once, about the mean action.
        if self.schedule and type(self).controls is MujocoTask.controls:
            timed = self.schedule.shares(self.substeps) @ self.schedule.actions
            controls = self.controls(timed)[live]
        diverged = np.zeros(self.num_envs, bool)
        if len(ids := self.physics.step(live, controls)):
            self._clear(ids)
            diverged[ids] = True
        self._stale |= live
        reward, success, failure = (np.broadcast_to(one, live.shape) for one in self.judge())
        failed = failure.astype(bool) | diverged
        succeeded = success.astype(bool) & ~failed
        info = {
            "is_success": succeeded,
            "failure": failed.astype(int) + diverged,
            "metrics": {name: np.array(values, float) for name, values in self.metrics().items()},
        }
        reward = np.where(diverged, 0.0, reward)
        return Transition(reward, succeeded | failed, np.zeros_like(live), info)

    @property
    def own_step_limit(self) -> int:  # type: ignore[override]
        return max(1, round(self.episode_seconds / self.control_dt))

    def _observe(self) -> dict[str, Array]:
        parts = {name: np.asarray(part) for name, part in self.sense().items()}
        parts = {
            k: v.astype(np.uint8 if v.dtype == np.uint8 else np.float32) for k, v in parts.items()
        }
        if not self._eyes:
            return parts
        everyone = slice(None)
        images = render_views(
            self._shapes(everyone),
            [
                self.rig.mounted(n, self._camera(i, everyone), everyone)
                for n, i in self._eyes.items()
            ],
            (self.settings.image_size,) * 2,
            replace(self.lighting, sun=self.rig.sun),
            shadows=False,
            colour_only=True,
            num_threads=self.settings.num_threads,
        )
        return parts | {name: seen.rgb for name, seen in zip(self._eyes, images, strict=True)}

    def look_back(self, ago: Array) -> LookBack:
        self.physics.remember(ago)
        return Rewind(ago, self._observe_at)

    def _observe_at(self, ids: Array, ago: Array) -> dict[str, Array]:
        with self.physics.rewound(ids, ago):
            self._stale[ids] = True
            parts = self._observe()
        self._stale[ids] = True
        return parts

    @cached_property
    def _unposed_shapes(self) -> Shapes:
        count = self.model.ngeom
        return shapes_from_mujoco(self.model, np.zeros((count, 3)), np.zeros((count, 9)))

    def _shapes(self, rows: slice) -> Shapes:
        position = self.field("geom_xpos")[rows]
        rotation = self.field("geom_xmat")[rows].reshape(*position.shape, 3)
        return replace(self._unposed_shapes, position=position, rotation=rotation)

    def _camera(self, index: int, rows: slice) -> Camera:
        rotation = self.field("cam_xmat")[rows, index].reshape(-1, 3, 3)
        return Camera(self.field("cam_xpos")[rows, index], rotation, self.model.cam_fovy[index])

    def _state(self) -> dict[str, Array]:
        return {"physics": self.physics.state} | {f"kept/{k}": v for k, v in self._kept.items()}

    def set_state(self, state: Mapping[str, Any]) -> Any:
        self._stale[:] = True
        return super().set_state(state)

    @property
    def label_spec(self) -> dict[str, Any]:
        has_expert = type(self).expert is not MujocoTask.expert
        return {"action": {"shape": [self.model.nu]}} if has_expert else {}

    def labels(self) -> dict[str, Array]:
        actions = self.expert()
        return {} if actions is None else {"action": np.clip(actions, -1, 1).astype(np.float32)}

    def _video_view(self, row: int) -> Camera:
        if self.video_camera or self.model.ncam:
            index = self._camera_id(self.video_camera) if self.video_camera else 0
            return self._camera(index, slice(row, row + 1))
        stat = self.model.stat
        return Camera.look_at(stat.center + stat.extent * _OVERVIEW, stat.center)

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        shapes, threads = self._shapes(slice(row, row + 1)), self.settings.num_threads
        seen = render(
            shapes, self._video_view(row), size, self.lighting, samples=2, num_threads=threads
        )
        return np.asarray(seen.rgb[0])

    def sights(self, row: int, count: int) -> list[Sight]:
        shapes, stat = self._shapes(slice(row, row + 1)), self.model.stat
        return [Sight(shapes, stat.center, stat.extent * _OVERVIEW)] * count

    def viewer_scene(self) -> tuple[mujoco.MjModel, Callable[[mujoco.MjData], None]]:
        def pose(data: mujoco.MjData) -> None:
            data.qpos[:] = self.physics.true_qpos()[0]
            data.mocap_pos[:] = self.field("mocap_pos")[0]
            data.mocap_quat[:] = self.field("mocap_quat")[0]
            mujoco.mj_forward(self.model, data)

        return self.model, pose
