"""Whether a trained policy fits an env."""

from pathlib import Path

from simgym.config import Config
from simgym.errors import UserError
from simgym.policies.runner import Runner
from simgym.spaces import require_same_shapes
from simgym.tasks import AnyEnv, single_spaces


def require_fit(source: str | Path, runner: Runner, env: AnyEnv) -> None:
    """Refuse an env that differs from the one trained on in ways that the policy would feel."""
    observations, actions = single_spaces(env)
    try:
        require_same_shapes("observation", runner.observation_space, observations)
        require_same_shapes("action", runner.action_space, actions)
    except UserError as error:
        env_id = env.spec.id if env.spec else runner.env_id
        task = f" It is for {runner.env_id}, not {env_id}." if env_id != runner.env_id else ""
        raise UserError(f"{source}:{task} {error}") from None
    settings = getattr(env.unwrapped, "settings", None)
    given = settings.model_dump(mode="json") if isinstance(settings, Config) else {}
    for key, value in runner.env_kwargs.items():
        if given.get(key, value) != value:
            raise UserError(
                f"{source}: the policy was trained with {key}={value}, but the env has "
                f"{given[key]}. Make the env with the policy's `env_kwargs`."
            )
