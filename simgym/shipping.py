"""For maintainers: `python -m simgym.shipping` turns a finished run into a shipped policy."""

import json
import re
import shutil
from pathlib import Path
from typing import Annotated, Any

import typer
from safetensors.numpy import load_file, save

from simgym.benchmarks.measuring import describe_machine
from simgym.errors import UserError
from simgym.files import asset_path, check_writable, write_json
from simgym.registry import shipped_policies
from simgym.runs.checkpoint import DESCRIPTION, WEIGHTS, Checkpoint
from simgym.runs.experiment import Experiment
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import MAY_CHANGE_ON_RESUME

CARD = "card.json"
MAX_BYTES = 12_000_000
_SCORE_KEYS = (
    *("seed", "episodes", "sample_size", "success_rate", "success_ci95"),
    *("metrics", "failed_metrics"),
)


def ship(
    run: Path,
    name: Annotated[str, typer.Argument(help="The built-in experiment that made the run.")],
    commit: Annotated[str, typer.Option(help="The commit that it was trained at.")],
    scores: Annotated[list[Path], typer.Option(help="`eval --json` files, named for their set.")],
    data: Annotated[str, typer.Option(help="The public name of the data given by override.")] = "",
    credit: str = "",
    out: Annotated[Path | None, typer.Option(help="By default, assets/policies/NAME.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace its files.")] = False,
    part: Annotated[
        list[str] | None, typer.Option(help="PREFIX=RUN@COMMIT: take from RUN.")
    ] = None,
) -> None:
    """Copy the weights, and describe them with no path of the machine that trained them. A run that
    began from a shipped policy of the same experiment is a further stage of that. Parts that
    share no weights may come from runs of their own, whose changed settings the card then lists."""
    checkpoint, builtin = Checkpoint.find(run), load_experiment(name)
    about, expected = checkpoint.description, builtin
    took = {"steps": about.steps, "training_seconds": round(about.seconds)}
    stages: list[dict[str, Any]] = [{"commit": commit, **took, "machine": describe_machine()}]
    files: dict[str, str] = {}
    source = about.experiment.trainer.settings.get("init_from")
    if source and source != builtin.trainer.settings.get("init_from"):
        earlier = _card_of(source, name)
        stages = (earlier.get("stages") or [{key: earlier[key] for key in stages[0]}]) + stages
        files |= earlier["data"]["sha256"] if earlier["data"] else {}
        expected = load_experiment(name, [f"trainer.init_from={source}"])
    # A shipped teacher stands in for the one that the experiment would train, and has its own card.
    teacher = about.experiment.trainer.settings.get("teacher")
    reused = {"trainer.teacher"} if teacher in shipped_policies() else set()
    # A card gives the steps, and what a run was scored on changes no weight.
    differences = expected.differences(about.experiment.resolved()) - {
        *("seed", "trainer.init_from"),
        *reused,
        *MAY_CHANGE_ON_RESUME,
    }
    parts = dict(_part(one, builtin) for one in part or ())
    changes = _changes(about, builtin) if parts else {}
    for key in (key for key in differences if not key.startswith(("trainer.eval_env", *changes))):
        hashes = about.inputs.get(key, {}).items()
        if not (found := {file: digest for file, digest in hashes if digest != file}):
            raise UserError(f"{run} differs from {name} in {key}, which names no data.")
        files |= found
    if files and not (data and credit):
        raise UserError(f"{run} was trained on files. Give their --data name and --credit.")
    if (checkpoint.folder / WEIGHTS).stat().st_size > MAX_BYTES:
        raise UserError(f"The weights are over the limit of {MAX_BYTES / 1e6:g} MB.")

    seed = about.experiment.seed
    card: dict[str, Any] = {
        "experiment": name,
        "seed": seed,
        **({"teacher": teacher} if reused else {}),
        **stages[-1],
        **{key: sum(stage[key] for stage in stages) for key in ("steps", "training_seconds")},
        **({"stages": stages} if len(stages) > 1 else {}),
        **({"changes": changes, "parts": [one for _, one in parts.values()]} if parts else {}),
        "data": {"name": data, "credit": credit, "sha256": files} if files else None,
        "scores": {path.stem: _brief(json.loads(path.read_text())) for path in scores},
    }
    out = out or asset_path("policies", name)
    check_writable(out / WEIGHTS, overwrite)
    experiment = builtin.model_copy(update={"seed": seed})
    spent = {"steps": card["steps"], "seconds": card["training_seconds"]}
    shipped = about.model_copy(update={"experiment": experiment, "inputs": {}, **spent})
    write_json(out / CARD, card)
    write_json(out / DESCRIPTION, shipped.model_dump(mode="json"))
    shutil.copyfile(checkpoint.folder / WEIGHTS, out / WEIGHTS)
    for prefix, (folder, _) in parts.items():
        own = {k: v for k, v in load_file(folder / WEIGHTS).items() if k.startswith(prefix)}
        others = {k: v for k, v in load_file(out / WEIGHTS).items() if not k.startswith(prefix)}
        (out / WEIGHTS).write_bytes(save(others | own))


def _part(given: str, builtin: Experiment) -> tuple[str, tuple[Path, dict[str, Any]]]:
    """Return a part's prefix, and with it its checkpoint's folder and its entry in the card."""
    if not (found := re.fullmatch(r"(.+?)=(.+)@(\w+)", given)):
        raise UserError(f"--part takes PREFIX=RUN@COMMIT, and not {given}.")
    prefix, checkpoint = found[1], Checkpoint.find(Path(found[2]))
    if not any(name.startswith(prefix) for name in load_file(checkpoint.folder / WEIGHTS)):
        raise UserError(f"{found[2]} has no weights that begin with {prefix}.")
    about = checkpoint.description
    entry = {"weights": prefix, "commit": found[3], "seed": about.experiment.seed}
    entry |= {"training_seconds": round(about.seconds), "changes": _changes(about, builtin)}
    return prefix, (checkpoint.folder, entry)


def _changes(about: Any, builtin: Experiment) -> dict[str, Any]:
    """Return the settings of a run's policy and trainer that differ, and its threads."""
    own, usual = (one.model_dump(mode="json") for one in (about.experiment.resolved(), builtin))
    changed = {
        f"{section}.{key}": value
        for section in ("policy", "trainer")
        for key, value in own[section].items()
        if value != usual[section].get(key)
    }
    threads = own["env"].get("num_threads")
    return changed | ({"env.num_threads": threads} if threads else {})


def _card_of(source: str, name: str) -> dict[str, Any]:
    path = shipped_policies().get(source, Path(source)) / CARD
    if not path.exists() or (card := json.loads(path.read_text()))["experiment"] != name:
        raise UserError(f"The run began from {source}, which is no shipped policy of {name}.")
    return dict(card)


def _brief(score: dict[str, Any]) -> dict[str, Any]:
    brief = {key: score[key] for key in _SCORE_KEYS if key in score}
    return brief | {"cases": {case["name"]: case["success_rate"] for case in score["cases"]}}


if __name__ == "__main__":
    typer.run(ship)
