import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from simgym.devices import torch_threads
from simgym.trainers.optim.soap import Soap


def adam(parameters, learning_rate):
    """With the constants of `Soap`."""
    return torch.optim.Adam(parameters, learning_rate, (0.9, 0.99), eps=1e-10)


def descend(optimiser, loss, steps):
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


def regression(seed):
    """A least-squares loss whose inputs are nearly collinear, and its weights at zero."""
    torch.manual_seed(seed)
    turn = torch.linalg.qr(torch.randn(12, 12)).Q
    inputs = torch.randn(256, 12) * torch.logspace(0, -2, 12) @ turn
    truth, weights = torch.randn(5, 12), torch.zeros(5, 12, requires_grad=True)
    return weights, truth, lambda: (inputs @ (weights - truth).T).square().mean()


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([(), (4,), (3, 4), (2, 3, 4)]))
def test_it_is_adam_for_all_but_matrices_and_until_the_first_eigenbasis(seed, shape):
    torch.manual_seed(seed)
    ours, theirs = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    optimisers = Soap([ours], 0.1), adam([theirs], 0.1)
    for _ in range(32 if len(shape) == 2 else 70):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.slow
def test_it_finds_the_weights_that_correlated_inputs_hide_from_adam():
    errors = []
    for kind in (Soap, adam):
        weights, truth, loss = regression(0)
        descend(kind([weights], 0.03), loss, 1500)
        errors.append((weights - truth).norm() / truth.norm())
    assert errors[0] < errors[1] / 5


def test_its_state_continues_exactly():
    weights, _, loss = regression(1)
    optimiser = Soap([weights], 0.01)
    descend(optimiser, loss, 40)
    state, halfway = copy.deepcopy(optimiser.state_dict()), weights.detach().clone()
    descend(optimiser, loss, 40)
    end = weights.detach().clone()

    weights.data.copy_(halfway)
    resumed = Soap([weights], 1.0)
    resumed.load_state_dict(state)
    descend(resumed, loss, 40)
    assert torch.equal(weights, end)


def test_constant_inputs_and_empty_matrices_are_harmless():
    weights, empty = torch.ones(2, 3, requires_grad=True), torch.ones(0, 3, requires_grad=True)
    descend(Soap([weights, empty], 0.1), lambda: 0 * weights.sum() + empty.sum(), 70)
    assert torch.equal(weights, torch.ones(2, 3))


def test_threads_change_nothing_and_a_long_side_keeps_no_basis():
    ends = []
    for threads in (1, 3):
        problems = [regression(seed) for seed in range(4)]
        matrices = [weights for weights, _, _ in problems]
        optimiser = Soap(matrices, 0.01, longest_side=5, threads=threads)
        with torch_threads(1):
            descend(optimiser, lambda some=problems: sum(loss() for _, _, loss in some), 40)
        ends.append(torch.stack(matrices))
    assert torch.equal(*ends)
    assert ends[0].all()
    assert optimiser.state[matrices[0]].keys() & {"left_basis", "right_basis"} == {"left_basis"}


def test_kernels_move_as_the_matrix_of_their_rows_does():
    torch.manual_seed(0)
    kernels, matrix = (torch.zeros(shape, requires_grad=True) for shape in ((4, 2, 3), (4, 6)))
    optimiser = Soap([kernels, matrix], 0.1, kernels=True)
    for gradient in torch.randn(40, 4, 6):
        kernels.grad, matrix.grad = gradient.view(4, 2, 3).clone(), gradient
        optimiser.step()
    torch.testing.assert_close(kernels.flatten(1), matrix)
