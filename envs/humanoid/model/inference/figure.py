"""The joints and the proportions of a rebuilt robot: its hips, knees and elbows, and its stance."""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np
from scipy.optimize import least_squares

from simgym.utils.arrays import Array

from ..kinematics import Tree, at_zero, links_of_bodies, local_poses, rotate_vectors
from ..soles import lowest_points
from .limbs import middle_joint

_KNEE_BEND, _ELBOW_BEND, _ARM_BACK = 0.42, 0.57, 0.15
"""The radians of the built-in G1's stance."""
_ALONG = np.cos(np.radians(30))
"""A joint whose axis is nearer than this to a segment of the arm twists that segment."""


class Figure:
    """A rebuilt robot with every joint at zero. Links are a `Tree`'s, and vectors are in the
    root's frame."""

    def __init__(self, model: mujoco.MjModel, feet: Sequence[str], hands: Sequence[str]) -> None:
        self.model, self.tree, self.zero = model, Tree.from_model(model), at_zero(model)
        mujoco.mj_comPos(model, self.zero)
        self.link_of = links_of_bodies(model)
        self.joint_names = [model.joint(joint).name for joint in range(1, model.njnt)]
        limits = np.where(model.jnt_limited[:, None], model.jnt_range, [-np.pi, np.pi])
        self.lower, self.upper = limits.T
        self.legs, self.arms = (
            self._limbs(feet),
            self._limbs(hands) if hands else np.empty((2, 0), int),
        )
        """[side, joints]. With no `hands`, the arms have no joints."""
        anchors, axes = self.zero.xanchor[self.legs[0]], self.zero.xaxis[self.legs[0]]
        self.knee = int(np.clip(middle_joint(anchors, axes, anchors[-1]), 1, len(anchors) - 2))
        self.hip = int(abs(axes[: self.knee, 1]).argmax())
        """Places in a leg: of its knee, and of the joint before it that swings it forward most."""
        hip, knee, ankle = self.zero.xanchor[self.legs[0, [self.hip, self.knee, -1]]][:, ::2]
        thigh, shin = knee - hip, ankle - knee
        self.leg_length = float(np.linalg.norm(thigh) + np.linalg.norm(shin))
        self.bend = float(np.arctan2(thigh[0], -thigh[1]) - np.arctan2(shin[0], -shin[1]))
        """The radians by which the knees are bent at zero."""
        self.elbow, self.directions = 1, np.tile([0.0, 0, -1], (2, 2, 1))
        """The elbow's place in an arm, and [side, 2, 3] along the upper arm and the forearm."""
        masses = np.bincount(self.link_of[1:], model.body_mass[1:])
        masses[self.legs] = 0
        self.torso = int(masses.argmax())
        """The link that the arms hang from, or with none the heaviest."""
        if hands:
            anchors, axes = self.zero.xanchor[self.arms[0]], self.zero.xaxis[self.arms[0]]
            self.elbow = max(1, middle_joint(anchors, axes, self._tip(self.arms[0]), first=True))
            self.directions = np.array([self._arm_directions(arm) for arm in self.arms])
            self.torso = int(self.tree.parent[self.arms[0, 0]])

    def bodies(self, links: Array) -> list[str]:
        """Return the names of the bodies that the joints of `links` turn."""
        return [self.model.body(body).name for body in self.model.jnt_bodyid[links]]

    def points(self, link: int) -> Array:
        """Return points [n, 3] of a link's collision shapes, among which are its lowest."""
        own = self.link_of[self.model.geom_bodyid] == link
        return lowest_points(
            self.model, self.zero, np.flatnonzero(own & (self.model.geom_contype > 0))
        )

    def stance(self, splay: float) -> Array:
        """Find a relaxed pose [joints], with the arms swung outward by `splay` radians."""
        angles = np.zeros(len(self.lower)).clip(self.lower, self.upper)
        for side, outward in enumerate((splay, -splay)):
            self._bend_leg(angles, self.legs[side])
            if self.arms.size:
                self._hang_arm(angles, side, outward)
        return np.asarray(angles.round(2).clip(self.lower, self.upper)[1:] + 0.0)

    def _limbs(self, ends: Sequence[str]) -> Array:
        left, right = (self.tree.path(0, self.link_of[self.model.body(end).id]) for end in ends)
        return np.array([np.setdiff1d(left, right), np.setdiff1d(right, left)])

    def _tip(self, arm: Array) -> Array:
        centre = self.zero.subtree_com[self.model.jnt_bodyid[arm[-1]]]
        return np.asarray(2 * centre - self.zero.xanchor[arm[-1]])

    def _arm_directions(self, arm: Array) -> list[Array]:
        anchors, axes, elbow = self.zero.xanchor[arm], self.zero.xaxis[arm], self.elbow
        found = []
        for span, twisting in (
            (anchors[elbow] - anchors[min(1, elbow - 1)], axes[elbow - 1 : elbow]),
            (self._tip(arm) - anchors[elbow], axes[elbow + 1 : elbow + 2]),
        ):
            # A joint may be placed anywhere on its axis.
            span = _unit(span - axes[elbow] * (span @ axes[elbow]))
            along = (axis * np.sign(axis @ span) for axis in twisting if abs(axis @ span) > _ALONG)
            found.append(next(along, span))
        return found

    def _bend_leg(self, angles: Array, leg: Array) -> None:
        knee, anchors = leg[self.knee], self.zero.xanchor
        wanted = (_KNEE_BEND - self.bend) * np.sign(self.zero.xaxis[knee, 1])
        angles[knee] = wanted.clip(self.lower[knee], self.upper[knee])
        place = np.array([anchors[leg[self.hip], 0], anchors[leg[-1], 1]])

        def errors(poses: Array) -> Array:
            foot = poses[leg[-1]]
            return np.append((foot[:2] - place) / self.leg_length, 4 * foot[4:])

        self._solve(angles, np.delete(leg, self.knee), errors, 0.003)

    def _hang_arm(self, angles: Array, side: int, outward: float) -> None:
        pitch = np.array([-_ARM_BACK, _ELBOW_BEND - _ARM_BACK])
        wanted = _unit(np.column_stack([np.sin(pitch), [outward] * 2, -np.cos(pitch)]))
        arm = self.arms[side, : self.elbow + 1]

        def errors(poses: Array) -> Array:
            directions = rotate_vectors(poses[arm[-2:], 3:], self.directions[side])
            return np.ravel((directions - wanted) * [[2], [1]])

        self._solve(angles, arm, errors, 0.1)

    def _solve(
        self, angles: Array, links: Array, errors: Callable[[Array], Array], pull: float
    ) -> None:
        """Set the `angles` of `links` so that the `errors` of all links' poses are least. `pull`
        draws them to zero."""
        lower, upper = self.lower[links], self.upper[links]

        def residuals(values: Array) -> Array:
            angles[links] = values
            poses = local_poses(self.tree, np.append(np.zeros(6), angles)[None])[0]
            return np.append(errors(poses), pull * values)

        starts = angles[links], (lower + upper) / 2
        fits = [least_squares(residuals, x, bounds=(lower, upper), xtol=1e-4) for x in starts]
        angles[links] = min(fits, key=lambda fit: fit.cost).x


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))
