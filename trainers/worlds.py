"""The kinds of env that one run learns in: the experiment's own, and those of `more_envs`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simgym import ranks
from simgym.adapters.making import make_envs, resolve_settings
from simgym.config import merge
from simgym.envloop import EnvLoop
from simgym.errors import UserError
from simgym.policies.fit import require_spaces
from simgym.policies.model import Model
from simgym.runs.experiment import Experiment
from simgym.utils.envs import AnyVectorEnv


class Kind(NamedTuple):
    """The arguments that make one vector env."""

    env_id: str
    num_envs: int
    settings: Mapping[str, Any]


class Worlds:
    """Each of `more` changes the experiment's section `env`, and may give `num_envs`."""

    def __init__(
        self,
        experiment: Experiment,
        env: AnyVectorEnv,
        model: Model,
        more: Sequence[Mapping[str, Any]],
    ) -> None:
        own = Kind(experiment.env.id, env.num_envs, experiment.env.settings)
        self.kinds = [own, *(_changed(own, changes, n) for n, changes in enumerate(more))]
        stream = np.random.SeedSequence(ranks.own_seed(experiment.seed))
        seeds = stream.generate_state(len(self.kinds)).tolist()
        self.loops: list[EnvLoop] = []
        for kind, seed in zip(self.kinds, seeds, strict=True):
            made = make_envs(*kind) if self.loops else env
            require_spaces(model, made)
            self.loops.append(EnvLoop(made, seed))

    def drain(self) -> dict[str, float]:
        """Return the scalars of each kind's episodes since the last call, whoever drove."""
        return {
            tag.replace("episode/", f"episode_{index}/" if index else "episode/"): value
            for index, loop in enumerate(self.loops)
            for tag, value in loop.log.drain().items()
            if tag.startswith("episode/")
        }

    def get_state(self) -> dict[str, Any]:
        return {str(index): loop.get_state() for index, loop in enumerate(self.loops)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        for index, loop in enumerate(self.loops):
            loop.set_state(state[str(index)])


def _changed(own: Kind, changes: Mapping[str, Any], index: int) -> Kind:
    changed = merge({"id": own.env_id, **own.settings}, changes)
    name = f"trainer.more_envs[{index}]."
    env_id, count = str(changed.pop("id")), changed.pop("num_envs", own.num_envs)
    if type(count) is not int or count < 1:
        raise UserError(f"{name}num_envs must be a whole number of 1 or more, not {count!r}.")
    return Kind(env_id, count, resolve_settings(env_id, changed, name))
