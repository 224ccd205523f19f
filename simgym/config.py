"""Validated settings, and `key=value` overrides of them."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    ValidationError,
    ValidationInfo,
)

from simgym.errors import UserError, unknown
from simgym.files import Made
from simgym.utils.yaml_text import MAX_DEPTH, parse_yaml

T = TypeVar("T")
_TERM_SECTIONS = ("rewards", "observations", "terminations")


def _as_sequence(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_sequence)]
"""A list setting that also takes a single value."""


@dataclass(frozen=True)
class Absolute:
    """Annotates a setting that names a file or a folder to read.

    Its path is made absolute, so that it means the same from any folder. A run also stores the
    hashes of its content.
    """

    builtins: Callable[[], Collection[str]] = tuple
    """Gives the names that are no paths, and stay as they are."""
    if_exists: bool = False
    """Whether a name that is no file stays too, so that its error can suggest a built-in one."""

    def locate(self, name: Any, info: ValidationInfo) -> Any:
        """Return the absolute form of `name`, which is text or a `Path`."""
        path = Path(name).expanduser()
        if not name or name in self.builtins() or (self.if_exists and not path.exists()):
            return name
        return str(path.absolute()) if isinstance(name, str) else path.absolute()

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return AfterValidator(self.locate).__get_pydantic_core_schema__(source, handler)


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


AbsolutePath = Annotated[str, BeforeValidator(_as_text), Absolute()]


class Config(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
    kept_settings: ClassVar[tuple[str, ...]] = ()
    """Those of an env's `file_settings` whose files a run keeps a copy of. The first of each
    one's `files_of` must be a value for it."""

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate `values`. Errors name each faulty key, with `prefix` before it."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problems = [_describe(cls, problem, prefix) for problem in error.errors()]
            raise UserError("\n".join(dict.fromkeys(problems))) from None

    @classmethod
    def file_settings(cls) -> tuple[str, ...]:
        """Return the keys that may name files to read: by default, those typed `AbsolutePath`."""
        fields = cls.model_fields.items()
        return tuple(key for key, f in fields if _has_path([f.annotation, *f.metadata]))

    def file_values(self) -> dict[str, Any]:
        """Return the values of `file_settings` as JSON. A key within a section has dots."""
        return self.model_dump(mode="json", include=set(self.file_settings()))

    @classmethod
    def binding(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return that of an env's settings `values` in which it must agree with a policy's."""
        return dict(values)

    def files_of(self, key: str) -> Sequence[Path | str | Made]:
        """Return the paths that one of `file_settings` names. Built-in names stay text."""
        return [Path(name).expanduser() for name in _as_sequence(getattr(self, key)) if name]


def _has_path(annotations: Iterable[Any]) -> bool:
    return any(isinstance(one, Absolute) or _has_path(get_args(one)) for one in annotations)


def _describe(model: type[BaseModel], problem: Mapping[str, Any], prefix: str) -> str:
    path = [str(part) for part in problem["loc"] if not isinstance(part, int)]
    key = prefix + ".".join(path)
    if problem["type"] == "extra_forbidden":
        section = key.removesuffix(path[-1])
        return str(unknown("key", key, (section + name for name in _fields(model, path[:-1]))))
    if problem["type"] == "missing":
        return f"{key}: this key is required."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if not path:
        return f"{prefix.rstrip('.') or 'Settings'}: {message}."
    return f"{key}: {message} (got {problem['input']!r:.80})."


def _fields(model: type[BaseModel], path: list[str]) -> Iterable[str]:
    """A step of `path` that is no field is a key of the mapping before it."""
    for name in (name for name in path if name in model.model_fields):
        model = next(sections_in(model.model_fields[name].annotation), model)
    return model.model_fields


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the classes of settings that a field's `annotation` holds, however deep."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Turn `a.b=1` arguments into nested dicts. Values are YAML, so `[1, 2]` is a list."""
    result: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        parts = key.strip().split(".")
        if not equals or not all(parts) or len(parts) > MAX_DEPTH:
            raise UserError(f"Cannot read {argument!r:.80}: an override has the form key=value.")
        result = with_value(result, key.strip(), _parse_value(text, key))
    return result


def with_value(tree: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """Return a copy of `tree` with `value` laid over it at the dotted `key`."""
    for part in reversed(key.split(".")):
        value = {part: value}
    return merge(tree, value)


def _parse_value(text: str, key: str) -> Any:
    if text.startswith(("[", "{")) and text.endswith(("]", "}")):
        return parse_yaml(text, key)
    # Only a single word can be a number or a flag. Anything else, such as a path with "#" or
    # ": " in it, stays the text that was typed.
    is_word = text.lstrip("+-").replace(".", "").replace("-", "").replace("_", "").isalnum()
    return parse_yaml(text, key) if is_word else text


def merge(base: Mapping[str, Any], changes: Mapping[str, Any], section: str = "") -> dict[str, Any]:
    """Return a copy of `base` with `changes` laid over it, section by section.

    A short form changes only what it names: a bare weight keeps a reward term's other keys, and a
    change to one disturbance keeps the rest of a preset.
    """
    result = copy.deepcopy(dict(base))
    for key, value in changes.items():
        old = result.get(key)
        if key == "disturbances" and isinstance(old, str):
            old = {"preset": old}
        if section in _TERM_SECTIONS and value is None and _is_users_term(old):
            del result[key]
            continue
        if section in _TERM_SECTIONS and _is_users_term(old) and not isinstance(old, Mapping):
            old = {"func": old}
        if section == "rewards" and isinstance(old, Mapping) and type(value) in (int, float):
            value = {"weight": value} if old.keys() & {"weight", "scale", "func"} else value
        if isinstance(value, Mapping) and isinstance(old, Mapping):
            value = merge(old, value, key)
        result[key] = value
    return result


def _is_users_term(entry: Any) -> bool:
    if isinstance(entry, Mapping):
        return "func" in entry
    return isinstance(entry, str) and ":" in entry


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values of nested sections, with their dotted keys."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
