"""Every command of the manual and of the examples, run at a small budget on small files.

A block whose first line is a comment with a file's name is saved as that file. A guide's Python
runs between its commands, in the order in which a reader would type them.
"""

import importlib
import json
import re
import runpy
import shlex
import shutil
import sys
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import yaml

from simgym import load_policy
from simgym.config import leaves, parse_overrides
from simgym.datasets import Dataset
from simgym.envs.humanoid.motions.synthetic import synthetic_amass, synthetic_bvh
from simgym.envs.humanoid.onboard.node.log import Log
from simgym.registry import ENVS, experiments
from simgym.serving.server import PolicyServer
from tests.conftest import HUMANOID, ROOT
from tests.demonstrations import write_v2
from tests.envs.driving.recordings import commonroad
from tests.envs.humanoid.onboard.lockstep import Lockstep
from tests.helpers import BRIEF_TRAINING

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "examples/own_policy.py"]
OTHER_PROGRAMS = ("make test", "source ", "pip install", "python3 -m ", "tensorboard")
OTHER_PROGRAMS += ("lerobot-eval", "simgym sim-robot")  # test_processes.py runs the second
OTHER_PROGRAMS += ("python -m simgym.shipping",)  # test_shipping.py runs it, outside the checkout
# These need other projects' tasks. tests/peers/test_metaworld.py does the same with them.
OTHER_PROGRAMS += ("simgym collect simgym/MetaWorld", "simgym train metaworld")
OTHER_PROGRAMS += ("python examples/pusht_dataset.py", "simgym train pusht")

BRIEF = ["--episodes=1", "env.max_episode_steps=2"]
SMALL = {
    "eval": BRIEF,
    "play": [*BRIEF, "env.render_size=[96,54]"],
    "collect": BRIEF,
    "robustness": [*BRIEF, "--only=action_noise", "--levels=1"],
    "scan": [*BRIEF, "--over", "env.conveyor.speed=0.2", "--latencies-ms", "0,200"],
    "sweep": ["--seeds=0", "--jobs=2"],
}
TEACHER = "[env.variations=0, trainer.num_envs=2, trainer.video=false, trainer.eval_episodes=1]"
FURTHER = {
    "humanoid": ["env.variations=0", f"trainer.teacher_recipe.overrides={TEACHER}"],
    "humanoid-teacher": ["env.variations=0"],
    "humanoid-skill": ["trainer.disturbed_eval.episodes=1"],
    "humanoid-general": ["trainer.eval_env.max_clips=1"],
    "arm": ["trainer.more_envs=[]", "trainer.lessons={reading: 0, reasoning: 0, writing: 0}"],
    "drive": ["trainer.more_envs=[]"],
    "act": ["policy.channels=[4]", "policy.blocks=[0]", "policy.encoder_layers=0"],
}
FURTHER["humanoid"] += ["trainer.dagger.batches=1", "trainer.ppo.minibatches=1"]


def blocks_of(page):
    """Return each block's language and text. An example's commands stand in its docstring."""
    text = page.read_text()
    if page.suffix == ".py":
        return [("sh", line) for line in re.findall(r"(?m)^simgym \w+ .*--.*", text)]
    return re.findall(r"(?s)```(\w*)\n(.*?)```", text)


def has_commands(page):
    return any(language == "sh" for language, _ in blocks_of(page))


def as_simgym(words):
    """The arguments that reach `simgym`. test_ranks.py runs them on several ranks."""
    if words[0] == "make":
        return ["train", "humanoid-minute", *(word.removeprefix("ARGS=") for word in words[2:])]
    if "train.py" in words:
        return ["train", *words[words.index("train.py") + 1 :]]
    return words[words.index("simgym") + 1 :]


def shrunk(arguments):
    verb = arguments[0]
    if "slide.yaml" in arguments:  # it learns in a fraction of a second
        return arguments
    if verb in ("train", "sweep"):
        arguments = [re.sub(r"=(\w+-\d),.*", r"=\1", word) for word in arguments]
        has_env = "trainer.dataset=my_recording" not in arguments
        arguments += [word for word in BRIEF_TRAINING if has_env or not word.startswith("env.")]
        arguments += FURTHER.get(arguments[1], [])
        arguments += ["trainer.max_steps=8"] * ("--resume" in arguments)
    if verb == "eval" and "--json" not in arguments:
        arguments = [*arguments, "--json", "scores.json", "--overwrite"]
    if verb == "play" and "Ant-v5" in arguments:
        return [*arguments, *BRIEF, "env.width=96", "env.height=54"]
    # The live views run until they are closed, so those commands write a video here.
    return [w for w in arguments if w not in ("--viewer", "--browser")] + SMALL.get(verb, [])


def option(arguments, name):
    return Path(arguments[arguments.index(name) + 1])


def operands(arguments):
    return list(takewhile(lambda word: word[0] != "-" and "=" not in word, arguments[1:]))


