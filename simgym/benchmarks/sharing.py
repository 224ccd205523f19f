"""What it gains and costs to spread work over processes."""

import subprocess
import sys
from contextlib import closing

from simgym.benchmarks.measuring import Figures, time_experiment
from simgym.errors import UserError
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.setup import EvaluationSetup

_ENVS_A_RANK = 256


def two_ranks(threads: int, rounds: int = 2, steps: int = 100_000) -> Figures:
    """humanoid-quick on two ranks of torchrun, each on one core and for so many `steps`. It is
    against one process with both cores and all the envs, and then against one rank alone."""
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    # Each side's launcher, its ranks, and the threads of each.
    sides = {
        "two_ranks": ([*torchrun, "--nproc-per-node=2"], 2, 1),
        "one_process_on_both_cores": ([], 1, 2),
        "one_process_on_one_core": ([], 1, 1),
    }
    rates = dict.fromkeys(sides, 0.0)
    for _ in range(rounds):
        for name, (launcher, count, own) in sides.items():
            overrides = [f"env.num_threads={own}", f"trainer.num_envs={own * _ENVS_A_RANK}"]
            overrides += [f"trainer.max_steps={count * own * steps}"]
            overrides += ["trainer.video=false", "trainer.eval_episodes=1"]
            rates[name] += time_experiment("humanoid-quick", overrides, launcher)[0] / rounds
    ratios = {f"times_{name}": rates["two_ranks"] / rates[name] for name in list(sides)[1:]}
    return ratios | {f"{name}_steps_per_second": rate for name, rate in rates.items()}


def serving(threads: int, policy: str = "arm") -> Figures:
    """The shipped arm in this process, and through `simgym serve` in another."""
    command = [sys.executable, "-m", "simgym", "serve", policy, "--port", "0"]
    figures: Figures = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and (said := server.stdout.readline().split())):
                raise UserError("The benchmark's server did not start.")
            for name, source in (("own", policy), ("served", said[-1])):
                setup = EvaluationSetup.of(source, None, ())
                with closing(Evaluator(setup.env_id, setup.env_settings)) as evaluator:
                    result = evaluator.report(setup.runner, seed=1)
                figures |= {f"{name}_{key}": result[key] for key in ("success_rate", "mean_return")}
                figures |= {f"{name}_{key}_ms": ms for key, ms in result["latency_ms"].items()}
        finally:
            server.terminate()
    return figures
