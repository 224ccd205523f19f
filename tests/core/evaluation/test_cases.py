from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from simgym.adapters.making import make_envs
from simgym.batched.cases import Case
from simgym.evaluation.cases import Cases, options_of
from tests.scored import ROOMS

MIXED = Cases([Case("road", {"scene": "road"}), Case("log", {"scene": "log"}, ("ego", "xyz"))], 40)


@given(st.integers(1, 2000))
def test_a_plan_has_the_episodes_asked_for_and_every_start(episodes):
    plan = MIXED.plan(0, episodes)
    counts = Counter((spec.case.name, spec.start) for spec in plan)
    assert (len(plan), len(counts)) == (max(episodes, 4), 4)
    assert len({spec.seed for spec in plan}) == len(plan)
    assert abs(counts["road", None] - episodes * 40 / 43) <= 3


def test_a_limit_cuts_the_usual_numbers_but_no_case():
    def library(size):
        return Cases([Case(str(number)) for number in range(size)], 20)

    assert [len(library(size).plan(0, most=256)) for size in (5, 30, 300)] == [100, 240, 300]


def test_cases_take_turns_before_their_starts_do():
    specs = [MIXED.spec(index, 0) for index in range(5)]
    assert [spec.options.get("ego") for spec in specs] == [None, ["x"], ["y"], ["z"], None]
    assert options_of(specs[:2]) == {"scene": ["road", "log"], "ego": [None, "x"]}
    assert {spec.seed for spec in specs} <= {spec.seed for spec in MIXED.plan(0)}


def test_no_episode_is_both_collected_and_scored():
    collected = {MIXED.spec(index, 0, "collecting").seed for index in range(500)}
    scored = {spec.seed for spec in MIXED.plan(0, 500)}
    assert 2**30 <= min(scored) <= max(scored) < min(collected) <= max(collected) < 2**31


def test_copies_count_once_and_namesakes_are_numbered_in_any_order():
    env = make_envs(ROOMS, 1, {})
    given = [Case("a", content="1"), Case("a", content="2"), Case("b", content="1")]
    for order in (given, given[::-1]):
        env.cases = order.copy
        cases = Cases.of(env)
        assert {case.name: case.content for case in cases.cases} == {"a": "1", "a-2": "2"}
        assert cases.copies == [("b", "a")]
