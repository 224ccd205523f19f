from functools import cache
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym import UserError
from simgym.envs.arm.language import VOCABULARY, decode
from simgym.envs.arm.language.lexicon import Lexicon
from simgym.envs.arm.language.meaning import assign
from simgym.envs.arm.language.reading import read
from simgym.envs.arm.own.choice import design_cell
from simgym.envs.arm.settings import ArmSettings
from simgym.envs.arm.sim.episodes import PickSampler, SortSampler
from simgym.utils.text import plain_words
from tests.envs.arm.helpers import ERASER

SHAPES = ("M8_nut", "battery", "block", "nut", "red box")
BINS = ("A", "left", "nuts", "red", "scrap_bin", "tray")
LEXICON = Lexicon(SHAPES, BINS)


@cache
def sampler(kind, difficulty):
    objects = {
        name: ERASER | {"colour": colour}
        for name, colour in zip(SHAPES, ["red", None, "blue", None, "red"], strict=True)
    }
    settings = ArmSettings(objects=objects, bins=dict.fromkeys(BINS), difficulty=difficulty)
    return kind(settings, design_cell(settings, has_belt=False))


@given(
    st.sampled_from([PickSampler, SortSampler]), st.sampled_from(["normal", "hard"]), st.integers(0)
)
def test_every_drawn_order_reads_back_whatever_the_names(kind, difficulty, seed):
    drawer = sampler(kind, difficulty)
    layout, order = drawer.draw(Random(seed))
    found = assign(read(order.text, LEXICON), layout.items, drawer.single)
    assert {slot: rule.bin for slot, rule in found.items()} == {
        slot: rule.bin for slot, rule in order.assigned.items()
    }
    assert decode(LEXICON.encode(order.text), LEXICON.vocabulary) == " ".join(
        plain_words(order.text)
    )
    assert all(LEXICON.encode_reason(str(rule.objects)) for rule in found.values())


@pytest.mark.parametrize(
    ("text", "shape", "to"),
    [
        ("Put the m8-nut in the scrap bin.", "M8_nut", "scrap_bin"),
        ("batteries go in bin A", "battery", "A"),
        ("put the nuts in the nuts bin", "nut", "nuts"),
        ("move the red boxes to the red container", "red box", "red"),
        ("drop a block into the tray", "block", "tray"),
    ],
)
def test_names_are_read_as_people_say_them(text, shape, to):
    (rule,) = read(text, LEXICON)
    assert (rule.objects.shape, rule.bin) == (shape, to)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("put the nut in the white bin", "no white bin. The bins are A, left, nuts"),
        ("put the m8 in the tray", "'m8' is only a part of a name"),
        ("put the batery in the tray", "Did you mean 'battery'"),
        ("put the larger batteries in the tray", "picks one object"),
        ("put the nut by the battery in the tray", "'by the battery'"),
    ],
)
def test_errors_speak_in_the_users_names(text, message):
    with pytest.raises(UserError, match=message):
        read(text, LEXICON)


@pytest.mark.parametrize("names", [["nut", "Nuts"], ["table"], ["red"], ["a/b"], ["a b c d"], [""]])
def test_a_name_that_instructions_could_not_carry_is_refused(names):
    with pytest.raises(UserError, match="objects: "):
        ArmSettings.parse({"objects": dict.fromkeys(names, ERASER)})


def test_the_built_in_words_keep_their_ids():
    assert LEXICON.vocabulary[: len(VOCABULARY)] == VOCABULARY
