"""From a captured human to `Targets`.

Skeletons disagree on units, axes and rest pose. So limbs are read from joint positions, and the
pelvis, the feet and the hands are calibrated from the motion itself wherever it shows enough.
"""

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ...model.robot import Robot
from ...model.robot_map import SIDES
from ..bvh import Bvh
from ..clip import FPS, MIN_FRAMES
from ..hints import Hints
from ..signals import SMOOTHING_SECONDS, remove_spikes, resample, smooth
from ..skeletons.skeleton import LIMBS, ROLES, find_roles
from ..smpl import Smpl
from ..targets import Targets, frame_from, transform, unit
from .extremities import foot_axes, hand_axes, palm_joint, tip
from .touching import body_points
from .upright import AXES, Sample, find_up, given_up, nearest_axis

SPIKE_METRES = 0.12
SPIKE_RADIANS = 0.3
HAND_SMOOTHING_SECONDS = 0.04
ARM_SPLAY = 0.25
"""Radians by which a hanging arm is swung outward: the robot's hips are wider than a human's."""


class Human:
    """A capture that is understood: its limbs are found, and it is upright and a robot's size."""

    def __init__(self, bvh: Bvh, robot: Robot, source: str, hints: Hints) -> None:
        self._bvh, self._robot = bvh, robot
        roles, self.notes = find_roles(bvh, source, hints.skeleton)
        self._limbs = np.array([[roles[role] for role in limb] for limb in LIMBS]).reshape(2, 2, 3)
        lineages = zip(*(bvh.lineage(roles[f"{side}_hip"]) for side in SIDES), strict=False)
        if not (shared := [left for left, right in lineages if left == right]):
            raise UserError(f"{source}: the two hips belong to different skeletons.")
        self._pelvis, self._twists = shared[-1], hints.wrists
        self._palms = [palm_joint(bvh, j) if hints.wrists else j for j in self._limbs[1, :, 2]]
        self._poses = poses = bvh.world_poses([*roles.values(), *self._palms])
        points = np.stack([poses[roles[role]][0] for role in ROLES], axis=1)
        limbs = points.reshape(-1, 2, 2, 3, 3)
        bones = np.linalg.norm(np.diff(limbs, axis=3), axis=-1).mean(axis=0)
        spans = np.linalg.norm(limbs[:, :, 0, 0] - limbs[:, :, 1, 0], axis=-1).mean(axis=0)
        if min(bones.min(), spans.min()) <= 1e-3 * bones.max():
            raise UserError(f"{source}: two mapped joints coincide. Check the offsets and the map.")
        self._leg = bones[0].sum(axis=1).mean()
        points /= self._leg

        self._first = first = int(_starts_with_calibration_pose(points))
        self.start = first * bvh.frame_time
        """The seconds of the source that are dropped."""
        if round((len(points) - first - 1) * bvh.frame_time * FPS) + 1 < MIN_FRAMES:
            needed = (MIN_FRAMES - 1) / FPS
            raise UserError(f"{source}: the motion is too short. It needs {needed} s.")
        self._rest = _rest_axes(bvh, self._limbs)
        up = self._find_up(points, source, hints)
        self._upright = frame_from(np.eye(3)[np.abs(up).argmin()], up).T
        self._points = points[first:] @ self._upright.T
        """[frames, 12, 3], in leg lengths."""

    def _find_up(self, points: Array, source: str, hints: Hints) -> Array:
        bvh, first = self._bvh, self._first
        if given := hints.up or (hints.skeleton and hints.skeleton.up):
            return given_up(given)
        feet = [transform(self._poses[j][1], unit(tip(bvh, j))) for j in self._limbs[0, :, 2]]
        toes = points[:, [2, 5]] + 0.18 * np.stack(feet, axis=1)
        sample = Sample.of(points[first:], toes[first:], bvh.frame_time)
        # SMPL's rest pose is the same in every world.
        at_rest = None if self._rest is None or isinstance(bvh, Smpl) else self._rest[:, 2]
        up, notes = find_up(sample, given_up(bvh.up) if bvh.up else at_rest, source)
        self.notes += notes
        return up

    def targets(self) -> Targets:
        """Clean the capture, and resample it to the clip rate."""
        robot, clean = self._robot, self._clean
        legs, arms = np.moveaxis(robot.leg_length * self._points.reshape(-1, 2, 2, 3, 3), 1, 0)
        hips, spike = legs[:, :, 0].mean(axis=1), SPIKE_METRES * robot.size
        spine = unit(arms[:, :, 0].mean(axis=1) - hips)
        pelvis_up = _pelvis_up(self._rotation(self._pelvis), spine, self._rest)
        pelvis = frame_from(clean(unit(legs[:, 0, 0] - legs[:, 1, 0])), clean(pelvis_up))
        torso = frame_from(clean(unit(arms[:, 0, 0] - arms[:, 1, 0])), clean(spine))
        centre = clean(hips, spike)
        position = centre - transform(pelvis, robot.hip_points.mean(axis=0))
        robot_hips = position[:, None] + transform(pelvis[:, None], robot.hip_points)

        hands, thumbs = np.stack([self._hand(side) for side in range(2)], axis=2)
        bones = np.concatenate([clean(unit(np.diff(arms, axis=2))), hands[:, :, None]], axis=2)
        around = clean(np.stack([legs, arms], axis=1) - hips[:, None, None, None], spike)
        legs, arms = np.moveaxis(centre[:, None, None, None] + around, 1, 0)
        return Targets(
            pelvis_position=position,
            pelvis_rotation=pelvis,
            torso_rotation=torso,
            foot_position=robot_hips + legs[:, :, 2] - legs[:, :, 0],
            foot_rotation=np.stack([self._foot(side) for side in range(2)], axis=1),
            arm_directions=splay(unit(bones), torso),
            thumb_directions=thumbs if self._twists else None,
            body_points=body_points(legs, arms, hands, robot.size),
        )

    def figure(self) -> tuple[Array, list[int]]:
        """Return the places [frames, joints, 3] of the body's joints from the middle of the hips,
        in the frame and at the rate of `targets`, and each joint's parent."""
        bvh = self._bvh
        top = max(set(bvh.lineage(self._pelvis)) & set(bvh.lineage(self._limbs[1, 0, 0])))
        joints = [joint for joint in range(len(bvh.joints)) if top in bvh.lineage(joint)]
        poses = bvh.world_poses(joints)
        points = np.stack([poses[joint][0][self._first :] for joint in joints], axis=1)
        points = points / self._leg @ self._upright.T - self._points[:, None, [0, 3]].mean(axis=2)
        parents = [-1, *(joints.index(bvh.joints[joint].parent) for joint in joints[1:])]
        return resample(self._robot.leg_length * points, 1 / bvh.frame_time), parents

    def _rotation(self, joint: int) -> Array:
        rotated: Array = self._upright @ self._poses[joint][1][self._first :]
        return rotated

    def _foot(self, side: int) -> Array:
        ankle, leg = self._limbs[0, side, 2], self._points[:, 3 * side : 3 * side + 3]
        toe, floor = tip(self._bvh, ankle), self._points[..., 2].min(axis=1)
        axes = foot_axes(self._rotation(ankle), leg, toe, floor, self._rest, self._bvh.frame_time)
        return frame_from(*map(self._clean, axes))

    def _hand(self, side: int) -> Array:
        """Return the directions [2, frames, 3] of a hand and of its thumb."""
        bvh, (_, elbow, wrist), palm = self._bvh, self._limbs[1, side], self._palms[side]
        bone = tip(bvh, palm)
        forearm = _rest_place(bvh, wrist) - _rest_place(bvh, elbow)
        upper_arm = self._rotation(bvh.joints[elbow].parent)
        arm = self._points[:, 6 + 3 * side : 9 + 3 * side]
        axes = hand_axes(
            self._rotation(palm), bone if bone.any() else forearm, upper_arm, arm, self._rest
        )
        return unit(np.stack([smooth(self._clean(axis), HAND_SMOOTHING_SECONDS) for axis in axes]))

    def _clean(self, vectors: Array, tolerance: float = SPIKE_RADIANS) -> Array:
        """Remove spikes and jitter from vectors [frames, ..., 3], and resample them to the clip
        rate."""
        fps, tracks = 1 / self._bvh.frame_time, vectors.reshape(len(vectors), -1, 3)
        repaired = remove_spikes(tracks, tolerance, fps).reshape(vectors.shape)
        return resample(smooth(repaired, SMOOTHING_SECONDS, fps), fps)


