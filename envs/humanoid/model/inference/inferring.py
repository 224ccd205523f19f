"""The steps of inference in their order, and what there is to say of the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simgym.errors import errors_prefixed
from simgym.robots.description import compile_spec, included_files, parse_model
from simgym.utils.arrays import Array
from simgym.utils.yaml_text import dump_yaml

from .. import soles
from ..robot_map import FOR_INFERENCE, RobotMap, Segment, model_path
from . import contacts
from .contacts import Pairs
from .figure import Figure
from .joints import choose_joints, stated_torques
from .limbs import find_limbs
from .motors import DEFAULT_SPEED, Stated, infer_motors
from .rebuilding import Likeness, Rebuilt
from .source import Draft, Source

_SPLAYS = (0.25, 0.35, 0.5)
"""The radians by which arms are swung outward, until they clear the hips."""
_BENT = 0.3
"""Knees that are bent by fewer radians at zero make a leg no shorter."""


@dataclass(frozen=True, eq=False)
class Inferred:
    """A robot that needs no other file and no further inference."""

    model: str
    """The text of its MJCF."""
    entries: dict[str, Any]
    """All of its map but `model`."""
    notes: tuple[str, ...]
    """Sentences on what was found, and on what is not as in the maker's file."""
    warnings: tuple[str, ...]
    """Sentences on what the user should check."""
    likeness: Likeness

    def whole_map(self) -> RobotMap:
        """Return the map of the rebuilt model, which lies beside it as `robot.xml`."""
        entries = {key: value for key, value in self.entries.items() if key not in FOR_INFERENCE}
        return RobotMap.parse({"model": "robot.xml", **entries})

    def whole_map_text(self) -> str:
        """Return that map as YAML."""
        return dump_yaml(self.whole_map().model_dump(mode="json", exclude_unset=True))


_known: dict[object, Inferred] = {}


