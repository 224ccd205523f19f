import sys
from pathlib import Path

import numpy as np
import pytest

from simgym import UserError, load_policy
from simgym.envs.humanoid.env import HumanoidTrack
from simgym.envs.humanoid.motions import smpl
from simgym.envs.humanoid.motions.hints import Hints
from simgym.envs.humanoid.motions.library.sources import load_clips
from simgym.envs.humanoid.motions.live import LiveRetargeter
from simgym.envs.humanoid.motions.synthetic import synthetic_amass
from tests.envs.humanoid.motions.writers import npz, read


@pytest.fixture(scope="module")
def amass(robot, walk):
    return synthetic_amass(walk, robot, 60)


@pytest.fixture
def body_model():
    """SMPL-X with a vertex at each joint. Its first shape makes the body a tenth larger."""
    pytest.importorskip("smplx", reason="needs the extra simgym[smplx]")
    parents, joints = np.array([*smpl.PARENTS, *[15] * 33]), np.zeros((55, 3))
    for joint in range(1, 22):
        joints[joint] = joints[parents[joint]] + smpl.OFFSETS[joint]
    shapes = np.random.default_rng(0).normal(0, 0.003, (55, 3, 20))
    shapes[..., 0] = 0.1 * joints
    arrays = {"v_template": joints - [0, 0.35, 0], "shapedirs": shapes, "f": [[0, 1, 2]]}
    arrays |= {"posedirs": np.zeros((55, 3, 486)), "J_regressor": np.eye(55), "weights": np.eye(55)}
    arrays |= {"kintree_table": [parents, np.arange(55)], "lmk_faces_idx": [0]}
    arrays |= {f"hands_components{side}": np.eye(45) for side in "lr"}
    arrays |= {f"hands_mean{side}": np.zeros(45) for side in "lr"}
    Path("models/smplx").mkdir(parents=True)
    np.savez("models/smplx/SMPLX_NEUTRAL.npz", lmk_bary_coords=[[1.0, 0, 0]], **arrays)
    return Path("models")


def load(robot, arrays, **hints):
    np.savez("take.npz", **{key: value for key, value in arrays.items() if value is not None})
    return load_clips(["take.npz"], robot, Hints(**hints))[0].qpos


def assert_is_the_walk(robot, qpos, walk):
    assert len(qpos) == len(walk.qpos)
    assert np.abs(qpos[:, 4:6]).max() < 0.05
    assert np.abs(robot.sole_heights(qpos).min(axis=1)).max() < 0.01
    assert qpos[-1, 0] - qpos[0, 0] == pytest.approx(np.ptp(walk.qpos[:, 0]), rel=0.05)
    assert np.abs(qpos - walk.qpos)[:, 7:].mean() < 0.1  # SMPL's legs and arms rest askew


def assert_is_tracked(**settings):
    policy = load_policy("humanoid")
    env = HumanoidTrack(3, motions="take.npz", start="first", **policy.env_kwargs | settings)
    obs, _ = env.reset(seed=0)
    for _ in range(300):
        obs, *_, info = env.step(policy.act(obs))
    assert info["is_success"].all()


def test_every_variant_of_amass_loads_equal(robot, amass):
    poses, markers = amass["poses"], np.array([{"pickled": 1}], object)
    for changes in (
        {"poses": poses[:, :156], "mocap_frame_rate": None, "mocap_framerate": 60.0},
        {"poses": None, "root_orient": poses[:, :3], "pose_body": poses[:, 3:66]},
        {"markers_latent_vids": markers, "gender": b"female"},
    ):
        np.testing.assert_array_equal(load(robot, amass | changes), load(robot, amass))


@pytest.mark.slow
@pytest.mark.parametrize("size", [0.87, 1.0, 1.13])
def test_a_walk_needs_no_body_model(robot, walk, amass, size, monkeypatch):
    monkeypatch.setitem(sys.modules, "smplx", None)
    assert_is_the_walk(robot, load(robot, amass | {"trans": size * amass["trans"]}), walk)
    if size == 1:
        assert_is_tracked()
        with pytest.raises(UserError, match=r"non-commercial.*pip install 'simgym\[smplx\]'"):
            load(robot, amass, body_model=Path("models"))


@pytest.mark.slow
def test_a_body_model_gives_the_true_size(robot, walk, amass, body_model):
    tall = amass | {"trans": 1.3 * amass["trans"], "betas": 3 * np.eye(16)[0], "gender": "neutral"}
    assert_is_the_walk(robot, load(robot, tall, body_model=body_model), walk)
    assert_is_tracked(body_model=body_model)


def test_the_joints_are_those_of_the_package(robot, amass, body_model):
    import smplx
    import torch

    betas, pose = np.linspace(-1, 2, 10), torch.tensor(amass["poses"][100:101]).float()
    model = smplx.create(str(body_model), "smplx", use_pca=False)
    model.vertex_joint_selector.extra_joints_idxs[:] = 0
    theirs = model(torch.tensor(betas[None]).float(), pose[:, :3], pose[:, 3:66]).joints[0].detach()
    capture = read(robot, npz(amass | {"betas": betas}), body_model=body_model)[0].motion
    joints = [0, *smpl.KNEES, *smpl.ANKLES, *smpl.WRISTS]
    ours = np.array([capture.world_poses([joint])[joint][0][100] for joint in joints])
    np.testing.assert_allclose(ours - ours[0], theirs[joints] - theirs[0], atol=1e-5)


def test_the_wrong_model_is_named(robot, amass, body_model):
    file = body_model / "smplx/SMPLX_NEUTRAL.npz"
    for changes, model, message in (
        ({"gender": "b'male'"}, body_model, "holds no SMPLX_MALE.npz"),
        ({"poses": amass["poses"][:, :156]}, file, "a model of smplx, but the motion is of smplh"),
        ({}, Path("take.npz"), "no body model"),
    ):
        with pytest.raises(UserError, match=message):
            load(robot, amass | changes, body_model=model)
    with pytest.raises(UserError, match="is a body model"):
        load_clips([file], robot)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mocap_frame_rate": None}, "frame rate"),
        ({"poses": np.zeros((361, 100))}, "a pose has 100 values"),
        ({"poses": np.zeros((9, 165))}, r"shape \[361, any\]"),
        ({"trans": np.full((361, 3), np.nan)}, "frame 0 of trans holds NaN"),
    ],
)
def test_a_bad_file_is_refused_by_name(robot, amass, changes, message):
    with pytest.raises(UserError, match=f"^take.npz: .*{message}"):
        load(robot, amass | changes)


@pytest.mark.slow
@pytest.mark.parametrize("height", [0, -0.9])
def test_frames_retarget_one_at_a_time(robot, walk, height):
    amass, retarget = synthetic_amass(walk, robot, 50), LiveRetargeter()
    frames = zip(amass["trans"] + [0, 0, height], amass["poses"], strict=True)
    assert_is_the_walk(
        robot, np.array([retarget({"trans": t, "poses": p}) for t, p in frames]), walk
    )
    assert np.isnan(retarget({"trans": [0, np.inf, 0], "poses": amass["poses"][0]})).all()
    with pytest.raises(UserError, match="has `trans`"):
        retarget({"poses": amass["poses"][0]})
