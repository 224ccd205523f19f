"""Open-loop metrics: how a plan compares with what was driven.

A trajectory is in metres in the ego's frame, as five waypoints [..., 5, 2] a second apart, or as
twenty [..., 20, 2] at 4 Hz. The closed-loop scores are in sim/scores.py.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline

from simgym.errors import UserError, unknown
from simgym.utils.arrays import Array

RATE, SECONDS = 4, 5
_FREE_ENDS = [(3, np.zeros(SECONDS + 1)), (4, np.zeros(SECONDS + 1))]
_TO_4_HZ = make_interp_spline(
    np.arange(SECONDS + 1), np.eye(SECONDS + 1), 5, bc_type=(_FREE_ENDS, _FREE_ENDS)
)(np.arange(1, RATE * SECONDS + 1) / RATE)[:, 1:]

_CONVENTIONS = ("uniad", "stp3")
_RATED_SECONDS = np.array([3, 5])
_TOLERANCES = np.array([(4.0, 1.0), (7.2, 1.8)])
"""Along and across a rated trajectory, at those times."""
_BEST_RATING, _FLOOR = 10.0, 4.0
_MOST_RATED = 3


def at_4_hz(trajectory: ArrayLike) -> Array:
    """Return a trajectory's points [..., 20, 2] at 4 Hz.

    Five waypoints are joined to the origin by the curve of least jerk, which is a quintic spline.
    """
    points = np.asarray(trajectory, float)
    if points.shape[-2:] not in ((SECONDS, 2), (RATE * SECONDS, 2)):
        raise UserError(
            f"A trajectory has the shape [..., 5, 2] or [..., 20, 2], not {points.shape}."
        )
    return np.asarray(_TO_4_HZ @ points) if points.shape[-2] == SECONDS else points


def _errors(plan: ArrayLike, truth: ArrayLike, seconds: int) -> Array:
    if seconds not in range(1, SECONDS + 1):
        raise UserError(f"The horizon is a whole number of seconds from 1 to 5, not {seconds!r}.")
    errors: Array = np.linalg.norm(at_4_hz(plan) - at_4_hz(truth), axis=-1)
    return errors[..., : RATE * int(seconds)]


def ade(plan: ArrayLike, truth: ArrayLike, seconds: int = SECONDS) -> Array:
    """Return the average displacement error [...] in metres, at 4 Hz and up to `seconds`."""
    return np.asarray(_errors(plan, truth, seconds).mean(-1))


def l2(
    plan: ArrayLike, truth: ArrayLike, seconds: int, convention: Literal["uniad", "stp3"]
) -> Array:
    """Return the L2 error [...] in metres.

    `uniad` takes the distance at `seconds`, and `stp3` takes its mean at 2 Hz up to then.
    """
    if convention not in _CONVENTIONS:
        raise unknown("convention", convention, _CONVENTIONS)
    errors = _errors(plan, truth, seconds)[..., 1::2]
    return np.asarray(errors[..., -1] if convention == "uniad" else errors.mean(-1))


def _directions(points: Array) -> Array:
    """Where a trajectory heads at each point. One that stands keeps its last direction."""
    steps = np.diff(points, axis=-2, prepend=0.0) @ [1, 1j]
    moves = np.abs(steps) > 1e-9
    last = np.maximum.accumulate(np.where(moves, np.arange(steps.shape[-1]), -1), -1)
    steps = np.where(last >= 0, np.take_along_axis(steps, last, -1), 1.0)
    return np.asarray(steps / np.abs(steps))


def _fitted(rows: Any, count: int) -> list[Any]:
    """Cut to `count`, or padded with the last."""
    return [rows[min(index, len(rows) - 1)] for index in range(count)]


def _at_4_hz_as_rated(trajectory: ArrayLike) -> Array:
    points = np.asarray(trajectory, float)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise UserError(f"A rated trajectory has the shape [points, 2], not {points.shape}.")
    return np.array(_fitted(points, RATE * SECONDS))


def _unragged(rated: Any, ratings: Any) -> tuple[Array, Array]:
    """Three trajectories [..., 3, 20, 2] and ratings [..., 3] a frame, from lists of any length."""
    if not len(rated) or len(rated) != len(ratings):
        raise UserError(
            f"`rated` has {len(rated)} entries where `ratings` has {len(ratings)}. Give each frame "
            "at least one rated trajectory, and each of those one rating."
        )
    if np.ndim(ratings[0]):
        frames = [_unragged(*frame) for frame in zip(rated, ratings, strict=True)]
        return np.stack([paths for paths, _ in frames]), np.stack([given for _, given in frames])
    paths = [_at_4_hz_as_rated(path) for path in _fitted(rated, _MOST_RATED)]
    return np.stack(paths), np.array(_fitted(ratings, _MOST_RATED), float)


def _rated_at_4_hz(rated: Any, ratings: Any) -> tuple[Array, Array]:
    """Cut and padded as by Waymo's own code. An array of five points each is of waypoints."""
    try:
        paths, given = np.asarray(rated, float), np.asarray(ratings, float)
    except ValueError:
        return _unragged(rated, ratings)
    if paths.ndim < 3 or paths.shape[-1] != 2:
        raise UserError(f"`rated` has the shape [..., trajectories, points, 2], not {paths.shape}.")
    if not paths.size or given.shape[-1:] not in ((), (1,), paths.shape[-3:-2]):
        raise UserError(
            f"`rated` has the shape {paths.shape} and `ratings` {given.shape}. Give each frame "
            "at least one rated trajectory, and each of those one rating."
        )
    if (count := paths.shape[-2]) != SECONDS:
        paths = paths[..., _fitted(range(count), RATE * SECONDS), :]
    return at_4_hz(paths)[..., :_MOST_RATED, :, :], np.atleast_1d(given)[..., :_MOST_RATED]


