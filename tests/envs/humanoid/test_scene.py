import runpy
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from simgym import SimgymWarning, UserError
from simgym.adapters.making import hash_env
from simgym.envs.humanoid.model.scene import read_scene
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.export.standalone import plan_programs
from tests.conftest import HUMANOID, ROOT
from tests.envs.humanoid.onboard.test_controller import _reading
from tests.envs.humanoid.poses import carry, deepest_contact, shifted

CORNERS = " ".join(f"{x} {y} {z}" for x in (-1, 1) for y in (-1, 1) for z in (0, 0.3))
PLATFORMS = {
    "box": '<geom name="pelvis" type="box" size="1 1 .3" contype="8" conaffinity="8"',
    "mesh": '<geom type="mesh" mesh="dark"',
    "field": '<geom type="hfield" hfield="dark" pos="0 0 .2"',
    "plane": '<geom name="floor" type="plane" size="0 0 1" pos="0 0 .3"',
}
"""Each has its top at 0.3 m. Their names are the G1's too."""
ASSETS = f"""<mesh name="dark" vertex="{CORNERS}"/><material name="dark" rgba="1 0 0 1"/>
<hfield name="dark" size="2 2 .1 .1" nrow="2" ncol="4" elevation="1 1 1 0 1 1 1 0"/>"""


def write_scene(geoms, name="scene.xml", assets=ASSETS):
    Path(name).write_text(f"<mujoco><asset>{assets}</asset><worldbody>{geoms}</worldbody></mujoco>")
    return Path(name)


def make(count=1, **settings):
    return gym.make_vec(HUMANOID, count, num_threads=1, **settings)


@pytest.fixture
def raised(robot, walk):
    """The first steps of the walk, 0.3 m up."""
    save_clip(Clip("raised", shifted(walk.qpos[:60], 2, 0.3)), robot, Path("raised.npz"))
    save_clip(Clip("level", walk.qpos[:60]), robot, Path("level.npz"))
    return "raised.npz"


def test_heights_are_where_mujocos_rays_meet_the_scene():
    random = np.random.default_rng(0)
    samples = " ".join(map(str, random.random(20)))
    hills = f'<hfield name="hills" size="2 1 .3 .1" nrow="4" ncol="5" elevation="{samples}"/>'
    shapes = ["box", "sphere", "capsule", "ellipsoid", "cylinder"]
    path = write_scene(
        '<geom type="plane" size="0 0 1" euler="3 -5 0"/>'
        '<geom type="hfield" hfield="hills" pos="0 1.5 .4" euler="0 0 25"/>'
        '<body pos="0 -2 .5" euler="10 20 30"><geom type="mesh" mesh="dark"/></body>'
        + "".join(
            f'<geom type="{kind}" size=".3 .2 .25" pos="{x - 2} 0 .6" euler="20 40 {x}0"/>'
            for x, kind in enumerate(shapes)
        ),
        assets=ASSETS + hills,
    )
    model = mujoco.MjModel.from_xml_path(str(path))
    data, hit = mujoco.MjData(model), np.zeros(1, np.int32)
    mujoco.mj_forward(model, data)
    points, down = random.uniform([-2.5, -2.5, 5], [2.5, 2.5, 5], (1500, 3)), np.array([0, 0, -1.0])
    rays = [(5 - mujoco.mj_ray(model, data, p, down, None, 1, -1, hit), hit[0]) for p in points]
    (wanted, geoms), found = np.transpose(rays), read_scene(path).heights(points)
    assert len(set(geoms)) == model.ngeom
    assert np.mean(np.abs(found - wanted) < 0.005) > 0.98  # but at the rims of round shapes
    np.testing.assert_allclose(*np.array([found, wanted])[:, geoms == 1], atol=1e-6)


def test_what_is_overhead_or_only_for_show_is_no_ground():
    table = '<geom type="box" size="1 1 .02" pos="0 0 .68"/>'
    scene = read_scene(write_scene(table + '<geom size=".3" contype="0" conaffinity="0"/>'))
    heights = scene.heights([[0, 0, 0.59], [0, 0, 0.61], [0, 0, 3], [2, 0, 3], [0, 0, -1]])
    np.testing.assert_allclose(heights, [0, 0.7, 0.7, 0, 0], atol=1e-9)


