import hashlib
from random import Random

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError
from simgym.envs.arm import reasoning
from simgym.envs.arm.episodes import Conveying, Picking, Sorting
from simgym.envs.arm.language import VOCABULARY, decode, encode
from simgym.envs.arm.language.meaning import assign
from simgym.envs.arm.language.reading import read
from simgym.envs.arm.objects import UNSEEN_PAIRS, Item
from simgym.envs.arm.settings import ArmSettings
from tests.envs.arm.helpers import PICK, SORT, finish, make
from tests.helpers import assert_same

recipes = st.sampled_from([Picking, Sorting, Conveying])
SCENE = [
    Item("red", "cube", 0.017, 0.6, -0.2),
    Item("red", "cube", 0.026, 0.6, 0.2),
    Item("green", "cylinder", 0.02, 0.6, 0.0),
    Item("blue", "ball", 0.02, 0.5, 0.0),
]


def goals(text, single=False):
    return {slot: rule.bin for slot, rule in assign(read(text), SCENE, single).items()}


@given(
    recipes,
    st.sampled_from(["normal", "hard"]),
    st.sampled_from(["train", "unseen"]),
    st.integers(0, 10**6),
)
def test_every_instruction_reads_back_as_it_was_meant(kind, difficulty, split, seed):
    recipe, random = kind(ArmSettings(difficulty=difficulty, split=split)), Random(seed)
    for _ in range(10):
        layout, order = recipe.draw(random)
        found = assign(read(order.text), layout.items, recipe.single)
        assert {slot: rule.bin for slot, rule in found.items()} == {
            slot: rule.bin for slot, rule in order.assigned.items()
        }
        assert len(found) == (1 if recipe.single else len(layout.items))
        assert decode(encode(order.text)) == order.text.replace(",", "")


@pytest.mark.parametrize("kind", [Picking, Sorting, Conveying])
def test_the_unseen_split_has_new_wordings_and_pairs_but_no_new_word(kind):
    def sample(split, count):
        recipe = kind(ArmSettings(split=split))
        drawn = [recipe.draw(Random(seed)) for seed in range(count)]
        pairs = [{(item.colour, item.shape) for item in layout.items} for layout, _ in drawn]
        return {order.text.replace(",", "") for _, order in drawn}, pairs

    (texts, pairs), (new_texts, new_pairs) = sample("train", 600), sample("unseen", 100)
    assert all(scene.isdisjoint(UNSEEN_PAIRS) for scene in pairs)
    assert not any(scene.isdisjoint(UNSEEN_PAIRS) for scene in new_pairs)
    assert set(kind.wordings["train"]).isdisjoint(kind.wordings["unseen"])
    assert texts.isdisjoint(new_texts)
    assert set(" ".join(new_texts).split()) <= set(" ".join(texts).split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Put the BLUE ball in the white bin.", {3: "white"}),
        ("\ufeff put\u00a0the  blue-ball,\tin the \u201cwhite\u201d bin!\r\n", {3: "white"}),
        ("the larger cube goes into the black tray", {1: "black"}),
        ("move the one left of the green cylinder to brown", {0: "brown"}),
        ("the thing behind the can to the white bin", {3: "white"}),
        ("everything that isn\u2019t red in black", {2: "black", 3: "black"}),
        ("in white put the cans and balls", {2: "white", 3: "white"}),
        ("the rest to brown; red to white", {0: "white", 1: "white", 2: "brown", 3: "brown"}),
    ],
)
def test_people_are_understood(text, expected):
    assert goals(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("put the gren can in the white bin", "Unknown word 'gren'.*'green'"),
        ("put the yellow ball in the white bin", "no yellow ball in the scene. It holds: red cube"),
        ("put the red cube in the white bin", "fits 2 objects"),
        ("put the ball in the red bin", "no red bin"),
        ("take the ball from the white bin", "not from them"),
        ("pick up the ball", "names no bin"),
        ("the ball to white and the can to black", "moves one object"),
        (" ... ", "empty"),
        ("the " * 33, "33 words"),
        ("a" * 10**6, "over the limit"),
        (7, "must be text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(UserError, match=message):
        goals(text, single=True)


@given(st.lists(st.sampled_from(VOCABULARY[1:]), max_size=12).map(" ".join) | st.text())
def test_any_text_is_understood_or_refused(text):
    try:
        found = goals(text + " to the white bin")
    except UserError:
        return
    assert found


def test_token_ids_stay_as_checkpoints_and_datasets_hold_them():
    def digest(words):
        return hashlib.sha256(" ".join(words).encode()).hexdigest()[:8]

    assert (digest(VOCABULARY[:109]), digest(reasoning.VOCABULARY[:53])) == ("c24f8490", "98b11ec2")


def test_on_one_scene_a_swapped_instruction_swaps_the_outcome():
    env = make(count=1)
    items, start = env.objects[0], env.qpos.copy()
    for slot, name, index in ((0, "white", 0), (1, "black", 1)):
        text = f"Put the {items[slot]} in the {name} bin."
        obs, info = env.reset(seed=0, options={"instruction": text})
        assert_same(env.qpos, start)
        assert_same(obs, env.reset(seed=0, options={"instruction": text[:-1].upper()})[0])
        assert info["instruction"][0] == text
        assert finish(env)["is_success"][0]
        assert env.assess().over[0, :2].tolist() == [index if s == slot else -1 for s in (0, 1)]


def test_a_refused_instruction_leaves_the_episode_as_it_was():
    env = gym.make(PICK, obs="state").unwrapped
    _, info = env.reset(seed=0)
    before = env.qpos.copy()
    with pytest.raises(UserError, match="no yellow cylinder in the scene"):
        env.reset(options={"instruction": "put the yellow can in the white bin"})
    assert env.instruction == info["instruction"]
    np.testing.assert_array_equal(env.qpos, before)


def test_the_setting_gives_every_episode_a_scene_that_fits():
    env = make(SORT, 6, instruction="purple cubes to white, the rest to brown")
    assert all("purple cube" in map(str, items) for items in env.objects)
    assert finish(env)["is_success"].all()
