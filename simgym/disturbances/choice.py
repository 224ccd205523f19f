"""From what a user writes under `disturbances` to classes with their physical values."""

from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from simgym.config import Config
from simgym.disturbances.base import Disturbance, World
from simgym.errors import UserError, unknown
from simgym.registry import DISTURBANCES, resolve

PRESET = "preset"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _as_mapping(value: Any) -> Any:
    if isinstance(value, str) and value not in DISTURBANCES:
        return {PRESET: value}
    if value is not None and not isinstance(value, Mapping):
        names = ", ".join(sorted(DISTURBANCES))
        raise ValueError(
            f"expected names with levels, such as {{push: 0.5}}, or a preset. Valid: {names}"
        )
    return _plain(value or {})


DisturbanceSetting = Annotated[dict[str, Any], BeforeValidator(_as_mapping)]


class Selection(NamedTuple):
    """A disturbance that the user has asked for, with its physical values."""

    name: str
    kind: type[Disturbance]
    values: Config
    vary: bool
    """Whether each episode draws its strength uniformly."""
    ranges: dict[str, tuple[float, float]]
    """The values that each episode draws. `values` has their upper ends."""


def disturbance_class(name: str) -> type[Disturbance]:
    """Return the class behind a registered name or a "module:Class" string."""
    found = DISTURBANCES.get(name, name)
    kind = resolve(found) if isinstance(found, str) else found
    if not (isinstance(kind, type) and issubclass(kind, Disturbance)):
        raise UserError(f"{name} is not a subclass of simgym.Disturbance.")
    if not kind.harsh or kind.harsh.keys() - kind.Values.model_fields.keys():
        raise UserError(f"{name}: its `harsh` must give some of its `Values` at level 1.")
    return kind


def fitting(world: World) -> list[str]:
    """Return the registered disturbances that can act on `world`."""
    return [name for name in DISTURBANCES if disturbance_class(name).fits(world)]


def expand(given: Mapping[str, Any], world: World) -> dict[str, Any]:
    """Return `given`, with the entries of its preset in place of the preset's name."""
    entries = dict(given)
    if (name := entries.pop(PRESET, None)) is None:
        return entries
    for key, entry in _preset(name, world).items():
        kind = disturbance_class(key)
        if key in entries:
            entries[key] = _changed(entry, entries[key], kind.harsh)
        elif kind.fits(world):  # an env with no cameras leaves out the visual ones
            entries[key] = dict(entry)
    return entries


def _preset(name: Any, world: World) -> Mapping[str, Mapping[str, Any]]:
    presets = getattr(world.task, "presets", {})
    if not presets or world.wrapped:
        raise UserError(
            f"disturbances: this env has no preset {name!r:.80}. simgym's tasks take presets as "
            "their own setting. Here, give names with levels, such as {action_noise: 0.5}."
        )
    if not isinstance(name, str) or name not in presets:
        error = unknown("preset of disturbances", name, presets)
        raise UserError(f"{error} Or give names with levels, such as {{push: 0.5}}.")
    preset: Mapping[str, Mapping[str, Any]] = presets[name]
    return preset


def _changed(entry: Mapping[str, Any], change: Any, sizes: Mapping[str, float]) -> Any:
    """A preset's `entry` with the user's `change`. A level replaces the `sizes` that it sets."""
    if not isinstance(change, Mapping):
        return 0 if change is None else change
    replaced = sizes if "level" in change else ()
    return {key: value for key, value in entry.items() if key not in replaced} | dict(change)


def choose(given: Mapping[str, Any], world: World) -> list[Selection]:
    """Check every entry, and return those that do something, in the order in which they act."""
    given, choices = expand(given, world), {}
    for name, entry in given.items():
        if name not in DISTURBANCES and ":" not in name:
            raise unknown("disturbance", name, fitting(world))
        kind = disturbance_class(name)
        if not kind.fits(world):
            raise UserError(
                f"The disturbance {name!r} does not fit this env: it needs "
                f"{kind.needs or 'another kind'}. Valid here: {', '.join(sorted(fitting(world)))}."
            )
        if choice := _read(name, kind, entry):
            choices[name] = choice
    return [choices[name] for name in dict.fromkeys([*DISTURBANCES, *given]) if name in choices]


def chosen_values(given: Mapping[str, Any], name: str) -> Any:
    """Return the physical values of one entry, for a task that must make room for it. They are the
    defaults if it is absent or does nothing."""
    kind = disturbance_class(name)
    choice = _read(name, kind, given[name]) if name in given else None
    return choice.values if choice else kind.Values()


def _read(name: str, kind: type[Disturbance], entry: Any) -> Selection | None:
    key = f"disturbances.{name}"
    values = dict(entry) if isinstance(entry, Mapping) else {"level": entry}
    valid = ["level", "vary", *kind.Values.model_fields]
    for stray in values.keys() - set(valid):
        raise unknown(f"key of {key}:", stray, valid)
    sized = values.keys() & kind.harsh.keys()
    level, vary = values.pop("level", 0 if sized else None), values.pop("vary", False)
    if isinstance(level, bool) or not (isinstance(level, Real) and 0 <= float(level) <= 1):
        harsh = ", ".join(f"{value}: {size:g}" for value, size in kind.harsh.items())
        raise UserError(
            f"{key}: {entry!r:.80} is not valid. Give a level from 0 to 1, or physical values. "
            f"Level 1 is {{{harsh}}}."
        )
    if not isinstance(vary, bool):
        raise UserError(f"{key}.vary: {vary!r:.80} is not valid. Give true or false.")
    values = kind.values_at(float(level)) | values
    ranged = [field for field, value in values.items() if _is_range(kind, field, value, key)]
    low, high = (
        kind.Values.parse(values | {field: values[field][end] for field in ranged}, f"{key}.")
        for end in (0, 1)
    )
    ranges = {field: (getattr(low, field), getattr(high, field)) for field in ranged}
    for field, (first, second) in ranges.items():
        if first > second:
            raise UserError(f"{key}.{field}: give the lower end first, as [{second}, {first}].")
    idle = kind.values_at(0).items()
    if all(getattr(end, field) == size for field, size in idle for end in (low, high)):
        return None
    return Selection(name, kind, high, vary, ranges)


def _is_range(kind: type[Disturbance], field: str, value: Any, key: str) -> bool:
    if not (isinstance(value, list) and kind.Values.model_fields[field].annotation in (int, float)):
        return False
    if len(value) != 2:
        raise UserError(f"{key}.{field}: {value!r:.80} is not valid. A range is [low, high].")
    return True
