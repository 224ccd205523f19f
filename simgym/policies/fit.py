"""Whether a trained policy fits an env. Scoring, export, resuming and `init_from` all ask here."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Protocol

from simgym.adapters.making import AnyEnv, single_spaces
from simgym.config import Config
from simgym.errors import UserError
from simgym.inputs.hashes import Hashes, inputs_of, require_same
from simgym.inputs.names import only_typed
from simgym.policies.runner import Runner
from simgym.utils.spaces import Space, require_same_shapes


class Trained(Protocol):
    """What a policy was trained on, as a `Runner` or a `Checkpoint` gives it."""

    @property
    def observation_space(self) -> Space: ...
    @property
    def action_space(self) -> Space: ...
    @property
    def env_id(self) -> str | None: ...
    @property
    def env_kwargs(self) -> dict[str, Any]: ...


class TrainedRunner(Runner):
    """A runner that knows the content of the files that its `env_kwargs` name."""

    inputs: Mapping[str, Hashes] = MappingProxyType({})


def require_fit(source: str | Path, trained: Trained, env: AnyEnv) -> None:
    """Refuse an env that differs from the one trained on in ways that the policy would feel."""
    observations, actions = single_spaces(env)
    settings = getattr(env.unwrapped, "settings", None)
    settings = settings if isinstance(settings, Config) else None
    files = same_files(source, trained, settings)
    try:
        require_same_shapes("observation", trained.observation_space, observations)
        require_same_shapes("action", trained.action_space, actions)
    except UserError as error:
        env_id = env.spec.id if env.spec else trained.env_id
        task = f" It is for {trained.env_id}, not {env_id}." if env_id != trained.env_id else ""
        raise UserError(f"{source}:{task} {error}") from None
    given = settings.model_dump(mode="json") if settings else {}
    for key, value in trained.env_kwargs.items():
        if key not in files and given.get(key, value) != value:
            raise UserError(
                f"{source}: the policy was trained with {key}={value}, but the env has "
                f"{given[key]}. Make the env with the policy's `env_kwargs`."
            )


def same_files(source: str | Path, trained: Trained, settings: Config | None) -> dict[str, Any]:
    """Where `settings` have the files of the policy's `env_kwargs`. Other content is refused."""
    new = {key: one for key, one in inputs_of(settings).items() if key in trained.env_kwargs}
    if not (settings and new):
        return {}
    own = {key: trained.env_kwargs[key] for key in new}
    with only_typed(()):
        old = inputs_of(settings.parse(settings.model_dump(mode="json", exclude_unset=True) | own))
    recorded = getattr(trained, "inputs", {})
    for key in new:
        remedy = f"Give env.{key} the files that it was trained with, or train a new policy."
        require_same(f"env.{key}", recorded.get(f"env.{key}"), old[key], new[key], source, remedy)
    return {key: one.value for key, one in new.items()}
