import json
from pathlib import Path

import numpy as np
import pytest

from simgym import load_policy
from simgym.envs.driving.benchmarks import policy as policy_benchmarks
from simgym.envs.driving.generated.names import SHOWCASES
from simgym.envs.driving.open_loop import evaluate_open_loop
from simgym.envs.driving.rendering.overhead import SAMPLE_COLOUR
from simgym.errors import UserError
from simgym.evaluation.playback import video_frames
from simgym.policies.planner.answer import SECTIONS
from simgym.utils.arrays import take
from tests.envs.driving.helpers import make
from tests.helpers import run_python
from tests.planners import seeing, untrained


def driven(policy, scenes, count, change=lambda obs: obs):
    """The last info, and the plans and the expert's answers of env 0."""
    env, answers = make(scenes, count, **policy.env_kwargs), []
    obs, ended = env.reset(seed=3)[0], np.zeros(count, bool)
    policy.reset()
    while not ended.all():
        if not ended[0]:
            answers.append((policy.plan(take(obs, 0)), env.describe(0)))
        obs, _, terminated, truncated, info = env.step(policy.act(change(obs)))
        policy.retire(ended := terminated | truncated)
    return info, answers


def test_a_plan_is_a_plain_dict_whose_waypoints_are_the_action():
    env, obs = seeing()
    policy = untrained(env)
    plans, actions = policy.plan(obs), policy.act(obs)
    assert plans == json.loads(json.dumps(plans))
    assert policy.plan(take(obs, 2)) == plans[2]
    assert tuple(plans[0]) == SECTIONS
    scale = np.array(env.label_spec["trajectory"]["action_scale"])
    waypoints = np.array([plan["trajectory"] for plan in plans]).clip(-scale, scale)
    np.testing.assert_allclose(actions.reshape(6, 5, 2) * scale, waypoints, atol=1e-3)
    assert policy.plan(obs, decoder="regression")[0]["explanation"] == ""


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"decoder": "greedy"}, {}, "scaffold_speculative"),
        ({"rollouts": 0}, {}, "rollouts"),
        ({"rollout": 2}, {}, "rollouts"),
        ({"decoder": "regression", "rollouts": 2}, {}, "cannot sample"),
        ({}, {"ego": np.full(44, np.nan)}, "NaN"),
        ({}, {"image": np.zeros((48, 48, 3))}, "env_kwargs"),
        ({}, {"image": np.full((24, 72, 3), 0.5)}, "0 to 255"),
    ],
)
def test_mistakes_are_named(options, change, message):
    env, obs = seeing()
    with pytest.raises(UserError, match=message):
        untrained(env).plan(take(obs, 0) | change, **options)


def test_other_policies_have_no_plans():
    with pytest.raises(UserError, match="only actions"):
        load_policy("random", env=seeing()[0]).plan(seeing()[1])


@pytest.mark.parametrize("size", [(8, 8), (30, 19)])
def test_any_image_size_will_do(size):
    env, obs = seeing(2, size)
    assert np.isfinite(untrained(env).act(obs)).all()


@pytest.mark.slow
def test_the_shipped_policy_drives_by_its_cameras():
    policy = load_policy("drive")
    seen = driven(policy, "all", 40)[0]["is_success"].mean()
    blind = driven(policy, "all", 40, lambda obs: obs | {"image": 0 * obs["image"]})[0]
    assert seen > 0.8
    assert blind["is_success"].mean() < seen / 2


@pytest.mark.slow
@pytest.mark.parametrize("scene", SHOWCASES)
def test_it_drives_the_showcases_and_says_what_the_expert_says(scene):
    info, answers = driven(load_policy("drive"), scene, 4)
    assert info["is_success"].mean() >= 0.75
    for section, least in (("critical_objects", 0.93), ("future_meta_behavior", 0.6)):
        agreed = [a[section][key] == b[section][key] for a, b in answers for key in a[section]]
        assert np.mean(agreed) > least


@pytest.mark.slow
def test_its_plans_beat_constant_velocity():
    scores = evaluate_open_loop(load_policy("drive"), 20)
    assert scores["ade_5s"] < scores["constant_velocity_ade_5s"] / 3
    assert scores["f1_nearby_vehicle"] > 0.9


@pytest.mark.slow
def test_the_export_gives_the_same_plans_without_torch(cli):
    assert cli("export", "drive", "--out", "drive.onnx")[0] == 0
    obs, exported = seeing(6, (96, 48))[1], load_policy("drive.onnx")
    for decoder in ("scaffold_speculative", "autoregressive", "section_diffusion", "regression"):
        plans = (policy.plan(obs, decoder=decoder) for policy in (exported, load_policy("drive")))
        for own, other in zip(*plans, strict=True):
            np.testing.assert_allclose(own.pop("trajectory"), other.pop("trajectory"), atol=0.002)
            assert own == other
    run_python(
        "-c",
        "import simgym, sys; policy = simgym.load_policy('drive.onnx');"
        "policy.plan(policy.observation_space.sample(), rollouts=2);"
        "assert 'torch' not in sys.modules",
    )


@pytest.mark.slow
def test_a_late_plan_is_bridged(cli):
    arguments = ["env.scenes=following", "--episodes", 10, "--latency-ms", 500]
    assert cli("eval", "drive", *arguments, "--json", "out.json")[0] == 0
    result = json.loads(Path("out.json").read_text())
    assert result["success_rate"] >= 0.7
    assert result["longest_stall_ms"] == 500
    assert result["per_decision"]["passes"] < 76 / 6


@pytest.mark.slow
def test_a_video_shows_the_samples():
    counts = []
    for rollouts in (1, 8):
        policy = load_policy("drive", rollouts=rollouts, temperature=2.0)
        env = make("following", **policy.env_kwargs)
        *_, frame = video_frames(env, policy, 0, seconds=1.0, fps=2)[0]
        counts.append((frame == SAMPLE_COLOUR).all(2).sum())
    assert counts[1] > counts[0] + 50


@pytest.mark.slow
def test_the_benchmark_counts_passes_and_compares_answers(monkeypatch):
    monkeypatch.setattr(policy_benchmarks, "SCENES", 12)
    policy, variants = load_policy("drive"), policy_benchmarks.VARIANTS
    (slow, greedy), (fast, drafted) = (
        policy_benchmarks.score_answers(policy, variants[name])
        for name in ("autoregressive", "scaffold_speculative")
    )
    policy_benchmarks._scenes.cache_clear()
    assert (len(greedy), slow["tokens_per_pass"]) == (12, 1)
    assert drafted == greedy
    assert fast["tokens_per_pass"] > 6
