"""A robot's legs, arms and upright frame, from its tree and its proportions. No name is read."""

from dataclasses import dataclass
from itertools import combinations, product

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..robot_map import RobotMap, Sided
from ..soles import lowest_points
from .source import Source

_AXES = np.vstack([np.eye(3), -np.eye(3)])
_UNLIKE = 0.6
"""Two branches are twins if the logarithms of their masses and lengths differ by less, in sum."""
_SKEW = np.radians(10)
"""A robot's left is at most this far from an axis of its frame."""
_WRIST_JOINTS = 3


@dataclass(frozen=True)
class Limbs:
    """The links of a `Source` by their parts. Pairs are ordered left, right."""

    root: int
    """The body that is to float."""
    frame: Array
    """[3, 3]: columns that point forward, left and up, in that body's frame."""
    legs: Array
    """[side, joints]"""
    arms: Array
    """[side, joints], with no joints if the arms are fixed or absent."""


def find_limbs(source: Source, given: RobotMap) -> Limbs:
    """Find the limbs, or follow the map's `foot`, `hand`, `forward` and `up`. This turns
    `source.zero` upright."""
    twins = _twins(source)[:2]
    feet = [_chains_to(source, given, given.foot)] if given.foot else twins
    if given.hand and len(set(given.both(given.hand.body))) == 2:
        pairs = [*product(feet, [_chains_to(source, given, given.hand.body)])]
    else:  # The heavier limbs are tried as legs first, and having no arms comes last.
        pairs = [*product(feet, twins), *product(feet, [np.empty((2, 0), int)])]
    found = (pair for pair in pairs if _stands(source, *pair))
    legs, arms = next(found, (None, None))
    if legs is None or arms is None:
        raise UserError(
            f"this is no humanoid: it has {_summary(len(twins))}, and the task needs two legs "
            "under a trunk. If it has those, name its `foot` and its `hand` in a map."
        )
    root = _root_body(source, source.fork(np.append(legs[:, 0], arms[:, :1])))
    frame = _upright(source, root, legs, arms, given)
    _turn(source, root, frame)
    legs = legs if given.foot else legs[:, : _foot(source, legs) + 1]
    if not given.forward and _faces_backwards(source, legs, frame):
        _turn(source, root, frame := frame * [-1, -1, 1])
    if arms.size and not given.hand:
        arms = arms[:, : min(_hand(source, arm) for arm in arms) + 1]
    sideways = source.zero.xanchor[:, 1]
    legs, arms = (pair[np.argsort(-sideways[pair].sum(axis=1))] for pair in (legs, arms))
    return Limbs(root, frame, legs, arms)


def middle_joint(anchors: Array, axes: Array, end: Array, first: bool = False) -> int:
    """Find a limb's knee or elbow among its joints [n, 3], given the point at its `end`.

    Its axis passes far from both ends. A wrist with a long hand does too, and so an elbow is the
    `first` that comes near the best.
    """
    start = anchors[min(1, len(anchors) - 2)]
    arms = [np.linalg.norm(np.cross(point - anchors, axes), axis=1) for point in (start, end)]
    score = np.minimum(*arms)
    return int((score >= 0.6 * score.max()).argmax() if first else score.argmax())


def _summary(pairs: int) -> str:
    return ("no pair of limbs", "one pair of limbs, but not those", "four limbs, but not those")[
        pairs
    ]


