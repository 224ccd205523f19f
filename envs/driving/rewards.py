"""The built-in reward terms: their settings, and a kernel for the unweighted value of each."""

from simgym.jit import kernel
from simgym.terms.settings import Reward, Rewards

from .model.scene import DT, EGO, TRAIL_TICKS, Record, Scene, record_type

_SPEEDING_COST = 2.0
"""A metre that is driven above the speed limit costs this many metres of progress."""
_MAX_SQUARED_OFFSET = 2.0
_LEAST_GAP, _LEAST_HEADWAY = 2.0, 0.7
"""The ego tailgates within these metres plus these seconds of its leader."""
_CLOSE_CALL_COST = 2.0


class Outcome(Reward):
    """The reward for how an episode ends, and for each violation on the way."""

    success: float = 2.0
    """This is added when the ego finishes its route with no failure."""
    crash: float = 5.0
    """This is subtracted when a built-in termination ends the episode."""
    violation: float = 3.0
    """This is subtracted for each red light, stop sign or failure to yield."""


class DriveRewards(Rewards):
    """The reward terms of driving. Penalties have negative values, and so positive weights."""

    progress: Reward | None = Reward(weight=1.0)
    """Adds 1 for each second along the route at the speed limit, and less for a faster one."""
    keeping: Reward | None = Reward(weight=0.4)
    """Subtracts, each second, the squared offset from the lane's middle in m², up to 2."""
    smoothness: Reward | None = Reward(weight=0.01)
    """Subtracts, each second, the ego's squared acceleration in (m/s²)²."""
    closeness: Reward | None = Reward(weight=1.0)
    """Subtracts 1 for each second within 2 m plus 0.7 s of the leader, and 2 for each second
    within 0.9 s of a collision."""
    outcome: Outcome | None = Outcome(weight=1.0)
    """Adds `success` at the goal, and subtracts `crash` and `violation` where they happen."""


VALUES = record_type(" ".join(DriveRewards.model_fields))
"""The unweighted value of each term, summed over a step's ticks."""

Amounts = tuple[float, float, float]
"""`success`, `crash` and `violation` of an `Outcome`."""


def amounts_of(rewards: DriveRewards) -> Amounts:
    """Return the settings of `outcome` in the form that kernels take."""
    term = rewards.outcome or Outcome(weight=0.0)
    return term.success, term.crash, term.violation


@kernel
def progress(status: Record, ego: Record, gained: float) -> float:
    """Return the seconds that a tick's `gained` metres take at the limit, less any speeding."""
    speeding = max(ego.speed - status.limit, 0.0) * DT
    return float((gained - _SPEEDING_COST * speeding) / status.limit)


@kernel
def keeping(ego: Record) -> float:
    """Return minus the squared offset from the lane's middle, in m²."""
    return -float(min(ego.d * ego.d, _MAX_SQUARED_OFFSET))


@kernel
def smoothness(motion: Record) -> float:
    """Return minus the squared acceleration of a `TRAIL` record, in (m/s²)²."""
    return -float(motion.ax * motion.ax + motion.ay * motion.ay)


@kernel
def closeness(ego: Record, close_call: bool) -> float:
    """Return minus the cost of a second of tailgating, and of being close to a collision."""
    tailgates = ego.gap < _LEAST_GAP + _LEAST_HEADWAY * ego.speed
    return -float(_CLOSE_CALL_COST * close_call + tailgates)


@kernel
def outcome(episode: Record, violations: int, amounts: Amounts) -> float:
    """Return the reward for a tick's new `violations`, and for the episode's end in that tick."""
    success, crash, violation = amounts
    succeeded = episode.finished and not episode.failure
    crashed = episode.ended and not episode.finished
    return float(success * succeeded - crash * crashed - violation * violations)


@kernel
def add_tick(
    scene: Scene, gained: float, close_call: bool, violations: int, amounts: Amounts, values: Record
) -> None:
    """Add what the last tick earned to the record `values`, of the type `VALUES`."""
    status, ego = scene.status, scene.users[EGO]
    values.progress += progress(status, ego, gained)
    values.keeping += keeping(ego) * DT
    values.smoothness += smoothness(scene.trail[status.tick % TRAIL_TICKS]) * DT
    values.closeness += closeness(ego, close_call) * DT
    values.outcome += outcome(scene.episode, violations, amounts)
