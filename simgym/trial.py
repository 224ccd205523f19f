"""Which env, with which settings, `eval`, `play` and `robustness` put a policy in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from simgym.config import Config, merge, parse_overrides
from simgym.errors import UserError
from simgym.policies.loading import find_checkpoint, is_exported, is_remote, load_policy
from simgym.policies.runner import Runner
from simgym.registry import ENVS
from simgym.tasks import (
    AnyVectorEnv,
    evaluation_settings,
    policy_settings,
    resolve_settings,
    task_class,
)


class _Overrides(Config):
    env: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    policy: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Trial:
    source: str
    env_id: str
    env_settings: dict[str, Any]
    policy_overrides: dict[str, Any]
    runtime: str = "torch"

    @classmethod
    def of(
        cls, source: str, env_id: str | None, overrides: Iterable[str], runtime: str = "torch"
    ) -> Self:
        """Start from what the policy was trained on, then apply the task's settings for scoring,
        and then the user's overrides."""
        changes = _Overrides.parse(parse_overrides(overrides))
        for key in changes.policy.keys() & {"env", "source"}:
            raise UserError(f"policy.{key} is not a setting of a policy.")
        env_changes = dict(changes.env)
        env_id = env_changes.pop("id", env_id)
        trained_on: dict[str, Any] = {}
        own_id = None
        if checkpoint := find_checkpoint(source):
            source, section = str(checkpoint.folder), checkpoint.description.experiment.env
            own_id, trained_on = section.id, section.settings
        elif is_exported(source):
            exported = load_policy(source)
            own_id, trained_on = exported.env_id, exported.env_kwargs
        elif is_remote(source):
            from simgym.remote.client import served_env

            own_id, trained_on = served_env(source, changes.policy)
        env_id = env_id or own_id
        if env_id is None:
            raise UserError(f"Name the env for {source!r} with --env, such as {', '.join(ENVS)}.")
        if own_id and env_id.rpartition(":")[2] != own_id.rpartition(":")[2]:
            # Sibling tasks, such as the arm's, can be made to give the same observations.
            own, other = (task_class(one) if one in ENVS else None for one in (own_id, env_id))
            siblings = own and other and own.Settings is other.Settings
            trained_on = policy_settings(env_id, trained_on) if siblings else {}
        settings = merge(evaluation_settings(env_id, trained_on), env_changes)
        settings = resolve_settings(env_id, settings, "env.")
        return cls(source, env_id, settings, changes.policy, runtime)

    @classmethod
    def of_several(
        cls, sources: Sequence[str], env_id: str | None, overrides: Sequence[str]
    ) -> list[Self]:
        """Trials in one world, which is that of the first checkpoint. Each policy keeps the
        settings that shape its own observations and actions."""
        trained = [source for source in sources if find_checkpoint(source) or is_exported(source)]
        trained += filter(is_remote, sources)
        world = cls.of((trained or sources)[0], env_id, overrides)
        trials = []
        for source in sources:
            trial = cls.of(source, world.env_id, overrides)
            own = policy_settings(world.env_id, trial.env_settings) if source in trained else {}
            trials.append(replace(trial, env_settings=world.env_settings | own))
        return trials

    def runner(self, env: AnyVectorEnv, device: str = "cpu") -> Runner:
        arguments = {"runtime": self.runtime, "env": env, "device": device, **self.policy_overrides}
        return load_policy(self.source, **arguments)
