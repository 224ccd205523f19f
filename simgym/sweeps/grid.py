"""From `key=a,b,c` arguments and seeds to the runs of a sweep, and the files that they read.

Those files must be the same for all the runs, whenever they train.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from simgym.errors import UserError
from simgym.inputs.hashes import Inputs, record, require_unchanged
from simgym.runs.experiment import CONFIG, Experiment
from simgym.runs.experiment_files import find_experiment, load_experiment
from simgym.runs.inputs import experiment_inputs

MAX_RUNS = 10_000
_NAME_LENGTH = 100

_REMEDY = "Restore it, or sweep in another --out."


@dataclass(frozen=True)
class PlannedRun:
    """One combination of the grid's values with one seed."""

    name: str
    """Its folder within the sweep's."""
    values: dict[str, str]
    """What the grid gave each key that has several values, as it was typed."""
    experiment: Experiment | None
    refusal: str = ""
    """Why there is no `experiment`."""

    @property
    def row(self) -> str:
        """The folder that it shares with its other seeds."""
        return self.name.rpartition("/")[0]


def split_values(text: str) -> list[str]:
    r"""Split at commas, but not at those within brackets, nor at `\,`."""
    values, depth = [""], 0
    for token in re.findall(r"\\,|.", text, re.DOTALL):
        depth = max(0, depth + (token in "[{") - (token in "]}"))
        if token == "," and not depth:
            values.append("")
        else:
            values[-1] += token[-1]
    return [value.strip() for value in values]


def parse_grid(arguments: Iterable[str]) -> dict[str, list[str]]:
    """Read `key=a,b,c` arguments as each key's values, which stay text."""
    grid = {}
    for argument in arguments:
        key, equals, text = (part.strip() for part in argument.partition("="))
        if not (equals and all(values := split_values(text))):
            raise UserError(f"Cannot read {argument!r:.80}: a sweep takes key=value or key=a,b,c.")
        if key == "seed":
            raise UserError("Give a sweep's seeds as --seeds 0,1,2.")
        if key in grid:
            raise UserError(f"{key} is given twice. Join its values, as in {key}=a,b.")
        grid[key] = list(dict.fromkeys(values))
    return grid


def parse_seeds(text: str) -> list[int]:
    """Read the option `--seeds`, such as 0,1,2."""
    words = text.replace(",", " ").split()
    if not (words and all(re.fullmatch("[0-9]{1,10}", w) and int(w) < 2**31 for w in words)):
        raise UserError(f"--seeds {text!r:.80}: give whole numbers below 2^31, such as 0,1,2.")
    return list(dict.fromkeys(map(int, words)))


def plan_runs(experiment: str, arguments: Iterable[str], seeds: str | None) -> list[PlannedRun]:
    """Plan every setting with the first seed, then with the second, so that a table comes early.

    A setting that is not valid becomes a run with a `refusal`, unless none is valid.
    """
    find_experiment(experiment)
    grid = parse_grid(arguments)
    numbers = None if seeds is None else parse_seeds(seeds)
    if (count := math.prod(map(len, grid.values())) * len(numbers or [0])) > MAX_RUNS:
        raise UserError(f"The sweep has {count:,} runs, which is over the limit of {MAX_RUNS:,}.")
    settings, hashed = [], dict[str, Inputs]()
    for values in product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        varied = {key: value for key, value in chosen.items() if len(grid[key]) > 1}
        try:
            overrides = [f"{key}={value}" for key, value in chosen.items()]
            resolved = _with_hashes(load_experiment(experiment, overrides), hashed)
            settings.append(PlannedRun("", varied, resolved))
        except UserError as error:
            settings.append(PlannedRun("", varied, None, str(error)))
    if not (valid := [one.experiment for one in settings if one.experiment]):
        raise UserError(settings[0].refusal)
    return [
        PlannedRun(
            f"{folder_name(one.values)}seed-{seed}",
            one.values,
            one.experiment and one.experiment.model_copy(update={"seed": seed}),
            one.refusal,
        )
        for seed in numbers or [valid[0].seed]
        for one in settings
    ]


def _with_hashes(experiment: Experiment, hashed: dict[str, Inputs]) -> Experiment:
    """`hashed` keeps what has been read, since a dataset may be large and a grid too."""
    inputs: Inputs = {}
    for key, one in experiment_inputs(experiment).items():
        if (name := f"{key}={one.value}") not in hashed:
            hashed[name] = record({key: one})
        inputs |= hashed[name]
    return experiment.with_inputs(inputs)


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Shorten each dotted key to its last part, where that still tells them apart."""
    ends = {key: key.rpartition(".")[2] for key in keys}
    uses = Counter(ends.values())
    return {key: end if uses[end] == 1 else key for key, end in ends.items()}


def folder_name(values: Mapping[str, str]) -> str:
    """Name a folder safely for any file system, with a checksum if that loses anything."""
    short = short_keys(values)
    whole = "_".join(f"{short[key]}={value}" for key, value in values.items())
    name = re.sub(r"[^a-z0-9_.=+-]+", "-", whole.lower()).strip("-.")[:_NAME_LENGTH]
    if name != whole:
        name += f"-{zlib.crc32(whole.encode(errors='replace')):08x}"
    return name and f"{name}/"


def checked_inputs(recorded: Inputs, runs: Sequence[PlannedRun], out: Path) -> Inputs:
    """Return the hashes of the files of `runs`. One that a run has read must match `recorded`.

    A setting that the grid varies is recorded for each row, as "env.motions in FOLDER".
    """
    rows = {run.row: run.experiment.inputs for run in runs if run.experiment}
    first = next(iter(rows.values()))
    alike = {k for k in first if all(inputs.get(k) == first[k] for inputs in rows.values())}
    now = {key: first[key] for key in sorted(alike - runs[0].values.keys())}
    read = set(now) if any(out.glob(f"**/seed-*/{CONFIG}")) else set()
    for row, inputs in rows.items():
        own = {f"{key} in {row}": hashes for key, hashes in inputs.items() if key not in now}
        if any((out / row).glob(f"seed-*/{CONFIG}")):
            read |= own.keys()
        now |= own
    require_unchanged({k: v for k, v in recorded.items() if k in read}, now, out, _REMEDY)
    return now


def require_as_planned(experiment: Experiment, planned: Inputs, out: Path) -> None:
    """Refuse files that have changed since the sweep began, which may be hours ago."""
    require_unchanged(planned, record(experiment_inputs(experiment)), out, _REMEDY)
