"""The families that draw a whole map, and generate traffic on it."""

from functools import lru_cache

from ..generated.names import TOWNS
from ..layouts.maps import draw_map
from .town import Town

MAPS = 64
"""Each family has this many maps, since making one ready takes as long as fifty episodes on it."""


def drawn_town(family: str, seed: int) -> Town:
    """Return the map of one of `TOWNS` on which the episode of that seed plays."""
    return _town(family, seed % MAPS)


@lru_cache(MAPS * len(TOWNS))
def _town(family: str, number: int) -> Town:
    if family == "queue":
        return Town(draw_map("boulevard" if number % 3 == 0 else "motorway", number), queues=1.0)
    return Town(draw_map(family, number))
