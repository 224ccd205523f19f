"""A damaged file is refused with a message, or gives finite values. `SIMGYM_FUZZ` sets how many
are tried of each kind."""

import os
from contextlib import suppress
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym.config import parse_overrides
from simgym.envs.arm.language.reading import read as read_instruction
from simgym.envs.arm.language.words import VOCABULARY
from simgym.errors import UserError
from simgym.sweeps.grid import parse_grid
from tests.fuzz.mutations import damage
from tests.fuzz.samples import SAMPLES

TRIES = int(os.environ.get("SIMGYM_FUZZ", 12))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_damaged_file_is_refused_or_gives_finite_values(kind):
    path, read = SAMPLES[kind]()
    assert np.isfinite(read()).all()
    sound, faults, refused = path.read_bytes(), {}, 0
    for seed in range(TRIES):
        path.write_bytes(damage(sound, path.suffix, Random(seed)))
        os.utime(path, (seed, seed))  # for the readers that cache by time
        try:
            assert np.isfinite(read()).all(), "not finite"
        except UserError:
            refused += 1
        except Exception as error:
            faults[seed] = repr(error)
    assert faults == {}
    assert refused


@given(st.lists(st.sampled_from([*VOCABULARY, ",", ".", "\0", "é"]), max_size=14))
def test_any_words_are_an_instruction_or_are_refused(words):
    with suppress(UserError):
        assert all(rule.bin for rule in read_instruction(" ".join(words)))


@given(st.lists(st.text("a.=,[]{}:\\ 1e-&*!\"'", max_size=12), max_size=3))
def test_any_arguments_are_settings_or_are_refused(arguments):
    for parse in (parse_overrides, parse_grid):
        with suppress(UserError):
            assert bool(parse(arguments)) == bool(arguments)
