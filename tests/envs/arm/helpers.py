from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest

PICK, SORT, CONVEYOR = TASKS = [f"simgym/Arm{name}-v0" for name in ("Pick", "Sort", "Conveyor")]
CELL = Path(__file__).parents[3] / "examples/sorting_cell/cell.yaml"
ERASER = {"shape": "box", "size": [0.06, 0.03, 0.025], "mass": 0.03}
every_task = pytest.mark.parametrize("task", TASKS)


def make(task=PICK, count=4, seed=0, obs="state", mode="Disabled", **settings):
    env = gym.make_vec(task, count, obs=obs, autoreset_mode=mode, **settings)
    env.reset(seed=seed)
    return env


def follow(env, steps):
    return [env.step(env.expert_action()) for _ in range(steps)]


def finish(env, act=None):
    """The last info of every env's episode."""
    while True:
        _, _, terminated, truncated, info = env.step(act() if act else env.expert_action())
        if (terminated | truncated).all():
            return info


def until_lifted(env):
    """Follow the expert until env 0 has its object well off the table, and return its slot."""
    while not follow(env, 1)[0][4]["metrics"]["lifted"][0]:
        pass
    return env.assess().held[0]


def drop(env, slot, x, y):
    env.cell.put(*(np.array([value]) for value in (0, slot, x, y, 0.0)))


def posed(env, row=0):
    model = env.physics.batch.get_model(row)
    data = mujoco.MjData(model)
    data.qpos[:] = env.qpos[row]
    mujoco.mj_forward(model, data)
    return model, data
