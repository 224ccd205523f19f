"""What a batch of episodes asked of the robot, and why it failed, in sentences for its owner."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from simgym.utils.arrays import Array, Info

from .model.hull import Hull
from .model.motors import demands
from .motions.clip import FPS
from .safety import IMPACT

_LEAD_UP = FPS
"""A failure's cause is sought in this many steps before it."""
_SATURATED_SHARE = 0.2
"""A motor that is at its limit for this share of those steps is a likely cause."""
_FLYING_SHARE, _FLYING_METRES = 0.6, 0.08
"""So is a reference that is this far above the ground for this share of them, or of as many
after it."""


class Record(NamedTuple):
    """Each array is [steps, envs, ...], and is 0 once an env's episode has ended."""

    playing: Array
    frames: Array
    demands: Array
    """[..., joints]: the torque that is asked for, as a share of the real motor's."""
    speeds: Array
    """[..., joints]: as shares of the limits."""
    impacts: Array
    pushes: Array


def review(env: Any, steps: Iterable[tuple[Array, Info]]) -> list[str]:
    """Name the worst joint and second for torque, speed and impact, and explain the failures."""
    rows, motors, info = [], env.robot.motors, dict[str, Any]()
    for playing, info in steps:
        speeds, asked = env.qvel[:, 6:].copy(), np.empty(env.last_action.shape)
        demands(motors, env.physics.ctrl - env.qpos[:, 7:], speeds, asked)
        pushes = info.get("disturbances", {}).get("push", {}).get("speed", 0.0)
        joints = (np.float32(x * playing[:, None]) for x in (asked, abs(speeds) / motors.max_speed))
        impacts = env.watch.totals[:, IMPACT] * playing
        rows.append((playing, env.episodes.frame * playing, *joints, impacts, pushes * playing))
    record = Record(*map(np.array, zip(*rows, strict=True)))
    failed = np.flatnonzero((info["failure"] != "") & record.playing[0])
    return _extremes(env, record) + (_failures(env, record, failed, info) if len(failed) else [])


def _when(env: Any, frame: int) -> str:
    reference = env.reference
    clip = f" of {env.clips[reference.clip[frame]].name}" * (len(env.clips) > 1)
    return f"{(frame - reference.clip_start[frame]) / FPS:.1f} s{clip}"


def _extremes(env: Any, record: Record) -> list[str]:
    def peak(values: Array) -> tuple[float, str, str]:
        step, row, *joint = np.unravel_index(values.argmax(), values.shape)
        name = env.robot.joint_names[joint[0]] if joint else ""
        return float(values.max()), name, _when(env, record.frames[step, row])

    shares = (record.demands >= 1).sum(axis=(0, 1)) / record.playing.sum()
    if shares.any():
        worst = shares.argmax()
        frame = np.bincount(record.frames[record.demands[..., worst] >= 1]).argmax()
        torque = (
            f"{env.robot.joint_names[worst]} is at its torque limit longest: for "
            f"{shares[worst]:.2%} of the time, and most often at {_when(env, int(frame))}."
        )
    else:
        share, joint, when = peak(record.demands)
        torque = f"{joint} comes nearest to its torque limit: {share:.0%} of it, at {when}."
    share, joint, when = peak(record.speeds)
    weights, _, landing = peak(record.impacts)
    return [
        torque,
        f"{joint} comes nearest to its speed limit: {share:.0%} of it, at {when}.",
        f"The hardest impact is {weights:.1f} times the robot's weight, at {landing}.",
    ]


def _failures(env: Any, record: Record, failed: Array, info: Info) -> list[str]:
    """Describe the second in which most of the envs `failed` did."""
    lengths = record.playing[:, failed].sum(axis=0)
    frames = record.frames[lengths - 1, failed]
    together = np.abs(frames[:, None] - frames) <= FPS / 2
    chosen = together[together.sum(axis=1).argmax()]
    envs, frame = failed[chosen], int(np.sort(frames[chosen])[chosen.sum() // 2])
    steps = np.arange(len(record.playing))[:, None]
    before = record.playing[:, envs] & (steps >= lengths[chosen] - _LEAD_UP)
    rule = Counter(info["failure"][envs]).most_common(1)[0][0]
    how = "falls" if info["metrics"]["fell"][envs].mean() >= 0.5 else "drifts off the reference"
    saturated = (record.demands[:, envs][before] >= 1).mean(axis=0)
    pushed = (record.pushes[:, envs] * before).any(axis=0).mean()
    return [
        f"{len(failed)} of {record.playing[0].sum()} episodes fail, {len(envs)} of them at about "
        f"{_when(env, frame)}, where the robot {how} and breaks the rule `{rule}`.",
        f"The likely cause: {_cause(env, frame, saturated, pushed)}",
    ]


def _cause(env: Any, frame: int, saturated: Array, pushed: float) -> str:
    robot, reference = env.robot, env.reference
    rows = slice(max(frame - _LEAD_UP, reference.clip_start[frame]), frame + 1)
    speeds = np.abs(reference.qvel[rows, 6:]).max(axis=0) / robot.motors.max_speed
    # A robot that cannot take off fails as the flight begins.
    after = slice(frame, min(frame + _LEAD_UP, reference.clip_end[frame]) + 1)
    lowest = (Hull.of(robot).heights(reference.qpos[one]).min(axis=1) for one in (rows, after))
    flying = max(np.sum(heights > _FLYING_METRES * robot.size) for heights in lowest)
    if not env.scene and flying > _FLYING_SHARE * _LEAD_UP:
        return (
            "the reference is in the air for longer than the robot can jump. Check the frame rate, "
            "or give what it stands on with env.scene."
        )
    if speeds.max() > 1:
        return (
            f"the reference turns {robot.joint_names[speeds.argmax()]} at {speeds.max():.0%} of "
            "its speed limit. Slow the clip down, or cut that part."
        )
    if saturated.max() >= _SATURATED_SHARE:
        return (
            f"{robot.joint_names[saturated.argmax()]} is at its torque limit for "
            f"{saturated.max():.0%} of the second before. Slow the clip down, or cut that part."
        )
    if env.disturbance_suite:
        return (
            f"the disturbances, since no motor is at a limit. In the second before, {pushed:.0%} "
            "of those episodes were pushed. Train for longer."
        )
    return (
        "its balance, since no motor is at a limit. Train for longer, or look in the video for a "
        "reference that leans on something or slides."
    )
