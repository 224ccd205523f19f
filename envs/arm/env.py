"""What the arm's three tasks share."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from random import Random
from typing import Any, ClassVar

import gymnasium as gym
import mujoco
import numpy as np

from simgym.batched import BatchedEnv, Transition
from simgym.disturbances.choice import chosen_values
from simgym.errors import UserError, unknown
from simgym.latency.schedule import LookBack, Rewind
from simgym.utils.arrays import NO_ROWS, Array, Info, Observation, take

from .expert import controller as expert
from .expert.labels import describe_labels, make_labels
from .language.words import VOCABULARY
from .model import geometry
from .model.objects import MAX_OBJECTS, Item
from .observations import (
    PROPRIO,
    STATE_SIZES,
    noise_scales,
    sense_robot,
    sense_state,
    vector_spaces,
)
from .rendering.cameras import Cameras
from .rendering.picture import Picture
from .settings import ArmSettings
from .sim.cell import Cell
from .sim.control import FINGER, STEP_METRES, STEP_RADIANS, STEP_YAW, glide, to_joint_actions
from .sim.episodes import Recipe
from .sim.task_state import Situation, assess
from .terminations import COLLISION, DIVERGED, FAILURES, METRICS, TIMEOUT, Record, judge

SUCCESS_REWARD, FAILURE_PENALTY = 1.0, 0.5
_FAILURE_NAMES = np.array(FAILURES, object)


class ArmTask(BatchedEnv):
    """docs/arm.md gives the observation, the action, the reward and the rule for success."""

    Settings = ArmSettings
    policy_settings = ("obs", "action", "image_size", "depth", "segmentation")
    evaluation_settings: ClassVar = {"episode_seconds": None, "max_episode_steps": None}
    episodes_per_case = 200
    episodes_per_video = 3
    pause_seconds = 0.8
    per_env_attributes = ("qpos", "qvel", "instruction", "objects")
    benchmarks: ClassVar = {
        f"arm-{name}": f"{__package__}.benchmarks.{module}:{name}"
        for module, names in {
            "env": ("stepping", "rendering"),
            "policy": ("thinking", "techniques", "drafts", "latency"),
            "cache": ("cache",),
        }.items()
        for name in names
    }
    presets: ClassVar = {
        "realistic": {
            "camera_shift": {"metres": 0.02, "degrees": 2, "vary": True},
            "lighting": {"brightness": 0.3, "tint": 0.1, "degrees": 30, "vary": True},
            "surface_colour": {"share": 0.3, "vary": True},
            "image_noise": {"std": 0.02},
            "observation_noise": {"std": 0.01, "parts": ["proprio"]},
            "observation_delay": {"ms": 100},
        }
    }
    control_dt = geometry.CONTROL_DT
    settings: ArmSettings

    recipe_kind: ClassVar[type[Recipe]]
    time_limit: ClassVar[float]

    def _build(self) -> tuple[gym.Space[Any], int]:
        settings, count = self.settings, self.num_envs
        self.recipe = recipe = self.recipe_kind(settings)
        clutter = round(getattr(chosen_values(settings.disturbances, "distractors"), "count", 0))
        slots = MAX_OBJECTS + clutter if clutter else recipe.counts[-1]
        self.cell = Cell(count, slots, recipe.conveyor, settings.physics_dt, settings.num_threads)
        self.physics, self.scene = self.cell.physics, self.cell.scene
        self.qpos, self.qvel = self.physics.qpos, self.physics.qvel
        self.substeps = self.physics.substeps
        self.record, self._now = Record.empty(count), Situation.empty(count)
        self._max_steps = max(
            1, round((settings.episode_seconds or self.time_limit) / self.control_dt)
        )
        self._before = self.qpos.copy()

        parts = vector_spaces(state=settings.obs == "state")
        self.cameras = Cameras(self.cell, settings) if settings.obs == "pixels" else None
        if self.cameras:
            self.rig = self.cameras.rig
            parts |= self.cameras.spaces
        return gym.spaces.Dict(parts), 5 if settings.action == "cartesian" else 7  # type: ignore[arg-type]

    @property
    def model(self) -> mujoco.MjModel:
        """The model of env 0, with this episode's objects and bins. To change it has no effect."""
        return self.physics.batch.get_model(0, self._model_copy)

    @cached_property
    def _model_copy(self) -> mujoco.MjModel:
        return copy.copy(self.cell.model)

    @property
    def instruction(self) -> tuple[str, ...]:
        """Each env's instruction as text."""
        return tuple(self.cell.texts)

    @property
    def objects(self) -> tuple[list[Item], ...]:
        """Each env's objects, where they are now."""
        return tuple(self.cell.items(env) for env in range(self.num_envs))

    def _noise_scales(self) -> Mapping[str, Array]:
        return noise_scales()

    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        for key in options.keys() - {"instruction"}:
            raise unknown("reset option", key, ["instruction"])
        given = options.get("instruction")
        texts = (
            list(given) if isinstance(given, list | tuple | np.ndarray) else [given] * self.num_envs
        )
        if len(texts) != self.num_envs:
            raise UserError("The reset option 'instruction' must be one text, or one an env.")
        seeds = self.np_random.integers(2**63, size=len(ids)).tolist()
        # Nothing is changed until every instruction has been understood.
        episodes = [
            self.recipe.draw(Random(seed), texts[env]) for env, seed in zip(ids, seeds, strict=True)
        ]
        self.cell.lay(ids, [layout for layout, _ in episodes])
        for env, (_, order) in zip(ids, episodes, strict=True):
            self.cell.instruct(env, *order)
        self.record.clear(ids)
        self._look_again(ids)

    def _reset_info(self) -> Info:
        return {"instruction": self.cell.texts.copy()}

    def assess(self) -> Situation:
        """How things stand now. The arrays are overwritten by the next call."""
        assess(self.scene, self.physics.true_qpos(), self.qvel, self.physics.ctrl, self._now)
        return self._now

    def _step(self, actions: Array, live: Array) -> Transition:
        ids, record, physics = live.nonzero()[0], self.record, self.physics
        before = self.assess().progress.copy()
        self._before[:] = physics.true_qpos()
        self.targets = self._timed_targets(ids) if self.schedule else self._targets(ids, actions)
        touches = np.zeros((len(ids), self.substeps, 1)) if self.cell.conveyor else None
        diverged = physics.step(live, self.targets, touches)
        if touches is not None:
            record.failure[ids[touches.any((1, 2))]] = COLLISION
            self.cell.advance_slats(ids)
        if len(diverged):
            self._abandon(diverged)

        now = self.assess()
        judge(ids, self.scene, now, self.qpos, record)
        failed = (record.failure != 0) & (record.failure != TIMEOUT)
        late = (self.episode_steps >= self.longest_episode()) & ~(failed | record.success)
        record.failure[late] = TIMEOUT
        terms = {
            "progress": np.where(live & (record.failure != DIVERGED), now.progress - before, 0.0),
            "outcome": (SUCCESS_REWARD * record.success - FAILURE_PENALTY * failed) * live,
        }
        info = {
            "is_success": record.success.copy(),
            "failure": _FAILURE_NAMES[record.failure],
            "diverged": record.failure == DIVERGED,
            "instruction": self.cell.texts.copy(),
            "metrics": dict(zip(METRICS, record.metrics.T.copy(), strict=True)),
            "reward_terms": terms,
        }
        self._look_again(ids)
        return Transition(terms["progress"] + terms["outcome"], failed | record.success, late, info)

    def longest_episode(self) -> int:
        return min(self._max_steps, self.settings.max_episode_steps or self._max_steps)

    def _targets(self, ids: Array, actions: Array) -> Array:
        """The servos' targets [ids, substeps, actuators]."""
        targets = np.empty((len(ids), self.substeps, FINGER + 1))
        state = self.qpos, self.qvel, self.physics.ctrl, self.cell.model.actuator_ctrlrange
        glide(ids, *state, self._in_joint_space(actions), targets)
        return targets

    def _timed_targets(self, ids: Array) -> Array:
        """While each action of the schedule is in force, the targets move at its rate."""
        assert self.schedule
        turns = np.ascontiguousarray(self.schedule.actions.swapaxes(0, 1))
        glides = np.stack([self._targets(ids, actions) for actions in turns], 1)
        rates = (glides[:, :, -1] - glides[:, :, 0]) / (self.substeps - 1)
        moved = self.schedule.shares(self.substeps)[ids].cumsum(1) @ rates
        return np.asarray((glides[:, 0, 0] - rates[:, 0])[:, None] + moved)

    def _in_joint_space(self, actions: Array) -> Array:
        if actions.shape[1] > FINGER:
            return actions
        joint_actions = np.empty((self.num_envs, FINGER + 1))
        to_joint_actions(self.qpos, self.physics.ctrl, actions, joint_actions)
        return joint_actions

    def _abandon(self, ids: Array) -> None:
        """End diverged episodes, and leave a finite state for their last observation."""
        self._count_divergences(ids)
        self.record.failure[ids] = DIVERGED
        self.physics.reset(ids)
        self._before[ids] = self.qpos[ids]

    def _look_again(self, ids: Array) -> None:
        if self.cameras:
            self.cameras.stale[ids] = True

    def _observe(self) -> dict[str, Array]:
        count, state = self.num_envs, (self.qpos, self.qvel)
        parts = {"proprio": np.empty((count, len(PROPRIO)), np.float32)}
        sense_robot(self.scene, *state, self.physics.ctrl, parts["proprio"])
        if self.cameras:
            parts |= self.cameras.observe()
        else:
            seen = {name: np.zeros((count, size), np.float32) for name, size in STATE_SIZES.items()}
            sense_state(self.scene, self.assess(), *state, *seen.values())
            parts |= seen
        return parts | {"instruction": self.scene.instruction.copy()}

    def look_back(self, ago: Array) -> LookBack:
        self.physics.remember(ago)
        return Rewind(ago, self._observe_at)

    def _observe_at(self, ids: Array, ago: Array) -> dict[str, Array]:
        with self.physics.rewound(ids, ago), self.cell.slats_rewound(ids, ago):
            self._look_again(ids)
            parts = self._observe()
        self._look_again(ids)
        return parts

    def _state(self) -> dict[str, Array]:
        record = {f"record/{name}": array for name, array in self.record._asdict().items()}
        return self.cell.state() | record

    def set_state(self, state: Mapping[str, Any]) -> Observation:
        self._look_again(np.arange(self.num_envs))
        observation = super().set_state(state)
        self.cell.read_texts()
        self._before[:] = self.physics.true_qpos()
        return observation

    def _plan(self) -> tuple[expert.Plan, Array]:
        """The expert's plan, and its action in this env's action space."""
        plan = expert.Plan.empty(self.num_envs)
        expert.plan(self.scene, self.assess(), self.qpos, self.physics.ctrl, plan)
        joint = self.settings.action == "joint"
        return plan, (self._in_joint_space(plan.action) if joint else plan.action).astype(
            np.float32
        )

    def expert_action(self) -> Array:
        return self._plan()[1]

    @property
    def label_spec(self) -> dict[str, Any]:
        return describe_labels(self.last_action.shape[1])

    def labels(self) -> dict[str, Array]:
        plan, action = self._plan()
        envs = np.arange(self.num_envs)
        look = self.cameras.views(envs) if self.cameras else self.cell.look(envs, self.qpos)
        return make_labels(self.cell, self._now, plan, action, look[1])

    def hold_action(self) -> Array:
        """Stand still, with the gripper as it was told to be."""
        actions = np.zeros(self.last_action.shape, np.float32)
        actions[:, -1] = np.where(self.episode_steps > 0, self.last_action[:, -1], expert.OPEN)
        return actions

    def deployment(self) -> dict[str, Any]:
        cartesian = self.settings.action == "cartesian"
        motions = ("x", "y", "z", "yaw") if cartesian else PROPRIO[10:16]
        return {
            "action_names": [*motions, "gripper"],
            "action_steps": [*[STEP_METRES] * 3, STEP_YAW] if cartesian else [STEP_RADIANS] * 6,
            "proprio_names": list(PROPRIO),
            "vocabulary": list(VOCABULARY),
        }

    @cached_property
    def _picture(self) -> Picture:
        return Picture(self.cell, self.cameras, self.settings.num_threads)

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        return self.draw_step(row, size, 1)[0]

    def draw_step(self, row: int, size: tuple[int, int], count: int) -> list[Array]:
        now = self.physics.true_qpos()[row]
        before = self._before[row] if self.episode_steps[row] else now
        seen = take(self._sense(NO_ROWS, NO_ROWS), row)
        return self._picture.frames(
            row, size, (before, now), count, self.record, seen, self.policy_overlay
        )

    def viewer_scene(self) -> tuple[mujoco.MjModel, Callable[[mujoco.MjData], None]]:
        model = self.model

        def pose(data: mujoco.MjData) -> None:
            self.physics.batch.get_model(0, model)
            data.qpos[:] = self.qpos[0]
            mujoco.mj_forward(model, data)

        return model, pose

    def close_extras(self, **kwargs: Any) -> None:
        if cameras := getattr(self, "cameras", None):
            cameras.close()
