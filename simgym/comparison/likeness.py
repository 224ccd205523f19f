"""What makes two runs' scores those of one test."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from simgym.comparison.runs import Run
from simgym.config import leaves
from simgym.registry import ENVS

_NO_PART_OF_A_TEST = ("num_threads", "render_size", "rewards")


class Trait(NamedTuple):
    identity: str
    """Equal traits have equal ones."""
    text: str


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def traits(
    settings: Mapping[str, Any], inputs: Mapping[str, Mapping[str, str]]
) -> dict[str, Trait]:
    """Settings by dotted key. One that names files is known by their content, where it can be."""
    return {
        key: Trait(
            as_text(sorted(set(inputs[key].values())) if key in inputs else value), as_text(value)
        )
        for key, value in settings.items()
    }


def terms_of_test(run: Run) -> dict[str, Trait]:
    """The env, the cases and the episodes that a run was scored on.

    What only shapes the policy's observations and actions is part of the policy, and rewards
    change nothing but the return.
    """
    scores = run.scores
    settings = {
        key: sorted(value) if _is_names(value) else value
        for key, value in (scores.settings | scores.unapplied_settings).items()
        if key not in _NO_PART_OF_A_TEST and (key not in scores.env_kwargs or _is_path(value))
    }
    found = traits(dict(leaves({"env": {"id": scores.env, **settings}})), scores.inputs)
    # simgym's own cases follow from the settings and files. A hash of a motion that was worked
    # out from those would differ between machines.
    own = scores.env in ENVS
    cases = sorted(
        ("" if own else case.content or case.name, case.episodes) for case in scores.cases
    )
    count = sum(case.episodes for case in scores.cases)
    return found | {
        "episodes": Trait(as_text(cases), f"{count} in {len(cases)} case{'s' * (len(cases) != 1)}")
    }


def differences(sides: Sequence[Mapping[str, Trait]]) -> list[str]:
    """The keys in which any of `sides` differ."""
    keys = dict.fromkeys(key for side in sides for key in side)
    return [
        k for k in keys if len({side[k].identity if k in side else "null" for side in sides}) > 1
    ]


def describe(side: Mapping[str, Trait], keys: Sequence[str]) -> str:
    return ", ".join(f"{key}={side[key].text if key in side else 'null'}" for key in keys)


def identity(side: Mapping[str, Trait]) -> str:
    return json.dumps(
        {k: t.identity for k, t in side.items() if t.identity != "null"}, sort_keys=True
    )


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and Path(value).is_absolute()
