import re
import shutil

import numpy as np
import pytest

import simgym
from simgym import UserError
from simgym.adapters.making import resolve_settings
from simgym.disturbances.choice import fitting
from simgym.errors import SimgymWarning
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.setup import EvaluationSetup
from simgym.runs.kept import keep_files, with_copies
from tests.envs.arm.helpers import (
    CELL,
    CONVEYOR,
    ERASER,
    PICK,
    SORT,
    drop,
    every_task,
    finish,
    follow,
    make,
    until_lifted,
)

PEG = {"shape": "cylinder", "size": [0.025, 0.025, 0.06], "friction": 0.5}
OBJECTS = {"eraser": ERASER, "peg": PEG}


@every_task
def test_the_expert_works_the_example_cell(task):
    env = make(task, 8, cell=CELL)
    assert finish(env)["is_success"].mean() > 0.8
    assert {item.shape for items in env.objects for item in items} == {"bracket", "nut", "spool"}
    assert env.bin_pos[0].tolist() == [[0.3, -0.12, 0], [0.3, 0.12, 0]]


def test_joint_actions_and_their_labels_fit_a_seventh_joint():
    env = make(cell=CELL, action="joint")
    spec, labels = env.label_spec, env.labels()
    assert env.single_action_space.shape == (8,)
    assert all(list(labels[name].shape[1:]) == spec[name]["shape"] for name in labels)
    assert spec["traits"]["names"][:3] == ["bracket", "nut", "spool"]
    words = [spec["reasoning"]["vocabulary"][token] for token in labels["reasoning"][0]]
    assert words[words.index("bins") :][1:3] == ["crate", "tote"]
    assert words[words.index("next") + 2] == env.objects[0][env.target[0]].shape
    assert finish(env)["is_success"].all()


def test_the_cameras_show_each_mesh_in_its_colour():
    env = make(count=1, obs="pixels", cell=CELL, segmentation=True, image_size=128)
    obs, _ = env.reset(seed=0)
    for slot, item in enumerate(env.objects[0]):
        red, green, blue = obs["image"][0][obs["segmentation"][0] == 6 + slot].mean(0)
        assert {"bracket": blue > red, "nut": green > 2 * blue, "spool": red > 2 * green}[
            item.shape
        ]


def test_every_disturbance_applies_and_a_snapshot_replays():
    names = fitting(make(CONVEYOR, 1, cell=CELL).disturbance_suite.world)
    env = make(CONVEYOR, cell=CELL, disturbances=dict.fromkeys(names, 0.3))
    follow(env, 5)
    state = env.get_state()
    first = follow(env, 8)[-1][0]
    env.reset(seed=9)
    env.set_state(state)
    np.testing.assert_array_equal(follow(env, 8)[-1][0]["objects"], first["objects"])


def test_an_objects_friction_is_its_own_times_the_disturbances():
    env = make(objects=OBJECTS, disturbances={"friction": {"scale": 0.6}})
    follow(env, 1)
    for slot, item in enumerate(env.objects[0]):
        expected = 0.6 * OBJECTS[item.shape].get("friction", 1)
        geom = (model := env.model).geom(f"object_{slot}")
        pairs = model.pair_friction[(model.pair_geom1 == geom.id) | (model.pair_geom2 == geom.id)]
        assert [geom.friction[0], *pairs[:, 0]] == pytest.approx([expected] * 3)


def test_a_light_object_is_not_crushed_into_the_fingers():
    env = make(objects={"bead": {"shape": "sphere", "size": [0.02] * 3, "mass": 0.001}})
    until_lifted(env)
    assert 2 * env.qpos[0, 6] == pytest.approx(0.02, abs=0.004)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bins": {"far": {"position": [1.5, 0]}}}, "'far' at [1.5, 0.0] is out of reach"),
        (
            {"bins": {"a": {"position": [0.4, 0]}, "b": {"position": [0.4, 0.1]}}},
            "'a' and 'b' overl",
        ),
        (
            {"bins": {"vat": {"position": [0.3, 0], "size": [0.6, 0.6]}}},
            "'vat' at [0.3, 0.0] overl",
        ),
        (
            {"objects": OBJECTS, "bins": {"cup": {"size": [0.04, 0.04]}}},
            "eraser: it is 60 by 30 mm",
        ),
        (
            {"objects": {"brick": {**ERASER, "size": [0.2, 0.1, 0.05]}}},
            "brick: it cannot be grasped",
        ),
        ({"objects": {"shim": {**ERASER, "size": [0.04, 0.04, 0.002]}}}, "2.0 mm high"),
        ({"objects": {"ingot": {**ERASER, "mass": 3}}}, "ingot: it weighs 3 kg"),
        ({"objects": {"egg": {"shape": "sphere", "size": [0.03, 0.03, 0.05]}}}, "objects.egg: all"),
        ({"objects": {"peg": {**PEG, "colour": "reed"}}}, "objects.peg.colour"),
        ({"objects": {"peg": {**PEG, "masss": 1}}}, "objects.peg.mass'"),
        ({"area": {"x": [0.6, 1.2], "y": [0, 0.1]}}, "env.area: its point"),
        ({"area": {"x": [0.3, 0.6], "y": [0, 0.1]}, "cell": CELL}, "touch the bin 'crate'"),
        ({"conveyor": {"x": 0.4}, "cell": CELL}, "too near the bin 'crate'"),
        ({"conveyor": {"x": 1.4}}, "a belt at 1.4 m is out of reach"),
    ],
)
def test_a_cell_that_cannot_work_is_refused_by_name(settings, message):
    with pytest.raises(UserError, match=re.escape(message)):
        make(CONVEYOR, 1, **settings)


