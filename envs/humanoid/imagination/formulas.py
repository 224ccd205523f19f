"""What follows from one state: the model's features, the loss, and the next state.

They are traced once, on object arrays. `goal` is the state's row of the reference's table.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from simgym.jit.tracing import bounded, is_positive, largest
from simgym.utils.arrays import Array

from ..model.robot import Robot
from ..motions.clip import FPS
from ..onboard.rotations import inverse, matrix, multiply, normalised
from ..safety import PENDULUM_SECONDS
from ..sim.state import TRAVEL_FRAMES
from ..terminations import Limits
from .body import Masses, contact_spheres, momentum, move
from .crowding import crowding
from .mechanics import Load, Mechanics

Quantities = dict[str, Array]

SCALES = {
    # What the robot is compared by: the size of a usual error, and of one that matters in a step of
    # the model. Lengths are metres at the G1's size, and vectors are in the pelvis frame.
    "up": (0.15, 0.005),
    "spin": (1.0, 0.1),
    "angles": (0.2, 0.02),
    "speeds": (2.5, 1.0),
    "height": (0.05, 0.002),
    "velocity": (0.2, 0.003),
    "centre": (0.03, 0.005),
    "pelvis_velocity": (0.3, 0.02),
    "momentum": (0.05, 0.002),
    "supports": (0.08, 0.01),
    "support_velocities": (0.7, 0.2),
    "clearances": (0.05, 0.005),
    "rising": (0.5, 0.2),
    "touch": (0.5, 1.0),
    "landing": (0.5, 1.0),
}
_LENGTHS = {"height", "velocity", "centre", "pelvis_velocity", "supports", "support_velocities"}
_LENGTHS |= {"clearances", "rising", "momentum"}
_TOUCH_METRES = 0.008
FORGETTING = 1 / TRAVEL_FRAMES
"""The share of its drift that a robot is forgiven at each step, as the rule `travel` does."""
_CHANGES = {"velocity": 0.1, "spin": 0.7, "speeds": 1.5}
"""The usual change in a step, in m/s and rad/s, in which the model gives its corrections."""
_FASTEST = (12, 20, 45)
"""The bounds of the same three."""
_MEAN_SHARE = 0.3
"""The usual correction to a velocity's mean over a step, as a share of its change."""
_LOSS_WEIGHT = 0.2
"""A low weight leaves most of the return to not failing."""
_SOFTNESS = 0.1
"""The share of a rule's limit over which failure sets in."""


def chord(own: Array, goal: Array) -> Array:
    """Return the rotation from `own` to `goal` in the first's frame, as `spatial.difference`."""
    rotation = multiply(inverse(own), goal)
    return np.asarray(rotation[1:] * (4 * is_positive(rotation[0]) - 2))


def _touching(clearances: Array) -> Array:
    return np.asarray(0.5 - 0.5 * clearances / np.sqrt(clearances**2 + _TOUCH_METRES**2))


