"""Recording the expert or a policy in any env."""

import math
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from simgym.adapters.making import (
    comparable_settings,
    hash_env,
    make_envs,
    task_in,
    with_own_terminations,
)
from simgym.batched.cases import Case, noting_left_out
from simgym.datasets import layout
from simgym.datasets.metadata import Source, read_info, read_source
from simgym.datasets.reader import Dataset
from simgym.datasets.recorder import Recorder
from simgym.datasets.writer import Writer
from simgym.errors import UserError, warn
from simgym.evaluation.cases import Cases
from simgym.evaluation.setup import EvaluationSetup
from simgym.files import locked, require_empty, write_json
from simgym.inputs.hashes import require_unchanged
from simgym.inputs.names import BUILTIN
from simgym.output.progress import track
from simgym.runs.inputs import hash_policy

_MAY_CHANGE_ON_RESUME = ("looks", "num_threads", "render_size")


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
    trust: bool = False,
) -> Dataset:
    """Record the env's cases in turn, until the folder `out` holds `episodes` episodes.

    Args:
        policy: Whatever `load_policy` takes.
        noise: The deviation of Gaussian noise on the actions, with their range as [-1, 1].
        overrides: Settings, such as "env.difficulty=hard".
        trust: Whether the policy's files may name any code.
    """
    if episodes < 1 or seed < 0 or not 0 <= noise < math.inf:
        raise UserError(
            f"Give 1 or more episodes, and a seed and noise of 0 or more, not {episodes}, {seed} "
            f"and {noise}."
        )
    root = Path(out).expanduser()
    setup = EvaluationSetup.of(str(policy), env_id, overrides, trust=trust)
    settings, note = with_own_terminations(setup.env_id, setup.env_settings)
    if note:
        warn(note, stacklevel=2)
    with noting_left_out() as left_out:
        env = make_envs(setup.env_id, 1, settings, autoreset=False)
        task = task_in(env)
        cases = Cases([Case("all")]) if task and task.draws_starts else Cases.of(env)
    with closing(env):
        recorder = Recorder(env, setup.runner(env), noise, setup.env_id)
        inputs = hash_env(setup.env_id, settings) | {"policy": hash_policy(setup.source)}
        source = Source(
            env=setup.env_id,
            settings=settings,
            policy=str(policy),
            policy_settings=setup.policy_overrides,
            noise=noise,
            seed=seed,
            inputs={key: hashes for key, hashes in inputs.items() if hashes},
            left_out=left_out | {name: f"a copy of {kept}" for name, kept in cases.copies},
            label_spec=getattr(env.unwrapped, "label_spec", {}),
        )
        begun = _require_place(root, source, resume)
        if begun:
            # The task may have gained labels since, and all episodes must have the same columns.
            recorder.columns = set(read_info(root).names.values())
            source = source.model_copy(update={"label_spec": begun.label_spec})
            if unknown := source.inputs.keys() - begun.inputs.keys():
                message = f"{root} holds no hash of {min(unknown)}, so it is taken to be the same."
                warn(message, stacklevel=2)
        # One step, so that a mistake shows before anything is written.
        recorder.record(cases.spec(0, seed, "collecting"), steps=1)
        with locked(root, "collecting"):
            _require_place(root, source, resume)  # another process may have been quicker
            write_json(root / layout.SOURCE, source.model_dump(mode="json"))
            writer = Writer(root, recorder.fps, recorder.names())
            _fill(writer, recorder, cases, episodes, seed)
    _announce(root, writer, cases)
    return Dataset(root, trust=True)


def _require_place(root: Path, source: Source, resume: bool) -> Source | None:
    """Return how the episodes that `root` holds were made, if there are any."""
    found = read_source(root) if resume else None
    if found is None:
        remedy = "Choose another --out, or pass --resume to add to the dataset in it."
        foreign = "Only a dataset that `simgym collect` began can be resumed."
        require_empty(root, foreign if resume else remedy)
        return None
    _require_same_source(root, found, source)
    if (root / layout.INFO).exists():
        return found
    if len(list(root.glob("data/*/*.parquet"))) > 1:
        raise UserError(f"{root} has episodes, but no {layout.INFO}. Copy it again.")
    return None


def _require_same_source(root: Path, found: Source, source: Source) -> None:
    """Files count by their content, wherever they lie."""

    def flat(one: Source) -> dict[str, Any]:
        values = one.model_dump(mode="json", include={"env", "policy_settings", "noise", "seed"})
        values["policy"] = one.policy.removeprefix(BUILTIN)
        settings = comparable_settings(source.env, one.model_dump(mode="json")["settings"]).items()
        values |= {f"env.{k}": v for k, v in settings if k not in _MAY_CHANGE_ON_RESUME}
        return {key: value for key, value in values.items() if key not in hashed}

    hashed = found.inputs.keys() & source.inputs.keys()
    old, new = flat(found), flat(source)
    changed = [f"{key}={old[key]}" for key in old if new.get(key) != old[key]]
    if changed := changed + [f"no {key}" for key in new if key not in old]:
        raise UserError(
            f"{root} was collected with {', '.join(changed)}. Give the same to resume it."
        )
    remedy = "Give the same files to resume it, or choose another --out."
    require_unchanged(found.inputs, source.inputs, root, remedy)


def _fill(writer: Writer, recorder: Recorder, cases: Cases, episodes: int, seed: int) -> None:
    try:
        for index in track(range(writer.episodes, episodes), "Collecting"):
            spec = cases.spec(index, seed, "collecting")
            columns, instructions = recorder.record(spec)
            about = {"case": spec.case.name, "options": spec.options or {}, "seed": spec.seed}
            if (success := columns.get("next.success")) is not None:
                about["success"] = bool(success[-1])
            writer.add(columns, instructions, **about)
    finally:
        writer.write_statistics()


def _announce(root: Path, writer: Writer, cases: Cases) -> None:
    if writer.repeats:
        message = (
            f"{root}: {writer.repeats} of {writer.episodes} episodes repeat an earlier one "
            "exactly. To vary them, give --noise, a disturbance or more cases."
        )
        warn(message, stacklevel=3)
    if writer.episodes < cases.round_size:
        message = (
            f"{root} holds {writer.episodes} of the env's {cases.round_size} cases and starts. "
            f"--episodes {cases.round_size} gives each one."
        )
        warn(message, stacklevel=3)
