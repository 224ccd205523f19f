"""How long a user waits for the first thing to happen."""

import subprocess
import sys
import time
from statistics import median

from simgym.benchmarks.measuring import Figures
from simgym.output.progress import track
from simgym.registry import ENVS

_FIRST_STEP = (
    "import gymnasium as gym; env = gym.make('simgym:{}'); env.reset(seed=0); "
    "env.step(env.action_space.sample())"
)


def startup(threads: int, repeats: int = 5) -> Figures:
    """Seconds for a new process to import simgym, to print --help, and to take a first step."""
    commands = {"import": ["-c", "import simgym"], "help": ["-m", "simgym", "--help"]}
    commands |= {f"{env_id}_first_step": ["-c", _FIRST_STEP.format(env_id)] for env_id in ENVS}
    figures = {}
    for name in track(list(commands), "Starting"):
        times = []
        for _ in range(1 + repeats):  # the first fills the caches
            start = time.perf_counter()
            subprocess.run([sys.executable, *commands[name]], check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        figures[f"{name}_seconds"] = median(times[1:])
    return figures
