"""What it gains and costs to spread work over processes."""

import subprocess
import sys
from contextlib import closing

from simgym.bench import Figures, time_experiment
from simgym.errors import UserError
from simgym.evaluation import Evaluator
from simgym.trial import Trial

_STEPS_A_RANK = 150_000


def two_ranks(threads: int, rounds: int = 2) -> Figures:
    """humanoid-quick on two ranks of torchrun against one process, each on one thread."""
    quiet = ["env.num_threads=1", "trainer.video=false", "trainer.eval_episodes=1"]
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launchers = {1: [], 2: [*torchrun, "--nproc-per-node=2"]}
    rates = dict.fromkeys(launchers, 0.0)
    for _ in range(rounds):
        for count, launcher in launchers.items():
            overrides = [*quiet, f"trainer.max_steps={count * _STEPS_A_RANK}"]
            rates[count] += time_experiment("humanoid-quick", overrides, launcher)[0] / rounds
    return {
        "one_rank_steps_per_second": rates[1],
        "two_ranks_steps_per_second": rates[2],
        "ratio": rates[2] / rates[1],
    }


def serving(threads: int, policy: str = "arm") -> Figures:
    """The shipped arm in this process, and through `simgym serve` in another."""
    command = [sys.executable, "-m", "simgym", "serve", policy, "--port", "0"]
    figures: Figures = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and (said := server.stdout.readline().split())):
                raise UserError("The benchmark's server did not start.")
            for name, source in (("own", policy), ("served", said[-1])):
                trial = Trial.of(source, None, ())
                with closing(Evaluator(trial.env_id, trial.env_settings)) as evaluator:
                    result = evaluator.report(trial.runner, seed=1)
                figures |= {f"{name}_{key}": result[key] for key in ("success_rate", "mean_return")}
                figures |= {f"{name}_{key}_ms": ms for key, ms in result["latency_ms"].items()}
        finally:
            server.terminate()
    return figures
