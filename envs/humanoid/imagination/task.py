"""The humanoid's `Differentiable`: its formulas, fused, and the table of its reference."""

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

from ..model.ground import heights_under
from ..model.kinematics import local_poses, to_world
from ..onboard.rotations import (
    LEANING,
    between,
    heading_frame,
    matrix,
    rotate,
    tilt_kept,
)
from ..sim.control import LEAD_FRAMES
from ..sim.state import TRAVEL_FRAMES
from ..terminations import Limits
from .body import Masses, momentum, move
from .conditions import Conditions
from .formulas import FORGETTING, SCALES, Formulas, Quantities, chord
from .sensing import reading, sense
from .state import Columns, half_angle, state_columns, turned, yaws

_CRITIC_AHEAD = 14
"""The critic sees the reference now, and this many frames ahead."""


def _floats(values: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


class ImaginedTracking(Differentiable):
    """Tracking as formulas, for a policy that reads `parts` of the observation."""

    def __init__(self, env: Any, parts: Sequence[str], device: torch.device) -> None:
        self._env, self._robot, self._conditions = env, env.robot, Conditions(env, parts)
        joints, limits = (
            len(env.robot.joint_names),
            Limits.of(env.settings.terminations, env.robot.size),
        )
        self._formulas = formulas = Formulas(
            env.robot, env.reference.qpos, limits, self._conditions.torques, env.substeps
        )
        self._state, self.change_size = (
            state_columns(joints, self._conditions.past_readings),
            formulas.change_size,
        )
        self.moving_size = self._state.spans["anchor"].stop
        self._frame = self._state.spans["frame"].start
        self._centre = Fused(self._centre_of_mass, [], [7 + joints, 6 + joints, 3])
        columns = self._tabulate()
        self._goal = Columns({name: values.shape[1] for name, values in columns.items()})
        self._table = _floats(self._goal.join(columns)).to(device)
        self._means = {name: columns[name].mean(0) for name in SCALES}
        self._spreads = {k: columns[k].std(0) + formulas.usual[k] / 2 for k in SCALES}
        scales = env.layout.noise_scales()
        self._noise_scales = np.concatenate([scales["proprio"], scales["error"]])

        state, goal = self._state.size, self._goal.size
        self._view = Fused(
            self._view_formula, [state], [goal, 3 + np.count_nonzero(self._noise_scales)]
        )
        self._features = Fused(
            lambda *rows: [self._model_features(*self._describe(*rows))], [state], [goal]
        )
        self._measure = Fused(self._measure_formula, [state], [goal])
        self._advance = Fused(self._advance_formula, [state, joints, self.change_size], [goal, 3])
        self._drive = 4 * torch.eye(self._features.sizes[0], device=device)[:joints]

    def _centre_of_mass(self, qpos: Array, qvel: Array, shift: Array) -> tuple[Array, Array]:
        centre, flow, _ = momentum(
            Masses.of(self._robot, shift), move(self._robot, qpos[7:], qvel[3:6], qvel[6:])
        )
        return qpos[:3] + matrix(qpos[3:7]) @ centre, qvel[:3] + matrix(qpos[3:7]) @ flow

    def _motion(self, qpos: Array, qvel: Array, shift: Array) -> Quantities:
        """Return the columns of a state that a pose and its velocity decide, and the centre of
        mass in the world."""
        centre, velocity = np.hsplit(
            self._centre.forward(np.hstack([qpos, qvel, shift], dtype=np.float32)), 2
        )
        joints = {
            "quat": qpos[:, 3:7],
            "angles": qpos[:, 7:],
            "spin": qvel[:, 3:6],
            "speeds": qvel[:, 6:],
        }
        return joints | {
            "height": centre[:, 2:],
            "velocity": velocity,
            "offset": centre[:, :2],
            "shift": shift,
        }

    def _tabulate(self) -> Quantities:
        """Return the columns [frames, size] of the reference's table by name."""
        env, formulas = self._env, self._formulas
        reference, unshifted = env.reference, np.zeros((len(env.reference.qpos), 3))
        world = self._motion(reference.qpos, reference.qvel, unshifted)
        self._centres, self._yaws = world["offset"], yaws(world["quat"])
        motion = turned(world, *half_angle(-self._yaws))
        self._quats = motion["quat"] = (
            motion["quat"]
            * np.r_[
                1, np.sign(np.sum(motion["quat"][1:] * motion["quat"][:-1], axis=1) + 1e-9)
            ].cumprod()[:, None]
        )
        poses = local_poses(self._robot.tree, reference.qpos, reference.qpos[:, :7])
        points = to_world(poses[:, formulas.links], formulas.spheres[:, :3])
        ground = np.empty(points.shape[:2])
        heights_under(env.state.ground, points.reshape(-1, 3), ground.reshape(-1))
        given = Columns({name: values.shape[1] for name, values in motion.items()})
        names: list[str] = []

        def describe(row: Array, under: Array) -> list[Array]:
            names.extend(found := formulas.quantities(given.split(row), under))
            return list(found.values())

        described = Fused(describe, [], [given.size, ground.shape[1]])
        found = described(_floats(given.join(motion)), _floats(ground))

        def at(frames: int) -> Array:
            rows = np.arange(len(reference.qpos)) + frames
            return np.asarray(rows.clip(reference.clip_start, reference.clip_end))

        quat, centre, ankles = motion["quat"], self._centres, reference.ankles
        now = reference.features
        outlook = np.hstack([now, now[at(_CRITIC_AHEAD)] - now])
        return {name: values.numpy() for name, values in zip(names, found, strict=True)} | {
            "quat": quat,
            "ground": ground,
            "aim": reference.qpos[at(LEAD_FRAMES), 7:],
            "move": turned({"offset": centre[at(1)] - centre}, *half_angle(-self._yaws))["offset"],
            "turn": np.hstack(half_angle(self._yaws - self._yaws[at(1)])),
            "distance": np.linalg.norm(centre - centre[at(-TRAVEL_FRAMES)], axis=1, keepdims=True),
            "last": reference.clip_end[:, None],
            "tilt_kept": tilt_kept(quat, LEANING),
            "heading": heading_frame(quat),
            "ankles": ankles.reshape(-1, 6),
            "stride": rotate(between(heading_frame(quat), quat), ankles[:, 0] - ankles[:, 1]),
            "outlook": (outlook - outlook.mean(0)) / (outlook.std(0) + 0.05),
            "reference": np.hstack([now[at(frames)] for frames in env.settings.future_frames]),
        }

    def _describe(
        self, row: Array, goal_row: Array
    ) -> tuple[SimpleNamespace, Quantities, SimpleNamespace]:
        state, goal = self._state.split(row), self._goal.split(goal_row)
        return state, self._formulas.quantities(state, goal.ground), goal

    def _model_features(
        self, state: SimpleNamespace, own: Quantities, goal: SimpleNamespace
    ) -> Array:
        """They begin with the motors' errors at a zero action, to which `_drive` adds the rest."""
        pull = 4 * (goal.aim - state.angles - state.zeros) / self._env.action_radians
        standard = ((own[name] - self._means[name]) / self._spreads[name] for name in SCALES)
        return np.concatenate([pull, *standard, 3 * (state.scales - 1), 20 * state.shift])

    def _view_formula(self, row: Array, goal_row: Array, draws: Array) -> list[Any]:
        state, own, goal = described = self._describe(row, goal_row)
        sensed, noise = (
            sense(self._robot, state, goal, draws[:3] * state.noises[1]),
            self._noise_scales.astype(object),
        )
        noise[self._noise_scales > 0] *= draws[3:] * state.noises[0]
        proprio, error = np.split(
            np.concatenate(list(sensed.values())) + noise, [len(sensed["proprio"])]
        )
        errors = [(own[k] - getattr(goal, k)) / self._formulas.usual[k] for k in SCALES]
        drift = (state.offset - state.anchor) @ matrix(state.quat)[:2] / (0.15 * self._robot.size)
        cues = np.concatenate(
            [
                *errors,
                chord(state.quat, goal.quat) / 0.2,
                drift,
                3 * (state.scales - 1),
                20 * state.shift,
                goal.outlook,
            ]
        )
        return [
            proprio,
            error,
            self._model_features(*described),
            detach(cues),
            detach(errors[list(SCALES).index("velocity")]),
            *self._formulas.judge(*described),
        ]

    def _measure_formula(self, row: Array, goal_row: Array) -> list[Array]:
        state, own, _ = self._describe(row, goal_row)
        scaled = [own[name] / self._formulas.mattering[name] for name in SCALES]
        return [
            np.concatenate([*scaled, state.quat / 0.005, state.offset / (0.001 * self._robot.size)])
        ]

    def _carried(self, state: SimpleNamespace, turn: Sequence[Array]) -> Quantities:
        """Return the columns of the next state that only remember this one."""
        now = reading(state)
        past = np.concatenate([now, state.past], -1)[..., : state.past.shape[-1]]
        for start in range(0, past.shape[-1], now.shape[-1]):
            past[..., start : start + 4] = turned({"quat": past[..., start : start + 4]}, *turn)[
                "quat"
            ]
        anchor = state.anchor + FORGETTING * (state.offset - state.anchor)
        return {"past": past, "anchor": turned({"offset": anchor}, *turn)["offset"]}

    def _advance_formula(
        self, row: Array, action: Array, change: Array, goal_row: Array, draws: Array
    ) -> list[Array]:
        state, goal = self._state.split(row), self._goal.split(goal_row)
        moved = self._formulas.integrate(
            state, goal.aim - state.zeros + action * self._env.action_radians, change, goal
        )
        rare = NormalDist().inv_cdf(1 - self._conditions.push_probability)
        direction = draws[:2] / np.sqrt(draws[:2] @ draws[:2] + 1e-8)
        moved["velocity"][:2] += direction * (is_positive(draws[2] - rare) * state.noises[2])
        turn = np.split(goal.turn, 2)
        counted = {"action": action, "frame": state.frame + is_positive(goal.last - state.frame)}
        return [
            self._state.join(
                vars(state) | self._carried(state, turn) | turned(moved, *turn) | counted
            )
        ]

    def _goals(self, state: Tensor) -> Tensor:
        return self._table.index_select(0, state.detach()[:, self._frame].long())

    def read(self, before: Tensor | None) -> Tensor:
        env, frames = self._env, self._env.episodes.frame
        now = self._conditions.read()
        now |= self._motion(env.physics.true_qpos(), env.qvel, now["shift"])
        now = turned(
            now | {"offset": now["offset"] - self._centres[frames]},
            *half_angle(-self._yaws[frames]),
        )
        now["quat"] *= np.copysign(
            1, np.sum(now["quat"] * self._quats[frames], axis=1, keepdims=True)
        )
        past = np.tile(reading(SimpleNamespace(**now)), self._conditions.past_readings)
        now |= {"anchor": now["offset"], "past": past}
        if before is not None:
            carried, going = (
                self._carried(
                    self._state.split(before.cpu().numpy()),
                    half_angle(self._yaws[frames - 1] - self._yaws[frames]),
                ),
                env.episode_steps[:, None] > 0,
            )
            now |= {name: np.where(going, values, now[name]) for name, values in carried.items()}
        return _floats(
            self._state.join(now | {"action": env.last_action, "frame": frames[:, None]})
        )

    def view(self, state: Tensor, random: Generator) -> View:
        goals, spans = self._goals(state), self._goal.spans
        draws = torch.randn(len(state), 3 + np.count_nonzero(self._noise_scales), generator=random)
        proprio, error, features, cues, velocity, loss, safety = self._view(
            state, goals, draws.to(state.device)
        )
        observation = {
            "proprio": proprio,
            "reference": goals[:, spans["reference"]],
            "error": error,
        }
        final = state[:, self._frame] == goals[:, spans["last"].start]
        return View(
            observation,
            features,
            loss.squeeze(1),
            cues,
            safety.squeeze(1),
            final,
            {"velocity_error": velocity},
        )

    def advance(
        self, state: Tensor, action: Tensor, change: Tensor, random: Generator | None
    ) -> Tensor:
        draws = (
            torch.randn(len(state), 3, generator=random) if random else torch.zeros(len(state), 3)
        )
        return self._advance(state, action, change, self._goals(state), draws.to(state.device))[0]

    def measure(self, state: Tensor) -> Tensor:
        return self._measure(state, self._goals(state))[0]

    def features(self, state: Tensor) -> Tensor:
        return self._features(state, self._goals(state))[0]

    def model_inputs(self, features: Tensor, action: Tensor) -> Tensor:
        return torch.addmm(features, action, self._drive)
