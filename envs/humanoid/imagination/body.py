"""The robot's kinematics as numpy formulas, for traced numbers and for plain ones."""

from typing import NamedTuple

import numpy as np

from simgym.utils.arrays import Array

from ..model.contacts import NEAR, links_near_floor
from ..model.hull import Hull
from ..model.kinematics import at_zero, links_of_bodies, local_poses, to_world
from ..model.robot import Robot

_POINTS_A_LINK = 2


class Moving(NamedTuple):
    """The links in the pelvis frame, with velocities relative to the pelvis's origin."""

    places: Array
    """[links, 3]"""
    rotations: Array
    """[links, 3, 3]"""
    velocities: Array
    spins: Array

    def point(self, link: int, offset: Array) -> tuple[Array, Array]:
        """Return the place and the velocity of a point that is fixed in a link."""
        arm = self.rotations[link] @ offset
        return self.places[link] + arm, self.velocities[link] + cross(self.spins[link], arm)


class Masses(NamedTuple):
    """How the robot's mass is spread over its links."""

    total: float
    shares: Array
    centres: Array
    """[links, 3], each in its link's frame."""
    inertias: Array
    """[links, 3]: about the centres, along the axes of the links' frames, in kg m^2."""

    @classmethod
    def of(cls, robot: Robot, shift: Array) -> "Masses":
        """`shift` [3] moves the centre of the heaviest body in its frame, as `mass` does."""
        model, zero, (shares, centres) = robot.model, at_zero(robot.model), robot.link_masses()
        link_of, inertias = links_of_bodies(model), np.zeros_like(centres)
        for body, link in enumerate(link_of[1:], 1):
            squares = (zero.xipos[body] - zero.xanchor[link] - centres[link]) ** 2
            inertias[link] += zero.ximat[body].reshape(3, 3) ** 2 @ model.body_inertia[body]
            inertias[link] += model.body_mass[body] * (squares.sum() - squares)
        total, body, moved = model.body_mass.sum(), model.body_mass.argmax(), centres.astype(object)
        share = model.body_mass[body] / (total * shares[link_of[body]])
        moved[link_of[body]] += share * zero.xmat[body].reshape(3, 3) @ shift
        return cls(total, shares, moved, inertias)


def cross(a: Array, b: Array) -> Array:
    """Return the cross product of two vectors [3] of any type."""
    return np.array([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


def move(robot: Robot, angles: Array, spin: Array, speeds: Array) -> Moving:
    """Pose the links, from the joints' angles and speeds and the pelvis's angular velocity."""
    links = [(np.zeros(3), np.eye(3), np.zeros(3), spin)]
    joints = zip(
        *(part[1:] for part in robot.tree), np.sin(angles), np.cos(angles), speeds, strict=True
    )
    for parent, mount, sine, cosine, speed in joints:
        (place, rotation, velocity, turning), axis = links[parent], mount[3:]
        along, arm = np.outer(axis, axis), rotation @ mount[:3]
        hinge = along + (np.eye(3) - along) * cosine + np.cross(np.eye(3), axis) * sine
        carried = velocity + cross(turning, arm)
        links.append((place + arm, rotation @ hinge, carried, turning + rotation @ axis * speed))
    return Moving(*(np.array(column, object) for column in zip(*links, strict=True)))


def momentum(masses: Masses, moving: Moving) -> tuple[Array, Array, Array]:
    """Return the centre of mass, its velocity, and the angular momentum about it for each kilogram,
    with each link's mass at its centre."""
    _, shares, centres, _ = masses
    points = [moving.point(link, centre) for link, centre in enumerate(centres)]
    centre, velocity = (shares @ np.array(column) for column in zip(*points, strict=True))
    return (
        centre,
        velocity,
        shares @ np.array([cross(*one) for one in points]) - cross(centre, velocity),
    )


def contact_spheres(robot: Robot, qpos: Array) -> tuple[Array, Array]:
    """Return the links [spheres] and the centres and radii [spheres, 4] of the spheres that the
    poses [frames, nq] rest on. Those of the soles come first, left and then right."""
    hull, (_, count, _) = Hull.of(robot), robot.sole_points.shape
    links = robot.feet.repeat(count).tolist()
    spheres = list(np.insert(robot.sole_points.reshape(-1, 3), 3, robot.sole_radius, axis=1))
    poses = local_poses(robot.tree, qpos, qpos[:, :7])
    for link in np.setdiff1d(np.flatnonzero(links_near_floor(robot, [qpos])), robot.feet):
        own = hull.spheres[hull.first_sphere[link] : hull.first_sphere[link + 1]]
        heights = to_world(poses[:, link, None], own[:, :3])[..., 2] - own[:, 3]
        lowest = heights[heights.min(axis=1) < NEAR * robot.size].argmin(axis=1)
        indices, counts = np.unique(lowest, return_counts=True)
        for index in indices[np.argsort(-counts, kind="stable")[:_POINTS_A_LINK]]:
            links.append(link)
            spheres.append(own[index])
    return np.array(links), np.array(spheres)