def infer(path: Path, given: RobotMap) -> Inferred:
    """Infer what the map at `path` leaves out. That is done once, while no file changes."""
    draft = Draft.read(model := model_path(path, given))
    meshes = [Path(mesh.file).stat() for mesh in draft.spec.meshes if mesh.file]
    key = (
        given.model_dump_json(exclude_unset=True),
        *(file.read_bytes() for file in included_files(model)),
        *((stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in meshes),
    )
    if key not in _known:
        source = Source(draft)
        with errors_prefixed(path):
            _known[key] = _infer(source, given, draft)
    return _known[key]


def _infer(source: Source, given: RobotMap, draft: Draft) -> Inferred:
    limbs = find_limbs(source, given)
    kept = choose_joints(source, limbs, given)
    rebuilt = Rebuilt(source, limbs, kept)
    model = compile_spec(parse_model(draft.path, rebuilt.text()), draft.path)
    ends = (source.model.jnt_bodyid[pair[:, -1:].ravel()] for pair in (limbs.legs, limbs.arms))
    figure = Figure(model, *([rebuilt.name_of(body) for body in pair] for pair in ends))
    names = figure.joint_names

    motors, changed = infer_motors(figure, _stated(source, kept), given.motors_of(names))
    neighbours = contacts.neighbours(figure)
    stance, clashes = _clear_stance(figure, neighbours)
    contacts.exclude(rebuilt, figure, neighbours)
    contacts.add_capsules(rebuilt, figure)

    pose = dict(zip(names, stance.round(6).tolist(), strict=True)) | given.angles_of(names)
    apart = [[model.body(body).name for body in pair] for pair in sorted(clashes)]
    if "no_contact" in given.model_fields_set:
        apart = [[rebuilt.name_of(source.body(n)) for n in pair] for pair in given.no_contact]
    welded = [name for name, stays in zip(source.joint_names, kept, strict=True) if not stays]
    entries = {
        "forward": _listed(limbs.frame[:, 0]),
        "up": _listed(limbs.frame[:, 2]),
        "weld": welded[1:],
        **_roles(figure, rebuilt, given),
        "motors": motors,
        "default_pose": {k: v for k, v in pose.items() if v or stance[names.index(k)]},
        "fast_pairs": contacts.FAST_PAIRS,
        "no_contact": apart,
    } | given.given("mode_machine", "sides", "heel", "toe", "fast_pairs", "leg_length")
    notes = _notes(figure, rebuilt.origin, given, entries, changed)
    warnings = tuple(_warnings(figure, changed, draft))
    return Inferred(rebuilt.text(), entries, tuple(notes), warnings, rebuilt.likeness)


def _clear_stance(figure: Figure, neighbours: Pairs) -> tuple[Array, Pairs]:
    """Return the stance in which the fewest bodies overlap, and those."""
    tried = []
    for stance in map(figure.stance, _SPLAYS):
        tried.append((stance, contacts.overlapping(figure, stance) - neighbours))
        if not tried[-1][1]:
            break
    return min(tried, key=lambda one: len(one[1]))


def _stated(source: Source, kept: Array) -> list[Stated]:
    model, dofs = source.model, source.model.jnt_dofadr[kept]
    speeds = [source.speeds.get(source.joint_names[j], np.inf) for j in np.flatnonzero(kept)]
    passive = model.dof_armature[dofs], model.dof_damping[dofs], model.dof_frictionloss[dofs]
    table = np.column_stack([stated_torques(source, kept), speeds, *passive])
    return [Stated(*row) for row in table.tolist()]


def _roles(figure: Figure, rebuilt: Rebuilt, given: RobotMap) -> dict[str, Any]:
    """Name the parts. Where the map names a body that is now part of another, that one stands."""
    source, arms = rebuilt.source, figure.arms

    def segment(own: Segment | None, place: int, directions: Array) -> dict[str, Any]:
        links = arms[:, place] if arms.size else np.full(2, figure.torso)
        names = given.both(own.body) if own else figure.bodies(links)
        bodies = [source.body(name) for name in names]
        if own:
            axes = np.broadcast_to(own.axis, (2, 3))
            directions = (rebuilt.axes[bodies] @ axes[..., None])[..., 0]
        local = (directions[:, None] @ rebuilt.axes[rebuilt.owner[bodies]])[:, 0]
        return {"body": [rebuilt.name_of(body) for body in bodies], "axis": _listed(local, 3)}

    torso = given.torso or figure.bodies(np.array([figure.torso]))[0]
    hips = given.both(given.hip) if given.hip else figure.bodies(figure.legs[:, figure.hip])
    return {
        "torso": rebuilt.name_of(source.body(torso)),
        "hip": [rebuilt.name_of(source.body(name)) for name in hips],
        "foot": figure.bodies(figure.legs[:, -1]),
        **({"leg_length": round(figure.leg_length, 4)} if abs(figure.bend) > _BENT else {}),
        "upper_arm": segment(given.upper_arm, figure.elbow - 1, figure.directions[:, 0]),
        "forearm": segment(given.forearm, figure.elbow, figure.directions[:, 1]),
        "hand": segment(given.hand, -1, figure.directions[:, 1]),
    }


def _notes(
    figure: Figure,
    origin: Array,
    given: RobotMap,
    entries: dict[str, Any],
    changed: dict[str, list[str]],
) -> Iterator[str]:
    names, legs, arms = figure.joint_names, figure.legs, figure.arms
    if not (given.foot and given.hand):
        elbow = f", with the elbow at {names[arms[0, figure.elbow] - 1]}" if arms.size else ""
        yield (
            f"Found {len(names)} joints: {legs.shape[1]} in each leg, with the left knee at "
            f"{names[legs[0, figure.knee] - 1]}, and {arms.shape[1]} in each arm{elbow}."
        )
    if not given.forward and entries["forward"] + entries["up"] != [1, 0, 0, 0, 0, 1]:
        yield f"Turned the root's frame, where forward was {entries['forward']}."
    if origin.any():
        yield f"Moved the root's origin to the hips, by {_listed(origin, 3)} m."
    if given.weld is None and entries["weld"]:
        yield f"Welded {_some(entries['weld'])}."
    if lowered := list(dict.fromkeys(changed["damping"] + changed["friction"])):
        yield f"Lowered the damping or the friction of {_some(lowered)}."
    if changed["armature"]:
        yield f"Raised the armature of {_some(changed['armature'])}."
    if changed["speed"]:
        yield f"Took {DEFAULT_SPEED:g} rad/s as the speed limit of {_some(changed['speed'])}."


def _warnings(figure: Figure, changed: dict[str, list[str]], draft: Draft) -> Iterator[str]:
    if changed["torque"]:
        yield (
            f"The model has no likely torque limit for {_some(changed['torque'])}, so those are "
            "estimated from its weight. Give them in a map, which `simgym robot-map` writes."
        )
    foot = figure.points(figure.legs[0, -1])
    if np.ptp(foot[foot[:, 2] < foot[:, 2].min() + soles.FLAT, 0]) < 0.3 * np.ptp(foot[:, 0]):
        yield (
            "The soles are not flat on the floor with every joint at zero, so the robot will stand "
            "on their edge. Give each foot a level collision box."
        )
    if draft.left_out:
        yield (
            f"{len(draft.left_out)} meshes, such as {draft.left_out[0]}, are left out. They are "
            "missing, or not STL or OBJ."
        )


def _some(joints: Sequence[str]) -> str:
    return joints[0] + f" and {len(joints) - 1} more" * (len(joints) > 1)


def _listed(values: Array, decimals: int = 6) -> Any:
    return (values.round(decimals) + 0.0).tolist()
