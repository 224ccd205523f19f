"""What the shipped policy `arm` does."""

import json
from pathlib import Path

import numpy as np
import pytest

from simgym import load_policy
from simgym.envs.arm.benchmarks.orders import TypedOrder, score_orders
from simgym.envs.arm.model.objects import BIN_NAMES
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.playback import video_frames
from simgym.latency import Latency
from simgym.policies.thinkact.control import EVENTS
from tests.envs.arm.helpers import CONVEYOR, PICK, SORT, every_task
from tests.helpers import run_python
from tests.thinkers import TEXT, play, seeing

OFF = {"enabled": False}


def events_of(decisions, row=0):
    return [EVENTS[one["event"][row]] for one in decisions if one["event"][row]]


@pytest.mark.slow
@every_task
def test_it_succeeds_and_seldom_thinks(task):
    info, decisions = play(load_policy("arm"), *seeing(task, 12))
    assert info["is_success"].sum() >= 11
    assert len(events_of(decisions)) < info["metrics"]["seconds"][0] / 0.4 / 2


@pytest.mark.slow
def test_full_reasoning_thinks_for_every_chunk_of_as_many_actions():
    info, decisions = play(load_policy("arm", mode="full_reasoning"), *seeing(count=1))
    assert info["is_success"][0]
    assert events_of(decisions) == ["every chunk"] * -(
        -round(info["metrics"]["seconds"][0] * 10) // 4
    )


@pytest.mark.slow
def test_a_swapped_instruction_swaps_the_outcome_and_its_spelling_changes_nothing():
    policy, (env, _) = load_policy("arm"), seeing(count=6)
    ends = []
    for slot, place, spell in ((0, "white", str), (1, "black", str), (1, "black", str.upper)):
        env.reset(seed=0)
        texts = [spell(f"put the {items[slot]} in the {place} bin.") for items in env.objects]
        obs, _ = env.reset(seed=0, options={"instruction": texts})
        assert play(policy, env, obs)[0]["is_success"].all()
        assert (env.assess().over[:, 1 - slot] == -1).all()
        ends.append(env.qpos.copy())
    np.testing.assert_array_equal(ends[1], ends[2])


@pytest.mark.slow
def test_it_fails_with_blank_images_or_with_the_plan_for_another_scene():
    policy = load_policy("arm")
    blank = {name: np.zeros((8, 96, 96, 3), np.uint8) for name in ("image", "wrist_image")}
    info, _ = play(policy, *seeing(count=8, episode_seconds=4), lambda obs: obs | blank)
    assert not info["is_success"].any()

    run = policy.policy.thinker._run

    def misplan(stage, *inputs):
        outputs = run(stage, *inputs)
        if stage == "plan":
            outputs[0][:, 1:15:3] *= -1
        return outputs

    policy.policy.thinker._run = misplan
    assert play(policy, *seeing(count=8, episode_seconds=4))[0]["is_success"].sum() <= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "policy", "event", "least"),
    [
        ({"disturbances": {"instruction_switch": 1}}, {}, "new instruction", 2),
        ({"disturbances": {"object_moved": 1}}, {}, "changed scene", 1),
        ({"task": SORT}, {}, "finished subgoal", 3),
        ({}, {"event_triggers": {"max_age_seconds": 0.4}}, "old plan", 1),
    ],
)
def test_each_event_makes_it_think(settings, policy, event, least):
    info, decisions = play(load_policy("arm", **policy), *seeing(count=5, **settings))
    assert np.median([events_of(decisions, row).count(event) for row in range(5)]) >= least
    assert info["is_success"].sum() >= 3


@pytest.mark.slow
def test_speculation_changes_neither_the_reasoning_nor_the_actions():
    (_, obs), results = seeing(SORT, 4), []
    drafts = [{"draft_model_size": size, "draft_tokens": 3} for size in ("tiny", "small", "medium")]
    for speculation in (OFF, *drafts):
        policy = load_policy("arm", **TEXT, speculative_decoding=speculation).policy
        chunks, counts = policy.decide(obs, np.zeros(4)), policy.counts()
        results.append((chunks, [policy.verbalise(row) for row in range(4)]))
        assert (counts["accepted_tokens"] > counts["drafted_tokens"] / 2) == (speculation != OFF)
        np.testing.assert_allclose(chunks, results[0][0], atol=1e-4)
        assert results[-1][1] == results[0][1]


def test_the_small_draft_is_five_to_seven_times_smaller():
    writer = load_policy("arm").policy.orders.writer
    main, draft = (
        sum(w.numel() for w in m.parameters()) for m in (writer.decoder, writer.drafts.small)
    )
    assert 5 <= main / draft <= 7


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, TEXT])
def test_its_reasoning_names_the_object_that_it_sends(settings):
    (env, obs), policy = seeing(count=8), load_policy("arm", **settings)
    policy.act(obs)
    for row, (items, goals) in enumerate(zip(env.objects, env.object_goal, strict=True)):
        legend, steps = policy.policy.verbalise(row).rstrip(".").split(". ")
        place, letter = steps.split()[-2:]
        assert place == BIN_NAMES[goals.max()]
        assert f"{letter}: {items[goals.argmax()]}" in legend


