"""Recording the expert or a policy in any env."""

import math
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from simgym.arrays import Array
from simgym.batched import BatchedEnv
from simgym.datasets import layout
from simgym.datasets.metadata import Source, read_info, read_source
from simgym.datasets.reader import Dataset
from simgym.datasets.writer import Writer
from simgym.errors import UserError, require_finite
from simgym.evaluation import MAX_FOREIGN_STEPS
from simgym.files import locked, require_empty, write_json
from simgym.policies.runner import Runner
from simgym.progress import track
from simgym.tasks import AnyVectorEnv, control_dt, make_envs
from simgym.trial import Trial

_MAY_CHANGE_ON_RESUME = ("num_threads", "render_size")


def collect(
    env_id: str,
    episodes: int,
    out: str | Path,
    *,
    policy: str = "expert",
    noise: float = 0.0,
    seed: int = 0,
    resume: bool = False,
    overrides: Iterable[str] = (),
) -> Dataset:
    """Record episodes until the folder `out` holds `episodes` of them.

    Args:
        policy: Whatever `load_policy` takes.
        noise: The deviation of Gaussian noise on the actions, with their range as [-1, 1].
        overrides: Settings, such as "env.difficulty=hard".
    """
    if episodes < 1 or seed < 0 or not 0 <= noise < math.inf:
        raise UserError(
            f"Give 1 or more episodes, and a seed and noise of 0 or more, not {episodes}, {seed} "
            f"and {noise}."
        )
    root, trial = Path(out).expanduser(), Trial.of(str(policy), env_id, overrides)
    with closing(make_envs(trial.env_id, 1, trial.env_settings, autoreset=False)) as env:
        recorder = _Recorder(env, trial.runner(env), noise, trial.env_id)
        source = Source(
            env=trial.env_id,
            settings=trial.env_settings,
            policy=str(policy),
            policy_settings=trial.policy_overrides,
            noise=noise,
            seed=seed,
            label_spec=getattr(env.unwrapped, "label_spec", {}),
        )
        _require_place(root, source, resume)
        if resume and (root / layout.INFO).exists():
            # The task may have gained labels since, and all episodes must have the same columns.
            recorder.columns = set(read_info(root).names.values())
            begun = read_source(root) or source
            source = source.model_copy(update={"label_spec": begun.label_spec})
        recorder.record(seed, steps=1)  # so that a mistake shows before anything is written
        with locked(root, "collecting"):
            write_json(root / layout.SOURCE, source.model_dump(mode="json"))
            _fill(Writer(root, recorder.fps, recorder.names()), recorder, episodes, seed)
    return Dataset(root)


def _require_place(root: Path, source: Source, resume: bool) -> None:
    found = read_source(root) if resume else None
    if found is None:
        remedy = "Choose another --out, or pass --resume to add to the dataset in it."
        foreign = "Only a dataset that `simgym collect` began can be resumed."
        require_empty(root, foreign if resume else remedy)
        return

    def flat(source: Source) -> dict[str, Any]:
        values = source.model_dump(mode="json", exclude={"format_version", "label_spec"})
        settings = values.pop("settings").items()
        return values | {f"env.{k}": v for k, v in settings if k not in _MAY_CHANGE_ON_RESUME}

    old, new = flat(found), flat(source)
    changed = [f"{key}={old[key]}" for key in old if new.get(key) != old[key]]
    if changed := changed + [f"no {key}" for key in new if key not in old]:
        raise UserError(
            f"{root} was collected with {', '.join(changed)}. Give the same to resume it."
        )


def _fill(writer: Writer, recorder: "_Recorder", episodes: int, seed: int) -> None:
    try:
        for index in track(range(writer.episodes, episodes), "Collecting"):
            # 53 bits, which survive JSON.
            own = int(np.random.SeedSequence([seed, index]).generate_state(1, np.uint64)[0]) >> 11
            columns, instructions = recorder.record(own)
            success = columns.get("next.success")
            outcome = {} if success is None else {"success": bool(success[-1])}
            writer.add(columns, instructions, seed=own, **outcome)
    finally:
        writer.write_statistics()


class _Recorder:
    """Plays episodes in a batch of one, so that each replays from its own seed."""

    def __init__(self, env: AnyVectorEnv, runner: Runner, noise: float, env_id: str) -> None:
        self._env, self._runner, self._noise, self._env_id = env, runner, noise, env_id
        self._task = env.unwrapped if isinstance(env.unwrapped, BatchedEnv) else None
        self.columns: set[str] | None = None
        """If set, other labels are left out."""
        rate = 1 / control_dt(env)
        self.fps = round(rate) if math.isclose(rate, round(rate)) else rate
        space = env.single_action_space
        if noise and not (isinstance(space, gym.spaces.Box) and space.is_bounded()):
            raise UserError(f"Noise needs continuous and bounded actions, not {space}.")

    def names(self) -> dict[str, list[str]]:
        known = self._task.deployment() if self._task else {}
        wanted = {layout.ACTION: "action_names", layout.STATE: "proprio_names"}
        return {column: known[key] for column, key in wanted.items() if key in known}

    def record(self, seed: int, steps: int | None = None) -> tuple[dict[str, Array], list[str]]:
        """An episode's columns, and its instruction at each step."""
        env, random = self._env, np.random.default_rng([seed, 1])
        observation, info = env.reset(seed=seed)
        self._runner.reset()
        rows: list[dict[str, Array]] = []
        instructions, done = [], False
        while not done:
            instructions.append(
                str(info["instruction"][0]) if "instruction" in info else self._env_id
            )
            row = self._columns(observation)
            row[layout.ACTION] = self._shaken(self._runner.act(observation), random)
            observation, reward, terminated, truncated, info = env.step(row[layout.ACTION].copy())
            limit = steps or (math.inf if self._task else MAX_FOREIGN_STEPS)
            done = bool(terminated[0] or truncated[0]) or len(instructions) >= limit
            row |= {"next.reward": reward.astype(np.float32), "next.done": np.array([done])}
            rows.append(row)
        columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        if "is_success" in info:
            columns["next.success"] = columns["next.done"] & bool(info["is_success"][0])
        return columns, instructions

    def _columns(self, observation: Any) -> dict[str, Array]:
        parts = observation if isinstance(observation, Mapping) else {"": observation}
        row = {}
        for name, values in parts.items():
            if not isinstance(values, np.ndarray):
                raise UserError("Only observations of arrays, and Dicts of them, can be recorded.")
            row[layout.column_of(name, values)] = _stored(values)
        labels = self._task.labels() if self._task else {}
        named = ((layout.LABEL + name, values) for name, values in labels.items())
        return row | {k: _stored(v) for k, v in named if self.columns is None or k in self.columns}

    def _shaken(self, actions: Array, random: np.random.Generator) -> Array:
        space = self._env.single_action_space
        require_finite(actions, "policy's action")
        if isinstance(space, gym.spaces.Box):
            if self._noise:
                actions = actions + random.normal(0, self._noise * (space.high - space.low) / 2)
            actions = np.clip(actions, space.low, space.high)
        return _stored(actions)


def _stored(values: Array) -> Array:
    """A copy, with floats in the 32 bits that LeRobot's policies take."""
    return np.array(values, np.float32 if values.dtype.kind == "f" else None)
