import base64
import json
import re
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageColor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from simgym.envs.humanoid.motions.library.loader import Loader
from simgym.evaluation.setup import EvaluationSetup
from simgym.files import locked
from simgym.robustness.charts import colour, draw_report
from simgym.robustness.curves import half_level
from simgym.robustness.html import render
from simgym.robustness.sweep import Sweep
from tests.conftest import HUMANOID
from tests.helpers import files_in
from tests.released import DATA
from tests.scored import ROOMS
from tests.toys import REACH


def read(name="report"):
    return json.loads(Path(name, "robustness.json").read_text())


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ([1, 0.75, 0.25], 0.75),
        ([0.6, 0.3, 0.9], 0.5),
        ([0.8, 0, 0], 0.25),
        ([1, 0.9, 0.6], None),
        ([0, 0.1, 0], None),
        ([1, None, 0], 0.5),
        ([None] * 3, None),
    ],
)
def test_the_level_at_which_success_halves(rates, expected):
    assert half_level(list(zip([0, 0.5, 1], rates, strict=True))) == expected


@pytest.mark.slow
@pytest.mark.usefixtures("no_media")
def test_policies_are_swept_on_the_seeds_that_eval_uses(cli):
    sources = ["tests.toys:Homing", "expert"]
    common = ["--env", REACH, "--episodes", 20, "--seed", 3]
    code, output = cli("robustness", *sources, "env.length=14", *common, "--out", "report")
    assert code == 0, output
    homing, expert = read()["policies"]
    assert len(homing["sweeps"]) == 7
    latency = homing["sweeps"]["latency"]
    assert [point["values"]["ms"] for point in latency["points"]] == [0, 100, 200, 300, 400, 500]
    assert latency["points"][0]["success_rate"] == 1
    assert 0 < latency["half_level"] < 1
    assert latency["points"][-1]["longest_stall_ms"] == pytest.approx(500)
    assert homing["sweeps"]["observation_noise"]["half_level"] < 1
    assert expert["sweeps"]["observation_noise"]["half_level"] is None  # it reads the state

    changes = ["env.length=14", "env.disturbances.action_noise=0.6"]
    assert cli("eval", sources[0], *common, *changes, "--json", "one.json")[0] == 0
    point = homing["sweeps"]["action_noise"]["points"][3]
    assert point["cases"] == json.loads(Path("one.json").read_text())["cases"]

    events = EventAccumulator("report/tensorboard/1-tests_toys_Homing").Reload()
    curve = {event.step: event.value for event in events.Scalars("success_rate/action_noise")}
    assert curve[60] == pytest.approx(point["success_rate"])

    before = files_in("report")
    assert cli("robustness", *sources, *common, "--out", "report")[0] == 2
    assert files_in("report") == before


@pytest.mark.slow
def test_the_html_stands_alone_with_a_video_and_keeps_text_as_text(cli):
    small = ["trainer.num_envs=4", "trainer.max_steps=64", "trainer.video=false"]
    name = "<b>&a=b"
    assert cli("train", "humanoid-quick", "--out", name, "trainer.eval_episodes=1", *small)[0] == 0
    options = ["--only", "push", "--levels", "1", "--episodes", 2, "env.disturbances.mass=0.1"]
    code, output = cli("robustness", "random", name, *options, "--out", "report")
    assert code == 0, output
    assert read()["env"] == HUMANOID
    html = Path("report/robustness.html").read_text()
    assert "<b>" not in html
    assert "&lt;b&gt;&amp;a=b" in html
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', html)
    )
    videos = re.findall(r"data:video/mp4;base64,([^\"]*)", html)
    assert [base64.b64decode(video)[4:8] for video in videos] == [b"ftyp"] * 2
    assert re.findall(r'id="chart-1-curve-(\d+)"', html) == ["0", "1"]


def test_charts_share_no_id_and_keep_their_text_as_text():
    report = json.loads((DATA / "robustness-format-1.json").read_text())
    sweeps = report["policies"][0]["sweeps"]
    sweeps["latency"] = curve = sweeps["action_delay"]
    unit = '$x$ <script> id="a"'
    for point in curve["points"]:
        point["values"] = {unit: point["level"]}
    html = render(report, {})
    charts = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", html, re.DOTALL)]
    assert len(charts) == len(sweeps) > 1
    ids = [element.get("id") for chart in charts for element in chart.iter() if element.get("id")]
    assert len(ids) == len(set(ids))
    assert set() < set(re.findall(r'(?:xlink:href="|url\()#([\w-]+)', html)) <= set(ids)
    assert f"level, and {unit}" in charts[-1].itertext()
    assert "<script" not in html


@pytest.mark.slow
def test_the_picture_has_rows_of_panels_and_a_colour_for_each_policy():
    report = json.loads((DATA / "robustness-format-1.json").read_text())
    (policy,) = report["policies"]
    curve = policy["sweeps"]["action_delay"]
    policy["sweeps"] = dict.fromkeys("abcdef", curve)
    policy |= {
        "baseline": curve["points"][0],
        "presets": {"realistic": {**curve["points"][-1], "level": 1, "values": {}}},
    }
    draw_report(report | {"policies": [policy, policy]}, Path("report.png"))
    with Image.open("report.png") as picture:
        pixels = np.array(picture.convert("RGB"))
    assert pixels.shape[0] > 300
    for number in range(2):
        assert (pixels == ImageColor.getrgb(colour(number))).all(-1).any()


