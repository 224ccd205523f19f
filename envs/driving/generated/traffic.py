"""The ego and the ordinary traffic of a generated scene."""

from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.model.geometry import point_at, pose_of, set_pose, turned
from simgym.envs.driving.model.random_numbers import uniform
from simgym.envs.driving.model.scene import Record, Scene
from simgym.envs.driving.model.spawning import add_user
from simgym.jit import kernel


@kernel
def any_vehicle(status: Record, heavy: float) -> int:
    """`heavy` is the share of trucks and buses."""
    draw = uniform(status, 0.0, 1.0)
    if draw < heavy:
        return int(k.BUS if draw < 0.3 * heavy else k.TRUCK)
    return int(k.PICKUP if draw > 0.85 else k.CAR)


@kernel
def add_ego(scene: Scene, s: float) -> Record:
    """It is a little off its lane's middle and direction."""
    status = scene.status
    allowed = min(status.limit, point_at(scene.points, scene.lanes[status.route], s).speed)
    d, speed = uniform(status, -0.3, 0.3), allowed * uniform(status, 0.7, 1.0)
    ego = add_user(scene, k.CAR, status.route, s, d, speed)
    ego.half_length = k.SIZES[k.CAR, 0] / 2
    set_pose(ego, turned(pose_of(ego), uniform(status, -0.3, 0.3) / status.limit))
    return ego


@kernel
def add_platoon(scene: Scene, lane: int, s: float, count: int, headway: float) -> None:
    """Vehicles near the speed limit, from `s` backwards, about `headway` seconds apart."""
    status = scene.status
    speed = status.limit * uniform(status, 0.85, 1.0)
    for _ in range(count):
        user = add_user(scene, any_vehicle(status, 0.06), lane, s, 0.0, speed)
        s -= user.half_length + 6.0 + speed * headway * uniform(status, 0.75, 1.15)
