"""Which env, with which settings, `eval`, `play` and `robustness` put a policy in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from simgym.adapters.making import (
    evaluation_settings,
    hash_env,
    parse_settings,
    policy_settings,
    task_class,
)
from simgym.config import Config, merge, parse_overrides
from simgym.errors import UserError
from simgym.inputs.hashes import inputs_of, require_same
from simgym.inputs.trust import Trust, with_typed
from simgym.policies.fit import Trained, same_files
from simgym.policies.runner import Runner
from simgym.registry import ENVS, resolve
from simgym.runs.inputs import hash_policy
from simgym.runs.loading import (
    checkpoint_folder,
    find_checkpoint,
    is_exported,
    is_remote,
    load_policy,
    open_trained,
)
from simgym.utils.envs import AnyVectorEnv


class _Overrides(Config):
    env: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Changes to the env's settings."""
    policy: dict[str, Any] = {}  # noqa: RUF012
    """Changes to the policy's settings, or a factory's arguments."""


@dataclass(frozen=True)
class EvaluationSetup:
    """A policy, and the env and the settings in which it is to be scored, shown or recorded."""

    source: str
    env_id: str
    env_settings: dict[str, Any]
    policy_overrides: dict[str, Any]
    runtime: str = "torch"
    trust: Trust = False

    @classmethod
    def of(
        cls,
        source: str,
        env_id: str | None,
        overrides: Iterable[str],
        runtime: str = "torch",
        trust: Trust = False,
        shares_env: bool = False,
        needs_env: bool = True,
    ) -> Self:
        """Start from what the policy was trained on, apply the task's settings for scoring, and
        then the user's overrides. A file that has changed since training is refused, unless the
        policy `shares_env` with another, whose files it then plays on. Unless it `needs_env`, a
        policy that learned from a dataset alone gets an empty `env_id`."""
        changes = _Overrides.parse(parse_overrides(overrides))
        for key in changes.policy.keys() & {"env", "source", "trust"}:
            raise UserError(f"policy.{key} is not a setting of a policy.")
        env_changes = dict(changes.env)
        env_id = env_changes.pop("id", env_id)
        trained_on: dict[str, Any] = {}
        own_id, name = None, source
        trust = with_typed(trust, [{"id": env_id}, env_changes, changes.policy])
        trained: Trained | None
        if checkpoint := find_checkpoint(source, trust):
            trained = checkpoint
            source, section = str(checkpoint.folder), checkpoint.description.experiment.env
            own_id, trained_on = section.id, section.settings | checkpoint.env_kwargs
        elif trained := open_trained(source, trust=trust):
            own_id, trained_on = trained.env_id, trained.env_kwargs
        elif is_remote(source):
            from simgym.remote.client import served_env

            own_id, trained_on = served_env(source, changes.policy, trust)
        env_id = env_id or own_id or ""
        if not env_id and (needs_env or env_changes or not trained):
            raise UserError(f"Name the env for {source!r} with --env, such as {', '.join(ENVS)}.")
        if own_id and env_id.rpartition(":")[2] != own_id.rpartition(":")[2]:
            # Sibling tasks, such as the arm's, can be made to give the same observations.
            own, other = (task_class(one) if one in ENVS else None for one in (own_id, env_id))
            siblings = own and other and own.Settings is other.Settings
            trained_on = policy_settings(env_id, trained_on) if siblings else {}
        settings = merge(evaluation_settings(env_id, trained_on), env_changes)
        if parsed := parse_settings(env_id, settings, "env.", typed=env_changes):
            settings = parsed.model_dump(mode="json")
        if trained:
            checked = same_files(name, trained, parsed)
            # A file that the user names now is another test. One that the policy brings is not.
            brought = trained_on.keys() - env_changes.keys() - checked.keys()
            brought -= {key for key in brought if settings.get(key) == []}  # scoring leaves it out
            for key, files in inputs_of(None if shares_env else parsed).items():
                if key.partition(".")[0] in brought and (
                    recorded := trained.inputs.get(key := f"env.{key}")
                ):
                    remedy = f"Restore it, or give {key}=PATH to use it as it is now."
                    require_same(key, recorded, files, files, name, remedy)
        return cls(source, env_id, settings, changes.policy, runtime, trust)

    @classmethod
    def of_several(
        cls,
        sources: Sequence[str],
        env_id: str | None,
        overrides: Sequence[str],
        trust: Trust = False,
    ) -> list[Self]:
        """Put several policies in one env, which is that of the first trained one. Each keeps the
        settings that shape its own observations and actions."""
        trained = [source for source in sources if checkpoint_folder(source) or is_exported(source)]
        trained += filter(is_remote, sources)
        first = cls.of((trained or sources)[0], env_id, overrides, trust=trust)
        setups = []
        for source in sources:
            setup = cls.of(source, first.env_id, overrides, trust=trust, shares_env=True)
            given = setup.env_settings if source in trained else {}
            own = policy_settings(first.env_id, given, keep_empty=True)
            setups.append(replace(setup, env_settings=first.env_settings | own))
        return setups

    def runner(self, env: AnyVectorEnv | None, device: str = "cpu") -> Runner:
        """Load the policy, and check that it fits `env`."""
        arguments = {"runtime": self.runtime, "env": env, "device": device, **self.policy_overrides}
        return load_policy(self.source, trust=self.trust, **arguments)

    def score_open_loop(self, episodes: int | None, seed: int) -> dict[str, Any]:
        """Return the task's score of the policy's plans, which are not followed, as JSON."""
        if not ((task := task_class(self.env_id)) and task.open_loop):
            raise UserError(f"{self.env_id} has no open-loop score. --open-loop is for driving.")
        score = resolve(task.open_loop)(self.runner, self.env_settings, episodes, seed)
        inputs = hash_env(self.env_id, self.env_settings)
        return {"env": self.env_id, "seed": seed, **score, "inputs": inputs}

    def describe_policy(self) -> dict[str, Any]:
        """Return the policy's settings with the overrides, what runs it, and its files' hashes."""
        own: dict[str, Any] = {}
        runtime = "onnx" if is_exported(self.source) else "python"
        if checkpoint := find_checkpoint(self.source, self.trust):
            own, runtime = checkpoint.description.experiment.policy.settings, self.runtime
        return {
            "policy_settings": merge(own, self.policy_overrides),
            "runtime": "remote" if is_remote(self.source) else runtime,
            "policy_inputs": hash_policy(self.source),
        }
