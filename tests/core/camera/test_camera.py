from dataclasses import replace

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from simgym import UserError
from simgym.camera import Camera, Lighting, Shape, Shapes, render, render_views, shapes_from_mujoco

OVERHEAD = Camera.look_at([0, 0, 4], [0, 0, 0])


def random_scene(seed):
    rng = np.random.default_rng(seed)
    spec = mujoco.MjSpec()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], pos=[0, 0, -1])
    for kind in list(Shape)[1:-1] * 2:
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom(int(kind)),
            size=rng.uniform(0.1, 0.4, 3),
            pos=rng.uniform(-0.8, 0.8, 3),
            quat=Rotation.random(rng=rng).as_quat(),
        )
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return (
        model,
        data,
        Camera.look_at([*rng.choice([-1.6, 1.6], 2), rng.uniform(0, 2)], [0, 0, 0], 70),
    )


def ball_over_floor(alpha=1.0):
    return Shapes(
        kind=[Shape.PLANE, Shape.SPHERE],
        size=[0.3, 0.3, 0.3],
        position=[[0, 0, 0], [0, 0, 1]],
        rotation=np.eye(3),
        rgba=[[0.6, 0.6, 0.6, 1], [0.7, 0, 0, alpha]],
    )


@pytest.mark.slow
@given(st.integers(0, 10_000))
def test_depth_and_ids_match_mujocos_own_rays(seed):
    model, data, camera = random_scene(seed)
    width, height = 24, 18
    images = render(
        shapes_from_mujoco(model, data.geom_xpos, data.geom_xmat), camera, (width, height)
    )
    focal = height / 2 / np.tan(np.radians(35))
    hit = np.zeros(1, np.int32)
    for row, column in np.ndindex(height, width):
        ray = camera.rotation @ [
            (column + 0.5 - width / 2) / focal,
            (height / 2 - row - 0.5) / focal,
            -1,
        ]
        depth = mujoco.mj_ray(model, data, np.array(camera.position), ray, None, 1, -1, hit)
        assert images.ids[0, row, column] == hit[0]
        assert images.depth[0, row, column] == pytest.approx(
            depth if depth >= 0 else np.inf, rel=1e-4
        )


@pytest.mark.parametrize("count", [3, 9])
def test_a_batch_equals_its_images_drawn_alone(count):
    heights = np.linspace(0.5, 2, count)
    scenes = [replace(ball_over_floor(), position=[[0, 0, 0], [0.3, 0, z]]) for z in heights]
    batch = replace(scenes[0], position=[scene.position for scene in scenes])
    together = render(batch, OVERHEAD, (21, 15), samples=2, num_threads=2).rgb
    alone = [render(scene, OVERHEAD, (21, 15), samples=2, num_threads=1).rgb[0] for scene in scenes]
    np.testing.assert_array_equal(together, alone)
    assert not np.array_equal(alone[0], alone[-1])


def test_several_cameras_see_what_each_does_alone():
    scenes = replace(ball_over_floor(), position=[[[0, 0, 0], [x, 0, 1]] for x in (-0.5, 0, 0.5)])
    cameras = [OVERHEAD, Camera.look_at([[3, 0, z] for z in (1, 2, 3)], [0, 0, 1])]
    for images, camera in zip(
        render_views(scenes, cameras, (70, 45), colour_only=True), cameras, strict=True
    ):
        np.testing.assert_array_equal(images.rgb, render(scenes, camera, (70, 45)).rgb)
        assert images.depth.size == images.ids.size == 0


def test_threads_share_the_work_without_changing_it():
    model, data, camera = random_scene(0)
    shapes = shapes_from_mujoco(model, data.geom_xpos, data.geom_xmat)
    many = replace(camera, fovy=np.linspace(20, 90, 30))
    for view, size in ((camera, (403, 301)), (many, (64, 64))):
        alone, shared = (render(shapes, view, size, num_threads=threads) for threads in (1, 2))
        np.testing.assert_equal(alone, shared)


