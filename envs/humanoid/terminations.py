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
SIZED_RULES = ("height", "pose", "travel")
"""The rules whose default metres grow with the robot."""
_LEVEL_SHARE = 1 / 3
"""The share of the limit on heights that holds for the ground under the feet. The whole of it would
pass a robot that stays in front of a step."""


class DistanceLimit(Termination):
    """A limit on a distance from the reference."""

    metres: PositiveFloat | None
    """The error, in metres, past which the episode fails. Null stands for the default, times the
    robot's size."""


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
    """Limits how far any link is from its reference height. In a scene, a third of it also limits
    how far the ground under the feet is from the reference's."""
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
    def of(cls, rules: HumanoidTerminations, size: float) -> Self:
        """Collect the thresholds of `rules` for a robot of `size`. A rule that was removed has an
        infinite one."""

        def metres(name: str) -> float:
            rule, default = getattr(rules, name), HumanoidTerminations.model_fields[name].default
            return float(rule.metres or default.metres * size) if rule else math.inf

        return cls(
            height=metres("height"),
            pose=metres("pose"),
            heading=math.radians(rules.heading.degrees) if rules.heading else math.inf,
            travel=metres("travel"),
            travel_share=rules.travel.share if rules.travel else 0.0,
        )


_OWN_LIMITS = Limits.of(HumanoidTerminations(), 1.0)


@kernel
def _first_exceeded(limits: Limits, size: float, errors: Errors) -> int:
    if max(errors.link_height, errors.level / _LEVEL_SHARE) > size * limits.height:
        return HEIGHT
    if errors.local_links >= size * limits.pose:
        return POSE
    if errors.heading > limits.heading:
        return HEADING
    if errors.travel > size * limits.travel + limits.travel_share * errors.distance:
        return TRAVEL
    return NO_FAILURE


@kernel
def update_failure(limits: Limits, size: float, errors: Errors, code: int) -> int:
    """Return the code of an episode under way, which was `code` before a step with `errors`. The
    task's own limits grow with the robot's `size`."""
    if _first_exceeded(_OWN_LIMITS, size, errors):
        code = UNSUCCESSFUL
    return _first_exceeded(limits, 1.0, errors) or code
