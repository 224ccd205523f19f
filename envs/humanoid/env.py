"""`simgym/HumanoidTrack-v0`: a humanoid follows motion clips."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import gymnasium as gym
import mujoco
import numpy as np
from numpy.typing import ArrayLike

from simgym.batched import BatchedEnv, Case, Demonstrator, Transition
from simgym.errors import UserError, unknown
from simgym.physics import Physics
from simgym.utils.arrays import Array

from .cases import cases_of
from .deploying import body_figures, controller_source, require_own_sizes
from .model.robot import load_robot
from .motions.clip import FPS, Clip
from .motions.generated import GENERATORS
from .motions.sources import load_clips
from .motions.variations import vary_clips
from .observations import layout, noise_scales, observation_space, observe
from .onboard.body import CONTROLLER_VERSION
from .rendering.picture import Scene
from .settings import HumanoidSettings
from .sim.episodes import DIVERGED, FAILURES, METRICS, Body, Episodes
from .sim.link import UP, Link
from .sim.live import LiveReference
from .sim.reference import build_reference
from .sim.sampling import StartSampler
from .sim.stepping import LEAD_FRAMES, REWARD_TERMS, Outcome, RewardTable, advance, aim, begin
from .symmetry import describe_mirror

_FAILURE_NAMES = np.array(FAILURES, object)


class HumanoidTrack(BatchedEnv):
    """A humanoid, by default the Unitree G1, follows motion clips.

    docs/humanoid.md gives the observation, the action, the reward and the rule for success.
    """

    Settings = HumanoidSettings
    policy_settings = ("robot", "future_frames", "action_scale")
    teacher_may_differ = ("future_frames",)
    evaluation_settings: ClassVar = {
        "physics": "accurate",
        "physics_dt": None,
        "start": "first",
        "start_noise": 1.0,
        "episode_seconds": 10.0,
        "mirror": False,
        "variations": 0,
        "max_episode_steps": None,
    }
    episodes_per_case = 20
    error_metrics = METRICS
    benchmarks: ClassVar = (
        {
            f"humanoid-{name}": f"{__package__}.benchmarks.env:{name}"
            for name in ("stepping", "disturbances", "training", "learning", "retargeting")
        }
        | {
            f"humanoid-{name}": f"{__package__}.benchmarks.tracker:{name}"
            for name in ("runtimes", "sparsity", "cache", "endurance")
        }
        | {
            f"humanoid-{name}": f"{__package__}.benchmarks.live:{name}"
            for name in ("streaming", "controller")
        }
        | {"stress-motion": f"{__package__}.benchmarks.env:long_motion"}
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
        }
    }
    control_dt = 1 / FPS
    lead_frames = LEAD_FRAMES
    settings: HumanoidSettings

    def _build(self) -> tuple[gym.Space[Any], int]:
        settings = self.settings
        self.robot = robot = load_robot(settings.robot)
        self.model = robot.build_model(settings.physics, settings.physics_dt)
        self.physics = Physics(self.model, self.num_envs, self.control_dt, settings.num_threads)
        self.qpos, self.qvel = self.physics.qpos, self.physics.qvel
        self.substeps = self.physics.substeps

        lookahead = max(*settings.future_frames, LEAD_FRAMES)
        self._live = LiveReference(robot, self.num_envs, lookahead) if settings.live else None
        self.takes_snapshots = not settings.live
        self.clips = self._live.clips if self._live else self._load_clips()
        self.reference = self._live.reference if self._live else build_reference(self.clips, robot)
        self.sampler = StartSampler([len(clip.qpos) for clip in self.clips])
        self.episodes = Episodes.empty(self.num_envs, robot)

        self.body = Body.of(robot)
        self._rewards = RewardTable.of(settings.rewards)
        self._future_frames = np.array(settings.future_frames)
        self._action_radians = settings.action_scale * robot.max_torque / robot.kp
        joints = len(robot.joint_names)
        self.link = Link.perfect(self.num_envs, joints)
        reference_size = len(settings.future_frames) * self.reference.features.shape[1]
        space = observation_space(joints, reference_size)
        self._shapes = {key: (self.num_envs, gym.spaces.flatdim(box)) for key, box in space.items()}
        return space, joints

    def _load_clips(self) -> list[Clip]:
        settings, robot = self.settings, self.robot
        hints = settings.skeleton, settings.body_model, settings.csv_fps
        clips = load_clips(settings.motions, robot, *hints)
        if settings.mirror:
            clips += [Clip(f"{clip.name}-mirrored", robot.mirror(clip.qpos)) for clip in clips]
        return (
            clips + vary_clips(clips, robot, settings.variations) if settings.variations else clips
        )

    def push_reference(
        self, frame: ArrayLike | Mapping[str, Any], time: float | None = None, env: int = 0
    ) -> bool:
        """With `live=True`, add the next frame to an env's stream, and say whether it was sound.

        Args:
            frame: A row of `qpos`, or a mapping with one frame of AMASS's `trans` and `poses`.
            time: In seconds on the sender's clock. By default, 20 ms after the last frame's.
        """
        if self._live is None:
            raise UserError("Make the env with live=True to push a reference into it.")
        return self._live.push(env, frame, time)

    def _noise_scales(self) -> Mapping[str, Array]:
        return noise_scales(len(self.robot.joint_names))

    def _forget(self) -> None:
        self.sampler.counts[:] = 0

    def _reset(self, ids: Array, options: Mapping[str, Any]) -> None:
        longest = len(self.reference.qpos)
        if self._live:
            frames = self._live.begin(ids, options)
        elif options or self.settings.start == "first":
            frames = self._requested_frames(ids, options)
        else:
            frames = self.sampler.sample(len(ids), self.np_random)
            longest = max(1, round(min(self.settings.episode_seconds * FPS, longest)))
        shape = (len(ids), len(self._action_radians) + self.qvel.shape[1])
        noise = self.np_random.normal(0.0, self.settings.start_noise, shape)
        self.physics.reset(ids)
        self.link.lost_at[ids] = UP
        world = self.body, self.reference, self.episodes
        begin(*world, ids, frames, longest, noise, self.qpos, self.qvel)

    def _starts_alike(self, options: Mapping[str, Any]) -> bool:
        return not self.settings.start_noise and "clip" in options

    def _requested_frames(self, ids: Array, options: Mapping[str, Any]) -> Array:
        """The rows of the reference that the options `clip` and `frame` ask for."""
        for key in options.keys() - {"clip", "frame"}:
            raise unknown("reset option", key, ["clip", "frame"])

        def per_env(key: str, counts: Array | int, default: Array | int) -> Array:
            if key not in options:
                return np.broadcast_to(default, len(ids))
            values = np.asarray(options[key])
            if values.dtype.kind not in "iu" or values.shape not in ((), (self.num_envs,)):
                raise UserError(f"The reset option {key!r} must be one index, or one an env.")
            values = np.broadcast_to(values, self.num_envs)[ids].astype(np.int64)
            if ((values < 0) | (values >= counts)).any():
                raise UserError(f"The reset option {key!r} must be from 0 to {np.min(counts) - 1}.")
            return values

        any_clip = self.np_random.integers(len(self.clips), size=len(ids))
        first = self.sampler.clip_starts[per_env("clip", len(self.clips), any_clip)]
        rows: Array = first + per_env("frame", self.reference.clip_end[first] - first, 0)
        return rows

    def _step(self, actions: Array, live: Array) -> Transition:
        reference, episodes, ctrl = self.reference, self.episodes, self.physics.ctrl
        aim(reference, self.link, episodes.frame, actions, self._action_radians, ctrl)
        if self._live:
            self._live.advance(live, episodes, self.link)
        if len(diverged := self.physics.step(live, self._timed_targets(actions, live))):
            self._abandon(diverged)

        out = Outcome.zeros(self.num_envs)
        world = self.body, reference, episodes
        state = self.physics.true_qpos(), self.qvel
        advance(*world, self._rewards, live, *state, self.given_action, self.last_action, out)
        if self.settings.start == "adaptive" and not self._live:
            ended = (out.failed | out.finished) & live
            self.sampler.record(ended, episodes.start, episodes.frame, out.failed)
        info = {
            "is_success": out.success,
            "is_partial": out.partial,
            "failure": _FAILURE_NAMES[episodes.failure],
            "diverged": episodes.failure == DIVERGED,
            "clip": out.clip,
            "frame": out.frame,
            "metrics": {name: out.metrics[:, i] for i, name in enumerate(METRICS)},
            "reward_terms": {name: out.terms[:, i] for i, name in enumerate(REWARD_TERMS)},
        }
        if self._live:
            # A stream has no end of its own, and `gym.make` keeps its time limit in a wrapper.
            info |= {"is_success": ~out.failed, "frame": self.episode_steps.copy()}
            info["stream"] = np.array([stream.state for stream in self._live.streams], object)
        return Transition(out.reward, out.failed, out.finished, info)

    def _timed_targets(self, mean: Array, live: Array) -> Array | None:
        """[live, substeps, joints], if actions arrive inside the step. `ctrl` is for the `mean`."""
        if not self.schedule:
            return None
        offsets = self.schedule.shares(self.substeps) @ self.schedule.actions - mean[:, None]
        return np.asarray((self.physics.ctrl[:, None] + offsets * self._action_radians)[live])

    def _abandon(self, ids: Array) -> None:
        """End diverged episodes, and leave a finite state for their last observation."""
        self._count_divergences(ids)
        self.episodes.failure[ids] = DIVERGED
        self.physics.reset(ids)
        self.qpos[ids] = self.reference.qpos[self.episodes.frame[ids]]

    def _observe(self) -> dict[str, Array]:
        return self._look(self._future_frames, self.last_action)

    def _look(self, future_frames: Array, last_action: Array) -> dict[str, Array]:
        reference = (self.num_envs, len(future_frames) * self.reference.features.shape[1])
        shapes = self._shapes | {"reference": reference}
        out = {key: np.empty(shape, np.float32) for key, shape in shapes.items()}
        observe(
            self.body,
            self.reference,
            self.episodes,
            self.link,
            future_frames,
            self.qpos,
            self.qvel,
            last_action,
            out["proprio"],
            out["reference"],
            out["error"],
            out["privileged"],
        )
        return out

    def _state(self) -> dict[str, Array]:
        self._require_clips("A snapshot")
        return self.episodes._asdict() | {
            "physics": self.physics.state,
            "sampler": self.sampler.counts,
        }

    def _require_clips(self, purpose: str) -> None:
        if self._live:
            raise UserError(f"{purpose} needs motions that are known beforehand. Set live=False.")

    @property
    def label_spec(self) -> dict[str, Any]:
        frames = len(self._future_frames)
        return {
            "mirror": describe_mirror(self.robot, frames),
            "reference": {"shape": [frames, self.reference.features.shape[1]]},
        }

    def labels(self) -> dict[str, Array]:
        """The observed frames of the reference as they really are, whatever disturbs the link."""
        frames = self.episodes.frame[:, None]
        rows = np.minimum(frames + self._future_frames, self.reference.clip_end[frames])
        return {"reference": self.reference.features[rows]}

    def demonstrate(self, teacher: Demonstrator) -> Array:
        """The teacher sees its own future frames, with no noise. Its actions are offsets from the
        clean reference, so the labels also undo the jitter that the student's are added to."""
        reference, radians = self.reference, self._action_radians
        before = np.minimum(self.episodes.frame - 1, self.link.lost_at)
        aimed = np.minimum(before + LEAD_FRAMES, reference.clip_end[self.episodes.frame])
        last_action = ((self.physics.ctrl - reference.qpos[aimed, 7:]) / radians).clip(-1, 1)
        last_action[self.episode_steps == 0] = 0
        frames = np.array(teacher.env_kwargs.get("future_frames", self._future_frames))
        actions = teacher.act(self._look(frames, last_action)) - self.link.jitter / radians
        return np.asarray(actions.clip(-1, 1), np.float32)

    def deployment(self) -> dict[str, Any]:
        robot = self.robot
        return {
            "joint_names": robot.joint_names,
            "mode_machine": robot.map.mode_machine,
            "kp": robot.kp.tolist(),
            "kd": robot.kd.tolist(),
            "max_torque": robot.max_torque.tolist(),
            "armature": robot.model.dof_armature[6:].tolist(),
            "default_pose": robot.default_pose.tolist(),
            "action_radians": self._action_radians.tolist(),
            "lead_frames": LEAD_FRAMES,
            "future_frames": self._future_frames.tolist(),
            "observation_layout": layout(len(robot.joint_names)),
            "controller_version": CONTROLLER_VERSION,
            "body": body_figures(robot),
        }

    def standalone_controller(self, parts: Mapping[str, tuple[int, ...] | None]) -> str:
        require_own_sizes(parts, self._shapes)
        return controller_source(parts)

    @property
    def draws_starts(self) -> bool:
        return self.settings.start != "first"

    def cases(self) -> list[Case]:
        self._require_clips("Training, scoring or playing")
        return cases_of(self.clips)

    @cached_property
    def _scene(self) -> Scene:
        return Scene(self.robot, self.settings.num_threads)

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        clip, frame = self._playing(row)
        caption = f"{clip.name}   {(self.episode_steps[row] if self._live else frame) / FPS:.1f} s"
        total, steps = self.episodes.totals[row, :, METRICS.index("local_error_mm")]
        if steps:
            caption += f"   local error {total / steps:.0f} mm"
        if failure := FAILURES[self.episodes.failure[row]]:
            caption += f"   failed: {failure}"
        return self._scene.draw(self.physics.true_qpos()[row], clip, frame, size, caption)

    def viewer_scene(self) -> tuple[mujoco.MjModel, Callable[[mujoco.MjData], None]]:
        scene, qpos = self._scene, self.physics.true_qpos
        return scene.model, lambda data: scene.pose(data, qpos()[0], *self._playing(0))

    def _playing(self, row: int) -> tuple[Clip, int]:
        at = self.episodes.frame[row]
        return self.clips[self.reference.clip[at]], int(at - self.reference.clip_start[at])
