"""The text of docs/settings.md, from the config classes' types, defaults and docstrings."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, get_args, get_origin

import yaml
from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from simgym.adapters.cameras import ADD_CAMERAS, CameraSettings
from simgym.batched import EnvSettings
from simgym.config import sections_in
from simgym.disturbances.choice import disturbance_class
from simgym.envs.arm.own.arm.robot_map import ArmMap
from simgym.envs.humanoid.model.robot_map import RobotMap
from simgym.mujoco_task import MujocoSettings
from simgym.registry import DISTURBANCES, ENVS, MODELS, TRAINERS, resolve
from simgym.remote.client import RemoteSettings
from simgym.training import TrainerSettings

UNDESCRIBED = "**This field has no docstring.**"
_INTRODUCTION = """<!-- `make docs` writes this file from the docstrings of the config classes. -->

# Settings

Write a key under its section of an [experiment file](experiments.md#experiment-files), or as an
override such as `trainer.max_minutes=2`. In Python, the keys under `env` are keyword arguments of
`gym.make` and `gym.make_vec`, and those under `policy` of `simgym.load_policy`.

These are the defaults of the classes. Built-in experiments change some, and a run's `config.yaml`
holds every value that it used."""
_TASKS = {"HumanoidTrack": "HumanoidTrack-v0", "Arm": "ArmPick-v0", "Drive": "Drive-v0"}
_KINDS = {"integer": "integer", "number": "number", "string": "text", "object": "mapping"}
_KINDS |= {"boolean": "`true`, `false`", "null": "`null`"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_BOUNDS |= {"multipleOf": "divisible by", "minItems": "of length ≥", "maxItems": "of length ≤"}
_HEADERS = ["Key", "Default", "Limits", "Meaning"]
Model = type[BaseModel]


def settings_page() -> str:
    """Return the page as Markdown."""
    parts = [_INTRODUCTION, _section("Every task", "env", EnvSettings)]
    tasks = {title: resolve(ENVS[f"simgym/{name}"]) for title, name in _TASKS.items()}
    for title, task in tasks.items():
        parts.append(_section(title, "env", task.Settings, ("every task", EnvSettings)))
    agents, base = resolve(ENVS["simgym/DriveAgents-v0"]), ("drive", tasks["Drive"].Settings)
    parts.append(_section("DriveAgents", "env", agents.Settings, base))
    parts.append(_section("MujocoTask", "env", MujocoSettings, ("every task", EnvSettings)))
    parts.append(_section("Added cameras", f"env.{ADD_CAMERAS}", CameraSettings))
    parts.append(_section("Every trainer", "trainer", TrainerSettings))
    for name, trainer in TRAINERS.items():
        base = "every trainer", TrainerSettings
        parts.append(_section(f"Trainer {name}", "trainer", resolve(trainer).Settings, base))
    for name, model in MODELS.items():
        parts.append(_section(f"Policy {name}", "policy", resolve(model).Settings))
    parts.append(_section("Remote policy", "policy", RemoteSettings))
    parts += ["## Robot map", "These are the keys of [a robot's map](robots.md#the-map)."]
    parts.append(_table(_HEADERS, rows_of(RobotMap)))
    parts += [
        "## Arm map",
        f"These are the keys of [an arm's map](cell.md#its-map). {ArmMap.__doc__}",
    ]
    parts.append(_table(_HEADERS, rows_of(ArmMap)))
    parts += [
        "## Disturbances",
        "These keys lie under `env.disturbances.NAME`, beside `level` and `vary`. The defaults are "
        "level 0. [Disturbances](disturbances.md) explains levels, ranges and curricula.",
        *map(_disturbance, DISTURBANCES),
        "## Presets",
    ]
    for title, task in tasks.items():
        for name, preset in task.presets.items():
            lines = "".join(f"{key}: {_flow(values)}\n" for key, values in preset.items())
            parts += [f"### {title}: {name}", f"```yaml\n{lines}```"]
    return "\n\n".join(parts) + "\n"


def _section(title: str, key: str, model: Model, base: tuple[str, Model] | None = None) -> str:
    """Return a heading and a table, which leaves out the rows that `base` has as they are."""
    rows, note = rows_of(model), f"These keys lie under `{key}`"
    if base:
        shared = rows_of(base[1])
        rows = [row for row in rows if row not in shared]
        note += f", beside those of [{base[0]}](#{base[0].replace(' ', '-')})"
    return f"## {title}\n\n{note}.\n\n{_table(_HEADERS, rows)}"


def _disturbance(name: str) -> str:
    kind = disturbance_class(name)
    harsh = {f"`{key}`": f"`{_flow(value)}`" for key, value in kind.harsh.items()}
    rows = [[*r[:2], harsh.get(r[0], ""), *r[2:]] for r in rows_of(kind.Values)]
    summary = _one_line((kind.__doc__ or UNDESCRIBED).partition("\n\n")[0])
    return f"### {name}\n\n{summary}\n\n{_table([*_HEADERS[:2], 'Level 1', *_HEADERS[2:]], rows)}"


def rows_of(model: Model) -> list[list[str]]:
    """Return the key, default, limits and meaning of each setting, nested ones included."""
    return list(_rows(model, None, "", {}))


def _rows(model: Model, values: Any, prefix: str, shown: dict[Model, str]) -> Iterator[list[str]]:
    """Yield a row for each field of `model`, and for each field of the sections in it.

    `values` is the section's default, if it has one. `shown` has the key under which each class was
    first spelled out, so that a second section of that class takes only one row.
    """
    for name, field in model.model_fields.items():
        key, meaning = prefix + name, _meaning(model, name)
        value = getattr(values, name) if values else field.get_default(call_default_factory=True)
        section = next(sections_in(field.annotation), None)
        is_spelled_out = bool(section and section.model_fields and section not in shown)
        if section in shown:
            meaning += f" It has the keys of `{shown[section]}`."
        if not values and field.is_required():
            default = "required"
        else:
            default = "" if is_spelled_out and isinstance(value, BaseModel) else f"`{_flow(value)}`"
        yield [f"`{key}`", default, _limits(_schema(field)), meaning]
        if section and is_spelled_out:
            shown[section] = key
            is_named = dict in map(get_origin, get_args(field.annotation))
            below = f"{key}.NAME." if is_named else f"{key}."
            yield from _rows(section, value if isinstance(value, section) else None, below, shown)


def _meaning(model: Model, name: str) -> str:
    """A subclass that only changes a field's default keeps the base's description."""
    fields = (getattr(base, "model_fields", {}).get(name) for base in model.__mro__)
    return _one_line(next((f.description for f in fields if f and f.description), UNDESCRIBED))


def _schema(field: FieldInfo) -> dict[str, Any]:
    return TypeAdapter(Annotated[field.annotation, *field.metadata, None]).json_schema()


def _limits(schema: Mapping[str, Any]) -> str:
    """Put a JSON schema into a few words."""
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(map(_limits, schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{_flow(one)}`" for one in schema.get("enum") or [schema["const"]])
    if "prefixItems" in schema:
        return f"[{', '.join(map(_limits, schema['prefixItems']))}]"
    if "items" in schema:
        kind = f"[{_limits(schema['items'])}, ...]"
    else:
        kind = "mapping" if "$ref" in schema else _KINDS.get(schema.get("type", ""), "any")
    bounds = (f"{word} {schema[key]:.10g}" for key, word in _BOUNDS.items() if key in schema)
    return f"{kind} {' and '.join(bounds)}".rstrip()


def _flow(value: Any) -> str:
    """Return a value as it is written in YAML, on one line."""
    plain = [to_jsonable_python(value)]
    return yaml.safe_dump(plain, default_flow_style=True, sort_keys=False, width=math.inf)[1:-2]


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text).strip()


def _table(headers: list[str], rows: list[list[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |" for line in lines)
