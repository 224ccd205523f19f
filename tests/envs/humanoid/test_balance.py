from types import SimpleNamespace

import numpy as np
import pytest
import torch

from simgym.envs.humanoid.imagination.balance import balance
from simgym.envs.humanoid.imagination.body import move
from simgym.envs.humanoid.imagination.crowding import MARGIN, crowding
from simgym.envs.humanoid.model.hull import Hull
from simgym.envs.humanoid.motions.clip import FPS
from simgym.envs.humanoid.motions.varying.pacing import leap, pace
from simgym.envs.humanoid.safety import GRAVITY, PENDULUM_SECONDS
from simgym.jit.fused import Fused

FRAMES = 200
SOLES = np.array([[[x, y] for x in (-0.1, -0.1, 0.1, 0.1)] for y in (0.1, -0.1)])


def balanced(centres, left_heights, knee_height=0.3):
    """The feet stay at y = 0.1 and -0.1, and the left one rises to `left_heights`."""
    clip = SimpleNamespace(
        qpos=np.zeros(FRAMES),
        clip_start=np.zeros(FRAMES, int),
        clip_end=np.full(FRAMES, FRAMES - 1),
    )
    clearances = np.zeros((FRAMES, 9))
    clearances[:, :4], clearances[:, 8] = np.reshape(left_heights, (-1, 1)), knee_height
    soles = np.tile(SOLES, (FRAMES, 1, 1, 1))
    return balance(clip, np.broadcast_to(centres, (FRAMES, 2)), soles, clearances, 1.0)


def test_the_capture_point_moves_onto_the_standing_foot_before_the_other_lifts():
    shift, bearing = balanced([0.0, 0.0], 0.2 * (np.arange(FRAMES) >= 100))
    np.testing.assert_allclose(shift[:50], 0, atol=1e-9)
    np.testing.assert_allclose(shift[100:], np.tile([0, -0.1], (100, 1)), atol=1e-9)
    early = 100 - round(PENDULUM_SECONDS * FPS)
    assert shift[early, 1] == pytest.approx(-0.1 / np.e, rel=0.15)
    assert bearing[0, 1] == pytest.approx(0.5)
    assert bearing[-1, 1] > 0.9


def test_a_hovering_foot_floor_work_and_a_falling_pendulum_need_no_shift():
    assert not balanced([0.0, 0.0], 0.03)[0].round(9).any()
    assert not balanced([0.3, 0.0], 0.2, knee_height=0.0)[0].any()
    seconds = np.arange(FRAMES) / FPS
    leaning = 0.05 * np.cosh((seconds - 2).clip(-1.2, 1.2) / PENDULUM_SECONDS) - 0.1
    heights = 0.2 * (np.abs(seconds - 2) < 0.35)
    assert abs(balanced(np.outer(leaning, [0, 1]), heights)[0][90, 1]) < 0.001


def test_crowding_is_the_overlap_of_the_legs_and_its_gradient_parts_them(robot):
    joints = len(robot.joint_names)
    formula = Fused(
        lambda angles: [crowding(robot, move(robot, angles, np.zeros(3), np.zeros(joints)))],
        [joints],
        [],
    )
    legs = np.concatenate([robot.tree.path(robot.pelvis, foot) for foot in robot.feet]) - 1
    angles = np.tile(robot.default_pose, (200, 1))
    angles[1:, legs] += np.random.default_rng(0).normal(0, 0.3, (199, len(legs)))
    hull = Hull.of(robot)
    hull = hull._replace(pairs=hull.pairs[np.isin(hull.capsule_link[hull.pairs] - 1, legs).all(1)])
    depths = hull.overlaps(np.hstack([np.tile([0, 0, 1, 1, 0, 0, 0], (200, 1)), angles]))[0]
    given = torch.tensor(angles, dtype=torch.float32, requires_grad=True)
    costs = formula(given)[0][:, 0]
    touching, lacks = depths > 0, costs.detach().sqrt().numpy()
    assert lacks[0] == 0
    assert touching.sum() > 10
    shares = lacks[touching] / (depths[touching] + MARGIN)
    assert shares.min() == pytest.approx(1, abs=0.01)
    costs.sum().backward()
    parted = formula((given - 0.5 * given.grad).detach())[0][:, 0]
    assert (parted < costs)[touching].all()


def standing(robot, frames):
    qpos = np.tile(np.r_[0, 0, 0, 1, 0, 0, 0, robot.default_pose], (frames, 1))
    qpos[:, 2] -= robot.sole_heights(qpos).min()
    return qpos


def test_a_leap_keeps_its_speed_and_falls_as_gravity_has_it(robot):
    qpos = standing(robot, 30)
    qpos[:, 0] = 2 * np.arange(30) / FPS
    leaping, sources = leap(qpos, slice(10, 13), 24)
    assert (len(leaping), sources[0], sources[-1]) == (51, 0, 28)
    np.testing.assert_allclose(np.diff(leaping[:, 0]) * FPS, 2)
    np.testing.assert_allclose(np.diff(leaping[16:29, 2], 2) * FPS**2, -GRAVITY, rtol=0.02)
    np.testing.assert_allclose(leaping[[0, -1], 2], qpos[0, 2])


def test_only_a_lifted_leg_is_held_for_longer(robot):
    qpos, random = standing(robot, 100), np.random.default_rng(0)
    assert all(len(pace(qpos, robot, random)[0]) == 100 for _ in range(10))
    hip = 7 + robot.joint_names.index("left_hip_pitch_joint")
    qpos[:, hip] -= 1.2 * np.exp(-0.5 * ((np.arange(100) - 50) / 8) ** 2)
    paced, sources = max(
        (pace(qpos, robot, random) for _ in range(10)), key=lambda one: len(one[0])
    )
    lifted = [(robot.sole_heights(one)[:, 0] > 0.05).sum() for one in (qpos, paced)]
    assert lifted[1] > lifted[0] + FPS / 2
    np.testing.assert_allclose(paced, qpos[sources], atol=0.1)
