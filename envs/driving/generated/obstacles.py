"""What blocks the route's lane. The way round is on the side that `status.passing` gives."""

from simgym.jit import called, kernel

from ..model import kinds as k
from ..model.geometry import pose_of, set_pose, turned
from ..model.scene import Scene
from ..model.spawning import add_user, bernoulli, uniform


@kernel
def _add_works(scene: Scene, s: float, width: float) -> None:
    """A taper of cones, a barrier, and cones along the lane's open side."""
    status, lane = scene.status, scene.status.route
    for number in range(int(uniform(status, 6.0, 10.0))):
        d = (min(number, 3) / 3 - 0.5) * (width - 1.2)
        add_user(scene, k.CONE, lane, s + 3.0 * number, status.passing * d, -1.0)
    add_user(scene, k.BARRIER, lane, s + 11.0, -0.4 * status.passing, -1.0)


@kernel
def _add_parked_cars(scene: Scene, s: float, width: float) -> None:
    """They stand on the right, and the one at `s` opens its door."""
    status, lane = scene.status, scene.status.route
    side = -min(width / 2, 1.7) + uniform(status, 0.0, 0.1)
    for number in range(-4, 5):
        if number == 0 or bernoulli(status, 0.6):
            parked = add_user(scene, k.CAR, lane, s + 7.0 * number, side - 0.95, -1.0)
            if number == 0:
                door = add_user(scene, k.DOOR, lane, s + 0.2, side, -1.0)
                door.mode, door.act, door.tone = k.ABSENT, k.OPEN, parked.tone
                door.cue = uniform(status, 2.8, 3.8)


@called
def add_obstacle(scene: Scene, kind: int, s: float, riding_from: float) -> None:
    """Add road works for a `CONE`, parked cars for a `DOOR`, or debris at `s`. A cyclist sets off
    at `riding_from`, and so does a heavy vehicle that soon halts."""
    status, lane = scene.status, scene.status.route
    if kind == k.CONE:
        _add_works(scene, s, scene.lanes[lane].width)
    elif kind == k.DOOR:
        _add_parked_cars(scene, s, scene.lanes[lane].width)
    elif kind == k.DEBRIS:
        user = add_user(scene, kind, lane, s, status.passing * uniform(status, -0.8, 0.5), -1.0)
        set_pose(user, turned(pose_of(user), uniform(status, -0.6, 0.6)))
    elif kind == k.CYCLIST:
        d, speed = status.passing * uniform(status, -1.0, -0.5), uniform(status, 3.0, 5.0)
        add_user(scene, kind, lane, riding_from, d, speed)
    else:
        user = add_user(scene, kind, lane, riding_from, -0.3 * status.passing, 0.5 * status.limit)
        user.act, user.timer, user.braking = k.HALT, uniform(status, 0.5, 3.0), 1.5