class Formulas:
    """The formulas of one robot on its clips, whose poses are `qpos` [frames, nq]."""

    def __init__(
        self, robot: Robot, qpos: Array, limits: Limits, torques: Array, substeps: int
    ) -> None:
        self.robot, self.limits = robot, limits
        self.links, self.spheres = contact_spheres(robot, qpos)
        self.mechanics = Mechanics(robot, self.links, self.spheres, torques, substeps)
        points = robot.sole_points.shape[1]
        # Three points of a sole say all about it, and one of another link says enough.
        others = 2 * points + np.unique(self.links[2 * points :], return_index=True)[1]
        soles = np.add.outer([0, points], [0, points - 2, points - 1])
        self._supports = np.r_[soles.ravel(), others]
        lengths = {name: robot.size if name in _LENGTHS else 1.0 for name in SCALES}
        self.usual, self.mattering = (
            {name: scales[column] * lengths[name] for name, scales in SCALES.items()}
            for column in range(2)
        )
        joints = len(robot.joint_names)
        self._changes = np.repeat(list(_CHANGES.values()), [3, 3, joints])
        self.change_size = 2 * len(self._changes)

    def quantities(self, state: SimpleNamespace, ground: Any) -> Quantities:
        """Return those of `SCALES`, the links' places and heights, and how far the pelvis overhangs
        the centre of mass. `ground` is its height under each contact sphere."""
        moving, rotation = (
            move(self.robot, state.angles, state.spin, state.speeds),
            matrix(state.quat),
        )
        centre, flow, turning = momentum(Masses.of(self.robot, state.shift), moving)
        up, velocity = rotation[2], state.velocity @ rotation
        pelvis_height, pelvis_velocity = state.height - up @ centre, velocity - flow
        points = [
            moving.point(link, one[:3]) for link, one in zip(self.links, self.spheres, strict=True)
        ]
        places, velocities = (np.array(column) for column in zip(*points, strict=True))
        clearances = places @ up + pelvis_height - self.spheres[:, 3] - ground
        rising = (velocities + pelvis_velocity) @ up
        return {
            **{"up": up, "spin": state.spin, "angles": state.angles, "speeds": state.speeds},
            **{"height": state.height, "velocity": velocity, "centre": centre},
            "pelvis_velocity": pelvis_velocity,
            "momentum": turning,
            "supports": (places[self._supports] - centre).ravel(),
            "support_velocities": (velocities[self._supports] + pelvis_velocity).ravel(),
            "clearances": clearances,
            "rising": rising,
            "touch": _touching(clearances),
            "landing": _touching(clearances + rising / FPS),
            "overhang": -rotation[:2] @ centre,
            "links": moving.places.ravel(),
            "link_heights": moving.places @ up + pelvis_height,
        }

    def capture_error(
        self, state: SimpleNamespace, own: Quantities, goal: SimpleNamespace
    ) -> Array:
        """Return how far [2] the capture point is from a balanced one, each taken from its feet."""

        def beyond_feet(quat: Array, velocity: Array, supports: Array) -> Array:
            stance = goal.bearing @ supports[:18].reshape(2, 3, 3).mean(1)
            seconds = PENDULUM_SECONDS * self.robot.size**0.5
            return np.asarray(matrix(quat)[:2] @ (seconds * velocity - stance))

        wanted = beyond_feet(goal.quat, goal.velocity, goal.supports) + goal.lean
        return np.asarray(beyond_feet(state.quat, own["velocity"], own["supports"]) - wanted)

    def judge(
        self, state: SimpleNamespace, own: Quantities, goal: SimpleNamespace
    ) -> tuple[Any, Any]:
        """Return the loss, and the log-odds that the rules of `terminations` let the episode go
        on."""

        def squares(name: str) -> Array:
            return np.asarray((own[name] - getattr(goal, name)) ** 2)

        size, limits, turn = self.robot.size, self.limits, chord(state.quat, goal.quat)
        local, worst = 3 * squares("links").mean(), largest(squares("link_heights"))
        drift = ((state.offset - state.anchor + own["overhang"] - goal.overhang) ** 2).sum()
        capture, on_one_leg = self.capture_error(state, own, goal), np.diff(goal.bearing)[0] ** 2
        moving = move(self.robot, state.angles, state.spin, state.speeds)
        terms = (  # The weight, the error from which the cost grows linearly, and the square.
            (0.15, 0.06 * size, local),
            (0.05, 0.08 * size, 3 * squares("supports").mean()),
            (0.1, 0.05 * size, squares("clearances").mean()),
            (0.15, 0.06 * size, worst),
            (0.3 + 0.5 * on_one_leg, 0.05 * size, capture @ capture),
            (0.3, 0.02 * size, crowding(self.robot, moving)),
            (0.1, 0.25, squares("angles").mean()),
            (0.15, 0.2, turn @ turn),
            (0.05, 2.5, squares("spin").sum()),
            (0.15, 0.2 * size, squares("velocity").sum()),
            (0.15, 0.1 * size, drift),
        )
        loss = sum(weight * (np.sqrt(1 + square / unit**2) - 1) for weight, unit, square in terms)
        # The model's errors add up in the drift, so its limit is tighter than the rule's.
        travel = 0.8 * limits.travel + 0.4 * limits.travel_share * goal.distance[0]
        shares = [
            worst / limits.height**2,
            local / (1.13 * limits.pose) ** 2,  # A root mean square exceeds the mean by about this.
            (turn @ own["up"]) ** 2 / limits.heading**2,
            drift / travel**2,
        ]
        return _LOSS_WEIGHT * loss, (1 - np.sqrt(largest(shares) + 1e-6)) / _SOFTNESS

    def integrate(
        self, state: SimpleNamespace, targets: Array, change: Array, goal: SimpleNamespace
    ) -> Quantities:
        """Return what moves in a step. `change` corrects the velocities' changes that `Mechanics`
        gives for the motors' `targets`, and then their means over the step."""
        own, rotation = self.quantities(state, goal.ground), matrix(state.quat)
        load = Load(own["up"], own["pelvis_velocity"], own["clearances"], targets, state.scales[0])
        moving = move(self.robot, state.angles, state.spin, state.speeds)
        masses = Masses.of(self.robot, state.shift)
        corrections, departures = change.reshape(2, -1) * self._changes
        changes = (
            self.mechanics.step(moving, masses, state.angles, state.speeds, load) + corrections
        )
        # A robot that has fallen through the floor must stay finite until its rollout ends.
        before = np.concatenate([own["velocity"], state.spin, state.speeds])
        changes = bounded(before + changes, np.repeat(_FASTEST, [3, 3, len(state.speeds)])) - before
        means = self.mechanics.mean_share * changes + _MEAN_SHARE * departures
        shift = (state.velocity + rotation @ means[:3]) / FPS
        half_turn = (state.spin + means[3:6]) / (2 * FPS)
        return {
            "quat": normalised(multiply(state.quat, np.array([1, *half_turn]))),
            "angles": state.angles + (state.speeds + means[6:]) / FPS,
            "spin": state.spin + changes[3:6],
            "speeds": state.speeds + changes[6:],
            "offset": state.offset + shift[:2] - goal.move,
            "height": state.height + shift[2],
            "velocity": state.velocity + rotation @ changes[:3],
        }
