"""The bins' sizes and colours."""

from collections.abc import Mapping, Sequence

import numpy as np

from simgym.errors import UserError

from ..model.design import PILING, Bin, Kind
from ..model.geometry import BIN_HALF, BIN_HEIGHT
from ..model.objects import BIN_NAMES, COLOUR_NAMES
from .settings import BinSettings, deal_colours, rgb_of

_PALETTE = (*BIN_NAMES, "teal", "pink", "khaki")


def make_bins(
    given: Mapping[str, BinSettings] | None, kinds: Sequence[Kind], fine: float
) -> tuple[list[Bin], list[str]]:
    """Return the bins in the order of their names, and the names of those that have no place."""
    named = dict(sorted(given.items())) if given else dict.fromkeys(BIN_NAMES, BinSettings())
    colours = (*BIN_NAMES, *COLOUR_NAMES)
    wanted = [one.colour or (name if name in colours else None) for name, one in named.items()]
    (side, depth), bins = _default_size(kinds, fine), []
    for (name, one), colour in zip(named.items(), deal_colours(wanted, _PALETTE), strict=True):
        x, y, height = (*(one.size or (side, side)), depth)[:3]
        bins.append(Bin(name, one.position or (0, 0), (x / 2, y / 2), height, rgb_of(colour)))
    for kind in (kind for kind in kinds if not any(one.holds([kind]) for one in bins)):
        size = "{:.0f} by {:.0f} mm".format(*2000 * kind.pose["half"])
        raise UserError(f"env.objects.{kind.name}: it is {size}, and fits in no bin.")
    return bins, [name for name, one in named.items() if not one.position]


def _default_size(kinds: Sequence[Kind], fine: float) -> tuple[float, float]:
    """Return the side and the depth of a bin that holds five of the bulkiest objects, as far as
    that leaves it of a size with the arm."""
    longest = 2 * max((kind.radius for kind in kinds), default=0)
    sides = np.array([np.sort(2 * kind.record["half"]) for kind in kinds] or np.zeros((1, 3)))
    depth = float(np.clip(1.25 * sides[:, 1].max(), BIN_HEIGHT * fine, 0.125 * fine))
    roomy = np.sqrt(5.01 * PILING * sides.prod(1).max() / depth)
    side = max(2 * BIN_HALF * fine, 1.1 * longest + 0.02 * fine, roomy)
    return float(min(side, max(0.28 * fine, 1.1 * longest))), depth
