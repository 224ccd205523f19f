"""The benchmark of loading a library of motions. See docs/benchmarks.md."""

import tempfile
from pathlib import Path

from simgym.benchmarks.measuring import Metrics
from simgym.benchmarks.stress import cost_alone
from simgym.output.progress import track

from ..model.robot import load_robot
from ..motions.generated import GENERATORS, generate
from ..motions.synthetic import synthetic_bvh
from .env import ENV_ID


def library(threads: int, clips: int = 440) -> Metrics:
    """Time making an env from a folder of synthetic 30 fps BVH files, in a new process each time.

    The first load on all cores is compared with one on one core, with a second load, and with
    the first load of a tenth of the files. Memory is the peak beyond an env with one clip,
    with the workers.
    """
    robot = load_robot()
    texts = [synthetic_bvh(generate(name, robot), robot, 30) for name in GENERATORS]
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(folder, "library")
        (tenth := whole / "tenth").mkdir(parents=True)
        for number in range(clips):
            # Each file has a rate of its own, so that no two give the same clip.
            period = f"Frame Time: {1 / 30 + number * 1e-6:.9f}"
            text = texts[number % len(texts)].replace(f"Frame Time: {1 / 30:.9f}", period)
            ((tenth if number < clips // 10 else whole) / f"{number}.bvh").write_text(text)
        loads = {
            "warm_up": (whole / "tenth" / "0.bvh", 1, "warm"),  # so that no other compiles kernels
            "first": (whole, threads, "shared"),
            "second": (whole, threads, "shared"),
            "one_core": (whole, 1, "alone"),
            "tenth": (tenth, threads, "tenth"),
        }
        costs = {}
        for name, (motions, count, cache) in track(list(loads.items()), "Loading a library"):
            settings = {"motions": str(motions), "num_threads": count}
            costs[name] = cost_alone(ENV_ID, settings, str(Path(folder, cache)))
    del costs["warm_up"]
    seconds = {name: cost[0] for name, cost in costs.items()}
    return {
        "first_load_times_one_core": seconds["one_core"] / seconds["first"],
        "second_load_times_first": seconds["first"] / seconds["second"],
        "seconds_over_a_tenth": seconds["first"] / seconds["tenth"],
        "clips": clips,
        **{f"{name}_seconds": value for name, value in seconds.items()},
        **{f"{name}_mb": cost[1] for name, cost in costs.items()},
    }
