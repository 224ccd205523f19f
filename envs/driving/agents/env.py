"""The driving task with several learners in a scene."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from PIL import ImageDraw

from simgym.batched import BatchedEnv, Case, Transition
from simgym.batched.cases import Reference
from simgym.disturbances.delays import Delayed
from simgym.output import captions
from simgym.utils.arrays import Array, Info, Observation
from simgym.utils.threads import share_out

from ..model.rules import STOPPED
from ..model.scene import DT, NONE, SENSING_RANGE, Scene, positions_of
from ..observations.vectors import BOUND, DELAYS, NEAREST_USERS, part_names
from ..rendering.overhead import draw_overhead
from ..rewards import VALUES, amounts_of
from ..sim import tracking
from ..terminations import FAILURES, rules_of
from . import sensing, stepping
from .settings import AgentsSettings
from .worlds import Worlds

_ROWS_A_THREAD, _WORLDS_A_THREAD = 250, 16
_SPEED = list(sensing.NOISE["road"]).index("speed")
_OF_THE_POLICY = {"observations", "rewards", "disturbances", "curriculum"}


class DriveAgents(BatchedEnv):
    """Drive many cars of the same scenes, with a row for each car.

    docs/agents.md gives the observation, the rule for success, and how rows share scenes.
    """

    Settings = AgentsSettings
    policy_settings = ("obs", "action", "navigation")
    evaluation_settings: ClassVar = {"max_episode_steps": None}
    episodes_per_case = 64
    headline_metrics = ("route_completion", "violations", "learners")
    pause_seconds = 0.8
    per_env_attributes = ("scene", "world", "pose", "speed", "speed_limit", "lane_offset", "gap")
    failure_names = FAILURES
    benchmarks: ClassVar = {"drive-agents": "simgym.envs.driving.benchmarks.agents:stepping"}
    baselines: ClassVar = {"route-follower": f"{__package__}.follower:RouteFollower"}
    presets: ClassVar = {
        "realistic": {
            "wet_road": {"scale": 0.6, "vary": True},
            "steering_bias": {"radians": 0.005, "vary": True},
            "action_delay": {"ms": 100},
        }
    }
    cameras = None
    settings: AgentsSettings

    @classmethod
    def agent_names(cls, settings: Mapping[str, Any]) -> list[str]:
        """Return a name for each learner that one scene can have under `settings`."""
        return [f"car_{number}" for number in range(AgentsSettings.parse(settings).most_agents)]

    def _build(self) -> tuple[gym.Space[Any], int]:
        settings, count = self.settings, self.num_envs
        self._planned = settings.action == "trajectory"
        self._ticks = tracking.TICKS_A_PLAN if self._planned else 1
        self.control_dt = self._ticks * DT
        self.worlds = Worlds(settings, count)
        self._weights = {name: term.weight for name, term in settings.rewards.builtin.items()}
        self._term_settings = amounts_of(settings.rewards), rules_of(settings.terminations)
        self._plans, self._at_once = np.zeros(count, tracking.PLAN), np.zeros((count, 1))
        self._sensed = {
            name: np.zeros((count, len(values)), np.float32)
            for name, values in sensing.NOISE.items()
        }
        self._stale, self._present = np.zeros(count, bool), np.ones(count, bool)
        self._nearest = np.empty((count, NEAREST_USERS + 1, 2))
        self._parts = [*part_names(True, settings.navigation), "meetings", "closeness"]
        parts: dict[str, gym.Space[Any]] = {
            name: gym.spaces.Box(-BOUND, BOUND, self._sensed[name].shape[1:])
            for name in self._parts
        }
        parts["command"] = gym.spaces.Box(0.0, 1.0, parts["command"].shape)
        return gym.spaces.Dict(parts), 2 * (tracking.WAYPOINTS if self._planned else 1)

    @property
    def scenes(self) -> Scene:
        """Each row's own status, episode and trail."""
        return self.worlds.fleet.rows

    @property
    def world(self) -> Array:
        """A number [envs] that is equal for the rows that share a scene."""
        return np.array(self.worlds.fleet.places[:, 0])

    @property
    def scene(self) -> Array:
        """The name [envs] of each row's family or file."""
        return np.asarray(self.worlds.sources.names[self.worlds.origins[self.world, 0]])

    @property
    def _cars(self) -> Array:
        return np.asarray(self.worlds.fleet.worlds.users[tuple(self.worlds.fleet.places.T)])

    @property
    def pose(self) -> Array:
        """[envs, 4]: x and y in the world, the heading and the speed, as for one ego."""
        shifts = self.worlds.sources.shifts[self.worlds.origins[self.world, 0]]
        position = positions_of(self._cars) + shifts
        return np.column_stack([position, self.scenes.status["heading"], self.speed])

    @property
    def speed(self) -> Array:
        """Each car's speed [envs] in m/s."""
        return np.array(self._cars["speed"])

    @property
    def speed_limit(self) -> Array:
        """Each car's speed limit [envs] in m/s."""
        return np.array(self.scenes.status["limit"])

    @property
    def lane_offset(self) -> Array:
        """Each car's offset [envs] in m to the left of its lane's middle."""
        return np.array(self._cars["d"])

    @property
    def gap(self) -> Array:
        """The metres [envs] to whoever is next in each car's way, up to 100."""
        return np.asarray(np.minimum(self._cars["gap"], SENSING_RANGE))

    def _noise_scales(self) -> Mapping[str, Array]:
        return {name: np.array(list(part.values())) for name, part in sensing.NOISE.items()}

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, Info]:
        """Start new episodes. Rows fill the scenes in turn, each from its first row's seed.

        With the option `together`, the rows that the first scene has no car for stay ended.
        """
        if seed is not None or "reset_mask" not in (options or {}):
            self.worlds.newest[...] = NONE
        return super().reset(seed=seed, options=options)

    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        wanted = self._options_by_env(ids, options, "name", "scene", "ego", "together")
        done = 0
        for (scene, ego), run in groupby(zip(wanted["scene"], wanted["ego"], strict=True)):
            end = done + len(list(run))
            while done < end and not (done and wanted["together"][0]):
                done += self.worlds.seat(ids[done:end], self.np_random, scene, ego)
        self._present[ids] = self._stale[ids] = np.arange(len(ids)) < done
        self.worlds.fleet.places[ids[done:]] = self.worlds.fleet.places[ids[0]]

    def _restart(self, ids: Array, options: Mapping[str, Any]) -> Array:
        super()._restart(ids, options)
        if options:
            self._ended[0, ids] = ~self._present[ids]
        return ids

    def _reset_info(self) -> Info:
        return {"scene": self.scene, "present": self._present.copy()}

    def _step(self, actions: Array, live: Array) -> Transition:
        fleet, values = self.worlds.fleet, np.zeros(self.num_envs, VALUES)
        turns, arrivals = self.schedule or (actions[:, None], self._at_once)
        turns = turns.reshape(*arrivals.shape, -1, 2)
        turns = turns * tracking.WAYPOINT_SCALE if self._planned else np.ascontiguousarray(turns)
        arrivals = (arrivals * self._ticks).round(9) if self.schedule else arrivals
        given = turns, arrivals, self._plans, values, *self._term_settings, self._ticks
        worlds = np.bincount(fleet.places[:, 0], live).nonzero()[0]
        work = partial(stepping.step, fleet, live, *given)
        share_out(work, worlds, self.settings.num_threads, _WORLDS_A_THREAD)
        self._stale |= live

        status, episode = fleet.rows.status, fleet.rows.episode
        # Noise on a pedal that is pressed far down never moves the car, which stops learning.
        stands = live & (self._sensed["road"][:, _SPEED] < STOPPED) & (not self._planned)
        idling = DT * np.minimum(actions[:, 0], 0.0) * stands
        terms = {
            name: weight * (idling if name == "idling" else values[name])
            for name, weight in self._weights.items()
        }
        route = np.maximum(status["goal"] - status["start"], 1e-6)
        info = {
            "is_success": episode["finished"] > episode["failure"],  # The first is 0 or 1.
            "failure": episode["failure"].copy(),
            "scene": self.scene,
            "metrics": {
                "route_completion": np.minimum(np.maximum(episode["distance"] / route, 0.0), 1.0),
                "collision": 1.0 * episode["vehicles"],
                "off_road": 1.0 * episode["off_road"],
                "violations": 1.0 * (episode["red_lights"] + episode["stop_signs"]),
                "learners": 1.0 * self.worlds.learners[fleet.places[:, 0]],
            },
            "reward_terms": terms,
        }
        reward = sum(terms.values(), np.zeros(self.num_envs))
        return Transition(reward, episode["ended"] > 0, episode["late"] > 0, info)

    def _observe(self) -> dict[str, Array]:
        work = partial(sensing.sense, self.worlds.fleet, (*self._sensed.values(),), self._nearest)
        share_out(work, self._stale.nonzero()[0], self.settings.num_threads, _ROWS_A_THREAD)
        self._stale[:] = False
        parts = {name: self._sensed[name].copy() for name in self._parts}
        for column, name in enumerate(DELAYS if self.settings.navigation else ()):
            if isinstance(delay := self.disturbance_suite.members.get(name), Delayed):
                parts["delay"][:, column] = delay.ms / 1000
        return parts

    def _state(self) -> dict[str, Array]:
        own = {f"sensed/{name}": part for name, part in self._sensed.items()}
        return self.worlds.state() | own | {"plans": self._plans.view(float)}

    def set_state(self, state: Mapping[str, Any]) -> Observation:
        self.worlds.lay_again(state["arrays"])
        self._stale[:] = False
        return super().set_state(state)

    def hold_action(self) -> Array:
        """Return the last controls again, or what is left of the last waypoints."""
        if not self._planned:
            return super().hold_action()
        return tracking.carry_on(self.scenes, self.last_action, self.episode_steps > 0)

    def deployment(self) -> dict[str, Any]:
        parts = [name for name in self._parts if name not in self.user_terms.removed]
        names = {name: list(sensing.NOISE[name]) for name in parts}
        controls = {} if self._planned else {"action_names": ["acceleration", "steering"]}
        return {"observation_names": names} | controls

    def cases(self) -> list[Case]:
        """Each has a batch to itself, so that its rows fill its scenes."""
        cases = self.worlds.sources.cases()
        return [replace(case, starts=None, shares_batch=False) for case in cases]

    def references(self) -> list[Reference]:
        plain = self.settings.model_dump(mode="json", exclude=_OF_THE_POLICY)
        return [Reference("route_follower", "route-follower", plain | {"action": "control"})]

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        image = draw_overhead(self.worlds.seen_by(row), size, np.zeros((0, 1, 2)), 0.0)
        episode, seconds = self.scenes.episode[row], self.scenes.status["tick"][row] * DT
        failure = self.user_terms.failures[row] or FAILURES[episode["failure"]]
        status = captions.status(seconds, episode["finished"], failure)
        captions.badge(ImageDraw.Draw(image, "RGBA"), *status, captions.text_height(size[1]), 0)
        return np.array(image)
