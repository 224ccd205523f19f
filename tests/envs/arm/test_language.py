import hashlib
from random import Random

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError
from simgym.envs.arm.language import VOCABULARY, decode, encode
from simgym.envs.arm.language.meaning import assign
from simgym.envs.arm.language.reading import read
from simgym.envs.arm.language.words import REASONING_VOCABULARY
from simgym.envs.arm.model.design import builtin_design
from simgym.envs.arm.model.objects import UNSEEN_PAIRS, Item
from simgym.envs.arm.settings import ArmSettings
from simgym.envs.arm.sim.episodes import ConveyorSampler, PickSampler, SortSampler
from tests.envs.arm.helpers import PICK, SORT, finish, make
from tests.helpers import assert_same

samplers = st.sampled_from([PickSampler, SortSampler, ConveyorSampler])
SCENE = [
    Item("red", "cube", 0.017, 0.6, -0.2),
    Item("red", "cube", 0.026, 0.6, 0.2),
    Item("green", "cylinder", 0.02, 0.6, 0.0),
    Item("blue", "ball", 0.02, 0.5, 0.0),
]


def goals(text, single=False):
    return {slot: rule.bin for slot, rule in assign(read(text), SCENE, single).items()}


@given(
    samplers,
    st.sampled_from(["normal", "hard"]),
    st.sampled_from(["train", "unseen"]),
    st.integers(0, 10**6),
)
def test_every_instruction_reads_back_as_it_was_meant(kind, difficulty, split, seed):
    sampler, random = (
        kind(ArmSettings(difficulty=difficulty, split=split), builtin_design(kind.conveyor)),
        Random(seed),
    )
    for _ in range(10):
        layout, order = sampler.draw(random)
        found = assign(read(order.text), layout.items, sampler.single)
        assert {slot: rule.bin for slot, rule in found.items()} == {
            slot: rule.bin for slot, rule in order.assigned.items()
        }
        assert len(found) == (1 if sampler.single else len(layout.items))
        assert decode(encode(order.text)) == order.text.replace(",", "")


@pytest.mark.parametrize("kind", [PickSampler, SortSampler, ConveyorSampler])
def test_the_unseen_split_has_new_wordings_and_pairs_but_no_new_word(kind):
    def sample(split, count):
        sampler = kind(ArmSettings(split=split), builtin_design(kind.conveyor))
        drawn = [sampler.draw(Random(seed)) for seed in range(count)]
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
        ("the ball and the can go in the black bin", {2: "black", 3: "black"}),
        ("the green and blue ones should go on the white tray", {2: "white", 3: "white"}),
        ("pick the ball up off the table, then put it inside the brown one", {3: "brown"}),
        ("carry the ball over the obstacle to the white bin please", {3: "white"}),
        ("sort by colour: green to white, blue to black", {2: "white", 3: "black"}),
        ("white bin: the smallest of the cubes. black bin: balls", {0: "white", 3: "black"}),
        ("the big cube to white and the other cube to black", {1: "white", 0: "black"}),
        ("put all the cubes except the larger cube in white", {0: "white"}),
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
        (" ... ", "no words"),
        ("the " * 33, "33 words"),
        ("a" * 10**6, "over the limit"),
        (7, "must be text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(UserError, match=message):
        goals(text, single=True)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("can the balls go in the white bin", "question"),
        ("is the ball in the white bin?", "question"),
        ("which cube goes in the white bin", "question"),
        ("the balls can go in the white bin", "what is allowed"),
        ("the ball is in the white bin", "where objects are"),
        ("put the ball or the can in the white bin", "choice"),
        ("put the ball in the white or the black bin", "choice"),
        ("put the green/blue ball in the white bin", "Join objects with 'and'"),
        ("pick up the ball by the red cube and put it in the black bin", "place in 'by the red"),
        ("put the ball that is on the can in the black bin", "place in 'that is on the can'"),
        ("the ball past the obstacle goes in the black bin", "place in 'past the"),
        ("put the ball by the white bin", "not by them"),
        ("put the ball left of the white bin", "beside a bin"),
        ("put the ball on the white bin", "not on them"),
        ("take the ball in the white bin", "where the objects of"),
        ("pick up the ball and put the can in the white bin", "where the objects of"),
        ("the balls should not go in the white bin", "'should' has no meaning"),
        ("put the not red cubes in the white bin", "after its objects"),
        ("put the one that is a cube and red in the white bin", "only one"),
        ("pick up the ball and the can and put it in the white bin", "Say 'them'"),
        ("put the balls all in the white bin", "what 'all' has to do"),
        ("put the balls all and the can in the white bin", "fits every object"),
        ("put it in the white bin", "what 'it' stands for"),
        ("put the ball in the large white bin", "no large white"),
        ("put the ball in the white bin on the table", "what goes where"),
        ("put the ball in white, then the can in black", "order in time"),
        ("sort the cubes by colour into the white bin", "place in 'by colour'"),
        ("put a cube in the white bin", "fits 2 objects"),
        ("put one of the cubes in the white bin", "fits 2 objects"),
        ("put anything in the white bin", "Say which objects"),
        ("put the large cubes in the white bin", "picks one object"),
        ("put everything left of the ball in the white bin", "one nearest object"),
        ("put the larger cube left of the ball in the white bin", "go with a size"),
        ("put the one left of the other cube in the white bin", "followed by a colour"),
        ("put the one that is not red behind the can in white", "each exception or place"),
        ("put the cubes except the largest in the white bin", "in full"),
        ("put the red cubes and balls in the white bin", "about both"),
        ("the red cubes to white and the blue ones to black", "any object, or of a kind"),
        ("the larger cube to white and the smaller to black", "any object, or of a kind"),
    ],
)
def test_an_order_that_would_be_misread_is_refused_with_the_reason(text, reason):
    with pytest.raises(UserError, match=reason):
        goals(text)


@pytest.mark.slow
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

    assert (digest(VOCABULARY[:109]), digest(REASONING_VOCABULARY[:53])) == ("c24f8490", "98b11ec2")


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


@pytest.mark.slow
def test_the_setting_gives_every_episode_a_scene_that_fits():
    env = make(SORT, 6, instruction="purple cubes to white, the rest to brown")
    assert all("purple cube" in map(str, items) for items in env.objects)
    assert finish(env)["is_success"].all()
