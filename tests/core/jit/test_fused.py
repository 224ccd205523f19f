import numpy as np
import pytest
import torch

from simgym.jit.fused import Fused
from simgym.jit.tracing import bounded, detach, is_positive, largest

OPERATIONS = [
    lambda a, b, m: a + b,
    lambda a, b, m: a - 0.3 * b,
    lambda a, b, m: a * b / 2,
    lambda a, b, m: 1 - a * a,
    lambda a, b, m: a / (1 + b**2),
    lambda a, b, m: m.sqrt(a * a + 0.5),
    lambda a, b, m: m.sin(3 * a) * m.cos(b),
    lambda a, b, m: abs(a + 0.123) + 0 * b,
    lambda a, b, m: a - a + b,
]


@pytest.mark.parametrize(("seed", "rows"), [*enumerate([1, 31, 32, 33, 70])])
def test_a_random_formula_has_torchs_values_and_gradients(seed, rows):
    plan = np.random.default_rng(seed).integers(0, 1000, (40, 3))

    def formula(inputs, module):
        values = list(inputs)
        for kind, first, second in plan:
            pair = values[first % len(values)], values[second % len(values)]
            values.append(OPERATIONS[kind % len(OPERATIONS)](*pair, module))
        return values[::3]

    fused = Fused(lambda x, y, c: [np.array(formula([*x, *y, *c], np))], [3, 2], [1])
    torch.manual_seed(seed)
    x, y, c = (torch.rand(rows, size).sub_(0.5).requires_grad_() for size in (3, 2, 1))
    found, wanted = fused(x, y, c)[0], torch.stack(formula(torch.cat([x, y, c], 1).T, torch), 1)
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(found)
    gradients = [
        torch.autograd.grad(one, [x, y], weights, retain_graph=True) for one in (found, wanted)
    ]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
    alone = torch.autograd.grad(fused(x.detach(), y, c)[0], y, weights)[0]
    torch.testing.assert_close(alone, gradients[0][1])


def test_steps_bounds_and_constants():
    fused = Fused(lambda x: [largest(x), bounded(x, 1.5), is_positive(x), detach(x) * x, 2.5], [3])
    x = torch.tensor([[-2.0, 0.5, 3.0]], requires_grad=True)
    outputs = fused(x)
    values = [[3], [-1.5, 0.5, 1.5], [0, 1, 1], [4, 0.25, 9], [2.5]]
    slopes = [[0, 0, 1], [0, 1, 0], [0, 0, 0], [-2, 0.5, 3], [0, 0, 0]]
    for output, value, slope in zip(outputs, values, slopes, strict=True):
        assert output[0].tolist() == value
        assert torch.autograd.grad(output.sum(), x, retain_graph=True)[0][0].tolist() == slope
    with pytest.raises(ValueError, match=r"sizes \[3\], not \[2\]"):
        fused(x[:, :2])
