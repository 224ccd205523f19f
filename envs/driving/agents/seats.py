"""How the rows of a batch sit in the cars of shared scenes.

A *world* is a scene that several rows share. Each row has its own status, episode and trail, and
sees its world as a scene in which its car is the ego, so the ego's kernels serve it as they are.
"""

from typing import NamedTuple

from simgym.jit import inlined, kernel
from simgym.utils.arrays import Array

from ..model.scene import Record, Scene, record_type

SEAT = record_type("goal limit seconds", "user row")
"""A car that a row may drive to the s `goal`. Its `user` is `NONE` if there is no such car or it
has finished, and its `row` while nobody has taken it. With no `seconds`, its route decides them."""
NEAR_EDGES = 128
"""A row keeps this many of the edges around its car, since a world may have thousands."""


class Fleet(NamedTuple):
    """All that the kernels work on."""

    worlds: Scene
    seats: Array
    """[worlds, agents]"""
    rows: Scene
    """It has only each row's status, episode, trail and nearby edges."""
    places: Array
    """[rows, 2]: each row's world, and its user there."""


@inlined
def view_of(fleet: Fleet, row: int) -> Scene:
    """Return a row's world as that row sees it. Its `users` begin with its own car."""
    worlds, rows, world = fleet.worlds, fleet.rows, fleet.places[row, 0]
    return Scene(
        rows.status[row],
        rows.episode[row],
        worlds.users[world, fleet.places[row, 1] :],
        worlds.order[world],
        worlds.gates[world],
        rows.trail[row],
        worlds.lanes[world],
        worlds.points[world],
        worlds.signals[world],
        worlds.colours[world],
        rows.edges[row] if rows.status[row].edges <= NEAR_EDGES else worlds.edges[world],
        worlds.blocks[world],
        worlds.logs[world],
    )


@kernel
def gather_edges(edges: Array, around: Record, reach: float, out: Array) -> int:
    """Copy the edges within `reach` of a record's place into `out`, as far as it has room. Return
    how many there are."""
    count = 0
    for index in range(len(edges)):
        edge = edges[index]
        if max(abs(edge.x - around.x), abs(edge.y - around.y)) < reach + edge.half_length:
            if count < len(out):
                out[count] = edge
            count += 1
    return count
