import codecs
import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError
from simgym.config import merge, parse_overrides
from simgym.files import atomic, parse_yaml
from simgym.runs.experiment import load_experiment

EXPERIMENT = (
    "env:\n  id: simgym/HumanoidTrack-v0\n  motions: [wave]  # café\ntrainer:\n  clip: 3e-1\n"
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3e-4", 3e-4),
        ("1_000_000", 1_000_000),
        ("-2", -2),
        ("false", False),
        ("null", None),
        ("[a, 2]", ["a", 2]),
        ("02_01", "02_01"),
        ("16_15", "16_15"),
        ("2026-01-05", "2026-01-05"),
        ("take #2: a=b.bvh", "take #2: a=b.bvh"),
        ("[old] walk.bvh", "[old] walk.bvh"),
        (r"C:\mocap\walk.bvh", r"C:\mocap\walk.bvh"),
    ],
)
def test_override_values(text, value):
    assert parse_overrides([f"a.b={text}", "a.c=1"]) == {"a": {"b": value, "c": 1}}


@given(st.text("ab01.=[]{}:,&*!'\"#-_ \n\t", max_size=20))
def test_any_override_parses_or_is_refused_clearly(argument):
    with contextlib.suppress(UserError):
        assert isinstance(parse_overrides([f"key={argument}"]), dict)


@pytest.mark.parametrize(
    "data",
    [
        EXPERIMENT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + EXPERIMENT.encode(),
        EXPERIMENT.encode("utf-16"),
        EXPERIMENT.encode("cp1252"),
        EXPERIMENT.replace("\n  ", "\n\xa0\xa0").replace(": ", ":\xa0").encode(),
        (EXPERIMENT + "policy:\n").encode(),
    ],
)
def test_an_experiment_reads_the_same_however_it_was_saved(data):
    Path("clean.yaml").write_text(EXPERIMENT, "utf-8")
    Path("saved.yaml").write_bytes(data)
    assert load_experiment("saved.yaml") == load_experiment("clean.yaml")
    assert load_experiment("saved.yaml").trainer.settings["clip"] == 0.3


def test_the_resolved_config_is_an_experiment_that_works_from_anywhere(walk_bvh, monkeypatch):
    Path("1e3").write_text(walk_bvh)
    overrides = ["env.motions=./1e3", "env.rewards.links.weight=2"]
    experiment = load_experiment("humanoid-quick", overrides, seed=7)
    saved = Path("elsewhere/config.yaml").absolute()
    saved.parent.mkdir()
    saved.write_text(experiment.to_yaml())
    monkeypatch.chdir(saved.parent)
    assert load_experiment(str(saved)) == experiment
    assert Path(*experiment.env.settings["motions"]).is_file()
    assert experiment.env.settings["rewards"]["links"] == {"weight": 2, "scale": 0.06}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "line 2.*'a' repeats"),
        ("a:\n\tb: 1", "line 2"),
        ("[" * 5000, "nested deeper"),
        ("a: &a [*a]", "expands"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "expands",
        ),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=range(6),
)
def test_bad_yaml_is_refused(text, message):
    with pytest.raises(UserError, match=f"^file.*{message}"):
        parse_yaml(text, "file")


def test_an_interrupted_write_leaves_the_old_file():
    path = Path("folder/result.json")
    with atomic(path) as temporary:
        temporary.write_text("old")
    with contextlib.suppress(KeyboardInterrupt), atomic(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_an_override_of_one_disturbance_keeps_the_preset():
    changed = merge({"disturbances": "realistic"}, parse_overrides(["disturbances.push=0.5"]))
    assert changed == {"disturbances": {"preset": "realistic", "push": 0.5}}
