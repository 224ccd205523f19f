"""Which cars of a scene can be learners, and where their goals are."""

import numpy as np

from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.scene import EGO, NONE, SPACING, Scene, positions_of
from ..recorded.replay import SIGHT, Replay
from .seats import SEAT

_LANE_MARGIN, _LEAST_METRES = 12.0, 20.0


def seats_to(scene: Scene, goals: Array) -> Array:
    """Return a `SEAT` for each user, given the s of its goal. One whose goal is 0 is no learner."""
    seats = np.zeros(count := scene.status["users"], SEAT)
    seats["goal"], seats["limit"] = goals[:count], scene.status["limit"]
    seats["user"], seats["row"] = np.arange(count), NONE
    return seats


def seats_in_family(scene: Scene) -> Array:
    """Return the ego, and each car that drives. It has as far to go, if its lane is that long."""
    status, users = scene.status, scene.users[: scene.status["users"]]
    lanes = scene.lanes[users["lane"]]
    ends = np.minimum(lanes["end"], (lanes["count"] - 1) * SPACING) - _LANE_MARGIN
    goals = np.minimum(users["s"] + status["goal"] - status["start"], ends)
    # A truck or a bus that is not on a wide road is the family's hazard.
    wide = np.maximum(lanes["left"], lanes["right"]) != NONE
    drives = (users["mode"] == k.DRIVING) & (users["kind"] <= np.where(wide, k.BUS, k.PICKUP))
    goals *= drives & (goals - users["s"] > _LEAST_METRES)
    return _from_ego(scene, seats_to(scene, goals))


def seats_in_recording(scene: Scene, replay: Replay) -> Array:
    """Return the valid egos. They keep their routes, as far as the scene has the map."""
    status, seats = scene.status, seats_to(scene, np.zeros(len(scene.users)))
    route = _path(scene, status["route"], status["start"], status["goal"])[::5]
    for ego in replay.others:
        lane, start = scene.users[["lane", "s"]][ego.user]
        ahead = _path(scene, lane, start, ego.goal)
        unseen = np.linalg.norm(ahead[:, None] - route, axis=2).min(1) > SIGHT
        goal = start + SPACING * (unseen.argmax() - 1) if unseen.any() else ego.goal
        seats[ego.user] = goal, ego.limit, ego.seconds, ego.user, NONE
    return _from_ego(scene, seats)


def _path(scene: Scene, lane: int, start: float, end: float) -> Array:
    points = scene.points[scene.lanes["first"][lane] :][: scene.lanes["count"][lane]]
    return positions_of(points[int(start / SPACING) : int(end / SPACING) + 1])


def _from_ego(scene: Scene, seats: Array) -> Array:
    """The ego keeps its own episode, and the nearer to it are taken first."""
    seats["goal"][EGO], seats["seconds"][EGO] = scene.status["goal"], scene.status["seconds"]
    places = positions_of(scene.users[: len(seats)])
    return np.asarray(seats[np.argsort(np.hypot(*(places - places[EGO]).T), kind="stable")])