def _twins(source: Source) -> list[Array]:
    """List the pairs of like branches as chains [2, joints], with the heaviest first."""
    anchors, below, parent = source.zero.xanchor, source.below, source.tree.parent
    ends = np.array([source.centre(link) for link in range(len(anchors))])
    reach = (below * np.linalg.norm(ends - anchors[:, None], axis=2)).max(axis=1) + 1e-6
    build = np.log([source.carried, reach]).T
    pairs: list[Array] = []
    for link in reversed(range(len(anchors))):
        # A branch that has long twins of its own is a trunk. Short ones are fingers.
        branches = [
            chain
            for child in np.flatnonzero(parent == link).tolist()
            if len(chain := _chain(source, child)) > 1
            and not any(
                below[child, pair[0, 0]]
                and source.carried[pair[:, 0]].sum() > 0.2 * source.carried[child]
                and pair.shape[1] > 2
                and reach[pair[0, 0]] > 0.4 * reach[child]
                for pair in pairs
            )
        ]
        unlike = {
            (a, b): abs(build[branches[a][0]] - build[branches[b][0]]).sum()
            for a, b in combinations(range(len(branches)), 2)
        }
        taken: set[int] = set()
        for both in sorted(unlike, key=unlike.__getitem__):
            if unlike[both] < _UNLIKE and taken.isdisjoint(both):
                taken.update(both)
                pairs.append(np.array(list(zip(*(branches[i] for i in both), strict=False))).T)
    return sorted(pairs, key=lambda pair: -source.carried[pair[:, 0]].sum())


def _chain(source: Source, link: int) -> list[int]:
    """Follow the heaviest branch from `link` to its end. Cranks and rods are lighter."""
    children = np.flatnonzero(source.tree.parent == link)
    rest = _chain(source, children[source.carried[children].argmax()]) if len(children) else []
    return [int(link), *rest]


def _chains_to(source: Source, given: RobotMap, names: Sided) -> Array:
    ends = source.link_of[[source.body(name) for name in given.both(names)]]
    left, right = (source.tree.path(source.fork(ends), end) for end in ends)
    if len(left) != len(right) or len(left) < 2:
        raise UserError(f"{names} must end two limbs with as many joints as each other.")
    return np.array([left, right])


def _stands(source: Source, legs: Array, arms: Array) -> bool:
    """Tell whether the legs point away from the chest, as those of no quadruped do."""
    if legs.shape[1] < 3 or source.below[np.ix_(legs[:, 0], arms[:, :1].ravel())].any():
        return False
    hips = source.zero.xanchor[legs[:, 0]].mean(axis=0)
    feet = np.mean([source.centre(link) for link in legs[:, -1]], axis=0)
    spine, leg = _chest(source, legs, arms) - hips, hips - feet
    if not arms.size and leg[2] < 0.7 * np.linalg.norm(leg):
        return False  # two arms on a stand also point away from it, but not down
    return bool(spine @ leg > 0.7 * np.linalg.norm(spine) * np.linalg.norm(leg))


def _chest(source: Source, legs: Array, arms: Array) -> Array:
    """Return the middle [3] of the shoulders, or with no arms the centre of the trunk's mass."""
    if arms.size:
        return np.asarray(source.zero.xanchor[arms[:, 0]].mean(axis=0))
    trunk = np.flatnonzero(~source.below[np.ix_(legs[:, 0], source.link_of[1:])].any(axis=0)) + 1
    return np.asarray(np.average(source.zero.xipos[trunk], 0, source.model.body_mass[trunk]))


def _root_body(source: Source, link: int) -> int:
    """Find the first body of a link that is more than a frame of reference."""
    masses = source.model.body_mass * (source.link_of == link)
    return int((masses > 0.05 * masses.max()).argmax())


