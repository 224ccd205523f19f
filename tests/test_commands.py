"""Every command of the manual and of the examples, run at a small budget on small files."""

import re
import runpy
import shlex
import shutil
import sys
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from simgym.envs.humanoid.motions.synthetic import synthetic_amass, synthetic_bvh
from simgym.serving.server import PolicyServer
from tests.conftest import ROOT
from tests.envs.driving.recordings import commonroad

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/own_policy.py"]
OTHER_PROGRAMS = ("make test", "source ", "pip install", "python3 -m ", "tensorboard")
OTHER_PROGRAMS += ("lerobot-eval",)
OTHER_PROGRAMS += ("python -m simgym.shipping",)  # test_shipping.py runs it, outside the checkout

BRIEF = ["--episodes=1", "env.max_episode_steps=2"]
SMALL = {
    "eval": BRIEF,
    "play": [*BRIEF, "env.render_size=[96,54]"],
    "collect": BRIEF,
    "robustness": [*BRIEF, "--only=action_noise", "--levels=1"],
    "sweep": ["--seeds=0", "--jobs=2"],
}
TRAINING = ["trainer.max_steps=1", "trainer.num_envs=2", "trainer.rollout_steps=2"]
TRAINING += ["trainer.eval_episodes=1", "trainer.video=false", "env.max_episode_steps=4"]
TEACHER = "[env.variations=0, trainer.num_envs=2, trainer.video=false, trainer.eval_episodes=1]"
FURTHER = {
    "humanoid": ["env.variations=0", f"trainer.teacher_recipe.overrides={TEACHER}"],
    "humanoid-teacher": ["env.variations=0"],
    "arm": ["trainer.more_envs=[]"],
    "drive": ["trainer.more_envs=[]"],
}
FURTHER["humanoid"] += ["trainer.dagger.batches=1", "trainer.ppo.minibatches=1"]


def commands_of(page):
    text = page.read_text().replace("\\\n", " ")
    blocks = re.findall(r"(?s)```sh\n(.*?)```", text) or re.findall(r"(?m)^simgym \w+ .*--.*", text)
    return [line for block in blocks for line in block.splitlines() if line.strip()]


def as_simgym(words):
    """The arguments that reach `simgym`. test_ranks.py runs them on several ranks."""
    if words[0] == "make":
        return ["train", "humanoid-quick", *(word.removeprefix("ARGS=") for word in words[2:])]
    if "train.py" in words:
        return ["train", *words[words.index("train.py") + 1 :]]
    return words[words.index("simgym") + 1 :]


def shrunk(arguments):
    verb, subject = arguments[:2]
    if verb in ("train", "sweep"):
        arguments = [re.sub(r"=(\w+-\d),.*", r"=\1", word) for word in arguments]
        arguments += [*TRAINING, *FURTHER.get(subject, [])]
    # The viewer needs a display, so that command writes a video here.
    return [word for word in arguments if word != "--viewer"] + SMALL.get(verb, [])


@pytest.fixture
def users_files(robot, walk, tmp_path, monkeypatch):
    stride = replace(walk, qpos=walk.qpos[100:125])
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
        path.write_text(synthetic_bvh(stride, robot, 30))
    for folder in ("amass", "my_traffic", "my_recordings"):
        Path(folder).mkdir()
    np.savez("amass/stroll.npz", **synthetic_amass(stride, robot, 30))
    for name in ("my_traffic/a", "my_recordings/b", "USA_Lanker-1_1_T-1"):
        commonroad(f"{name}.xml")
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)


def run_example(monkeypatch, script, *arguments):
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    return runpy.run_path(ROOT / script, run_name="__main__")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", [*filter(commands_of, PAGES)], ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, users_files, cli, monkeypatch):
    text, address = page.read_text(), ""
    if page.parent.name == "docs" and (used := re.search(r"runs/(humanoid-quick|mine)\b", text)):
        assert cli("train", "humanoid-quick", *TRAINING, "--out", used[0])[0] == 0
    if page.name == "motions.md":
        run_example(monkeypatch, "examples/g1_23.py", ".")
        shutil.copy("g1_23.yaml", "my_robot.yaml")
    with ExitStack() as stack:
        for line in commands_of(page):
            words = shlex.split(line.replace("ws://localhost:8000", address), comments=True)
            if line.startswith(OTHER_PROGRAMS):
                continue
            if words[1].startswith("examples/"):
                run_example(monkeypatch, *words[1:])
            elif words[1] == "serve":
                server = stack.enter_context(closing(PolicyServer.of(words[2], port=0)))
                threading.Thread(target=server.serve_forever, daemon=True).start()
                address = server.address
            else:
                code, printed = cli(*shrunk(as_simgym(words)))
                assert code == 0, f"{line}\n{printed}"


@pytest.mark.slow
def test_the_example_of_sb3_runs(monkeypatch):
    assert run_example(monkeypatch, "examples/with_sb3.py", "1")["model"].num_timesteps == 2048


def test_every_link_of_the_manual_leads_somewhere():
    links = [
        (page, *link.partition("#")[::2])
        for page in PAGES[:-1]
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text())
    ]
    assert links
    for page, name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), (page.name, name)
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            anchors = {re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings}
            assert anchor in anchors, (page.name, name, anchor)
