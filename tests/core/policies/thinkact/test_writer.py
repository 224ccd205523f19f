"""The reasoner in text, and what it is shown of its own text."""

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession

from simgym.envs.arm.language.steps import describe_steps
from simgym.export.trace import trace_stages
from simgym.policies.orders import cues
from simgym.policies.orders.notation import END, PRESENT, START, Notation
from simgym.policies.orders.writer import PointingDecoder
from tests.thinkers import seeing, untrained

NOTATION, VALUES = Notation(describe_steps()), 12


def tokens(words):
    return [NOTATION.ids[word] for word in words.split()]


STEPS, TEXT = tokens("red white cube black"), [START, *tokens("red a c white a c cube b black")]


@pytest.fixture
def decoder():
    torch.manual_seed(0)
    return PointingDecoder(VALUES, NOTATION, 24, 2).requires_grad_(False)


def reader(decoder, scene):
    def run(stage, *inputs):
        function = decoder.remember if stage == "remember" else decoder
        return [output.numpy() for output in function(*map(torch.from_numpy, inputs))]

    return cues.cued_reader(run, NOTATION, STEPS, scene, "")


def four_objects(values=VALUES):
    scene = np.random.default_rng(0).random((4, values), np.float32)
    scene[:, PRESENT], scene[:, -3:], scene[3, -1] = 1, 0, 1
    return scene


def test_a_cue_tells_what_each_clause_left_and_what_has_a_bin():
    last = cues.cues_of(NOTATION, STEPS, TEXT)[-1]
    assert last[cues.WORDS] == [END, *STEPS[::-1], 0, 0]
    assert last[cues.SETS] == [0, 0b101, 0, 0b010, 0xFF, 0b101, 0xFF, 0]


def test_a_text_reads_the_same_in_pieces_and_after_a_refused_draft(decoder):
    whole = reader(decoder, four_objects())(TEXT, 0)[0]
    read = reader(decoder, four_objects())
    first = read([*TEXT[:3], *tokens("b white")], 0)[0][:3]
    rest = [read([token], at)[0] for at, token in enumerate(TEXT[3:], 3)]
    np.testing.assert_allclose(np.vstack([first, *rest]), whole, rtol=1e-5, atol=1e-4)


def test_it_names_no_letter_twice_in_a_clause_and_none_that_is_absent_or_in_a_bin(decoder):
    logits = reader(decoder, four_objects())(TEXT[:3], 0)[0][:, decoder.letters]
    assert [np.flatnonzero(row > -1000).tolist() for row in logits[1:]] == [[0, 1, 2], [1, 2]]


@pytest.mark.slow
def test_its_export_writes_as_it_does():
    model = untrained(seeing(image_size=32)[0], language="free", latent_reasoning=False).policy
    model.stages = {name: model.stages[name] for name in ("draft_remember", "draft_write")}
    sessions = {k: InferenceSession(v.SerializeToString()) for k, v in trace_stages(model).items()}

    def exported(stage, *inputs):
        names = (one.name for one in sessions[stage].get_inputs())
        return sessions[stage].run(None, dict(zip(names, inputs, strict=True)))

    scene, found = four_objects(model.orders.values), []
    for run in (exported, model.run_stage):
        read = cues.cued_reader(run, NOTATION, STEPS, scene, "draft_")
        found.append(np.vstack([read(TEXT[:1], 0)[0], read(TEXT[1:], 1)[0]]))
    np.testing.assert_allclose(*found, rtol=1e-4, atol=1e-3)
