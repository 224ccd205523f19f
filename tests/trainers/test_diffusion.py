import json
from pathlib import Path

import numpy as np
import pytest
import torch

from simgym import load_policy
from simgym.devices import torch_threads
from simgym.policies.planner.answer import SECTIONS, Layout
from simgym.policies.planner.losses import draw_masks, joint_loss, spot_losses
from simgym.policies.planner.settings import NoiseSchedules, SectionWeights
from simgym.policies.planner.vision import Spots
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from simgym.trainers.shards import set_gradients
from simgym.training.launch import prepare
from tests.envs.driving.helpers import DRIVE
from tests.envs.driving.recordings import commonroad
from tests.helpers import (
    assert_resumes_as_if_left_alone,
    weights_of,
)
from tests.planners import TINY, seeing, untrained
from tests.trainers.test_router import curve, events_of

TRAIN = ["train", "drive-quick", *TINY]


def falls(run, tag, to):
    values = curve(run, tag)
    return values[-5:].mean() < to * values[:2].mean()


@pytest.mark.slow
def test_every_part_learns_and_is_logged(cli, moved):
    rates = ["trainer.learning_rate=0.02", "trainer.writer_learning_rate=0.02"]
    more = "trainer.more_envs=[{num_envs: 2, disturbances: {fog: 0.5}}]"
    code, printed = cli(*TRAIN, *rates, more, "trainer.max_steps=1200", "--out", "run")
    assert code == 0, printed
    assert moved & {torch.float32, torch.float64} == {torch.float32}
    for section in SECTIONS:
        assert falls("run", f"diffusion_loss/{section}", 0.9), section
        assert falls("run", f"next_token_loss/{section}", 0.9), section
    for name in ("flags", "words", "behaviour"):
        assert falls("run", f"encoder_loss/{name}", 0.9), name
    assert curve("run", "plan/flag_accuracy")[-1] > 0.9
    events = events_of("run")
    assert {"plan/ade", "plan/acceptance"} <= set(events.Tags()["scalars"])
    assert "plans" in events.Tags()["images"]
    sample = events.Tensors("answers/text_summary")[-1].tensor_proto.string_val[0].decode()
    assert tuple(json.loads(sample.splitlines()[1].partition(":")[2])) == SECTIONS


@pytest.mark.slow
def test_resuming_equals_a_run_left_alone(cli):
    common = [*TRAIN, "trainer.max_steps=150", "env.num_threads=2"]
    assert_resumes_as_if_left_alone(cli, common, 60, 100)


@pytest.mark.slow
def test_the_transformer_can_learn_anew_on_a_kept_encoder(cli):
    assert cli(*TRAIN, "trainer.max_steps=30", "--out", "first")[0] == 0
    again = ["trainer.init_from=first", "trainer.encoder_share=0", "trainer.new_writer=true"]
    assert cli(*TRAIN, *again, "trainer.max_steps=30", "--out", "second")[0] == 0
    first, second = weights_of("first"), weights_of("second")
    assert all(np.array_equal(first[n], second[n]) for n in first if n.startswith("encoder"))
    assert np.abs(np.asarray(first["writer.places"] - second["writer.places"])).max() > 0.3


@pytest.mark.slow
def test_a_policy_without_vision_needs_no_cameras(cli):
    blind = ["policy.vision=false", "env.obs=state", "trainer.max_steps=30"]
    assert cli(*TRAIN, *blind, "--out", "run")[0] == 0
    assert set(load_policy("run").observation_space) == {"ego", "command", "route", "delay"}


