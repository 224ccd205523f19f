"""The files that an experiment or a trained policy consists of, as hashes."""

from functools import partial
from pathlib import Path

from simgym.adapters.making import parse_settings
from simgym.inputs.hashes import Hashes, Input, hash_files, inputs_of
from simgym.registry import shipped_policies
from simgym.runs.experiment import POLICY_KEYS, Experiment
from simgym.runs.loading import find_checkpoint


def experiment_inputs(experiment: Experiment) -> dict[str, Input]:
    """Return the settings that may name files, by dotted key. Nothing is read yet."""
    env, trainer = experiment.env, experiment.trainer
    found = inputs_of(parse_settings(env.id, env.settings, "env."), "env.")
    found |= inputs_of(experiment.trainer_settings(), "trainer.")
    for key in POLICY_KEYS:
        if isinstance(source := trainer.settings.get(key), str):
            place = shipped_policies().get(source, source)
            found[f"trainer.{key}"] = Input(source, partial(hash_policy, place), is_policy=True)
    others = {f"more_envs.{n}": one for n, one in enumerate(trainer.settings.get("more_envs", ()))}
    others |= {"eval_env": scored} if (scored := trainer.settings.get("eval_env")) else {}
    for name, changes in others.items():
        prefix = f"trainer.{name}."
        own = {key: value for key, value in changes.items() if key not in ("id", "num_envs")}
        settings = parse_settings(changes.get("id", env.id), env.settings | own, prefix)
        named = inputs_of(settings, prefix)
        found |= {key: one for key, one in named.items() if key.removeprefix(prefix) in own}
    return found


def hash_policy(source: str | Path) -> Hashes:
    """Hash the files of whatever `load_policy` takes. A factory or a server has none."""
    if checkpoint := find_checkpoint(source, trust=True):  # nothing that it names is imported
        return checkpoint.hashes()
    path = Path(source).expanduser()
    return hash_files([path]) if path.is_file() else {}
