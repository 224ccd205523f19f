"""Human motion as SMPL parameters, in the layouts of the programs and data sets that write it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from .. import smpl
from ..archives import BARE, Arrays
from ..conforming import require_duration
from ..hints import Hints
from .found import AMASS_RATES, Found, Notes, read_rate

_CAMERA = "-y"
POSES = ("poses", "pose", "pose_aa", "smpl_poses", "fullpose", "full_pose", "pose_est_fullposes")
BODIES = ("pose_body", "body_pose", "poses_body")
_ROOTS = ("root_orient", "global_orient", "poses_root")
_TRANSLATIONS = ("trans", "transl", "translation", "root_trans", "smpl_trans", "pose_est_trans")


class _Maker(NamedTuple):
    name: str
    up: str | None = None
    fps: float | None = None


_WHAM, _GVHMR, _PHC = _Maker("WHAM", "y", 30), _Maker("GVHMR", "y", 30), _Maker("PHC", "z", 30)
_PHUMA = _Maker("PHUMA", "y", 30)
_KEYS = [
    # The maker, the keys of its translation and rotations, and a further key that marks its files.
    (_WHAM, ("trans_world", "pose_world"), None),
    (_WHAM, ("trans_world", "poses_root_world", "poses_body"), None),
    (_WHAM._replace(up=_CAMERA), ("trans", "pose"), "frame_ids"),
    (_WHAM._replace(up=_CAMERA), ("trans", "pose"), "verts"),
    (_Maker("AIST++", "y", 60), ("smpl_trans", "smpl_poses"), "smpl_scaling"),
    *((_PHC, (key, "pose_aa"), None) for key in ("trans_orig", "root_trans_offset", "trans")),
    (_Maker("TRAM", _CAMERA), ("pred_trans", "pred_rotmat"), None),
    (_Maker("HybrIK", _CAMERA), ("transl", "pred_thetas"), None),
]
_COLUMNS = {
    # By a bare array's width: the maker, and the columns of translation, rotations and body shape.
    322: (_Maker("Motion-X", None, 30), np.s_[309:312], np.s_[:66], np.s_[312:]),
    69: (_PHUMA, np.s_[:3], np.s_[3:69], np.s_[:0]),
    73: (_PHUMA, np.s_[:3], np.s_[3:69], np.s_[:0]),  # with the feet's contacts
    79: (_PHUMA, np.s_[:3], np.s_[3:69], np.s_[69:]),
}


def human_reader(arrays: Arrays) -> Callable[[Hints], list[Found]] | None:
    """Return the function that reads these entries, if their keys are those of a human's motion."""
    if BARE in arrays and arrays.group(BARE) is None:
        shape = arrays[BARE].shape
        return partial(_read_columns, arrays) if shape[1:] and shape[-1] in _COLUMNS else None
    for ending, maker in (("_global", _GVHMR), ("_incam", _GVHMR._replace(up=_CAMERA))):
        key = arrays.first(f"smpl_params{ending}", f"pred_smpl_params{ending}")
        if key and (group := arrays.group(key)) is not None:
            return partial(_read_keys, group, maker, ("transl", "global_orient", "body_pose"))
    for maker, keys, mark in _KEYS:
        if all(key in arrays for key in (*keys, mark or keys[0])):
            return partial(_read_keys, arrays, maker, keys)
    maker = _Maker("AMASS", "z") if arrays.first(*AMASS_RATES) else _Maker("SMPL")
    for rotations in ([POSES], [_ROOTS, BODIES]):
        if all(keys := tuple(arrays.first(*names) for names in (_TRANSLATIONS, *rotations))):
            return partial(_read_keys, arrays, maker, keys)
    return None


def _read_columns(arrays: Arrays, hints: Hints) -> list[Found]:
    values = arrays.numbers(BARE, None, None)
    if values.shape[1] not in _COLUMNS:
        raise arrays.error("it must hold one motion, with a row for each frame.")
    maker, trans, poses, betas = _COLUMNS[values.shape[1]]
    return _people(
        arrays, maker, values[None, :, trans], values[None, :, poses], hints, values[:, betas]
    )


