"""`simgym retarget`: write motions as the robot's clips, with their quality and their pictures."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from simgym.errors import UserError, unknown, warn
from simgym.files import check_writable, numbered_paths, read_bytes
from simgym.output.browser.page import Page
from simgym.output.browser.server import require_viser
from simgym.output.progress import console

from .motions.archives import Arrays
from .motions.bvh import MAX_BYTES
from .motions.clip import FPS, Clip, save_clip
from .motions.library.listing import Source, find_sources, tell_apart
from .motions.library.notices import announce_bystanders, as_sentence
from .motions.library.quality import measure
from .motions.library.quality_table import table_row, update_table
from .motions.library.workers import load_each
from .rendering.comparison import KINDS, Comparison
from .settings import HumanoidSettings


def retarget_files(
    motions: Sequence[str],
    out: Path,
    options: Mapping[str, Any],
    start: float = 0.0,
    end: float | None = None,
    draw: str | None = None,
    overwrite: bool = False,
    port: int | None = None,
) -> int:
    """Write each clip of `motions` into the folder `out`, and print what became of it. A bad file
    does not stop the rest. Return the number of failures.

    Args:
        options: Those of the env's settings that the command has too, as they were typed.
        start: With `end`, the part of each source to keep, in its seconds.
        draw: The suffix of a picture to write beside each clip.
        port: If given, the clips are then shown in the browser, until Ctrl-C.
    """
    if port is not None:
        require_viser()
    if draw is not None and draw not in KINDS:
        raise unknown("kind of picture for --draw:", draw, KINDS)
    if not 0 <= start < (math.inf if end is None else end):
        raise UserError("--start must be 0 or more seconds, and --end must come after it.")
    loader = _parse(options).loader(start, end)
    for warning in loader.scene.warnings if loader.scene else ():
        warn(warning)
    sources, bystanders = find_sources(motions)
    announce_bystanders(bystanders)
    outputs = _Outputs(sources, out, draw, overwrite)
    shows = draw or port is not None
    comparison = Comparison(loader.robot, loader.hints, loader.scene) if shows else None

    def write(source: Source, clip: Clip) -> None:
        path = outputs.claim(source, clip)
        quality = measure(clip.qpos, loader.robot, loader.scene)
        save_clip(clip, loader.robot, path, overwrite)
        rows.append(table_row(path, source.place, clip, quality))
        print(f"{path}: {len(clip.qpos)} frames, {clip.seconds:.2f} s")
        for label, texts in (("Note", clip.notes), ("Warning", clip.warnings)):
            for text in texts:
                console.print(f"{label}: {path.stem}: {as_sentence(text)}")
        if port is not None:
            written[path.stem] = clip, source
        if comparison and draw:
            comparison.write(picture := path.with_suffix(f".{draw}"), clip, source, overwrite)
            print(f"Picture: {picture}")

    written: dict[str, tuple[Clip, Source]] = {}
    rows, failures = list[list[str]](), 0
    try:
        with closing(load_each(outputs.sources, loader, None, "Retargeting")) as results:
            for source, result in ((source, one) for source, found in results for one in found):
                try:
                    if isinstance(result, UserError):
                        raise result
                    write(source, result)
                except UserError as error:
                    console.print(f"Error: {error}")
                    failures += 1
    finally:
        if rows:  # also after Ctrl-C, so that every clip that was written has its row
            print(f"Quality: {update_table(out, rows)}")
    if comparison and port is not None and written:
        with Page.served("simgym retarget", port) as page:
            choice = page.gui.add_dropdown("Clip", list(written))
            page.restart_on(choice)
            page.run(lambda: comparison.sights(*written[choice.value]), 1 / FPS)
    return failures


def _parse(options: Mapping[str, Any]) -> HumanoidSettings:
    given = {key: value for key, value in options.items() if value is not None}
    if "up" in given:
        words = re.findall(r"[^\s,\[\]()]+", given["up"].lower())
        given["up"] = words[0].removeprefix("+") if len(words) == 1 else words
    try:
        return HumanoidSettings.parse(given, "--")
    except UserError as error:
        if str(error).startswith("--up"):
            raise UserError(
                f"--up {options['up']:.60}: give an axis such as y or -y, or a direction as three "
                "numbers with commas, such as 0,0.97,0.26."
            ) from None
        raise UserError(str(error).replace("--csv_fps", "--csv-fps")) from None


class _Outputs:
    """Gives each clip a file of its own in one folder, even where names ignore case."""

    def __init__(self, sources: list[Source], out: Path, draw: str | None, overwrite: bool) -> None:
        self._out, self._overwrite = out, overwrite
        self._suffixes = [".npz", *([f".{draw}"] if draw else [])]
        # A search that passes through `out` finds the clips of an earlier run there.
        fresh = [source for source in sources if not self._is_earlier_output(source)]
        once = {(one.name, _resolved(one.place)): one for one in fresh or sources}
        self.sources, self._inputs = tell_apart(list(once.values())), {path for _, path in once}
        self._taken: set[str] = set()
        # Most files hold one clip, so what is in its way can be refused before any work.
        self._planned = {one: self._new_path(one.name) for one in self.sources}

    def claim(self, source: Source, clip: Clip) -> Path:
        """Return where to write a clip of `source`. Its picture has another suffix."""
        if clip.name == source.name and source in self._planned:
            return self._planned.pop(source)
        return self._new_path(clip.name)

    def _new_path(self, name: str) -> Path:
        paths = numbered_paths(self._out / name, ".npz")
        path = next(path for path in paths if path.name.casefold() not in self._taken)
        self._taken.add(path.name.casefold())
        if path.resolve() in self._inputs and not _is_stored_clip(path):
            raise UserError(f"{path} would be replaced by a clip. Choose another --out.")
        for file in map(path.with_suffix, self._suffixes):
            if file.exists() and not self._overwrite:
                raise UserError(f"{file} exists. Choose another --out, or pass --overwrite.")
            check_writable(file, overwrite=True)
        return path

    def _is_earlier_output(self, source: Source) -> bool:
        path = Path(source.place)
        inside = source.folder is not None and path.parent.resolve() == self._out.resolve()
        return inside and _is_stored_clip(path)


def _resolved(place: str | Path) -> str | Path:
    return place.resolve() if isinstance(place, Path) else place


def _is_stored_clip(path: Path) -> bool:
    with suppress(UserError):
        if path.suffix.lower() == ".npz":
            return "format_version" in Arrays(read_bytes(path, MAX_BYTES), path)
    return False
