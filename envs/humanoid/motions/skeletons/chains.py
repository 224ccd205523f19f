"""The chains of a skeleton's joints that could be a leg or an arm, and pairs of them.

Nothing here depends on the unit, the axes or the rest pose: lengths are measured in a few posed
frames. A *misfit* is a sum of squared deviations from a person's proportions. A *cost* adds to it
the lesser signs that choose between neighbouring joints, and takes off what the names suggest.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simgym.utils.arrays import Array

from ..bvh import Bvh
from ..targets import unit
from .joint_names import meaning

SAMPLED_FRAMES = 16
MAX_STEPS = 5
"""The most joints in a row that make up one bone. All but the first twist it, or have no length."""
_KEPT_LIMBS, _KEPT_PAIRS = 64, 48
_HOPELESS = 20.0
_HINT_WORTH, _VOUCHED_WORTH = 2.5, 40.0
"""What a name takes off a cost. It is more where all six of a pair fit and the bones are of one
order, so that names carry a cartoon's proportions, but not a thigh as short as a pelvis."""
_TINY = 1e-12


class Proportion(NamedTuple):
    """A ratio of two of a person's lengths."""

    usual: float
    spread: float
    """The deviation of its logarithm among rigs, stylised ones included."""

    def misfit(self, length: Array, over: Array) -> Array:
        """Square the number of deviations by which `length / over` is unusual."""
        ratio = (length + _TINY) / (over + _TINY) / self.usual
        return np.square(np.log(ratio) / self.spread)


class Kind(NamedTuple):
    """The proportions of a leg or of an arm."""

    first_part: int
    """The index in `PARTS` of its top joint."""
    lower: Proportion
    """The lower bone over the upper."""
    span: Proportion
    """The distance between the two limbs' tops, over a limb's length."""
    extremity: float
    """The longest usual foot or hand, over the limb's length."""


LEG = Kind(0, Proportion(1.02, 0.17), Proportion(0.22, 0.33), 0.35)
ARM = Kind(3, Proportion(0.85, 0.22), Proportion(0.66, 0.3), 0.55)
_ALIKE = Proportion(1.0, 0.1)


class Pairs(NamedTuple):
    """Candidates for both legs or both arms, in which left is not yet told from right."""

    joints: Array
    """[pairs, 2, 3], each limb from its top down."""
    length: Array
    misfit: Array
    cost: Array