def read_json(path):
    return json.loads(path.read_text())


def assert_applied(arguments, config):
    """Every number that a command sets in a section of `config` must be found there."""
    given = parse_overrides(word for word in arguments if re.match(r"\w+\.[\w.]+=", word))
    stored = dict(leaves(config))
    for key, value in leaves({section: given.get(section, {}) for section in config}):
        if type(value) in (int, float):
            assert stored.get(key, stored.get(f"{key}.weight")) == value, key


def check_train(arguments, printed):
    run = Path(re.search(r"(?m)^Run: (.*)", printed)[1])
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert_applied(arguments, {key: config[key] for key in ("env", "policy", "trainer")})
    result = read_json(run / "eval.json")
    assert result["steps"] >= config["trainer"]["max_steps"]
    assert (run / f"checkpoints/step-{result['steps']:012}/policy.safetensors").is_file()
    shown = rf"episodes +{result['episodes']}" if result["env"] else r"action_error +[\d.]+"
    assert re.search(rf"(?m)^{shown} *$", printed)


def check_eval(arguments, printed):
    result = read_json(option(arguments, "--json"))
    assert result["policy"] == arguments[1]
    assert_applied(arguments, {"env": result["settings"], "policy": result["policy_settings"]})
    if "--open-loop" in arguments:
        assert re.search(rf"(?m)^ade_5s +{result['metrics']['ade_5s']:.3g} ", printed)
        return
    assert result["episodes"] == sum(case["episodes"] for case in result["cases"]) > 0
    assert re.search(rf"(?m)^episodes +{result['episodes']} *$", printed)
    assert ("delay_ms" in printed) == any(word.startswith("--latency") for word in arguments)


def check_play(arguments, printed):
    about, *frames = imageio_ffmpeg.read_frames(re.search(r"(?m)^Video: (.*)", printed)[1])
    assert about["size"] == (96, 54)
    assert len(set(frames[-1])) > 20  # it is no blank picture


def check_robustness(arguments, printed):
    folder = option(arguments, "--out")
    named = operands(arguments)
    policies = read_json(folder / "robustness.json")["policies"]
    levels = [[point["level"] for point in p["sweeps"]["action_noise"]["points"]] for p in policies]
    assert levels == [[0, 1]] * len(named)
    assert all(name in (folder / "robustness.html").read_text() for name in named)


def check_scan(arguments, printed):
    folder, (key, value) = option(arguments, "--out"), arguments[-3].split("=")
    header, *rows = (folder / "scan.csv").read_text().splitlines()
    assert header.startswith(f"{key},latency_ms,episodes,success,")
    assert [row.split(",")[:3] for row in rows] == [[value, "0.0", "1"], [value, "200.0", "1"]]
    assert (folder / "scan.png").read_bytes().startswith(b"\x89PNG")


def check_collect(arguments, printed):
    dataset = Dataset(option(arguments, "--out"))
    assert (len(dataset), len(dataset[0].action)) == (1, 2)
    assert "1 episodes, 2 frames" in printed


def check_retarget(arguments, printed):
    clips = re.findall(r"(?m)^(\S+): (\d+) frames", printed)
    assert len(clips) >= len(operands(arguments))
    for path, frames in clips:
        assert Path(path).parent == option(arguments, "--out")
        with np.load(path) as clip:
            assert clip["qpos"].shape == (int(frames), 7 + (23 if "--robot" in arguments else 29))


def check_robot_map(arguments, printed):
    written = yaml.safe_load(option(arguments, "--out").read_text())
    if "arm" in arguments[1]:
        assert written["joints"] == [f"joint{number}" for number in range(1, 8)]
        return
    assert written["foot"] == ["left_ankle_roll_link", "right_ankle_roll_link"]
    assert "Found 23 joints" in printed


def check_export(arguments, printed):
    path = option(arguments, "--out")
    assert f"{path}: {path.stat().st_size / 1e6:.1f} MB" in printed
    is_humanoid = load_policy(path).env_id == HUMANOID
    assert Path(f"{path.stem}_controller.py").exists() == is_humanoid


def check_compare(arguments, printed, report=""):
    folder = option(arguments, "--out") / report
    header, *rows = (folder / "comparison.csv").read_text().splitlines()
    assert "success" in header
    assert len(rows) == len(operands(arguments))
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")


def check_sweep(arguments, printed):
    (path,) = option(arguments, "--out").rglob("config.yaml")
    assert_applied(arguments, {"trainer": yaml.safe_load(path.read_text())["trainer"]})
    check_compare(arguments, printed, "report")


def check_plot_log(arguments, printed):
    assert option(arguments, "--out").read_bytes().startswith(b"\x89PNG")
    assert "moving" in printed