@pytest.mark.slow
def test_it_reasons_through_unseen_puzzles_and_cannot_without_its_latents():
    env, obs = seeing(count=12, difficulty="reasoning", split="unseen", episode_seconds=4)
    assert play(load_policy("arm"), env, obs)[0]["is_success"].sum() >= 10
    info, _ = play(load_policy("arm", zero_latents=True), env, env.reset(seed=0)[0])
    assert not info["is_success"].any()


@pytest.mark.slow
def test_it_carries_out_typed_orders():
    goal = "put the red cube in the white bin"
    texts = ["red block -> white tray pls", "could you pop that crimsn cube into the white bin?"]
    orders = [TypedOrder("en", "pick", "carried", goal, text) for text in texts]
    orders += [TypedOrder("en", "pick", "declined", goal, "put the banana in the white bin")]
    scores = score_orders(load_policy("arm"), orders)
    assert (scores["en_success_rate"], scores["impossible_in_a_bin_rate"]) == (1, 0)


@pytest.mark.slow
def test_it_says_why_it_declines_and_stays_still():
    env, _ = seeing(SORT, 4, goal="the cubes to white and the red ball to black", episode_seconds=1)
    replies = {
        "what time is it?": "cannot tell",
        "put the red cube or the blue cube in the white bin": "cannot tell",
        "put the object that is not a cylinder in the white bin": "Several",
        "put the red ball left of the red ball in the black bin": "no such object",
    }
    obs, _ = env.reset(seed=3, options={"instruction": list(replies)})
    policy, before = load_policy("arm"), env.tool_pos
    play(policy, env, obs)
    np.testing.assert_allclose(env.tool_pos, before, atol=1e-3)
    for row, reply in enumerate(replies.values()):
        assert reply in policy.policy.verbalise(row)
        assert reply in policy.policy.overlay(row)["notes"][0]


def test_it_takes_its_order_as_text_or_as_tokens_too():
    (env, obs), policy = seeing(count=1), load_policy("arm")
    wanted, unread = (
        policy.act(obs),
        {name: part[0] for name, part in obs.items() if name != "text"},
    )
    for other in (unread, unread | {"text": 0 * obs["text"][0], "instruction": env.instruction[0]}):
        policy.reset()
        np.testing.assert_array_equal(policy.act(other), wanted[0])


@pytest.mark.slow
def test_it_catches_objects_though_its_answers_are_late():
    evaluator = Evaluator(CONVEYOR, {}, 16, Latency(ms=200))
    result = evaluator.score(lambda _: load_policy("arm"), 0)
    assert result["success_rate"] > 0.8
    assert result["longest_stall_ms"] == pytest.approx(200)


@pytest.mark.slow
def test_its_export_acts_as_it_does_and_needs_no_torch(cli):
    assert cli("export", "arm", "--out", "arm.onnx")[0] == 0
    (env, obs), policy, exported = seeing(SORT), load_policy("arm"), load_policy("arm.onnx")
    for _ in range(40):
        actions = policy.act(obs)
        np.testing.assert_allclose(exported.act(obs), actions, atol=2e-3)
        obs = env.step(actions)[0]
    assert exported.policy.verbalise(2) == policy.policy.verbalise(2)
    script = "import simgym, sys; simgym.load_policy('arm.onnx'); print('torch' in sys.modules)"
    assert run_python("-c", script).strip() == "False"
    assert cli("eval", "arm.onnx", "--episodes", 4, "--json", "scores.json")[0] == 0
    result = json.loads(Path("scores.json").read_text())
    assert (result["env"], result["success_rate"]) == (PICK, 1)
    assert 0 < result["per_decision"]["thoughts"] < 0.5


@pytest.mark.slow
def test_a_video_shows_the_waypoints_and_when_it_thought():
    env, _ = seeing(count=1)
    frames, _ = video_frames(env, load_policy("arm"), 0, seconds=0.9, size=(480, 270), fps=10)
    frames = np.array(list(frames))
    route, note = ((frames == rgb).all(3).sum((1, 2)) for rgb in ((255, 64, 190), (42, 104, 210)))
    assert (route[1:] > 30).all()
    assert (note > 200).tolist() == [False, *[True] * 4, *[False] * 4]


@pytest.mark.slow
def test_a_video_shows_when_the_cache_answered():
    env, _ = seeing(count=1, layout="repeated")
    policy, noted = load_policy("arm", motion_cache={"enabled": True}), []
    for _ in range(2):
        *_, frame = video_frames(env, policy, 0, seconds=0.7, size=(480, 270), fps=10)[0]
        noted.append(bool((frame == (42, 104, 210)).all(2).sum() > 200))
    assert noted == [False, True]
    assert policy.policy.overlay(0)["notes"] == ["cache hit"]
