"""What each of two ranks runs in `test_ranks.py`. One process serves every check."""

import gc
import json
import os
import sys
from pathlib import Path

import torch

from simgym import ranks
from simgym.cli import main
from simgym.evaluation import evaluator as evaluation
from simgym.policies.layers import Normaliser
from simgym.robustness import charts, html


def check_sharing():
    rows = torch.arange(12.0).reshape(6, 2) ** 2
    normaliser = Normaliser(2)
    normaliser.update(rows[:2] if ranks.leads() else rows[2:])
    torch.testing.assert_close(normaliser.variance, rows.var(0, correction=0))
    used, half_used, idle = weights = [torch.zeros(1, requires_grad=True) for _ in range(3)]
    (used * (ranks.index + 1) + (half_used if ranks.leads() else 0)).backward()
    ranks.average_gradients(weights)
    assert (used.grad, half_used.grad, idle.grad) == (1.5, 0.5, None)
    assert ranks.share(lambda n: (n, ranks.index), range(3)) == [(0, 0), (1, 1), (2, 0)]


if __name__ == "__main__":
    evaluation.LATENCY_DECISIONS = 2
    charts.draw_report = html.sweep_svg = lambda *_: ""
    gc.freeze()  # or each full collection would go through all of torch's objects
    gc.set_threshold(100_000)
    with ranks.joined():
        check_sharing()
        for command in json.loads(Path(sys.argv[1]).read_text()):
            if command == "die":
                if not ranks.leads():
                    os._exit(9)
                continue
            try:
                main(command)
            except SystemExit as ending:
                if ending.code:
                    raise
