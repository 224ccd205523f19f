"""What becomes of each observed value and each action when left and right swap."""

from collections.abc import Iterable
from typing import Any

from .model.robot import Robot

Pairing = list[list[int]]


def _kept(*signs: int) -> Pairing:
    return [[index, sign] for index, sign in enumerate(signs)]


def _swapped(side: Pairing) -> Pairing:
    """The left's values and then the right's."""
    return [[len(side) + index, sign] for index, sign in side] + side


def _join(parts: Iterable[Pairing]) -> Pairing:
    joined: Pairing = []
    for part in parts:
        joined += [[len(joined) + index, sign] for index, sign in part]
    return joined


def describe_mirror(robot: Robot, future_frames: int) -> dict[str, Any]:
    """The `mirror` entry of `label_spec`, in the layout of `observation.py`."""
    joints = [[int(index), int(sign)] for index, sign in zip(*robot.joint_mirror, strict=True)]
    height, vector, turn = _kept(1), _kept(1, -1, 1), _kept(-1, 1, -1)
    stride = _kept(-1, 1, -1)  # from the right foot to the left, so it also reverses
    frame = [joints, height, vector, vector, turn, _swapped(vector), _swapped(height)]
    parts = {
        "proprio": [vector, turn, joints, joints, joints],
        "reference": frame * future_frames,
        "error": [joints, turn, turn, _swapped(vector), stride],
        "privileged": [vector, vector, vector, _kept(1, -1), height, _swapped(_kept(1, 1))],
    }
    return {"observation": {key: _join(part) for key, part in parts.items()}, "action": joints}
