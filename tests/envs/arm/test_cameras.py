from ctypes.util import find_library

import imageio_ffmpeg
import numpy as np
import pytest

from simgym.envs.arm.model.objects import BIN_NAMES, COLOURS
from simgym.envs.arm.rendering.cameras import segment_names
from tests.envs.arm.helpers import CONVEYOR, PICK, SORT, every_task, follow, make, posed
from tests.helpers import assert_same, run_python


def agreement_with_mj_ray(env):
    """The share of each camera's pixels with MuJoCo's own shape and depth."""
    ids, side, shares = np.arange(env.num_envs), env.settings.image_size, {}
    cameras, images = env.cameras.views(ids)[1], env.cameras.render(ids)
    for name, camera in cameras.items():
        across = ((np.arange(side) + 0.5) / side * 2 - 1) * np.tan(np.radians(camera.fovy) / 2)
        rays = np.stack([*np.meshgrid(across, -across), -np.ones((side, side))], -1).reshape(-1, 3)
        world = rays @ camera.rotation.swapaxes(1, 2)
        depth, geom = env.physics.batch.ray(camera.position[:, None], world)
        close = np.isclose(images[name].depth.reshape(depth.shape), depth, rtol=0, atol=1e-4)
        shares[name] = (
            (images[name].ids.reshape(geom.shape) == geom) & (close | (geom < 0))
        ).mean()
    return shares


@every_task
def test_the_ray_caster_agrees_with_mj_ray(task):
    disturbances = {"distractors": 1, "joint_offset": 0.05, "camera_shift": 1}
    env = make(task, 2, obs="pixels", depth=True, disturbances=disturbances)
    for _ in range(3):
        follow(env, 6)
        assert min(agreement_with_mj_ray(env).values()) >= 0.995


def test_the_poses_of_shapes_and_cameras_are_mujocos():
    env = make(CONVEYOR, 2, obs="pixels", image_size=8, disturbances={"joint_offset": 0.1})
    follow(env, 14)
    (shapes, cameras, _), (_, data) = env.cameras.views(np.array([1])), posed(env, 1)
    np.testing.assert_allclose(shapes.position[0], data.geom_xpos, atol=1e-7)
    np.testing.assert_allclose(shapes.rotation[0].reshape(-1, 9), data.geom_xmat, atol=1e-7)
    for name, camera in cameras.items():
        np.testing.assert_allclose(camera.position[0], data.camera(name).xpos, atol=1e-7)
        np.testing.assert_allclose(camera.rotation[0].ravel(), data.camera(name).xmat, atol=1e-7)


def test_the_target_is_seen_in_its_colour_where_its_waypoint_says():
    env = make(SORT, 6, obs="pixels", segmentation=True)
    obs = env.reset(seed=0)[0]
    points = ((env.labels()["image_waypoints"][:, 1] + 1) * 48).astype(int)
    palette, seen = np.array(list(COLOURS.values())), 0
    for row, ((x, y), slot) in enumerate(zip(points, env.assess().target, strict=True)):
        if (segment := segment_names(BIN_NAMES)[obs["segmentation"][row, y, x]]) != "robot":
            assert segment == f"object_{slot}"
            likeness = palette @ obs["image"][row, y, x] / np.linalg.norm(palette, axis=1)
            assert list(COLOURS)[likeness.argmax()] == env.objects[row][slot].colour
            seen += 1
    assert seen >= 3


def test_kept_images_are_those_that_would_be_drawn():
    env = make(count=6, obs="pixels", image_size=16)
    for step in range(30):
        obs = follow(env, 1)[0][0]
        if step == 20:
            obs = env.reset(options={"reset_mask": np.arange(6) == 2})[0]
        assert_same(obs["wrist_image"], env.cameras.render(np.arange(6))["wrist_image"].rgb)
        obs["wrist_image"][:] = 0
    assert len(set(env.episode_steps)) > 2


@pytest.mark.slow
def test_a_video_shows_the_instruction_and_moves_between_steps(cli):
    arguments = "--env", PICK, "--episodes", 1, "--video", "arm.mp4", "env.render_size=[160,90]"
    assert cli("play", "expert", *arguments)[0] == 0
    reader = imageio_ffmpeg.read_frames("arm.mp4")
    assert next(reader)["fps"] == 30
    assert 60 < len(list(reader)) < 120
    env = make(count=1)
    follow(env, 2)
    frames = env.draw_step(0, (320, 180), 3)
    assert len({frame[40:140].tobytes() for frame in frames}) == 3
    env.cell.texts[0] = "other words"
    changed = (env.draw(0, (320, 180)) != frames[-1]).any((1, 2)).nonzero()[0]
    assert changed.min() > 140


@pytest.mark.slow
@pytest.mark.skipif(not find_library("OSMesa"), reason="needs OSMesa")
def test_mujocos_renderer_sees_the_same_scene(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "osmesa")
    script = f"""
import gymnasium as gym, numpy as np, simgym
settings = dict(depth=True, segmentation=True, disturbances=dict(camera_shift=1))
envs = (gym.make_vec("{CONVEYOR}", 2, renderer=r, **settings) for r in ("raycast", "mujoco"))
a, b = (env.reset(seed=0)[0] for env in envs)
for name in ("", "wrist_"):
    print((a[name + "segmentation"] == b[name + "segmentation"]).mean())
    print((abs(a[name + "depth"] - b[name + "depth"]) < 0.01).mean())
    print((abs(a[name + "image"].astype(int) - b[name + "image"]) < 40).mean())
"""
    assert min(map(float, run_python("-c", script).split())) > 0.95
