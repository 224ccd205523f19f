import json
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from simgym import load_policy
from simgym.runs.experiment_files import load_experiment
from tests.conftest import HUMANOID
from tests.helpers import files_in, run_python, toy_experiment

NO_GL = """
import sys
sys.modules.update(dict.fromkeys(["glfw", "OpenGL"]))
from simgym.cli import main
main(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.usefixtures("empty_cache")
def test_a_bvh_file_becomes_a_whole_run_with_no_display_or_gl(cli, walk_bvh):
    Path("марш 1.bvh").write_text(walk_bvh)
    small = ["trainer.num_envs=16", "trainer.max_steps=2048", "env.render_size=[96, 64]"]
    run_python(
        "-c", NO_GL, "train", "humanoid-quick", "env.motions=марш 1.bvh", *small, "--seed", 3
    )
    run = Path("runs/humanoid-quick")
    assert load_experiment(str(run / "config.yaml")).seed == 3
    assert {path.name for path in Path().iterdir()} == {"марш 1.bvh", "runs", "cache"}

    result = json.loads((run / "eval.json").read_text())
    assert (result["episodes"], result["settings"]["physics"]) == (20, "accurate")
    about, *frames = imageio_ffmpeg.read_frames(run / "video.mp4")
    assert about["size"] == (96, 64)
    assert frames[0] != frames[-1]

    events = EventAccumulator(str(run)).Reload()
    assert events.Scalars("time/steps")[-1].value == 2048
    wanted = {
        "reward/links",
        "eval/success_rate",
        "episode/local_error_mm",
        "time/steps_per_second",
    }
    assert wanted <= set(events.Tags()["scalars"])
    assert events.Images("eval/video")[0].encoded_image_string.startswith(b"GIF")
    assert (
        "марш 1.bvh".encode() in events.Tensors("config/text_summary")[0].tensor_proto.string_val[0]
    )

    assert cli("eval", run, "--seed", 3, "--json", "again.json")[0] == 0
    assert json.loads(Path("again.json").read_text())["cases"] == result["cases"]
    assert [cli("play", run, "env.motions=wave")[1].strip() for _ in range(2)] == [
        "Video: play.mp4",
        "Video: play-2.mp4",
    ]

    policy = load_policy(run)
    assert policy.env_kwargs.keys() == {"robot", "future_frames", "action_scale", "wrists"}
    env = gym.make(HUMANOID, **policy.env_kwargs)
    assert policy.act(env.reset(seed=0)[0]) in env.action_space
    code, output = cli("eval", run, "env.future_frames=[1, 2, 3, 4]")
    assert code == 2
    assert "observation 'reference' of shape" in output
    assert "trained with action_scale=0.5" in cli("eval", run, "env.action_scale=1")[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train humanoid-quik", "Did you mean 'humanoid-quick'"),
        ("train missing.yaml", "missing.yaml: there is no such"),
        ("train humanoid-quick env.motoins=walk", "Did you mean 'env.motions'"),
        (
            "train humanoid-quick env.rewards.feet.wieght=1",
            "Did you mean 'env.rewards.feet.weight'",
        ),
        ("train humanoid-quick trainer.max_step=5", "Did you mean 'trainer.max_steps'"),
        ("train humanoid-quick trainer.max_steps=many", "trainer.max_steps: Input should be"),
        ("train humanoid-quick motions=walk", "as in env.motions=walk"),
        ("train humanoid-quick walk.bvh", "has the form key=value"),
        ("train humanoid-quick env.motions=wlak", "Did you mean 'walk'"),
        ("train humanoid-quick env.motions=gone.bvh", "gone.bvh: no such file"),
        ("train humanoid-quick env.motions=", "env.motions"),
        ("train humanoid-quick env.physics=exact", "'accurate' or 'fast'"),
        ("train humanoid-quick env.robot=h1", "Valid: g1"),
        (
            "train humanoid-quick env.id=simgym/Humanoid-v0",
            "Did you mean 'simgym/HumanoidTrack-v0'",
        ),
        (
            "train humanoid-quick policy.inputs=vision",
            "Valid: error, privileged, proprio, reference",
        ),
        ("train humanoid-quick trainer.name=sac", "Valid: chunked, diffusion, ppo"),
        ("train humanoid-quick trainer.name=json:loads", "not a simgym trainer"),
        ("train humanoid-quick --device tpu", "Unknown device 'tpu'"),
        ("eval nothing", "no policy 'nothing'"),
        ("eval .", "no checkpoint here"),
        ("eval random", "--env"),
        ("eval no.such:policy --env Pendulum-v1", "Cannot import"),
        ("eval random --env CartPole-v1", "continuous actions"),
        (f"eval expert --env {HUMANOID}", "has no expert"),
        (f"eval random --env {HUMANOID} policy.size=3", "size"),
        (f"eval random --env {HUMANOID} --json .", "is a folder"),
        (f"play random --env {HUMANOID} --video clip.avi", ".mp4 or .gif"),
        (f"play random --env {HUMANOID} --viewer", "needs a display"),
        ("retarget . --out out", "holds no file of motion"),
        ("bench humanoid-steping", "Did you mean 'humanoid-stepping'"),
    ],
)
@pytest.mark.usefixtures("empty_cache")
def test_a_mistake_gets_exit_code_2_and_writes_nothing(cli, command, message):
    code, output = cli(*command.split())
    assert code == 2
    assert message in output
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_an_existing_run_is_never_overwritten(cli):
    experiment = toy_experiment()
    assert cli("train", experiment)[0] == 0
    before = files_in("runs/toy")
    code, output = cli("train", experiment, "--out", "runs/toy")
    assert code == 2
    assert "runs/toy already exists" in output
    assert "Run: runs/toy-2" in cli("train", experiment)[1]
    assert files_in("runs/toy") == before


def test_list_names_what_is_built_in(cli):
    code, output = cli("list")
    assert code == 0
    for name in ("humanoid-quick", HUMANOID, "side-step", "random", "ppo", "humanoid-stepping"):
        assert name in output


@pytest.mark.slow
def test_bench_writes_its_figures_with_the_machine(cli):
    assert cli("bench", "humanoid-retargeting", "--json", "bench.json")[0] == 0
    results = json.loads(Path("bench.json").read_text())
    assert results.keys() == {"machine", "humanoid-retargeting"}
    figures = results["humanoid-retargeting"]
    assert figures["output_frames_per_second"] == pytest.approx(
        50 * figures["times_real_time"], rel=0.01
    )
