"""Any text as the instruction, with a goal or without."""

import warnings
from random import Random

import gymnasium as gym
import numpy as np
import pytest

from simgym import UserError
from simgym.envs.arm.benchmarks.orders import TEST_SET, read_orders
from simgym.envs.arm.language.free.grammar import Meaning, PhraseBook
from simgym.envs.arm.language.free.writer import LANGUAGES, phrase_book, typed_order
from simgym.envs.arm.language.reading import read
from simgym.errors import SimgymWarning
from simgym.utils.text import text_of
from tests.envs.arm.helpers import PICK, drop, finish, follow, make
from tests.helpers import assert_same

GOAL, TEXT = "put the yellow can in the black bin", "Würdest du die gelbe Dose wegräumen? 黑"


def test_a_goal_shapes_the_scene_and_judges_while_the_policy_reads_the_text():
    env = make(count=3, obs="pixels", image_size=8, goal=GOAL, instruction=TEXT)
    obs, info = env.reset(seed=0)
    assert {text_of(row) for row in obs["text"]} == {*info["instruction"]} == {TEXT}
    assert not obs["instruction"].any()
    for items, goals in zip(env.objects, env.object_goal, strict=True):
        assert {str(items[slot]): goals[slot] for slot in np.flatnonzero(goals >= 0)} == {
            "yellow cylinder": 1
        }
    assert finish(env)["is_success"].all()


def test_the_goal_never_reaches_a_pixel_observation():
    env, seen, goals = gym.make(PICK, image_size=8).unwrapped, [], []
    env.reset(seed=0)
    for item in env.objects[:2]:
        for text in ({}, {"instruction": TEXT}):
            seen.append(env.reset(seed=0, options={"goal": f"{item} to white", **text})[0])
        goals.append(env.object_goal.tolist())
    assert_same(seen[:2], seen[2:])
    assert goals[0] != goals[1]


def test_text_with_no_goal_is_played_but_not_scored(cli):
    with pytest.warns(SimgymWarning, match="cannot succeed.*Unknown word 'tidy'"):
        env = make(count=1, instruction="tidy up", episode_seconds=1)
    drop(env, 0, *env.bin_pos[0, 0, :2])
    info = finish(env)
    assert (info["failure"][0], info["is_success"][0]) == ("timeout", False)
    code, printed = cli("eval", "expert", "--env", PICK, "env.obs=state", "env.instruction=tidy up")
    assert (code, "Give env.goal" in printed) == (2, True)


def test_no_disturbance_garbles_the_text():
    hostile = {"observation_noise": 1, "observation_delay": 1}
    env = make(
        count=2, obs="pixels", image_size=8, goal=GOAL, instruction=TEXT, disturbances=hostile
    )
    assert {text_of(row) for row in follow(env, 2)[-1][0]["text"]} == {TEXT}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instruction": "é" * 300, "goal": "everything to white"}, "512 bytes"),
        ({"instruction": " \n"}, "empty"),
        ({"instruction": 7}, "must be text"),
        ({"goal": "fetch it"}, "Unknown word 'fetch'"),
        ({"goal": ""}, "empty"),
    ],
)
def test_what_can_be_no_instruction_or_no_goal_is_refused(options, message):
    with warnings.catch_warnings(action="error"), pytest.raises(UserError, match=message):
        make(count=1).reset(options=options)


def test_a_phrase_book_says_all_of_a_meaning_or_fails():
    book = PhraseBook(
        "order:\n  9 take {thing@x n=1}\n  take (it|that)\n"
        "thing:\n  9 the one\n  [colour=red n=1] the \\(red\\) one\n  9 [colour~red] red\n"
    )
    red, blue = (Meaning(parts={"x": Meaning({"colour": name})}) for name in ("red", "blue"))
    assert {book.say("order", red, Random(seed)) for seed in range(9)} == {"take the (red) one"}
    with pytest.raises(ValueError, match="has no order"):
        book.say("order", blue, Random(0))


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_phrase_book_words_every_kind_of_rule(language):
    random, kinds = Random(0), ["plain", "impossible", *["puzzle"] * (language == "en")]
    drawn = [(kind, *typed_order(language, kind, random)) for kind in kinds * 100]
    assert all(bool(rules) == (kind != "impossible") for kind, _, rules in drawn)
    assert not [text for _, text, _ in drawn if not text or {*text} & {*"{}$"} > {"$"}]
    assert len({text for _, text, _ in drawn}) > 0.95 * len(drawn)
    assert {"order", "impossible"} <= phrase_book(language).symbols.keys()


def test_the_test_set_has_200_english_orders_with_goals_in_the_grammar():
    orders = read_orders(TEST_SET)
    assert sum(o.language == "en" and o.expected == "carried" for o in orders) == 200
    assert {order.language for order in orders} == {*LANGUAGES}
    assert all(read(goal) for goal in {order.goal for order in orders})