@pytest.mark.filterwarnings("ignore::simgym.SimgymWarning")
@pytest.mark.parametrize("physics", ["fast", "accurate"])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_on_a_platform_all_is_as_on_the_floor(raised, platform, physics):
    scene = write_scene(PLATFORMS[platform] + "/>")
    results = []
    for settings in ({"motions": raised, "scene": scene}, {"motions": "level.npz"}):
        env = make(physics=physics, start="first", **settings)
        first = env.reset(seed=0)[0]
        for _ in range(15):
            *_, info = env.step(np.zeros((1, 29)))
        results.append((first, env.qpos[0, 2], info["metrics"]["foot_slide_mm_s"][0]))
    (high, high_z, slide), (low, low_z, _) = results
    for part in high:
        np.testing.assert_allclose(high[part], low[part], atol=1e-5)
    assert high_z - low_z == pytest.approx(0.3, abs=0.005)
    assert slide > 0


@pytest.mark.filterwarnings("ignore::simgym.SimgymWarning")
@pytest.mark.parametrize("platform", ["box", "mesh", "field"])
def test_a_video_shows_the_scene_and_looks_at_the_robot(raised, platform):
    scene = write_scene(PLATFORMS[platform] + ' material="dark"/>')
    env = make(motions=raised, scene=scene)
    env.reset(seed=0)
    red, green, _ = np.moveaxis(env.draw(0, (160, 90))[15:].astype(int), -1, 0)
    assert (red - green > 100).mean() > 0.1
    ghost = np.nonzero(green - red > 30)[0]
    assert 0 < ghost.min() < 15 < 50 < ghost.max() < 70


def test_a_start_is_lifted_out_of_a_platform_but_not_up_a_wall():
    wall = '<geom type="box" size=".5 1 .04" pos=".605 0 .04"/>'  # 5 mm into the toes
    for geoms, lift in ((PLATFORMS["box"] + "/>", 0.3), (wall, 0)):
        env = make(motions="stand", scene=write_scene(geoms), start="first", start_noise=0)
        env.reset(seed=0)
        assert env.qpos[0, 2] - env.reference_qpos[0, 2] == pytest.approx(lift, abs=0.002)


@pytest.mark.parametrize("physics", ["fast", "accurate"])
def test_the_scene_has_its_own_friction_and_the_disturbance_scales_it(physics):
    scene = write_scene('<geom type="box" size="1 1 .001" friction=".4" priority="1"/>')
    env = make(
        motions="stand", scene=scene, physics=physics, disturbances={"friction": {"scale": 0.5}}
    )
    env.reset(seed=0)
    for _ in range(5):
        env.step(np.zeros((1, 29)))
    model, data = env.physics.batch.get_model(0), env.physics.batch.get_data(0)
    mujoco.mj_forward(model, data)
    assert data.contact.friction[:, 0].min() == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("geoms", "message"),
    [
        ('<body name="door"><joint/><geom size="1"/></body>', "static, but 'door' can move"),
        (
            '<geom name="belt" size="1" surfacevel="1 0 0 0 0 0"/>',
            "'belt' has a surface that moves",
        ),
        ('<geom type="hfield" hfield="dark" euler="5 0 0"/>', "tilted height field"),
        ('<geom type="mesh" mesh="lost"/>', "MuJoCo cannot load it.*lost"),
        ('<include file="lost.xml"/>', "MuJoCo cannot load it.*lost"),
    ],
)
def test_a_scene_that_cannot_work_is_refused(geoms, message):
    with pytest.raises(UserError, match=f"scene.xml: .*{message}"):
        make(scene=write_scene(geoms))


