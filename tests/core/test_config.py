import codecs
import contextlib
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError
from simgym.config import merge, parse_overrides
from simgym.files import atomic, decode, read_yaml
from simgym.runs.experiment_files import load_experiment
from simgym.utils.yaml_text import dump_yaml, parse_yaml
from tests.released import DATA

EXPERIMENT = (
    "env:\n  id: simgym/HumanoidTrack-v0\n  motions: [wave]  # café\ntrainer:\n  clip: 3e-1\n"
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3e-4", 3e-4),
        ("1_000_000", 1_000_000),
        ("10_000_000", 10_000_000),
        ("-2", -2),
        ("007", "007"),
        ("0x10", "0x10"),
        ("no", False),
        ("[1:30, 0o7]", ["1:30", "0o7"]),
        ("{func: mine:low, a: 1e3}", {"func": "mine:low", "a": 1000.0}),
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "line 2.*'a' repeats"),
        ("<<: {b: 1}\na: 1\na: 2", "line 3.*'a' repeats"),
        ("a:\n\tb: 1", "line 2"),
        ("a: 1\n[[b]]: 2", "line 2.*key is nested"),
        ("a: !!bool maybe", "not valid YAML"),
        ("%YAML 1.3\n---\na: 1", "not valid YAML"),
        ("[" * 33 + "1" + "]" * 33, "nested deeper"),
        ("[" * 5000, "nested deeper"),
        ("a: &a [*a]", "expands"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "expands",
        ),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=range(11),
)
def test_bad_yaml_is_refused(text, message):
    with pytest.raises(UserError, match=f"^file.*{message}"):
        parse_yaml(text, "file")


def test_yaml_may_be_32_levels_deep_and_merge_mappings():
    assert str(parse_yaml(deep := "[" * 32 + "1" + "]" * 32, "file")) == deep
    assert parse_yaml("a: &a {b: 1, c: 2}\nd: {<<: *a, c: 3}", "file")["d"] == {"b": 1, "c": 3}


def test_a_switch_may_be_a_word_unless_it_is_quoted():
    assert parse_yaml("[no, On, 'no', nothing]", "file") == [False, True, "no", "nothing"]


def test_written_yaml_means_the_same_in_versions_1_1_and_1_2():
    texts = ["no", "on", "1e3", "02_01", "1_000", "1:30", "2026-01-05", "null", "", "é: #", "a:b"]
    content = {"z": {"rate": 1e-5, "texts": texts}, "a": {"none": None, "steps": 10**7}}
    written = dump_yaml(content)
    assert parse_yaml(written, "file") == yaml.safe_load(written) == content
    assert written.startswith("z:\n")


def test_a_released_config_is_read_and_written_as_it_was():
    for path in (configs := sorted(DATA.glob("configs-0.1.0/*.yaml"))):
        text = path.read_text("utf-8")
        assert read_yaml(path) == yaml.safe_load(text)
        assert dump_yaml(read_yaml(path)) == text
    assert configs


@given(st.text("a1, \né°ß€\xa0\x81Ã©右足\U0001f9b6", min_size=1, max_size=4))
def test_unicode_is_never_misread_however_short(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"caf\xe9 \x80", "café €"),
        (b"\x81\xe9", "\x81é"),
        (codecs.BOM_UTF16_BE + "é".encode("utf-16-be"), "é"),
        (
            '<?xml version="1.0" encoding="latin-1"?>é'.encode(),
            '<?xml version="1.0" encoding="latin-1"?>é',
        ),
        (b"1 2\r\n\x1a\0\0", "1 2\r\n"),
        (codecs.BOM_UTF8, ""),
    ],
)
def test_other_bytes_are_kept_and_padding_is_dropped(data, text):
    assert decode(data) == text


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
