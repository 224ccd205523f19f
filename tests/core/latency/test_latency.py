import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simgym
from simgym import UserError
from simgym.latency.delays import DecisionLog, Latency, read_trace
from simgym.latency.schedule import lateness_of
from tests.conftest import HUMANOID
from tests.toys import REACH

HOLD = (-1, -1)


def play(steps, horizon, **latency):
    """Each step's (step of the decision, place in its chunk), where a step is 100 ms."""
    policy = simgym.load_policy("tests.toys:Counter", env=REACH, horizon=horizon)
    policy.set_latency(Latency(**latency), hold=lambda: np.array([-0.1, -1]))
    policy.log = DecisionLog()
    obs, _ = gym.make(REACH).reset(seed=0)
    actions = [policy.act(obs) for _ in range(steps)]
    return [(round(10 * time), round(place)) for time, place in actions], policy


def test_no_delay_plays_whole_chunks():
    assert play(6, 3)[0] == play(6, 3, ms=40)[0] == [(0, 0), (0, 1), (0, 2), (3, 0), (3, 1), (3, 2)]


def test_actions_say_how_far_into_the_step_they_arrive():
    policy = simgym.load_policy("tests.toys:Counter", env=REACH, horizon=1)
    policy.set_latency(Latency(ms=130), hold=lambda: np.array([-0.1, -1]))
    policy.log = DecisionLog()
    obs, _ = gym.make(REACH).reset(seed=0)
    actions = [policy.act(obs) for _ in range(6)]
    # It is still at work as the next step begins, so it decides at every other one.
    assert [round(10 * action[0]) for action in actions] == [-1, 0, -1, 2, -1, 4]
    assert [lateness_of(action)[0] for action in actions] == pytest.approx([0] + [0.3] * 5)
    waiting = policy.log.waiting(0.1)
    assert (waiting["delay_ms"]["p50"], waiting["longest_stall_ms"]) == (130, 130)


@pytest.mark.parametrize(("env", "asked", "applied"), [("Pendulum-v1", 40, 50), (REACH, 40, 40)])
def test_the_reported_delay_is_the_applied_one(cli, env, asked, applied):
    options = ["--episodes", 1, "--latency-ms", asked, "--json", "out.json"]
    assert cli("eval", "random", "--env", env, *options)[0] == 0
    assert json.loads(Path("out.json").read_text())["delay_ms"]["max"] == applied


@pytest.mark.parametrize("episodes", [20, 65, 200])
def test_each_episode_has_its_own_place_in_a_trace(cli, episodes):
    """An episode has 12 steps, so about half of them meet only the quick half of the trace."""
    Path("trace.txt").write_text("0\n" * 100 + "900\n" * 100)
    options = ["--episodes", episodes, "--latency-trace", "trace.txt", "--json", "out.json"]
    assert cli("eval", "tests.toys:Homing", "--env", REACH, *options)[0] == 0
    assert json.loads(Path("out.json").read_text())["success_rate"] == pytest.approx(0.5, abs=0.1)


def test_a_policy_of_single_actions_keeps_up_at_one_step_and_holds_beyond_it():
    assert play(4, 1, ms=100)[0] == [HOLD, (0, 0), (1, 0), (2, 0)]
    actions, policy = play(7, 1, ms=300)
    assert actions == [HOLD, HOLD, HOLD, (0, 0), HOLD, HOLD, (3, 0)]
    waiting = policy.log.waiting(0.1)
    assert (waiting["longest_stall_ms"], waiting["stalled_share"]) == (300, 5 / 7)


def test_queued_actions_cover_the_wait_and_the_stale_ones_are_skipped():
    chunks = [(0, n) for n in range(6)] + [(6, n) for n in range(2, 6)] + [(10, 2)]
    assert play(13, 6, ms=200)[0] == [HOLD, HOLD, *chunks]


def test_a_delay_longer_than_the_chunk_holds_in_between():
    actions, _ = play(16, 4, ms=600)
    assert actions[6:] == [(0, 0), (0, 1), (0, 2), (0, 3), *[HOLD] * 4, (8, 2), (8, 3)]


def test_one_slow_first_call_does_not_poison_the_estimate():
    actions, _ = play(60, 8, trace=[2000] + [100] * 20)
    assert HOLD not in actions[20:]
    assert {place for _, place in actions[-21:]} == set(range(1, 8))


@pytest.mark.slow
@given(st.lists(st.integers(0, 9), min_size=1, max_size=8), st.integers(1, 6))
def test_no_action_is_taken_before_its_answer_arrives_or_out_of_order(trace, horizon):
    actions, policy = play(40, horizon, trace=[100 * steps for steps in trace])
    taken = [(step, action) for step, action in enumerate(actions) if action != HOLD]
    assert [action for _, action in taken] == sorted({action for _, action in taken})
    assert all(step >= decided + min(trace) for step, (decided, _) in taken)
    assert 1 <= len(taken) == 40 - policy.log.stalled_steps
    assert policy.log.longest_stall <= max(trace)


