"""A task's named sets of disturbances, such as `realistic`."""

from collections.abc import Mapping
from typing import Any

from simgym.disturbances.base import World
from simgym.errors import UserError, unknown

PRESET = "preset"


def preset_of(name: Any, world: World) -> Mapping[str, Mapping[str, Any]]:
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


def changed(entry: Mapping[str, Any], change: Any, sizes: Mapping[str, float]) -> Any:
    """A preset's `entry` with the user's `change`. A level replaces the `sizes` that it sets."""
    if not isinstance(change, Mapping):
        return 0 if change is None else change
    replaced = sizes if "level" in change else ()
    return {key: value for key, value in entry.items() if key not in replaced} | dict(change)
