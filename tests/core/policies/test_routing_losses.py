import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import jensenshannon

from simgym.policies.experts import Choice
from simgym.policies.routing_losses import (
    balance_loss,
    consistency_loss,
    indecision_loss,
    jensen_shannon,
)


@given(arrays(np.float64, (2, 6), elements=st.floats(-30, 30)))
def test_jensen_shannon_equals_scipys(logits):
    pair = torch.from_numpy(logits).softmax(1)
    with np.errstate(invalid="ignore"):  # scipy takes the root of a rounding error below zero
        wanted = np.nan_to_num(jensenshannon(*pair.numpy())) ** 2
    assert jensen_shannon(*pair).item() == pytest.approx(wanted, abs=1e-9)


def test_gumbel_choices_follow_the_probabilities_and_pass_gradients():
    torch.manual_seed(0)
    logits = torch.tensor([0.6, 0.3, 0.1]).log().requires_grad_()
    choice = Choice.sample(logits.expand(20_000, 3), 2, 0.3)
    np.testing.assert_allclose(choice.experts[:, 0].bincount() / 20_000, [0.6, 0.3, 0.1], atol=0.01)
    assert (choice.experts[:, 0] != choice.experts[:, 1]).all()
    torch.testing.assert_close(choice.gates.sum(1), torch.ones(20_000))
    assert choice.gates[:, 0].mean() > Choice.sample(logits.expand(999, 3), 2, 3).gates[:, 0].mean()
    (choice.gates * (choice.experts == 2)).sum().backward()
    assert logits.grad[2] > 0


def test_balance_is_least_for_even_use_and_indecision_for_two_clear_experts():
    even, one = torch.full((8,), 1 / 8), torch.eye(8)[0]
    assert (balance_loss(even[None], even), balance_loss(one[None], one)) == (1, 8)
    assert (balance_loss(torch.eye(8)[None]), balance_loss(one.expand(2, 3, 8))) == (1, 8)
    assert indecision_loss(even, 2).item() == pytest.approx(math.log(4))
    assert indecision_loss(torch.tensor([0.5, 0, 0.5]), 2).item() == pytest.approx(0, abs=1e-6)
    assert indecision_loss(torch.tensor([0.99, 0.005, 0.005]), 2) > 1


def test_consistency_skips_new_episodes_and_has_a_gradient_at_zero():
    routing = torch.eye(3)[torch.tensor([[0, 0, 1, 2]])].requires_grad_()
    loss = consistency_loss(routing, torch.tensor([[True, False, True, False]]))
    assert loss.item() == pytest.approx(math.log(2) / 2)
    assert consistency_loss(routing).item() == pytest.approx(2 * math.log(2) / 3)
    loss.backward()
    assert routing.grad.isfinite().all()
