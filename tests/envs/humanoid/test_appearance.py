from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from simgym import UserError
from simgym.camera import Shape
from simgym.camera.meshes import triangles_of
from simgym.envs.humanoid.model.inference.meshes import unpack_meshes
from simgym.envs.humanoid.model.robot import load_robot
from simgym.envs.humanoid.rendering.appearance import Appearance
from tests.conftest import DATA, HUMANOID, needs_data

pytestmark = pytest.mark.slow


@needs_data
@pytest.mark.filterwarnings("ignore::simgym.SimgymWarning")
@pytest.mark.parametrize("file", ["g1/g1_29dof_rev_1_0.urdf", "t1/T1_23dof.xml"])
def test_a_makers_meshes_move_with_the_robot_that_is_simulated(file):
    robot = load_robot(DATA / "robots" / file)
    appearance, data = Appearance(robot, None, with_ghost=True), mujoco.MjData(robot.model)
    data.qpos[:] = np.random.default_rng(0).uniform(-1, 1, len(data.qpos))
    mujoco.mj_normalizeQuat(robot.model, data.qpos)
    mujoco.mj_kinematics(robot.model, data)
    shown = mujoco.MjData(appearance.model)
    appearance.pose(data.qpos, data.qpos, data=shown)
    for name in robot.link_names[1:]:
        for own in (name, f"ghost_{name}"):
            np.testing.assert_allclose(shown.body(own).xpos, data.body(name).xpos, atol=1e-4)
    shapes = appearance.shapes
    roots = shapes.looks.table[(shapes.kind == Shape.MESH) & (shapes.rgba[:, 3] == 1), 0]
    assert sum(len(triangles_of(shapes.looks.forest, int(root))) for root in roots) > 100_000


@needs_data
def test_looks_change_the_picture_and_nothing_else():
    looks = DATA / "robots/g1/g1_29dof_rev_1_0.xml"
    envs = [gym.make(HUMANOID, render_mode="rgb_array", looks=one) for one in (None, looks)]
    np.testing.assert_equal(*(env.reset(seed=0)[0] for env in envs))
    assert 0.01 < np.not_equal(*(env.render() for env in envs)).mean() < 0.2
    other = gym.make_vec(HUMANOID, 1, looks=DATA / "robots/t1/T1_23dof.xml")
    other.reset()
    with pytest.raises(UserError, match="does not have the joints"):
        other.draw(0, (8, 8))


def test_a_flat_mesh_in_a_text_file_is_kept_whole():
    square = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 0, 0), (1, 1, 0), (0, 1, 0)]
    Path("a.stl").write_text("solid a\n" + "".join(f"vertex {x} {y} {z}\n" for x, y, z in square))
    spec = mujoco.MjSpec()
    spec.add_mesh(name="a", file=str(Path("a.stl").absolute()))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="a", contype=0, conaffinity=0)
    unpack_meshes(spec)
    assert spec.compile().nmeshface == 2
