"""Robot motion in arrays, as retargeters and trackers write it."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from ...model.kinematics import link_positions
from ...model.robot import Robot
from ..archives import Arrays
from ..conforming import WXYZ, Poses
from ..hints import Hints
from .found import Found, Notes, read_rate
from .joints import G1_WITHOUT_WRISTS, Layout, by_name, by_order, layouts

_MAX_MISFIT = 0.06
"""Metres. Versions of one robot differ by a centimetre, and another joint order by a limb."""
_CHECKED_FRAMES = 500
_HOLOMOTION_PREFIXES = ("ref_", "ft_ref_", "robot_", "")
_NAMES = ("joint_names", "dof_names")
_OF_A_HUMAN = ("pose_quat_global", "trans_orig", "beta", "betas")


def robot_reader(arrays: Arrays) -> Callable[[Robot, Hints], Found] | None:
    """Return the function that reads these entries, if their keys are those of a robot's motion."""
    if "dof_pos" in arrays and "root_pos" in arrays:
        return partial(_gmr, arrays)
    if "dof_pos" in arrays and "root_trans" in arrays:
        return partial(_phuma, arrays)
    if "root_trans_offset" in arrays and (
        "dof" in arrays
        or ("pose_aa" in arrays and not arrays.first(*_OF_A_HUMAN) and arrays["pose_aa"].ndim > 2)
    ):
        return partial(_phc, arrays)
    if "joint_pos" in arrays and "body_pos_w" in arrays:
        return partial(_beyond_mimic, arrays)
    for prefix in _HOLOMOTION_PREFIXES:
        if f"{prefix}dof_pos" in arrays and f"{prefix}global_translation" in arrays:
            return partial(_holomotion, arrays, prefix)
    return None


def _gmr(arrays: Arrays, robot: Robot, hints: Hints) -> Found:
    bodies = " ".join(arrays.texts("link_body_list"))
    # A G1's bodies are named for their joints, all but its torso.
    likely = [
        layout
        for layout in layouts(robot)
        if sum(name.removesuffix("_joint") not in bodies for name in layout) <= 1
    ]
    return _by_root(arrays, ("root_pos", "root_rot"), "GMR", likely, robot, hints)


def _phuma(arrays: Arrays, robot: Robot, hints: Hints) -> Found:
    return _by_root(arrays, ("root_trans", "root_ori"), "PHUMA", [G1_WITHOUT_WRISTS], robot, hints)


def _by_root(
    arrays: Arrays,
    root: tuple[str, str],
    maker: str,
    likely: Sequence[Layout],
    robot: Robot,
    hints: Hints,
) -> Found:
    joints, notes = _ordered(arrays, arrays.numbers("dof_pos", None, None), robot, likely)
    position, quat = (
        arrays.numbers(root[0], len(joints), 3),
        arrays.numbers(root[1], len(joints), 4),
    )
    fps, rate_notes = read_rate(arrays, hints, maker, 30)
    return Found("", Poses(position, quat[:, WXYZ], joints, fps), notes + rate_notes)


def _ordered(
    arrays: Arrays, angles: Array, robot: Robot, likely: Sequence[Layout] = ()
) -> tuple[Array, Notes]:
    if names := arrays.texts(arrays.first(*_NAMES)):
        return by_name(angles, names, robot, arrays.source)
    return by_order(angles, robot, arrays.source, likely)


def _phc(arrays: Arrays, robot: Robot, hints: Hints) -> Found:
    """PHC's own loader reads `pose_aa` alone: a rotation vector for the root, one for each hinge,
    and zeros for the points that it adds at the hands and the head."""
    position = arrays.numbers("root_trans_offset", None, 3)
    fitting: dict[Layout, Array] = {}
    if "pose_aa" in arrays:
        vectors = arrays.numbers("pose_aa", len(position), None, 3)
        if not vectors.size:
            raise arrays.error("pose_aa is empty. Write the motion again.")
        quat = Rotation.from_rotvec(vectors[:, 0]).as_quat()
        for layout in layouts(robot):
            if (angles := _hinge_angles(vectors[:, 1:], layout, robot)) is not None:
                fitting[layout] = angles
    else:
        quat = arrays.numbers("root_rot", len(position), 4)
    if "dof" in arrays:
        angles = arrays.numbers("dof", len(position), None)
    elif fitting:
        angles = next(iter(fitting.values()))
    else:
        raise arrays.error(
            "pose_aa does not turn about this robot's hinges. Choose its own robot, or retarget "
            "the human motion that it came from."
        )
    joints, notes = _ordered(arrays, angles, robot, list(fitting) or [G1_WITHOUT_WRISTS])
    fps, rate_notes = read_rate(arrays, hints, "PHC", 30)
    return Found("", Poses(position, quat[:, WXYZ], joints, fps), notes + rate_notes)


