"""The arm's three tasks."""

from .env import ArmTask
from .sim.episodes import Conveying, Picking, Sorting


class ArmPick(ArmTask):
    """A UR5e puts the named object into the named bin."""

    recipe_kind, time_limit = Picking, 10.0


class ArmSort(ArmTask):
    """A UR5e sorts four to six objects into bins, by the rule that it is told."""

    recipe_kind, time_limit = Sorting, 40.0
    episodes_per_video = 1


class ArmConveyor(ArmTask):
    """A UR5e takes the named object off a moving belt, and over an obstacle to its bin."""

    recipe_kind, time_limit = Conveying, 10.0
