"""Frames from the simulator. The expert, the policy or a log drives, and the task labels."""

import numpy as np
import torch

from simgym import dagger
from simgym.dagger import Record
from simgym.envloop import EnvLoop
from simgym.policies.planner import coordinates
from simgym.policies.planner.model import PlannerPolicy
from simgym.runs.experiment import Experiment
from simgym.trainers.worlds import Worlds
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv

from .features import encode
from .settings import DiffusionSettings

_START_STEPS = 3
"""Half of the expert's envs swerve in an episode's first steps, and now and then later."""
_LATER_CHANCE = 0.1
_LEAST_LOGGED = 3
"""A recorded frame with fewer waypoints from its log is left out."""


class Practice(Worlds):
    def __init__(
        self,
        settings: DiffusionSettings,
        env: AnyVectorEnv,
        model: PlannerPolicy,
        experiment: Experiment,
        threads: int,
    ) -> None:
        self.settings, self.model, self._threads = settings, model, threads
        recorded = {"scenes": settings.recordings, "num_envs": settings.recorded_envs}
        recorded |= {"expert": "log", "disturbances": None}
        more = [*settings.more_envs, *[recorded] * bool(settings.recordings)]
        super().__init__(experiment, env, model, more)

    def round(self, expert_share: float) -> Record:
        """Flat frames, with the encoder's "features" of each."""
        rounds = [self._play(loop, expert_share) for loop in self.loops]
        kept = [frames.pop("valid") for frames in rounds]
        return {name: _joined([r.pop(name) for r in rounds], kept) for name in list(rounds[0])}

    def _play(self, loop: EnvLoop, expert_share: float) -> Record:
        task, rows = loop.env.unwrapped, np.arange(loop.env.num_envs)
        logged = np.not_equal(task.ego_id, "") & (task.settings.expert == "log")  # type: ignore[attr-defined]
        shaky = (rows % 2 == 1) & ~logged

        def expert(loop: EnvLoop) -> Record:
            labels = dagger.env_expert(loop)
            due = torch.rand(len(rows)).numpy() < _LATER_CHANCE
            due |= task.episode_steps < _START_STEPS  # type: ignore[attr-defined]
            swerve = self._swerves(loop.observation["ego"]) * (shaky & due)[:, None, None]
            return labels | {"action": self._as_actions(labels["trajectory"] + swerve)}

        # An env keeps its driver, so that the policy meets what its mistakes lead to.
        guided = logged | (rows < expert_share * len(rows))
        frames = dagger.collect(loop, self._learner, expert, self.settings.rollout_steps, guided)
        sound = frames["valid"] & (~logged[:, None] | (frames["logged"] >= _LEAST_LOGGED))
        if sound.any() or loop is not self.loops[0]:  # a round must not be empty
            frames["valid"] = sound
        return frames

    def _learner(self, loop: EnvLoop) -> tuple[Array, Record]:
        """The regression head drives. It makes the transformer's mistakes at less cost."""
        model = self.model
        seen = {name: loop.observation[name] for name in model.parts}
        features = encode(model, seen, self._threads)
        accelerations = model.run_stage("regress", features)[1]
        waypoints = coordinates.integrate(accelerations, seen["ego"][:, model.velocity])
        return self._as_actions(waypoints), seen | {"features": features}

    def _swerves(self, ego: Array) -> Array:
        """What a steady random acceleration adds to waypoints. A slow car cannot go sideways."""
        accelerations = self.settings.noise * torch.randn(len(ego), 1, 2).numpy()
        accelerations[:, 0, 1] *= (ego[:, self.model.velocity[0]] / 8).clip(0, 1)
        seconds = np.arange(1, self.model.layout.points + 1)[:, None]
        return np.asarray(accelerations * seconds**2 / 2)

    def _as_actions(self, waypoints: Array) -> Array:
        return np.asarray(waypoints / self.model.action_scale).reshape(len(waypoints), -1)


def _joined(columns: list[Array], masks: list[Array]) -> Array:
    """The rows under the masks, which are [envs, steps]. Images are copied only once."""
    ends = np.cumsum([mask.sum() for mask in masks])
    whole = np.empty((ends[-1], *columns[0].shape[2:]), columns[0].dtype)
    for column, mask, part in zip(columns, masks, np.split(whole, ends[:-1]), strict=True):
        column.reshape(-1, *whole.shape[1:]).take(np.flatnonzero(mask), 0, part, mode="clip")
    return whole
