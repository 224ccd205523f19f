"""A humanoid robot: its MuJoCo models, its motors, and which links play which part."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import mujoco
import numpy as np

from simgym.errors import UserError, errors_prefixed, unknown, warn
from simgym.files import Made
from simgym.output.progress import say
from simgym.robots.description import compile_spec, parse_model
from simgym.utils.arrays import Array

from . import soles
from .description import model_files, read_description
from .inference.inferring import Inferred, infer
from .kinematics import Tree, at_zero, links_of_bodies, local_poses, to_world
from .motors import Motors
from .robot_map import RobotMap, Segment, Sided, builtin_robots, find_map, model_path, read_map
from .world import add_sphere, keep_contacts, stand_on_floor

Fidelity = Literal["accurate", "fast"]
PHYSICS_DT = {"accurate": 0.005, "fast": 0.01}
G1_LEG = 0.654163752
"""The built-in G1's `leg_length`, in metres."""


class Robot:
    """A floating root and one hinge for each further link.

    Link 0 is the root, and joint `j` turns link `j + 1`. Pairs are ordered left, right.
    """

    def __init__(self, path: Path, given: RobotMap, inferred: Inferred | None = None) -> None:
        self.files = (path, model_path(path, given))
        """The user's map, or the model if it has none, and the model."""
        self.map = inferred.whole_map() if inferred else given
        self.likeness = inferred.likeness if inferred else None
        self.description = (
            parse_model(path, inferred.model) if inferred else read_description(self.files[1])
        )
        """The robot alone. Copy it before changing it."""
        self.joint_names = [joint.name for joint in self.description.joints[1:]]
        with errors_prefixed(path):
            motors = self.map.motors_of(self.joint_names)
            angles = self.map.angles_of(self.joint_names)
        if missing := [name for name in self.joint_names if name not in motors]:
            raise self._error(
                f"no entry under `motors` matches the joint {missing[0]!r}. Add one, or give the "
                "map `infer: true`."
            )
        self._motors = [motors[name] for name in self.joint_names]
        bodies = [body.name for body in self.description.bodies]
        for first, second in self.map.no_contact:
            for name in {first, second}.difference(bodies):
                raise self._error(f"no_contact: {unknown('body', name, bodies)}")
            self.description.add_exclude(bodyname1=first, bodyname2=second)
        values = [(motor.kp, motor.kd, motor.torque, motor.speed) for motor in self._motors]
        self.kp, self.kd, self.max_torque, self.max_speed = np.array(values).T.copy()
        self.motors = Motors.of(self._motors)
        self.model = model = self.build_model("accurate")
        self.tree = Tree.from_model(model)
        self._zero, self._link_of = at_zero(model), links_of_bodies(model)
        self.link_names = [model.body(body).name for body in model.jnt_bodyid]
        limits = np.where(model.jnt_limited[1:, None], model.jnt_range[1:], [-np.pi, np.pi])
        self.lower, self.upper = limits.T.copy()
        self.default_pose = np.clip(
            [angles.get(name, 0.0) for name in self.joint_names], self.lower, self.upper
        )

        self.torso = int(self.links(self.map.torso or "")[0])
        """The link that both arms hang from."""
        self.feet = self.links(self.map.foot or "")
        left, right = (self.tree.path(0, foot) for foot in self.feet)
        self.pelvis = int(np.intersect1d(left, right).max(initial=0))
        """The link that both legs hang from. It is the root, unless a waist lies between them."""
        self.hands = self.links(self.map.segments[-1].body)
        self.has_arms = bool((self.hands != self.torso).any())
        """Whether its arms have joints. If not, the torso stands for each part of them."""
        self.arm_segments = [
            (self.links(part.body), self._directions(part)) for part in self.map.segments
        ]
        """The links of the upper arms, forearms and hands, and the direction [side, 3] of each."""
        self._require_a_humanoid()
        points, self.sole_radius = self._named_soles() if self.map.heel else self._found_soles()
        straight = self._zero.xanchor
        self.sole_points: Array = points - straight[self.feet, None]
        """[side, point, 3]: centres of the sole's spheres in the foot's frame, heel ones first."""
        firsts = [self.tree.path(self.pelvis, foot)[0] for foot in self.feet]
        self.hip_points = straight[self.links(self.map.hip) if self.map.hip else firsts]
        """[side, 3]: where each leg hangs, in line with its foot, in the root's frame."""
        self.hip_points[:, 1] = straight[self.feet, 1]
        at_rest = float(np.linalg.norm(straight[self.feet[0]] - self.hip_points[0]))
        self.leg_length = self.map.leg_length or at_rest
        self.size = round(self.leg_length / G1_LEG, 6)
        """The legs' length over the built-in G1's. Lengths that suit the G1 are scaled by it."""

    def links(self, bodies: Sided) -> Array:
        """Find the left and right links of two bodies, or of a name with "{side}"."""
        return np.asarray(self._link_of[self._ids("body", self.map.both(bodies))])

    def link_masses(self) -> tuple[Array, Array]:
        """Return each link's share of the mass [links], and its centre [links, 3] in its frame."""
        masses = (self._link_of == np.arange(len(self.link_names))[:, None]) * self.model.body_mass
        totals = masses.sum(axis=1)
        moments = masses @ self._zero.xipos - totals[:, None] * self._zero.xanchor
        return totals / totals.sum(), moments / np.maximum(totals, 1e-9)[:, None]

    def soles(self, qpos: Array) -> Array:
        """Return `sole_points` in the world, [frames, side, point, 3], for poses [frames, nq]."""
        feet = local_poses(self.tree, qpos)[:, self.feet]
        return to_world(qpos[:, None, None], to_world(feet[:, :, None], self.sole_points))

    def sole_heights(self, qpos: Array) -> Array:
        """Return how far each sole's lowest point is above the floor, [frames, side] in metres."""
        lowest: Array = self.soles(qpos)[..., 2].min(axis=2) - self.sole_radius
        return lowest

    @property
    def joint_mirror(self) -> tuple[Array, Array]:
        """Each joint's partner on the other side, and the sign between their angles."""
        names, partner = self.joint_names, np.arange(len(self.joint_names))
        pairs = [
            (joint, names.index(other))
            for joint, name in enumerate(names)
            if (other := name.replace(*self.map.sides, 1)) in names
        ]
        for ends in (self.feet, self.hands):
            pairs += zip(*(self.tree.path(0, end) - 1 for end in ends), strict=True)
        for left, right in pairs:
            if left != right:
                partner[[left, right]] = right, left
        # A reflection keeps the sense of a rotation about y, and reverses those about x and z.
        axis = self._zero.xaxis[1:]
        return partner, np.copysign(1, np.sum(axis[partner] * [-1, 1, -1] * axis, axis=1))

    def mirror(self, qpos: Array) -> Array:
        """Reflect poses [frames, nq] in the xz plane, so that left and right swap."""
        partner, sign = self.joint_mirror
        root = qpos[:, :7] * [1, -1, 1, 1, -1, 1, -1]
        return np.hstack([root, qpos[:, 7 + partner] * sign])

    def build_model(self, physics: Fidelity, physics_dt: float | None = None) -> mujoco.MjModel:
        """Compile a new model of the robot on a floor, with position actuators in joint order."""
        return compile_spec(self.build_spec(physics, physics_dt), self.files[1])

    def build_spec(self, physics: Fidelity, physics_dt: float | None = None) -> mujoco.MjSpec:
        """Build the spec that `build_model` compiles. `physics_dt` is in seconds."""
        spec = stand_on_floor(self.description, self._motors, physics_dt or PHYSICS_DT[physics])
        if physics == "fast":
            standing = self._sole_names() if self.map.heel else self._add_soles(spec)
            keep_contacts(spec, [*(("floor", name) for name in standing), *self.map.fast_pairs])
        return spec

    def _add_soles(self, spec: mujoco.MjSpec) -> list[str]:
        names: list[str] = []
        for foot, points in zip(self.feet, self.sole_points, strict=True):
            body = self._zero.body(self.link_names[foot])
            for point in (self._zero.xanchor[foot] + points - body.xpos) @ body.xmat.reshape(3, 3):
                names.append(f"simgym_sole_{len(names)}")
                add_sphere(spec.body(body.name), names[-1], point, self.sole_radius)
        return names

    def _directions(self, part: Segment) -> Array:
        axes = np.broadcast_to(part.axis, (2, 3))
        if not (lengths := np.linalg.norm(axes, axis=1, keepdims=True)).all():
            raise self._error(f"the axis of {part.body} must not be zero.")
        rotations = self._zero.xmat[self._ids("body", self.map.both(part.body))].reshape(2, 3, 3)
        return np.asarray((rotations @ axes[..., None])[..., 0] / lengths)

    def _require_a_humanoid(self) -> None:
        legs, arms = (
            [self.tree.path(0, end).tolist() for end in ends] for ends in (self.feet, self.hands)
        )
        if len(legs[0]) != len(legs[1]) or len(arms[0]) != len(arms[1]):
            raise self._error("the left and right limbs must have as many joints as each other.")
        if self.pelvis in self.feet:
            raise self._error(
                f"each `foot` must end a leg of its own, from {self.link_names[0]!r}. Use {{side}}."
            )
        for side, arm in enumerate(arms if self.has_arms else ()):
            chain, links = [0, *arm], [links[side] for links, _ in self.arm_segments]
            places = [chain.index(link) if link in chain else -1 for link in (self.torso, *links)]
            if not 0 <= places[0] < places[1] <= places[2] or arm[-1] in arms[1 - side]:
                raise self._error("`torso`, `upper_arm`, `forearm` and `hand` must follow in turn.")
        left, right = self._zero.xanchor[self.feet] - self._zero.xanchor[legs[0][0]] * [1, 0, 1]
        if not (left[1] > right[1] and -left[2] > 2 * abs(left[0])):
            raise self._error(
                "with every joint at zero, the robot must stand with x forward, y to its left and "
                f"z up. Its left foot is at {left.round(2).tolist()}."
            )
        self._ids("geom", [name for pair in self.map.fast_pairs for name in pair])
        if bool(self.map.heel) != bool(self.map.toe):
            raise self._error("give both `heel` and `toe`, or neither.")

    def _named_soles(self) -> tuple[Array, float]:
        model, geoms = self.model, self._ids("geom", self._sole_names())
        on_feet = self._link_of[model.geom_bodyid[geoms]].reshape(2, -1) == self.feet[:, None]
        if not on_feet.all() or (model.geom_type[geoms] != mujoco.mjtGeom.mjGEOM_SPHERE).any():
            raise self._error("`heel` and `toe` must be spheres of the feet. Or leave both out.")
        return self._zero.geom_xpos[geoms].reshape(2, -1, 3), float(model.geom_size[geoms[0], 0])

    def _found_soles(self) -> tuple[Array, float]:
        model, points = self.model, []
        grounded = (model.geom_contype | model.geom_conaffinity) & 1 > 0
        for foot, outward in zip(self.feet, (1, -1), strict=True):
            geoms = np.flatnonzero(grounded & (self._link_of[model.geom_bodyid] == foot))
            if not len(geoms):
                raise self._error(
                    f"no shape of {self.link_names[foot]!r} can touch the floor. Give one "
                    "contype 1 or conaffinity 1."
                )
            points.append(soles.find_sole(model, self._zero, geoms, outward))
        return np.array(points), soles.RADIUS

    def _sole_names(self) -> list[str]:
        pairs = [self.map.both(name) for name in self.map.heel + self.map.toe]
        return [pair[side] for side in range(2) for pair in pairs]

    def _ids(self, kind: str, names: Sequence[str]) -> Array:
        get, count = getattr(self.model, kind), getattr(self.model, f"n{kind}")
        known = {get(index).name: index for index in range(1, count) if get(index).name}
        for name in names:
            if name not in known:
                raise self._error(str(unknown(kind, name, known)))
        return np.array([known[name] for name in names], int)

    def _error(self, problem: str) -> UserError:
        return UserError(f"{self.files[0]}: {problem}")


