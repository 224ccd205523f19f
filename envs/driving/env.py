"""The driving task."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from simgym.batched import BatchedEnv, Case, Transition
from simgym.batched.cases import Reference
from simgym.camera.sight import Sight
from simgym.disturbances.delays import Delayed
from simgym.errors import UserError
from simgym.utils.arrays import NO_ROWS, Array, Info, Observation, take
from simgym.utils.threads import share_out

from .baselines import references
from .expert.driver import Expert, as_answer, describe_labels
from .generated.names import CHOICES, FAMILIES, SHOWCASES, TOWNS
from .model.kinds import COMMANDS
from .model.layouts import room_of, with_room
from .model.scene import CHANGING, DT, EGO, Capacity, Scene, positions_of
from .observations.delayed import EarlierScene
from .observations.logged import write_logged_past
from .observations.vectors import BOUND, DELAYS, NOISE, part_names, sense
from .rendering.cameras import Cameras
from .rendering.video import draw_frames, sight
from .rewards import VALUES, DriveRewards, amounts_of
from .settings import DriveSettings
from .sim import stepping, tracking
from .sim.scores import METRICS
from .sim.sources import Sources
from .sim.state import DriveState
from .terminations import FAILURES, rules_of

_TICKS_A_THREAD = 250
_TERMS = tuple(DriveRewards.model_fields)
_STORED = {"tally" if name == "episode" else name: name for name in CHANGING}
"""The changing arrays of a scene, by their keys in snapshots."""


class Drive(DriveState, BatchedEnv):
    """Drive a route through generated or recorded traffic, by cameras or from the state.

    docs/driving.md gives the observation, the action, the reward and the rule for success.
    """

    Settings = DriveSettings
    policy_settings = ("obs", "action", "cameras", "past_frames", "image_size", "navigation")
    evaluation_settings: ClassVar = {"max_episode_steps": None}
    episodes_per_case = 40
    cases_are_sample = False
    headline_metrics = ("route_completion", "driving_score", "pdms")
    error_metrics = ("log_ade",)
    pause_seconds = 0.8
    per_env_attributes = (
        *("scene", "ego_id", "pose", "speed", "speed_limit", "steering", "lane_offset", "gap"),
        *("others_pos", "others_vel", "others_present"),
    )
    failure_names = FAILURES
    benchmarks: ClassVar = {
        "drive-stepping": f"{__package__}.benchmarks.env:stepping",
        "drive-scaling": f"{__package__}.benchmarks.env:scaling",
        "drive-decoders": f"{__package__}.benchmarks.policy:decoders",
        "drive-behaviours": f"{__package__}.benchmarks.policy:behaviours",
        "drive-rollouts": f"{__package__}.benchmarks.policy:rollouts",
        "drive-latency": f"{__package__}.benchmarks.policy:latency",
        "drive-backbone": f"{__package__}.benchmarks.backbone:backbone",
        "stress-scenes": f"{__package__}.benchmarks.env:many_scenes",
    }
    baselines: ClassVar = {"constant-velocity": f"{__package__}.baselines:ConstantVelocity"}
    open_loop = f"{__package__}.open_loop:report"
    builtins: ClassVar = {
        "driving families (env.scenes)": FAMILIES,
        "driving towns and choices (env.scenes)": TOWNS | CHOICES,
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
        self._origins = np.zeros((count, 3), np.int64)
        self._metrics = np.zeros((count, len(METRICS)))
        self._rewards = terms = settings.rewards.builtin
        self._weights = np.array([terms[name].weight if name in terms else 0.0 for name in _TERMS])
        self._term_settings = amounts_of(settings.rewards), rules_of(settings.terminations)
        self._plans = np.zeros(count, tracking.PLAN)
        self._set_off = np.zeros((count, 3))
        """The ego's x, y and heading before the last step, for drawing the plan that it took."""
        self._at_once = np.zeros((count, 1))
        self._earlier: EarlierScene | None = None
        self._fingerprint = np.array(self.sources.fingerprint)
        parts: dict[str, gym.Space[Any]] = {
            name: gym.spaces.Box(-BOUND, BOUND, (len(NOISE[name]),), np.float32)
            for name in part_names(settings.obs == "state", settings.navigation)
        }
        parts["command"] = gym.spaces.Box(0.0, 1.0, (len(COMMANDS),), np.float32)
        self.cameras = self._make_cameras() if settings.obs == "camera" else None
        if self.cameras:
            self.rig, parts["image"] = self.cameras.rig, self.cameras.space
        self._expert = Expert(self.scenes, settings, self.rig if self.cameras else None)
        return gym.spaces.Dict(parts), 2 * (tracking.WAYPOINTS if self._planned else 1)

    def _move_to(self, scenes: Scene) -> None:
        """Go on with `scenes`, which are new arrays if an episode has needed more room."""
        if scenes is not self.scenes:
            self.scenes = scenes
            self._expert = Expert(scenes, self.settings, self.rig if self.cameras else None)
            if self.cameras:
                self.cameras.scenes = scenes
            if self._earlier:
                self._earlier.move_to(scenes)

    def _make_cameras(self) -> Cameras:
        return Cameras(self.scenes, self.settings, self.control_dt)

    def look_back(self, ago: Array) -> EarlierScene:
        self._earlier = EarlierScene(ago, self.scenes, self._ticks, self.cameras)
        return self._earlier

    def _place(self) -> Array:
        """Return the ego's x, y and heading [envs, 3] in the scene's own frame."""
        position = positions_of(self.scenes.users[:, EGO])
        return np.column_stack([position, self.scenes.status["heading"]])

    def _noise_scales(self) -> Mapping[str, Array]:
        return {name: np.array(list(part.values())) for name, part in NOISE.items()}

    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        wanted = self._options_by_env(ids, options, "name", "scene", "ego")
        self._origins[ids] = self.sources.draw(self.np_random, **wanted)
        self._move_to(self.sources.lay(self.scenes, ids, self._origins[ids]))
        self._metrics[ids] = 0.0
        if self.cameras:
            self.cameras.drawn[ids] = -1

    def _starts_alike(self, options: Mapping[str, Any]) -> bool:
        if not isinstance(name := options.get("scene"), str):
            return False
        choices = int(self.sources.ego_counts[self.sources.index_of(name)])
        return choices == 1 or (choices > 1 and options.get("ego") is not None)

    def _reset_info(self) -> Info:
        return {"scene": self.scene}

    def _step(self, actions: Array, live: Array) -> Transition:
        episode, count = self.scenes.episode, self.num_envs
        values = np.zeros(count, VALUES)
        if self.settings.expert == "log":
            self._expert.compare_with_log(actions, live)
        if self._planned:
            self._set_off[live] = self._place()[live]
        turns, arrivals = self.schedule or (actions[:, None], self._at_once)
        turns = turns.reshape(*arrivals.shape, -1, 2)
        turns = turns * tracking.WAYPOINT_SCALE if self._planned else np.ascontiguousarray(turns)
        arrivals = (arrivals * self._ticks).round(9) if self.schedule else arrivals
        ids = live.nonzero()[0]

        def run(first: int, last: int) -> None:
            state = self._plans, self._metrics, values, *self._term_settings
            work = partial(stepping.step, self.scenes, turns, arrivals, *state, first, last)
            share_out(work, ids, self.settings.num_threads, _TICKS_A_THREAD // (last - first))

        if self._earlier and self._earlier.ago.any():
            self._earlier.watch(ids, run)
        else:
            run(0, self._ticks)
        metrics: dict[str, Array] = dict(zip(METRICS, self._metrics.T.copy(), strict=True))
        if (
            self.sources.grows
            and (logged := self.sources.ego_counts[self._origins[:, 0]] > 0).any()
        ):
            metrics["_log_ade"] = logged
        else:
            del metrics["log_ade"]
        weighted = values.view(float).reshape(count, -1) * self._weights
        terms = zip(_TERMS, weighted.T, strict=True)
        info = {
            "is_success": episode["finished"] > episode["failure"],  # The first is 0 or 1.
            "failure": episode["failure"].copy(),
            "scene": self.scene,
            "metrics": metrics,
            "reward_terms": {name: term for name, term in terms if name in self._rewards},
        }
        return Transition(weighted.sum(1), episode["ended"] > 0, episode["late"] > 0, info)

    def _observe(self) -> dict[str, Array]:
        parts = sense(self.scenes, not self.cameras, self.settings.navigation)
        for column, name in enumerate(DELAYS if self.settings.navigation else ()):
            if isinstance(delay := self.disturbance_suite.members.get(name), Delayed):
                parts["delay"][:, column] = delay.ms / 1000
        if self.settings.expert == "log":
            write_logged_past(self.scenes, parts["ego"])
        return parts | ({"image": self.cameras.observe(self.episode_steps)} if self.cameras else {})

    def _state(self) -> dict[str, Array]:
        state = {key: getattr(self.scenes, name).view(np.uint8) for key, name in _STORED.items()}
        state |= {"origins": self._origins, "metrics": self._metrics, "scenes": self._fingerprint}
        state["timing/plans"] = self._plans.view(float).reshape(self.num_envs, -1)
        if self.sources.grows:
            state["room"] = np.array(room_of(self.scenes))
        if self.cameras:
            state |= {"frames": self.cameras.frames, "drawn": self.cameras.drawn}
        return state

    def set_state(self, state: Mapping[str, Any]) -> Observation:
        """Restore a snapshot, and return its observation.

        The maps are laid out again, since they follow from the episodes' origins.
        """
        if self.sources.grows and "room" not in state["arrays"]:
            return self._begin_anew(state)
        state = self._in_equal_room(state) if self.sources.grows else state
        arrays = state["arrays"]
        if arrays.get("scenes") != self._restorable(state)["scenes"]:
            raise UserError("The snapshot is of an env with other scenes.")
        ids, origins = np.arange(self.num_envs), np.asarray(arrays["origins"])
        self._move_to(self.sources.lay(self.scenes, ids, origins))
        return super().set_state(state)

    def _in_equal_room(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """Give this batch at least a snapshot's room, and return the snapshot with just as much."""
        arrays = dict(state["arrays"])
        self._move_to(with_room(self.scenes, Capacity(*arrays["room"].tolist())))
        for key, live in self._state().items():
            if key in _STORED and live.ndim == 2:
                arrays[key] = np.pad(
                    arrays[key], ((0, 0), (0, live.shape[1] - arrays[key].shape[1]))
                )
        return {**state, "arrays": arrays}

    def _begin_anew(self, state: Mapping[str, Any]) -> Observation:
        """Restore all but the episodes of a snapshot from before recordings were cut to their
        routes. Its rows of users and logs are no longer those of the scenes."""
        if np.shape(state["arrays"].get("origins")) != self._origins.shape:
            raise UserError("The snapshot is of an env with other settings.")
        self.reset()
        super().set_state({**state, "arrays": state["arrays"] | self._state()})
        return self.reset()[0]

    def expert_action(self) -> Array:
        self._require_started()
        return self._expert.action()

    @property
    def label_spec(self) -> dict[str, Any]:
        return describe_labels(self.last_action.shape[1], self.settings, self.control_dt)

    def labels(self) -> dict[str, Array]:
        self._require_started()
        return self._expert.labels()

    def _require_started(self) -> None:
        if not self.scenes.status["users"][0]:
            raise gym.error.ResetNeeded("Call reset() before asking the expert.")

    def describe(self, env: int = 0) -> dict[str, Any]:
        """Return one env's labels as JSON, in the four sections of a plan."""
        return as_answer(take(self.labels(), env))

    def hold_action(self) -> Array:
        """Return the last controls again, or what is left of the last waypoints."""
        if not self._planned:
            return super().hold_action()
        return tracking.carry_on(self.scenes, self.last_action, self.episode_steps > 0)

    def deployment(self) -> dict[str, Any]:
        parts = set(part_names(not self.cameras, self.settings.navigation))
        parts -= set(self.user_terms.removed)
        waypoints = [f"{axis}{n + 1}" for n in range(tracking.WAYPOINTS) for axis in "xy"]
        return {
            "action_names": waypoints if self._planned else ["acceleration", "steering"],
            "observation_names": {n: list(names) for n, names in NOISE.items() if n in parts},
        } | ({"action_metres": tracking.WAYPOINT_SCALE.ravel().tolist()} if self._planned else {})

    def cases(self) -> list[Case]:
        return self.sources.cases()

    def references(self) -> list[Reference]:
        recorded = any(case.starts for case in self.cases())
        return references(self.settings) if recorded else []

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        return self.draw_step(row, size, 1)[0]

    def draw_step(self, row: int, size: tuple[int, int], count: int) -> list[Array]:
        return draw_frames(self.scenes, row, size, *self._to_show(row, count))

    def sights(self, row: int, count: int) -> list[Sight]:
        agos, _, paths, notes = self._to_show(row, count)
        return [sight(self.scenes, row, ago, paths, notes) for ago in agos]

    def _to_show(self, row: int, count: int) -> tuple[Array, Array, Array, dict[str, Any]]:
        """Return the last four arguments of `draw_frames`."""
        sensed: Any = self._sense(NO_ROWS, NO_ROWS)
        parts: Any = take(self._observe() | sensed, row)  # The user may have removed some.
        height = self.settings.image_size[1]
        seen = parts["image"][:height] if self.cameras else self._make_cameras().look(row)
        command = COMMANDS[parts["command"].argmax()]
        failure = self.user_terms.failures[row] or FAILURES[self.scenes.episode["failure"][row]]
        notes = {"scene": self.scene[row], "command": command, "failure": failure}
        agos = np.arange(count)[::-1] / count * self.control_dt * bool(self.episode_steps[row])
        if answer := self.policy_overlay.get("answer"):
            place, speaker = self._set_off[row], "policy"
        else:
            answer, place, speaker = self.describe(row), self._place()[row], "expert"
        plans = np.array([*self.policy_overlay.get("samples", ()), answer["trajectory"]])
        paths = (np.pad(plans @ [1, 1j], ((0, 0), (1, 0))) * np.exp(1j * place[2]))[..., None]
        notes |= answer | {"speaker": speaker}
        return agos, seen, paths.view(float) + place[:2], notes
