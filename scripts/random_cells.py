"""Score the arm's expert in random cells of primitives, and list each that is refused or fails.

    python -m scripts.random_cells --cells 50 --episodes 100 [--robot FILE]

Sizes are drawn up to the limits of docs/cell.md, for the gripper of the arm that is given.
"""

import argparse
import math
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any

from simgym import UserError
from simgym.envs.arm.env import ArmConveyor, ArmPick, ArmSort, ArmTask
from simgym.envs.arm.model.design import Arm, builtin_arm
from simgym.envs.arm.own.arm.inferring import load_arm
from simgym.errors import SimgymWarning

TASKS, TARGET = (ArmPick, ArmSort, ArmConveyor), 0.95
STEEL = 7850
"""No object is heavier than the box around it would be in this density."""


def draw_object(arm: Arm, random: Random) -> dict[str, Any]:
    """Draw a primitive that the gripper of `arm` is stated to take."""
    fine, shape = float(arm.dims.fine), random.choice(["box", "box", "cylinder", "sphere"])
    width = random.uniform(0.01, arm.dims.stroke - 0.01 * fine)
    length, height = (
        random.uniform(width, max(width, 0.15 * fine)),
        random.uniform(0.005, 0.1 * fine),
    )
    cylinders = [width, width, height], [length, width, width]
    size = {"box": [length, width, height], "cylinder": random.choice(cylinders)}
    friction = random.uniform(0.4, 1.5)
    sides = size.get(shape, [width] * 3)
    most = max(min(0.025 * arm.dims.force * min(friction, 1), STEEL * math.prod(sides)), 0.003)
    mass = 0.002 * (most / 0.002) ** random.random()
    return {"shape": shape, "size": sides, "mass": mass, "friction": friction}


def draw_cell(arm: Arm, random: Random) -> dict[str, Any]:
    """Draw up to six kinds of object and four bins. In half of the cells, the bins have places."""
    objects = {f"part{n}": draw_object(arm, random) for n in range(random.randint(2, 6))}
    longest, fine = max(max(one["size"][:2]) for one in objects.values()), float(arm.dims.fine)
    bins: dict[str, Any] = {f"tote{n}": {} for n in range(random.randint(1, 4))}
    taken: list[tuple[list[float], float]] = []
    for one in bins.values() if random.random() < 0.5 else ():
        sides = [random.uniform(max(1.1 * longest, 0.1 * fine), 0.22 * fine) for _ in range(2)]
        for _ in range(100):
            radius, bearing = random.uniform(0.3, 0.55) * arm.length, random.uniform(-1.7, 1.7)
            place = [radius * math.cos(bearing), radius * math.sin(bearing)]
            if all(math.dist(place, other) > 0.71 * (max(sides) + side) for other, side in taken):
                one |= {"position": place, "size": [*sides, random.uniform(0.03, 0.12) * fine]}
                taken.append((place, max(sides)))
                break
    return {"objects": objects, "bins": bins}


def play(task: type[ArmTask], cell: dict[str, Any], episodes: int) -> tuple[float, Counter[str]]:
    """Return the expert's success rate, and its failures by cause."""
    with closing(task(episodes, obs="state", autoreset_mode="Disabled", **cell)) as env:
        env.reset(seed=0)
        while True:
            _, _, terminated, truncated, info = env.step(env.expert_action())
            if (terminated | truncated).all():
                return info["is_success"].mean(), Counter(filter(None, map(str, info["failure"])))


def main() -> None:
    """Try each cell in each task, and count the outcomes."""
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--cells", type=int, default=50)
    parser.add_argument("--first", type=int, default=0, help="The seed of the first cell.")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--robot")
    given = parser.parse_args()
    warnings.simplefilter("ignore", SimgymWarning)
    arm = load_arm(Path(given.robot)) if given.robot else builtin_arm()
    outcomes: dict[str, Counter[str]] = {task.__name__: Counter() for task in TASKS}
    for seed in range(given.first, given.first + given.cells):
        cell = draw_cell(arm, Random(seed)) | {"robot": given.robot}
        for task in TASKS:
            try:
                success, failures = play(task, cell, given.episodes)
                outcome, note = (
                    "met" if success >= TARGET else "missed",
                    f"{success:.0%} {dict(failures)}",
                )
            except UserError as error:
                outcome, note = "refused", str(error)
            outcomes[task.__name__][outcome] += 1
            if outcome != "met":
                print(f"Cell {seed}, {task.__name__}, {outcome}: {note}", flush=True)
    print(*(f"{name}: {dict(counts)}" for name, counts in outcomes.items()), sep="\n")


if __name__ == "__main__":
    main()
