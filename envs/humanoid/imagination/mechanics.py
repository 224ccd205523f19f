"""One implicit step of the robot on the ground, as a smooth formula.

It is the first guess that the learned model corrects. Motors, joint limits and contacts are
linearised, and each Newton iteration is one pass of Featherstone's articulated-body algorithm. All
is in the pelvis frame. A twist is an angular velocity, and then the velocity of that frame's
origin. Forces are impulses over the step. The constants were fitted to MuJoCo's steps.
"""

from typing import Any, NamedTuple

import numpy as np

from simgym.utils.arrays import Array

from ..model.robot import Robot
from ..motions.clip import FPS
from ..safety import GRAVITY
from .body import Masses, Moving, cross

_DT = 1 / FPS
_ITERATIONS = 3
_CONTACT_MASSES, _LIMIT_MASSES = 0.8, 5.0
"""The impulse with which a contact answers a velocity, in the robot's masses. For a joint's limit
it is in the impulses of the motor's damping."""
_CONTACT_BLUR, _LIMIT_BLUR = 0.04, 0.1
"""The speeds over which a contact and a limit set in, in m/s and rad/s."""
_REACH = 0.22
"""The first iteration holds a point that would miss the ground by less than this, in m/s."""
_RECOVERY = 0.55
"""The share of a penetration that is undone in a step."""
_ANTICIPATION, _GAP_FACTOR = 0.11, 2.0
"""MuJoCo's contacts act only once they touch. So a gap is taken this share of a step ahead, and
counts this many times."""
_EARLY_SHARE = 0.06
"""Light links change their speed early in a step, which adds this to the mean's share."""


class Linear(NamedTuple):
    """An impulse of `impulse - stiffness @ change`, for a change of velocity."""

    impulse: Any
    stiffness: Any


class Load(NamedTuple):
    """What acts on the robot in a step."""

    up: Array
    velocity: Array
    """The pelvis's."""
    clearances: Array
    """[spheres]: the heights of the contact spheres over the ground."""
    targets: Array
    friction: Any


def _ramp(x: Any, blur: float) -> tuple[Any, Any]:
    """Return a smooth `max(x, 0)`, and its slope."""
    root = np.sqrt(x * x + blur**2)
    return (x + root) / 2, 0.5 + 0.5 * x / root


def _skew(v: Array) -> Array:
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]], object)