def test_a_small_shape_far_from_the_origin_and_the_camera_keeps_its_outline():
    ball = Shapes([Shape.SPHERE], [0.02] * 3, [5000, 100, 0], np.eye(3), [1, 1, 1, 1])
    fovy = np.degrees(2 * np.arctan(0.04 / 100))
    ids = render(ball, Camera.look_at([5000, 0, 0], [5000, 100, 0], fovy), (80, 80)).ids
    assert (ids == 0).mean() == pytest.approx(np.pi / 16, rel=0.02)


def test_flat_faces_look_the_same_with_shadows_off():
    table = Shapes([Shape.BOX], [1, 0.8, 0.3], [0, 0, 0], np.eye(3), [0.3, 0.5, 0.7, 1])
    views = Camera.look_at([[2, 1.5, 1.5], [0.1, 0, 0.8]], [0, 0, 0])
    off, on = (render(table, views, (64, 64), shadows=on).rgb for on in (False, True))
    np.testing.assert_allclose(off.astype(int), on, atol=1)
    assert len(np.unique(on[0, ..., 2] // 8)) >= 4


def test_the_shadow_falls_away_from_the_sun():
    light = Lighting(sun=(1, 0, 1), tile=0)
    lit, shaded = (
        render(ball_over_floor(), OVERHEAD, (101, 101), light, shadows=on)
        .rgb[0, ..., 1]
        .astype(int)
        for on in (False, True)
    )
    rows, columns = np.nonzero(lit - shaded > 20)
    metres_a_pixel = 8 * np.tan(np.radians(22.5)) / 101
    assert (columns.mean() - 50) * metres_a_pixel == pytest.approx(-1, abs=0.03)
    assert rows.mean() == pytest.approx(50, abs=0.5)
    assert len(rows) * metres_a_pixel**2 == pytest.approx(np.pi * 0.3**2 * np.sqrt(2), rel=0.06)


def test_a_ghost_is_blended_and_has_no_depth():
    hidden, ghost, solid = (
        render(ball_over_floor(alpha), OVERHEAD, (9, 9), shadows=False) for alpha in (0, 0.5, 1)
    )
    blend = (hidden.rgb[0, 4, 4].astype(float) + solid.rgb[0, 4, 4]) / 2
    np.testing.assert_allclose(ghost.rgb[0, 4, 4], blend, atol=8)
    assert [image.ids[0, 4, 4] for image in (hidden, ghost, solid)] == [0, 0, 1]


def test_the_floor_is_a_checkerboard():
    camera = Camera.look_at([0, 0, 1], [0, 0, 0], fovy=50)
    image = render(ball_over_floor(alpha=0), camera, (20, 20)).rgb[0, ..., 0].astype(int)
    assert image[5, 15] == image[15, 5]
    assert abs(image[5, 5] - image[5, 15]) > 20


def test_a_shape_that_reaches_behind_the_camera_is_drawn():
    wall = Shapes([Shape.BOX], [10, 0.1, 1], [0, 1, 0], np.eye(3), [1, 1, 1, 1])
    ids = render(wall, Camera.look_at([0, 0, 0], [1, 0, 0], 90), (10, 10)).ids[0]
    assert (ids[5, 0], ids[5, -1]) == (0, -1)


@pytest.mark.parametrize("kind", list(Shape)[1:-1])
def test_a_camera_sees_out_of_a_shape_that_it_is_in(kind):
    around = Shapes([kind], [1, 1, 1], [0.1, 0, 4.2], np.eye(3), [1, 1, 1, 1])
    assert (render(around, OVERHEAD, (9, 9)).ids == -1).all()


def test_bad_scenes_are_refused():
    with pytest.raises(UserError, match="draws only"):
        render(replace(ball_over_floor(), kind=[0, 8]), OVERHEAD, (4, 4))
    with pytest.raises(UserError, match="MESH needs"):
        render(replace(ball_over_floor(), kind=[0, Shape.MESH]), OVERHEAD, (4, 4))
    with pytest.raises(UserError, match="NaN"):
        render(replace(ball_over_floor(), size=[np.nan] * 3), OVERHEAD, (4, 4))
