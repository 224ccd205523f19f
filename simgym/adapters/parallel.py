"""One scene of a task with several learners, seen as PettingZoo's `ParallelEnv`."""

from collections.abc import Mapping
from copy import deepcopy
from itertools import repeat
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from simgym.batched import BatchedEnv
from simgym.errors import UserError, unknown
from simgym.registry import ENVS, PARALLEL_ENVS, resolve
from simgym.utils.arrays import Array, Info, split_info

try:
    from pettingzoo import ParallelEnv
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. Run `pip install 'simgym[pettingzoo]'`.") from None

_OPTIONS = ("scene", "ego")
_ByAgent = dict[str, Any]


class ParallelView(ParallelEnv):  # type: ignore[misc]
    """A batch with a row for each agent, which never resets itself.

    The task's `agent_names` names the rows. Its reset option `together` puts them in one scene, and
    the `present` of that info marks those that the scene has.
    """

    def __init__(self, env_id: str, render_mode: str | None = None, **settings: Any) -> None:
        task = resolve(ENVS[env_id])
        self.possible_agents: list[str] = task.agent_names(settings)
        self.agents: list[str] = []
        count = len(self.possible_agents)
        self.batch: BatchedEnv = task(count, render_mode, AutoresetMode.DISABLED, **settings)
        self._rows = {name: row for row, name in enumerate(self.possible_agents)}
        # Each agent has its own spaces, since each space has its own random numbers.
        self.observation_spaces: dict[str, gym.Space[Any]] = {
            name: deepcopy(self.batch.single_observation_space) for name in self._rows
        }
        self.action_spaces: dict[str, gym.Space[Any]] = {
            name: deepcopy(self.batch.single_action_space) for name in self._rows
        }
        self.render_mode, self._shown = render_mode, 0
        self.metadata = {"name": env_id, "is_parallelizable": True} | {
            key: self.batch.metadata[key] for key in ("render_modes", "render_fps")
        }

    def observation_space(self, agent: str) -> gym.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[_ByAgent, _ByAgent]:
        """Start a new scene. PettingZoo requires that unknown `options` are ignored."""
        known = {key: value for key, value in (options or {}).items() if key in _OPTIONS}
        seed = None if seed is None else int(seed)
        observation, info = self.batch.reset(seed=seed, options=known | {"together": True})
        rows, self._shown = np.flatnonzero(info.pop("present")), 0
        self.agents = [self.possible_agents[row] for row in rows]
        return self._observations(observation, rows), self._infos(info, rows)

    def step(
        self, actions: Mapping[str, Array]
    ) -> tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]:
        """Take an action for each of `agents`. Those for agents that have finished are ignored."""
        if not self.batch.episode_steps.any() and not self.agents:
            raise gym.error.ResetNeeded("Call reset() before step().")
        if not (names := self.agents):
            return {}, {}, {}, {}, {}
        rows = np.array([self._rows[name] for name in names])
        observation, *outcomes, info = self.batch.step(self._batched(actions, rows))
        rewards, terminated, truncated = (
            dict(zip(names, outcome[rows].tolist(), strict=True)) for outcome in outcomes
        )
        observations, infos = self._observations(observation, rows), self._infos(info, rows)
        self.agents = [name for name in names if not (terminated[name] or truncated[name])]
        self._shown = int(rows[0])
        return observations, rewards, terminated, truncated, infos

    def _batched(self, actions: Mapping[str, Array], rows: Array) -> Array:
        if not isinstance(actions, Mapping):
            raise UserError("Give the actions as a dict, by the agents' names.")
        for name in actions.keys() - self._rows.keys():
            raise unknown("agent", name, self.agents)
        batch = np.zeros(self.batch.last_action.shape)
        try:
            given = np.array([actions[name] for name in self.agents], float)
        except KeyError as error:
            raise UserError(f"The agent {error} has no action.") from None
        except (TypeError, ValueError):
            given = batch[:0]
        if given.shape != (len(rows), batch.shape[1]):
            raise UserError(f"Each agent's action must be {batch.shape[1]} numbers.")
        batch[rows] = given
        return batch

    def _observations(self, observation: Any, rows: Array) -> _ByAgent:
        columns = zip(*(part.take(rows, 0) for part in observation.values()), strict=True)
        parts = map(dict, map(zip, repeat(list(observation)), columns))
        return dict(zip(self.agents, parts, strict=True))

    def _infos(self, info: Info, rows: Array) -> _ByAgent:
        return dict(zip(self.agents, split_info(_rows_of(info, rows), len(rows)), strict=True))

    def render(self) -> Array | None:
        """Draw the scene around the first agent that took the last step."""
        if self.render_mode is None:
            return None
        return self.batch.draw(self._shown, self.batch.settings.render_size)

    def close(self) -> None:
        self.batch.close()


def _rows_of(info: Info, rows: Array) -> Info:
    return {
        key: _rows_of(value, rows) if isinstance(value, dict) else value[rows]
        for key, value in info.items()
        if key[0] != "_"
    }


def make_parallel_env(env_id: str, render_mode: str | None = None, **settings: Any) -> ParallelView:
    """Make one scene of a task, with several learners in it, under PettingZoo's parallel API."""
    name = env_id.removeprefix("simgym:")
    if (batched := PARALLEL_ENVS.get(name, name)) not in PARALLEL_ENVS.values():
        raise unknown("env with several learners:", env_id, PARALLEL_ENVS)
    return ParallelView(batched, render_mode, **settings)
