import csv
import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from simgym.comparison.curves import mean_curve
from simgym.comparison.table import estimate
from simgym.files import read_yaml
from simgym.output.tensorboard import Board
from simgym.runs.experiment_files import load_experiment
from simgym.utils.intervals import wilson_interval
from tests.helpers import files_in
from tests.released import unpack


def episodes(count):
    cases = [{"name": "all", "episodes": count}]
    return {"cases": cases, "sample_size": count, "sampled": "episodes"}


def fake_run(path, seed, success, steps=1000, curve=False, scores=(), **trainer):
    (path := Path(path)).mkdir(parents=True)
    config = {"seed": seed, "env": {"id": "unknown:Env"}, "trainer": {"max_steps": 1000} | trainer}
    (path / "config.yaml").write_text(yaml.safe_dump(config))
    if success is not None:
        usual = {"success_rate": success, "mean_return": 10 * success, "metrics": {"gap": 2}}
        usual |= {"steps": steps, "training_seconds": 5, **episodes(100)}
        (path / "eval.json").write_text(json.dumps(usual | dict(scores)))
    with closing(Board(path, 0)) as board:
        for step in range(100, steps * curve, 100):
            board.scalars({"eval/success_rate": success * step / steps}, step)


def rows():
    with Path("out/comparison.csv").open() as file:
        return {row["setting"]: row for row in csv.DictReader(file)}


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=20, unique=True))
def test_the_interval_is_that_of_a_t_test(values):
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate(values)[1:] == pytest.approx(tuple(expected), abs=1e-6)


def test_curves_are_averaged_where_all_have_values():
    curves = [np.array([[0, 10], [0, 1.0]]), np.array([[5, 20], [1, 1.0]])]
    np.testing.assert_allclose(mean_curve(curves), [[5, 10], [0.75, 1]])


@pytest.mark.slow
def test_seeds_become_one_row_and_the_others_are_named(cli):
    for seed, success in enumerate([0.5, 0.6, 0.7]):
        fake_run(f"runs/a{seed}", seed, success, curve=True, rate=0.1, video=bool(seed))
    fake_run("runs/b", 0, 1.0, rate=0.2)
    fake_run("runs/b/teacher", 0, 0.0, rate=0.3)
    fake_run("runs/copy", 0, 1.0, rate=0.2)
    fake_run("runs/crashed", 1, None, rate=0.2)
    fake_run("runs/cut", 2, 1.0, rate=0.2)
    Path("runs/cut/eval.json").write_text('{"success_')
    code, printed = cli("compare", "runs", "runs/a0", "--out", "out")
    assert code == 0
    assert "60.0% (35.2% to 84.8%)" in printed
    assert "Unequal" not in printed
    assert [(name, row["seeds"]) for name, row in rows().items()] == [
        ("trainer.rate=0.1", "3"),
        ("trainer.rate=0.2", "1"),
    ]
    assert rows()["trainer.rate=0.2"]["success_rate_low"] == ""
    for name in ("md", "tex"):
        text = Path(f"out/comparison.{name}").read_text()
        assert all(f"Left out: runs/{run}" in text for run in ("copy", "crashed", "cut"))
    assert np.array(Image.open("out/curves.png")).std() > 10


@pytest.mark.parametrize(
    ("other", "note"),
    [({"max_steps": 2000}, "trainer.max_steps is 1000 for"), ({"steps": 500}, "from 500 (b)")],
)
def test_unequal_budgets_are_named(cli, other, note):
    fake_run("a", 0, 0.5)
    fake_run("b", 1, 0.5, **other)
    assert cli("compare", "a", "b", "--out", "out")[0] == 0
    assert note in Path("out/comparison.md").read_text().partition("Unequal budgets")[2]


@pytest.mark.slow
def test_settings_stay_text_in_every_format(cli):
    fake_run("a", 0, 0.5, curve=True, **{"=x": "<b>|$\\bad{%\n*"})
    fake_run("b", 0, 0.5, **{"=x": "é"})
    assert cli("compare", "a", "b", "--out", "out")[0] == 0
    assert r"| trainer.=x=&lt;b>\|\$\\bad{% \* | 1 |" in Path("out/comparison.md").read_text()
    tex = r"\textless{}b\textgreater{}\textbar{}\$\textbackslash{}bad\{\% {*} & 1 & 50.0\%"
    assert tex in Path("out/comparison.tex").read_text()
    assert "trainer.=x=é" in rows()
    fake_run("=a", 0, 0.5)
    assert cli("compare", "=a", "--out", "out", "--overwrite")[0] == 0
    assert "'=a" in rows()


