"""The arm's three tasks, and the batched env that they share."""

from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any, ClassVar

import gymnasium as gym
import mujoco
import numpy as np

from simgym.batched import BatchedEnv, Transition
from simgym.camera.sight import Sight
from simgym.disturbances.choice import chosen_values
from simgym.errors import UserError
from simgym.latency.schedule import LookBack, Rewind
from simgym.output import captions
from simgym.utils.arrays import NO_ROWS, Array, Info, Observation, take
from simgym.utils.spaces import TEXT

from . import observations
from .expert import controller as expert
from .expert.exercises import Exercises
from .expert.labels import describe_labels, make_labels
from .metrics import EPISODE_METRICS, TALLIES, EpisodeStatistics, metric_names, update_statistics
from .model import geometry
from .model.objects import EMPTY, MAX_OBJECTS, Item
from .own.cell_settings import CELL_KEYS
from .own.choice import design_cell
from .rendering import picture
from .rendering.cameras import LIGHTING, Cameras
from .rewards import StepResult, weighted_rewards
from .settings import ArmSettings, ArmTerminations
from .sim import control
from .sim.cell import Cell
from .sim.control import CARTESIAN_ACTIONS, STEP_YAW
from .sim.episodes import ConveyorSampler, EpisodeSampler, PickSampler, SortSampler
from .sim.task_state import TaskState, assess, without_clutter
from .terminations import DIVERGED, FAILURES, TIMEOUT, limits_of


