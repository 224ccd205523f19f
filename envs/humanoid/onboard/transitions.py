"""Reference motion from a stride into the stance, and from the stance into a stream."""

from __future__ import annotations

import numpy as np

from .body import FPS, Body
from .rotations import Array, heading, inverse, mix, multiply, rotate

STOP_FRAMES, START_FRAMES = 60, 50
HISTORY_FRAMES = 90
_SHORTEST_STRIDE = 25


def ease(share: Array) -> Array:
    """Rise smoothly from 0 to 1 as `share` does."""
    share = share.clip(0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def moved(poses: Array, source: Array, target: Array) -> Array:
    """Rotate and shift `poses` along the floor, by the move that takes `source` to `target`."""
    rotation = multiply(heading(target[..., 3:7]), inverse(heading(source[..., 3:7])))
    level = np.array([1.0, 1.0, 0.0])
    position = rotate(rotation, poses[..., :3] - source[..., :3] * level) + target[..., :3] * level
    return np.concatenate([position, multiply(rotation, poses[..., 3:7]), poses[..., 7:]], axis=-1)


def fade(body: Body, poses: Array, shares: Array, start: Array) -> Array:
    """Return the frames after `poses[0]`, with only `shares` of their travel and of their
    difference from the stance. They go on from the place and the heading of the pose `start`."""
    shares = shares[:, None]
    yaws = np.unwrap(2 * np.arctan2(poses[:, 6], poses[:, 3]))
    headings = 2 * np.arctan2(start[6], start[3]) + np.cumsum(shares[:, 0] * np.diff(yaws))
    places = np.zeros((len(shares), 7))
    places[:, 3], places[:, 6] = np.cos(headings / 2), np.sin(headings / 2)
    rotations = multiply(places[:, 3:7], inverse(heading(poses[1:, 3:7])))
    places[:, :3] = start[:3] + np.cumsum(
        rotate(rotations, shares * np.diff(poses[:, :3], axis=0)), 0
    )
    faded = mix(
        moved(np.tile(body.stance, (len(shares), 1)), body.stance, places),
        moved(poses[1:], poses[1:], places),
        shares,
    )
    lifted = shares[:, 0] * body.feet(poses[1:])[1].min(axis=1)
    faded[:, 2] += lifted - body.feet(faded)[1].min(axis=1)
    return faded


def stop(body: Body, history: Array) -> Array:
    """Plan frames that lead on from `history` to the stance. A robot cannot halt in mid-stride, so
    its last stride is repeated, ever smaller. Any other motion coasts."""
    last, steps = history[-1], np.arange(STOP_FRAMES + 1)
    if period := _period(body, history):
        stride, poses = history[-1 - period :], last[None]
        while len(poses) <= STOP_FRAMES:
            again = moved(stride, stride[0], poses[-1])
            seam = (poses[-1] - again[0]) * (1 - ease(np.arange(len(again)) / 15))[:, None]
            poses = np.vstack([poses, mix(again, again + seam, 1.0)[1:]])
        poses = poses[: len(steps)]
    else:
        before = mix(last, history[max(0, len(history) - 2)], 1.0)
        poses = mix(last, 2 * last - before, (5 * (1 - 0.8**steps))[:, None])
        poses[:, :2] = last[:2] + steps[:, None] * (last - before)[:2] / 2
    poses[:, 7:] = poses[:, 7:].clip(body.lower, body.upper)
    return fade(body, poses, 1 - ease(steps[1:] / STOP_FRAMES), last)


def _period(body: Body, history: Array) -> int:
    """Count the frames since the legs last moved as they do now, or 0 if they never did."""
    legs = history[:, 7 + body.legs.ravel()]
    if len(legs) < _SHORTEST_STRIDE + 3:
        return 0
    states = np.hstack([legs[2:], 0.1 * FPS * (legs[2:] - legs[:-2]) / 2])
    distances = np.linalg.norm(states - states[-1], axis=1)[::-1]
    period = _SHORTEST_STRIDE + int(distances[_SHORTEST_STRIDE:].argmin())
    return period if distances[period] < 0.5 * distances[:period].max() else 0
