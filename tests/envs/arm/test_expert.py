import numpy as np
import pytest

from simgym.envs.arm.language import decode
from tests.envs.arm.helpers import (
    CONVEYOR,
    PICK,
    SORT,
    drop,
    every_task,
    finish,
    follow,
    make,
    until_lifted,
)
from tests.helpers import assert_same


@pytest.mark.slow
@every_task
@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({}, 0.98),
        ({"difficulty": "hard"}, 0.9),
        ({"disturbances": {"object_moved": 0.5}}, 0.9),
        ({"action": "joint", "layout": "repeated", "split": "unseen"}, 0.9),
    ],
)
def test_the_expert_succeeds_and_holds_firmly(task, settings, least):
    info = finish(make(task, 16 if settings else 50, **settings))
    assert info["is_success"].mean() >= least
    assert 0 < info["metrics"]["slip_mm"].max() < 2


@pytest.mark.slow
@every_task
def test_random_actions_fail(task):
    env = make(task, 24, episode_seconds=8)
    env.action_space.seed(0)
    info = finish(env, env.action_space.sample)
    assert not info["is_success"].any()
    assert all(info["failure"])


def test_the_expert_recovers_from_a_dropped_object():
    env = make(count=1)
    slot = until_lifted(env)
    for _ in range(4):
        env.step([[0, 0, 0, 0, -1]])
    assert env.assess().held[0] < 0
    assert env.cell.poses[0, slot, 2] < 0.04
    assert finish(env)["is_success"][0]


def test_the_expert_puts_back_an_object_that_is_not_wanted():
    env = make(count=1, episode_seconds=20)
    slot = until_lifted(env)
    env.scene.goal[0, [slot, (slot + 1) % 3]] = -1, 0
    assert "because unwanted" in reasoning(env)
    assert finish(env)["is_success"][0]


def test_labels_depend_on_the_state_alone():
    env, twin = make(SORT), make(SORT, seed=9)
    follow(env, 33)
    follow(twin, 5)
    twin.set_state(env.get_state())
    assert_same(env.labels(), twin.labels())
    assert_same(env.labels(), env.labels())


def reasoning(env):
    return decode(env.labels()["reasoning"][0], env.label_spec["reasoning"]["vocabulary"])


def test_the_reasoning_says_what_is_where_what_is_done_and_what_is_next():
    env = make(SORT, 1, instruction="cubes to white and everything else to black")
    items = env.objects[0]
    ball = next(slot for slot, item in enumerate(items) if item.shape != "cube")
    drop(env, ball, *env.scene.bins[0, 1])
    where, done, plan = reasoning(env).split(" . ")
    assert all(str(item) in where for item in items)
    assert f"{items[ball]} in black" in where
    assert done == f"done 1 of {len(items)}"
    target = items[env.assess().target[0]]
    why = "white because cube" if target.shape == "cube" else "black because other"
    assert plan == f"next reach {target} for {why} <end>"


@pytest.mark.parametrize("task", [SORT, CONVEYOR])
def test_labels_fit_their_spec_and_the_waypoints_are_passed(task):
    env = make(task, 12, difficulty="hard")
    spec, first, subgoals, tools = env.label_spec, env.labels(), [], []
    for _ in range(32):
        labels = env.labels()
        assert {k: list(v.shape[1:]) for k, v in labels.items()} == {
            k: spec[k]["shape"] for k in labels
        }
        assert ((labels["reasoning"] == 1).sum(1) == 1).all()  # it ends within its 64 tokens
        subgoals.append(labels["subgoal"][0])
        tools.append(follow(env, 1)[0][0]["proprio"][:, :3])
    names = [spec["subgoal"]["vocabulary"][index] for index in dict.fromkeys(subgoals)]
    assert names[:5] == ["reach", "grasp", "lift", "carry", "release"]
    misses = np.linalg.norm(np.array(tools)[:, :, None] - first["waypoints"], axis=-1).min(0)
    assert (np.median(misses, axis=0) < 0.08).all()


@pytest.mark.parametrize("action", ["cartesian", "joint"])
@pytest.mark.parametrize("task", [PICK, CONVEYOR])
def test_its_chunks_succeed_when_eight_actions_of_each_are_played_blind(task, action):
    env = make(task, 16, action=action)
    state, queue = env.get_state(), []
    np.testing.assert_array_equal(env.labels()["chunk"][:, 0], env.expert_action())
    assert_same(env.get_state(), state)

    def act():
        queue[:] = queue or env.labels()["chunk"].swapaxes(0, 1)[:8]
        return queue.pop(0)

    assert finish(env, act)["is_success"].sum() >= 15


def test_entities_are_where_the_shifted_cameras_see_them():
    shift = {"camera_shift": 1.0}
    env = make(CONVEYOR, 6, obs="pixels", segmentation=True, disturbances=shift)
    obs, labels = follow(env, 6)[-1][0], env.labels()
    names, rows = np.array(env.label_spec["traits"]["names"]), np.arange(6)
    for row, items in enumerate(env.objects):
        kinds = [" ".join(names[:9][traits[:9] > 0]) for traits in labels["traits"][row, :6]]
        assert list(filter(None, kinds)) == list(map(str, items))
    focus = labels["focus"]
    assert labels["pending"].nonzero()[1].tolist() == focus.tolist()
    for image, points in (
        ("", labels["image_things"][rows, focus]),
        ("wrist_", labels["wrist_target"]),
    ):
        x, y = ((points.T + 1) * 48).astype(int).clip(0, 95)
        assert (obs[f"{image}segmentation"][rows, y, x] == 7 + focus).sum() >= 5