def _upright(source: Source, root: int, legs: Array, arms: Array, given: RobotMap) -> Array:
    """Choose among the root's own axes, or else the world's, those nearest to up and sideways."""
    own = source.zero.xmat[root].reshape(3, 3)
    anchors = source.zero.xanchor @ own
    rise = _chest(source, legs, arms) @ own - anchors[legs[:, -1]].mean(axis=0)
    across = anchors[legs[0]].mean(axis=0) - anchors[legs[1]].mean(axis=0)
    measured = np.array([one / (np.linalg.norm(one) + 1e-9) for one in (across, rise)])
    placed = Rotation.from_quat(source.model.body_quat[1], scalar_first=True).as_matrix() @ own
    choices = [axes[(measured @ axes.T).argmax(axis=1)] for axes in (_AXES, _AXES @ placed)]
    errors = np.arccos(np.sum(np.array(choices) * measured, axis=2).clip(-1, 1))
    best = int(errors[0].sum() > errors[1].sum() + _SKEW / 2)
    left, up = choices[best]
    up = np.array(given.up or up, float)
    left = np.cross(up, given.forward) if given.forward else left
    forward = np.cross(left, up)
    if np.linalg.norm(forward) < 1e-6 or (errors[best, 0] > _SKEW and not given.forward):
        raise UserError("it is not clear which way it faces. Give `forward` and `up` in a map.")
    frame = np.column_stack([forward, np.cross(up, forward), up])
    return np.asarray(frame / np.linalg.norm(frame, axis=0))


def _turn(source: Source, root: int, frame: Array) -> None:
    """Pose `source.zero` with the root body at the origin, and its `frame` along the world's."""
    zero = source.zero
    turn = Rotation.from_matrix(zero.xmat[root].reshape(3, 3) @ frame).inv()
    top = turn * Rotation.from_quat(zero.qpos[3:7], scalar_first=True)
    zero.qpos[:7] = *turn.apply(zero.qpos[:3] - zero.xpos[root]), *top.as_quat(scalar_first=True)
    mujoco.mj_kinematics(source.model, zero)


def _points(source: Source, link: int) -> Array:
    """Return points [n, 3] of a link's shapes, among which are its lowest."""
    geoms = np.flatnonzero(source.link_of[source.model.geom_bodyid] == link)
    return lowest_points(source.model, source.zero, geoms)


def _foot(source: Source, legs: Array) -> int:
    """Find the place in a leg of the link that stands on the floor. Toes pitch after it."""
    heights = source.zero.xanchor[legs[0], 2]
    lowest = np.array([_points(source, link)[:, 2].min(initial=np.inf) for link in legs[0]])
    if lowest.min() > heights.min() + (margin := 0.02 * np.ptp(heights)):
        raise UserError(
            "its feet have no shape to stand on. Give each a box, or a mesh that is STL or OBJ."
        )
    grounded, pitching = lowest < lowest.min() + margin, abs(source.zero.xaxis[legs[0], 1]) > 0.7
    foot = max(2, int(grounded.argmax()))
    return foot + int((grounded & ~pitching)[foot + 1 : foot + 2].any())


def _faces_backwards(source: Source, legs: Array, frame: Array) -> bool:
    """Knees bend to the back, and toes point to the front. If those disagree or say nothing, the
    file's x is forward."""
    anchors, axes = source.zero.xanchor[legs[0]], source.zero.xaxis[legs[0]]
    knee = middle_joint(anchors, axes, anchors[-1])
    bend = source.model.jnt_range[legs[0, knee]].mean() * axes[knee, 1]
    ankle, along = anchors[knee + 1 :, 0].mean(), _points(source, legs[0, -1])[:, 0]
    toes = (along.min() + along.max()) / 2 - ankle if len(along) else 0
    votes = np.trunc([bend / 0.2, toes / (0.015 * np.ptp(anchors[:, 2]))]).clip(-1, 1)
    return bool(votes.sum() + frame[0, 0] / 2 < 0)


def _hand(source: Source, arm: Array) -> int:
    """Find the place in an arm of its last wrist joint. A finger has others of its like beside
    it, or slides."""
    carried, parent = source.carried, source.tree.parent
    for place, link in enumerate(arm[2:], 2):
        beside = carried[parent == parent[link]].sum() - carried[link]
        if not source.is_hinge[link] or beside > 0.4 * carried[link]:
            arm = arm[:place]
            break
    anchors, axes = source.zero.xanchor[arm], source.zero.xaxis[arm]
    elbow = middle_joint(anchors, axes, 2 * source.centre(arm[-1]) - anchors[-1], first=True)
    return min(len(arm) - 1, elbow + _WRIST_JOINTS)
