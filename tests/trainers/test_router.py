import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from simgym import UserError, load_policy
from simgym.policies.actor import Replayed
from simgym.runs.checkpoint import Checkpoint
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from simgym.trainers.ppo.rollout import Collector
from simgym.training.launch import prepare
from tests.conftest import HUMANOID
from tests.helpers import assert_same, files_in, run_simgym, weights_of
from tests.released import unpack
from tests.trackers import TINY

TAUGHT = [*TINY, "trainer.teacher=humanoid-teacher"]


def events_of(run):
    return EventAccumulator(run).Reload()


def curve(run, tag):
    return np.array([event.value for event in events_of(run).Scalars(tag)])


@pytest.mark.slow
def test_a_replayed_segment_gives_the_actions_that_were_taken():
    policy = load_policy("humanoid")
    env = gym.make_vec(HUMANOID, 4, episode_seconds=1.5, **policy.env_kwargs)
    model, restarts = policy.policy, 0
    collector = Collector(model, env, 0)
    for _ in range(7):
        rollout = collector.collect(16, torch.zeros(29))
        columns = {"flat": rollout.observations[:-1], "features": rollout.features[:-1]}
        taken = {name: v.transpose(0, 1) for name, v in (rollout.columns | columns).items()}
        obs = Replayed(model.split_parts(taken["flat"]), taken)
        for frozen in (False, True):
            model.freeze_routing(frozen)
            replayed, losses = model.unroll(obs, rollout.state, taken["first"])
            torch.testing.assert_close(replayed, taken["means"], atol=1e-4, rtol=0)
            assert bool(losses) != frozen
        restarts += taken["first"][:, 1:].sum()
    assert restarts


@pytest.mark.slow
def test_it_learns_to_imitate_and_consistency_calms_the_router(cli):
    common = [*TAUGHT, "trainer.num_envs=32", "trainer.rollout_steps=8", "trainer.max_steps=7680"]
    common += ["trainer.dagger={steps: 7680, batches: 4, batch_segments: 32, teacher_steps: 99999}"]
    common += ["policy.router.smoothing=0", "env.disturbances.reference_noise.vary=false"]
    for run, weight in (("with", 1), ("without", 0)):
        loss = f"trainer.dagger.losses.consistency={weight}"
        assert cli("train", "humanoid", *common, loss, "--out", run)[0] == 0
    imitation = curve("with", "loss/imitation")
    assert imitation[-3:].mean() < 0.85 * imitation[:3].mean()
    calm, restless = (curve(run, "routing/switches_per_second")[-5:] for run in ("with", "without"))
    assert calm.mean() < restless.mean() / 2
    tags = events_of("with").Tags()
    assert {"routing/entropy", "routing/experts_in_use", "loss/jittered"} <= set(tags["scalars"])
    assert {"routing/timeline", "routing/expert_use"} <= set(tags["images"])


@pytest.mark.slow
def test_resuming_in_either_stage_equals_a_run_left_alone(cli):
    common = ["train", "humanoid", *TAUGHT, "trainer.dagger.steps=96", "env.episode_seconds=0.2"]
    assert cli(*common, "trainer.max_steps=192", "--out", "whole")[0] == 0
    assert cli(*common, "trainer.max_steps=48", "--out", "parts")[0] == 0
    assert cli(*common, "trainer.max_steps=144", "--out", "parts", "--resume")[0] == 0
    halfway = weights_of("parts")
    run_simgym(*common, "trainer.max_steps=192", "--out", "parts", "--resume")
    assert_same(weights_of("whole"), weights_of("parts"))
    assert_same(*(Checkpoint.find(Path(run)).trainer_state() for run in ("whole", "parts")))
    moved = {name for name, value in weights_of("parts").items() if not halfway[name].equal(value)}
    assert "head.weight" in moved
    assert not any(name.startswith("router") for name in moved)


@pytest.mark.slow
def test_a_teacher_with_a_state_resumes_exactly(cli):
    common = ["train", "humanoid", *TINY, "trainer.teacher=humanoid", "env.action_scale=1"]
    assert cli(*common, "trainer.max_steps=48", "--out", "whole")[0] == 0
    assert cli(*common, "trainer.max_steps=24", "--out", "parts")[0] == 0
    assert cli(*common, "trainer.max_steps=48", "--out", "parts", "--resume")[0] == 0
    assert_same(weights_of("whole"), weights_of("parts"))