class ArmTask(BatchedEnv):
    """A batch of work cells, in each of which an arm follows an instruction.

    The world frame has its origin at the robot's base, with z up. The state for terms, from
    `tool_pos` to `progress`, is computed when it is read, and comes in new arrays. docs/arm.md
    gives the observation, the action, the reward and the rule for success.
    """

    Settings = ArmSettings
    typed_option = "instruction"
    policy_settings = ("obs", "action", "image_size", "depth", "segmentation", *CELL_KEYS)
    headline_metrics = (*EPISODE_METRICS, TALLIES[0])
    optional_state = ("record/tallies", "record/carried", "turn", "home")
    rate_metrics = TALLIES[:1]
    evaluation_settings: ClassVar = {"episode_seconds": None, "max_episode_steps": None}
    failure_names = (*FAILURES, "")  # `FORFEITED` takes the last, since it is no failure yet
    episodes_per_case = 200
    episodes_per_video = 3
    pause_seconds = 0.8
    per_env_attributes = (
        *("qpos", "qvel", "instruction", "objects", "tool_pos", "tool_yaw", "object_pos"),
        *("object_present", "object_goal", "bin_pos", "held", "target", "progress"),
    )
    benchmarks: ClassVar = {
        f"arm-{name}": f"{__package__}.benchmarks.{module}:{name}"
        for module, names in {
            "env": ("stepping", "jittering", "rendering"),
            "policy": ("thinking", "techniques", "drafts", "latency", "cache"),
            "orders": ("orders",),
            "backbone": ("backbone",),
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

    sampler_class: ClassVar[type[EpisodeSampler]]
    time_limit: ClassVar[float]
    """An episode is truncated after this many seconds."""

    def _build(self) -> tuple[gym.Space[Any], int]:
        settings, count = self.settings, self.num_envs
        self.design = design = design_cell(settings, self.sampler_class.conveyor)
        design.dims.fills_corners = bool(design.kinds) and not self.sampler_class.single
        self.sampler = sampler = self.sampler_class(settings, design)
        sampler.warn_if_cramped()
        clutter = round(getattr(chosen_values(settings.disturbances, "distractors"), "count", 0))
        slots = MAX_OBJECTS + clutter if clutter else sampler.counts[-1]
        self.cell = Cell(
            design, settings.lexicon, count, slots, settings.physics_dt, settings.num_threads
        )
        self.physics, self.scene = self.cell.physics, self.cell.scene
        self.qpos, self.qvel = self.physics.qpos, self.physics.qvel
        self._metrics, self._actuators = metric_names(design.shape_names), self.cell.model.nu
        self.statistics = EpisodeStatistics.empty(count, len(design.shape_names))
        self._now, self._proprio = TaskState.empty(count), observations.proprio_names(design)
        self._state_sizes = observations.state_sizes(design)
        self._rewards, rules = settings.rewards.builtin, (settings.terminations, ArmTerminations())
        self._limits = np.array([limits_of(one.builtin) for one in rules])
        seconds = settings.episode_seconds or self.time_limit * design.arm.slowness
        self.own_step_limit = max(1, round(seconds / self.control_dt))
        self._before = self.qpos.copy()

        parts = observations.vector_spaces(
            design, len(settings.lexicon.vocabulary), settings.obs == "state"
        )
        self.cameras = Cameras(self.cell, settings) if settings.obs == "pixels" else None
        if self.cameras:
            self.rig = self.cameras.rig
            parts |= self.cameras.spaces
        actions = CARTESIAN_ACTIONS if settings.action == "cartesian" else self._actuators
        return gym.spaces.Dict(parts), actions  # type: ignore[arg-type]

    @property
    def model(self) -> mujoco.MjModel:
        """A copy of the model of env 0, with this episode's objects and bins."""
        return self.physics.batch.get_model(0)

    @property
    def instruction(self) -> tuple[str, ...]:
        """Each env's instruction as text."""
        return tuple(self.cell.texts)

    @property
    def objects(self) -> tuple[list[Item], ...]:
        """Each env's objects, where they are now."""
        return tuple(self.cell.items(env) for env in range(self.num_envs))

    @property
    def tool_pos(self) -> Array:
        """The true position [envs, 3] of the point between the fingers, in metres in the world."""
        return self.assess().tool[:, :3].copy()

    @property
    def tool_yaw(self) -> Array:
        """The tool's true angle [envs] about z, in radians. At 0 the fingers open along y."""
        return self.assess().tool[:, 3].copy()

    @property
    def object_pos(self) -> Array:
        """The objects' centres [envs, 6, 3], in metres in the world. An absent one has zeros."""
        return np.where(self.object_present[..., None], _per_object(self.cell.poses[..., :3], 0), 0)

    @property
    def object_present(self) -> Array:
        """Whether each slot [envs, 6] holds an object that has not been taken away."""
        return _per_object((self.scene.shape != EMPTY) & ~self.scene.away, False)

    @property
    def object_goal(self) -> Array:
        """The bin [envs, 6] that each object belongs in, as an index of `bin_pos`, or -1."""
        return _per_object(self.scene.goal, EMPTY)

    @property
    def bin_pos(self) -> Array:
        """The floor centres [envs, bins, 3] of the bins, in metres."""
        return self.cell.fields["body_pos"][:, self.cell.bin_bodies]

    @property
    def held(self) -> Array:
        """The slot [envs] of the object that the fingers squeeze, or -1."""
        return without_clutter(self.assess().held)

    @property
    def target(self) -> Array:
        """The slot [envs] of the held object, or else of the nearest one that must move, or -1."""
        return without_clutter(self.assess().target)

    @property
    def progress(self) -> Array:
        """The progress [envs]: 1 for each object in its bin, and up to 0.8 for the target."""
        return self.assess().progress.copy()

    def require_scorable(self) -> None:
        if self.settings.instruction and not self.sampler.goal:
            raise UserError(
                "env.instruction is not in the grammar, so it can be played but not scored. Give "
                "env.goal too, as in 'put the red cube in the white bin'."
            )

    def _noise_scales(self) -> Mapping[str, Array]:
        return observations.noise_scales(self.design)

    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        given = self._options_by_env(ids, options, "text", "instruction", "goal")
        seeds = self.np_random.integers(2**63, size=len(ids)).tolist()
        # Nothing is changed until every instruction has been understood.
        randoms = map(Random, seeds)
        episodes = list(map(self.sampler.draw, randoms, given["instruction"], given["goal"]))
        self.cell.reset(ids, [layout for layout, _ in episodes])
        for env, (_, order) in zip(ids, episodes, strict=True):
            self.cell.instruct(env, *order)
        self.statistics.clear(ids)
        self._mark_images_stale(ids)

    def _reset_info(self) -> Info:
        return {"instruction": self.cell.texts.copy()}

    def assess(self) -> TaskState:
        """Compute the task state of every env. The next call overwrites its arrays."""
        assess(self.scene, self.physics.true_qpos(), self.qvel, self.physics.ctrl, self._now)
        return self._now

    def _step(self, actions: Array, live: Array) -> Transition:
        ids, statistics, has_wall = live.nonzero()[0], self.statistics, self.cell.has_wall
        failure, progress = statistics.failure, self.progress
        self._before[:] = self.physics.true_qpos()
        self.targets = self._timed_targets(ids) if self.schedule else self._targets(ids, actions)
        contacts = np.zeros((len(ids), self.physics.substeps, int(has_wall)))
        if self.cell.own:
            self.cell.own.apply_friction(self.scene.shape)
        diverged = self.physics.step(live, self.targets, contacts if has_wall else None)
        self.cell.advance_slats(ids)
        if len(diverged):
            # The episode's last observation needs a finite state.
            self.physics.reset(diverged)
            failure[diverged], self._before[diverged] = DIVERGED, self.qpos[diverged]

        now = self.assess()
        update_statistics(ids, self.scene, now, self.qpos, contacts, self._limits, statistics)
        terminated = ((failure > 0) & (failure != TIMEOUT)) | statistics.success
        info = {
            "is_success": statistics.success.copy(),
            "failure": failure,
            "instruction": self.cell.texts.copy(),
            "metrics": dict(zip(self._metrics, statistics.values(), strict=True)),
        }
        self._progress_gain = now.progress - progress
        self._mark_images_stale(ids)
        return Transition(np.zeros(len(live)), terminated, np.zeros(len(live), bool), info)

    def _add_terms(self, step: Transition, live: Array) -> Transition:
        """Add the built-in rewards last, since a user's termination changes the outcome."""
        reward, terminated, truncated, info = super()._add_terms(step, live)
        success = info["is_success"]
        result = StepResult(self._progress_gain, info["diverged"], success, terminated & ~success)
        terms = weighted_rewards(self._rewards, result, live)
        info["reward_terms"] = terms | info.get("reward_terms", {})
        return Transition(sum(terms.values(), reward), terminated, truncated, info)

    def _targets(self, ids: Array, actions: Array) -> Array:
        """Return the servos' targets [ids, substeps, actuators]."""
        targets = np.empty((len(ids), self.physics.substeps, self._actuators))
        state = self.qpos, self.qvel, self.physics.ctrl, self.cell.model.actuator_ctrlrange
        control.ramp_targets(self.scene.dims, ids, state, self._in_joint_space(actions), targets)
        return targets

    def _timed_targets(self, ids: Array) -> Array:
        """Return targets that move at the rate of whichever scheduled action is in force."""
        assert self.schedule
        in_order = np.ascontiguousarray(self.schedule.actions.swapaxes(0, 1))
        ramps = np.stack([self._targets(ids, actions) for actions in in_order], 1)
        rates = (ramps[:, :, -1] - ramps[:, :, 0]) / (self.physics.substeps - 1)
        moved = self.schedule.shares(self.physics.substeps)[ids].cumsum(1) @ rates
        return np.asarray((ramps[:, 0, 0] - rates[:, 0])[:, None] + moved)

    def _in_joint_space(self, actions: Array) -> Array:
        if actions.shape[1] > CARTESIAN_ACTIONS:
            return actions
        joint_actions = np.empty((self.num_envs, self._actuators))
        control.to_joint_actions(
            self.scene.dims, self.qpos, self.physics.ctrl, actions, joint_actions
        )
        return joint_actions

    def _mark_images_stale(self, ids: Array) -> None:
        if self.cameras:
            self.cameras.stale[ids] = True

    def _observe(self) -> dict[str, Array]:
        count, state = self.num_envs, (self.qpos, self.qvel)
        parts = {"proprio": np.empty((count, len(self._proprio)), np.float32)}
        observations.observe_robot(self.scene, *state, self.physics.ctrl, parts["proprio"])
        if self.cameras:
            parts |= self.cameras.observe() | {TEXT: self.scene.text.copy()}
        else:
            sizes = self._state_sizes
            seen = {name: np.zeros((count, size), np.float32) for name, size in sizes.items()}
            observations.observe_state(self.scene, self.assess(), *state, tuple(seen.values()))
            parts |= seen
        return parts | {"instruction": self.scene.instruction.copy()}

    def look_back(self, ago: Array) -> LookBack:
        self.physics.remember(ago)
        return Rewind(ago, self._observe_at)

    def _observe_at(self, ids: Array, ago: Array) -> dict[str, Array]:
        with self.physics.rewound(ids, ago), self.cell.slats_rewound(ids, ago):
            self._mark_images_stale(ids)
            parts = self._observe()
        self._mark_images_stale(ids)
        return parts

    def _state(self) -> dict[str, Array]:
        record = {f"record/{name}": array for name, array in self.statistics._asdict().items()}
        return self.cell.state() | record

    def set_state(self, state: Mapping[str, Any]) -> Observation:
        self._mark_images_stale(np.arange(self.num_envs))
        observation = super().set_state(state)
        self.cell.read_texts()
        self._before[:] = self.physics.true_qpos()
        return observation

    def _plan(self) -> tuple[expert.Plan, Array]:
        """Return the expert's plan, and its action in this env's action space."""
        plan = expert.Plan.empty(self.num_envs)
        expert.plan(self.scene, self.assess(), self.qpos, self.physics.ctrl, plan)
        joint = self.settings.action == "joint"
        action = self._in_joint_space(plan.action) if joint else plan.action
        return plan, action.astype(np.float32)

    def expert_action(self) -> Array:
        return self._plan()[1]

    @property
    def label_spec(self) -> dict[str, Any]:
        return describe_labels(self.cell, self.last_action.shape[1], self._proprio)

    def exercises(self) -> Exercises:
        """Return the source of exercises in reading and reasoning, for the built-in objects."""
        return Exercises()

    def labels(self) -> dict[str, Array]:
        plan, action = self._plan()
        envs = np.arange(self.num_envs)
        posed = self.cameras.views(envs) if self.cameras else self.cell.pose_all(envs, self.qpos)
        return make_labels(self.cell, self._now, plan, action, posed[1])

    def hold_action(self) -> Array:
        """Return actions that stand still, and keep the gripper's last command."""
        actions = np.zeros(self.last_action.shape, np.float32)
        actions[:, -1] = np.where(self.episode_steps > 0, self.last_action[:, -1], expert.OPEN)
        return actions

    def deployment(self) -> dict[str, Any]:
        cartesian, dims = self.settings.action == "cartesian", self.scene.dims
        steps = (
            [*[dims.step_metres] * 3, STEP_YAW] if cartesian else [dims.step_radians] * dims.joints
        )
        motions = ("x", "y", "z", "yaw") if cartesian else self.design.arm.joint_names
        return {
            "action_names": [*motions, "gripper"],
            "action_steps": list(map(float, steps)),
            "proprio_names": list(self._proprio),
            "vocabulary": list(self.cell.lexicon.vocabulary),
        }

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        return self.draw_step(row, size, 1)[0]

    def _moments(self, row: int, count: int) -> Iterator[tuple[Array, captions.Status]]:
        """Yield `qpos` and the status at moments through the last step. The belt follows."""
        steps, now = self.episode_steps[row], self.physics.true_qpos()
        failure = self.user_terms.failures[row] or self.failure_names[self.statistics.failure[row]]
        ending = self.statistics.success[row], failure
        for early in np.arange(count)[::-1] / count * bool(steps):
            status = captions.status((steps - early) * self.control_dt, *() if early else ending)
            with self.cell.slats_rewound(np.array([row]), early):
                yield now + early * (self._before - now), status

    def draw_step(self, row: int, size: tuple[int, int], count: int) -> list[Array]:
        seen, frames = take(self._sense(NO_ROWS, NO_ROWS), row), []
        sun = self.rig.sun[row] if self.cameras else LIGHTING.sun
        for qpos, status in self._moments(row, count):
            image = picture.render_cell(self.cell, row, qpos, sun, size, self.settings.num_threads)
            picture.draw_plan(image, picture.side_view(self.cell), **self.policy_overlay)
            picture.annotate(image, self.cell.texts[row], status, seen)
            frames.append(np.array(image))
        return frames

    def sights(self, row: int, count: int) -> list[Sight]:
        moments = self._moments(row, count)
        return [picture.sight(self.cell, row, qpos, **self.policy_overlay) for qpos, _ in moments]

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


class ArmPick(ArmTask):
    """An arm puts the named object into the named bin."""

    sampler_class, time_limit = PickSampler, 10.0


class ArmSort(ArmTask):
    """An arm sorts four to six objects into bins, by the rule that it is told."""

    sampler_class, time_limit = SortSampler, 40.0
    episodes_per_video = 1


class ArmConveyor(ArmTask):
    """An arm takes the named object off a moving belt, and over an obstacle to its bin."""

    sampler_class, time_limit = ConveyorSampler, 10.0


def _per_object(values: Array, fill: float) -> Array:
    """Return `values` [envs, slots, ...] for exactly `MAX_OBJECTS` slots, whatever the task has."""
    padded = np.full((len(values), MAX_OBJECTS, *values.shape[2:]), fill, values.dtype)
    padded[:, : values.shape[1]] = values[:, :MAX_OBJECTS]
    return padded
