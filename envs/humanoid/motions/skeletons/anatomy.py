"""The legs and arms that make the likeliest person of a skeleton, and which of them are left."""

from typing import NamedTuple

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..bvh import Bvh
from ..targets import unit
from .chains import ARM, LEG, Figure, Proportion, norm

_ARM_OVER_LEG = Proportion(0.6, 0.16)
_TRUNK_OVER_LEG = Proportion(0.57, 0.19)
_KEPT_BODIES = 64
_MAX_MISFIT = 20.0
_CLOSE_COST = 1.0
"""Two readings whose costs differ by less cannot be told apart."""
_CLEAR_BEND = 0.1
"""The least mean sine by which joints must bend to show which way a person faces."""


class Body(NamedTuple):
    """The person in a skeleton."""

    joints: Array
    """[4, 3]: the left and right leg and the left and right arm, each from its top down."""
    named: Array
    """[4, 3]: whether a joint's name confirms its part."""
    sides_named: bool
    mirrored: bool
    """Whether the way that the joints bend contradicts the sides that their names give."""
    alone: bool
    """Whether the capture holds no other person."""


def find_body(bvh: Bvh) -> Body:
    """Recognise the first person in a capture. A `UserError` gives the reason if there is none."""
    figure = Figure(bvh)
    joints, misfit, cost = _bodies(figure)
    named = np.stack([figure.named(joints[:, 0], LEG), figure.named(joints[:, 1], ARM)], 1) > 0
    # Names that fit in both the legs and the arms excuse odder proportions, and all six any.
    names = named.sum(axis=(2, 3)).min(axis=1)
    human = (misfit < _MAX_MISFIT + 4 * names) | (names == 6)
    if not (human.any() and human[cost.argmin()]):
        raise UserError("it has no two legs and two arms of a person's proportions")

    first, alone = _first_person(figure, joints, cost, human & (names >= names[cost.argmin()]))
    cost = np.where(human & first, cost, np.inf)
    best = cost.argmin()
    points = figure.points[joints[best]]
    leg = norm(np.diff(points[0], axis=1)).sum(axis=1).mean()
    if _is_quadruped(points, leg):
        raise UserError("it has the build and the stance of an animal on four legs")
    rivals = figure.points[joints[cost < cost[best] + _CLOSE_COST]]
    elsewhere = norm(rivals.mean(axis=2) - points.mean(axis=1)).mean(axis=-1).max() > leg / 10
    if elsewhere and not named[best].all():
        raise UserError("more than one chain of its joints could be the same limb")

    sides, sides_named, mirrored = _sides(figure, joints[best])
    limbs, confirmed = (
        np.concatenate([pair[::side] for pair, side in zip(values[best], sides, strict=True)])
        for values in (joints, named)
    )
    return Body(limbs, confirmed, sides_named, mirrored, alone)


def _bodies(figure: Figure) -> tuple[Array, Array, Array]:
    """Join legs to arms: joints [bodies, legs or arms, 2, 3], misfits and costs."""
    legs, arms = figure.pairs(LEG), figure.pairs(ARM)
    apart = figure.apart(legs.joints[:, None, :, None, 0], arms.joints[None, :, None, :, 0])
    leg, arm = np.nonzero(apart.all(axis=(2, 3)))
    sizes = _ARM_OVER_LEG.misfit(arms.length[arm], legs.length[leg])
    kept = np.argsort(sizes + legs.cost[leg] + arms.cost[arm], kind="stable")[:_KEPT_BODIES]
    leg, arm = leg[kept], arm[kept]
    joints = np.stack([legs.joints[leg], arms.joints[arm]], axis=1)

    tops = figure.points[joints[..., 0]]  # [bodies, hips or shoulders, 2, frames, 3]
    trunk = tops[:, 1].mean(axis=1) - tops[:, 0].mean(axis=1)
    own = sizes[kept] + _TRUNK_OVER_LEG.misfit(norm(trunk).mean(axis=1), legs.length[leg])
    # Hips and shoulders lie across the trunk, and legs seldom stay folded up along it.
    down = (figure.points[joints[:, 0, :, 2]] - tops[:, 0]).mean(axis=1, keepdims=True)
    lines = unit(np.concatenate([tops[:, :, 0] - tops[:, :, 1], down], axis=1))
    along = np.vecdot(lines, unit(trunk)[:, None]).mean(axis=2)
    own += (np.abs(along[:, :2]).min(axis=1) / 0.18) ** 2 + 20 * along[:, 2].clip(0) ** 4
    # Four chains that fan out from one joint are more likely fingers than limbs.
    forks = figure.shared[joints[:, [0, 1, 0], 0, 0], joints[:, [0, 1, 1], 1, 0]]
    own += 15 * (np.ptp(forks, axis=1) == 0)
    return joints, own + legs.misfit[leg] + arms.misfit[arm], own + legs.cost[leg] + arms.cost[arm]