def rehearse(arguments):
    """Run the node of these arguments on the simulated robot's clock, with no DDS."""
    pytest.importorskip("cyclonedds")
    from simgym.envs.humanoid.onboard.node.program import parse

    given = parse(arguments, "deploy")
    rig = Lockstep(given.export, given.clip, given.skill).run(seconds=1.1)
    with closing(Log(given.log, rig.node, print)) as log:
        rig.run("1", 0.1, lambda: log.add(rig.robot.data.time))
    assert len(rig.node.repertoire.clips) == 2


def check_list(arguments, printed):
    assert {*ENVS, *experiments(), "wave"} <= set(printed.split())


CHECKS = {name[6:]: check for name, check in globals().items() if name.startswith("check_")}
SCRIPTS = {"g1_23.py": r"my_robot.g1_23\.yaml", "own_reward.py": r"effort: -0\..*\nfeet: 0\.[1-4]"}
SCRIPTS["step_up.py"] = r"env.scene=step_up.scene\.xml"
"""What each script that a page runs must print."""
GUIDES = {
    "tutorial.md": lambda names: names["done"] and names["info"]["frame"] > 0,
    "terms.md": lambda names: np.allclose(
        names["info"]["reward_terms"]["low"], names["obs"]["height"][:, 0] - 0.9, atol=1e-5
    ),
    "plugins.md": lambda _: read_json(Path("runs/slide/eval.json"))["success_rate"] == 1,
    "chunking.md": lambda names: names["action"][-1] == -50,
    "dataset.md": lambda names: names["episode"].observation["image"].shape == (2, 96, 96, 3),
}
"""What must hold once a guide's Python has run. test_docs.py runs the Python of the other pages."""


@pytest.fixture
def users_files(page, robot, walk, tmp_path, monkeypatch):
    stride, second = (replace(walk, qpos=walk.qpos[100:end]) for end in (125, 155))
    for name in [
        "walk",
        "my_walk",
        "my_kick",
        "my_dance",
        "long",
        "other",
        "my_clips/a",
        "clips/b",
        "CMU_CLIPS/c",
    ]:
        (path := Path(f"{name}.bvh")).parent.mkdir(exist_ok=True)
        path.write_text(synthetic_bvh(second if page.name == "g1.md" else stride, robot, 30))
    for folder in ("amass", "my_traffic", "my_recordings"):
        Path(folder).mkdir()
    np.savez("amass/stroll.npz", **synthetic_amass(stride, robot, 30))
    for name in ("my_traffic/a", "my_recordings/b", "USA_Lanker-1_1_T-1"):
        commonroad(f"{name}.xml")
    if page.name == "chunking.md":
        write_v2("my_recording")
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    shutil.copytree("sorting_cell", "examples/sorting_cell")
    monkeypatch.syspath_prepend(tmp_path)


def run_example(monkeypatch, script, *arguments):
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    return runpy.run_path(ROOT / "examples" / Path(script).name, run_name="__main__")


@pytest.fixture
def shell(cli, capsys, monkeypatch):
    """Return a function that runs one line, and checks what it printed and wrote."""
    servers = []

    def run(line):
        address = servers[-1].address if servers else ""
        words = shlex.split(line.replace("ws://localhost:8000", address), comments=True)
        if not words or line.startswith(OTHER_PROGRAMS):
            return
        if words[0] == "python" and words[1] != "train.py":
            run_example(monkeypatch, *words[1:])
            assert re.search(SCRIPTS[Path(words[1]).name], capsys.readouterr().out), line
        elif words[1] == "deploy":
            rehearse(words[2:])
        elif words[1] == "serve":
            servers.append(stack.enter_context(closing(PolicyServer.of(words[2], port=0))))
            threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        else:
            arguments = shrunk(as_simgym(words))
            code, printed = cli(*arguments)
            assert code == 0, f"{line}\n{printed}"
            CHECKS[arguments[0].replace("-", "_")](arguments, printed)

    with ExitStack() as stack:
        yield run


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", [*filter(has_commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_of_a_page_do_their_job(page, users_files, shell, copy_quick_run, monkeypatch):
    used = re.search(r"runs/(humanoid-quick|mine)\b", page.read_text())
    if page.parent.name == "docs" and used:
        copy_quick_run(used[0])
    if page.name == "motions.md":
        run_example(monkeypatch, "examples/g1_23.py", ".")
        shutil.copy("g1_23.yaml", "my_robot.yaml")
    names = {}
    for language, text in blocks_of(page):
        if saved := re.match(r"# (\w+\.(py|yaml))\n", text):
            Path(saved[1]).write_text(text)
            importlib.invalidate_caches()
        elif language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                shell(line)
        elif language == "python" and page.name in GUIDES:
            exec(text, names)
    if page.name in GUIDES:
        assert GUIDES[page.name](names)


@pytest.mark.slow
def test_the_example_of_sb3_runs(monkeypatch):
    assert run_example(monkeypatch, "examples/with_sb3.py", "1")["model"].num_timesteps == 2048