@pytest.mark.slow
def test_it_learns_from_a_dataset_and_names_what_one_lacks(cli, moved):
    settings = ["env.scenes=following", "env.image_size=[24, 12]"]
    assert cli("collect", DRIVE, "--episodes", 2, "--out", "data", *settings)[0] == 0
    common = [*TRAIN, "trainer.dataset=data", "trainer.learning_rate=0.02"]
    code, printed = cli(*common, "trainer.max_steps=900", "--out", "run")
    assert code == 0, printed
    assert moved & {torch.float32, torch.float64} == {torch.float32}
    assert falls("run", "encoder_loss/path", 0.8)
    assert "encoder_loss/spots" in events_of("run").Tags()["scalars"]
    common += ["trainer.max_steps=1"]
    assert cli(*common, "env.image_size=[16, 8]", "--out", "shrunk")[0] == 0
    for change, message in [
        ("trainer.rename={label.lateral: null}", "has no lateral"),
        ("env.cameras=[rear_left, rear, rear_right]", 'with env.cameras=["front_left",'),
        ("trainer.rename={label.lateral: null, label.road: label.lateral}", "lateral has shape"),
    ]:
        code, printed = cli(*common, change, "--out", "refused")
        assert (code, message in " ".join(printed.split())) == (2, True), printed
    cloning = ["trainer.name=chunked", "trainer.dataset=data", "env.cameras=rear"]
    Path("own.yaml").write_text(f"env: {{id: {DRIVE}, image_size: [24, 12]}}")
    code, printed = cli("train", "own.yaml", *cloning, "--out", "refused")
    assert (code, "with env.cameras=" in " ".join(printed.split())) == (2, True), printed
    assert not Path("refused").exists()


@pytest.mark.slow
def test_in_a_recording_the_log_is_the_target():
    experiment = load_experiment("drive-quick", [*TINY, f"trainer.recordings={commonroad()}"])
    with prepare(experiment, RunFolder(Path("run")), "cpu", 0.0) as training, torch_threads(1):
        frames, rows = training.trainer.source.round(expert_share=0.0)
    logged = frames.labels["logged"][rows]
    assert set(logged[:32]) == {0}
    replayed = rows >= 32 + 16 * 4  # these envs are the expert's and the policy's
    assert logged[32:][~replayed[32:]].min() >= 3
    assert set(logged[replayed]) == {0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("env.action=control", "action=trajectory"),
        ("env.obs=state", "obs=camera"),
        ("trainer.recordings=nowhere", "nowhere"),
        ("trainer.section_weights.trajectry=1", "trajectory"),
        ("trainer.noise_schedules.trajectory=[0, 1]", "noise_schedules"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(cli, change, message):
    code, printed = cli(*TRAIN, change, "--out", "run")
    assert (code, message in printed, Path("run").exists()) == (2, True, False), printed


def test_each_section_is_masked_by_its_own_schedule():
    torch.manual_seed(0)
    layout = Layout(seeing()[0].label_spec)
    masks = draw_masks(layout, NoiseSchedules(), 4000).float()
    shares = [masks[:, slots].mean() for slots in layout.slots]
    np.testing.assert_allclose(shares, [1 / 3, 1 / 2, 2 / 5, 2 / 3], atol=0.02)
    assert 0.15 < masks[:, layout.scaffold].any(1).float().mean() < 0.25


def test_a_sighting_teaches_the_cell_that_shows_it():
    vision = untrained(seeing()[0]).policy.encoder.sight
    spots = Spots(torch.full((1, 2 * 9, 2), -20.0), torch.zeros(1, 2 * 9, 3))
    batch = {
        "image": torch.zeros(1, 24, 72, 3),
        "sightings": torch.tensor([[[34 / 72, 10 / 12, 25, 8, 0], [0, 0, 0, 0, 0]]]),
        "traits": torch.tensor([[[False, True], [False, False]]]),
    }
    losses = {name: float(loss) for name, loss in spot_losses(spots, vision, batch).items()}
    assert losses == pytest.approx({"spots": 20, "measures": 0.975})
    spots.traits[0, 9 + 4, 1], spots.values[0, 9 + 4, 1] = 20, 1
    assert max(spot_losses(spots, vision, batch).values()) < 1e-5


def test_only_the_diffusion_loss_is_weighted():
    loss = joint_loss(torch.tensor([1.0, 10, 100, 1000]), torch.full((4,), 0.25), SectionWeights())
    assert loss == 1.5 + 10 + 200 + 3000 + 1


def test_shards_give_the_whole_batchs_gradient():
    torch.manual_seed(0)
    layer, inputs, results = torch.nn.Linear(3, 2), torch.randn(60, 3), []

    def losses_of(rows):
        loss = layer(inputs[rows]).square().mean()
        return loss, {"loss": loss}

    for threads in (1, 3):
        with torch_threads(1):
            logs = set_gradients(layer, losses_of, np.arange(7, 57), threads)
        results.append((logs["loss"], layer.weight.grad))
    torch.testing.assert_close(*results)