class Figure:
    """A skeleton, measured in a few frames of its motion."""

    def __init__(self, bvh: Bvh) -> None:
        count, frames = len(bvh.joints), len(bvh.frames)
        sample = np.unique((np.arange(SAMPLED_FRAMES) + 0.5) * frames // SAMPLED_FRAMES).astype(int)
        poses = replace(bvh, frames=bvh.frames[sample]).world_poses(list(range(count)))
        self.points = np.array([poses[joint][0] for joint in range(count)])
        """[joints, frames, 3]"""
        self._parts = np.array([meaning(joint.name).parts for joint in bvh.joints])
        self.sides = np.array([meaning(joint.name).side for joint in bvh.joints])
        parents = np.array([j.parent if j.parent >= 0 else i for i, j in enumerate(bvh.joints)])
        self.shared = _shared_ancestors(parents)
        """[joints, joints]: how many joints the two lineages have in common."""

        # A bone is known by the steps that it spans, less one, and by the joint that ends it.
        above = [np.arange(count)]
        for _ in range(MAX_STEPS):
            above.append(parents[above[-1]])
        self._tops, inner = np.array(above[1:]), np.array(above[:-1])
        bones = self.points - self.points[self._tops]
        self._lengths = norm(bones).mean(axis=2)
        self._exists = (self._tops != inner) & (self._lengths > 1e-6 * self._lengths[0].max())
        steps = self._lengths[0]
        self.tips, self._reach, minor = _branches(parents, steps)
        """The end of the longest chain that leaves each joint."""

        # Joints inside a bone keep it straight. A bone swings, and carries on the heaviest branch.
        self._kinks = (1 - self._lengths / (steps[inner].cumsum(axis=0) + _TINY)) / 0.008
        turns = np.array([poses[parent][1] for parent in parents])[self._tops]
        bones = unit(bones)
        swings = norm(np.einsum("sjfab,sjfa->sjb", turns, bones)) / len(sample) < np.cos(0.02)
        skipped = np.arange(MAX_STEPS)[:, None]
        self._costs = skipped - 3 * swings + 4 * (minor[inner].cumsum(axis=0) > 0)

        # A foot is at an angle to the shin, which tells a leg from an arm, a skirt or a plait.
        extremities = unit(self.points[self.tips] - self.points)
        angled = np.einsum("sjfa,jfa->sj", bones, extremities) / len(sample) < 0.85
        # CMU's wrist only twists, two thirds of the way down the forearm. So a joint that far down
        # is taken for the wrist, unless a later one forks. Fingers are a sure sign.
        children = np.bincount(parents, minlength=count)
        late = (skipped > 0) & (steps < 0.38 * self._lengths)
        late &= (children[parents] > 1) | (children < 2)
        self._end_costs = {
            LEG: -2 * (angled & (self._reach > 0.1 * self._lengths)),
            ARM: 6 * late - 4 * (children > 3),
        }

    def pairs(self, kind: Kind) -> Pairs:
        """Find the likeliest pairs of limbs of a kind."""
        joints, bones, misfit, cost, vouched = self._limbs(kind)
        tops = joints[:, 0]
        two = np.argwhere(self.apart(tops[:, None], tops) & (tops[:, None] < tops))
        one, other = two.T
        length = bones[two].sum(axis=(1, 2)) / 2
        span = norm(self.points[tops[one]] - self.points[tops[other]]).mean(axis=1)
        own = _ALIKE.misfit(bones[one], bones[other]).sum(axis=1) + kind.span.misfit(span, length)
        uneven = np.ptp(self.shared.diagonal()[joints[two]], axis=1).any(axis=1)
        cost = own + 4 * uneven + cost[two].sum(axis=1) - 2 * vouched[two].min(axis=1)
        kept = _likeliest(cost, length**2, _KEPT_PAIRS)
        # Where names vouch for a pair, that spares the work on most others.
        kept = kept[cost[kept] < cost.min(initial=0) + 3 * _HOPELESS]
        pairs = joints[two], length, own + misfit[two].sum(axis=1), cost
        return Pairs(*(values[kept] for values in pairs))

    def apart(self, one: Array, other: Array) -> Array:
        """Tell whether joints have one root, while neither hangs from the other."""
        shared, depths = self.shared[one, other], self.shared.diagonal()
        apart: Array = (shared > 0) & (shared < np.minimum(depths[one], depths[other]))
        return apart

    def _limbs(self, kind: Kind) -> tuple[Array, ...]:
        """Return the likeliest limbs' joints [limbs, 3], bones [limbs, 2], misfits and costs, and
        what their names are worth if the other limb's fit too."""
        high, low, end = np.nonzero(self._exists[:, self._tops] & self._exists)
        middle = self._tops[low, end]
        joints = np.stack([self._tops[high, middle], middle, end], axis=1)
        bones = np.stack([self._lengths[high, middle], self._lengths[low, end]], axis=1)
        length = bones.sum(axis=1)
        # This much and no more, since a hand may hold a prop.
        overhang = ((self._reach[end] / length - kind.extremity) / 0.15).clip(0, 2.5) ** 2
        kinks = self._kinks[high, middle] + self._kinks[low, end]
        ratio, named = kind.lower.misfit(bones[:, 1], bones[:, 0]), self.named(joints, kind)
        misfit = (ratio + overhang + kinks) / 2  # halved, since the other side repeats it
        signs = self._costs[high, middle] + (self._costs + self._end_costs[kind])[low, end]
        cost = misfit + signs - _HINT_WORTH * named.sum(axis=1)
        vouched = _VOUCHED_WORTH * named.sum(axis=1) * (named.all(axis=1) & (ratio < 25))
        kept = _likeliest(cost - vouched, length, _KEPT_LIMBS)
        return tuple(values[kept] for values in (joints, bones, misfit, cost, vouched))

    def named(self, joints: Array, kind: Kind) -> Array:
        """Say how well the names of limbs' `joints` [..., 3] fit their parts, from 0 to 1."""
        fits: Array = self._parts[joints, kind.first_part + np.arange(3)]
        return fits


def norm(vectors: Array) -> Array:
    """Return the lengths of `vectors` [..., 3]."""
    lengths: Array = np.sqrt(np.einsum("...a,...a", vectors, vectors))
    return lengths


def _likeliest(cost: Array, size: Array, count: int) -> Array:
    """Choose the candidates to go on with. Fingers and hair are many, so large ones come first."""
    hopeful = np.flatnonzero(cost < _HOPELESS)
    return hopeful[np.argsort(cost[hopeful] - 6 * np.log(size[hopeful]), kind="stable")[:count]]


def _shared_ancestors(parents: Array) -> Array:
    shared = np.zeros((len(parents), len(parents)), np.int16)
    for joint, parent in enumerate(parents.tolist()):
        shared[joint, :joint] = shared[:joint, joint] = shared[parent, :joint]
        shared[joint, joint] = shared[parent, parent] + 1
    return shared


def _branches(parents: Array, steps: Array) -> tuple[Array, Array, Array]:
    """Find each joint's farthest descendant, the length of bone that leads there, and whether a
    sibling carries more bone than it does."""
    count = len(parents)
    tips, reach, bulk, heaviest = list(range(count)), [0.0] * count, steps.tolist(), [0.0] * count
    for joint in np.flatnonzero(parents != np.arange(count))[::-1].tolist():
        parent = parents[joint]
        if (far := reach[joint] + steps[joint]) > reach[parent]:
            tips[parent], reach[parent] = tips[joint], far
        bulk[parent] += bulk[joint]
        heaviest[parent] = max(heaviest[parent], bulk[joint])
    return np.array(tips), np.array(reach), bulk < 0.99 * np.array(heaviest)[parents]
