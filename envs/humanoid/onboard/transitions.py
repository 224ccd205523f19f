"""Reference motion from a stride into the stance, and from the stance into a stream."""

from __future__ import annotations

import numpy as np

from .body import FPS, Body
from .rotations import Array, from_vector, mix, multiply, rotate, turn

STOP_FRAMES, START_FRAMES = 60, 50
HISTORY_FRAMES = 90
_SHORTEST_STRIDE = 25


def ease(share: Array) -> Array:
    """Rise smoothly from 0 to 1 as `share` does."""
    share = share.clip(0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def moved(poses: Array, source: Array, target: Array) -> Array:
    """Rotate and shift `poses` along the floor, by the move that takes `source` to `target`."""
    rotation = turn(target[..., 3:7], source[..., 3:7])
    level = np.array([1.0, 1.0, 0.0])
    position = rotate(rotation, poses[..., :3] - source[..., :3] * level) + target[..., :3] * level
    return np.concatenate([position, multiply(rotation, poses[..., 3:7]), poses[..., 7:]], axis=-1)


def fade(body: Body, poses: Array, shares: Array, start: Array, rest: Array) -> Array:
    """Return the frames after `poses[0]`, with only `shares` of their travel and of their
    difference from the pose `rest`. They go on from the place and the heading of `start`."""
    shares = shares[:, None]
    turns = _yaw(poses[1:], poses[:-1])
    followed = np.cumsum(shares[:, 0] * turns)
    rotations = _about_z(_yaw(start, poses[0]) + followed - np.cumsum(turns))
    moving, resting = poses[1:].copy(), np.tile(rest, (len(shares), 1))
    moving[:, 3:7] = multiply(rotations, poses[1:, 3:7])
    resting[:, 3:7] = multiply(_about_z(_yaw(start, rest) + followed), rest[3:7])
    faded = mix(resting, moving, shares)
    travel = np.cumsum(rotate(rotations, shares * np.diff(poses[:, :3], axis=0)), 0)
    faded[:, :2] = start[:2] + travel[:, :2]
    at_rest = body.feet(rest)[1].min()
    lifted = at_rest + shares[:, 0] * (body.feet(poses[1:])[1].min(axis=1) - at_rest)
    faded[:, 2] += lifted - body.feet(faded)[1].min(axis=1)
    return faded


def _yaw(own: Array, goal: Array) -> Array:
    """Return the angle, from -pi to pi, by which the poses `own` are turned from `goal`."""
    rotation = turn(own[..., 3:7], goal[..., 3:7])
    return np.asarray(np.angle((rotation[..., 0] + 1j * rotation[..., 3]) ** 2))


def _about_z(angles: Array) -> Array:
    return from_vector(angles[:, None] * [0, 0, 1])


def stop(body: Body, history: Array) -> Array:
    """Plan frames that lead on from `history` to rest. A robot cannot halt in mid-stride, so its
    last stride is repeated, ever smaller, until it is in the stance. Any other motion coasts. No
    blend gets a robot up from the floor, so there it stays."""
    last, steps = history[-1], np.arange(STOP_FRAMES + 1)
    stands = body.is_on_its_feet(last)
    if stands and (period := _period(body, history)):
        stride, poses = history[-1 - period :], last[None]
        while len(poses) <= STOP_FRAMES:
            again = moved(stride, stride[0], poses[-1])
            seam = (poses[-1] - again[0]) * (1 - ease(np.arange(len(again)) / 15))[:, None]
            poses = np.vstack([poses, mix(again, again + seam, 1.0)[1:]])
        poses = poses[: len(steps)]
    else:
        before = mix(last, history[max(0, len(history) - 2)], 1.0)
        poses = mix(last, 2 * last - before, (5 * (1 - 0.8**steps))[:, None])
        if stands:
            poses[:, :2] = last[:2] + steps[:, None] * (last - before)[:2] / 2
    poses[:, 7:] = poses[:, 7:].clip(body.lower, body.upper)
    if not stands:
        poses[:, 2] = np.maximum(poses[:, 2], last[2])  # or a fall would coast into the floor
        return np.asarray(poses[1:])
    return fade(body, poses, 1 - ease(steps[1:] / STOP_FRAMES), last, body.stance)


def _period(body: Body, history: Array) -> int:
    """Count the frames since the legs last moved as they do now, or 0 if they never did."""
    legs = history[:, 7 + body.legs.ravel()]
    if len(legs) < _SHORTEST_STRIDE + 3:
        return 0
    states = np.hstack([legs[2:], 0.1 * FPS * (legs[2:] - legs[:-2]) / 2])
    distances = np.linalg.norm(states - states[-1], axis=1)[::-1]
    period = _SHORTEST_STRIDE + int(distances[_SHORTEST_STRIDE:].argmin())
    return period if distances[period] < 0.5 * distances[:period].max() else 0
