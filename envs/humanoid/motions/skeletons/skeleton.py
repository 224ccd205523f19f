"""Which joints of a capture's skeleton are its hips, knees, ankles, shoulders, elbows, wrists."""

import textwrap
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from simgym.config import Config
from simgym.errors import UserError
from simgym.files import read_yaml

from ...model.robot_map import SIDES
from ..bvh import Bvh
from .anatomy import find_body
from .joint_names import plain

LIMBS = [
    [f"{side}_{part}" for part in parts]
    for parts in (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))
    for side in SIDES
]
ROLES = [role for limb in LIMBS for role in limb]
_OPTION = "`--skeleton FILE` or `env.skeleton=FILE`"

Name = Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, int) else name)]


class SkeletonMap(Config):
    """The joint that plays each role. Case, punctuation and a shared prefix do not matter."""

    left_hip: Name
    """The name of the joint at which the left hip bends."""
    left_knee: Name
    """The name of the joint at which the left knee bends."""
    left_ankle: Name
    """The name of the joint at which the left ankle bends."""
    left_shoulder: Name
    """The name of the joint at which the left shoulder bends."""
    left_elbow: Name
    """The name of the joint at which the left elbow bends."""
    left_wrist: Name
    """The name of the joint at which the left wrist bends."""
    right_hip: Name
    """The name of the joint at which the right hip bends."""
    right_knee: Name
    """The name of the joint at which the right knee bends."""
    right_ankle: Name
    """The name of the joint at which the right ankle bends."""
    right_shoulder: Name
    """The name of the joint at which the right shoulder bends."""
    right_elbow: Name
    """The name of the joint at which the right elbow bends."""
    right_wrist: Name
    """The name of the joint at which the right wrist bends."""
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None
    """The file's vertical axis. By default it is found from the motion."""


def read_skeleton_map(path: Path) -> SkeletonMap:
    """Read and validate a YAML map of a skeleton's joint names."""
    values = read_yaml(path)
    try:
        return SkeletonMap.parse(values)
    except UserError as error:
        raise UserError(f"{path}: not a valid skeleton map.\n{error}") from None


def find_roles(
    bvh: Bvh, source: str, user_map: SkeletonMap | None = None
) -> tuple[dict[str, int], tuple[str, ...]]:
    """Find the joint index for each of `ROLES`, with notes on what was inferred."""
    # A map may serve a folder of mixed files, so those that it does not fit are recognised. Once
    # it fits a file in part, though, its gaps are mistakes to report.
    if user_map and (roles := _match([plain(joint.name) for joint in bvh.joints], user_map)):
        _check_map(bvh, roles, source)
        return roles, ()
    try:
        body = find_body(bvh)
    except UserError as reason:
        remedy = (
            "The skeleton map (`--skeleton`) names none of these. Correct it."
            if user_map
            else "If it is a whole person, write a YAML map with a line `role: joint name` for "
            f"each of {', '.join(ROLES)}, and pass it as {_OPTION}."
        )
        raise UserError(
            f"{source}: unknown skeleton: {reason}.\nJoints: {_listing(bvh, {})}.\n{remedy}"
        ) from None
    roles = dict(zip(ROLES, body.joints.ravel().tolist(), strict=True))

    notes = []
    unconfirmed = [
        f"{role} is {_label(bvh, roles[role])}"
        for role, named in zip(ROLES, body.named.flat, strict=True)
        if not (named and body.sides_named)
    ]
    if unconfirmed:
        notes.append(
            f"Going by the skeleton's shape and motion, {', '.join(unconfirmed)}. "
            f"To choose other joints, pass a map as {_OPTION}."
        )
    if body.mirrored:
        notes.append(
            "Left and right follow the joints' names, but the limbs bend as if they were the "
            f"other way round. If the file is mirrored, swap the sides in a map, as {_OPTION}."
        )
    if not body.alone:
        notes.append(
            "The file holds more than one person, and the first was taken, whose left_hip is "
            f"{_label(bvh, roles['left_hip'])}. To choose another, pass a map as {_OPTION}."
        )
    return roles, tuple(notes)


def _label(bvh: Bvh, index: int) -> str:
    joint = bvh.joints[index]
    return joint.name or f"the end of {bvh.joints[joint.parent].name}"


def _listing(bvh: Bvh, roles: dict[str, int]) -> str:
    """List the joints that play none of `roles`."""
    names = [j.name for i, j in enumerate(bvh.joints) if j.name and i not in roles.values()]
    return textwrap.shorten(", ".join(names), 2000)


def _check_map(bvh: Bvh, roles: dict[str, int], source: str) -> None:
    if missing := [role for role in ROLES if role not in roles]:
        raise UserError(
            f"{source}: unknown skeleton. Found no joint for {', '.join(missing)}.\n"
            f"Unmapped joints: {_listing(bvh, roles)}.\nCorrect those entries of the skeleton map."
        )
    for upper, lower in (pair for limb in LIMBS for pair in pairwise(limb)):
        if roles[upper] not in bvh.lineage(roles[lower])[:-1]:
            raise UserError(
                f"{source}: {lower} ({bvh.joints[roles[lower]].name}) is not below {upper} "
                f"({bvh.joints[roles[upper]].name}) in the skeleton. Correct the skeleton map."
            )


def _match(names: list[str], naming: SkeletonMap) -> dict[str, int]:
    """Return the roles that `naming` fills, under whichever name prefix fills the most."""
    wanted = {role: plain(getattr(naming, role)) for role in ROLES}
    index = {name: i for i, name in reversed(list(enumerate(names))) if name}
    prefixes = {
        name.removesuffix(ending)
        for name in index
        for ending in wanted.values()
        if name.endswith(ending)
    }
    found = (
        {role: index[prefix + name] for role, name in wanted.items() if prefix + name in index}
        for prefix in sorted(prefixes, key=lambda prefix: (len(prefix), prefix))
    )
    return max(found, key=len, default={})
