"""Which joints of a capture's skeleton are its hips, knees, ankles, shoulders, elbows, wrists."""

from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from simgym.config import Config
from simgym.errors import UserError
from simgym.files import asset_path, read_yaml

from ..model.robot_map import SIDES
from .bvh import Bvh

LIMBS = [
    [f"{side}_{part}" for part in parts]
    for parts in (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))
    for side in SIDES
]
ROLES = [role for limb in LIMBS for role in limb]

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
    """The file's vertical axis. By default it is the one along which the body mostly stands."""


def read_skeleton_map(path: Path) -> SkeletonMap:
    """Read and validate a YAML map of a skeleton's joint names."""
    values = read_yaml(path)
    try:
        return SkeletonMap.parse(values)
    except UserError as error:
        raise UserError(f"{path}: not a valid skeleton map.\n{error}") from None


@cache
def builtin_maps() -> dict[str, SkeletonMap]:
    """Return the skeleton maps that come with simgym, by name."""
    paths = sorted(asset_path("skeletons").glob("*.yaml"))
    return {path.stem: read_skeleton_map(path) for path in paths}


def find_roles(
    bvh: Bvh, source: str, user_map: SkeletonMap | None = None
) -> tuple[dict[str, int], tuple[str, ...]]:
    """Find the joint index for each of `ROLES`, with notes on what was inferred."""
    names = [_plain(joint.name) for joint in bvh.joints]
    maps = [*([user_map] if user_map else []), *builtin_maps().values()]
    matches = [_match(names, naming) for naming in maps]
    # A map may serve a folder of mixed files, so the built-in ones stay in play. Once it fits a
    # file in part, though, its gaps are mistakes to report.
    roles = matches[0] if user_map and matches[0] else max(matches, key=len)
    if missing := [role for role in ROLES if role not in roles]:
        unmapped = [j.name for i, j in enumerate(bvh.joints) if j.name and i not in roles.values()]
        remedy = (
            "Correct those entries of the skeleton map."
            if user_map
            else "Write a YAML map with a line `role: joint name` for each of "
            f"{', '.join(ROLES)}, and pass it as `--skeleton FILE` or `env.skeleton=FILE`."
        )
        raise UserError(
            f"{source}: unknown skeleton. Found no joint for {', '.join(missing)}.\n"
            f"Unmapped joints: {', '.join(unmapped)}.\n{remedy}"
        )
    for upper, lower in (pair for limb in LIMBS for pair in pairwise(limb)):
        if roles[upper] not in bvh.lineage(roles[lower])[:-1]:
            raise UserError(
                f"{source}: {lower} ({bvh.joints[roles[lower]].name}) is not below {upper} "
                f"({bvh.joints[roles[upper]].name}) in the skeleton. Correct the skeleton map."
            )
    return roles, ()


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _match(names: list[str], naming: SkeletonMap) -> dict[str, int]:
    """Return the roles that `naming` fills, under whichever name prefix fills the most."""
    wanted = {role: _plain(getattr(naming, role)) for role in ROLES}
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
