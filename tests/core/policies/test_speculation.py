import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from simgym.policies.decoder import HIDDEN, Decoder
from simgym.policies.speculation import count_accepted, write

END, WORDS = 1, 7


def logits_after(prefix, salt):
    return np.random.default_rng([zlib.crc32(bytes(prefix)), salt]).normal(size=WORDS)


class Hashing:
    """Its logits depend on all that it has read, so a cache that is rolled back wrongly shows."""

    def __init__(self, salt, error=0.0):
        self.salt, self.error, self.read, self.passes = salt, error, [], 0

    def __call__(self, tokens, at):
        assert at <= len(self.read)
        self.read[at:], self.passes = tokens, self.passes + 1
        prefixes = [self.read[: at + count + 1] for count in range(len(tokens))]
        logits = [logits_after(p, self.salt) + self.error * logits_after(p, 1000) for p in prefixes]
        return np.array(logits), np.array([zlib.crc32(bytes(prefix)) for prefix in prefixes])


@given(st.integers(0, 999), st.floats(0, 3), st.integers(1, 9), st.integers(1, 20))
def test_speculation_writes_what_greedy_decoding_does(salt, error, length, limit):
    wanted = [0]
    while wanted[-1] != END and len(wanted) <= limit:
        wanted.append(int(logits_after(wanted, salt).argmax()))
    for drafter in (None, Hashing(salt, error)):
        text = write(Hashing(salt), 0, END, limit, drafter, length)
        assert text.tokens == wanted[1:]
        assert text.state == zlib.crc32(bytes(wanted[:-1]))


def test_a_perfect_draft_takes_one_pass_for_each_run_of_tokens():
    main = Hashing(0)
    text = write(main, 0, WORDS, 18, Hashing(0), 5)
    assert (len(text.tokens), main.passes, text.drafted, text.accepted) == (18, 3, 15, 15)


@pytest.mark.parametrize(("threshold", "count"), [(None, 1), (0.6, 1), (0.35, 2), (0.1, 3)])
def test_a_threshold_also_accepts_a_likely_token(threshold, count):
    logits = np.log([[0.55, 0.45], [0.6, 0.4], [0.8, 0.2], [0.5, 0.5]])
    assert count_accepted([0, 1, 1], logits, threshold) == count


@pytest.mark.slow
@given(st.lists(st.integers(1, 4), min_size=1, max_size=4))
@torch.no_grad()
def test_the_cache_gives_what_one_pass_does_and_hidden_memory_is_unseen(lengths):
    torch.manual_seed(0)
    decoder, tokens = Decoder(WORDS, 16, 10, 8, 2, 2), torch.randint(WORDS, (3, sum(lengths)))
    memory, bias = torch.randn(3, 5, 10), torch.tensor([[0, -1, 0, 0, HIDDEN]] * 3)
    whole = decoder.write(tokens, decoder.remember(memory[:, :4], bias[:, :4]))[0]
    parts, cache = [], ()
    for some in tokens.split(lengths, 1):
        logits, _, cache = decoder.write(some, decoder.remember(memory, bias), cache)
        parts.append(logits)
    torch.testing.assert_close(torch.cat(parts, 1), whole)