def _read_keys(arrays: Arrays, maker: _Maker, keys: tuple[str, ...], hints: Hints) -> list[Found]:
    trans = arrays.numbers(keys[0])
    if trans.ndim != 3 or trans.shape[1] == 1 or trans.shape[2] != 3 or not len(trans):
        trans = arrays.numbers(keys[0], None, 3)[None]
    if "smpl_scaling" in arrays:
        if not (scaling := arrays.numbers("smpl_scaling").ravel()).size or scaling[0] < 1e-3:
            raise arrays.error("smpl_scaling must be a positive number. Leave this take out.")
        trans = trans / scaling[0]
    sizes = [(smpl.BODY, *smpl.KINDS)] if len(keys) == 2 else [(3,), (63, 69)]
    parts = [
        _rotation_vectors(arrays, key, trans.shape[:2], size)
        for key, size in zip(keys[1:], sizes, strict=True)
    ]
    key = arrays.first("betas", "beta", "pred_shape", "pred_betas") if hints.body_model else ""
    betas = arrays.numbers(key) if key else np.empty(0)
    return _people(arrays, maker, trans, np.concatenate(parts, axis=2), hints, betas)


def _rotation_vectors(
    arrays: Arrays, key: str, lead: tuple[int, ...], sizes: tuple[int, ...]
) -> Array:
    """Read vectors or matrices, flat or by joint, as [people, frames, one of `sizes`]."""
    values = arrays.numbers(key)
    axes = next((n for n in (2, 1) if values.shape[:n] == lead[-n:] and (n > 1 or lead[0] == 1)), 0)
    if not axes:
        raise arrays.error(
            f"{key} must have the translation's frames, in the shape [{lead[1]}, any], and not "
            f"{list(values.shape)}."
        )
    if (size := int(np.prod(values.shape[axes:]))) in sizes:
        return values.reshape(*lead, size)
    if size / 3 not in sizes:
        raise arrays.error(
            f"a pose has {size} values in {key}. It needs {' or '.join(map(str, sizes))} as "
            "rotation vectors, or three times as many as matrices."
        )
    matrices = values.reshape(-1, 3, 3)
    askew = np.abs(matrices @ matrices.mT - np.eye(3)) > 0.05
    if askew.any() or (np.linalg.det(matrices) < 0).any():
        raise arrays.error(f"{key} has the size of rotation matrices, but holds other values.")
    return np.asarray(Rotation.from_matrix(matrices).as_rotvec()).reshape(*lead, size // 3)


def _people(
    arrays: Arrays, maker: _Maker, trans: Array, poses: Array, hints: Hints, betas: Array
) -> list[Found]:
    """Make motions of `trans` [people, frames, 3] and `poses` [people, frames, any]."""
    notes = _camera_notes(arrays, maker, hints) + _gap_notes(arrays)
    fps, rate_notes = read_rate(arrays, hints, maker.name, maker.fps)
    require_duration(trans.shape[1], fps, arrays.source)
    if np.median(np.abs(poses[..., 3 : smpl.BODY]).max(axis=2)) > 3 * np.pi:
        raise arrays.error("its joints turn too far. Give rotation vectors in radians.")
    found = []
    for person, parts in enumerate(zip(trans, poses, strict=True)):
        if hints.body_model and betas.size:
            # A shape is given once, or for each person, or for each of their frames.
            rows = betas.reshape(-1, betas.shape[-1])
            shape = np.array_split(rows, len(trans))[person % len(rows)].mean(axis=0)
            kind = smpl.KINDS.get(poses.shape[2], "smplx")
            offsets = smpl.body_offsets(hints.body_model, shape, kind, _gender(arrays))
        else:
            offsets = smpl.average_body(*parts, fps)
        motion = replace(smpl.Smpl.of(*parts, fps, offsets), up=maker.up)
        found.append(Found(str(person) if len(trans) > 1 else "", motion, notes + rate_notes))
    return found


def _gender(arrays: Arrays) -> str:
    stated = "".join(arrays.texts("gender")[:1]).lower()  # some of AMASS's say "b'female'"
    return next((gender for gender in ("female", "male") if gender in stated), "neutral")


def _camera_notes(arrays: Arrays, maker: _Maker, hints: Hints) -> Notes:
    if maker.up != _CAMERA:
        return ()
    if hints.up is None:
        raise arrays.error(
            f"it holds {maker.name}'s result in the camera's frame alone, which shows neither up "
            "nor how the camera moved. Save the result in the world's frame. Or, if the camera "
            "stood still, give up as --up or env.up: it is -y for a level one."
        )
    return ("It is in the camera's frame, so the camera was taken to stand still.",)


def _gap_notes(arrays: Arrays) -> Notes:
    """A tracker leaves out the frames in which it did not see the person."""
    frames = arrays[key].ravel() if (key := arrays.first("frame_ids", "frame_id")) else np.empty(0)
    if frames.dtype.kind not in "iu" or not (gaps := np.flatnonzero(np.diff(frames) > 1)).size:
        return ()
    return (
        f"The person was out of view {len(gaps)} times, first after {gaps[0] + 1} frames, and the "
        "motion skips those parts. --start and --end choose a stretch between them.",
    )