def test_ground_that_the_robot_will_not_meet_gets_a_warning():
    cellar = '<geom name="cellar" type="box" size="1 1 .1" pos="0 0 -.5"/>'
    with pytest.warns(SimgymWarning, match="'cellar' has ground under the floor"):
        make(motions="stand", scene=write_scene(cellar))
    scene = read_scene(write_scene(cellar + '<geom type="plane" size="0 0 1" pos="0 0 -1"/>'))
    assert (scene.warnings, scene.heights(np.zeros(3))) == ((), pytest.approx(-0.4))
    ring = '<mesh name="ring" builtin="supertorus" params="12 .2 1 1"/>'
    (warning,) = read_scene(write_scene('<geom type="mesh" mesh="ring"/>', assets=ring)).warnings
    assert "concave" in warning


def test_includes_and_meshes_are_read_and_hashed():
    Path("room/parts").mkdir(parents=True)
    mesh = Path("room/parts/wedge.obj")
    mesh.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    write_scene('<geom mesh="wedge"/>', "room/more.xml", '<mesh file="wedge.obj"/>')
    head = '<compiler meshdir="parts"/><default><geom type="mesh" euler="0 0 90"/></default>'
    (scene := Path("room/all.xml")).write_text(f'<mujoco>{head}<include file="more.xml"/></mujoco>')
    before = hash_env(HUMANOID, {"scene": scene})["env.scene"]
    assert list(before) == ["all.xml", "more.xml", "wedge.obj"]
    assert read_scene(scene).heights([-0.25, 0.25, 9]) == pytest.approx(0.5, abs=1e-6)
    mesh.write_text(mesh.read_text().replace("v 0 0 1", "v 0 0 2.0"))
    assert hash_env(HUMANOID, {"scene": scene})["env.scene"] != before
    assert read_scene(scene).heights([-0.25, 0.25, 9]) == pytest.approx(1, abs=1e-6)


@pytest.mark.filterwarnings("ignore::simgym.SimgymWarning")
def test_what_would_not_fit_the_scene_is_refused(raised):
    ledge = write_scene('<geom type="box" size="1 .5 .15" pos="0 .5 .15"/>')
    with pytest.raises(UserError, match="mirror image of raised"):
        make(motions=raised, scene=ledge, mirror=True)
    with pytest.raises(UserError, match="variations=0"):
        make(scene=ledge, variations=1)
    assert (
        len(make(motions=raised, scene=write_scene(PLATFORMS["box"] + "/>"), mirror=True).clips)
        == 2
    )
    with pytest.raises(UserError, match=r"trained with env\.scene"):
        plan_programs(_reading(proprio=93), Path("a.onnx"), Path("a.py"), trained_with=["scene"])


@pytest.mark.slow
@pytest.mark.filterwarnings("error::simgym.SimgymWarning")
def test_the_example_steps_onto_its_box_and_needs_it(robot, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["step_up.py", "."])
    runpy.run_path(ROOT / "examples/step_up.py", run_name="__main__")
    env = make(motions="step_up.npz", scene="scene.xml", start_noise=0)
    qpos = env.clips[0].qpos
    assert ((robot.lower < qpos[:, 7:]) & (qpos[:, 7:] < robot.upper)).all()
    assert min(deepest_contact(env.model, pose) for pose in qpos) > -1e-3
    assert env.reference.features[:, -2:].any(axis=1).all()  # A foot is always on the ground.
    np.testing.assert_allclose(robot.sole_heights(qpos[[0, -1]]), [[0, 0], [0.15, 0.15]], atol=1e-3)
    assert carry(env, qpos)[0]["is_success"]

    # To stay in front of the box is within the limits on travel and on the links' heights.
    short = shifted(qpos, 0, np.linspace(0, -0.3, len(qpos)))
    short = shifted(short, 2, -robot.sole_heights(qpos).min(axis=1))
    assert carry(env, short)[0]["failure"] == "height"

    for settings, drop in (({"scene": "scene.xml"}, 0), ({}, 0.15)):
        with warnings.catch_warnings(action="ignore"):
            env = make(motions="step_up.npz", start_noise=0, **settings)
        env.reset(options={"frame": 235})
        for _ in range(14):
            env.step(np.zeros((1, 29)))
        assert env.sole_pos[..., 2].min() == pytest.approx(0.155 - drop, abs=0.01)
