import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym.latency import Latency
from simgym.policies.base import ChunkedPolicy
from simgym.policies.joining import join
from simgym.policies.runner import Runner

seeds = st.integers(0, 2**32)


@given(seeds, st.integers(1, 8), st.integers(1, 4))
def test_a_late_chunk_still_ends_where_it_was_to(seed, steps, blend_steps):
    random = np.random.default_rng(seed)
    chunk, taken = random.uniform(-0.5, 0.5, (16, 3)), random.uniform(-0.5, 0.5, (steps, 3))
    rest = join(taken, chunk, 2, blend_steps)
    assert np.abs(rest).max() <= 1
    np.testing.assert_allclose((taken.sum(0) + rest.sum(0))[:2], chunk.sum(0)[:2], atol=1e-9)
    np.testing.assert_array_equal(rest[:, 2], chunk[-len(rest) :, 2])


@given(seeds, st.integers(1, 15))
def test_a_chunk_that_foresaw_what_was_taken_just_goes_on(seed, steps):
    chunk = np.random.default_rng(seed).uniform(-1, 1, (16, 3))
    np.testing.assert_allclose(join(chunk[:steps], chunk, 2, 2), chunk[steps:], atol=1e-9)


def test_the_gap_is_spread_and_a_grasp_is_not_skipped():
    steady = np.tile([0.4, -1], (8, 1))
    assert join(np.array([[0.7, -1]]), steady, 1, 3)[:4, 0] == pytest.approx([0.3, 0.3, 0.3, 0.4])
    grasp = np.array([[0, 1], [0, 1], [1, 1], [1, 1]], float)
    np.testing.assert_array_equal(join(np.array([[0.0, -1]] * 2), grasp, 1, 2), grasp)


class Stamping(ChunkedPolicy):
    """Each action is the step of its decision, and its place in the chunk."""

    execute = 3

    def decide_for(self, asking, obs, time):
        self.asking = asking
        return np.stack(np.broadcast_arrays(10 * time[:, None], np.arange(8)), 2).round()


def stamped(**latency):
    space = gym.spaces.Box(-99, 99, (2,))
    runner = Runner(Stamping(), space, space, 0.1)
    runner.set_latency(Latency(**latency), hold=lambda: np.array([-1, -1]))
    return runner


def play(steps, **latency):
    runner = stamped(**latency)
    return [tuple(runner.act(np.zeros(2)).astype(int).tolist()) for _ in range(steps)]


def test_a_chunked_policy_decides_before_its_chunk_ends_and_the_rest_bridges_the_wait():
    assert play(5) == [(0, 0), (0, 1), (0, 2), (3, 0), (3, 1)]
    assert play(11, ms=200)[2:] == [*[(0, n) for n in range(5)], (5, 2), (5, 3), (5, 4), (8, 2)]
    assert play(23, ms=1000)[10:] == [*[(0, n) for n in range(8)], *[(-1, -1)] * 5]


def test_one_slow_first_call_leaves_the_rhythm_as_it_was():
    actions = play(30, trace=(1500, *[0] * 20))
    assert [place for _, place in actions[15:]] == [0, 1, 2] * 5


def test_only_rows_that_will_use_their_answers_are_asked():
    runner, obs = stamped(), np.zeros((3, 2))
    runner.act(obs)
    runner.reset([False, True, False])
    runner.act(obs)
    assert runner.policy.asking.tolist() == [False, True, False]
    runner.retire(np.array([True, False, False]))
    for _ in range(2):
        runner.act(obs)
    assert runner.policy.asking.tolist() == [False, False, True]


def test_a_chunk_that_comes_inside_a_step_is_told_which_action_was_ending():
    joins = []

    class Numbering(ChunkedPolicy):
        execute = 2

        def decide_for(self, asking, obs, time):
            return np.tile(100 * time[0] + np.arange(4.0)[:, None], (1, 1, 2))

        def join_after(self, ending, share, taken, chunk):
            joins.append((ending[0], share, taken[:, 0].tolist()))
            return super().join_after(ending, share, taken, chunk)

    box = gym.spaces.Box(-np.inf, np.inf, (2,))
    for ms, expected in ((25, (1, 0.25, [])), (125, (1, 0.25, [2]))):
        runner = Runner(Numbering(), box, box, 0.1, "toys/Reach-v0")
        runner.set_latency(Latency(ms=ms))
        joins.clear()
        for _ in range(5):
            runner.act(np.zeros(2))
        assert joins[0] == expected
