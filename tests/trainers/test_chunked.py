import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from simgym import load_policy
from simgym.datasets import Dataset, collect
from simgym.envs.arm.language import decode
from simgym.policies.thinkact.augmentation import add_plans, brief, older_plans, recolour, reword
from simgym.policies.thinkact.plan import TARGET, Sizes, waypoints_of
from simgym.runs.checkpoint import Checkpoint
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from simgym.training.launch import prepare
from tests.conftest import ROOT
from tests.envs.arm.helpers import CONVEYOR, PICK, SORT, follow, make
from tests.helpers import (
    assert_resumes_as_if_left_alone,
    assert_same,
    weights_of,
)
from tests.thinkers import TINY, seeing
from tests.trainers.test_router import curve, events_of

TRAIN = ["train", "arm-quick", *TINY]
UNLABELLED = "trainer.rename={label.things: null, label.reasoning: null, label.chunk: null}"


def falls(run, tag, to):
    values = curve(run, f"loss/{tag}")
    return values[-3:].mean() < to * values[0]


@pytest.mark.slow
def test_every_part_learns_and_is_logged(cli, moved):
    more = f"trainer.more_envs=[{{id: {CONVEYOR}, num_envs: 2, disturbances: {{lighting: 0.5}}}}]"
    settings = ["trainer.max_steps=560", "trainer.rollout_steps=12", "trainer.learning_rate=0.01"]
    video = ["trainer.video=true", "env.render_size=[96,54]"]
    code, printed = cli(*TRAIN, more, *settings, *video, "--out", "run")
    assert code == 0, printed
    assert moved & {torch.float32, torch.float64} == {torch.float32}
    for tag in (
        "act/chunk",
        "check/fit",
        "sight/heat",
        "text/tokens",
        "draft/small",
        "latent/verbaliser",
    ):
        assert falls("run", tag, 0.9), tag
    tags = events_of("run").Tags()
    assert {"eval/success_rate", "loss/latent/distillation"} <= set(tags["scalars"])
    assert "eval/video" in tags["images"]
    sample = events_of("run").Tensors("reasoning/text_summary")[-1].tensor_proto.string_val[0]
    assert [line.split()[0] for line in sample.decode().splitlines()] == [
        "instruction",
        "expert",
        "text",
        "latents",
    ]


@pytest.mark.slow
def test_resuming_equals_a_run_left_alone(cli):
    common = [
        *TRAIN,
        "trainer.max_steps=120",
        "policy.head=flow",
        "trainer.checkpoint_seconds=1e-9",
    ]
    common += [f"trainer.more_envs=[{{id: {SORT}, disturbances: {{image_noise: 0.5}}}}]"]
    assert_resumes_as_if_left_alone(cli, common, 40, 120, in_new_process=True)
    states = (Checkpoint.find(Path(run)).trainer_state()["trainer"] for run in ("cut", "whole"))
    assert_same(*states)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "thinks", "learned"),
    [
        ([], True, "text/tokens"),
        (["trainer.rename={label.reasoning: null}"], True, "sight/heat"),
        ([UNLABELLED], False, "act/chunk"),
        (["policy.think=false"], False, "reflex/waypoints"),
    ],
)
def test_a_dataset_teaches_what_it_has_labels_for(cli, moved, changes, thinks, learned):
    collect(PICK, 2, "data", overrides=["env.image_size=40"])
    settings = ["trainer.dataset=data", "trainer.max_steps=320", "trainer.learning_rate=0.01"]
    code, printed = cli(*TRAIN, *settings, *changes, "--out", "run")
    assert code == 0, printed
    assert moved & {torch.float32, torch.float64} == {torch.float32}
    assert ("Warning" in printed) == ("rename" in "".join(changes))
    assert falls("run", "act/chunk", 0.9)
    assert falls("run", learned, 0.9)
    assert load_policy("run").policy.settings.think == thinks