def load_robot(name: str | Path = "g1") -> Robot:
    """Load a built-in robot, or the user's own. Simulate on a model from its `build_model`."""
    if name in builtin_robots():
        return _builtin(name)
    if (given := read_map(path := find_map(str(name)))).is_whole:
        return Robot(path, given)
    inferred = infer(path, given)
    for message in inferred.warnings:
        warn(f"{path}: {message}")
    return _announced(path, inferred)


def robot_files(name: str) -> list[Path | Made]:
    """List the files that the robot `name` consists of, beginning with its map. Those of an
    inferred robot are the result of inference, so that it is the same wherever that is."""
    if (given := read_map(path := find_map(name))).is_whole:
        return [path, *model_files(model_path(path, given))]
    inferred = infer(path, given)
    return [
        Made(f"{path.stem}.yaml", inferred.whole_map_text().encode()),
        Made(inferred.whole_map().model, inferred.model.encode()),
    ]


@lru_cache(4)
def _announced(path: Path, inferred: Inferred) -> Robot:
    robot = Robot(path, read_map(path), inferred)
    if inferred.notes:
        say(f"{path.name}: {' '.join(inferred.notes)} `simgym robot-map` writes it all to edit.")
    return robot


@cache
def _builtin(name: str) -> Robot:
    return Robot(path := find_map(name), read_map(path))
