"""What makes two runs' scores those of one test."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from simgym.comparison.runs import Run
from simgym.config import leaves
from simgym.registry import ENVS

_NO_PART_OF_A_TEST = ("looks", "num_threads", "render_size", "rewards")


class Fingerprint(NamedTuple):
    """A setting's value, for comparing and for showing."""

    identity: str
    """It is equal for values that mean the same, such as two paths of equal files."""
    text: str


_NULL = Fingerprint("null", "null")
"""A key that is missing counts as null."""


def as_text(value: Any) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def fingerprints(
    settings: Mapping[str, Any], inputs: Mapping[str, Mapping[str, str]]
) -> dict[str, Fingerprint]:
    """Fingerprint settings by dotted key. One that names files is known by their hashes."""
    hashes = {key: sorted(set(files.values())) for key, files in inputs.items()}
    return {k: Fingerprint(as_text(hashes.get(k, v)), as_text(v)) for k, v in settings.items()}


def evaluation_conditions(run: Run) -> dict[str, Fingerprint]:
    """Return the env, the cases and the episodes that a run was scored on.

    What only shapes the policy's observations and actions is part of the policy, and rewards
    change nothing but the return.
    """
    scores = run.scores
    settings = {
        key: sorted(value) if _is_names(value) else value
        for key, value in (scores.settings | scores.unapplied_settings).items()
        if key not in _NO_PART_OF_A_TEST and (key not in scores.env_kwargs or _is_path(value))
    }
    found = fingerprints(dict(leaves({"env": {"id": scores.env, **settings}})), scores.inputs)
    # simgym's own cases follow from the settings and files. A hash of a motion that was worked
    # out from those would differ between machines.
    own = scores.env in ENVS
    cases = sorted(("" if own else c.content or c.name, c.episodes) for c in scores.cases)
    count = sum(case.episodes for case in scores.cases)
    text = f"{count} in {len(cases)} case{'s' * (len(cases) != 1)}"
    return found | {"episodes": Fingerprint(as_text(cases), text)}


def differences(sides: Sequence[Mapping[str, Fingerprint]]) -> list[str]:
    """Return the keys in which any of `sides` differ."""
    keys = dict.fromkeys(key for side in sides for key in side)
    return [key for key in keys if len({side.get(key, _NULL).identity for side in sides}) > 1]


def describe(side: Mapping[str, Fingerprint], keys: Sequence[str]) -> str:
    """Format some of the settings as `key=value`."""
    return ", ".join(f"{key}={side.get(key, _NULL).text}" for key in keys)


def identity(side: Mapping[str, Fingerprint]) -> str:
    """Return a text that is equal for settings that mean the same."""
    given = {key: one.identity for key, one in side.items() if one.identity != _NULL.identity}
    return json.dumps(given, sort_keys=True)


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and Path(value).is_absolute()
