import json
import os
import pickle
import zipfile
from pathlib import Path

import mujoco
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from simgym import SimgymWarning, UserError
from simgym.envs.humanoid.motions.archives import Arrays
from simgym.envs.humanoid.motions.formats import Hints, read_motion
from simgym.envs.humanoid.motions.generated import generate
from simgym.envs.humanoid.motions.sources import load_clips

ISAAC = [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23, 5, 11, 17, 24, 18, 25, 19, 26]
ISAAC = np.array([*ISAAC, 20, 27, 21, 28])
SDK, XYZW = np.arange(29), [1, 2, 3, 0]


@pytest.fixture(scope="module")
def qpos(robot):
    return generate("turn", robot).qpos[50:200]


def bodies(robot, qpos, order=SDK):
    data, poses = mujoco.MjData(robot.model), []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(robot.model, data)
        poses.append(np.hstack([data.xpos, data.xquat])[[1, *order + 2]])
    return np.split(np.float32(poses), [3], axis=2)


def table(qpos):
    return qpos[:, [0, 1, 2, 4, 5, 6, 3, *range(7, 36)]]


def csv(rows, separator=","):
    return "".join(separator.join(f"{value:.6f}" for value in row) + "\n" for row in rows)


def gmr(qpos, protocol=4, **more):
    content = {"fps": np.float64(50), "root_pos": qpos[:, :3], "root_rot": table(qpos)[:, 3:7]}
    content |= {"dof_pos": np.asfortranarray(qpos[:, 7:]), "local_body_pos": None}
    return pickle.dumps(content | {"link_body_list": ["pelvis"]} | more, protocol)


def mimic(robot, qpos, order):
    places, turns = bodies(robot, qpos, order)
    return {
        "fps": [50],
        "joint_pos": qpos[:, 7 + order],
        "body_pos_w": places,
        "body_quat_w": turns,
    }


def holomotion(robot, qpos, order, prefix="ref_"):
    places, turns = bodies(robot, qpos, order)
    arrays = {"dof_pos": qpos[:, 7 + order], "global_translation": places}
    arrays["global_rotation_quat"] = turns[..., XYZW]
    metadata = json.dumps({"motion_fps": 50})
    return {prefix + key: value for key, value in arrays.items()} | {"metadata": metadata}


def holosoma(robot, qpos):
    names = {"joint_names": np.array(robot.joint_names)[ISAAC], "body_names": robot.link_names}
    return mimic(robot, qpos, SDK) | names | {"joint_pos": qpos[:, [*range(7), *7 + ISAAC]]}


def load(robot, content, name="take.dat", **hints):
    with open(name, "wb") as file:  # noqa: PTH123
        if isinstance(content, dict):
            np.savez(file, **content)
        else:
            file.write(content.encode() if isinstance(content, str) else content)
    return load_clips([name], robot, **{"csv_fps": 50} | hints)[0].qpos


FORMATS = {
    "csv": lambda robot, q: csv(table(q)),
    "spaces": lambda robot, q: csv(table(q), " "),
    "spreadsheet": lambda robot, q: ("\ufeffTake 3\n\n" + csv(table(q), ";")).replace(".", ","),
    "pandas": lambda robot, q: ",".join(map(str, range(36))) + "\n" + csv(table(q)),
    "header": lambda robot, q: f"x,y,z,qw,qx,qy,qz,{','.join(robot.joint_names)}\n" + csv(q),
    **{f"gmr{n}": lambda robot, q, n=n: gmr(q, n) for n in (2, 3, 4, 5)},
    "numpy1": lambda robot, q: gmr(q, 2).replace(b"numpy._core", b"numpy.core"),
    "beyondmimic": lambda robot, q: mimic(robot, q, ISAAC),
    "mjlab": lambda robot, q: mimic(robot, q, SDK),
    "holosoma": holosoma,
    "holomotion": lambda robot, q: holomotion(robot, q, SDK),
    "holomotion-isaac": lambda robot, q: holomotion(robot, q, ISAAC, ""),
}


@pytest.mark.parametrize("name", FORMATS)
def test_one_motion_in_every_format_is_one_clip(robot, qpos, name):
    np.testing.assert_allclose(load(robot, FORMATS[name](robot, qpos)), qpos, atol=2e-6)


@pytest.mark.parametrize("fps", [30, 59.94, 120])
def test_rate_height_and_quaternion_sign_do_not_matter(robot, qpos, fps):
    other = CubicSpline(np.arange(150) / 50, qpos)(np.arange(round(2.9 * fps) + 1) / fps)
    other[:, 2] += 0.04
    other[::3, 3:7] *= -1
    np.testing.assert_allclose(load(robot, csv(table(other)), csv_fps=fps), qpos[:146], atol=0.02)