def test_the_state_of_the_first_release_is_taken_over_whole():
    run = unpack("router")
    experiment, checkpoint = load_experiment(str(run / "config.yaml")), Checkpoint.find(run)
    with prepare(experiment, RunFolder(run), "cpu", 0, checkpoint) as training:
        old, new = checkpoint.trainer_state()["trainer"], training.trainer.get_state()
    ppo, refiner = new["ppo"], old["refiner"]
    names = ("critic", "critic_optimiser", "policy_optimiser", "sparse_optimiser")
    assert_same(refiner["parts"], [ppo[name] for name in names])
    assert_same([refiner["steps"], refiner["log_std"]], [new["ppo_steps"], ppo["log_std"]])
    assert_same(old["student"], ppo["actor_state"])
    old["distiller"]["extras"] = list(old["distiller"]["extras"].values())
    new["distiller"]["extras"] = list(new["distiller"]["extras"].values())
    assert_same(old["distiller"], new["distiller"])


@pytest.mark.slow
def test_a_run_of_the_first_release_goes_on_with_dagger(cli):
    config = unpack("router") / "config.yaml"
    config.write_text(config.read_text().replace("    steps: 16\n", "    steps: 64\n"))
    before = Checkpoint.find(config.parent).trainer_state()["trainer"]["distiller"]["dataset"]
    code, printed = cli("train", config, "--resume", "trainer.max_steps=40")
    assert code == 0, printed
    after = Checkpoint.find(config.parent).trainer_state()["trainer"]["distiller"]["dataset"]
    assert (after["added"], after["columns"].keys()) == (
        before["added"] + 2,
        before["columns"].keys(),
    )
    assert_same(after["columns"]["inputs"][2:], before["columns"]["inputs"][2:])


@pytest.mark.slow
def test_one_command_trains_the_teacher_and_then_the_student(cli):
    small = "trainer.teacher_recipe.overrides=[env.variations=0, trainer.num_envs=2]"
    common = ["train", "humanoid", *TINY, small, "--out", "run"]
    assert cli(*common, "trainer.max_steps=24")[0] == 0
    teacher = Checkpoint.find(Path("run/teacher")).description
    assert (teacher.steps, teacher.experiment.env.settings["motions"]) == (96, ["walk"])
    before = files_in("run/teacher")
    assert cli(*common, "trainer.max_steps=48", "--resume")[0] == 0
    assert files_in("run/teacher") == before
    assert json.loads(Path("run/eval.json").read_text())["steps"] == 48

    reused = [*TINY, "trainer.teacher=run/teacher", "trainer.max_steps=24", "policy.experts=0"]
    assert cli("train", "humanoid", *reused, "--out", "dense")[0] == 0
    assert not Path("dense/teacher").exists()


@pytest.mark.slow
def test_a_teachers_own_files_are_found_from_any_folder():
    Path("mine.yaml").touch()
    given = ["trainer.teacher_recipe.experiment=mine.yaml", "trainer.teacher=run"]
    settings = load_experiment("humanoid", given).trainer.settings
    paths = settings["teacher_recipe"]["experiment"], settings["teacher"]
    assert paths == (str(Path.cwd() / "mine.yaml"), str(Path.cwd() / "run"))


def test_fine_tuning_has_its_own_settings_which_overrides_still_change():
    tuned = load_experiment("humanoid", ["trainer.init_from=humanoid", "env.variations=5"])
    assert (tuned.env.settings["variations"], tuned.env.settings["disturbances"]) == (5, {})
    assert load_experiment("humanoid").env.settings["disturbances"]
    Path("odd.yaml").write_text("env: {id: Pendulum-v1}\nfine_tuning: {max_steps: 3}")
    with pytest.raises(UserError, match=r"odd\.yaml: fine_tuning holds"):
        load_experiment("odd.yaml")


@pytest.mark.slow
def test_a_trained_policy_goes_straight_to_ppo(cli):
    small = [word for word in TINY if not word.startswith("policy")]
    start = ["trainer.init_from=humanoid", "trainer.max_steps=72"]
    assert cli("train", "humanoid", *small, *start, "--out", "run")[0] == 0
    assert not Path("run/teacher").exists()
    assert len(curve("run", "ppo/kl")) == 2
    shift = weights_of("run")["head.weight"] - load_policy("humanoid").policy.head.weight
    assert 0 < shift.abs().max() < 0.01


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["humanoid", *TINY, "trainer.teacher=nowhere"], "trainer.teacher: There is no policy"),
        (["humanoid", *TAUGHT, "env.action_scale=0.3"], "action_scale=0.5"),
        (["humanoid", *TINY, "trainer.teacher_recipe=null"], "give a teacher"),
        (["humanoid", *TINY, "trainer.teacher_recipe.experiment=nope"], "teacher_recipe"),
        (["humanoid", *TAUGHT, "env.future_frames=[1, 2]"], "env.future_frames"),
        (["humanoid-quick", "trainer.init_from=humanoid"], "is a moe policy"),
        (["humanoid-quick", "trainer.name=router", "trainer.teacher=humanoid"], "the moe policy"),
        (["humanoid", "trainer.dagger.losses.adjacant=1"], "adjacent"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(cli, arguments, cause):
    code, printed = cli("train", *arguments, "--out", "run")
    assert (code, cause in printed, Path("run").exists()) == (2, True, False), printed