def _first_person(figure: Figure, joints: Array, cost: Array, likely: Array) -> tuple[Array, bool]:
    """Tell which bodies are readings of the file's first person, and whether there is no other."""
    hips, best = joints[:, 0, 0, 0], cost.argmin()
    # People are subtrees apart, each under the joint at which its own legs and arms part.
    depths = figure.shared[hips, joints[:, 1, 0, 0]]
    others = np.flatnonzero(
        likely & (figure.shared[hips, hips[best]] < depths.clip(max=depths[best]))
    )
    first = min([best, *others], key=lambda body: hips[body])
    return figure.shared[hips, hips[first]].clip(max=depths) >= depths[first], not len(others)


def _is_quadruped(points: Array, leg: float) -> bool:
    """Tell whether a body's `points` [2, 2, 3, frames, 3] have a long trunk, from which all four
    limbs stand off to the same side. A person who crawls has a short one."""
    trunk = points[1, :, 0].mean(axis=0) - points[0, :, 0].mean(axis=0)
    hind, fore = unit((points[:, :, 2] - points[:, :, 0]).mean(axis=1))
    off_hind, off_fore = np.cross(unit(trunk), [hind, fore])
    return bool(norm(trunk).mean() > 0.8 * leg and np.vecdot(off_hind, off_fore).mean() > 0.5)


def _sides(figure: Figure, joints: Array) -> tuple[list[int], bool, bool]:
    """Return 1 for each of the legs and the arms in `joints` [2, 2, 3] if its first is the left,
    and else -1. Then say whether names told so, and whether the anatomy contradicts them."""
    points = figure.points[joints]
    across = unit(points[:, 0, 0] - points[:, 1, 0])
    # Shoulders turn less than a right angle from the hips, so one choice settles both.
    follow = np.array([1, np.copysign(1, np.vecdot(across[0], across[1]).mean())], int)

    # About the axis that points left, knees bend one way, and ankles and elbows the other.
    (thighs, shins), (uppers, forearms) = np.diff(points, axis=2).swapaxes(1, 2)
    feet = figure.points[figure.tips[joints[0, :, 2]]] - points[0, :, 2]
    hinges = np.cross(*unit(np.array([[thighs, feet, forearms], [shins, shins, uppers]])))
    left = np.array([across[0], across[0], follow[1] * across[1]])
    # An arm turns far about its own length, so it counts for less.
    bends = np.vecdot(hinges, left[:, None]).mean(axis=(1, 2)) * [1, 1, 0.3]
    clear = abs(bends.sum()) > max(_CLEAR_BEND, np.abs(bends).sum() / 3)
    shown = follow * int(np.sign(bends.sum())) * clear

    votes = np.trunc(figure.sides[joints].sum(axis=2) / 2).astype(int)  # two of a limb's three
    said = np.where(votes[:, 0] == -votes[:, 1], votes[:, 0], 0)
    if said.any():
        said = np.where(said, said, follow[1] * said[::-1])
        return said.tolist(), True, bool((said * shown < 0).any())
    if not clear:
        raise UserError("neither its names, its toes nor its knees tell left from right")
    return shown.tolist(), False, False
