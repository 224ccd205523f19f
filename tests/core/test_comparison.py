import csv
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from simgym.board import Board
from simgym.comparison.curves import mean_curve
from simgym.comparison.table import estimate


def fake_run(path, seed, success, steps=1000, curve=False, **trainer):
    (path := Path(path)).mkdir(parents=True)
    config = {"seed": seed, "env": {"id": "unknown:Env"}, "trainer": {"max_steps": 1000} | trainer}
    (path / "config.yaml").write_text(yaml.safe_dump(config))
    if success is not None:
        scores = {"success_rate": success, "mean_return": 10 * success, "metrics": {"gap": 2}}
        scores |= {"steps": steps, "training_seconds": 5}
        (path / "eval.json").write_text(json.dumps(scores))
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
        ("rate=0.1", "3"),
        ("rate=0.2", "1"),
    ]
    assert rows()["rate=0.2"]["success_rate_low"] == ""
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


def test_settings_stay_text_in_every_format(cli):
    fake_run("a", 0, 0.5, curve=True, **{"=x": "<b>|$\\bad{%\n*"})
    fake_run("b", 0, 0.5, **{"=x": "é"})
    assert cli("compare", "a", "b", "--out", "out")[0] == 0
    assert r"| =x=&lt;b>\|\$\\bad{% \* | 1 |" in Path("out/comparison.md").read_text()
    tex = r"\textless{}b\textgreater{}\textbar{}\$\textbackslash{}bad\{\% {*} & 1 & 50.0\%"
    assert tex in Path("out/comparison.tex").read_text()
    assert "'=x=é" in rows()


def test_nothing_to_compare_is_an_error(cli):
    fake_run("crashed", 0, None)
    Path("empty").mkdir()
    for path, message in (("no", "no such"), ("empty", "no run"), ("crashed", "no finished run")):
        code, printed = cli("compare", path, "--out", "out")
        assert (code, message in printed) == (2, True)
    assert not Path("out").exists()
