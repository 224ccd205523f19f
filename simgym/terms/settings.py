"""The settings `rewards`, `observations` and `terminations` of a task.

A task declares its built-in terms as the fields of a subclass. Any other key is a user's term.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from simgym.config import Config
from simgym.errors import UserError, unknown


def _check_function(value: Any) -> Any:
    if not (callable(value) or (isinstance(value, str) and ":" in value)):
        raise ValueError('expected a function, or its name as "module:function"')
    return value


def _function_name(function: Any) -> str:
    if isinstance(function, str):
        return function
    return f"{function.__module__}:{getattr(function, '__qualname__', repr(function))}"


Function = Annotated[
    str | Callable[..., Any],
    BeforeValidator(_check_function),
    PlainSerializer(_function_name, when_used="json"),
]


class UserTerm(Config):
    """A user's function of the batched env. The term's other keys are its keyword arguments."""

    model_config = ConfigDict(extra="allow")

    func: Function
    """The function itself, or its name as "module:function"."""


class UserReward(UserTerm):
    """A reward whose function returns floats [envs]."""

    weight: float = 1.0
    """Multiplies the function's value before it is added to the step's reward."""


class UserObservation(UserTerm):
    """An observation part whose function returns floats [envs, size]."""

    mirror: Any = None
    """How the values change when left and right swap: one sign for all, a sign for each, or for
    each the [index, sign] of the value that replaces it. Symmetric policies need it."""


class Reward(Config):
    """A built-in reward term. A subclass adds the term's other parameters."""

    weight: float
    """Multiplies the term's value before it is added to the step's reward."""

    @model_serializer(mode="wrap")
    def _as_bare_weight(self, dump: SerializerFunctionWrapHandler) -> Any:
        return self.weight if type(self) is Reward else dump(self)


class Termination(Config):
    """A built-in rule that ends an episode as a failure. A subclass adds its thresholds."""


class TermSettings(Config):
    """Terms by name. A mapping changes only the keys that it gives, and null removes the term."""

    model_config = ConfigDict(extra="allow")
    kind: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, terms: Any) -> Any:
        if not isinstance(terms, Mapping | None):
            return terms
        return {name: cls._expand(name, given) for name, given in (terms or {}).items()}

    @classmethod
    def _expand(cls, name: str, given: Any) -> Any:
        if callable(given) or (isinstance(given, str) and ":" in given):
            given = {"func": given}
        has_function = isinstance(given, UserTerm) or (
            isinstance(given, Mapping) and "func" in given
        )
        if name not in cls.model_fields:
            if not (isinstance(name, str) and name.isidentifier() and name[0] != "_"):
                raise ValueError(f"{name!r} cannot name a term. Use a word such as `low_hips`")
            if not has_function and not (given is None and cls.kind == "observation"):
                hint = unknown(f"{cls.kind} term", name, cls.model_fields)
                raise ValueError(f"{hint} A term of your own needs the key `func`")
            return given
        if has_function:
            raise ValueError(f"{name} is built in. Remove it with null, and rename your own term")
        if isinstance(given, bool):
            given = {} if given else None
        if isinstance(given, int | float) and cls.kind == "reward":
            given = {"weight": given}
        default = cls.model_fields[name].default
        return dict(default) | dict(given) if isinstance(given, Mapping) else given

    @property
    def builtin(self) -> dict[str, Any]:
        """The settings of the built-in terms that have not been removed, in the fields' order."""
        terms = {name: getattr(self, name) for name in type(self).model_fields}
        return {name: term for name, term in terms.items() if term is not None}

    @property
    def own(self) -> dict[str, Any]:
        """The settings of the user's terms."""
        return {name: term for name, term in (self.model_extra or {}).items() if term is not None}


class Rewards(TermSettings):
    """Reward terms. A bare number is a built-in term's weight."""

    kind = "reward"
    __pydantic_extra__: dict[str, UserReward] = Field(init=False)


class Observations(TermSettings):
    """Further parts of the observation. Null removes one of the task's own."""

    kind = "observation"
    __pydantic_extra__: dict[str, UserObservation | None] = Field(init=False)


class Terminations(TermSettings):
    """Rules that end an episode as a failure. Scoring always uses the task's own."""

    kind = "termination"
    __pydantic_extra__: dict[str, UserTerm] = Field(init=False)


def require_importable(settings: Config, prefix: str = "") -> None:
    """Refuse a function among a task's `settings` that a stored name would not lead back to."""
    for key, terms in settings:
        for name, term in terms.own.items() if isinstance(terms, TermSettings) else ():
            module, _, attribute = (stored := _function_name(term.func)).partition(":")
            found = getattr(sys.modules.get(module), attribute, None)
            if callable(term.func) and found is not term.func:
                raise UserError(
                    f"{prefix}{key}.{name}: a run or a dataset stores a function by its name, and "
                    f"{stored!r:.120} cannot be imported. Define it with `def` at the top of a "
                    "module, and give its parameters as further keys of the term."
                )
