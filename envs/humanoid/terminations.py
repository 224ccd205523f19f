"""The built-in rules that end an episode as a failure. With their defaults they decide success."""

import math
from typing import NamedTuple, Self

from pydantic import NonNegativeFloat, PositiveFloat

from simgym.jit import kernel
from simgym.terms.settings import Termination, Terminations

from .sim.state import NO_FAILURE
from .sim.tracking import TRAVEL_METRES, TRAVEL_SHARE, Errors

FAILURES = ("", "height", "pose", "heading", "travel", "diverged", "")
"""The names of the codes in `Episodes.failure`. The last is that of `UNSUCCESSFUL`."""
HEIGHT, POSE, HEADING, TRAVEL, DIVERGED = range(1, 6)
UNSUCCESSFUL = -1
"""The code of an episode that has broken the task's own rule, and goes on under a looser one."""


class DistanceLimit(Termination):
    """A limit on a distance from the reference."""

    metres: PositiveFloat
    """The error, in metres, past which the episode fails."""


class AngleLimit(Termination):
    """A limit on an angle from the reference."""

    degrees: PositiveFloat
    """The error, in degrees, past which the episode fails."""


class TravelLimit(DistanceLimit):
    """A limit that grows with the distance that the reference covers."""

    share: NonNegativeFloat
    """The share of the reference's distance that is added to `metres`."""


class HumanoidTerminations(Terminations):
    """The humanoid's terminations. A simulation that diverges always ends its episode."""

    height: DistanceLimit | None = DistanceLimit(metres=0.25)
    """Limits how far any link is from its reference height."""
    pose: DistanceLimit | None = DistanceLimit(metres=0.15)
    """Limits the links' mean distance from the reference's in the pelvis frame."""
    heading: AngleLimit | None = AngleLimit(degrees=45)
    """Limits the angle between the pelvis's heading and the reference's."""
    travel: TravelLimit | None = TravelLimit(metres=TRAVEL_METRES, share=TRAVEL_SHARE)
    """Limits how far the pelvis's travel over the last 2 s differs from the reference's."""


class Limits(NamedTuple):
    """The thresholds as kernels read them, in metres and radians."""

    height: float
    pose: float
    heading: float
    travel: float
    travel_share: float

    @classmethod
    def of(cls, rules: HumanoidTerminations) -> Self:
        """Collect the thresholds of `rules`. A rule that was removed has an infinite one."""
        return cls(
            height=rules.height.metres if rules.height else math.inf,
            pose=rules.pose.metres if rules.pose else math.inf,
            heading=math.radians(rules.heading.degrees) if rules.heading else math.inf,
            travel=rules.travel.metres if rules.travel else math.inf,
            travel_share=rules.travel.share if rules.travel else 0.0,
        )


_OWN_LIMITS = Limits.of(HumanoidTerminations())


@kernel
def _first_exceeded(limits: Limits, errors: Errors) -> int:
    if errors.link_height > limits.height:
        return HEIGHT
    if errors.local_links >= limits.pose:
        return POSE
    if errors.heading > limits.heading:
        return HEADING
    if errors.travel > limits.travel + limits.travel_share * errors.distance:
        return TRAVEL
    return NO_FAILURE


@kernel
def update_failure(limits: Limits, errors: Errors, code: int) -> int:
    """Return the code of an episode under way, which was `code` before a step with `errors`."""
    if _first_exceeded(_OWN_LIMITS, errors):
        code = UNSUCCESSFUL
    return _first_exceeded(limits, errors) or code
