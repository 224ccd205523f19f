import json
import pickle
import runpy
import zlib
from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from simgym import SimgymWarning, UserError
from simgym.envs.humanoid.model.robot import load_robot
from simgym.envs.humanoid.motions.formats import is_bystander
from simgym.envs.humanoid.motions.generated import generate
from simgym.envs.humanoid.motions.hints import Hints
from simgym.envs.humanoid.motions.library.sources import load_clips
from tests.conftest import ROOT
from tests.envs.humanoid.motions.writers import Command, joblib, npy, npz, read

ISAAC = [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23, 5, 11, 17, 24, 18, 25, 19, 26]
ISAAC = np.array([*ISAAC, 20, 27, 21, 28])
SDK, XYZW = np.arange(29), [1, 2, 3, 0]
PBHC, UNITREE = np.r_[:19, 22:26], np.r_[:13, 15:20, 22:27]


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


def gmr(qpos, **more):
    content = {"fps": np.float64(50), "root_pos": qpos[:, :3], "root_rot": table(qpos)[:, 3:7]}
    content |= {"dof_pos": np.asfortranarray(qpos[:, 7:]), "local_body_pos": None}
    return pickle.dumps(content | {"link_body_list": ["pelvis"]} | more)


def phuma(qpos, order=SDK):
    root = {"root_trans": qpos[:, :3], "root_ori": table(qpos)[:, 3:7]}
    return npy(root | {"dof_pos": qpos[:, 7 + order], "fps": 50})


def phc(robot, qpos, order=SDK, without=()):
    root = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    hinges = qpos[:, 7 + order, None] * robot.model.jnt_axis[1 + order]
    vectors = np.hstack([root.as_rotvec()[:, None], hinges, np.zeros((len(qpos), 3, 3))])
    content = {"root_trans_offset": qpos[:, :3], "pose_aa": vectors, "dof": qpos[:, 7 + order]}
    content |= {"root_rot": root.as_quat(), "fps": 50}
    return {key: value for key, value in content.items() if key not in without}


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
    return load_clips([name], robot, Hints(**{"csv_fps": 50} | hints))[0].qpos