def rater_feedback_score(
    plan: ArrayLike, rated: ArrayLike, ratings: ArrayLike, speed: ArrayLike
) -> Array:
    """Return Waymo's score [...] from 0 to 10, of a plan against several `rated` trajectories.

    Args:
        rated: Trajectories, with one more axis before their points than `plan` has. They may
            be lists of unequal lengths. Only a frame's first three count.
        ratings: What each of them was given, from 0 to 10.
        speed: The ego's present speed in m/s. The tolerances halve towards a standstill.
    """
    (rated, ratings), at = _rated_at_4_hz(rated, ratings), RATE * _RATED_SECONDS - 1
    errors = ((at_4_hz(plan)[..., None, :, :] - rated) @ [1, 1j] / _directions(rated))[..., at]
    scale = np.clip(0.5 + 0.5 * (np.asarray(speed, float) - 1.4) / 9.6, 0.5, 1.0)[..., None, None]
    along, across = np.abs(errors.real) / _TOLERANCES[:, 0], np.abs(errors.imag) / _TOLERANCES[:, 1]
    ratio = np.maximum(along, across) / scale
    scores = ratings[..., None] * 0.1 ** np.maximum(ratio - 1, 0)
    score, trusted = scores.max(-2).mean(-1), (ratio <= 1).all(-1).any(-1)
    return np.asarray(np.where(trusted, score, np.maximum(score, _FLOOR)))


def open_loop_metrics(
    plan: ArrayLike,
    truth: ArrayLike,
    speed: ArrayLike,
    rated: ArrayLike | None = None,
    ratings: ArrayLike | None = None,
) -> dict[str, float]:
    """Return the means over a batch of plans, given the ego's `speed` in m/s.

    Without human ratings, `truth` stands in as the one rated trajectory, with a 10, and the score
    is named `rfs_proxy` in place of `rfs`.
    """
    if (rated is None) != (ratings is None):
        raise UserError("Give `rated` and `ratings` together, or neither.")
    metrics = {f"ade_{seconds}s": ade(plan, truth, seconds) for seconds in (3, 5)}
    for seconds in (1, 2, 3):
        metrics[f"l2_uniad_{seconds}s"] = l2(plan, truth, seconds, "uniad")
        metrics[f"l2_stp3_{seconds}s"] = l2(plan, truth, seconds, "stp3")
    if rated is None or ratings is None:
        alone = at_4_hz(truth)[..., None, :, :]
        metrics["rfs_proxy"] = rater_feedback_score(plan, alone, [_BEST_RATING], speed)
    else:
        metrics["rfs"] = rater_feedback_score(plan, rated, ratings, speed)
    return {name: float(values.mean()) for name, values in metrics.items()}


def flag_scores(raised: ArrayLike, truth: ArrayLike, names: Sequence[str]) -> dict[str, float]:
    """Return the F1 of each flag [frames, flags], and their mean.

    A flag that is never raised has none.
    """
    raised, truth = np.asarray(raised, bool), np.asarray(truth, bool)
    counts = zip(names, (raised & truth).sum(0), raised.sum(0) + truth.sum(0), strict=True)
    scores = {f"f1_{name}": float(2 * both / total) for name, both, total in counts if total}
    return {"macro_f1": fmean(scores.values())} | scores if scores else {}