def test_nothing_to_compare_is_an_error(cli):
    fake_run("crashed", 0, None)
    Path("empty").mkdir()
    for path, message in (("no", "no such"), ("empty", "no run"), ("crashed", "no finished run")):
        code, printed = cli("compare", path, "--out", "out")
        assert (code, message in printed) == (2, True)
    assert not Path("out").exists()


@pytest.fixture
def compare(cli):
    """Two runs with these entries in their `eval.json`: the rows, and what was printed."""

    def run(first, second, success=0.5):
        fake_run("runs/a", 0, success, scores=first)
        fake_run("runs/b", 1, success, scores=second)
        code, printed = cli("compare", "runs", "--out", "out")
        assert code == 0, printed
        return list(rows().values()), printed

    return run


def clip(path, digest):
    return {"settings": {"motions": [path]}, "inputs": {"env.motions": {"m.npz": digest}}}


@pytest.mark.parametrize(
    ("first", "second", "key"),
    [
        ({"settings": {"motions": ["stand"]}}, {"settings": {"motions": ["run"]}}, "env.motions"),
        (episodes(2), episodes(20), "episodes"),
        (clip("/m.npz", "1"), clip("/m.npz", "2"), "env.motions"),
    ],
)
def test_scores_on_unlike_tests_share_no_mean_and_no_table(compare, first, second, key):
    found, printed = compare(first, second)
    assert [(row["seeds"], row["test"]) for row in found] == [("1", "1"), ("1", "2")]
    assert f"Unlike tests: the runs were scored with different {key}." in printed
    assert Path("out/comparison.md").read_text().count("| setting |") == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (clip("/here/m.npz", "1"), clip("/there/m.npz", "1")),
        ({"settings": {"scenes": ["a", "b"]}}, {"settings": {"scenes": ["b", "a"]}}),
        [{"settings": {"obs": obs}, "env_kwargs": {"obs": obs}} for obs in ("state", "pixels")],
    ],
)
def test_places_orders_and_a_policys_own_settings_make_no_other_test(compare, first, second):
    found, printed = compare(first, second)
    assert ([row["seeds"] for row in found], "Unlike" in printed) == (["2"], False)


def test_returns_under_different_rewards_get_no_column(compare):
    found, printed = compare(*({"settings": {"rewards": {"feet": w}}} for w in (0.2, 0)))
    assert "mean_return" not in found[0]
    assert "Returns are left out" in printed


@pytest.mark.parametrize(("sampled", "size"), [("episodes", 4), ("cases", 2)])
def test_intervals_allow_for_the_episodes_and_the_range(compare, sampled, size):
    scores = (episodes(2) | {"sampled": sampled, "metrics": {"gap": gap}} for gap in (60, 90))
    (row,), _ = compare(*scores, success=0)
    assert float(row["success_rate_high"]) == wilson_interval(0, size)[1]
    assert (row["gap"], row["gap_low"], row["mean_return_low"]) == ("75.0", "", "")


def test_errors_that_took_in_failed_episodes_get_their_own_column(cli):
    stored = json.loads((unpack("ppo-humanoid") / "eval.json").read_text())
    Path("ppo-humanoid/eval.json").write_text(json.dumps(stored | {"success_rate": 0.5}))
    assert cli("compare", "ppo-humanoid", "--out", "out")[0] == 0
    (row,) = rows().values()
    assert float(row["local_error_mm_with_failures"]) == stored["metrics"]["local_error_mm"]
    assert "local_error_mm" not in row


@pytest.mark.slow
def test_a_run_from_before_a_setting_existed_pools_with_one_that_lists_its_default(cli):
    old = unpack("ppo-driving")
    new = shutil.copytree(old, Path("new"))
    experiment = load_experiment(str(old / "config.yaml"), seed=99)
    assert (
        "rewards" in experiment.env.settings.keys() - read_yaml(old / "config.yaml")["env"].keys()
    )
    (new / "config.yaml").write_text(experiment.to_yaml())
    assert cli("compare", old, new, "--out", "out")[0] == 0
    assert [row["seeds"] for row in rows().values()] == ["2"]


@pytest.mark.parametrize("name", ["curves.pdf", "comparison.csv"])
def test_no_file_is_replaced_unasked(cli, name):
    fake_run("a", 0, 0.5, curve=True)
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert cli("compare", "a", "--out", "out")[0] == 2
    assert files_in("out") == {Path("out", name): b"mine"}