FORMATS = {
    "csv": lambda robot, q: csv(table(q)),
    "spaces": lambda robot, q: csv(table(q), " "),
    "spreadsheet": lambda robot, q: ("\ufeffTake 3\n\n" + csv(table(q), ";")).replace(".", ","),
    "pandas": lambda robot, q: ",".join(map(str, range(36))) + "\n" + csv(table(q)),
    "header": lambda robot, q: f"x,y,z,qw,qx,qy,qz,{','.join(robot.joint_names)}\n" + csv(q),
    "gmr": lambda robot, q: gmr(q),
    "lists": lambda robot, q: gmr(q, dof_pos=q[:, 7:].tolist()),
    "named": lambda robot, q: gmr(q, dof_pos=q[:, :6:-1], dof_names=robot.joint_names[::-1]),
    "phuma": lambda robot, q: phuma(q),
    "phc": lambda robot, q: zlib.compress(joblib({"0-a": phc(robot, q)})),
    "phc-vectors": lambda robot, q: joblib({"a": phc(robot, q, SDK, ("dof", "root_rot"))}),
    "phc-angles": lambda robot, q: pickle.dumps({Path("a/b.npz"): phc(robot, q, SDK, ["pose_aa"])}),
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


SHORTER = {
    "pbhc": (PBHC, lambda robot, q, order: joblib({"a/b": phc(robot, q, order)})),
    "unitree": (UNITREE, lambda robot, q, order: joblib({"a": phc(robot, q, order)})),
    "pbhc-vectors": (PBHC, lambda robot, q, order: joblib(phc(robot, q, order, ["dof"]))),
    "unitree-vectors": (UNITREE, lambda robot, q, order: joblib(phc(robot, q, order, ["dof"]))),
    "phuma": (PBHC, lambda robot, q, order: phuma(q, order)),
    "bodies": (
        UNITREE,
        lambda robot, q, order: gmr(
            q, dof_pos=q[:, 7 + order], link_body_list=[robot.link_names[1 + j] for j in order]
        ),
    ),
}


@pytest.mark.parametrize("name", SHORTER)
def test_a_g1_of_23_joints_is_told_by_the_rest_of_its_file(robot, qpos, name):
    order, write = SHORTER[name]
    qpos = np.hstack([qpos[:, :7], np.random.default_rng(0).normal(0, 0.05, (150, 29))])
    (found,) = read(robot, write(robot, qpos, order))
    np.testing.assert_allclose(found.motion.joints, qpos[:, 7:] * np.isin(SDK, order), atol=1e-9)
    assert "wrist_yaw_joint, which stay at 0" in found.notes[0]
    with pytest.raises(UserError, match=r"ambiguous.*PBHC's G1"):
        read(robot, gmr(qpos, dof_pos=qpos[:, 7 + order]))


@pytest.mark.parametrize("order", [PBHC, UNITREE])
def test_a_g1_of_23_joints_is_told_by_its_angles(robot, qpos, order):
    (found,) = read(robot, csv(table(qpos)[:, [*range(7), *7 + order]]))
    np.testing.assert_allclose(found.motion.joints, qpos[:, 7:] * np.isin(SDK, order), atol=1e-6)
    assert "told by their angles" in found.notes[0]


@pytest.mark.slow
def test_the_smaller_g1_takes_the_joints_that_it_has(robot, qpos):
    small = load_robot(runpy.run_path(ROOT / "examples/g1_23.py")["write_robot"](Path("robot")))
    (found,) = read(small, gmr(qpos))
    np.testing.assert_array_equal(found.motion.joints, qpos[:, 7 + UNITREE])
    assert "lacks its waist_roll_joint" in found.notes[0]
    # Each of the two has joints that the other lacks, and they are not to be taken for each other.
    (found,) = read(small, joblib(phc(robot, qpos, PBHC)))
    np.testing.assert_array_equal(
        found.motion.joints, qpos[:, 7 + UNITREE] * np.isin(UNITREE, PBHC)
    )
    assert len(found.notes) == 2


def test_the_clips_of_a_file_have_safe_and_distinct_names(robot, qpos):
    keys = ["0-walk", "../../up", "a/b", "a\\b", "A:B", "", "x" * 999, "é\0\n"]
    found = read(robot, joblib({key: phc(robot, qpos[: 6 + n]) for n, key in enumerate(keys)}))
    ends = ["0-walk", "up", "a_b", "a_b-4", "A_B-5", "clip", "x" * 100, "é"]
    assert [one.name for one in found] == [f"take-{end}" for end in ends]
    assert [len(one.motion.joints) for one in found] == list(range(6, 14))


BAD = {
    "joint order is ambiguous": lambda robot, q: swapped(mimic(robot, q, SDK)),
    "12 bodies": lambda robot, q: (
        mimic(robot, q, SDK)
        | dict(zip(("body_pos_w", "body_quat_w"), bodies(robot, q, SDK[:11]), strict=True))
    ),
    "xyzw or wxyz": lambda robot, q: csv(q[:50]),
    "out of its range": lambda robot, q: csv(table(q)[:, [*range(7), *7 + ISAAC]]),
    "in radians": lambda robot, q: gmr(q, dof_pos=np.degrees(q[:, 7:])),
    "in metres": lambda robot, q: gmr(q, root_pos=100 * q[:, :3]),
    "19 joints": lambda robot, q: gmr(q, dof_pos=q[:, 7:26]),
    "this robot's hinges": lambda robot, q: joblib(phc(robot, q, ISAAC, ["dof"])),
    "frame rate is 0": lambda robot, q: gmr(q, fps=0),
    "too short": lambda robot, q: gmr(q[:3]),
    "names posix.mkdir": lambda robot, q: gmr(q, extra=Command()),
    "file is damaged": lambda robot, q: gmr(q)[:-300],
    "no frame rate. Give it as --fps": lambda robot, q: (
        holomotion(robot, q, SDK) | {"metadata": "{}"}
    ),
    "holds weights, and is in no motion format": lambda robot, q: {"weights": q},
}


@pytest.mark.parametrize("message", BAD)
def test_what_cannot_be_read_for_sure_is_refused_by_name(robot, qpos, message):
    with pytest.raises(UserError, match=f"^take.dat.*{message}"):
        load(robot, BAD[message](robot, qpos))
    assert not Path("made").exists()


def test_only_a_sound_file_with_no_motion_is_a_bystander(robot, qpos):
    others = {
        "features.npy": npy(np.zeros((9, 263))),
        "shape.pkl": joblib((np.ones(9), np.ones(1))),
    }
    others |= {
        "weights.pt": npz({"a.weight": qpos}),
        "scores.csv": "a,b,c,d,e,f,g,h,i,j,k,l\n" + csv(qpos[:, :12]),
    }
    motions = {"a.npy": phuma(qpos), "b.pkl": zlib.compress(joblib({"a": phc(robot, qpos)}))}
    motions |= {
        "cut.pkl": motions["b.pkl"][:500],
        "c.CSV": csv(qpos),
        "d.pkl": gmr(qpos, x=Command()),
    }
    for name, content in (others | motions).items():
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        assert is_bystander(Path(name)) == (name in others), name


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
    assert "would be replaced" in cli("retarget", "take.npz", "--out", ".", "--overwrite")[1]
    assert "joint_pos" in np.load("take.npz")
