"""The BVH reader: any channel order, with units and axes left as the file has them."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from simgym.errors import UserError
from simgym.files import decode
from simgym.utils.arrays import Array

from .channels import CHANNELS, channel_poses, true_offset

MAX_BYTES = 2**29
MAX_JOINTS = 2000
MAX_SECONDS = 7200
MAX_VALUE = 1e9
FPS_RANGE = (1.0, 10_000.0)
_MAX_HEADER_CHARS = 2**21


@dataclass
class Joint:
    """A joint of a capture's skeleton. Its offset from its parent is in the file's unit."""

    name: str
    """Empty for an End Site."""
    parent: int
    offset: Array = field(default_factory=lambda: np.zeros(3))
    channels: dict[str, int] = field(default_factory=dict)
    """Lower-case channel name to its column, in the file's order."""


@dataclass(frozen=True)
class Bvh:
    """A captured human motion: a skeleton, and its channels' values at each frame."""

    joints: list[Joint]
    """Parents come before their children."""
    frames: Array
    """[frames, channels]"""
    frame_time: float
    up: str | None = None
    """The axis that is up, if the format's maker documents one."""

    def lineage(self, joint: int) -> list[int]:
        """List the joints from the root down to `joint`."""
        line = [joint]
        while (parent := self.joints[line[-1]].parent) >= 0:
            line.append(parent)
        return line[::-1]

    def world_poses(self, wanted: list[int]) -> dict[int, tuple[Array, Array]]:
        """Compute the positions [frames, 3] and rotations [frames, 3, 3] of `wanted` and their
        ancestors. Do not write to them: joints that move as one share an array."""
        needed = {-1}
        for index in wanted:
            while index not in needed:
                needed.add(index)
                index = self.joints[index].parent
        count = len(self.frames)
        poses = {-1: (np.zeros((count, 3)), np.tile(np.eye(3), (count, 1, 1)))}
        for index in sorted(needed)[1:]:
            joint = self.joints[index]
            position, rotation = poses[joint.parent]
            offset, local = self._local_pose(joint) if joint.channels else (joint.offset, None)
            poses[index] = (
                position + np.einsum("...ab,...b->...a", rotation, offset),
                rotation if local is None else rotation @ local,
            )
        return poses

    def _local_pose(self, joint: Joint) -> tuple[Array, Array]:
        """Return the offset [frames or 1, 3] and the rotation [frames, 3, 3] of a joint that
        has channels, in its parent's frame."""
        return channel_poses(self.frames, joint.channels, joint.offset)


def parse_bvh(data: bytes, source: str) -> Bvh:
    """Parse a BVH file's content. `source` names it in errors."""
    text = decode(data)
    # A spreadsheet puts separators between cells, pads rows with them, and may quote a cell.
    for separator in ';",' if re.match(r'(?i)"?hierarchy"?,', text) else ';"':
        text = text.replace(separator, " ")
    header = _Header(text[:_MAX_HEADER_CHARS].splitlines(), source)
    if header.peek() != "hierarchy":
        raise UserError(
            f"{source}: this is {_identify(data, text)}, not a BVH file, which starts with "
            "HIERARCHY, nor a table of numbers, an npz or a pickle. Export the motion as BVH."
        )
    joints = _parse_hierarchy(header)
    header.expect("motion", "frames")
    count = header.number()
    header.expect("frame", "time")
    frame_time = header.number()
    if not 1 / FPS_RANGE[1] <= frame_time <= 1 / FPS_RANGE[0]:
        raise header.error(
            f"Frame Time is {frame_time:g}. It is the seconds a frame, from "
            f"{1 / FPS_RANGE[1]:g} to {1 / FPS_RANGE[0]:g}, such as 0.0333 for 30 fps"
        )
    lines = text.splitlines()[header.line :]
    del text
    if not any("." in line for line in lines):  # among points, a comma might mark thousands
        lines = [line.replace(",", ".") for line in lines]
    rows = {n: line for n, line in enumerate(lines, header.line + 1) if line.strip()}
    if not (rows or count):
        raise UserError(
            f"{source}: the file holds a skeleton and no frames. Export its motion too."
        )
    if len(rows) != count:
        raise UserError(
            f"{source}: the header says {count:.12g} frames, but the file holds {len(rows)}. "
            "If it was cut short, copy or export it again. Otherwise correct the `Frames:` line."
        )
    if count * frame_time > MAX_SECONDS:
        raise UserError(f"{source}: the motion is over the limit of {MAX_SECONDS} s. Split it.")
    width = sum(len(joint.channels) for joint in joints)
    frames = parse_rows(rows, width, source)
    for joint in joints:
        if joint.parent >= 0:
            joint.offset = true_offset(frames, joint.channels, joint.offset)
    return Bvh(joints, frames, frame_time)


