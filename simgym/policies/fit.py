"""Whether a trained policy fits an env. Scoring, export, resuming and teaching all ask here."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, Self

from pydantic import Field

from simgym.config import Config
from simgym.errors import UserError
from simgym.inputs.hashes import Inputs, inputs_of, require_same
from simgym.inputs.names import only_typed
from simgym.policies.base import Policy
from simgym.policies.runner import Runner
from simgym.registry import former_settings
from simgym.utils.envs import AnyEnv, single_spaces
from simgym.utils.spaces import Space, SpaceJson, shapes, space_from_json

_REMEDY = "Make the env with the policy's `env_kwargs`."


class TrainedOn(Config):
    """What a checkpoint, an export and a server all say of the env that their policy is for."""

    env_kwargs: dict[str, Any]
    """The env settings that shape the policy's observations and actions."""
    inputs: Inputs = {}  # noqa: RUF012 (pydantic copies defaults)
    """The hashes of the user's files that it was trained with, which may lie elsewhere now."""
    observation_space: SpaceJson
    """The parts of one env's observation that it reads."""
    action_space: SpaceJson
    """One env's action space."""
    control_dt: float = Field(ge=1e-6, le=1e6)
    """The simulated seconds a step."""

    def spaces(self) -> tuple[Space, Space]:
        """Return the observation space and the action space."""
        return space_from_json(self.observation_space), space_from_json(self.action_space)

    def migrated(self, env_id: str | None) -> Self:
        """Return a copy whose `env_kwargs` have the settings that the task has gained since."""
        return self.model_copy(update={"env_kwargs": former_settings(env_id) | self.env_kwargs})

    def runner(self, policy: Policy, env_id: str | None) -> Runner:
        """Put the `policy` that this describes into a runner."""
        return Runner(policy, *self.spaces(), self.control_dt, env_id, self.env_kwargs, self.inputs)


class HasSpaces(Protocol):
    """What a policy reads and gives, as a `Model` states it."""

    @property
    def observation_space(self) -> Space: ...
    @property
    def action_space(self) -> Space: ...


class Trained(HasSpaces, Protocol):
    """What a policy was trained on, as a `Runner` or a `Checkpoint` states it."""

    @property
    def env_id(self) -> str | None: ...
    @property
    def env_kwargs(self) -> dict[str, Any]: ...
    @property
    def inputs(self) -> Inputs: ...


def require_fit(source: str | Path, trained: Trained, env: AnyEnv) -> None:
    """Refuse an env that differs from the one trained on in ways that the policy would feel."""
    settings = getattr(env.unwrapped, "settings", None)
    settings = settings if isinstance(settings, Config) else None
    files = same_files(source, trained, settings)  # first, since another robot has other shapes
    try:
        require_spaces(trained, env)
    except UserError as error:
        env_id = env.spec.id if env.spec else trained.env_id
        is_other = trained.env_id and env_id != trained.env_id
        task = f" It is for {trained.env_id}, not {env_id}." if is_other else ""
        raise UserError(f"{source}:{task} {error}") from None
    if settings:
        require_settings(source, trained, settings, but=files)


def require_spaces(trained: HasSpaces, env: AnyEnv) -> None:
    """Refuse an env that lacks a part of the policy's spaces, or has it in another shape."""
    spaces = {"observation": trained.observation_space, "action": trained.action_space}
    for kind, offered in zip(spaces, map(shapes, single_spaces(env)), strict=True):
        for key, shape in shapes(spaces[kind]).items():
            if offered.get(key) != shape:
                raise UserError(
                    f"The policy was trained with {f'{kind} {key!r}' if key else kind} of shape "
                    f"{shape}, but the env has {offered.get(key, 'none')}. {_REMEDY}"
                )


def require_settings(
    source: str | Path, trained: Trained, settings: Config, but: Collection[str] = ()
) -> None:
    """Refuse a task's `settings` where they contradict `env_kwargs`, except in the keys `but`."""
    but = [*but, *former_settings(trained.env_id)]
    needed = {
        key: value for key, value in settings.binding(trained.env_kwargs).items() if key not in but
    }
    for key, value, given in unmet(needed, settings.binding(settings.model_dump(mode="json"))):
        raise UserError(
            f"{source}: the policy was trained with {key}={value}, but the env has {given}. "
            + _REMEDY
        )


def unmet(needed: Mapping[str, Any], given: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield the key and both values of each `needed` setting to which `given` has another value.

    `observations` are compared by part, since further parts do no harm. Where that key is absent,
    there are none.
    """
    for key, value in needed.items():
        if key == "observations" and isinstance(value, Mapping):
            parts = given.get(key) or {}
            for name, term in value.items():
                if term is not None and parts.get(name) != term:
                    yield f"{key}.{name}", term, parts.get(name)
        elif given.get(key, value) != value:
            yield key, value, given[key]


def same_files(source: str | Path, trained: Trained, settings: Config | None) -> dict[str, Any]:
    """Return where `settings` have the files of the policy's `env_kwargs`. Refuse other content."""
    new = {key: one for key, one in inputs_of(settings).items() if key in trained.env_kwargs}
    if not (settings and new):
        return {}
    own = {key: trained.env_kwargs[key] for key in new}
    with only_typed(()):
        old = inputs_of(settings.parse(settings.model_dump(mode="json", exclude_unset=True) | own))
    for key, files in new.items():
        remedy = f"Give env.{key} the files that it was trained with, or train a new policy."
        remedy += f" A run has a copy in its folder `{key}`." * (key in settings.kept_settings)
        recorded = trained.inputs.get(f"env.{key}")
        require_same(f"env.{key}", recorded, old[key], files, source, remedy)
    return {key: one.value for key, one in new.items()}