def test_objects_lie_in_the_given_area_and_a_cramped_one_is_reported():
    area = {"x": [0.5, 0.55], "y": [0.1, 0.2]}
    with pytest.warns(SimgymWarning, match="room for"):
        env = make(SORT, 8, objects=OBJECTS, area=area)
    x, y, _ = env.object_pos[env.object_present].T
    assert ((x >= 0.5) & (x <= 0.55) & (y >= 0.1) & (y <= 0.2)).all()


def test_a_belts_speed_and_a_camera_leave_the_default_cell_as_it_is():
    camera = {"image": {"position": [0.5, 0, 1], "look_at": [0.5, 0, 0]}}
    plain, changed = make(CONVEYOR), make(CONVEYOR, conveyor={"speed": 0.2}, cameras=camera)
    np.testing.assert_array_equal(changed.object_pos, plain.object_pos)
    follow(changed, 2)
    moved = (changed.object_pos - plain.object_pos)[plain.object_present]
    np.testing.assert_allclose(moved[:, 1], 0.04, atol=2e-3)
    assert changed.model.camera("image").pos.tolist() == [0.5, 0, 1]


def test_picks_drops_wrong_bins_and_misses_are_counted_by_kind():
    env = make(count=1, objects=OBJECTS)
    kind = env.objects[0][until_lifted(env)].shape
    for _ in range(6):
        env.step([[0, 0, 0, 0, -1]])
    metrics = finish(env)["metrics"]
    assert metrics["drops"] == metrics[f"drops/{kind}"] == 1
    assert metrics[f"picks_per_minute/{kind}"] == pytest.approx(60 / metrics["seconds"])

    for name, place in (("wrong_bins", None), ("missed", (1.5, 0))):
        env.reset(seed=0)
        slot = env.target[0]
        drop(env, slot, *(place or env.bin_pos[0, env.object_goal[0, slot] - 1, :2]))
        metrics = env.step(env.hold_action())[4]["metrics"]
        assert {key for key in metrics if "/" in key and key[0] != "_" and metrics[key]} == {
            f"{name}/{kind}"
        }


def test_picks_a_minute_are_all_picks_over_all_the_time():
    setup = EvaluationSetup.of(
        "expert", CONVEYOR, ["env.obs=state", "env.conveyor.speed=[0.05, 0.9]"]
    )
    score = Evaluator(CONVEYOR, setup.env_settings, 16).score(setup.runner, 0)
    assert 0 < score["success_rate"] < 1
    rate = 60 * score["success_rate"] / score["metrics"]["seconds"]
    assert score["metrics"]["picks_per_minute"] == pytest.approx(rate)


def test_a_cells_file_replaces_a_stored_cell_and_yields_to_what_is_typed():
    stored = {"objects": OBJECTS, "area": {"x": [0.5, 0.6], "y": [0, 0.1]}}
    given = stored | {"cell": str(CELL), "bins": {"tote": {"colour": "red"}}}
    settings = resolve_settings(PICK, given, typed=("cell", "bins"))
    assert (list(settings["objects"]), settings["area"]) == (["bracket", "nut", "spool"], None)
    assert settings["bins"]["tote"] == {
        "position": [0.3, 0.12],
        "size": [0.16, 0.18, 0.055],
        "colour": "red",
    }


def test_a_run_keeps_its_cell_when_the_files_are_gone(tmp_path):
    folder = shutil.copytree(CELL.parent, tmp_path / "mine")
    settings = resolve_settings(PICK, {"cell": str(folder / CELL.name), "obs": "state"})
    before = follow(make(**settings), 3)[-1][0]["objects"]
    keep_files(PICK, settings, tmp_path)
    shutil.rmtree(folder)
    after = follow(make(**with_copies(PICK, settings, tmp_path)), 3)[-1][0]["objects"]
    np.testing.assert_array_equal(after, before)


def test_the_shipped_policy_is_refused_for_other_objects_but_not_for_another_belt():
    with pytest.raises(UserError, match="trained with objects=None"):
        simgym.load_policy("arm", env=make(count=1, obs="pixels", objects=OBJECTS))
    env = make(CONVEYOR, 1, obs="pixels", conveyor={"speed": 0.2})
    assert simgym.load_policy("arm", env=env).act(env.reset(seed=0)[0]).shape == (1, 5)