def _starts_with_calibration_pose(points: Array) -> bool:
    """Tell whether frame 0 is a T-pose or rest pose: the body jumps from it, and then moves on."""
    steps = np.linalg.norm(np.diff(points[:12], axis=0), axis=-1).max(axis=1)
    return len(steps) > 1 and bool(steps[0] > max(0.092, 5 * np.median(steps[1:])))


def _rest_place(bvh: Bvh, joint: int) -> Array:
    return np.asarray(np.sum([bvh.joints[above].offset for above in bvh.lineage(joint)], axis=0))


def _rest_axes(bvh: Bvh, limbs: Array) -> Array | None:
    """Return the forward, left and up axes of the rest pose as columns, if it is a standing body's.
    In many rigs every bone lies along one axis."""
    legs, arms = np.reshape([_rest_place(bvh, joint) for joint in limbs.ravel()], (2, 2, 3, 3))
    spine = unit(arms[:, 0].mean(axis=0) - legs[:, 0].mean(axis=0))
    up = AXES[nearest_axis(spine)]
    lefts = unit(np.array([legs[0, 0] - legs[1, 0], arms[0, 0] - arms[1, 0]]))
    rising = np.vstack([spine, *-unit(np.diff(legs, axis=1))]) @ up
    stands = rising.min() > 0.85 and lefts[0] @ lefts[1] > 0.9 and abs(lefts[0] @ up) < 0.3
    return frame_from(lefts[0], up) if stands else None


def _pelvis_up(pelvis: Array, spine: Array, rest: Array | None) -> Array:
    """Return the direction [frames, 3] that is up in the pelvis. It is that of a standing rest
    pose, or else the spine's where the body is most upright, since a rig's axes may lean."""
    upright = spine[:, 2] >= np.quantile(spine[:, 2], 0.7)
    local = unit(transform(pelvis.mT, spine)[upright].mean(axis=0))
    if rest is not None and rest[:, 2] @ local > np.cos(np.radians(35)):
        local = rest[:, 2]
    return transform(pelvis, local)


def splay(directions: Array, torso: Array) -> Array:
    """Swing hanging arms' `directions` [frames, side, 3, 3] outward from `torso` [frames, 3, 3]."""
    hanging = np.clip(-transform(torso.mT[:, None, None], directions)[..., 2:], 0, 1)
    outward = torso[:, None, None, :, 1] * np.array([1, -1])[:, None, None]
    return unit(directions + ARM_SPLAY * hanging * outward)
