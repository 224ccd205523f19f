"""From a maker's file or a map to an `Arm`."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.errors import UserError, errors_prefixed
from simgym.utils.arrays import Array

from ...model import ur5e
from ...model.design import Arm
from ...model.geometry import CONTROL_DT, Dimensions, dimensions
from .chain import find_chain
from .gripper import Gripper, measure_gripper
from .rebuilding import Rebuilder
from .robot_map import ArmMap, read_map
from .source import Source, load_source
from .stance import Stance, find_stance

_LENGTHS = (0.15, 4.0)
_BRISK = 1.5
"""An arm whose joints are slower than this, in rad/s, gets more time."""


def load_arm(path: Path) -> Arm:
    """Return the arm of a model or of a map. It is inferred once for as long as they stay."""
    given, model = read_map(path)
    return _cached(model, given, model.stat().st_mtime_ns if model.is_file() else 0)[0]


@lru_cache(4)
def _cached(model: Path, given: ArmMap, _: int) -> tuple[Arm, dict[str, Any]]:
    return infer(model, given)


def infer(model: Path, given: ArmMap) -> tuple[Arm, dict[str, Any]]:
    """Return the arm of a model, and the entries of its whole map."""
    source = load_source(model)
    with errors_prefixed(model):
        return _infer(source, given)


def _infer(source: Source, given: ArmMap) -> tuple[Arm, dict[str, Any]]:
    model, chain = source.model, find_chain(source, given)
    qpos, held = model.qpos0.copy(), model.jnt_qposadr[model.jnt_limited.astype(bool)]
    qpos[held] = qpos[held].clip(*model.jnt_range[model.jnt_limited.astype(bool)].T)
    qpos[model.jnt_qposadr[chain]] = 0
    gripper = measure_gripper(source, chain[-1], qpos, given)
    source.pose(gripper.half_open)
    if abs(source.data.xaxis[chain[0], 2]) < 0.99:
        raise UserError("the arm's first joint must turn about the vertical, as on a table.")
    names = tuple(model.joint(joint).name or f"joint_{n}" for n, joint in enumerate(chain, 1))
    if given.posture and len(given.posture) != len(chain):
        raise UserError(
            f"`posture` has {len(given.posture)} angles, and the arm {len(chain)} joints."
        )
    limits = [limit for name in names if (limit := source.speeds.get(name, 0)) >= 0.1]
    speed = given.chosen("speed", min([ur5e.MAX_JOINT_SPEED, *limits]))
    length = _length(_dimensions(source, chain, gripper, 0.0))
    if not _LENGTHS[0] < length < _LENGTHS[1]:
        raise UserError(
            f"the arm is {length:.3g} m long, and must be {_LENGTHS[0]} to {_LENGTHS[1]} m."
        )
    scale = min(1.0, 1.25 * length / ur5e.LENGTH)
    pace = {
        "step_radians": ur5e.SPEED_SHARE * speed * CONTROL_DT,
        "step_metres": 0.05 * scale,
        "fine": min(scale, gripper.stroke / ur5e.DIMENSIONS.stroke),
    }
    stance, gripper, heading = _stand(source, chain, gripper, length, pace, given)
    builder = Rebuilder(source, chain, gripper, stance.dims, length)
    slowness = max(1.0, _BRISK / speed)
    arm = Arm(builder.build(), stance.dims, names, length, builder.base_radius, slowness)
    found = {
        "joints": names,
        "speed": speed,
        "heading": heading,
        "posture": stance.dims.posture[: len(chain)],
    }
    return arm, found | _describe(source, chain[-1], gripper)


def _dimensions(source: Source, chain: list[int], gripper: Gripper, heading: float) -> Dimensions:
    model, data, turn = source.model, source.data, Rotation.from_euler("z", heading, degrees=True)
    offsets = np.diff([data.xpos[1], *data.xanchor[chain], gripper.tool], axis=0)
    offsets[0] = turn.apply(offsets[0])
    turns = [turn, *[Rotation.identity()] * (len(chain) - 1), Rotation.from_matrix(gripper.axes)]
    return dimensions(
        joints=len(chain),
        offsets=offsets,
        turns=[one.as_quat(scalar_first=True) for one in turns],
        axes=data.xaxis[chain],
        ranges=np.where(
            model.jnt_limited[chain, None], model.jnt_range[chain], (-2 * np.pi, 2 * np.pi)
        ),
        stroke=gripper.stroke,
        force=gripper.force,
        lopsided=gripper.lopsided,
        finger_thickness=gripper.finger_size[0],
        finger_half_width=gripper.finger_size[1] / 2,
        finger_tip=gripper.tip,
        palm=gripper.palm,
        max_yaw=2.85,
        pivot=offsets[0, :2],
    )


def _length(dims: Dimensions) -> float:
    """Return how far from its first axis the arm can hold its tool."""
    count, random = dims.joints, np.random.default_rng(0)
    angles = random.uniform(dims.ranges[:count, 0], dims.ranges[:count, 1], (4000, count))
    points = np.zeros((len(angles), 3))
    for joint in reversed(range(count)):
        turns = Rotation.from_rotvec(angles[:, joint, None] * dims.axes[joint])
        points = turns.apply(points + dims.offsets[joint + 1])
    return float(np.hypot(*points[:, :2].T).max())


def _stand(
    source: Source,
    chain: list[int],
    gripper: Gripper,
    length: float,
    pace: dict[str, float],
    given: ArmMap,
) -> tuple[Stance, Gripper, float]:
    """Try each way to face and both ways round for the tool. The maker's heading is favoured."""
    options = []
    for heading in (0.0, 180.0, 90.0, -90.0) if given.heading is None else (given.heading,):
        for one in (gripper,) if given.closing else (gripper, gripper.flipped()):
            dims = dimensions(_dimensions(source, chain, one, heading), **pace)
            if stance := find_stance(
                dims, length, np.array(given.posture) if given.posture else None
            ):
                options.append(
                    (stance._replace(score=stance.score + 0.1 * (not heading)), one, heading)
                )
    if not options:
        raise UserError(
            "the arm cannot point its gripper straight down at the table in front of it."
        )
    return max(options, key=lambda option: option[0].score)


def _describe(source: Source, last: int, gripper: Gripper) -> dict[str, Any]:
    hand = source.data.body(source.model.jnt_bodyid[last])
    frame: Array = hand.xmat.reshape(3, 3)
    return {
        "fingers": [source.model.joint(joint).name for joint in gripper.drivers],
        "approach": gripper.axes[:, 2] @ frame,
        "closing": gripper.axes[:, 0] @ frame,
        "tool": (gripper.tool - hand.xpos) @ frame,
        **{key: getattr(gripper, key) for key in ("stroke", "tip", "palm", "finger_size", "force")},
    }
