"""Captures made from a clip, so that the retargeter can be timed and tested with no data."""

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from ..model.kinematics import local_poses
from ..model.robot import Robot
from . import smpl
from .clip import FPS, Clip
from .signals import resample

_AXES = {"z": [0, 1, 2], "y": [1, 2, 0], "x": [2, 0, 1]}
_TIPS = {"Foot": (0.12, 0, -0.03), "Hand": (0.1, 0, 0)}


def _skeleton() -> list[tuple[str, int, str, str]]:
    """List each joint's name and depth, depth first, and the G1 links that place and rotate it."""
    legs, arms = [], []
    for side in ("left", "right"):
        name = side.title()
        legs += [
            (f"{name}UpLeg", 1, f"{side}_hip", f"{side}_hip_yaw_link"),
            (f"{name}Leg", 2, f"{side}_knee_link", f"{side}_knee_link"),
            (f"{name}Foot", 3, f"{side}_ankle_roll_link", f"{side}_ankle_roll_link"),
        ]
        arms += [
            (f"{name}Arm", 2, f"{side}_shoulder_roll_link", f"{side}_shoulder_yaw_link"),
            (f"{name}ForeArm", 3, f"{side}_elbow_link", f"{side}_elbow_link"),
            (f"{name}Hand", 4, f"{side}_wrist_yaw_link", f"{side}_wrist_yaw_link"),
        ]
    return [("Hips", 0, "pelvis", "pelvis"), *legs, ("Spine", 1, "torso_link", "torso_link"), *arms]


def synthetic_bvh(
    clip: Clip,
    robot: Robot,
    fps: float = 120,
    order: str = "ZYX",
    up: str = "y",
    unit: float = 0.01,
) -> str:
    """Write the text of a BVH file of a ball-jointed figure that moves as the G1 does in `clip`.

    `order` is the rotation channels' order, `up` the vertical axis and `unit` is in metres.
    """
    qpos = resample(clip.qpos, FPS, fps)
    poses = local_poses(robot.tree, np.vstack([robot.model.qpos0, qpos]))
    places = dict(zip(robot.link_names, poses[0, :, :3], strict=True))
    places["left_hip"], places["right_hip"] = robot.hip_points
    basis = Rotation.from_matrix(np.eye(3)[_AXES[up]])
    pelvis = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)

    def offset(vector: object) -> str:
        return "OFFSET " + " ".join(f"{x:.7g}" for x in basis.apply(np.array(vector)) / unit)

    lines, columns = ["HIERARCHY"], [basis.apply(qpos[:, :3]) / unit]
    above = [(np.zeros(3), Rotation.identity())]
    for name, depth, place, link in _skeleton():
        lines += ["}"] * (len(above) - 1 - depth)
        del above[depth + 1 :]
        rotations = Rotation.from_quat(
            poses[:, robot.link_names.index(link), 3:], scalar_first=True
        )
        rotation = pelvis * rotations[1:] * rotations[0].inv()
        channels = [f"{axis}position" for axis in "XYZ" * (depth == 0)]
        channels += [f"{axis}rotation" for axis in order]
        lines += [
            f"{'JOINT' if depth else 'ROOT'} {name}",
            "{",
            offset(places[place] - above[-1][0]),
        ]
        lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        if tip := _TIPS.get(name[-4:]):
            lines += ["End Site", "{", offset(tip), "}"]
        local = basis * above[-1][1].inv() * rotation * basis.inv()
        columns.append(local.as_euler(order, degrees=True))
        above.append((places[place], rotation))
    lines += ["}"] * (len(above) - 1)
    lines += ["MOTION", f"Frames: {len(qpos)}", f"Frame Time: {1 / fps:.9f}"]
    lines += [" ".join(f"{value:.5f}" for value in row) for row in np.hstack(columns)]
    return "\n".join(lines) + "\n"


def synthetic_amass(clip: Clip, robot: Robot, fps: float = 120) -> dict[str, Array]:
    """Make the arrays of an AMASS SMPL-X file of an average body that moves as the G1 does in
    `clip`."""
    qpos = resample(clip.qpos, FPS, fps)
    poses = local_poses(robot.tree, qpos)
    pelvis = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)

    def rotation(link: str) -> Rotation:
        own = poses[:, robot.link_names.index(link), 3:]
        return pelvis * Rotation.from_quat(own, scalar_first=True)

    upright = Rotation.from_matrix(np.eye(3)[_AXES["x"]])
    world = {"Pelvis": pelvis * upright, "Spine1": rotation("torso_link") * upright}
    for side, name, sign in (("L", "left", 1), ("R", "right", -1)):
        # SMPL's arms rest stretched out. The G1's hang down, with the forearms pointing forward.
        down = Rotation.from_euler("x", -sign * np.pi / 2) * upright
        ahead = Rotation.from_euler("y", -np.pi / 2) * down
        for joint, link, rest in (
            ("Hip", "hip_yaw", upright),
            ("Knee", "knee", upright),
            ("Ankle", "ankle_roll", upright),
            ("Shoulder", "shoulder_yaw", down),
            ("Elbow", "elbow", ahead),
        ):
            world[f"{side}_{joint}"] = rotation(f"{name}_{link}_link") * rest
    rotations, vectors = [Rotation.identity()], np.zeros((len(qpos), 165))
    for index, (name, parent) in enumerate(zip(smpl.NAMES, smpl.PARENTS, strict=True)):
        rotations.append(world.get(name, rotations[parent + 1]))
        vectors[:, 3 * index : 3 * index + 3] = (
            rotations[parent + 1].inv() * rotations[-1]
        ).as_rotvec()
    scale = smpl.leg_length(smpl.OFFSETS) / robot.leg_length
    hips = scale * (qpos[:, :3] + pelvis.apply(robot.hip_points.mean(axis=0)))
    trans = hips - world["Pelvis"].apply(smpl.OFFSETS[1] * [0, 1, 1])
    return {
        "trans": trans,
        "poses": vectors,
        "betas": np.zeros(16),
        "mocap_frame_rate": np.array(fps),
    }
