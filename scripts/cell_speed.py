"""Time a cell's steps against the default cell's, in turns, as both follow the expert.

python -m scripts.cell_speed examples/sorting_cell/cell.yaml
"""

import sys

from simgym.benchmarks.measuring import Stopwatch
from simgym.envs.arm.benchmarks.env import TASKS

ENVS, STEPS, WARM_UP = 64, 100, 10


def main(cell: str) -> None:
    """Print the steps a second of both on one thread, for each task and kind of observation."""
    for name, task in TASKS.items():
        for obs in ("state", "pixels"):
            cells = {"default": None, "own": cell}
            sides = {
                key: task(ENVS, obs=obs, num_threads=1, cell=one) for key, one in cells.items()
            }
            watch = Stopwatch()
            for env in sides.values():
                env.reset(seed=0)
            for _ in watch.turns(WARM_UP + STEPS, WARM_UP, f"Stepping {name}"):
                for key, env in sides.items():
                    watch.step(key, env, env.expert_action())
            default, own = watch.rates().values()
            print(f"{name}, {obs}: {own:,.0f} against {default:,.0f}, which is {own / default:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
