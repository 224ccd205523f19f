import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simgym.disturbances.choice import fitting
from tests.envs.arm.helpers import CONVEYOR, PICK, SORT, finish, follow, make
from tests.helpers import assert_same

SMALL = {"obs": "pixels", "image_size": 16, "mode": "NextStep"}


@pytest.fixture(scope="module")
def names():
    return fitting(make(CONVEYOR, 1, **SMALL).disturbance_suite.world)


@pytest.mark.slow
def test_level_0_changes_no_bit_and_level_1_changes_what_is_seen(names):
    def seen(disturbances):
        return [
            step[0] for step in follow(make(CONVEYOR, 2, disturbances=disturbances, **SMALL), 14)
        ]

    plain = seen({})
    assert len(names) == 20
    assert_same(seen(dict.fromkeys(names, 0)), plain)
    for name in names:
        with pytest.raises(AssertionError):
            assert_same(seen({name: 1}), plain)


@pytest.mark.slow
def test_nothing_survives_a_reset_and_snapshots_replay_with_everything_on(names):
    everything = dict.fromkeys(names, 0.1) | {
        "object_removed": 0.4,
        "instruction_switch": 0.5,
        "distractors": 0.5,
    }
    used, fresh, twin = (
        make(CONVEYOR, 3, seed, disturbances=everything, **SMALL) for seed in range(3)
    )
    follow(used, 40)
    assert_same(used.reset(seed=5), fresh.reset(seed=5))
    assert_same(follow(used, 10), follow(fresh, 10))
    while not (used.assess().held >= 0).any():
        follow(used, 1)
    twin.set_state(used.get_state())
    assert_same(follow(used, 300), follow(twin, 300))


def test_a_moved_object_jumps_by_its_level():
    env = make(count=32, disturbances={"object_moved": 0.5})
    slots = np.arange(32), env.assess().target.copy()
    jumps, before = np.zeros(32), env.cell.poses[slots]
    for _ in range(10):
        count = follow(env, 1)[0][4]["disturbances"]["object_moved"]["count"]
        now = (count > 0) & (jumps == 0)
        jumps[now] = np.linalg.norm(env.cell.poses[slots] - before, axis=1)[now]
    assert np.median(jumps) == pytest.approx(0.08, abs=0.002)


def test_a_removed_object_is_unseen_and_waited_for():
    env = make(count=1, obs="pixels", segmentation=True, disturbances={"object_removed": 1})
    slot = env.assess().target[0]
    while not env.scene.away.any():
        obs = follow(env, 1)[0][0]
    assert not any((obs[name] == 7 + slot).any() for name in ("segmentation", "wrist_segmentation"))
    assert env.label_spec["subgoal"]["vocabulary"][env.labels()["subgoal"][0]] == "wait"
    info = finish(env)
    assert info["is_success"][0]
    assert info["metrics"]["seconds"][0] > 3.5


@pytest.mark.parametrize("task", [PICK, SORT])
def test_a_switched_instruction_is_observed_and_counts(task):
    env = make(task, 6, disturbances={"instruction_switch": 1})
    texts, goals, tokens = env.instruction, env.scene.goal.copy(), env.scene.instruction.copy()
    obs = follow(env, 12)[-1][0]
    assert (obs["instruction"] != tokens).any(1).all()
    assert (env.scene.goal != goals).any(1).all()
    info = finish(env)
    assert info["is_success"].all()
    assert (info["instruction"] != texts).all()


def test_objects_follow_the_belts_changing_speed():
    env = make(CONVEYOR, 8, disturbances={"belt_speed": {"change": 1, "interval": 0.5}})
    steps = [
        (env.step(env.hold_action())[0]["proprio"][:, -1], env.qvel[:, 9].copy()) for _ in range(15)
    ]
    belt, objects = np.swapaxes(steps, 0, 1)
    assert np.ptp(belt, axis=0).min() > 0.005
    assert np.median(np.abs(belt - objects)) < 0.002


def test_a_shifted_camera_is_6_cm_and_6_degrees_off():
    plain, shifted = (
        make(disturbances={"camera_shift": level}, **SMALL).cameras.views(np.arange(4))[1]
        for level in (0, 1)
    )
    a, b = plain["image"], shifted["image"]
    np.testing.assert_allclose(np.linalg.norm(a.position - b.position, axis=1), 0.06)
    turns = Rotation.from_matrix(a.rotation.swapaxes(1, 2) @ b.rotation)
    np.testing.assert_allclose(np.degrees(turns.magnitude()), 6)
    assert_same(plain["wrist_image"].position, shifted["wrist_image"].position)