def _identify(data: bytes, text: str) -> str:
    signatures = {b"PK": "a zip or npz archive", b"Kaydara": "an FBX file", b"\x80": "a pickle"}
    for signature, kind in signatures.items():
        if data.startswith(signature):
            return kind
    start = text[:200].strip()
    if not start:
        return "a blank file"
    if start.startswith("<"):
        return "an XML or HTML file"
    return "a binary file" if "\0" in start else f"text that starts with {start[:20]!r}"


class _Header:
    """The words before the frames, each with its line number."""

    def __init__(self, lines: list[str], source: str) -> None:
        self._words = (
            (word, number)
            for number, line in enumerate(lines, 1)
            if not line.lstrip().startswith(("#", "//"))
            for word in re.findall(r"(?i:frames|time)(?=:)|[{}]|[^\s{}]+", line)
        )
        self._next = next(self._words, None)
        self.source = source
        self.line = 0
        """The line of the last word taken."""

    def peek(self) -> str:
        return self._next[0].lower() if self._next else ""

    def take(self) -> str:
        if self._next is None:
            raise self.error()
        word, self.line = self._next
        self._next = next(self._words, None)
        return str(word)

    def expect(self, *keywords: str) -> None:
        for keyword in keywords:
            if (word := self.take()).lower() != keyword:
                raise self.error(f"expected {keyword.upper()!r}, found {word[:30]!r}")

    def number(self) -> float:
        word = (self.take().lstrip(":") or self.take()).replace(",", ".")
        if problem := _number_problem(word):
            raise self.error(problem)
        return float(word)

    def error(self, problem: str = "") -> UserError:
        if self._next is None:  # whatever is wrong with a file's last word, it was cut there
            problem = "the file ends inside its header. Copy or export it again"
        return UserError(f"{self.source}, line {self.line}: {problem}.")


def _parse_hierarchy(header: _Header) -> list[Joint]:
    header.expect("hierarchy")
    joints: list[Joint] = []
    current, columns = -1, 0
    while current >= 0 or not joints or header.peek() == "root":
        word = header.take()
        keyword = word.lower()
        if keyword == "root" if current < 0 else keyword in ("joint", "end"):
            if len(joints) == MAX_JOINTS:
                raise header.error(f"the skeleton is over the limit of {MAX_JOINTS} joints")
            name = " ".join(iter(header.take, "{"))
            joints.append(Joint("" if keyword == "end" else name, current))
            current = len(joints) - 1
        elif current < 0:
            raise header.error(f"expected 'ROOT', found {word[:30]!r}")
        elif keyword == "offset":
            joints[current].offset = np.array([header.number() for _ in range(3)])
        elif keyword == "channels":
            for _ in range(int(header.number())):
                channel = header.take().lower()
                if channel not in CHANNELS or channel in joints[current].channels:
                    raise header.error(f"unknown or repeated channel {channel[:30]!r}")
                joints[current].channels[channel] = columns
                columns += 1
        elif keyword == "}":
            current = joints[current].parent
        else:
            raise header.error(f"expected JOINT, OFFSET, CHANNELS or '}}', found {word[:30]!r}")
    return joints


def parse_rows(rows: dict[int, str], width: int, source: str) -> Array:
    """Parse lines of `width` numbers, given by their line numbers, into [lines, width]."""
    try:
        frames = np.loadtxt(rows.values(), ndmin=2, comments=None)
        if frames.shape[1] == width and np.abs(frames).max() <= MAX_VALUE:
            return frames
    except ValueError:
        pass
    # Something is wrong: go through the rows again, slowly, to say where.
    for number, row in rows.items():
        words = row.split()
        if problem := next(filter(None, map(_number_problem, words)), None):
            raise UserError(f"{source}, line {number}: {problem}.")
        if len(words) != width:
            raise UserError(
                f"{source}, line {number}: the frame holds {len(words)} values, but the file "
                f"has {width} channels. The file may be cut short: copy or export it again."
            )
    raise UserError(f"{source}: the frames are not plain numbers. Export the motion again.")


def _number_problem(word: str) -> str | None:
    try:
        value = float(word)
    except ValueError:
        remedy = "Export it with decimal points and no commas" if "," in word else "Export it again"
        return f"{word[:30]!r} is not a number. {remedy}"
    if math.isfinite(value) and abs(value) <= MAX_VALUE:
        return None
    return f"{word[:30]!r} is NaN, infinite or too large. Repair the value, or cut its frame"
