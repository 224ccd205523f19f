"""The errors that `info["metrics"]` averages over an episode."""

from simgym.jit import kernel
from simgym.utils.arrays import Array

from .sim.tracking import Errors, Frame

METRICS = ("global_error_mm", "local_error_mm", "joint_error_rad", "foot_slide_mm_s")
GLOBAL_ERROR, LOCAL_ERROR, JOINT_ERROR, FOOT_SLIDE = range(len(METRICS))


@kernel
def accumulate_metrics(
    totals: Array, own: Frame, goal: Frame, errors: Errors, slide: float, touching: int
) -> None:
    """Add a step to an episode's sums and counts, `totals` [2, metrics]. `slide` is the summed
    speed, in m/s, of the `touching` sole points that are on the floor."""
    sums, counts = totals[0], totals[1]
    sums[GLOBAL_ERROR] += 1000 * errors.global_links
    sums[LOCAL_ERROR] += 1000 * errors.local_links
    # Summed in an array, it would be vectorised or not by where the arrays lie in memory.
    apart = 0.0
    for j in range(7, len(own.qpos)):
        apart += abs(own.qpos[j] - goal.qpos[j])
    sums[JOINT_ERROR] += apart / (len(own.qpos) - 7)
    sums[FOOT_SLIDE] += 1000 * slide
    for metric in range(len(counts)):
        counts[metric] += touching if metric == FOOT_SLIDE else 1
