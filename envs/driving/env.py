"""The driving task."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from simgym.batched import BatchedEnv, Case, Transition
from simgym.errors import UserError
from simgym.utils.arrays import NO_ROWS, Array, Info, Observation, take
from simgym.utils.threads import share_out

from .expert.driver import Expert, as_answer, describe_labels
from .generated.names import FAMILIES, SHOWCASES
from .model.kinds import COMMANDS
from .model.scene import CHANGING, DT, EGO, Scene
from .observations import vectors as observation
from .observations.delayed import EarlierScene
from .observations.logged import note_who_drives, tell_past
from .rendering.cameras import Cameras
from .rendering.video import draw_frames
from .settings import DriveSettings
from .sim import stepping, tracking
from .sim.holding import carry_on
from .sim.scores import FAILURES, METRICS, TIMEOUT
from .sim.sources import Sources

_FAILURE_NAMES = np.array(FAILURES, object)
_TICKS_A_THREAD = 250
_BOUND = 1000.0
"""No observed distance, size or rate comes near this."""


class Drive(BatchedEnv):
    """Drive a route through generated or recorded traffic, by cameras or from the state.

    docs/driving.md gives the observation, the action, the reward and the rule for success.
    """

    Settings = DriveSettings
    policy_settings = ("obs", "action", "cameras", "past_frames", "image_size")
    evaluation_settings: ClassVar = {"max_episode_steps": None}
    episodes_per_case = 40
    cases_are_sample = False
    headline_metrics = ("route_completion", "driving_score", "pdms")
    error_metrics = ("log_ade",)
    pause_seconds = 0.8
    per_env_attributes = ("scene", "ego_id", "pose")
    benchmarks: ClassVar = (
        {
            f"drive-{name}": f"{__package__}.benchmarks.env:{name}"
            for name in ("stepping", "scaling")
        }
        | {
            f"drive-{name}": f"{__package__}.benchmarks.policy:{name}"
            for name in ("decoders", "rollouts", "latency")
        }
        | {"stress-scenes": f"{__package__}.benchmarks.env:many_scenes"}
    )
    builtins: ClassVar = {
        "driving families (env.scenes)": FAMILIES,
        "driving showcases (env.scenes)": SHOWCASES,
    }
    presets: ClassVar = {
        "realistic": {
            "camera_shift": {"metres": 0.03, "degrees": 1, "vary": True},
            "lighting": {"brightness": 0.3, "tint": 0.1, "degrees": 30, "vary": True},
            "image_noise": {"std": 0.03},
            "fog": {"density": 0.02, "vary": True},
            "wet_road": {"scale": 0.6, "vary": True},
            "steering_bias": {"radians": 0.005, "vary": True},
            "action_delay": {"ms": 100},
        }
    }
    settings: DriveSettings

    def _build(self) -> tuple[gym.Space[Any], int]:
        settings, count = self.settings, self.num_envs
        self._planned = settings.action == "trajectory"
        self._ticks = tracking.TICKS_A_PLAN if self._planned else 1
        self.control_dt = self._ticks * DT
        self.sources = Sources(settings)
        self.scenes = Scene.empty(count, self.sources.capacity())
        self._origins, self._metrics = (
            np.zeros((count, 3), np.int64),
            np.zeros((count, len(METRICS))),
        )
        self._set_off = np.zeros((count, 3))
        """The ego's x, y and heading before the last step, for drawing the plan that it took."""
        self._plans = np.zeros((count, tracking.PLAN_VALUES))
        self._at_once = np.zeros((count, 1))
        self._has_log = np.array([bool(egos) for egos in self.sources.egos])
        self._earlier: EarlierScene | None = None
        self._fingerprint = np.array(self.sources.fingerprint)
        parts: dict[str, gym.Space[Any]] = {
            name: gym.spaces.Box(-_BOUND, _BOUND, (len(observation.NOISE[name]),), np.float32)
            for name in observation.part_names(settings.obs == "state")
        }
        parts["command"] = gym.spaces.Box(0.0, 1.0, (len(COMMANDS),), np.float32)
        self.cameras = self._make_cameras() if settings.obs == "camera" else None
        if self.cameras:
            self.rig, parts["image"] = self.cameras.rig, self.cameras.space
        self._expert = Expert(self.scenes, settings, self.rig if self.cameras else None)
        return gym.spaces.Dict(parts), 2 * (tracking.WAYPOINTS if self._planned else 1)

    def _make_cameras(self) -> Cameras:
        return Cameras(self.scenes, self.settings, self.control_dt)

    def look_back(self, ago: Array) -> EarlierScene:
        def make_cameras(scenes: Scene) -> Cameras | None:
            if not self.cameras:
                return None
            cameras = Cameras(scenes, self.settings, self.control_dt)
            cameras.rig = self.rig
            return cameras

        self._earlier = EarlierScene(ago, self.scenes, self._ticks, make_cameras)
        return self._earlier

    @property
    def scene(self) -> Array:
        """Each env's family or recording, by name."""
        names: Array = self.sources.names[self._origins[:, 0]]
        return names

    @property
    def ego_id(self) -> list[str]:
        """The id that each env's ego has in its recording, or an empty one."""
        return [(self.sources.egos[source] or [""])[ego] for source, ego, _ in self._origins]

    @property
    def pose(self) -> Array:
        """[envs, 4]: the ego's x, y, heading and speed. A recording's are those of its file."""
        pose = np.c_[self._place(), self.scenes.users["speed"][:, EGO]]
        pose[:, :2] += self.sources.shifts[self._origins[:, 0]]
        return np.asarray(pose)

    def _place(self) -> Array:
        ego = self.scenes.users[:, EGO]
        return np.stack([ego["x"], ego["y"], self.scenes.status["heading"]], 1)

    def _noise_scales(self) -> Mapping[str, Array]:
        return {name: np.array(list(part.values())) for name, part in observation.NOISE.items()}

    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        origins = self._origins[ids] = self.sources.draw(
            self.np_random, ids, options, self.num_envs
        )
        self.sources.lay(self.scenes, ids, origins)
        self._metrics[ids] = 0.0
        if self.cameras:
            self.cameras.drawn[ids] = -1

    def _starts_alike(self, options: Mapping[str, Any]) -> bool:
        names, egos = self.sources.names.tolist(), self.sources.egos
        if options.get("scene") not in names:
            return False
        choices = len(egos[names.index(options["scene"])])
        return choices == 1 or (choices > 1 and options.get("ego") is not None)

    def _reset_info(self) -> Info:
        return {"scene": self.scene}

    def _step(self, actions: Array, live: Array) -> Transition:
        tally, count = self.scenes.tally, self.num_envs
        terms = np.zeros((count, len(stepping.REWARD_TERMS)))
        if self.settings.expert == "log":
            note_who_drives(self.scenes, actions, live)
        if self._planned:
            self._set_off[live] = self._place()[live]
        turns, arrivals = self.schedule or (actions[:, None], self._at_once)
        turns = turns.reshape(*arrivals.shape, -1, 2)
        turns = turns * (tracking.WAYPOINT_SCALE if self._planned else 1.0)
        arrivals = (arrivals * self._ticks).round(9) if self.schedule else arrivals
        ids = live.nonzero()[0]

        def run(first: int, last: int) -> None:
            state = self._plans, self._metrics, terms
            work = partial(stepping.step, self.scenes, turns, arrivals, *state, first, last)
            share_out(work, ids, self.settings.num_threads, _TICKS_A_THREAD // (last - first))

        if self._earlier and self._earlier.ago.any():
            self._earlier.watch(ids, run)
        else:
            run(0, self._ticks)
        ended, late, failure = tally["ended"] > 0, tally["late"] > 0, tally["failure"].copy()
        if limit := self.settings.max_episode_steps:
            failure[(self.episode_steps >= limit) & ~ended & (failure == 0)] = TIMEOUT
        metrics = dict(zip(METRICS, self._metrics.T.copy(), strict=True))
        if self.sources.recordings and (logged := self._has_log[self._origins[:, 0]]).any():
            metrics["_log_ade"] = logged
        else:
            del metrics["log_ade"]
        info = {
            "is_success": (tally["finished"] > 0) & (failure == 0),
            "failure": _FAILURE_NAMES[failure],
            "scene": self.scene,
            "metrics": metrics,
            "reward_terms": dict(zip(stepping.REWARD_TERMS, terms.T.copy(), strict=True)),
        }
        return Transition(terms.sum(1), ended, late, info)

    def _observe(self) -> dict[str, Array]:
        parts = observation.sense(self.scenes, state=not self.cameras)
        if self.settings.expert == "log":
            tell_past(self.scenes, parts["ego"])
        return parts | ({"image": self.cameras.observe(self.episode_steps)} if self.cameras else {})

    def _state(self) -> dict[str, Array]:
        state = {name: getattr(self.scenes, name).view(np.uint8) for name in CHANGING}
        state |= {"origins": self._origins, "metrics": self._metrics, "scenes": self._fingerprint}
        state["timing/plans"] = self._plans
        if self.cameras:
            state |= {"frames": self.cameras.frames, "drawn": self.cameras.drawn}
        return state

    def set_state(self, state: Mapping[str, Any]) -> Observation:
        """A snapshot leaves the maps out, since they follow from the episodes' origins."""
        arrays = state["arrays"]
        if arrays.get("scenes") != self._restorable(state)["scenes"]:
            raise UserError("The snapshot is of an env with other scenes.")
        self.sources.lay(self.scenes, np.arange(self.num_envs), np.asarray(arrays["origins"]))
        return super().set_state(state)

    def expert_action(self) -> Array:
        self._require_started()
        return self._expert.action()

    @property
    def label_spec(self) -> dict[str, Any]:
        return describe_labels(
            self.last_action.shape[1], 1 + self.settings.past_frames, self.control_dt
        )

    def labels(self) -> dict[str, Array]:
        self._require_started()
        return self._expert.labels()

    def _require_started(self) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("Call reset() before asking the expert.")

    def describe(self, env: int = 0) -> dict[str, Any]:
        """One env's labels as JSON, in the four sections of a plan."""
        return as_answer(take(self.labels(), env))

    def hold_action(self) -> Array:
        """The last controls again, or what is left of the last waypoints."""
        if not self._planned:
            return super().hold_action()
        return carry_on(self.scenes, self.last_action, self.episode_steps > 0)

    def deployment(self) -> dict[str, Any]:
        waypoints = [f"{axis}{n + 1}" for n in range(tracking.WAYPOINTS) for axis in "xy"]
        return {
            "action_names": waypoints if self._planned else ["acceleration", "steering"],
            "observation_names": {
                name: list(observation.NOISE[name])
                for name in observation.part_names(state=not self.cameras)
            },
        } | ({"action_metres": tracking.WAYPOINT_SCALE.ravel().tolist()} if self._planned else {})

    def cases(self) -> list[Case]:
        return self.sources.cases()

    @cached_property
    def _film_cameras(self) -> Cameras:
        return self._make_cameras()

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        return self.draw_step(row, size, 1)[0]

    def draw_step(self, row: int, size: tuple[int, int], count: int) -> list[Array]:
        parts: Any = take(self._sense(NO_ROWS, NO_ROWS), row)
        height = self.settings.image_size[1]
        seen = parts["image"][:height] if self.cameras else self._film_cameras.look(row)
        command = COMMANDS[parts["command"].argmax()]
        notes = {"scene": self.scene[row], "command": command, "speaker": "expert"}
        agos = np.arange(count)[::-1] / count * self.control_dt * bool(self.episode_steps[row])
        if answer := self.policy_overlay.get("answer"):
            notes, place = notes | {"speaker": "policy"}, self._set_off[row]
        else:
            answer, place = self.describe(row), self._place()[row]
        plans = np.array([*self.policy_overlay.get("samples", ()), answer["trajectory"]])
        paths = (np.pad(plans @ [1, 1j], ((0, 0), (1, 0))) * np.exp(1j * place[2]))[..., None]
        return draw_frames(
            self.scenes, row, size, agos, seen, paths.view(float) + place[:2], notes | answer
        )
