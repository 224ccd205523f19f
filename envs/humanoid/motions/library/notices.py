"""What an env says of the motions that it loads, in a few lines however many they are."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from simgym.batched.cases import leave_out
from simgym.errors import warn

from ..clip import Clip
from .listing import Source

_FEW = 3
_MOST_SKIPPED = 10
_TELLING_WORDS = 4
"""Sentences that begin with the same words, numbers aside, are of one kind."""


def announce_clips(clips: Sequence[Clip]) -> None:
    """Warn of the clips' notes and warnings. A kind that many clips have takes one line."""
    kinds = defaultdict[tuple[str, ...], list[tuple[str, str]]](list)
    for clip in clips:
        for text in (*clip.notes, *clip.warnings):
            kind = tuple(re.findall(r"[^\W\d_]+", text)[:_TELLING_WORDS])
            kinds[kind].append((clip.name, as_sentence(text)))
    for found in kinds.values():
        if len(found) <= _FEW:
            for name, text in found:
                warn(f"{name}: {text}")
        else:
            name, text = found[0]
            warn(f"{len(found)} clips, such as {name}: {text} `simgym retarget` lists them all.")


def announce_skipped(errors: Mapping[str, str | Path]) -> None:
    """Name what could not be loaded, and have scores count it. `errors` maps the messages to their
    files."""
    for message, file in errors.items():
        # A message begins with its file, and for one of a file's several clips with that too.
        found = re.match(rf"(?s)({re.escape(str(file))}(?:, clip [^:]*)?)[:,] (.*)", message)
        name, reason = found.groups() if found else (file, message)
        leave_out(name, reason.rstrip("."), is_failure=True)
    for message in list(errors)[:_MOST_SKIPPED]:
        warn(f"Skipped {message}")
    if rest := list(errors.values())[_MOST_SKIPPED:]:
        names = ", ".join(Path(file).name for file in rest)
        warn(f"Skipped {len(rest)} more: {names:.2000}. `simgym retarget` gives the reasons.")


def announce_bystanders(bystanders: Sequence[Source]) -> None:
    """Say, in a line for each folder, that files with no motion are left out."""
    folders = defaultdict[Path | None, list[Path]](list)
    for file, folder, _ in bystanders:
        folders[folder].append(Path(file).relative_to(folder or ""))
        leave_out(file, "it holds no motion")
    for folder, (first, *rest) in folders.items():
        which = f"{1 + len(rest)} files with no motion, such as {first}"
        warn(f"{folder}: left out {which if rest else f'{first}, which holds no motion'}.")


def as_sentence(text: str) -> str:
    """End a note or a warning with one full stop."""
    return f"{text.removesuffix('.')}."
