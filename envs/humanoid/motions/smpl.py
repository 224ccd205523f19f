"""Motion of the SMPL family of bodies, on a built-in skeleton or the user's body model."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.errors import UserError
from simgym.files import read_bytes
from simgym.utils.arrays import Array

from .archives import Arrays
from .bvh import Bvh, Joint

MAX_MODEL_BYTES = 2**30
KINDS = {72: "smpl", 156: "smplh", 165: "smplx"}
"""By the length of a pose, of which the first `BODY` values turn the joints below."""
BODY = 66
_SKELETON = {
    # Each joint's parent, and its offset at rest in an adult of 1.7 m. x is left, y up, z forward.
    "Pelvis": ("", 0, 0, 0),
    "L_Hip": ("Pelvis", 0.06, -0.09, -0.02),
    "R_Hip": ("Pelvis", -0.06, -0.09, -0.02),
    "Spine1": ("Pelvis", 0, 0.11, -0.025),
    "L_Knee": ("L_Hip", 0.045, -0.38, -0.005),
    "R_Knee": ("R_Hip", -0.045, -0.38, -0.005),
    "Spine2": ("Spine1", 0, 0.135, 0),
    "L_Ankle": ("L_Knee", -0.025, -0.4, -0.035),
    "R_Ankle": ("R_Knee", 0.025, -0.4, -0.035),
    "Spine3": ("Spine2", 0, 0.055, 0.025),
    "L_Foot": ("L_Ankle", 0.015, -0.06, 0.12),
    "R_Foot": ("R_Ankle", -0.015, -0.06, 0.12),
    "Neck": ("Spine3", 0, 0.19, -0.035),
    "L_Collar": ("Spine3", 0.06, 0.1, -0.02),
    "R_Collar": ("Spine3", -0.06, 0.1, -0.02),
    "Head": ("Neck", 0, 0.11, 0.035),
    "L_Shoulder": ("L_Collar", 0.11, 0.045, -0.01),
    "R_Shoulder": ("R_Collar", -0.11, 0.045, -0.01),
    "L_Elbow": ("L_Shoulder", 0.255, -0.04, -0.03),
    "R_Elbow": ("R_Shoulder", -0.255, -0.04, -0.03),
    "L_Wrist": ("L_Elbow", 0.25, 0.015, 0),
    "R_Wrist": ("R_Elbow", -0.25, 0.015, 0),
}
NAMES = list(_SKELETON)
PARENTS = [NAMES.index(row[0]) if row[0] else -1 for row in _SKELETON.values()]
OFFSETS = np.array([row[1:] for row in _SKELETON.values()], float)
HIPS, KNEES, ANKLES, TOES, SHOULDERS, ELBOWS, WRISTS = (
    [NAMES.index(f"{side}_{part}") for side in "LR"]
    for part in ("Hip", "Knee", "Ankle", "Foot", "Shoulder", "Elbow", "Wrist")
)
_SIZES = np.linspace(0.75, 1.25, 51)


@dataclass(frozen=True)
class Smpl(Bvh):
    """Its frames are the pelvis's position, and then each joint's rotation vector."""

    @classmethod
    def of(cls, trans: Array, poses: Array, fps: float, offsets: Array = OFFSETS) -> "Smpl":
        """Build a motion from `trans` [frames, 3] in metres and `poses` [frames, 66 or more]."""
        joints = [
            Joint(name, PARENTS[index], offsets[index], {"rotation": 3 + 3 * index})
            for index, name in enumerate(NAMES)
        ]
        joints += [Joint("", wrist, OFFSETS[wrist] / 3) for wrist in WRISTS]
        return cls(joints, np.hstack([trans, poses[:, :BODY]]), 1 / fps)

    def _local_pose(self, joint: Joint) -> tuple[Array, Array]:
        column = joint.channels["rotation"]
        rotations = Rotation.from_rotvec(self.frames[:, column : column + 3]).as_matrix()
        return self.frames[:, :3] if joint.parent < 0 else joint.offset[None], rotations


def leg_length(offsets: Array) -> float:
    """Return the mean length from hip to ankle, in metres, of a body with `offsets` [joints, 3]."""
    return float(np.linalg.norm(offsets[KNEES + ANKLES], axis=1).sum() / 2)


def average_body(trans: Array, poses: Array, fps: float) -> Array:
    """Return the offsets [joints, 3] of the built-in skeleton, at the size that suits a motion."""
    return np.asarray(OFFSETS * _size_that_slides_least(Smpl.of(trans, poses, fps)))


def _size_that_slides_least(capture: Smpl) -> float:
    """Estimate the person's size from their strides, since the file's travel is in metres."""
    stride = max(1, round(0.05 / capture.frame_time))
    some = Smpl(capture.joints, capture.frames[::stride][:2000], stride * capture.frame_time)
    poses, pelvis = some.world_poses(TOES), some.frames[:, None, :3]
    feet = np.stack([poses[joint][0] for joint in TOES + ANKLES], axis=1) - pelvis
    moves = np.diff(pelvis + _SIZES[:, None, None, None] * feet, axis=1) / some.frame_time
    slides = np.linalg.norm(moves, axis=3).min(axis=2).clip(max=0.5).mean(axis=1)
    # A person who stays in one place shows nothing, and is taken to be of average size.
    return float(_SIZES[(slides / _SIZES + 0.1 * np.abs(_SIZES - 1)).argmin()])


def body_offsets(model: Path, betas: Array, kind: str = "smplx", gender: str = "neutral") -> Array:
    """Compute the joints' offsets [joints, 3] at rest, in metres, in a body of shape `betas`.
    `model` is a file or a folder."""
    try:
        import torch
        from smplx import lbs
    except ImportError:
        raise UserError(
            "A body model needs the smplx package, whose licence is non-commercial. Install it "
            "with `pip install 'simgym[smplx]'`, or do without the body model."
        ) from None
    path = find_model(model, kind, gender)
    arrays = _read_model(path, path.stat().st_mtime_ns)
    template, shapes, regressor = map(torch.from_numpy, arrays)
    if (found := KINDS.get(3 * len(regressor), "an unknown body")) != kind:
        raise UserError(f"{path}: this is a model of {found}, but the motion is of {kind}.")
    count = min(len(betas), shapes.shape[2])
    vertices = template + lbs.blend_shapes(torch.tensor(betas[None, :count]), shapes[..., :count])
    rest = lbs.vertices2joints(regressor, vertices)[0, : len(NAMES)].numpy()
    offsets: Array = rest - rest[PARENTS]
    offsets[TOES] = OFFSETS[TOES]  # they give the feet's direction, and the model's are askew
    return offsets


def find_model(model: Path, kind: str, gender: str) -> Path:
    """Return the file `model`, or the one of this kind and gender in the folder `model`."""
    if not (model := model.expanduser()).is_dir():
        if not model.is_file():
            raise UserError(f"{model}: there is no such body model. Check the path.")
        return model
    for path in sorted(model.rglob("*.npz")) + sorted(model.rglob("*.pkl")):
        words = re.findall(
            "[a-z]+", str(path.absolute().relative_to(model.absolute().parent)).lower()
        )
        if kind in words and gender in words and not path.name.startswith("."):
            return path
    raise UserError(f"{model}: the folder holds no {kind.upper()}_{gender.upper():.20}.npz.")


@lru_cache(3)
def _read_model(path: Path, changed: int) -> tuple[Array, Array, Array]:
    """Read a body model's arrays. The smplx package's loader would unpickle anything."""
    data = read_bytes(path, MAX_MODEL_BYTES)
    if not Arrays.can_read(data) or "v_template" not in (
        arrays := Arrays(data, path, MAX_MODEL_BYTES)
    ):
        raise UserError(f"{path}: this is no body model. Give a file such as SMPLX_NEUTRAL.npz.")
    template = arrays.numbers("v_template", None, 3)
    # The directions after the first 300 shape the face.
    shapes = arrays.numbers("shapedirs", len(template), 3, None)[..., :300]
    return template, shapes.copy(), arrays.numbers("J_regressor", None, len(template))
