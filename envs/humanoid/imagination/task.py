"""The humanoid's `Differentiable`: its formulas, fused into one operation for each method."""

from collections.abc import Sequence
from statistics import NormalDist
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from simgym.batched.differentiable import Differentiable, View
from simgym.jit.fused import Fused
from simgym.jit.tracing import detach, is_positive
from simgym.utils.arrays import Array

from ..onboard.rotations import matrix
from ..terminations import Limits
from .conditions import Conditions, context
from .formulas import FORGETTING, SCALES, Formulas, Quantities, chord
from .sensing import reading, sense
from .state import state_columns, turned
from .table import Table

_ACTION_SIZE = 0.25
"""The usual size of an action, by which the model's inputs divide it."""
_TURN, _DRIFT = (0.2, 0.005), (0.15, 0.001)
"""The `SCALES` of the orientation and of the drift."""
_CAPTURE = 0.05
"""The usual error of the capture point, in metres at the G1's size."""
_SAMPLED_FRAMES = 32_768
"""Of a larger library, about this many frames choose the contact spheres and give statistics."""

Described = tuple[SimpleNamespace, Quantities, SimpleNamespace]


class ImaginedTracking(Differentiable):
    """Tracking as formulas, for a policy that reads `parts` of the observation."""

    def __init__(self, env: Any, parts: Sequence[str], device: torch.device) -> None:
        self._env, self._size, self._conditions = env, env.robot.size, Conditions(env, parts)
        physics = self._conditions.torques, env.substeps
        limits = Limits.of(env.settings.terminations, self._size)
        motions = [clip.qpos for clip in env.all_clips]
        stride = -(-sum(map(len, motions)) // _SAMPLED_FRAMES)
        poses = np.vstack([motion[::stride] for motion in motions])
        self._formulas = formulas = Formulas(env.robot, poses, limits, *physics)
        typical = [motion[: _SAMPLED_FRAMES // 8] for motion in motions[::stride]]
        self._table, joints = Table(env, formulas, typical), len(env.robot.joint_names)
        conditions, self._goal = self._conditions, self._table.columns
        self._state = state_columns(joints, conditions.past_readings, bool(conditions.jitter))
        self.change_size, self.moving_size = formulas.change_size, self._state.spans["anchor"].stop
        self.lifetime = env.reel.steps if env.reel else None
        self.first_rehearsing = env.reel.first_env if env.reel else 0
        self._frame, self._ahead = self._state.spans["frame"].start, env.settings.future_frames
        self._means = self._table.means
        self._spreads = {k: self._table.deviations[k] + formulas.usual[k] / 2 for k in SCALES}
        self._noise = np.concatenate([env.layout.noise_scales()[k] for k in ("proprio", "error")])
        self._draws = 3 + int(np.count_nonzero(self._noise))

        state, goal = self._state.size, self._goal.size
        self._view = Fused(self._view_formula, [state], [goal, self._draws])
        self._features = Fused(lambda *rows: [self._inputs(self._describe(*rows))], [state], [goal])
        self._measure = Fused(self._measure_formula, [state], [goal])
        self._advance = Fused(self._advance_formula, [state, joints, self.change_size], [goal, 3])
        self._drive = torch.eye(self._features.sizes[0], device=device)[:joints] / _ACTION_SIZE

    def _describe(self, row: Array, goal_row: Array) -> Described:
        state, goal = self._state.split(row), self._goal.split(goal_row)
        return state, self._formulas.quantities(state, goal.ground), goal

    def _inputs(self, described: Described) -> Array:
        """They begin with the motors' errors at a zero action, to which `_drive` adds the rest."""
        state, own, goal = described
        pull = (goal.aim - state.angles - state.zeros) / (self._env.action_radians * _ACTION_SIZE)
        standard = ((own[name] - self._means[name]) / self._spreads[name] for name in SCALES)
        return np.concatenate([pull, *standard, context(state)])

    def _view_formula(self, row: Array, goal_row: Array, draws: Array) -> list[Any]:
        state, own, goal = described = self._describe(row, goal_row)
        noise = self._noise.astype(object)
        noise[self._noise > 0] *= draws[3:] * state.noises[0]
        proprio, error = sense(self._env.robot, state, goal, draws[:3] * state.noises[1])
        sensed = proprio + noise[: len(proprio)], error + noise[len(proprio) :]
        errors = {k: (own[k] - getattr(goal, k)) / self._formulas.usual[k] for k in SCALES}
        drift = (state.offset - state.anchor) @ matrix(state.quat)[:2] / (_DRIFT[0] * self._size)
        turn = chord(state.quat, goal.quat) / _TURN[0]
        capture = self._formulas.capture_error(*described) / (_CAPTURE * self._size)
        others = turn, drift, capture, goal.bearing, context(state), goal.outlook
        cues = np.concatenate([*errors.values(), *others])
        given = map(detach, (self._inputs(described), cues, errors["velocity"]))
        return [*sensed, *given, *self._formulas.judge(*described)]

    def _measure_formula(self, row: Array, goal_row: Array) -> list[Array]:
        state, own, _ = self._describe(row, goal_row)
        scaled = [own[name] / self._formulas.mattering[name] for name in SCALES]
        scaled += [state.quat / _TURN[1], state.offset / (_DRIFT[1] * self._size)]
        return [np.concatenate(scaled)]

    def _advance_formula(
        self, row: Array, action: Array, change: Array, goal_row: Array, draws: Array
    ) -> list[Array]:
        state, goal = self._state.split(row), self._goal.split(goal_row)
        targets = goal.aim - state.zeros + action * self._env.action_radians
        moved = self._formulas.integrate(state, targets, change, goal)
        is_pushed = is_positive(draws[2] + NormalDist().inv_cdf(self._conditions.push_probability))
        direction = draws[:2] / np.sqrt(draws[:2] @ draws[:2] + 1e-8)
        moved["velocity"][:2] += direction * (is_pushed * state.noises[2])
        new = turned(moved, *np.split(goal.turn, 2)) | _carried(state, goal.turn)
        new |= {"action": action, "frame": state.frame + is_positive(goal.last - state.frame)}
        return [self._state.join(vars(state) | new)]

    def _frames(self, state: Tensor) -> Array:
        return np.asarray(state.detach()[:, self._frame].long().cpu().numpy())

    def _goals(self, state: Tensor) -> Tensor:
        return torch.from_numpy(self._table.rows.take(self._frames(state), 0)).to(state.device)

    def _jitter(self, state: Tensor) -> list[Tensor]:
        found = self._conditions.reference_noise(self._state.split(state.detach().cpu().numpy()))
        return [torch.from_numpy(one).to(state.device) for one in found]

    def read(self, before: Tensor | None) -> Tensor:
        env, frames, now = self._env, self._env.episodes.frame, self._conditions.read()
        self._table.refresh()
        now |= self._table.beside(frames, env.physics.true_qpos(), env.qvel, now["shift"])
        now["past"] = np.tile(reading(SimpleNamespace(**now)), self._conditions.past_readings)
        now |= {"anchor": now["offset"], "action": env.last_action, "frame": frames[:, None]}
        if before is not None:
            earlier, going = self._state.split(before.cpu().numpy()), env.episode_steps[:, None] > 0
            carried = _carried(earlier, self._table.rows[frames - 1, self._goal.spans["turn"]])
            now |= {name: np.where(going, values, now[name]) for name, values in carried.items()}
        return torch.from_numpy(self._state.join(now).astype(np.float32, order="C"))

    def view(self, state: Tensor, random: Generator) -> View:
        goals, spans = self._goals(state), self._goal.spans
        draws = torch.randn(len(state), self._draws, generator=random).to(state.device)
        proprio, error, features, cues, velocity, loss, safety = self._view(state, goals, draws)
        frames, reference = self._frames(state)[:, None], self._env.reference
        ahead = reference.features.take(
            np.minimum(frames + self._ahead, reference.clip_end[frames]), 0
        )
        future = torch.from_numpy(ahead).flatten(1).to(state.device)
        if self._conditions.jitter:
            on_future, on_error, _ = self._jitter(state)
            future, error = future + on_future, error + on_error
        obs = {"proprio": proprio, "reference": future, "error": error}
        final = state[:, self._frame] == goals[:, spans["last"].start]
        labels = {"velocity_error": velocity}
        return View(obs, features, loss.squeeze(1), cues, safety.squeeze(1), final, labels)

    def advance(
        self, state: Tensor, action: Tensor, change: Tensor, random: Generator | None
    ) -> Tensor:
        shape = len(state), 3
        draws = torch.randn(shape, generator=random) if random else torch.zeros(shape)
        goals = self._goals(state)
        if self._conditions.jitter:
            goals[:, self._goal.spans["aim"]] += self._jitter(state)[2]
        return self._advance(state, action, change, goals, draws.to(state.device))[0]

    def measure(self, state: Tensor) -> Tensor:
        return self._measure(state, self._goals(state))[0]

    def features(self, state: Tensor) -> Tensor:
        return self._features(state, self._goals(state))[0]

    def model_inputs(self, features: Tensor, action: Tensor) -> Tensor:
        # Under a policy, actions and states go together, so the model's slopes by either are biased
        # and the policy drifts along them. Those of `Mechanics` are not, and they are enough.
        return torch.addmm(features.detach(), action.detach(), self._drive)


def _carried(state: SimpleNamespace, turn: Array) -> Quantities:
    """Return the columns of the next state that only remember this one. `turn` [..., 2] takes
    this state's level frame to the next one's."""
    now, by = reading(state), np.split(turn, 2, -1)
    past = np.concatenate([now, state.past], -1)[..., : state.past.shape[-1]]
    for start in range(0, past.shape[-1], now.shape[-1]):
        quat = past[..., start : start + 4]
        quat[:] = turned({"quat": quat}, *by)["quat"]
    anchor = state.anchor + FORGETTING * (state.offset - state.anchor)
    return {"past": past, "anchor": turned({"offset": anchor}, *by)["offset"]}
