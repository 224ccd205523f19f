"""A plan as one vector, in numpy or in torch: where to go, how that moves, and a summary."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, TypeVar

T = TypeVar("T", bound=Any)

POINTS, TARGET, PLACE = 5, 1, 4
"""The first three waypoints lie over or at the target, and the last two over or at its place."""
WAYPOINTS, PIXEL = slice(0, 15), slice(15, 17)
"""In metres, and the target in the scene image, from -1 to 1."""
MOVING, VELOCITIES = slice(0, 17), slice(17, 34)
SUMMARY = slice(34, None)
"""The target's traits, and then its goal. They are all zeros if there is nothing to fetch."""
PLAN_LABELS = (
    *("waypoints", "drift", "image_drift", "wrist_target", "things", "image_things"),
    *("traits", "goals", "pending", "focus", "held"),
)
ARM_LABELS = ("instruction", "proprio", "action", "reasoning", *PLAN_LABELS)
START, END = 0, 1
"""The tokens that reasoning starts from and ends with."""
NOTHING, HAND, FIRST_PATCH = range(3)
"""The tokens that a plan can be about. The first is the robot's, and the second the wrist's."""


def waypoints_of(plan: T) -> T:
    """Return the waypoints [..., POINTS, 3] of plans, in metres."""
    points: T = plan[..., WAYPOINTS].reshape(*plan.shape[:-1], POINTS, 3)
    return points


def aged(plan: T, seconds: T) -> T:
    """Return plans [batch, size] as they stand `seconds` [batch] after they were made."""
    moved: T = plan * 1
    moved[:, MOVING] += plan[:, VELOCITIES] * seconds[:, None]
    return moved


class Sizes(NamedTuple):
    """What the policy takes from a task's `label_spec`."""

    proprio: int
    pose: list[int]
    """Where the tool's x, y, z and yaw are in `proprio`."""
    opening: int
    actions: int
    words: int
    instruction: int
    reasoning_words: list[str]
    reasoning: int
    traits: int
    fixed_traits: int
    """How many of the first traits tell one kind of entity from another."""
    places: list[int]
    """The entities that goals 1 and up stand for."""
    lead: list[int]
    """Where `proprio` has how far the tool's target is ahead of it, in x, y and z."""

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Self:
        """Read the sizes of a task that has the `ARM_LABELS`."""
        names = spec["proprio"]["names"]
        return cls(
            len(names),
            [names.index(name) for name in ("x", "y", "z", "yaw")],
            names.index("opening"),
            spec["action"]["shape"][0],
            len(spec["instruction"]["vocabulary"]),
            spec["instruction"]["shape"][0],
            spec["reasoning"]["vocabulary"],
            spec["reasoning"]["shape"][0],
            spec["traits"]["shape"][1],
            spec["traits"]["fixed"],
            spec["goals"]["things"],
            [index for index, name in enumerate(names) if name in ("lead_x", "lead_y", "lead_z")],
        )

    @property
    def goals(self) -> int:
        return len(self.places) + 1

    @property
    def plan(self) -> int:
        return VELOCITIES.stop + self.traits + self.goals
