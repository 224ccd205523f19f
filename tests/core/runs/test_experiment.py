from simgym.config import Config
from simgym.policies.model import Model
from simgym.runs.experiment_files import load_experiment
from tests.helpers import toy_experiment


class Narrow(Model):
    class Settings(Config):
        hidden: int = 7


class Deep(Model):
    class Settings(Config):
        hidden: tuple[int, ...] = ()


def test_another_model_keeps_only_those_of_the_experiments_settings_that_it_takes():
    path = toy_experiment()
    path.write_text(path.read_text().replace("policy:\n", "policy:\n  initial_noise: 0.1\n"))
    assert load_experiment(str(path)).policy.settings["initial_noise"] == 0.1
    for name, hidden in [("Narrow", 7), ("Deep", [16])]:
        policy = load_experiment(str(path), [f"policy.name={__name__}:{name}"]).policy
        assert policy.settings == {"hidden": hidden}


def test_a_policy_reads_the_part_that_an_override_adds():
    parts = ["env.observations.height.func=mine:height", "env.observations.privileged=null"]
    inputs = load_experiment("humanoid-quick", parts).policy.settings["inputs"]
    assert inputs == ["proprio", "reference", "error", "height"]
    chosen = load_experiment("humanoid-quick", [*parts, "policy.inputs=proprio"])
    assert chosen.policy.settings["inputs"] == ["proprio"]
