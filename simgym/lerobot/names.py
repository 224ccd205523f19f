"""What LeRobot calls an env's observations, actions and labels."""

from collections.abc import Collection

from simgym.utils.arrays import Array

ACTION, STATE = "action", "observation.state"
OBSERVATION, IMAGES, LABEL = "observation.", "observation.images.", "label."
STATE_PART = "observation.parts.state"
"""simgym's name for the column of a part `state`, which would otherwise read back as `proprio`."""


def is_image(frames: Array) -> bool:
    """Return whether `frames` are bytes [frames, height, width, 3]."""
    return bool(frames.dtype == "uint8" and frames.ndim == 4 and frames.shape[3] == 3)


def column_of(part: str, frames: Array) -> str:
    """Return the column for a part of the observation. One that is not a Dict has the part ""."""
    if is_image(frames):
        return IMAGES + (part or "image")
    return {"": STATE, "proprio": STATE, "state": STATE_PART}.get(part, OBSERVATION + part)


def part_of(column: str) -> str:
    """Return the part of the observation that a column holds."""
    part = column.removeprefix(IMAGES).removeprefix(OBSERVATION)
    return {STATE: "proprio", STATE_PART: "state"}.get(column, part)


def for_lerobot(name: str, frames: Array, others: Collection[str] = ()) -> tuple[str, Array]:
    """Return a column as LeRobot can edit it. Its tools cannot rewrite rows of more than one axis,
    and take anything with "image" in its name for a picture. Its policies read `STATE`, so the
    part `state` is stored as that, unless one of the `others` is."""
    if is_image(frames):
        return name, frames
    flat = frames.reshape(len(frames), -1) if frames.ndim > 2 else frames
    name = STATE if name == STATE_PART and STATE not in others else name
    return name.replace("image", "img"), flat
