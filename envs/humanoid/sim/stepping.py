"""The kernels that run a whole batch of episodes around the physics.

A numpy call on a few hundred envs costs more in overhead than in work, and the env should cost
little more than its physics. So each phase of a step is one call.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.envs.humanoid.settings import Rewards, Term
from simgym.jit import kernel
from simgym.utils.arrays import Array

from .episodes import METRICS, NO_FAILURE, Body, Episodes
from .link import Link
from .reference import Reference
from .tracking import follow, judge

REWARD_TERMS = tuple(Rewards.model_fields)
LEAD_FRAMES = 4
"""A zero action aims at the reference this far ahead. The motors' damping makes them lag by
kd / kp = 64 ms, and a target is held for 20 ms."""

# Standard deviations of the noise on a starting state, in radians, m/s and rad/s.
JOINT_NOISE, VELOCITY_NOISE, SPIN_NOISE, JOINT_SPEED_NOISE = 0.02, 0.05, 0.1, 0.2


class RewardTable(NamedTuple):
    weight: Array
    scale: Array
    action_rate: float

    @classmethod
    def of(cls, rewards: Rewards) -> Self:
        terms = [(term.weight, term.scale) for _, term in rewards if isinstance(term, Term)]
        weight, scale = np.array(terms).T.copy()
        return cls(weight, scale, float(rewards.action_rate))


class Outcome(NamedTuple):
    """What one step did to each env."""

    terms: Array
    """[envs, terms]: the reward, in the order of `Rewards`."""
    metrics: Array
    """[envs, metrics]: each episode's means so far."""
    reward: Array
    clip: Array
    frame: Array
    failed: Array
    finished: Array
    success: Array
    partial: Array

    @classmethod
    def zeros(cls, count: int) -> Self:
        return cls(
            terms=np.zeros((count, len(REWARD_TERMS))),
            metrics=np.zeros((count, len(METRICS))),
            reward=np.zeros(count),
            clip=np.zeros(count, np.int64),
            frame=np.zeros(count, np.int64),
            failed=np.zeros(count, bool),
            finished=np.zeros(count, bool),
            success=np.zeros(count, bool),
            partial=np.zeros(count, bool),
        )


@kernel
def begin(
    body: Body,
    reference: Reference,
    episodes: Episodes,
    ids: Array,
    frames: Array,
    longest: int,
    noise: Array,
    all_qpos: Array,
    all_qvel: Array,
) -> None:
    """Put the envs `ids` on the reference at `frames`. `noise` is [ids, joints + nv]."""
    joints = len(body.default_pose)
    for i in range(len(ids)):
        env, frame = ids[i], frames[i]
        episodes.start[env] = episodes.frame[env] = frame
        episodes.stop[env] = min(reference.clip_end[frame], frame + longest)
        episodes.failure[env] = NO_FAILURE
        for metric in range(episodes.totals.shape[2]):
            episodes.totals[env, 0, metric] = episodes.totals[env, 1, metric] = 0.0

        qpos, qvel = all_qpos[env], all_qvel[env]
        for j in range(7):
            qpos[j] = reference.qpos[frame, j]
        for j in range(joints):
            angle = reference.qpos[frame, 7 + j] + JOINT_NOISE * noise[i, j]
            qpos[7 + j] = min(max(angle, body.lower[j]), body.upper[j])
        for j in range(len(qvel)):
            deviation = VELOCITY_NOISE if j < 3 else SPIN_NOISE if j < 6 else JOINT_SPEED_NOISE
            qvel[j] = reference.qvel[frame, j] + deviation * noise[i, joints + j]

        follow(body, episodes, env, qpos)
        sunk = 0.0
        for side in range(2):
            for point in range(body.sole_points.shape[1]):
                sunk = max(sunk, body.sole_radius - episodes.soles[env, side, point, 2])
        qpos[2] += sunk
        follow(body, episodes, env, qpos)


@kernel
def aim(
    reference: Reference, link: Link, frames: Array, actions: Array, radians: Array, ctrl: Array
) -> None:
    """Turn actions into the motors' position targets."""
    for env in range(len(frames)):
        frame = min(frames[env], link.lost_at[env])
        goal = reference.qpos[min(frame + LEAD_FRAMES, reference.clip_end[frame])]
        for j in range(len(radians)):
            ctrl[env, j] = goal[7 + j] + link.jitter[env, j] + actions[env, j] * radians[j]


@kernel
def advance(
    body: Body,
    reference: Reference,
    episodes: Episodes,
    table: RewardTable,
    live: Array,
    qpos: Array,
    qvel: Array,
    actions: Array,
    last_actions: Array,
    out: Outcome,
) -> None:
    """Judge and reward the episodes that are under way, and report on all."""
    for env in range(len(qpos)):
        if live[env] and episodes.failure[env] == NO_FAILURE:
            judge(body, reference, episodes, env, qpos[env], qvel[env], out.terms[env])
            out.reward[env] = _reward(table, actions[env], last_actions[env], out.terms[env])

        frame, totals = episodes.frame[env], episodes.totals[env]
        for metric in range(totals.shape[1]):
            out.metrics[env, metric] = totals[0, metric] / max(totals[1, metric], 1.0)
        first, last = reference.clip_start[frame], reference.clip_end[frame]
        out.clip[env], out.frame[env] = reference.clip[frame], frame - first
        out.failed[env] = episodes.failure[env] != NO_FAILURE
        out.finished[env] = frame == episodes.stop[env]
        out.partial[env] = episodes.start[env] != first or episodes.stop[env] != last
        out.success[env] = frame == last and not (out.failed[env] or out.partial[env])


@kernel
def _reward(table: RewardTable, action: Array, last_action: Array, terms: Array) -> float:
    """Turn the squared errors in `terms` into reward terms, and return their sum."""
    change = 0.0
    for j in range(len(action)):
        change += (action[j] - last_action[j]) ** 2
    total: float = -table.action_rate * change / len(action)
    terms[-1] = total
    for i in range(len(table.weight)):
        terms[i] = table.weight[i] * math.exp(-terms[i] / table.scale[i] ** 2)
        total += terms[i]
    return total
