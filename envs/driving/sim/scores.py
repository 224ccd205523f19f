"""The closed-loop scores, from what an episode has tallied."""

from simgym.envs.driving.model.kinds import codes
from simgym.envs.driving.model.scene import Record
from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

FAILURES = (
    *("", "collision", "off_road", "off_route"),
    *("red_light", "stop_sign", "failed_yield", "timeout"),
)
NO_FAILURE, COLLISION, OFF_ROAD, OFF_ROUTE, RAN_RED, RAN_STOP, FAILED_YIELD, TIMEOUT = codes(8)

METRICS = (
    *("route_completion", "collisions", "hit_people", "hit_vehicles", "hit_objects"),
    *("blameless_collisions", "off_road", "off_lane", "red_lights", "stop_signs", "failed_yields"),
    *("late", "comfort", "driving_score", "pdms_nc", "pdms_dac", "pdms_ttc", "pdms"),
    *("seconds", "log_ade"),
)


@kernel
def is_comfortable(
    longitudinal: tuple[float, float], lateral: tuple[float, float], yaw: tuple[float, float]
) -> bool:
    """By NAVSIM's limits. Each pair is a value and its rate: two accelerations, and a yaw rate."""
    return (
        -4.05 <= longitudinal[0] <= 2.40
        and abs(lateral[0]) <= 4.89
        and longitudinal[1] ** 2 + lateral[1] ** 2 <= 8.37**2
        and abs(longitudinal[1]) <= 4.13
        and abs(yaw[0]) <= 0.95
        and abs(yaw[1]) <= 1.93
    )


@kernel
def _penalty(tally: Record) -> float:
    """CARLA's factors. A failure to yield gets the one for an emergency vehicle."""
    collisions = 0.5**tally.people * 0.6**tally.vehicles * 0.65**tally.objects
    sevens = tally.red_lights + tally.failed_yields + tally.late
    return float(collisions * 0.7**sevens * 0.8**tally.stop_signs)


@kernel
def score(status: Record, tally: Record, seconds: float, row: Array) -> None:
    """Write the `METRICS` into `row`."""
    completion = clamp((status.progress - status.start) / (status.goal - status.start), 0.0, 1.0)
    off_lane = tally.off_lane / max(tally.distance, 1e-9)
    comfort, ttc, dac = not tally.uncomfortable, not tally.close_calls, not tally.off_road
    nc = 1.0 - 0.5 * tally.blame
    row[0], row[1] = completion, tally.people + tally.vehicles + tally.objects
    row[2], row[3], row[4], row[5] = tally.people, tally.vehicles, tally.objects, tally.blameless
    row[6], row[7], row[8], row[9] = tally.off_road, off_lane, tally.red_lights, tally.stop_signs
    row[10], row[11], row[12] = tally.failed_yields, tally.late, comfort
    row[13] = 100 * completion * _penalty(tally) * (1.0 - off_lane)
    row[14], row[15], row[16] = nc, dac, ttc
    row[17] = nc * dac * (5 * ttc + 5 * completion + 2 * comfort) / 12
    row[18], row[19] = seconds, tally.log_error / max(tally.log_ticks, 1)
