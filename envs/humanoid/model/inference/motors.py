"""Each joint's PD gains and limits, from its torque limit and from the load that it bears."""

from typing import Any, NamedTuple

import numpy as np

from simgym.utils.arrays import Array

from ..robot_map import Motor
from .figure import Figure

LAG_SECONDS = 0.064
"""kd / kp, which the env's `LEAD_FRAMES` makes up for."""
DEFAULT_SPEED = 20.0
_MOTOR_FREQUENCY, _LIMB_FREQUENCY = 20 * np.pi, 8.0
"""In rad/s: the most at which a bare rotor swings, and the least at which a limb does."""
_SOFTEST, _STIFFEST = 1.75, 0.3
"""The radians of error at which a motor reaches its torque limit."""


class Part(NamedTuple):
    """What the built-in G1's motors have, as shares of its weight times its legs' length."""

    torque: float
    kp: float


_SWING, _PROP, _ANKLE = Part(0.41, 0.19), Part(0.65, 0.46), Part(0.23, 0.135)
_WAIST, _ARM, _SMALL = Part(0.3, 0.135), Part(0.12, 0.067), Part(0.025, 0.067)


class Stated(NamedTuple):
    """What a maker's file says of a joint. A limit that it lacks is infinite."""

    torque: float
    speed: float
    armature: float
    damping: float
    friction: float


def infer_motors(
    figure: Figure, stated: list[Stated], given: dict[str, Motor]
) -> tuple[list[dict[str, Any]], dict[str, list[str]]]:
    """Return a map's `motors`, with the `given` values in the place of those inferred, and for
    each key the joints where it is not the file's."""
    model = figure.model
    load = 9.81 * model.body_mass.sum() * figure.leg_length
    entries: dict[tuple[tuple[str, float], ...], list[str]] = {}
    changed: dict[str, list[str]] = {key: [] for key in Stated._fields}
    rows = zip(figure.joint_names, stated, _parts(figure), _inertias(figure), strict=True)
    for name, maker, part, inertia in rows:
        own = given[name].model_dump(exclude={"joints"}, exclude_none=True) if name in given else {}
        # CAD exporters fill in 0, 1 or 1000 where nobody gave a limit.
        plausible = 0.1 * part.torque * load < maker.torque < 4 * load
        torque = own.get("torque") or (maker.torque if plausible else _round(part.torque * load))
        needed = min(max(part.kp * load, _LIMB_FREQUENCY**2 * inertia), torque / _STIFFEST)
        kp = own.get("kp") or _round(max(needed, torque / _SOFTEST), 2)
        # A file for position servos has their kd as the joint's damping, which would slow ours.
        damping = own.get("damping", min(maker.damping, _round(LAG_SECONDS * kp / 2)))
        # Each joint's friction is one more constraint, and together they halve the env's speed.
        friction = maker.friction if maker.friction > 0.02 * torque else 0.0
        values = {
            "kp": kp,
            "kd": _round(max(LAG_SECONDS * kp - damping, LAG_SECONDS * kp / 2)),
            "torque": torque,
            "speed": maker.speed if 2 <= maker.speed < np.inf else DEFAULT_SPEED,
            "armature": max(maker.armature, _round(kp / _MOTOR_FREQUENCY**2)),
            "damping": damping,
            "friction": min(friction, _round(0.1 * torque)),
        }
        for key in changed.keys() - own.keys():
            changed[key] += [name] * (values[key] != getattr(maker, key))
        values = {key: float(f"{value:.6g}") for key, value in values.items()} | own
        entries.setdefault(tuple(values.items()), []).append(name)
    return [{"joints": names, **dict(values)} for values, names in entries.items()], changed


def _round(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def _parts(figure: Figure) -> list[Part]:
    parts = dict.fromkeys(range(1, figure.model.njnt), _SMALL)
    for end in (figure.tree.parent[figure.legs[0, 0]], figure.torso):
        parts |= dict.fromkeys(figure.tree.path(0, end), _WAIST)
    parts |= dict.fromkeys(figure.arms[:, : figure.elbow + 1].flat, _ARM)
    for leg in figure.legs:
        # The knee and the hip's roll hold up the whole body. An oblique axis has a share in that.
        parts |= dict.fromkeys(leg, _ANKLE) | {leg[figure.knee]: _PROP}
        for hip in leg[: figure.knee]:
            roll = round(figure.zero.xaxis[hip, 0] ** 2, 1)
            parts[hip] = Part(*np.average([_SWING, _PROP], 0, [1 - roll, roll]).tolist())
    return list(parts.values())


def _inertias(figure: Figure) -> Array:
    """Return the inertia [joints] about each joint's point of what it carries, in kg m^2, or of
    the rest of the robot if that is less. Both sides get their mean, to keep the motors alike."""
    model, zero = figure.model, figure.zero
    squares = np.sum((zero.xipos[1:] - zero.xanchor[:, None]) ** 2, axis=2) * model.body_mass[1:]
    carried = np.zeros(model.njnt)
    for body, link in enumerate(figure.link_of[1:]):
        above = figure.tree.path(0, link)
        carried[above] += squares[above, body]
    inertias = np.minimum(carried, squares.sum(axis=1) - carried)
    for pair in (figure.legs, figure.arms):
        inertias[pair] = inertias[pair].mean(axis=0)
    return np.asarray(inertias[1:])