def _hinge_angles(vectors: Array, layout: Layout, robot: Robot) -> Array | None:
    """Return the angles [frames, layout], if `vectors` [frames, any, 3] turn about its axes."""
    turns, added = vectors[:, : len(layout)], vectors[:, len(layout) :]
    if turns.shape[1] < len(layout):
        return None
    own = dict(zip(robot.joint_names, robot.model.jnt_axis[1:], strict=True))
    axes = np.array([own.get(name, np.zeros(3)) for name in layout])
    angles: Array = np.sum(turns * axes, axis=2)
    askew = (turns - angles[..., None] * axes)[:, axes.any(axis=1)]
    return angles if np.abs(np.hstack([askew, added])).max() < 1e-3 else None


def _beyond_mimic(arrays: Arrays, robot: Robot, hints: Hints) -> Found:
    joints = arrays.numbers("joint_pos", None, None)
    fps, notes = read_rate(arrays, hints, "BeyondMimic", 50)
    places = arrays.numbers("body_pos_w", len(joints), None, 3)
    quats = arrays.numbers("body_quat_w", *places.shape[:2], 4)
    names, bodies = arrays.texts(arrays.first(*_NAMES)), arrays.texts("body_names")
    pelvis = bodies.index(robot.link_names[0]) if robot.link_names[0] in bodies else 0
    if pelvis >= places.shape[1]:
        raise arrays.error("body_pos_w holds no pelvis.")
    poses = Poses(places[:, pelvis], quats[:, pelvis], joints, fps)
    if not names:
        return Found("", _ordered_by_bodies(poses, places, robot, arrays), notes)
    if joints.shape[1] == len(names) + 7:  # Holosoma's begin with the pelvis's pose
        joints = joints[:, 7:]
    joints, joint_notes = by_name(joints, names, robot, arrays.source)
    return Found("", poses._replace(joints=joints), joint_notes + notes)


def _holomotion(arrays: Arrays, prefix: str, robot: Robot, hints: Hints) -> Found:
    joints = arrays.numbers(f"{prefix}dof_pos", None, None)
    places = arrays.numbers(f"{prefix}global_translation", len(joints), None, 3)
    quats = arrays.numbers(f"{prefix}global_rotation_quat", *places.shape[:2], 4)
    if not places.shape[1]:
        raise arrays.error(f"{prefix}global_translation holds no pelvis.")
    notes: Notes = ()
    try:
        fps = float(json.loads(arrays.texts("metadata")[0])["motion_fps"])
    except (LookupError, ValueError, TypeError, OverflowError, RecursionError):
        fps, notes = read_rate(arrays, hints, "HoloMotion", None)
    poses = Poses(places[:, 0], quats[:, 0, WXYZ], joints, fps)
    if places.shape[1] == len(robot.link_names):
        return Found("", _ordered_by_bodies(poses, places, robot, arrays), notes)
    joints, joint_notes = _ordered(arrays, joints, robot)
    return Found("", poses._replace(joints=joints), joint_notes + notes)


def _ordered_by_bodies(poses: Poses, places: Array, robot: Robot, arrays: Arrays) -> Poses:
    """Find the order of joints that a file does not name. MuJoCo lists a tree depth first and Isaac
    breadth first, and only the right order puts the bodies where the file says they are."""
    poses.check(robot, arrays.source)
    depths = np.array([len(robot.tree.path(0, link)) for link in range(len(robot.link_names))])
    bodies = robot.model.nbody - 1
    if places.shape[1] != bodies:
        raise arrays.error(
            f"its joint order is ambiguous: it names no joint, and has {places.shape[1]} bodies "
            f"for the robot's {bodies}. Add an array joint_names."
        )
    orders = np.arange(len(depths)), depths.argsort(stable=True).argsort()
    columns = [robot.model.jnt_bodyid - 1, orders[1]][: 1 + (bodies == len(depths))]
    some, misfits = slice(None, None, 1 + len(places) // _CHECKED_FRAMES), []
    for order, body_order in product(orders, columns):
        ordered = poses._replace(joints=poses.joints[:, order[1:] - 1])
        found = link_positions(robot.tree, ordered.qpos()[some])
        misfits.append((np.linalg.norm(found - places[some, body_order], axis=2).max(), ordered))
    misfit, best = min(misfits, key=lambda pair: pair[0])
    if misfit > _MAX_MISFIT:
        raise arrays.error(
            "its joint order is ambiguous: in MuJoCo's order and in Isaac's, its joints miss its "
            f"own bodies by {misfit:.2f} m or more. Check the robot, or add an array joint_names."
        )
    return best
