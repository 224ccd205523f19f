"""The closed-loop scores, from an episode's statistics."""

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from ..model.scene import Record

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
    """Check NAVSIM's limits of comfort.

    Each pair is a value and its rate: two accelerations in m/s², and a yaw rate in rad/s.
    """
    return (
        -4.05 <= longitudinal[0] <= 2.40
        and abs(lateral[0]) <= 4.89
        and longitudinal[1] ** 2 + lateral[1] ** 2 <= 8.37**2
        and abs(longitudinal[1]) <= 4.13
        and abs(yaw[0]) <= 0.95
        and abs(yaw[1]) <= 1.93
    )


@kernel
def _penalty(episode: Record) -> float:
    """CARLA's factors. A failure to yield gets the one for an emergency vehicle."""
    collisions = 0.5**episode.people * 0.6**episode.vehicles * 0.65**episode.objects
    sevens = episode.red_lights + episode.failed_yields + episode.late
    return float(collisions * 0.7**sevens * 0.8**episode.stop_signs)


@kernel
def score(status: Record, episode: Record, seconds: float, row: Array) -> None:
    """Write the `METRICS` into `row`."""
    completion = clamp((status.progress - status.start) / (status.goal - status.start), 0.0, 1.0)
    off_lane = episode.off_lane / max(episode.distance, 1e-9)
    comfort, ttc, dac = not episode.uncomfortable, not episode.close_calls, not episode.off_road
    nc = 1.0 - 0.5 * episode.blame
    row[0], row[1] = completion, episode.people + episode.vehicles + episode.objects
    row[2], row[3], row[4] = episode.people, episode.vehicles, episode.objects
    row[5], row[6], row[7] = episode.blameless, episode.off_road, off_lane
    row[8], row[9] = episode.red_lights, episode.stop_signs
    row[10], row[11], row[12] = episode.failed_yields, episode.late, comfort
    row[13] = 100 * completion * _penalty(episode) * (1.0 - off_lane)
    row[14], row[15], row[16] = nc, dac, ttc
    row[17] = nc * dac * (5 * ttc + 5 * completion + 2 * comfort) / 12
    row[18], row[19] = seconds, episode.log_error / max(episode.log_ticks, 1)
