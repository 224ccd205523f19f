"""What a reader gives back, and the frame rate of a file that may not state one."""

from typing import NamedTuple

from simgym.errors import UserError

from ..archives import Arrays
from ..bvh import Bvh
from ..clip import Clip
from ..conforming import Poses
from ..hints import Hints

Notes = tuple[str, ...]
AMASS_RATES = ("mocap_frame_rate", "mocap_framerate")
_RATES = (*AMASS_RATES, "fps", "frame_rate", "framerate", "sample_rate")


class Found(NamedTuple):
    """One motion of a file."""

    name: str
    """It is safe as a file's name, and no other motion of the file has it."""
    motion: Clip | Poses | Bvh
    notes: Notes = ()
    """What was assumed, each as a sentence with the option that changes it."""


def read_rate(arrays: Arrays, hints: Hints, maker: str, usual: float | None) -> tuple[float, Notes]:
    """Read the frame rate from `arrays`, or from the entries around them. If they state none, take
    the user's, or else the one that is `usual` in the files of `maker`."""
    entries: Arrays | None = arrays
    while entries is not None:
        if key := entries.first(*_RATES):
            if (values := entries[key].ravel()).shape == (1,) and values.dtype.kind in "fiu":
                return float(values[0]), ()
            if values.size != 1 or values.dtype != object:  # None is no statement
                raise entries.error(f"it must give its frame rate as one number, under {key}.")
        entries = entries.parent
    return unstated_rate(hints.fps, "fps", maker, usual, arrays.source)


def unstated_rate(
    given: float | None, setting: str, maker: str, usual: float | None, source: object
) -> tuple[float, Notes]:
    """Take the rate that the user has `given` as `setting`, or else the maker's `usual` one."""
    option = f"--{setting.replace('_', '-')} or env.{setting}"
    if given is not None:
        return given, ()
    if usual is None:
        raise UserError(f"{source}: it states no frame rate. Give it as {option}.")
    return usual, (
        f"{maker}'s usual {usual:g} fps was taken, since no rate is stated. {option} sets another.",
    )
