"""The failures of an episode, and the built-in rules that end it."""

from pydantic import Field

from simgym.jit import kernel
from simgym.terms.settings import Termination, Terminations

from .model.geometry import box_of, touches_edge
from .model.kinds import codes
from .model.scene import DT, EGO, Record, Scene

FAILURES = (
    *("", "collision", "off_road", "off_route"),
    *("red_light", "stop_sign", "failed_yield", "timeout"),
)
"""The names of the failure codes, which snapshots hold."""
COLLISION, OFF_ROAD, OFF_ROUTE, RAN_RED, RAN_STOP, FAILED_YIELD, TIMEOUT = codes(8)[1:]


class OffRoute(Termination):
    """The rule against leaving the route."""

    distance: float = Field(default=8.0, gt=0)
    """The ego may be this many metres from its lane's middle, or behind its start."""


class DriveTerminations(Terminations):
    """The rules that end an episode. One that breaks a removed rule goes on, but cannot succeed."""

    collision: Termination | None = Termination()
    """Ends the episode at a collision for which the ego is at fault."""
    off_road: Termination | None = Termination()
    """Ends the episode when the ego's box is more than 0.1 m over an edge of the road."""
    off_route: OffRoute | None = OffRoute()
    """Ends the episode when the ego is `distance` from its lane, or that far behind its start."""


Rules = tuple[int, float]
"""A bit for the failure code of each rule that is in force, and the `distance` of `off_route`."""


def rules_of(terminations: DriveTerminations) -> Rules:
    """Return the settings in the form that kernels take."""
    in_force = sum(1 << FAILURES.index(name) for name in terminations.builtin)
    return in_force, (terminations.off_route or OffRoute()).distance


@kernel
def fail(episode: Record, failure: int) -> None:
    """Record a failure, unless the episode already has one. That alone does not end it."""
    episode.failure = episode.failure or failure


@kernel
def break_rule(episode: Record, failure: int, rules: Rules) -> bool:
    """End the episode with `failure` if that rule is in force, and return whether it is."""
    if rules[0] >> failure & 1:
        episode.ended = True
        fail(episode, failure)
        return True
    episode.forfeit = episode.forfeit or failure
    return False


@kernel
def off_road(scene: Scene) -> bool:
    """Return whether the ego's box is over an edge of the road."""
    return touches_edge(scene.edges[: scene.status.edges], box_of(scene.users[EGO], 0.0))


@kernel
def off_route(scene: Scene, distance: float) -> bool:
    """Return whether the ego is over `distance` metres beside its lane, or behind its start."""
    behind = scene.status.progress < scene.status.start - distance
    return bool(behind or abs(scene.users[EGO].d) > distance)


@kernel
def check_ending(scene: Scene, rules: Rules) -> None:
    """End the episode off the road or the route, or at the goal, or mark it as late."""
    status, episode = scene.status, scene.episode
    if off_road(scene):
        episode.off_road = True
        if break_rule(episode, OFF_ROAD, rules):
            return
    if off_route(scene, rules[1]) and break_rule(episode, OFF_ROUTE, rules):
        return
    if status.progress >= status.goal:
        episode.finished = episode.ended = True
        fail(episode, episode.forfeit)
    elif status.tick * DT >= status.seconds - 1e-9 and not episode.ended:
        episode.late = True
        fail(episode, TIMEOUT)