def _symmetric(matrix: Array) -> Array:
    """Mirror the upper triangle, so that the lower is never computed."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix.T, matrix)


def _about_origin(place: Array, mass: Array) -> Array:
    """Return the inertia [6, 6] of a point whose `mass` [3, 3] may differ by direction."""
    arm = _skew(place)
    return np.block([[(moment := arm @ mass) @ arm.T, moment], [moment.T, mass]])


def _solve(matrix: Array, vector: Array) -> Array:
    """Solve a positive definite system by elimination."""
    if not len(vector):
        return vector
    row, first = matrix[0, 1:] / matrix[0, 0], vector[0] / matrix[0, 0]
    rest = _solve(
        _symmetric(matrix[1:, 1:] - np.outer(matrix[0, 1:], row)), vector[1:] - vector[0] * row
    )
    return np.array([first - sum(row * rest), *rest])


class Mechanics:
    """The step of one robot, which touches the ground with `spheres` [spheres, 4] of `links`."""

    def __init__(
        self, robot: Robot, links: Array, spheres: Array, torques: Array, substeps: int
    ) -> None:
        """`torques` [joints] are the motors' limits. `substeps` are those of the env's physics."""
        self.robot, self.links, self.spheres, self.torques = robot, links, spheres, torques
        self.mean_share = (substeps + 1) / (2 * substeps) + _EARLY_SHARE
        """The share of a step's change of velocity that the step's mean velocity has."""
        self._lag = (substeps - 1) / (2 * substeps) * _DT
        paths = np.concatenate([robot.tree.path(0, link) for link in links])
        self._bearing = np.isin(np.arange(1, len(robot.link_names)), paths)

    def step(
        self, moving: Moving, masses: Masses, angles: Array, speeds: Array, load: Load
    ) -> Array:
        """Return the changes of the centre of mass's velocity, the pelvis's spin and the joints'
        speeds."""
        parents, mounts = self.robot.tree
        axes = [moving.rotations[p] @ m[3:] for p, m in zip(parents[1:], mounts[1:], strict=True)]
        hinges = [
            np.array([*a, *cross(at, a)]) for a, at in zip(axes, moving.places[1:], strict=True)
        ]
        drift = self._drift(moving, axes, speeds)
        bodies = [self._body(moving, drift, masses, link, load.up) for link in range(len(parents))]
        points = [self._point(moving, drift, index, load) for index in range(len(self.links))]
        twists: list[Array] | None = None
        changes = np.full(len(speeds), None)
        for left in reversed(range(_ITERATIONS)):
            contacts = [
                self._contact(
                    at, slip, None if twists is None else twists[link], masses.total, load
                )
                for link, (at, slip) in zip(self.links, points, strict=True)
            ]
            loaded = list(bodies)
            for link, (at, _), (impulse, mass) in zip(self.links, points, contacts, strict=True):
                wrench = np.array([*cross(at, impulse), *impulse])
                loaded[link] = Linear(
                    loaded[link][0] + wrench, loaded[link][1] + _about_origin(at, mass)
                )
            # Limbs that bear no weight meet their limits only in the last iteration. Until then
            # their part of the work repeats, and is traced once.
            known = np.where(self._bearing | (not left), changes, np.full(len(speeds), None))
            joints = [
                self._joint(j, angles[j], speeds[j], load.targets[j], known[j])
                for j in range(len(speeds))
            ]
            twists, changes = self._articulate(hinges, loaded, joints)
        assert twists is not None
        pushed = sum(
            impulse - mass @ (twists[link][3:] + cross(twists[link][:3], at))
            for link, (at, _), (impulse, mass) in zip(self.links, points, contacts, strict=True)
        )
        return np.array(
            [*(pushed / masses.total - GRAVITY * _DT * load.up), *twists[0][:3], *changes]
        )

    def _drift(self, moving: Moving, axes: list[Array], speeds: Array) -> list[tuple[Array, Array]]:
        """Return each link's linear and angular acceleration if no speed changes."""
        found = [(np.zeros(3), np.zeros(3))]
        for link, parent in enumerate(self.robot.tree.parent[1:], 1):
            linear = _acceleration(
                moving, found, parent, moving.places[link] - moving.places[parent]
            )
            found.append(
                (
                    linear,
                    found[parent][1]
                    + cross(moving.spins[parent], axes[link - 1]) * speeds[link - 1],
                )
            )
        return found

    def _body(self, moving: Moving, drift: Any, masses: Masses, link: int, up: Array) -> Linear:
        mass, rotation, spin = (
            masses.total * masses.shares[link],
            moving.rotations[link],
            moving.spins[link],
        )
        arm = rotation @ masses.centres[link]
        least = masses.inertias[link].min()
        inertia = _symmetric(
            rotation * (masses.inertias[link] - least) @ rotation.T
        ) + least * np.eye(3)
        force = mass * (_acceleration(moving, drift, link, arm) + GRAVITY * up)
        centre = moving.places[link] + arm
        torque = inertia @ drift[link][1] + cross(spin, inertia @ spin) + cross(centre, force)
        spatial = _about_origin(centre, mass * np.eye(3))
        spatial[:3, :3] += inertia
        return Linear(-_DT * np.array([*torque, *force]), spatial)

    def _point(self, moving: Moving, drift: Any, index: int, load: Load) -> tuple[Array, Array]:
        """Return where a sphere would touch, and by how much its velocity there would exceed that
        of a point which comes to rest on the ground."""
        link, sphere, up = self.links[index], self.spheres[index], load.up
        arm = moving.rotations[link] @ sphere[:3]
        carried = _DT * _acceleration(moving, drift, link, arm)
        arm = arm - sphere[3] * up
        velocity = load.velocity + moving.velocities[link] + cross(moving.spins[link], arm)
        gap = load.clearances[index] + _ANTICIPATION * _DT * (velocity @ up)
        gap = _RECOVERY * gap + (_GAP_FACTOR - _RECOVERY) * _ramp(gap, 1e-4)[0]
        return moving.places[link] + arm, velocity + carried + up * (gap / (self.mean_share * _DT))

    def _contact(
        self, at: Array, slip: Array, twist: Array | None, mass: float, load: Load
    ) -> Linear:
        """Linearise a contact where the last iteration's `twist` left it."""
        up, stiffness = load.up, _CONTACT_MASSES * mass
        if twist is None:
            held = stiffness * _ramp(_REACH - slip @ up, _REACH / 4)[1] ** 2
            return Linear(-held * slip, held * np.eye(3))
        change = twist[3:] + cross(twist[:3], at)
        rising = (slip + change) @ up
        sliding, (pressed, normal) = slip + change - rising * up, _ramp(-rising, _CONTACT_BLUR)
        grip = load.friction * pressed
        sticking = grip / np.sqrt(grip * grip + sliding @ sliding + 1e-12)
        along = sticking * normal
        matrix = stiffness * _symmetric(along * np.eye(3) + np.outer((normal - along) * up, up))
        return Linear(stiffness * (pressed * up - sticking * sliding) + matrix @ change, matrix)

    def _joint(self, j: int, angle: Any, speed: Any, target: Any, change: Any) -> Linear:
        """Linearise a joint's motor and limits at the last iteration's `change` of its speed.
        With `None`, it has no limits."""
        robot, share = self.robot, self.mean_share
        kp, kd, passive = robot.kp[j], robot.kd[j], robot.model.dof_damping[6 + j]
        impulse = _DT * (kp * (target - angle - self._lag * speed) - kd * speed)
        stiffness = _DT * share * (kd + kp * self._lag / 2)
        if change is not None:
            wanted = impulse - stiffness * change
            kept = 1 / np.sqrt(np.sqrt(1 + ((wanted / (_DT * self.torques[j])) ** 2) ** 2))
            mean, middle = speed + share * change, (robot.lower[j] + robot.upper[j]) / 2
            reached = (angle - middle) / _DT + mean
            beyond, slope = _ramp(abs(reached) - (robot.upper[j] - middle) / _DT, _LIMIT_BLUR)
            firmness = _LIMIT_MASSES * stiffness
            stiffness = stiffness * kept**2 + firmness * share * slope
            stop = firmness * beyond * reached / np.sqrt(reached**2 + 1e-6)
            impulse = wanted * kept - stop + stiffness * change
        inertia = robot.model.dof_armature[6 + j] + _DT * share * passive
        return Linear(impulse - _DT * passive * speed, stiffness + inertia)

    def _articulate(
        self, hinges: list[Array], bodies: list[Linear], joints: list[Linear]
    ) -> tuple[list[Array], Array]:
        """Return the change of each link's twist, and of each joint's speed."""
        parents, bodies, answers = self.robot.tree.parent, list(bodies), {}
        for link in range(len(parents) - 1, 0, -1):
            (wrench, inertia), hinge, joint = bodies[link], hinges[link - 1], joints[link - 1]
            coupling = _symmetric(inertia) @ hinge
            inverse = 1 / (hinge @ coupling + joint.stiffness)
            free, giving = answers[link] = (
                (joint.impulse + hinge @ wrench) * inverse,
                coupling * inverse,
            )
            above = bodies[parents[link]]
            bodies[parents[link]] = Linear(
                above.impulse + (wrench - coupling * free),
                above.stiffness + (inertia - np.outer(coupling, giving)),
            )
        twists, changes = [_solve(_symmetric(bodies[0].stiffness), bodies[0].impulse)], []
        for link, parent in enumerate(parents[1:], 1):
            changes.append(answers[link][0] - answers[link][1] @ twists[parent])
            twists.append(twists[parent] + hinges[link - 1] * changes[-1])
        return twists, np.array(changes)


def _acceleration(moving: Moving, drift: Any, link: int, arm: Array) -> Array:
    """Return that of a point which is `arm` from a link's joint."""
    (linear, angular), spin = drift[link], moving.spins[link]
    return np.asarray(linear + cross(angular, arm) + cross(spin, cross(spin, arm)))
