"""The kernel that joins the built-in rewards, terminations and metrics after the physics.

A numpy call on a few hundred envs costs more in overhead than in work, and the env should cost
little more than its physics. So each phase of a step is one call.
"""

from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import quat
from simgym.utils.arrays import Array

from .metrics import METRICS, accumulate_metrics
from .model.kinematics import pose_links
from .rewards import REWARD_TERMS, RewardTable, squared_errors, weigh_terms
from .safety import SAFETY_METRICS, Watch, report_safety, watch_step
from .sim.heading import heading_frames
from .sim.state import NO_FAILURE, TaskState
from .sim.tracking import Frame, level_error, measure_errors, travel_error, update_kinematics
from .terminations import Limits, update_failure


class Outcome(NamedTuple):
    """What one step did to each env."""

    terms: Array
    """[envs, terms]: the reward, in the order of `REWARD_TERMS`."""
    metrics: Array
    """[envs, metrics]: each episode's means so far."""
    safety: Array
    """[envs, metrics]: its `SAFETY_METRICS`."""
    reward: Array
    clip: Array
    frame: Array
    failed: Array
    finished: Array
    success: Array
    partial: Array

    @classmethod
    def zeros(cls, count: int) -> Self:
        """Allocate the arrays for `count` envs."""
        terms, means, safety = (
            np.zeros((count, len(names))) for names in (REWARD_TERMS, METRICS, SAFETY_METRICS)
        )
        indices, flags = np.zeros((2, count), np.int64), np.zeros((4, count), bool)
        return cls(terms, means, safety, np.zeros(count), *indices, *flags)


@kernel
def advance(
    state: TaskState,
    table: RewardTable,
    limits: Limits,
    watch: Watch,
    live: Array,
    qpos: Array,
    qvel: Array,
    actions: Array,
    last_actions: Array,
    out: Outcome,
) -> None:
    """Move the episodes of the mask `live` on by a frame, and fill `out` for all."""
    robot, reference, episodes, _, ground = state
    for env in range(len(live)):
        totals = episodes.totals[env]
        if live[env] and episodes.failure[env] <= NO_FAILURE:
            frame = episodes.frame[env] = episodes.frame[env] + 1
            slide, touching = update_kinematics(robot, ground, episodes, env, qpos[env])
            pose = reference.qpos[frame]
            pose_links(robot.tree, pose, robot.poses[1])
            own_heading, goal_heading = heading_frames(quat(qpos[env], 3), quat(pose, 3))
            own = Frame(qpos[env], qvel[env], robot.poses[0], own_heading)
            goal = Frame(pose, reference.qvel[frame], robot.poses[1], goal_heading)
            level = level_error(ground, episodes.soles[env], reference, frame)
            errors = measure_errors(own, goal, level, *travel_error(episodes, env, reference.qpos))
            squared, terms = squared_errors(own, goal, robot, errors), out.terms[env]
            out.reward[env] = weigh_terms(table, squared, actions[env], last_actions[env], terms)
            episodes.failure[env] = update_failure(
                limits, robot.size, errors, episodes.failure[env]
            )
            accumulate_metrics(totals, own, goal, errors, slide, touching)
            both, failed = (actions[env], last_actions[env]), episodes.failure[env] > NO_FAILURE
            watch_step(watch, robot, env, own, goal, both, failed)

        report_safety(watch.totals[env], out.safety[env])
        for metric in range(totals.shape[1]):
            out.metrics[env, metric] = totals[0, metric] / max(totals[1, metric], 1.0)
        frame, failure = episodes.frame[env], episodes.failure[env]
        first, last = reference.clip_start[frame], reference.clip_end[frame]
        out.clip[env], out.frame[env] = reference.clip[frame], frame - first
        out.failed[env] = failure > NO_FAILURE
        out.finished[env] = frame == episodes.stop[env]
        out.partial[env] = episodes.start[env] != first or episodes.stop[env] != last
        out.success[env] = frame == last and failure == NO_FAILURE and not out.partial[env]
