"""Which joints of a model are the arm's, and which are its gripper's."""

from itertools import pairwise

import mujoco
import numpy as np

from simgym.errors import UserError, unknown

from ...model.geometry import MAX_JOINTS
from .robot_map import MIN_JOINTS, ArmMap
from .source import Source

_HINGE = mujoco.mjtJoint.mjJNT_HINGE


def joints_named(model: mujoco.MjModel, names: tuple[str, ...], key: str) -> list[int]:
    """Return the ids of the joints that a map lists under `key`."""
    known = [model.joint(joint).name for joint in range(model.njnt)]
    for name in (name for name in names if name not in known):
        raise unknown(f"joint under `{key}`:", name, known)
    return [known.index(name) for name in names]


def find_chain(source: Source, given: ArmMap) -> list[int]:
    """Return the arm's joints, from the base to the one that turns the hand."""
    model = source.model
    if given.joints:
        chain = joints_named(model, given.joints, "joints")
        if any(after not in _after(source, one) for one, after in pairwise(chain)):
            raise UserError("each of `joints` must hang from the one before it.")
    else:
        chain = _down_to_the_hand(source)
        # What comes before the arm is a mobile base or a rail.
        while len(chain) > MAX_JOINTS or (chain and model.jnt_type[chain[0]] != _HINGE):
            del chain[0]
    for joint in (joint for joint in chain if model.jnt_type[joint] != _HINGE):
        raise UserError(
            f"the arm's joint {model.joint(joint).name!r} is no hinge. Only hinges are moved."
        )
    if len(chain) < MIN_JOINTS:
        raise UserError(
            f"the arm has {len(chain)} joints before its gripper, and needs {MIN_JOINTS} to "
            f"{MAX_JOINTS} to point it down and turn it."
        )
    return chain


def _after(source: Source, joint: int) -> list[int]:
    bodies = source.below(source.model.jnt_bodyid[joint])
    return [
        other
        for other in range(joint + 1, source.model.njnt)
        if source.model.jnt_bodyid[other] in bodies
    ]


def _down_to_the_hand(source: Source) -> list[int]:
    """Follow the longest branch until it forks into short ones. If it never does, its last joint
    is a jaw's."""
    after = {joint: _after(source, joint) for joint in range(source.model.njnt)}
    depths: dict[int, int] = {}
    for joint in reversed(after):
        depths[joint] = 1 + max((depths[other] for other in after[joint]), default=0)
    chain: list[int] = []
    left = list(after)
    while left:
        branches = [one for one in left if not any(one in after[other] for other in left)]
        longest = branches[int(np.argmax([depths[one] for one in branches]))]
        is_fingers = (
            len(branches) > 1 and sorted(depths[one] for one in branches)[-2] + 1 >= depths[longest]
        )
        if is_fingers and depths[longest] <= 4:
            return chain
        chain.append(longest)
        left = after[longest]
    return chain[:-1]