def test_an_answer_on_its_way_does_not_reach_the_next_episode():
    policy = simgym.load_policy("tests.toys:Homing", env=REACH, gain=1.0)
    policy.set_latency(Latency(ms=200))
    obs, _ = gym.make_vec(REACH, 2).reset(seed=0)
    policy.act(obs)
    policy.reset([True, False])
    policy.act(obs)
    np.testing.assert_array_equal(policy.act(obs), [[0, 0], obs["offset"][1]])


class Slow(simgym.Policy):
    """Takes 3 ms and then 1 ms of a clock that only it moves."""

    now = 0.0

    def __init__(self, observation_space, action_space):
        pass

    def decide(self, obs, time):
        for name, seconds in (("think", 0.003), ("act", 0.001)):
            with self.stage(name):
                Slow.now += seconds * len(time)
        return 3 * obs["offset"][:, None]


def test_eval_scales_the_measured_time_at_a_batch_of_one(cli, monkeypatch):
    monkeypatch.setattr(
        "simgym.latency.delays.time", type("Clock", (), {"perf_counter": lambda: Slow.now})
    )
    command = ["eval", f"{__name__}:Slow", "--env", REACH, "--episodes", 8, "--json", "out.json"]
    assert cli(*command)[0] == 0
    result = json.loads(Path("out.json").read_text())
    assert (result["success_rate"], result["longest_stall_ms"]) == (1, 0)
    code, output = cli(*command, "--latency-factor", 50, "--latency-ms", 100, "--overwrite")
    result = json.loads(Path("out.json").read_text())
    assert result["latency_ms"] == pytest.approx({"p50": 4, "p95": 4, "p99": 4, "max": 4})
    assert result["stages_ms"]["think"]["mean"] == pytest.approx(3)
    assert result["delay_ms"]["max"] == pytest.approx(300)
    assert result["longest_stall_ms"] == pytest.approx(300)
    assert result["success_rate"] < 0.5
    assert code == 0
    assert "in think" in output


def test_play_replays_a_trace(cli):
    Path("trace.txt").write_text("20\n60\n")
    small = ["env.render_size=[64,36]", "env.max_episode_steps=9"]
    code, output = cli("play", "random", "--env", HUMANOID, "--latency-trace", "trace.txt", *small)
    assert code == 0
    assert "max 60.00" in output
    assert "longest_stall_ms" in output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_trace_as_people_save_it(encoding):
    path = Path("trace.csv")
    path.write_bytes('latency_ms\r\n12.5,\r\n\r\n "7" # cached\r\n1e2 ms'.encode(encoding))
    assert read_trace(path) == (12.5, 7, 100)


@pytest.mark.parametrize(
    "text",
    [
        "latency_s\n0.04\n0.125",
        "Latency (µs)\n40000\n125000",
        "latencySec\n0.04\n0.125",
        "time,latency_ms\n0.5,40\n1.0,125",
        "Delay [s];time_ms;note\n0.04;500;cold\n0.125;1000",
        "\tlatency_ms\n0\t40\n1\t125",
        "0.04 s\n125ms",
        "The robot's log, in seconds\n\ntime;latency\n0,5;0,04\n1;0,125",
        "time,latency\nms,s\n500,0.04\n1000,0.125",
    ],
)
def test_a_trace_is_read_from_its_named_column_in_its_unit(text):
    Path("trace.csv").write_text(text, "utf-8")
    assert read_trace(Path("trace.csv")) == (40, 125)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("latency_steps\n2", "unit of the column"),
        ("time,value\n0,2", "which of the columns"),
        ("latency_a,latency_b\n0,2", "which of the columns"),
        ("latency_s\nn/a\n0.04", "line 2"),
        ("time;latency\n1;1,250", "line 2"),
        ("0.5,40\n1.0,125", "names its columns"),
    ],
)
def test_an_ambiguous_trace_says_why(text, cause):
    Path("trace.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_trace(Path("trace.csv"))


@pytest.mark.parametrize(
    "text", ["1\nfast", "1\n-2", "1\nnan", "1\n12,5", "1\n3 4", "1\n1e99", "1\n#N/A"]
)
def test_a_faulty_trace_names_its_line(text):
    Path("trace.txt").write_text(text)
    with pytest.raises(UserError, match=r"trace\.txt, line 2"):
        read_trace(Path("trace.txt"))


@pytest.mark.parametrize("flag", ["--latency-ms", "--latency-factor"])
@pytest.mark.parametrize("value", ["-1", "nan"])
def test_a_faulty_latency_names_its_flag(cli, flag, value):
    code, output = cli("eval", "random", "--env", REACH, flag, value)
    assert (code, flag in output) == (2, True)
