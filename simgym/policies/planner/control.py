"""From observations to answers and actions. Nothing here imports torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from simgym.errors import UserError, unknown
from simgym.policies.base import ChunkedPolicy, RunStage, checked_part
from simgym.policies.planner import coordinates
from simgym.utils.arrays import NO_ROWS, Array, Observation

from .answer import BEHAVIOUR, BEHAVIOURS, Layout
from .bridge import STEPS, Bridge
from .decoders import DECODERS, DecodingState
from .settings import Decoding, PlannerSettings

_CREEP = 1.0
"""The metres in two seconds under which the car is held still. A plan is too coarse to tell a stop
from rolling on at 0.2 m/s, which ends in the car ahead or over the line."""


class Plans(NamedTuple):
    """A batch's answers. Waypoints are a second apart, in the car's frame."""

    tokens: Array
    """[batch, length]. With several rollouts, the trajectory is the first one's."""
    samples: Array
    """[batch, rollouts, points, 2], in metres."""
    waypoints: Array
    """Their mean."""
    counts: dict[str, int]
    """The batch's `passes`, `checked_tokens` and `accepted_tokens`."""


def parts_read(settings: PlannerSettings, route: bool) -> dict[str, type]:
    """Return the type of each part of the observation that the planner reads."""
    vectors: dict[str, type] = dict.fromkeys(
        ("command", "ego", *("route", "delay") * route), np.float32
    )
    return vectors | ({"image": np.uint8} if settings.vision or settings.backbone else {})


class Controller(ChunkedPolicy):
    """`run` runs a stage of the networks on arrays. Nothing is kept from plan to plan."""

    execute = 1

    def __init__(
        self, run: RunStage, label_spec: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> None:
        self._run, self.layout = run, Layout(label_spec)
        self._settings = PlannerSettings.parse(settings, "policy.")
        self.parts = parts_read(self._settings, self.layout.has_route)
        self.prompted = ["image"] * bool(self._settings.backbone)
        """The parts that the transformer reads by itself."""
        about = label_spec["trajectory"]
        self.velocity: list[int] = about["velocity"]
        """Where in `ego` it is."""
        self.action_scale = np.array(about["action_scale"])
        self._bridge = Bridge(self.layout.points, about["control_dt"])
        self._random = np.random.default_rng(0)
        self._asked: Array = NO_ROWS
        self._counts: dict[str, int] = {}
        self._forced(self._settings)

    def decoding(self, **changes: Any) -> Decoding:
        """Return the policy's settings, with those of `changes` that are not `None`."""
        if not (changes := {key: value for key, value in changes.items() if value is not None}):
            return self._settings
        return Decoding.parse(self._settings.model_dump(include={*Decoding.model_fields}) | changes)

    def plan(self, obs: Observation, **changes: Any) -> list[dict[str, Any]]:
        """Return each row's answer as a dict. `changes` are settings of `Decoding`."""
        plans = self.write(obs, self.decoding(**changes))
        return list(map(self.layout.parse, plans.tokens, plans.waypoints))

    def write(self, obs: Observation, how: Decoding) -> Plans:
        """Encode a batch of observations, and decode their answers."""
        seen = {name: checked_part(obs[name], name, kind) for name, kind in self.parts.items()}
        with self.stage("encode"):
            (features,) = self._run("encode", *seen.values())
        with self.stage("decode"):
            return self.decode(features, seen, how)

    def decode(self, features: Array, obs: Mapping[str, Array], how: Decoding) -> Plans:
        """Write the answers for the `features` [batch, hidden] of `obs`."""
        layout, batch, velocity = self.layout, len(features), obs["ego"][:, self.velocity]
        forced = self._forced(how)
        if how.decoder == "regression":
            if forced:
                raise UserError("The regression head takes no behaviour. Use another decoder.")
            if how.rollouts > 1:
                raise UserError("The regression head cannot sample. Use rollouts=1 with it.")
            tokens, accelerations = self._run("regress", features)
            waypoints = coordinates.integrate(accelerations, velocity)
            return Plans(tokens, waypoints[:, None], waypoints, {"passes": 0})
        context, cache = self._run("brief", features, *(obs[name] for name in self.prompted))
        state = DecodingState(self._run, layout, context, cache, forced)
        decoder = DECODERS[how.decoder]
        if how.rollouts == 1:
            decoder(state, layout.blocks, how)
        else:
            decoder(state, layout.blocks[:-1], how)
            state = state.fork(how.rollouts, how.temperature, self._random)
            decoder(state, layout.blocks[-1:], how)
        tokens = state.tokens.reshape(batch, how.rollouts, -1)
        samples = layout.waypoints(tokens, velocity[:, None])
        counts = {
            "passes": int(state.passes.reshape(batch, -1).max(1).sum()),
            "checked_tokens": state.checked,
            "accepted_tokens": state.accepted,
        }
        return Plans(tokens[:, 0], samples, samples.mean(1), counts)

    def _forced(self, how: Decoding) -> dict[int, int]:
        """The choice that each place is made to hold."""
        forced, layout = {}, self.layout
        for key, names, place in zip(
            BEHAVIOURS, layout.behaviours, layout.slots[BEHAVIOUR], strict=True
        ):
            if (name := getattr(how, key)) is not None:
                if name not in names:
                    raise unknown(f"{key} behaviour", name, names)
                forced[place] = names.index(name)
        return forced

    def on_arrival(self, waypoints: Array, obs: Mapping[str, Array]) -> tuple[Array, Array]:
        """Return plans and velocities as seen from where the cars should be when the actions reach
        them. One that would only creep becomes a full stop."""
        velocity = obs["ego"][:, self.velocity]
        if self.layout.has_route:
            waypoints = waypoints * (np.hypot(*waypoints[:, 1].T) >= _CREEP)[:, None, None]
        if "delay" in obs and obs["delay"][:, 1].any():
            return self._bridge.later(waypoints, velocity, obs["delay"][:, 1])
        return waypoints, velocity

    def decide_for(self, asking: Array, obs: Observation, time: Array) -> Array:
        chunks = np.zeros((len(time), STEPS, self.action_scale.size), np.float32)
        self._asked, self._counts = np.flatnonzero(asking), {}
        if len(self._asked):
            seen = {name: np.asarray(obs[name])[self._asked] for name in self.parts}
            self._plans = self.write(seen, self._settings)
            self._counts = self._plans.counts
            metres = self._bridge.chunk(*self.on_arrival(self._plans.waypoints, seen))
            chunks[self._asked] = (metres / self.action_scale).reshape(len(metres), STEPS, -1)
        return chunks.clip(-1, 1)

    def join(self, taken: Array, chunk: Array) -> Array:
        return self.join_after(chunk[0], 0.0, taken, chunk)

    def join_after(self, ending: Array, share: float, taken: Array, chunk: Array) -> Array:
        ending, taken, chunk = (
            a.reshape(-1, *self.action_scale.shape) * self.action_scale
            for a in (ending, taken, chunk)
        )
        actions = self._bridge.join(taken, chunk[0], ending[0], share) / self.action_scale
        return np.asarray(actions.reshape(STEPS, -1).clip(-1, 1), np.float32)

    def counts(self) -> dict[str, int]:
        return self._counts

    def overlay(self, row: int) -> dict[str, Any]:
        """Return the last decision's "answer", and its "samples" of the trajectory."""
        if row not in self._asked:
            return {}
        tokens, samples, waypoints = (part[self._asked == row][0] for part in self._plans[:3])
        return {"answer": self.layout.parse(tokens, waypoints), "samples": samples}