@pytest.mark.slow
def test_an_env_with_no_success_is_shown_by_return(cli):
    options = ["--env", "Hopper-v5", "--only", "push,latency", "--levels", "0,1", "--episodes", 3]
    options += ["env.disturbances.push={level: 0, interval: 0.05}"]
    assert cli("robustness", "random", *options, "--out", "report")[0] == 0
    clean, pushed = read()["policies"][0]["sweeps"]["push"]["points"]
    assert clean["mean_return"] != pushed["mean_return"]
    assert "the curves show return" in Path("report/robustness.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "push"], "Valid: action_delay"),
        (["--only", "realistic"], "Valid: action_delay"),
        (["--levels", "0,2"], "from 0 to 1"),
        (["--levels", "low"], "from 0 to 1"),
        (["--max-latency-ms", "-5"], "--max-latency-ms"),
        (["env.disturbances.wind=1"], "Valid: action_delay"),
        (["missing"], "no policy 'missing'"),
        (["--env", HUMANOID], "It is for"),
    ],
)
def test_mistakes_are_found_before_any_work(cli, arguments, message):
    code, output = cli("robustness", DATA / "run-format-1", *arguments, "--out", "report")
    assert (code, message in output) == (2, True), output
    assert not Path("report").exists()


@pytest.fixture
def no_media(monkeypatch):
    """Leave out the pictures and the videos, which take longer than a toy's episodes."""
    for name in ("charts.draw_report", "html.sweep_svg", "sweep.record_failure"):
        monkeypatch.setattr(f"simgym.robustness.{name}", lambda *_: "")


@pytest.fixture
def sweep(cli, no_media):
    """Run the command, and return its first policy's results and what it printed."""

    def run(*arguments):
        code, output = cli("robustness", *arguments, "--out", "report")
        assert code == 0, output
        return read()["policies"][0], output

    return run


@pytest.mark.slow
def test_level_0_is_what_eval_scores_by_default(cli, sweep):
    common = ["expert", "--env", ROOMS, "env.doors=50"]
    policy, _ = sweep(*common, "--only", "latency", "--levels", "1")
    assert cli("eval", *common, "--json", "one.json")[0] == 0
    point = policy["sweeps"]["latency"]["points"][0]
    assert point["episodes"] == 150
    assert point["cases"] == json.loads(Path("one.json").read_text())["cases"]


@pytest.mark.slow
def test_delays_under_a_step_are_different_points(sweep):
    policy, _ = sweep("expert", "--env", REACH, "--only", "action_delay", "--episodes", 2)
    points = policy["sweeps"]["action_delay"]["points"]
    assert [point["values"]["ms"] for point in points] == [0, 20, 40, 60, 80, 100]
    assert len({point["mean_return"] for point in points}) == 6


@pytest.mark.slow
def test_an_env_of_whole_steps_reports_the_delays_that_it_applied(sweep):
    options = ["--only", "action_delay,latency", "--max-latency-ms", 100, "--episodes", 1]
    policy, _ = sweep("random", "--env", "Pendulum-v1", *options)
    for curve in policy["sweeps"].values():
        assert [point["values"]["ms"] for point in curve["points"]] == [0, 0, 50, 50, 100, 100]
        assert curve["points"][2]["asked_values"] == {"ms": 40}


@pytest.mark.slow
def test_a_point_says_how_many_episodes_were_struck(sweep):
    options = ["--only", "tests.scored:Trap", "--levels", "1", "--overwrite"]
    for room, shown in (("a", "2 of 4 struck"), ("b", "none struck")):
        sweep("expert", "--env", ROOMS, f"env.rooms=[{room}]", *options)
        assert shown in Path("report/robustness.html").read_text()
    assert len(list(Path("report/tensorboard").glob("*/*"))) == 1


@pytest.mark.slow
def test_the_preset_is_reported_and_clips_are_loaded_once(cli, sweep, monkeypatch):
    loads, load = [], Loader._make
    monkeypatch.setattr(Loader, "_make", lambda *a: loads.append(a) or load(*a))
    clip = DATA / "motion-format-1.npz"
    common = ["random", "--env", HUMANOID, f"env.motions={clip}", "--episodes", 2]
    policy, printed = sweep(*common, "--only", "realistic")
    assert len(loads) == 1
    assert cli("eval", *common, "env.disturbances=realistic", "--json", "one.json")[0] == 0
    score = policy["presets"]["realistic"]
    assert score["cases"] == json.loads(Path("one.json").read_text())["cases"]
    assert score["mean_return"] != policy["baseline"]["mean_return"]
    assert re.search(r"realistic +[\d.]+% \(95% interval", printed)
    assert "<h3>realistic</h3>" in Path("report/robustness.html").read_text()
    with closing(
        Sweep([EvaluationSetup.of("random", HUMANOID, [f"env.motions={clip}"])])
    ) as default:
        assert default.names[0] == "realistic"


def test_a_report_is_marked_as_incomplete_until_its_last_sweep(sweep, monkeypatch):
    seen, share_out = [], Sweep.share_out

    def look(self, names):
        if (html := Path("report/robustness.html")).exists():
            seen.append((read()["incomplete"], "This report is incomplete" in html.read_text()))
        share_out(self, names)

    monkeypatch.setattr(Sweep, "share_out", look)
    sweep("expert", "--env", REACH, "--only", "latency,action_noise", "--levels", "1")
    assert seen == [("Not yet scored: action_noise.", True)]
    assert "incomplete" not in read()
    assert "incomplete" not in Path("report/robustness.html").read_text()


def test_a_folder_that_another_report_is_written_to_is_refused(cli):
    with locked(Path("report"), "writing a report"):
        code, output = cli("robustness", "expert", "--env", REACH, "--out", "report")
    assert (code, "is in use" in output) == (2, True)
