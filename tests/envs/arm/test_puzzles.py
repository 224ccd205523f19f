"""The tier `difficulty=reasoning`, and orders as steps."""

from random import Random

import numpy as np
import pytest

from simgym import UserError
from simgym.envs.arm.language.meaning import HOLDING, Condition, Description, Rule, assign
from simgym.envs.arm.language.puzzles import UNSEEN_SKILLS, skills
from simgym.envs.arm.language.steps import describe_steps, steps_of, work_through
from simgym.envs.arm.model.objects import BIN_NAMES, Item
from simgym.policies.orders.notation import NO_SUCH, WHICH, Conclusion, Notation
from tests.envs.arm.helpers import CONVEYOR, ERASER, PICK, SORT, drop, finish, follow, make

ITEMS = [
    Item("red", "cube", 0.017, 0.5, -0.2),
    Item("red", "ball", 0.026, 0.5, -0.1),
    Item("blue", "cube", 0.026, 0.6, -0.09),
    Item("green", "ball", 0.017, 0.6, 0.15),
    Item("blue", "ball", 0.017, 0.3, 0.0, inside="brown"),
]
BALLS, CUBES, RED = Description(shape="ball"), Description(shape="cube"), Description("red")
LARGE_BALL = BALLS._replace(size="larger")


def drawn(task, count, **settings):
    sampler, random = make(task, 1, **settings).sampler, Random(0)
    scenes = (sampler.layout(random).items for _ in range(count))
    return [(items, rules) for items in scenes if (rules := sampler.rules(items, random))]


def branches(when):
    return [Rule(CUBES, "white", when=when), Rule(BALLS, "black", when=when, otherwise=True)]


@pytest.mark.parametrize(
    ("rules", "wanted"),
    [
        ([Rule(Description(side="left", anchor=LARGE_BALL), HOLDING)], {0: "brown"}),
        ([Rule(Description(side="farthest", anchor=LARGE_BALL), "white")], {3: "white"}),
        ([Rule(Description(end="right", number=2), "white")], {2: "white"}),
        (branches(Condition(Description("blue", "ball"))), {1: "black", 3: "black"}),
        (branches(Condition(RED, 2)), {0: "white", 2: "white"}),
        (branches(Condition(BALLS, than=CUBES)), {1: "black", 3: "black"}),
    ],
)
def test_what_an_order_means(rules, wanted):
    assert {slot: rule.bin for slot, rule in assign(rules, ITEMS, False).items()} == wanted


@pytest.mark.parametrize("task", [PICK, SORT])
@pytest.mark.parametrize(
    "settings",
    [
        {"difficulty": "hard"},
        {"difficulty": "reasoning"},
        {"difficulty": "reasoning", "split": "unseen"},
    ],
    ids=str,
)
def test_the_steps_and_their_text_both_come_to_what_the_rules_mean(task, settings):
    notation = Notation(describe_steps())
    for items, rules in drawn(task, 60, **settings):
        wanted = {
            s: (rule.bin, rule.turn) for s, rule in assign(rules, items, task == PICK).items()
        }
        facts = work_through(steps := steps_of(rules), items)
        text = notation.spell([notation.ids[step] for step in steps], facts)
        for goals, turns, reply in (Conclusion.of(facts[-1]), notation.conclude(text, len(items))):
            found = {s: (BIN_NAMES[goals[s] - 1], turns[s]) for s in np.flatnonzero(goals)}
            assert (found, reply) == (wanted, 0)


@pytest.mark.parametrize(("objects", "reply"), [(RED, WHICH), (Description("purple"), NO_SUCH)])
def test_steps_notice_that_not_just_one_object_fits(objects, reply):
    steps = steps_of([Rule(CUBES, "black"), Rule(objects, "white", one=True)])
    assert Conclusion.of(work_through(steps, ITEMS)[-1]).reply == reply


def test_unseen_has_just_the_pairs_of_skills_that_train_has_not():
    train, unseen = (
        [skills(rules) for _, rules in drawn(SORT, 250, difficulty="reasoning", split=split)]
        for split in ("train", "unseen")
    )
    assert min(map(len, train)) == 2
    assert not any(pair <= needed for pair in UNSEEN_SKILLS for needed in train)
    assert all(any(pair <= needed for pair in UNSEEN_SKILLS) for needed in unseen)
    assert set().union(*train) == set().union(*unseen) == set().union(*UNSEEN_SKILLS)


@pytest.mark.parametrize("task", [PICK, SORT])
def test_the_expert_solves_them_also_where_a_bin_holds_something(task):
    env = make(task, 12, difficulty="reasoning", split="unseen")
    assert 0 < env.scene.home.any(1).sum() < 12
    assert finish(env)["is_success"].all()


def test_an_object_that_goes_before_its_turn_fails():
    env = make(SORT, 1)
    env.scene.turn[0, 1] = 1
    drop(env, 1, *env.bin_pos[0, env.object_goal[0, 1], :2])
    assert follow(env, 4)[-1][4]["failure"][0] == "wrong_turn"


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        (CONVEYOR, {}, "not for Conveyor"),
        (PICK, {"objects": {"eraser": ERASER}}, "built-in objects"),
    ],
)
def test_where_there_is_no_such_tier_it_is_refused(task, settings, message):
    with pytest.raises(UserError, match=message):
        make(task, difficulty="reasoning", **settings)
