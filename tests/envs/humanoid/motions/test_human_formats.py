import pickle
import zlib
from collections import defaultdict

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simgym import UserError
from tests.envs.humanoid.motions.writers import joblib, npy, npz, pt, read, tensors

FRAMES = 12
TRANS, POSES = np.split(np.random.default_rng(0).normal(0, 0.4, (FRAMES, 75)), [3], axis=1)
MATRICES = Rotation.from_rotvec(POSES.reshape(-1, 3)).as_matrix().reshape(FRAMES, 24, 3, 3)


def params(trans=TRANS, poses=POSES):
    return {"transl": trans, "global_orient": poses[:, :3], "body_pose": poses[:, 3:66]}


def gvhmr(trans=TRANS, poses=POSES, world=True):
    batched = tensors({key: value[None] for key, value in params(trans, poses).items()})
    content = (
        {"smpl_params_global": {key: value[0] for key, value in batched.items()}} if world else {}
    )
    content |= {
        "smpl_params_incam": tensors(params(trans, poses) if not world else params(-trans, -poses))
    }
    return pt(content | {"net_outputs": {"pred_smpl_params_global": batched}})


def person(trans=TRANS, poses=POSES, **more):
    seen = {"pose": -poses, "trans": -trans, "pose_world": poses, "trans_world": trans}
    return seen | {"verts": np.zeros((len(trans), 2, 3)), "frame_ids": np.arange(len(trans))} | more


def wham(*people):
    return joblib(defaultdict(dict, {np.int64(2 * n): one for n, one in enumerate(people)}))


def motion_x(trans=TRANS, poses=POSES):
    return np.hstack([poses[:, :66], np.ones((len(trans), 243)), trans, np.ones((len(trans), 10))])


def aist(trans=TRANS, poses=POSES, scaling=90.0):
    content = {"smpl_poses": poses, "smpl_trans": 90 * trans, "smpl_scaling": np.array([scaling])}
    return pickle.dumps(content)


OLD_WHAM = {
    "poses_root_world": MATRICES[:, :1],
    "poses_body": MATRICES[:, 1:],
    "trans_world": TRANS,
}
PHC = {"pose_aa": POSES, "root_trans_offset": TRANS, "pose_quat_global": np.ones((FRAMES, 24, 4))}
PHUMA = np.hstack([TRANS, POSES[:, :66]])
LAYOUTS = {
    # The file, its up, and its rate, which is negative where the file does not state it.
    "wham": (wham(person()), "y", -30),
    "wham-matrices": (wham(OLD_WHAM), "y", -30),
    "motion-x": (npy(motion_x()), None, -30),
    "motion-x-batch": (npy(motion_x()[None]), None, -30),
    "phuma": (npy(PHUMA), "y", -30),
    "phuma-contacts": (npy(np.hstack([PHUMA, np.ones((FRAMES, 4))])), "y", -30),
    "aist": (aist(), "y", -60),
    "aist-by-joint": (aist(poses=POSES.reshape(-1, 24, 3)), "y", -60),
    "phc": (zlib.compress(joblib({"0-a": PHC | {"fps": 30}})), "z", 30),
    "body-alone": (npz({"poses": POSES[:, :66], "trans": TRANS, "mocap_framerate": 40}), "z", 40),
    "smplx": (npz(params() | {"fps": 25}), None, 25),
    "batch": (npz({key: part[None] for key, part in params().items()} | {"fps": 25}), None, 25),
    "lists": (pickle.dumps({"pose": POSES.tolist(), "trans": TRANS.tolist(), "fps": 20}), None, 20),
    "nested": (npz({"framerate": 50, "body": {"params": params()}, "object": {"a": 1}}), None, 50),
}


def assert_is_the_motion(found, fps):
    np.testing.assert_allclose(found.motion.frames, PHUMA, atol=1e-9)
    assert found.motion.frame_time == pytest.approx(1 / fps)


@pytest.mark.parametrize("name", [*LAYOUTS, pytest.param("gvhmr", marks=pytest.mark.slow)])
def test_one_motion_in_every_layout_is_one_motion(robot, name):
    data, up, fps = LAYOUTS.get(name) or (gvhmr(), "y", -30)
    (found,) = read(robot, data, csv_fps=7)
    assert_is_the_motion(found, abs(fps))
    assert (found.name, found.motion.up) == ("take", up)
    assert [f"{-fps} fps" in note and "--fps" in note for note in found.notes] == [True] * (fps < 0)
    (found,) = read(robot, data, fps=24)
    assert_is_the_motion(found, max(fps, 0) or 24)
    assert found.notes == ()


CAMERAS = {
    "GVHMR": lambda: gvhmr(world=False),
    "WHAM": lambda: wham({"pose": POSES, "trans": TRANS, "frame_ids": np.arange(FRAMES)}),
    "TRAM": lambda: npy(tensors({"pred_rotmat": MATRICES, "pred_trans": TRANS[:, None]})),
    "HybrIK": lambda: pickle.dumps({"pred_thetas": MATRICES.reshape(FRAMES, -1), "transl": TRANS}),
}


@pytest.mark.slow
@pytest.mark.parametrize("maker", CAMERAS)
def test_a_cameras_frame_is_read_only_if_up_is_given(robot, maker):
    with pytest.raises(UserError, match=f"^take.dat.*{maker}'s result in the camera's frame.*--up"):
        read(robot, CAMERAS[maker](), fps=30)
    (found,) = read(robot, CAMERAS[maker](), fps=30, up="-y")
    assert_is_the_motion(found, 30)
    assert "stand still" in found.notes[0]


def test_each_person_is_a_motion_and_a_passer_by_is_named(robot):
    gappy = person(2 * TRANS, frame_ids=np.arange(FRAMES) + 9 * (np.arange(FRAMES) > 4))
    first, second = read(robot, wham(person(), person(TRANS[:2], POSES[:2]), gappy), fps=30)
    assert (first.name, second.name) == ("take-0", "take-4")
    np.testing.assert_array_equal(second.motion.frames[:, :3], 2 * TRANS)
    assert "['2']: the motion is too short" in first.notes[0]
    assert "after 5 frames" in second.notes[0]
    pair = npz({"poses": [POSES, -POSES], "trans": [TRANS, -TRANS], "fps": 30})
    assert [one.motion.frames[0, 3] for one in read(robot, pair)] == [POSES[0, 0], -POSES[0, 0]]


BAD = {
    "states no frame rate. Give it as --fps or env.fps": npz(params()),
    "frame rate as one number": npz(params() | {"fps": [30, 60]}),
    "smpl_scaling must be a positive": aist(scaling=-90.0),
    "in radians": aist(poses=np.degrees(POSES)),
    "size of rotation matrices": aist(poses=2 * MATRICES),
    "translation's frames": aist(poses=POSES[1:]),
    "HumanML3D": npy(np.zeros((FRAMES, 263))),
    r"\[12, 22, 3\] holds joints' positions": npy(np.zeros((FRAMES, 22, 3))),
    "Motion-X has 322": npy(POSES),
    "keypoints3d, and is joints' positions": pickle.dumps({"keypoints3d": TRANS}),
    "no whole motion": npz({"poses": POSES}),
    "checkpoint": pickle.dumps({"state_dict": {"layer.weight": POSES}}),
    "LZ4": b"\x04\x22\x4d\x18" + bytes(9),
    "holds no pickle": zlib.compress(b"HIERARCHY"),
}


@pytest.mark.parametrize("message", BAD)
def test_what_is_something_else_is_refused_by_name(robot, message):
    with pytest.raises(UserError, match=f"^take.dat.*{message}"):
        read(robot, BAD[message])
