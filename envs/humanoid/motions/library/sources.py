"""The clips that an env plays, from the files, folders and built-in names of `motions=`."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from simgym.errors import UserError

from ...model.robot import Robot
from ..clip import Clip
from ..hints import Hints
from .listing import Source, find_sources, tell_apart
from .loader import Loader
from .notices import announce_bystanders, announce_clips, announce_skipped
from .workers import load_each

_NO_HINTS = Hints()
_MOST_REASONS = 10


def load_clips(
    motions: Iterable[str | Path],
    robot: Robot,
    hints: Hints = _NO_HINTS,
    threads: int | None = None,
) -> list[Clip]:
    """Load the clips of `motions` on at most `threads` cores, by default all.

    A bad file in a folder is skipped, unless the folder has no other. That, and the clips' notes
    and warnings, are each a `SimgymWarning`.
    """
    return [clip for _, clip in load_sourced(motions, robot, hints, threads)]


def load_sourced(
    motions: Iterable[str | Path], robot: Robot, hints: Hints, threads: int | None
) -> list[tuple[Source, Clip]]:
    """Do as `load_clips`, and give each clip's source with it."""
    sources, bystanders = find_sources(motions)
    sources = tell_apart(sources)
    loaded = _load_all(sources, Loader(robot, hints), threads)
    found = [(source, one) for source in sources for one in loaded[source]]
    clips = [(source, one) for source, one in found if isinstance(one, Clip)]
    announce_bystanders(bystanders)
    announce_skipped(
        {str(one): source.place for source, one in found if isinstance(one, UserError)}
    )
    announce_clips([clip for _, clip in clips])
    return clips


def usable_files(
    motions: Iterable[str | Path], loader: Callable[[], Loader], threads: int | None
) -> list[str | Path]:
    """List the built-in names and the files that `load_clips` takes clips from. A skipped file is
    no input of a run, so it may be deleted. `loader` is called only if there is a folder."""
    sources, loaded = tell_apart(find_sources(motions)[0]), {}
    if searched := [source for source in sources if source.folder]:
        with suppress(UserError):  # such as a robot that has moved, which its own setting reports
            loaded = _load_all(searched, loader(), threads)
    return [one.place for one in sources if one not in loaded or _has_clip(loaded[one])]


def _load_all(
    sources: Sequence[Source], loader: Loader, threads: int | None
) -> dict[Source, list[Clip | UserError]]:
    """Refuse a file or a folder that the user named and that gives no clip."""
    order = list(dict.fromkeys(sources))
    # Processes that load a library together, as ranks and a vector env's workers do, each go their
    # own way through it, and so find in the cache what the others have made.
    random.Random().shuffle(order)
    order.sort(key=lambda source: source.folder is not None)  # a named file's error comes early
    loaded = {}
    with closing(load_each(order, loader, threads, "Loading motions")) as results:
        for source, found in results:
            loaded[source] = found
            if source.folder is None:
                _require_a_clip(found)
    folders = defaultdict[Path | None, list[Clip | UserError]](list)
    for source in sources:
        folders[source.folder] += loaded[source]
    for found in folders.values():
        _require_a_clip(found)
    return loaded


def _has_clip(found: Iterable[Clip | UserError]) -> bool:
    return any(isinstance(one, Clip) for one in found)


def _require_a_clip(found: Sequence[Clip | UserError]) -> None:
    if not _has_clip(found):
        raise UserError("\n".join(list(dict.fromkeys(map(str, found)))[:_MOST_REASONS]))
