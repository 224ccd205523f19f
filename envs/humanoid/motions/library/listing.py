"""What `motions=` and `simgym retarget` accept: files, folders and built-in names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from simgym.errors import UserError, unknown
from simgym.inputs.hashes import files_in

from ..formats import SUFFIXES, is_bystander
from ..generated import GENERATORS
from .quality_table import is_quality_table

ALL_BUILTIN = "builtin"
_LONGEST_PREFIX = 60


class Source(NamedTuple):
    """Where clips come from."""

    place: str | Path
    """A built-in name, or the path of a file."""
    folder: Path | None = None
    """The folder that the user named, if the file was found by searching it."""
    prefix: str = ""

    @property
    def name(self) -> str:
        """The name of its clip, with which those of its several clips begin."""
        return self.prefix + Path(self.place).stem


def is_builtin(motion: str | Path) -> bool:
    """Tell whether `motion` is a built-in name. A `Path` never is."""
    return isinstance(motion, str) and (motion in GENERATORS or motion == ALL_BUILTIN)


def find_sources(motions: Iterable[str | Path]) -> tuple[list[Source], list[Source]]:
    """List the sources of `motions`, and then the files of its folders that hold no motion."""
    sources, bystanders = list[Source](), list[Source]()
    for motion in motions:
        path = Path(motion).expanduser()
        if motion == "":
            raise UserError("A motion's name is empty. Give env.motions a file or a built-in name.")
        if is_builtin(motion):
            sources += map(Source, GENERATORS if motion == ALL_BUILTIN else [motion])
        elif path.is_dir():
            before = len(sources)
            for file in files_in(path, SUFFIXES):
                if not is_quality_table(file):
                    (bystanders if is_bystander(file) else sources).append(Source(file, path))
            if len(sources) == before:
                kinds = ", ".join(SUFFIXES)
                raise UserError(f"{path}: the folder holds no file of motion ({kinds}).")
        elif is_quality_table(path):
            raise UserError(f"{path}: this is a table of clips' quality. Give the clips' folder.")
        elif path.exists():
            sources.append(Source(path))
        elif path.suffix or len(path.parts) > 1:
            remedy = "Write several as [a, b]" if "," in str(motion) else "Check the path"
            raise UserError(f"{motion}: no such file or folder. {remedy}.")
        else:
            error = unknown("motion", str(motion), [*GENERATORS, ALL_BUILTIN])
            raise UserError(f"{error} Or give the path of a motion file or a folder.")
    return sources, bystanders


def tell_apart(sources: Sequence[Source]) -> list[Source]:
    """Prefix the names of files of one stem with the folders in which their paths differ, as in
    "kick_hmr4d_results"."""
    namesakes = defaultdict[str, dict[int, tuple[str, ...]]](dict)
    for index, source in enumerate(sources):
        if isinstance(source.place, Path):
            namesakes[source.name.casefold()][index] = source.place.absolute().parent.parts[1:]
    named = list(sources)
    for folders in namesakes.values():
        levels = zip(*folders.values(), strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        for index, parts in folders.items():
            prefix = "".join(f"{part}_" for part in parts[shared:])[-_LONGEST_PREFIX:]
            named[index] = sources[index]._replace(
                prefix=prefix.lstrip("._")
            )  # a dot would hide it
    return named
