from itertools import product

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgym import UserError
from simgym.benchmarks.cameras import ray_depths
from simgym.camera import Camera, Lighting, render, shapes_from_mujoco
from simgym.camera.meshes import Mesh, plant, triangles_of
from simgym.camera.models.view import FreeCamera, ModelView
from tests.conftest import DATA, needs_data
from tests.core.camera.scenes import (
    GEOM,
    add_torus,
    aim,
    by_opengl,
    needs_osmesa,
    posed,
    rough_scene,
    still_life,
)

pytestmark = pytest.mark.slow


def seen(data, camera="eye", size=(48, 48), **options):
    view = ModelView(data.model, [camera], size, **options)
    view.pose(data)
    return view, *(images[0] for images in view.observe())


@settings(max_examples=12)
@given(st.integers(0, 10_000))
def test_meshes_and_height_fields_lie_where_mujocos_rays_find_them(seed):
    view, _, depth, _ = seen(data := posed(rough_scene(seed)), size=(41, 41))
    assert (np.abs(depth - ray_depths(data, "eye", 41, view.far)) < 2e-4).mean() > 0.997


@pytest.mark.parametrize("count", [1, 16, 17, 257, 5000])
def test_a_bvh_holds_each_triangle_once(count):
    meshes = [Mesh(*np.random.default_rng(n).random((2, n, 3, 3), "f4")) for n in (300, count)]
    forest, roots = plant(meshes)
    for mesh, root in zip(meshes, roots, strict=True):
        assert sorted(triangles_of(forest, root).tolist()) == sorted(mesh.points.tolist())


def test_no_crack_opens_where_edges_run_through_the_pixels():
    spec = mujoco.MjSpec()
    spec.add_hfield(name="flat", size=[2, 2, 1, 1], nrow=33, ncol=33, userdata=np.zeros(33 * 33))
    spec.worldbody.add_geom(type=GEOM.mjGEOM_HFIELD, hfieldname="flat")
    aim(spec, [0, 0, 1], fovy=90)
    for side in (8, 16, 33):
        np.testing.assert_allclose(seen(posed(spec), size=(side, side))[2], 1, 1e-5)


@needs_osmesa
def test_textures_lights_and_sky_look_as_in_mujocos_renderer():
    kinds = ("plane", "box", "sphere", "ellipsoid", "cylinder", "capsule", "mesh", "mapped")
    cases = [case for case in product(kinds, *[(False, True)] * 2) if case[:2] != ("mapped", True)]
    views = [(posed(still_life(*case)), "eye", (64, 64)) for case in cases]
    errors = {}
    for case, view, (rgb, ids) in zip(cases, views, by_opengl(views), strict=True):
        _, own, _, own_ids = seen(*view)
        assert (own_ids == ids).mean() > 0.98
        gaps = np.abs(own.astype(int) - rgb).max(axis=2)
        errors[case] = np.quantile(gaps[ids == 0], 0.75), np.quantile(gaps[ids < 0], 0.9)
    assert {case: gaps for case, gaps in errors.items() if max(gaps) > 12} == {}


@needs_osmesa
def test_sites_glass_and_all_kinds_of_camera_are_segmented_as_mujoco_does():
    spec = rough_scene(3)
    spec.worldbody.add_site(size=[0.2] * 3, pos=[0, 0, 0.5])
    spec.worldbody.add_site(size=[0.4] * 3, group=4)
    spec.worldbody.add_geom(size=[0.3] * 3, pos=[0.3, 0.3, 0], rgba=[1, 0, 0, 0.3])
    own = spec.camera("eye")
    lens = {"sensor_size": [0.04, 0.02], "focal_length": [0.02, 0.025], "resolution": [64, 48]}
    spec.worldbody.add_camera(name="real", pos=own.pos, quat=own.quat, **lens)
    spec.camera("real").principal_length = [0.004, -0.003]
    views = [(posed(spec), camera, (70, 45)) for camera in ("eye", "real", -1)]
    for (data, camera, size), (_, ids) in zip(views, by_opengl(views), strict=True):
        assert {data.model.ngeom, data.model.ngeom - 1} & {*ids.ravel()}
        assert (seen(data, FreeCamera() if camera == -1 else camera, size)[3] == ids).mean() > 0.99
    assert seen(data, sites=False)[3].max() < data.model.ngeom
    assert {*data.model.geom_group[seen(data, groups=(3,), sites=False)[3]].ravel()} == {3}


