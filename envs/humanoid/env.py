"""`simgym/HumanoidTrack-v0`: a humanoid follows motion clips."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import gymnasium as gym
import mujoco
import numpy as np
from numpy.typing import ArrayLike

from simgym.batched import BatchedEnv, Case, Demonstrator, Transition
from simgym.batched.interface import Steering
from simgym.camera.sight import Sight
from simgym.errors import UserError, warn
from simgym.physics import Physics
from simgym.robots.description import compile_spec
from simgym.utils.arrays import Array, Info

from .deploying import (
    can_stand,
    controller_source,
    describe_deployment,
    node_source,
    require_sensed,
)
from .holomotion import HOLOMOTION
from .metrics import LOCAL_ERROR, METRICS
from .model.contacts import add_scene, add_shapes, links_near_floor
from .model.ground import Ground
from .model.hull import Hull
from .model.kinematics import link_positions
from .model.robot import load_robot
from .model.scene import read_scene
from .motions.clip import FPS, Clip
from .motions.generated import GENERATORS
from .motions.library.sources import load_clips
from .observations import Layout, observe
from .onboard.node.messages import G1_JOINTS
from .playlist import load_playlist
from .rendering.renderer import Renderer
from .review import review
from .rewards import REWARD_TERMS, RewardTable
from .safety import SAFETY_METRICS, Watch, count_limits
from .settings import HumanoidSettings
from .sim.control import LEAD_FRAMES, aim, begin
from .sim.live import LiveReference
from .sim.reel import Reel
from .sim.reference import build_reference
from .sim.starts import Starts
from .sim.state import NO_FAILURE, UP, Channel, Episodes, RobotArrays, TaskState
from .stepping import Outcome, advance
from .terminations import DIVERGED, FAILURES, Limits

_BENCHMARKS = {
    "env": ("stepping", "terms", "disturbances", "training", "learning", "retargeting"),
    "tracker": ("runtimes", "sparsity", "cache", "endurance"),
    "live": ("streaming", "controller", "steering"),
    "node": ("deploy",),
    "library": ("library",),
    "skills": ("skill",),
}


class HumanoidTrack(BatchedEnv):
    """A humanoid, by default the Unitree G1, follows motion clips.

    docs/humanoid.md gives the observation, the action, the reward and the rule for success.

    Terms read `qpos` [envs, 7 + joints] and `qvel` [envs, 6 + joints], which are MuJoCo's live
    arrays, and the properties below, which are computed at each access. Units are SI, and the
    world's z is up from the floor.
    """

    Settings = HumanoidSettings
    policy_settings = ("robot", "future_frames", "action_scale", "wrists")
    teacher_may_differ = ("future_frames",)
    shared_with: ClassVar = {"motions": ("fps", "up", "wrists", "window_seconds", "scene")}
    unknown_to_controller = ("scene",)
    evaluation_settings: ClassVar = {
        "physics": "accurate",
        "physics_dt": None,
        "start": "first",
        "start_noise": 1.0,
        "episode_seconds": 10.0,
        "mirror": False,
        "variations": 0,
        "augment": False,
        "rehearse": [],
        "max_episode_steps": None,
    }
    episodes_per_case = 20
    error_metrics = headline_metrics = METRICS
    optional_state = ("safety",)
    other_rule = HOLOMOTION
    steered_by = Steering(
        {"live": True}, {"forward": (-0.5, 1.2), "left": (-0.3, 0.3), "turn": (-1, 1)}
    )
    failure_names = FAILURES
    benchmarks: ClassVar = {
        f"humanoid-{name}": f"{__package__}.benchmarks.{module}:{name}"
        for module, names in _BENCHMARKS.items()
        for name in names
    } | {"stress-motion": f"{__package__}.benchmarks.env:long_motion"}
    per_env_attributes = (
        *("qpos", "qvel", "link_pos", "sole_pos", "torque"),
        *("reference_qpos", "reference_qvel", "reference_link_pos"),
    )
    builtins: ClassVar = {"motions (env.motions)": {k: v.about for k, v in GENERATORS.items()}}
    presets: ClassVar = {
        "realistic": {
            "push": {"speed": 0.4, "interval": 2.0},
            "mass": {"com_shift": 0.04},
            "friction": {"scale": 0.3, "vary": True},
            "joint_offset": {"radians": 0.01},
            "observation_noise": {"std": 0.03},
            "imu_noise": {"radians": 0.03},
            "sensor_delay": {"ms": 15},
            "motor_limits": {"share": 1.0},
        }
    }
    control_dt = 1 / FPS
    settings: HumanoidSettings

    def _build(self) -> tuple[gym.Space[Any], int]:
        settings = self.settings
        self.robot = robot = load_robot(settings.robot)
        self.scene = scene = read_scene(settings.scene) if settings.scene else None
        for message in scene.warnings if scene else ():
            warn(message)
        arrays, ground = RobotArrays.of(robot), scene.ground if scene else Ground.of()
        self._hull, self.takes_snapshots = Hull.of(robot), not settings.is_streamed
        self._live: LiveReference | None = None
        self.reel: Reel | None = None
        if settings.is_streamed:
            lookahead = max(*settings.future_frames, LEAD_FRAMES)
            self._live = LiveReference(robot, ground, self.num_envs, lookahead)
            self.clips, self.reference = self._live.clips, self._live.reference
        else:
            self._playlist = load_playlist(settings, robot, scene)
            self.clips = self._playlist.clips
            library = load_clips(settings.rehearse, robot, settings.hints(), settings.num_threads)
            if settings.augment:
                self.clips, library = [], self.clips + library
            if library:
                drawing = settings.episode_seconds, settings.start == "adaptive"
                self.reel = Reel(self.clips, library, robot, self.num_envs, *drawing)
                self.reference = self.reel.reference
            else:
                self.reference = build_reference(self.clips, arrays, ground, settings.num_threads)

        self.model = self._build_model()
        self.physics = Physics(self.model, self.num_envs, self.control_dt, settings.num_threads)
        self.qpos, self.qvel = self.physics.qpos, self.physics.qvel
        self.substeps = self.physics.substeps
        manner = "first" if settings.is_streamed else settings.start
        self.starts = Starts(self.clips, self.reference, self.reel, manner)
        joints = len(robot.joint_names)
        self.episodes = Episodes.empty(self.num_envs, robot, len(METRICS))
        self.channel = Channel(np.full(self.num_envs, UP), np.zeros((self.num_envs, joints)))
        self.state = TaskState(arrays, self.reference, self.episodes, self.channel, ground)

        self._rules = (
            RewardTable.of(settings.rewards, robot.size),
            Limits.of(settings.terminations, robot.size),
        )
        self._reward_columns = {name: REWARD_TERMS.index(name) for name in settings.rewards.builtin}
        self._future_frames = np.array(settings.future_frames)
        self.action_radians = settings.action_scale * robot.max_torque / robot.kp
        """[joints]: how far an action of 1 moves each motor's target."""
        self.watch = Watch.of(robot, self.action_radians, self.num_envs)
        self.layout = Layout(robot, len(settings.future_frames))
        return self.layout.space(), joints

    def _build_model(self) -> mujoco.MjModel:
        settings, robot = self.settings, self.robot
        spec = robot.build_spec(settings.physics, settings.physics_dt)
        if settings.physics == "fast":
            links = np.ones(len(robot.link_names), bool)
            if not (settings.is_streamed or self.scene):
                links = links_near_floor(robot, (clip.qpos for clip in self.all_clips))
            add_shapes(spec, robot, links, in_scene=bool(self.scene))
        if self.scene:
            add_scene(spec, self.scene)
        return compile_spec(spec, settings.scene or robot.files[1])

    @property
    def all_clips(self) -> list[Clip]:
        """`clips`, which it plays as they are, and then those that it plays stretches of."""
        return [*self.clips, *(self.reel.stretches.clips if self.reel else ())]

    @property
    def reference_qpos(self) -> Array:
        """[envs, 7 + joints]: the pose that the robot should have now. Like `qpos`, it is the
        pelvis's position and wxyz quaternion in the world, and then the joints' angles."""
        return self.reference.qpos.take(self.episodes.frame, 0)

    @property
    def reference_qvel(self) -> Array:
        """[envs, 6 + joints]: its velocity. Like `qvel`, it is the pelvis's linear velocity in the
        world, its angular velocity in its own frame, and then the joints' speeds."""
        return self.reference.qvel.take(self.episodes.frame, 0)

    @property
    def link_pos(self) -> Array:
        """[envs, links, 3]: where each of `robot.link_names` has its joint, in the world."""
        return link_positions(self.robot.tree, self.physics.true_qpos())

    @property
    def reference_link_pos(self) -> Array:
        """[envs, links, 3]: the same points of the reference, in the world."""
        return link_positions(self.robot.tree, self.reference_qpos)

    @property
    def sole_pos(self) -> Array:
        """[envs, 2, points, 3]: the centres of the spheres that the left and the right foot stand
        on, in the world, with the heel's first. On the floor, their z is `robot.sole_radius`."""
        return self.episodes.soles.copy()

    @property
    def torque(self) -> Array:
        """[envs, joints]: what each motor exerts at the end of the step, in N m and within its
        limit. It is 0 until an episode's first action has given the motors their targets."""
        bias, limits = (
            self.physics.expanded.get(name, getattr(self.model, name))
            for name in ("actuator_biasprm", "actuator_forcerange")
        )
        offsets, speeds = self.qpos[:, 7:] - self.physics.ctrl, self.qvel[:, 6:]
        wanted = bias[..., 1] * offsets + bias[..., 2] * speeds  # These factors are -kp and -kd.
        return np.where(self.episode_steps[:, None], wanted.clip(limits[..., 0], limits[..., 1]), 0)

    def push_reference(
        self, frame: ArrayLike | Mapping[str, Any], time: float | None = None, env: int = 0
    ) -> bool:
        """Add the next frame to an env's stream, and return whether it was sound. It needs
        `live=True`.

        Args:
            frame: A row of `qpos`, or a mapping with one frame of AMASS's `trans` and `poses`.
            time: In seconds on the sender's clock. By default, 20 ms after the last frame's.
        """
        if self._live is None:
            raise UserError("Make the env with live=True to push a reference into it.")
        return self._live.push(env, frame, time)

    def set_command(self, velocity: ArrayLike) -> None:
        """Ask for a velocity [3] of all envs, or [envs, 3] of each: forward and leftward in m/s,
        and turning left in rad/s. It holds for half a second."""
        if self._live is None:
            raise UserError("To steer the env, make it with command='velocity' and no velocities.")
        self._live.steer(velocity)

    @staticmethod
    def unattended(settings: Mapping[str, Any]) -> Mapping[str, Any]:
        waits = settings.get("command") == "velocity" and not settings.get("velocities")
        return {**settings, "velocities": "changing"} if waits else settings

    def _noise_scales(self) -> Mapping[str, Array]:
        return self.layout.noise_scales()

    def _forget(self) -> None:
        self.starts.forget()

    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        longest = len(self.reference.qpos)
        if self._live:
            frames = self._live.begin(ids, options)
        elif options or (self.settings.start == "first" and not self.reel):
            by_env = self._options_by_env(ids, options, "index", "clip", "frame")
            given = {key: by_env[key] for key in options}
            frames = self.starts.requested(len(ids), given, self.np_random)
        else:
            frames = self.starts.sampled(ids, self.np_random)
            longest = max(1, round(min(self.settings.episode_seconds * FPS, longest)))
        shape = (len(ids), len(self.action_radians) + self.qvel.shape[1])
        noise = self.np_random.normal(0.0, self.settings.start_noise, shape)
        self.physics.reset(ids)
        self.watch.totals[ids] = 0
        begin(self.state, self._hull, ids, frames, longest, noise, self.qpos, self.qvel)

    def _starts_alike(self, options: Mapping[str, Any]) -> bool:
        return not self.settings.start_noise and "clip" in options

    def _step(self, actions: Array, live: Array) -> Transition:
        aim(self.state, actions, self.action_radians, self.physics.ctrl)
        if self._live:
            self._live.advance(live, self.episodes, self.channel)
        motors = self.watch, live, self.qpos, self.qvel, self.physics.ctrl
        count_limits(*motors)
        if len(diverged := self.physics.step(live, self._timed_targets(actions, live))):
            self._abandon(diverged)
        count_limits(*motors)

        out, failure = Outcome.zeros(self.num_envs), self.episodes.failure
        motion = self.physics.true_qpos(), self.qvel, self.given_action, self.last_action
        advance(self.state, *self._rules, self.watch, live, *motion, out)
        self.starts.record(self.episodes, (out.failed | out.finished) & live, out.failed & live)
        if self.reel:
            self.reel.tick(live, self.episodes, self.np_random)
        info = {
            "is_success": out.success,
            "is_partial": out.partial,
            "failure": failure,
            "clip": out.clip,
            "frame": out.frame,
            "metrics": dict(
                zip(METRICS + SAFETY_METRICS, (*out.metrics.T, *out.safety.T), strict=True)
            ),
            "reward_terms": {name: out.terms[:, i] for name, i in self._reward_columns.items()},
        }
        if self._live:
            # A stream has no end of its own, and `gym.make` keeps its time limit in a wrapper.
            info |= {"is_success": failure == NO_FAILURE, "frame": self.episode_steps.copy()}
            info["stream"] = np.array([stream.state for stream in self._live.streams], object)
        return Transition(out.reward, out.failed, out.finished, info)

    def _record_failures(self, failed: Array, ended: Array) -> None:
        self.starts.record(self.episodes, failed & ~ended, failed)

    def _timed_targets(self, mean: Array, live: Array) -> Array | None:
        """Return the motors' targets [live, substeps, joints], if actions arrive inside the step.
        `ctrl` holds those of the `mean` action."""
        if not self.schedule:
            return None
        offsets = self.schedule.shares(self.substeps) @ self.schedule.actions - mean[:, None]
        return np.asarray((self.physics.ctrl[:, None] + offsets * self.action_radians)[live])

    def _abandon(self, ids: Array) -> None:
        """End diverged episodes, and leave a finite state for their last observation."""
        self.episodes.failure[ids] = DIVERGED
        self.physics.reset(ids)
        self.qpos[ids] = self.reference_qpos[ids]

    def _observe(self) -> dict[str, Array]:
        if self.reel:
            self.reel.fill()
        return self._observe_with(self._future_frames, self.last_action)

    def _observe_with(self, future_frames: Array, last_action: Array) -> dict[str, Array]:
        width = self.reference.features.shape[1]
        sizes = self.layout.sizes | {"reference": len(future_frames) * width}
        out = {key: np.empty((self.num_envs, size), np.float32) for key, size in sizes.items()}
        observe(self.state, future_frames, self.qpos, self.qvel, last_action, tuple(out.values()))
        return out

    def _state(self) -> dict[str, Array]:
        self._require_clips("A snapshot")
        return self.episodes._asdict() | {
            "physics": self.physics.state,
            "sampler": self.starts.sampler.counts,
            "safety": self.watch.totals,
            **(self.reel.state if self.reel else {}),
        }

    def _require_clips(self, purpose: str) -> None:
        if self._live:
            remedy = "Set live=False" if self.settings.live else "Give velocities='changing'"
            raise UserError(f"{purpose} needs motions that are known beforehand. {remedy}.")

    @property
    def label_spec(self) -> dict[str, Any]:
        mirrors = self.layout.mirrors | self.user_terms.mirrors
        return {
            "mirror": {"observation": mirrors, "action": self.layout.joints},
            "gyro": {"part": "proprio", "column": 3, "seconds": self.control_dt},
            "reference": {"shape": [len(self._future_frames), self.reference.features.shape[1]]},
        }

    def labels(self) -> dict[str, Array]:
        """Return the observed frames of the reference without any disturbance."""
        frames = self.episodes.frame[:, None]
        rows = np.minimum(frames + self._future_frames, self.reference.clip_end[frames])
        return {"reference": self.reference.features[rows]}

    def demonstrate(self, teacher: Demonstrator) -> Array:
        """Return a teacher's actions [envs, joints] as labels.

        The teacher sees its own future frames, with no noise. Its actions are offsets from the
        clean reference, so the labels also undo the jitter that the student's are added to.
        """
        reference, radians = self.reference, self.action_radians
        before = np.minimum(self.episodes.frame - 1, self.channel.lost_at)
        aimed = np.minimum(before + LEAD_FRAMES, reference.clip_end[self.episodes.frame])
        last_action = ((self.physics.ctrl - reference.qpos[aimed, 7:]) / radians).clip(-1, 1)
        last_action[self.episode_steps == 0] = 0
        frames = np.array(teacher.env_kwargs.get("future_frames", self._future_frames))
        seen = self._with_terms(self._observe_with(frames, last_action))
        actions = teacher.act(seen) - self.channel.jitter / radians
        return np.asarray(actions.clip(-1, 1), np.float32)

    def differentiable(self, parts: Sequence[str], device: Any) -> Any:
        from .imagination.task import ImaginedTracking  # imports torch, which the env does not need

        self._require_clips("Imagining")
        return ImaginedTracking(self, parts, device)

    def review(self, steps: Iterable[tuple[Array, Info]]) -> list[str]:
        return review(self, steps)

    def deployment(self) -> dict[str, Any]:
        layout = {part: self.layout.field_sizes(part) for part in self.layout.fields}
        layout |= {part: [(part, size)] for part, size in self.user_terms.sizes.items()}
        return describe_deployment(self.robot) | {
            "action_radians": self.action_radians.tolist(),
            "future_frames": self._future_frames.tolist(),
            "observation_layout": layout,
        }

    def standalone_controller(self, parts: Mapping[str, tuple[int, ...] | None]) -> str:
        require_sensed(parts, self.layout.sizes)
        return controller_source()

    def standalone_programs(self) -> dict[str, str]:
        return {"node": node_source()} if set(self.robot.joint_names) <= set(G1_JOINTS) else {}

    @staticmethod
    def deployment_of_training(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"stands": can_stand(settings)}

    @property
    def draws_starts(self) -> bool:
        return self.settings.start != "first"

    def cases(self) -> list[Case]:
        """Return each clip or window, from its first frame."""
        self._require_clips("Training, scoring or playing")
        return self._playlist.cases()

    @cached_property
    def _renderer(self) -> Renderer:
        shown = load_robot(path) if (path := self.settings.looks) else self.robot
        if shown.joint_names != self.robot.joint_names:
            raise UserError(f"looks: {path} does not have the joints of the robot, in their order.")
        return Renderer(shown, self.settings.num_threads, self.scene)

    def _caption(self, row: int) -> str:
        clip, frame = self._playing(row)
        caption = f"{clip.name}   {(self.episode_steps[row] if self._live else frame) / FPS:.1f} s"
        total, steps = self.episodes.totals[row, :, LOCAL_ERROR]
        if steps:
            caption += f"   local error {total / steps:.0f} mm"
        if failure := self.user_terms.failures[row] or FAILURES[self.episodes.failure[row]]:
            caption += f"   failed: {failure}"
        return caption

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        qpos = self.physics.true_qpos()[row]
        return self._renderer.draw(qpos, *self._playing(row), size, self._caption(row))

    def sights(self, row: int, count: int) -> list[Sight]:
        qpos = self.physics.true_qpos()[row]
        notes = {"Motion": self._caption(row), "Place": "x {:z.2f} m, y {:z.2f} m".format(*qpos)}
        return [self._renderer.sight(qpos, *self._playing(row), notes)] * count

    def viewer_scene(self) -> tuple[mujoco.MjModel, Callable[[mujoco.MjData], None]]:
        drawer, qpos = self._renderer, self.physics.true_qpos
        return drawer.viewer_model(), lambda data: drawer.pose(qpos()[0], *self._playing(0), data)

    def _playing(self, row: int) -> tuple[Clip, int]:
        at = self.episodes.frame[row]
        if self.reel and at >= self.reel.first_row:
            clip = self.reel.clip_at(at)
        else:
            clip = self.clips[self.reference.clip[at]]
        return clip, int(at - self.reference.clip_start[at])
