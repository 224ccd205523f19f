"""The room that an episode on a map takes. It does not depend on the map, since a scene holds only
what lies around its route."""

from ..model.scene import DT, Capacity

PATHS, NODES = 15, 480
"""The most paths beside the route, and the most nodes in one."""
GATES, SIGNALS, EDGES, BLOCKS, USERS = 63, 48, 768, 2048, 72
"""A gate has a bit in each other's `conflicts`."""
SECONDS = 180.0
CAPACITY = Capacity(
    1 + PATHS, (1 + PATHS) * NODES // 2, GATES, SIGNALS, round(SECONDS / DT), EDGES, BLOCKS, USERS
)
