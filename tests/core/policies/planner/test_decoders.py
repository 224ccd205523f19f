import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from simgym.policies.planner.answer import MASK, SECTIONS
from simgym.policies.planner.decoders import ALL, DECODERS, DecodingState
from simgym.policies.planner.losses import both_logits
from simgym.utils.arrays import take
from tests.backbones import SLOW_FAMILIES, tiny_backbone
from tests.planners import seeing, untrained

EXACT = ("scaffold_speculative", "self_speculative", "scaffold_autoregressive")


def briefed(model, obs):
    (features,) = model.run_stage("encode", *(obs[name] for name in model.parts))
    return model.run_stage("brief", features, *(obs[name] for name in model.prompted))


def state_of(model, obs):
    return DecodingState(model.run_stage, model.layout, *briefed(model, obs), {})


def logits_of(model, obs, *arguments):
    context, prompt = map(torch.tensor, briefed(model, obs))
    return both_logits(model.writer, context, prompt.unbind(1), *arguments)


def any_tokens(layout, batch, seed):
    return layout.first + np.random.default_rng(seed).integers(
        layout.choices, size=(batch, layout.length)
    )


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(0, 1000), st.booleans())
def test_speculation_gives_the_greedy_answer_even_from_bad_drafts(seed, ahead):
    env, obs = seeing()
    model = untrained(env, seed, draft_ahead=ahead).policy
    greedy = model.write(obs, model.decoding(decoder="autoregressive"))
    assert greedy.counts["passes"] == greedy.tokens.size
    for name in EXACT:
        plans = model.write(obs, model.decoding(decoder=name))
        np.testing.assert_array_equal(plans.tokens, greedy.tokens)
        assert plans.counts["passes"] < greedy.counts["passes"]
    counts = model.write(obs, model.decoding()).counts
    assert 0 < counts["accepted_tokens"] < counts["checked_tokens"]


@pytest.mark.slow
def test_speculation_samples_what_token_by_token_decoding_does():
    env, obs = seeing()
    models = [
        untrained(env, decoder=name, rollouts=3).policy for name in ("autoregressive", *EXACT)
    ]
    first, *others = (model.write(obs, model.decoding()) for model in models)
    for plans in others:
        np.testing.assert_array_equal(plans.samples, first.samples)
    assert first.samples.std(1).any()
    np.testing.assert_allclose(first.waypoints, first.samples.mean(1))
    greedy = models[0].write(obs, models[0].decoding(rollouts=1))
    words = slice(models[0].layout.blocks[-1].start)
    np.testing.assert_array_equal(first.tokens[:, words], greedy.tokens[:, words])


@pytest.mark.slow
def test_samples_follow_the_softmax_at_their_temperature():
    env, obs = seeing()
    model = untrained(env).policy
    state = state_of(model, take(obs, slice(1))).fork(3000, 0.5, np.random.default_rng(0))
    place, logits = model.layout.slots[-1][0], model.layout.admitted[0].copy()
    logits[:3] = 0, 0.5, -0.5
    chosen = state.choose(ALL, np.tile(logits, (3000, 1, 1)), place + 1) - model.layout.first[place]
    weights = np.exp(logits[:3] / 0.5)
    np.testing.assert_allclose(np.bincount(chosen[:, 0]) / 3000, weights / weights.sum(), atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", DECODERS)
def test_a_row_is_decoded_as_it_is_alone_and_keeps_to_its_slots(name):
    env, obs = seeing()
    model = untrained(env, decoder=name, confidence=0.3).policy
    batch, layout = model.write(obs, model.decoding()), model.layout
    alone = [model.write(take(obs, [row]), model.decoding()) for row in range(6)]
    np.testing.assert_array_equal(batch.tokens, [plans.tokens[0] for plans in alone])
    assert batch.counts["passes"] == sum(plans.counts["passes"] for plans in alone)
    assert ((layout.first <= batch.tokens) & (batch.tokens < layout.first + layout.choices)).all()
    assert model.write(obs, model.decoding(rollouts=2)).samples.std(1).any()


def test_confidence_sets_the_passes_of_section_diffusion():
    env, obs = seeing()
    model = untrained(env, decoder="section_diffusion").policy
    hasty, wary = (model.write(obs, model.decoding(confidence=c)).counts["passes"] for c in (0, 1))
    assert hasty == 6 * len(SECTIONS)
    assert 0.9 * 6 * len(model.layout.values) < wary <= 6 * len(model.layout.values)


@pytest.mark.parametrize("section", [1, 2, 3])
@pytest.mark.parametrize("whole", [False, True])
def test_a_later_section_cannot_change_an_earlier_ones_logits(section, whole):
    env, obs = seeing()
    model = untrained(env).policy
    layout = model.layout
    tokens, masked = torch.from_numpy(any_tokens(layout, 6, 0)), torch.rand(6, layout.length) < 0.5
    changed, later = tokens.clone(), layout.slots[section]
    changed[:, later] = torch.from_numpy(any_tokens(layout, 6, 1))[:, later]
    masked[:, later] = False
    earlier = layout.sections[layout.values] < section
    results = (logits_of(model, obs, one, masked, whole) for one in (tokens, changed))
    for before, after in zip(*results, strict=True):
        assert torch.equal(before[:, earlier], after[:, earlier])
        assert not torch.equal(before[:, ~earlier], after[:, ~earlier])


def test_a_block_attends_both_ways_but_never_to_what_is_masked():
    env, obs = seeing()
    model = untrained(env).policy
    layout = model.layout
    tokens, changed = (torch.from_numpy(any_tokens(layout, 6, 0)) for _ in range(2))
    masked, last = torch.zeros_like(tokens, dtype=bool), layout.values[-1]
    changed[:, last] = layout.first[last] + (tokens[:, last] == layout.first[last])
    for hidden in (False, True):
        masked[:, last] = hidden
        (noisy, clean), (other_noisy, other_clean) = (
            logits_of(model, obs, one, masked) for one in (tokens, changed)
        )
        assert torch.equal(clean, other_clean)
        assert torch.equal(noisy[:, -10], other_noisy[:, -10]) == hidden


@pytest.mark.parametrize("family", [None, *SLOW_FAMILIES])
def test_the_cache_gives_the_logits_of_training(family, monkeypatch):
    monkeypatch.setattr("simgym.policies.planner.writer._LEAST_SHIFTS", (0.0, 0.0))
    env, obs = seeing()
    model = untrained(env, **tiny_backbone(family)).policy
    layout, state, tokens = model.layout, state_of(model, obs), any_tokens(model.layout, 6, 0)
    masked = (np.random.default_rng(0).random(tokens.shape) < 0.5) & ~layout.scaffold
    noisy, clean = [], []
    for block in layout.blocks:
        state.tokens[:, block] = np.where(masked, MASK, tokens)[:, block]
        noisy.append(state.read(ALL, block.start, block.stop, block.start))
        state.tokens[:, block] = tokens[:, block]
        clean += [state.read(ALL, place, place + 1, place + 1) for place in block]
    trained = logits_of(model, obs, *map(torch.from_numpy, (tokens, masked)))
    for passes, logits in zip((noisy, clean), trained, strict=True):
        np.testing.assert_allclose(np.hstack(passes)[:, layout.values], logits.detach(), 1e-4, 1e-3)
