"""Reading an experiment from its YAML file and overrides."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from simgym.config import merge, parse_overrides
from simgym.errors import UserError, errors_prefixed, unknown
from simgym.files import read_yaml
from simgym.inputs.names import one_meaning, policy_name
from simgym.inputs.trust import is_stored
from simgym.policies.actor import Actor
from simgym.policies.staged import StagedModel
from simgym.registry import MODELS, TRAINERS, experiments, lookup, shipped_policies
from simgym.runs.checkpoint import Checkpoint
from simgym.runs.experiment import CONFIG, POLICY_KEYS, Experiment
from simgym.runs.kept import run_of

_INHERIT = "inherit"


def find_experiment(name: str) -> Path:
    """Return the file of a built-in experiment, or the user's own."""
    builtin, path = experiments(), Path(name).expanduser()
    if (name := one_meaning(name, "experiment", builtin, Path.is_file)) in builtin:
        return builtin[name]
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"{name}: there is no such experiment file. Check the path.")
    raise UserError(f"{unknown('experiment', name, builtin)} Or give the path of a YAML file.")


def _for_other_classes(content: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Where `changes` name another trainer or model, keep only the settings that it takes too."""
    content = dict(content)
    for key, known in (("trainer", TRAINERS), ("policy", MODELS)):
        section, change = content.get(key), changes.get(key)
        if isinstance(section, dict) and isinstance(change, dict) and "name" in change:
            fields = lookup(key, str(change["name"]), known).Settings.model_fields
            if change["name"] != section.get("name", Experiment.model_fields[key].default.name):
                shared = (k for k in section if k in fields and _takes(fields[k], section[k]))
                content[key] = {name: section[name] for name in shared}
    return content


def _takes(field: FieldInfo, value: Any) -> bool:
    try:
        TypeAdapter(field.rebuild_annotation()).validate_python(value)
    except ValidationError:
        return False
    return True


def _for_fine_tuning(content: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`content`, with its section `fine_tuning` laid over the rest if the policy starts trained."""
    content = dict(content)
    overlay = content.pop("fine_tuning", {})
    if not isinstance(overlay, dict) or overlay.keys() - {*Experiment.model_fields, _INHERIT}:
        raise UserError("fine_tuning holds changes under the keys env, policy and trainer.")
    trainer = merge(content, changes).get("trainer")
    if not (source := isinstance(trainer, dict) and trainer.get("init_from")):
        return content
    if overlay.pop(_INHERIT, False):
        content = _inheriting(content, policy_name(str(source)))
    return merge(content, overlay)


def _inheriting(content: dict[str, Any], source: str) -> dict[str, Any]:
    """`content` with the network of a trained policy, and the numbers that shape what it sees and
    does. An experiment is trusted and a stored file is not, so nothing that names code is taken."""
    with errors_prefixed("trainer.init_from"):
        checkpoint = Checkpoint.find(shipped_policies().get(source, Path(source)), trust=True)
    policy = checkpoint.description.experiment.policy
    if not (
        policy.name in MODELS
        and issubclass(lookup("policy", policy.name, MODELS), (Actor, StagedModel))
    ):
        return content

    def is_numbers(value: Any) -> bool:
        return all(map(is_numbers, value)) if type(value) is list else type(value) in (int, float)

    shaping = {key: value for key, value in checkpoint.env_kwargs.items() if is_numbers(value)}
    return merge(content, {"env": shaping}) | {"policy": policy.model_dump()}


def _with_changed_parts(content: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Let the file's `policy.inputs` follow the observation parts that `changes` add or remove."""
    match content, changes:
        case {"policy": {"inputs": list(listed)}}, {"env": {"observations": dict(parts)}}:
            new = [name for name in parts if name not in listed]
            kept = [name for name in listed + new if parts.get(str(name), True) is not None]
            return merge(content, {"policy": {"inputs": kept}})
    return content


def _with_plain_policies(experiment: Experiment, typed: dict[str, Any]) -> Experiment:
    given = experiment.trainer.settings
    keys = [
        k for k in POLICY_KEYS if k in typed.get("trainer", ()) and isinstance(given.get(k), str)
    ]
    trainer = experiment.trainer.model_copy(update={key: policy_name(given[key]) for key in keys})
    return experiment.model_copy(update={"trainer": trainer})


def load_experiment(
    name: str, overrides: Iterable[str] = (), seed: int | None = None
) -> Experiment:
    """Read a built-in experiment or a file, apply `key=value` overrides, and resolve it."""
    path = find_experiment(name)
    changes = parse_overrides(overrides)
    changes |= {} if seed is None else {"seed": seed}
    if stray := changes.keys() - Experiment.model_fields.keys():
        raise UserError(
            f"{unknown('key', min(stray), Experiment.model_fields)} "
            "An override names its section, as in env.motions=walk."
        )
    content = read_yaml(path)
    # A section whose every line is commented out reads as null.
    content = {key: value for key, value in content.items() if value is not None}
    try:
        content = _with_changed_parts(_for_fine_tuning(content, changes), changes)
        # What simgym wrote has absolute paths, so a bare name in it is the built-in one.
        settled = path in experiments().values() or (path.name == CONFIG and is_stored(path.parent))
        typed = changes if settled else merge(content, changes)
        experiment = Experiment.parse(merge(_for_other_classes(content, changes), changes))
        experiment = _with_plain_policies(experiment, typed).resolved(typed.get("env", ()))
        policies = filter(None, map(experiment.trainer.settings.get, POLICY_KEYS))
        for run in [path.parent] * (path.name == CONFIG) + [run_of(Path(str(p))) for p in policies]:
            experiment = experiment.with_copies(run)
        return experiment
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
