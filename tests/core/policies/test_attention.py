import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from simgym.policies.attention import WindowAttention


def make(window=5, heads=4, kv_heads=2):
    torch.manual_seed(0)
    attention = WindowAttention(12, heads, kv_heads, 6, window).requires_grad_(False)
    attention.age_bias.normal_()
    return attention


def by_hand(attention, tokens):
    """One sequence [time, width], a head and a step at a time."""
    heads, shared = attention.heads, attention.kv_heads
    parts = attention.project(tokens).view(len(tokens), -1, attention.head_size)
    rows = []
    for now in range(len(tokens)):
        seen = list(range(max(0, now - attention.window + 1), now + 1))
        mixed = []
        for head in range(heads):
            keys = parts[seen, heads + head // (heads // shared)]
            values = parts[seen, heads + shared + head // (heads // shared)]
            scores = keys @ parts[now, head] / math.sqrt(attention.head_size)
            scores += attention.age_bias[[now - then for then in seen], head]
            mixed.append(scores.softmax(0) @ values)
        rows.append(torch.cat(mixed))
    return attention.output(torch.stack(rows))


def stepped(attention, tokens, cache, first=0):
    steps = torch.full((len(tokens), 1), first)
    outputs = [attention.step(tokens[:, t], steps + t, cache) for t in range(tokens.shape[1])]
    return torch.stack(outputs, 1)


@pytest.mark.slow
@given(st.integers(1, 9), st.integers(1, 30), st.sampled_from([1, 2, 4]))
def test_both_passes_equal_attention_worked_out_by_hand(window, time, kv_heads):
    attention, tokens = make(window, 4, kv_heads), torch.randn(3, time, 12)
    wanted = torch.stack([by_hand(attention, row) for row in tokens])
    torch.testing.assert_close(attention(tokens, torch.arange(time).expand(3, -1)), wanted)
    torch.testing.assert_close(stepped(attention, tokens, attention.empty_cache(3)), wanted)


@pytest.mark.parametrize("first", [2_000_000, 2**40 + 3])
def test_a_long_run_is_as_exact_as_a_short_one(first):
    attention, tokens = make(), torch.randn(1, 23, 12)
    late = stepped(attention, tokens, attention.empty_cache(1), first)
    torch.testing.assert_close(late[0, 4:], by_hand(attention, tokens[0])[4:])


def test_a_step_writes_one_slot_in_place():
    attention = make()
    cache = attention.empty_cache(2)
    place = cache.keys.data_ptr()
    attention.step(torch.randn(2, 12), torch.tensor([[7], [3]]), cache)
    assert cache.keys.data_ptr() == place
    assert cache.keys.any(3).any(1).nonzero().tolist() == [[0, 2], [1, 3]]


@pytest.mark.slow
@given(st.integers(0, 12), st.integers(0, 17))
def test_a_segment_after_its_cache_equals_the_whole_and_stops_at_a_reset(cut, reset):
    attention, tokens = make(), torch.randn(1, 18, 12)
    steps = torch.cat([torch.arange(reset), torch.arange(18 - reset)])[None]
    cache = attention.empty_cache(1)
    for time in range(cut):
        attention.step(tokens[:, time], steps[:, time, None], cache)
    taken = steps[:, cut - 1] + 1 if cut else torch.zeros(1, dtype=torch.int64)
    segment = attention(tokens[:, cut:], steps[:, cut:], cache.oldest_first(taken))
    episodes = [part for part in tokens[0].tensor_split([reset]) if len(part)]
    wanted = torch.cat([by_hand(attention, episode) for episode in episodes])
    torch.testing.assert_close(segment[0], wanted[cut:])