@needs_data
@needs_osmesa
def test_unitrees_g1_is_drawn_as_mujoco_has_it():
    spec = mujoco.MjSpec.from_file(str(DATA / "robots/g1/g1_29dof_rev_1_0.xml"))
    aim(spec, [1, -0.8, 1.3], [0, 0, 0.7])
    view, _, depth, ids = seen(data := posed(spec), size=(96, 96))
    assert (np.abs(depth - ray_depths(data, "eye", 96, view.far)) < 2e-3).mean() > 0.99
    assert (ids == by_opengl([(data, "eye", (96, 96))])[0][1]).mean() > 0.99


def test_what_is_drawn_once_follows_every_change():
    view = seen(data := posed(rough_scene(1)))[0]
    model, last = data.model, None
    changes = [data.mocap_pos, model.body_pos, model.cam_pos, model.cam_fovy, model.geom_rgba]
    for array in [*changes, model.hfield_data, data.mocap_quat]:
        array *= 0.8
        array += 0.1
        mujoco.mj_forward(model, data)
        for _ in range(3):
            view.pose(data)
            images = [one[0] for one in view.observe()]
            np.testing.assert_equal(images, list(seen(data)[1:]))
        assert not np.array_equal(images[0], last)
        last = images[0]


def test_equal_models_share_their_meshes():
    shapes = [
        shapes_from_mujoco(data.model, data.geom_xpos, data.geom_xmat)
        for data in (posed(rough_scene(seed)) for seed in (1, 1, 2))
    ]
    assert shapes[0].looks.forest is shapes[1].looks.forest is not shapes[2].looks.forest


def test_a_ring_casts_a_shadow_with_a_hole_and_looks_smooth():
    spec = mujoco.MjSpec()
    add_torus(spec, "ring", 24, 12)
    spec.worldbody.add_geom(type=GEOM.mjGEOM_MESH, meshname="ring", pos=[1, 0, 1])
    spec.worldbody.add_geom(type=GEOM.mjGEOM_PLANE, size=[0, 0, 1])
    data, light = posed(spec), Lighting(sun=(1, 0, 1), tile=0)
    shapes = shapes_from_mujoco(data.model, data.geom_xpos, data.geom_xmat)
    camera = Camera.look_at([0, 0, 0.7], [0, 0, 0], 90)
    lit, shaded = (render(shapes, camera, (41, 41), light, shadows=on).rgb[0] for on in (0, 1))
    x, y = np.meshgrid(*[(np.arange(41) - 20) / 20.5 * 0.7] * 2)
    points = np.dstack([x, -y, 0 * x]).reshape(-1, 3)
    hidden = [mujoco.mj_rayMesh(data.model, data, 0, p, np.array([1.0, 0, 1])) > 0 for p in points]
    assert sum(hidden) > 200
    assert ((lit != shaded).any(axis=2).ravel() == hidden).mean() > 0.998
    rgb, _, ids = render(shapes, Camera.look_at([1, 0, 2.2], [1, 0, 1]), (200, 200), light)
    steps = np.abs(np.diff(rgb[0, 100, :, 0].astype(int)))[
        (ids[0, 100, 1:] | ids[0, 100, :-1]) == 0
    ]
    assert (steps > 0).mean() > 0.6


def test_too_many_triangles_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr("simgym.camera.models.assets.MAX_TRIANGLES", 100)
    monkeypatch.delattr("simgym.camera.models.assets.mesh_of")
    with pytest.raises(UserError, match=r"shows [\d,]+ triangles.*limit is 100"):
        seen(posed(rough_scene(77)))