def swapped(arrays):
    return arrays | {
        "joint_pos": arrays["joint_pos"][:, [*range(6, 12), *range(6), *range(12, 29)]]
    }


class Command:
    def __reduce__(self):
        return os.mkdir, ("made",)


BONES = "Frame,root_translateX,root_translateY,root_translateZ,root_rotateX" + ",a_dof" * 31 + "\n"
BAD = {
    "joint order is ambiguous": lambda robot, q: swapped(mimic(robot, q, SDK)),
    "12 bodies": lambda robot, q: (
        mimic(robot, q, SDK)
        | dict(zip(("body_pos_w", "body_quat_w"), bodies(robot, q, SDK[:11]), strict=True))
    ),
    "BONES-SEED": lambda robot, q: BONES + csv(table(q)),
    "xyzw or wxyz": lambda robot, q: csv(q[:50]),
    "out of its range": lambda robot, q: csv(table(q)[:, [*range(7), *7 + ISAAC]]),
    "in radians": lambda robot, q: gmr(q, dof_pos=np.degrees(q[:, 7:])),
    "in metres": lambda robot, q: gmr(q, root_pos=100 * q[:, :3]),
    "holds 37 values": lambda robot, q: csv(np.c_[np.arange(150), table(q)]),
    "line 150: the frame holds": lambda robot, q: csv(table(q))[:-40],
    "23 joints": lambda robot, q: gmr(q, dof_pos=q[:, 7:30]),
    "frame rate is 0": lambda robot, q: gmr(q, fps=0),
    "too short": lambda robot, q: gmr(q[:3]),
    "names posix.mkdir": lambda robot, q: gmr(q, extra=Command()),
    "pickle is damaged": lambda robot, q: gmr(q)[:-300],
    "nested list": lambda robot, q: gmr(q, dof_pos=q[:, 7:].tolist()),
    "20,000 objects": lambda robot, q: gmr(q, extra=[0.5] * 30_000),
    "motion_fps": lambda robot, q: holomotion(robot, q, SDK) | {"metadata": "{}"},
    "holds weights, and is in no motion format": lambda robot, q: {"weights": q},
}


@pytest.mark.parametrize("message", BAD)
def test_what_cannot_be_read_for_sure_is_refused_by_name(robot, qpos, message):
    with pytest.raises(UserError, match=f"^take.dat.*{message}"):
        load(robot, BAD[message](robot, qpos))
    assert not Path("made").exists()


@pytest.mark.slow
def test_an_archive_that_expands_too_far_is_refused(robot):
    with zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("poses.npy", bytes(2**28 + 1))
    with pytest.raises(UserError, match=r"^bomb.npz: expands past the limit of 256 MiB"):
        load_clips(["bomb.npz"], robot)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.sampled_from([2, 4, 5]), st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_pickle_is_read_or_refused(robot, qpos, protocol, place, byte):
    data = bytearray(gmr(qpos[:6], protocol))
    data[place % 400 - 100] = byte
    try:
        outcome = read_motion(bytes(data), Path("take"), robot, Hints()).qpos
    except UserError as error:
        outcome = str(error)
    assert outcome.startswith("take") if isinstance(outcome, str) else np.isfinite(outcome).all()


@given(st.sampled_from(["<f4", ">f8", "<i2", "<U3"]), st.sampled_from([2, 3, 4, 5]), st.booleans())
def test_pickled_arrays_come_back_as_they_were(kind, protocol, turned):
    array = np.arange(24).reshape(2, 3, 4).astype(kind)
    array = array.T if turned else array
    np.testing.assert_array_equal(Arrays(pickle.dumps({"a": array}, protocol), "")["a"], array)


def test_a_folder_may_hold_other_files(cli, robot, qpos):
    Path("takes").mkdir()
    Path("takes/a.csv").write_text(csv(table(qpos)))
    Path("takes/b.pkl").write_bytes(gmr(qpos))
    Path("takes/a.pkl").write_bytes(pickle.dumps({"labels": Command()}))
    Path("takes/index.csv").write_text("file,seconds\na.csv,3\n")
    np.savez("takes/shape.npz", betas=np.zeros(16), gender="male")
    with pytest.warns(SimgymWarning, match="left out 3 files"):
        assert [len(clip.qpos) for clip in load_clips(["takes"], robot)] == [249, 150]
    assert cli("retarget", "takes", "--out", "out", "--csv-fps", 50)[0] == 0
    np.testing.assert_allclose(np.load("out/a.npz")["qpos"], qpos, atol=2e-6)


def test_retarget_never_replaces_its_source(cli, robot, qpos):
    np.savez("take.npz", **mimic(robot, qpos, SDK))
    assert "its own clip" in cli("retarget", "take.npz", "--out", ".", "--overwrite")[1]
    assert "joint_pos" in np.load("take.npz")
