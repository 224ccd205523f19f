"""Other programs' files of robot motion: GMR, BeyondMimic, mjlab, Holosoma and HoloMotion."""

import json
from itertools import product

import numpy as np

from simgym.utils.arrays import Array

from ..model.kinematics import link_positions
from ..model.robot import Robot
from .archives import Arrays
from .clip import joint_order
from .conforming import WXYZ, Poses

_MAX_MISFIT = 0.06
"""Metres. Versions of one robot differ by a centimetre, and another joint order by a limb."""
_CHECKED_FRAMES = 500
_HOLOMOTION_PREFIXES = ("ref_", "ft_ref_", "robot_", "")


def read_poses(arrays: Arrays, robot: Robot) -> Poses | None:
    """Read the motion, if the keys are those of a known format."""
    if "root_pos" in arrays and "dof_pos" in arrays:
        return _gmr(arrays)
    if "joint_pos" in arrays and "body_pos_w" in arrays:
        return _beyond_mimic(arrays, robot)
    for prefix in _HOLOMOTION_PREFIXES:
        if f"{prefix}dof_pos" in arrays and f"{prefix}global_translation" in arrays:
            return _holomotion(arrays, prefix, robot)
    return None


def _gmr(arrays: Arrays) -> Poses:
    joints = arrays.numbers("dof_pos", None, None)
    position = arrays.numbers("root_pos", len(joints), 3)
    quat = arrays.numbers("root_rot", len(joints), 4)
    return Poses(position, quat[:, WXYZ], joints, arrays.rate("fps"))


def _beyond_mimic(arrays: Arrays, robot: Robot) -> Poses:
    joints, fps = arrays.numbers("joint_pos", None, None), arrays.rate("fps")
    places = arrays.numbers("body_pos_w", len(joints), None, 3)
    quats = arrays.numbers("body_quat_w", *places.shape[:2], 4)
    names, bodies = arrays.texts("joint_names"), arrays.texts("body_names")
    pelvis = bodies.index(robot.link_names[0]) if robot.link_names[0] in bodies else 0
    if pelvis >= places.shape[1]:
        raise arrays.error("body_pos_w holds no pelvis.")
    poses = Poses(places[:, pelvis], quats[:, pelvis], joints, fps)
    if not names:
        return _ordered_by_bodies(poses, places, robot, arrays)
    if joints.shape[1] - len(names) not in (0, 7):  # Holosoma's begin with the pelvis's pose
        raise arrays.error(f"joint_pos has {joints.shape[1]} columns for {len(names)} joint_names.")
    return poses._replace(
        joints=joints[:, -len(names) :][:, joint_order(names, robot, arrays.source)]
    )


def _holomotion(arrays: Arrays, prefix: str, robot: Robot) -> Poses:
    joints = arrays.numbers(f"{prefix}dof_pos", None, None)
    places = arrays.numbers(f"{prefix}global_translation", len(joints), None, 3)
    quats = arrays.numbers(f"{prefix}global_rotation_quat", *places.shape[:2], 4)
    try:
        fps = float(json.loads(arrays.texts("metadata")[0])["motion_fps"])
        poses = Poses(places[:, 0], quats[:, 0, WXYZ], joints, fps)
    except (LookupError, ValueError, TypeError, RecursionError):
        raise arrays.error("it needs a body, and JSON metadata that gives motion_fps.") from None
    complete = places.shape[1] == len(robot.link_names)
    return _ordered_by_bodies(poses, places, robot, arrays) if complete else poses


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