@pytest.mark.slow
def test_actions_alone_fine_tune_only_the_head_of_a_trained_policy(cli):
    data = ROOT / "tests/data/dataset-format-1"
    settings = [f"trainer.dataset={data}", "trainer.init_from=arm", "trainer.max_steps=16"]
    settings += [one for one in TINY if one.startswith("trainer")]
    assert cli("train", "arm-quick", *settings, "--out", "run")[0] == 0
    before, after = load_policy("arm").policy.state_dict(), weights_of("run")
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert {name.rsplit(".", 2)[0] for name in changed} == {"act.head"}


@pytest.mark.slow
def test_a_reworded_dataset_teaches_its_new_words():
    root = shutil.copytree(ROOT / "tests/data/dataset-format-1", Path("data"))
    text = "put the red cube in the white bin"
    assert list(Dataset(root).tasks.values()) != [text]
    pq.write_table(pa.table({"task_index": [0], "task": [text]}), root / "meta/tasks.parquet")
    experiment = load_experiment("arm-quick", [*TINY, "trainer.dataset=data", "policy.think=false"])
    with prepare(experiment, RunFolder(Path("run")), "cpu", 0.0) as training:
        frames, rows = training.trainer.source.round(expert_share=1.0)
    assert {decode(tokens) for tokens in frames.obs["instruction"][rows]} == {text}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("trainer.dataset=nowhere", "nowhere"),
        (f"trainer.dataset={ROOT}/tests/data/lerobot-0.7.1", "lerobot-0.7.1"),
        ("trainer.more_envs=[{dificulty: hard}]", "trainer.more_envs[0].dificulty"),
        ("trainer.more_envs=[{num_envs: 0}]", "num_envs must be"),
        ("trainer.more_envs=[{image_size: 48}]", "image"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(cli, change, message):
    code, printed = cli(*TRAIN, change, "--out", "run")
    assert (code, Path("run").exists()) == (2, False)
    assert message in "".join(printed.split("\n"))


def test_an_old_plan_follows_the_belt_and_fits_only_while_its_target_is_there():
    torch.manual_seed(0)
    env, steps = make(CONVEYOR, 1), []
    for _ in range(4):
        steps.append(env.labels())
        follow(env, 1)
    frames = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    sizes, rows, frames["age"] = Sizes.of(env.label_spec), np.full(300, 3), np.arange(4)
    add_plans(frames, sizes)
    batch = {name: torch.from_numpy(column[rows]) for name, column in frames.items()}
    batch["older_plan"] = torch.from_numpy(older_plans(frames, rows, 0.1))
    assert waypoints_of(batch["older_plan"] - batch["plan"])[:, TARGET].abs().max() < 0.002
    waypoints_of(batch["older_plan"])[::2, TARGET, 2] += 0.5
    briefing = brief(batch, sizes)
    there = waypoints_of(briefing.plan)[:, TARGET, 2] < 0.3
    assert 10 < (~there).sum() < 100
    assert briefing.fits.tolist() == briefing.usable.tolist() == there.tolist()


@pytest.fixture(scope="module")
def scenes():
    return seeing(SORT, 12, image_size=16)


@pytest.mark.slow
@given(seed=st.integers(0, 999))
def test_variations_keep_what_an_instruction_means(scenes, seed):
    torch.manual_seed(seed)
    env, obs = scenes
    frames, spec = env.labels() | obs, env.label_spec
    add_plans(frames, Sizes.of(spec))
    batch = {k: torch.tensor(v) for k, v in (frames | {"older_plan": frames["plan"]}).items()}
    reword(batch, spec)
    recolour(batch, batch, spec, spared=2)
    words = obs["instruction"][:, : batch["instruction"].shape[1]]
    meant = ~np.isin(words, spec["instruction"]["fillers"])
    np.testing.assert_array_equal(batch["instruction"][meant], words[meant])
    rotated = (batch["image"].numpy() != obs["image"]).any((1, 2, 3))
    assert not rotated[:2].any()
    assert not np.isin(words[rotated], spec["instruction"]["colours"]).any()
    np.testing.assert_array_equal(batch["known"][:, 0].all(1), ~rotated)
