import pytest
import torch

from simgym.envs.humanoid.benchmarks import tracker as benchmarks
from tests.trackers import in_one_pass, stream, tracker


def test_the_recomputing_baseline_gives_the_policys_actions():
    runner, observations = tracker(window=8), stream(1, 20)
    recompute = benchmarks.Recomputing(runner.policy)
    with torch.no_grad():
        actions = [
            recompute({key: torch.from_numpy(part[:, time]) for key, part in observations.items()})
            for time in range(20)
        ]
    wanted = torch.from_numpy(in_one_pass(runner, observations))
    torch.testing.assert_close(torch.stack(actions, 1), wanted)


@pytest.mark.slow
def test_the_sparse_benchmark_changes_both_experts_at_every_step():
    metrics = benchmarks.sparsity(1, 20, benchmarks.LARGE | {"width": 32, "expert_hidden": 8})
    assert metrics["new_experts_a_step"] == 2
    assert metrics["random_weights"] - metrics["random_weights_read_a_step"] == 62 * 3 * 32 * 8


@pytest.mark.slow
def test_the_shipped_tracker_endures():
    metrics = benchmarks.endurance(1, steps=2048)
    assert metrics["steps"] == 2048
    assert 0 < metrics["largest_error"] < 1e-4
