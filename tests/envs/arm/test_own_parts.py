import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from simgym import UserError
from simgym.envs.arm.model.ur5e import DIMENSIONS
from simgym.envs.arm.own.parts.kinds import make_kinds
from simgym.envs.arm.own.settings import ObjectSettings
from tests.envs.arm.helpers import CELL, follow, make

BRACKET = trimesh.load_mesh(CELL.parent / "bracket.stl")


def kind_of(**values):
    return make_kinds({"part": ObjectSettings.parse(values)}, DIMENSIONS)[0]


def covers(kind, point):
    planes = (ConvexHull(piece).equations for piece in kind.pieces[1:])
    return any((one[:, :3] @ point + one[:, 3] < 1e-4).all() for one in planes)


@pytest.mark.parametrize(
    ("name", "unit", "form"),
    [("a.stl", 1, "stl"), ("a.STL", 0.001, "stl_ascii"), ("a b.obj", 1, "obj")],
)
def test_a_mesh_is_the_same_in_any_format_in_metres_or_millimetres(tmp_path, name, unit, form):
    mesh = BRACKET.copy().apply_translation([900, 0, -40]).apply_scale(unit)
    mesh.export(tmp_path / name, form)
    kind = kind_of(mesh=str(tmp_path / name))
    np.testing.assert_allclose(2 * kind.record["half"], [0.056, 0.036, 0.038], atol=1e-5)
    assert kind.mass == pytest.approx(BRACKET.volume * 1e-6, rel=1e-3)


def test_a_mesh_in_inches_is_refused_with_the_key_to_set(tmp_path):
    BRACKET.copy().apply_scale(1 / 25.4).export(path := tmp_path / "a.stl")
    with pytest.raises(UserError, match=r"objects\.part: .*`scale`"):
        kind_of(mesh=str(path))
    assert kind_of(mesh=str(path), scale=0.0254).record["half"][0] == pytest.approx(0.028)


@pytest.mark.parametrize("data", [b"", b"solid a\nendsolid a", b"\0" * 80 + b"\xff" * 40])
def test_a_damaged_mesh_is_refused_by_its_file(tmp_path, data):
    (path := tmp_path / "a.stl").write_bytes(data)
    with pytest.raises(UserError, match=r"a\.stl"):
        kind_of(mesh=str(path))


def test_convex_pieces_cover_a_nut_and_leave_its_hole_open():
    kind = kind_of(mesh=str(CELL.parent / "nut.stl"))
    around = np.exp(1j * np.linspace(0.1, 6.2, 20))
    assert all(covers(kind, [0.018 * at.real, 0.018 * at.imag, 0.003]) for at in around)
    assert not any(covers(kind, [0.008 * at.real, 0.008 * at.imag, 0.003]) for at in around)


def test_a_ball_falls_through_the_hole_of_a_nut_to_the_table():
    nut = {"mesh": str(CELL.parent / "nut.stl")}
    env = make(count=1, objects={"nut": nut, "bead": {"shape": "sphere", "size": [0.012] * 3}})
    slots = {item.shape: slot for slot, item in enumerate(env.objects[0])}
    env.cell.poses[0, slots["bead"], :3] = env.object_pos[0, slots["nut"]] + [0, 0, 0.025]
    for _ in range(4):
        env.step(env.hold_action())
    assert env.object_pos[0, slots["bead"], 2] == pytest.approx(0.006, abs=1e-3)


def test_a_mesh_that_would_topple_starts_as_it_lies_and_stays_there(tmp_path):
    bar = trimesh.creation.box([0.02, 0.03, 0.09])
    bar.apply_transform(trimesh.transformations.euler_matrix(0.4, 0.3, 0)).export(
        tmp_path / "a.stl"
    )
    env = make(objects={"bar": {"mesh": str(tmp_path / "a.stl")}})
    start = env.object_pos[:, 0]
    follow(env, 2)
    np.testing.assert_allclose(start[:, 2], 0.01, atol=1e-4)
    np.testing.assert_allclose(env.object_pos[:, 0], start, atol=5e-4)


@settings(max_examples=6)
@given(st.floats(0.01, 0.07), st.floats(0.09, 0.2), st.floats(0.006, 0.12))
def test_a_long_box_is_gripped_across_with_the_palm_above_it(width, length, height):
    pose = kind_of(shape="box", size=[width, length, height], mass=0.05).pose
    grasp = pose["grasps"][0]
    assert (grasp["width"], np.sin(grasp["angle"])) == pytest.approx((width, 0), abs=1e-4)
    tool = pose["rest"] + grasp["point"][2]
    assert 0 < tool - DIMENSIONS.finger_tip < height < tool + DIMENSIONS.palm
