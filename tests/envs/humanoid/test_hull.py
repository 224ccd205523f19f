import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simgym.envs.humanoid.model.hull import Hull
from simgym.envs.humanoid.model.kinematics import links_of_bodies


@pytest.fixture(scope="module")
def poses(robot):
    random = np.random.default_rng(0)
    joints = random.uniform(robot.lower, robot.upper, (40, 29)) / 2
    return np.hstack([np.tile([0, 0, 1.5], (40, 1)), Rotation.random(40, random).as_quat(), joints])


def distances(robot, qpos, pairs):
    data = mujoco.MjData(robot.model)
    data.qpos[:] = qpos
    mujoco.mj_kinematics(robot.model, data)
    return np.array([mujoco.mj_geomDistance(robot.model, data, *pair, 9, None) for pair in pairs])


def test_a_links_height_is_mujocos_distance_to_the_floor(robot, poses):
    model = robot.model
    geoms = np.flatnonzero((model.geom_contype | model.geom_conaffinity) * model.geom_bodyid)
    links = links_of_bodies(model)[model.geom_bodyid[geoms]]
    for qpos, heights in zip(poses, Hull.of(robot).heights(poses), strict=True):
        expected = np.full(len(heights), np.inf)
        np.minimum.at(expected, links, distances(robot, qpos, [(0, geom) for geom in geoms]))
        np.testing.assert_allclose(heights, expected, atol=2e-3)


def test_the_deepest_overlap_is_mujocos_between_those_links(robot, poses):
    model, (depths, links) = robot.model, Hull.of(robot).overlaps(poses)
    is_limb = (model.geom_contype | model.geom_conaffinity > 0) & (model.geom_size[:, 0] > 0.01)
    link_of = np.where(is_limb, links_of_bodies(model)[model.geom_bodyid], -1)
    assert 5 < (depths > 0).sum() < 35
    for qpos, depth, pair in zip(
        poses[depths > 0], depths[depths > 0], links[depths > 0], strict=True
    ):
        first, second = (np.flatnonzero(link_of == link) for link in pair)
        pairs = [(one, other) for one in first for other in second]
        assert -distances(robot, qpos, pairs).min() == pytest.approx(depth, abs=1e-4)
