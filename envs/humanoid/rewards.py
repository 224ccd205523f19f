"""The built-in reward terms: their settings, and a kernel for each one's squared error."""

import math
from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveFloat, field_validator

from simgym.jit import kernel
from simgym.jit.spatial import difference, dot, quat, squared_distance, vec
from simgym.terms.settings import Reward, Rewards
from simgym.utils.arrays import Array

from .sim.heading import to_frame
from .sim.state import RobotArrays
from .sim.tracking import TRAVEL_METRES, TRAVEL_SHARE, Errors, Frame, foot_in_heading_frame

SIZED_REWARDS = ("links", "feet", "velocity", "position")
"""The terms whose errors grow with the robot. Retargeting keeps durations, so speeds do too."""


class TrackingReward(Reward):
    """A reward of `weight * exp(-(error / scale)^2)`."""

    scale: PositiveFloat | None
    """The error, in the term's own unit, at which the reward has fallen to 37% of its weight. Null
    stands for the default, which in metres or m/s grows with the robot's size."""


class HumanoidRewards(Rewards):
    """The humanoid's reward terms. With their default weights, they reach 1 a step together."""

    links: TrackingReward | None = TrackingReward(weight=0.25, scale=0.06)
    """Tracks the links' positions in the pelvis frame, by their RMS error in metres."""
    feet: TrackingReward | None = TrackingReward(weight=0.2, scale=0.1)
    """Tracks the ankles' height, and their place under the pelvis in the heading frame, by their
    RMS error in metres."""
    joints: TrackingReward | None = TrackingReward(weight=0.1, scale=0.25)
    """Tracks the joints' angles, by their RMS error in radians."""
    orientation: TrackingReward | None = TrackingReward(weight=0.15, scale=0.3)
    """Tracks the pelvis's orientation in the world, heading included, in radians."""
    velocity: TrackingReward | None = TrackingReward(weight=0.2, scale=0.6)
    """Tracks the pelvis's linear velocity, each in its own heading frame, in m/s."""
    spin: TrackingReward | None = TrackingReward(weight=0.05, scale=2.5)
    """Tracks the pelvis's angular velocity in its own frame, in rad/s."""
    position: TrackingReward | None = TrackingReward(weight=0.05, scale=0.3)
    """Tracks the pelvis's position in the world, in metres."""
    travel: TrackingReward | None = TrackingReward(weight=0.0, scale=0.5)
    """Tracks the last two seconds' travel, by its error as a share of the default limit of the
    termination `travel`. Unlike `position`, it still guides a robot that drifted earlier."""
    action_rate: Reward | None = Reward(weight=0.5)
    """Subtracts its weight times the mean squared change of the action."""

    @field_validator("action_rate")
    @classmethod
    def _stay_a_penalty(cls, term: Reward | None) -> Reward | None:
        if term and term.weight < 0:
            raise ValueError("this penalty is already subtracted, so give a weight of 0 or more")
        return term


class SquaredErrors(NamedTuple):
    """The squared error of each tracking term, under its name in `HumanoidRewards`."""

    links: float
    feet: float
    joints: float
    orientation: float
    velocity: float
    spin: float
    position: float
    travel: float


REWARD_TERMS = (*SquaredErrors._fields, "action_rate")


class RewardTable(NamedTuple):
    """The settings as kernels read them. Each array has a value for each of `REWARD_TERMS`."""

    weight: Array
    scale: Array

    @classmethod
    def of(cls, rewards: HumanoidRewards, size: float) -> Self:
        """Tabulate `rewards` for a robot of `size`. A term that was removed has no weight."""

        def scale(name: str) -> float:
            if given := getattr(getattr(rewards, name), "scale", 1.0):
                return float(given)
            default = HumanoidRewards.model_fields[name].default.scale
            return float(default * (size if name in SIZED_REWARDS else 1))

        terms = [getattr(rewards, name) for name in REWARD_TERMS]
        weight = np.array([term.weight if term else 0.0 for term in terms])
        return cls(weight, np.array([scale(name) for name in REWARD_TERMS]))


@kernel
def _link_positions_in_pelvis_frame(own: Frame, goal: Frame) -> float:
    total = 0.0
    for link in range(len(own.links)):
        total += squared_distance(vec(own.links[link], 0), vec(goal.links[link], 0))
    return total / len(own.links)


@kernel
def _foot_positions_in_heading_frame(own: Frame, goal: Frame, feet: Array) -> float:
    total = 0.0
    for foot in feet:
        here = foot_in_heading_frame(own.qpos, own.heading, vec(own.links[foot], 0))
        there = foot_in_heading_frame(goal.qpos, goal.heading, vec(goal.links[foot], 0))
        total += squared_distance(here, there)
    return total / len(feet)


@kernel
def _root_orientation_in_world(own: Frame, goal: Frame) -> float:
    rotation = difference(quat(own.qpos, 3), quat(goal.qpos, 3))
    return dot(rotation, rotation)


@kernel
def _root_linear_velocity_in_heading_frame(own: Frame, goal: Frame) -> float:
    wanted = to_frame(goal.heading, vec(goal.qvel, 0))
    return squared_distance(to_frame(own.heading, vec(own.qvel, 0)), wanted)


@kernel
def _root_angular_velocity_in_pelvis_frame(own: Frame, goal: Frame) -> float:
    return squared_distance(vec(own.qvel, 3), vec(goal.qvel, 3))


@kernel
def _root_position_in_world(own: Frame, goal: Frame) -> float:
    return squared_distance(vec(own.qpos, 0), vec(goal.qpos, 0))


@kernel
def _mean_squared_difference(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(len(first)):
        total += (first[j] - second[j]) ** 2
    return total / len(first)


@kernel
def squared_errors(own: Frame, goal: Frame, robot: RobotArrays, errors: Errors) -> SquaredErrors:
    """Measure every tracking term."""
    travel_limit = TRAVEL_METRES * robot.size + TRAVEL_SHARE * errors.distance
    return SquaredErrors(
        links=_link_positions_in_pelvis_frame(own, goal),
        feet=_foot_positions_in_heading_frame(own, goal, robot.feet),
        joints=_mean_squared_difference(own.qpos[7:], goal.qpos[7:]),
        orientation=_root_orientation_in_world(own, goal),
        velocity=_root_linear_velocity_in_heading_frame(own, goal),
        spin=_root_angular_velocity_in_pelvis_frame(own, goal),
        position=_root_position_in_world(own, goal),
        travel=(errors.travel / travel_limit) ** 2,
    )


@kernel
def weigh_terms(
    table: RewardTable, squared: SquaredErrors, action: Array, last_action: Array, terms: Array
) -> float:
    """Fill `terms` with the weighted value of each of `REWARD_TERMS`, and return their sum."""
    total: float = -table.weight[-1] * _mean_squared_difference(action, last_action)
    terms[-1] = total
    for i in range(len(squared)):
        terms[i] = table.weight[i] * math.exp(-squared[i] / table.scale[i] ** 2)
        total += terms[i]
    return total
