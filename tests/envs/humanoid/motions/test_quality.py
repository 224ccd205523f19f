from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simgym.envs.humanoid.model.hull import Hull
from simgym.envs.humanoid.model.scene import read_scene
from simgym.envs.humanoid.motions.library.feasibility import find_problems
from simgym.envs.humanoid.motions.library.quality import measure
from tests.envs.humanoid.motions.libraries import BOX
from tests.envs.humanoid.poses import shifted

TIME = np.arange(101) / 50


@pytest.fixture
def standing(walk):
    return np.tile(walk.qpos[0], (len(TIME), 1))


def grounded(qpos, robot):
    return shifted(qpos, 2, -Hull.of(robot).heights(qpos).min(axis=1))


def lying(qpos, robot):
    qpos = qpos.copy()
    qpos[:, 3:7] = Rotation.from_euler("y", -np.pi / 2).as_quat(scalar_first=True)
    return grounded(qpos, robot)


def test_a_clean_walk_measures_clean(robot, walk):
    found = measure(walk.qpos, robot)
    assert max(found.penetration_cm, found.self_overlap_cm, found.foot_slide_cm_per_s / 5) < 0.5
    assert found.airborne_seconds == found.floor_work_percent == found.speed_limits_percent == 0
    assert (found.seconds, found.top_speed_m_per_s) == pytest.approx((6, 0.85), abs=0.1)
    assert find_problems(walk.qpos, robot) == ()


def test_each_figure_measures_what_was_done_to_a_pose(robot, standing):
    def of(column, amount):
        qpos = shifted(standing, column, amount)
        assert find_problems(qpos, robot) == ()
        return measure(qpos, robot)

    assert of(2, -0.04).penetration_cm == pytest.approx(4, abs=0.2)
    assert of(2, 0.2 * (abs(TIME - 1) < 0.29)).airborne_seconds == pytest.approx(0.58)
    skating = of(1, 0.25 * TIME)
    assert (skating.foot_slide_cm_per_s, skating.travel_m) == pytest.approx((25, 0.5))
    assert measure(shifted(shifted(standing, 1, 0.25 * TIME), 2, 0.02), robot)[2] == skating[2]

    wrist = robot.joint_names.index("left_wrist_roll_joint")
    twisted = of(7 + wrist, (robot.upper[wrist] - standing[0, 7 + wrist]) * (TIME > 1.5))
    assert twisted.limited_joint == "left_wrist_roll_joint"
    assert (twisted.joint_limits_percent, twisted.speed_limits_percent) == pytest.approx(
        (25, 1), abs=0.3
    )
    crossed = of(7 + robot.joint_names.index("left_hip_roll_joint"), -0.35)
    assert crossed.self_overlap_cm > 2
    assert "left" in crossed.overlapping_links
    assert "right" in crossed.overlapping_links


def test_floor_work_is_no_problem(robot, standing):
    qpos = lying(standing, robot)
    assert find_problems(qpos, robot) == ()
    assert measure(qpos, robot).floor_work_percent == 100


def test_each_warning_has_its_remedy(robot, standing):
    seated = standing.copy()
    for name, angle in (("hip_pitch", -1.5), ("knee", 1.5), ("ankle_pitch", 0)):
        seated[:, [7 + n for n, joint in enumerate(robot.joint_names) if name in joint]] = angle
    for qpos, start, remedy in (
        (shifted(standing, 2, 0.15 * (TIME > 0.5)), "No link is near the ground for 1.5", "scene"),
        (shifted(standing, 2, -0.1), "The robot is inside the ground", "--start"),
        (grounded(seated, robot), "The robot sits or leans on nothing", "--scene"),
        (shifted(standing, 0, 12 * TIME), "The root moves faster than anyone runs: 12", "rate"),
    ):
        (warning,) = find_problems(qpos, robot)
        assert warning.startswith(start)
        assert remedy in warning


def test_a_scenes_surfaces_are_ground(robot, standing):
    Path("box.xml").write_text(BOX.format(0.15))
    scene = read_scene(Path("box.xml"))
    for qpos in (standing, lying(standing, robot)):
        assert find_problems(shifted(qpos, 2, 0.15), robot, scene) == ()
        sunk = measure(shifted(qpos, 2, 0.12), robot, scene)
        assert sunk.penetration_cm == pytest.approx(3, abs=0.2)
