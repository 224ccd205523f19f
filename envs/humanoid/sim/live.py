"""Streams as the env's reference. Each env has a block of its rows, which slides along."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model.ground import Ground
from ..model.robot import Robot
from ..motions.clip import Clip
from ..motions.generated import generate
from ..motions.live import LiveRetargeter
from ..motions.strides import describe_gait
from ..onboard.body import Body
from ..onboard.gait import Gait
from ..onboard.stream import Stream
from .reference import lay_end_to_end
from .state import TRAVEL_FRAMES, UP, Channel, Episodes, RobotArrays

_RING = TRAVEL_FRAMES + 1
"""Rows slide by the length of the ring `Episodes.trail`, so that its places stay valid."""


def describe_body(robot: Robot) -> dict[str, Any]:
    """Describe the robot in JSON values, as the controller's `Body` takes it."""
    legs = [robot.tree.path(0, foot) for foot in robot.feet]
    arrays = ("lower", "upper", "max_speed", "default_pose", "sole_points")
    return {name: getattr(robot, name).tolist() for name in arrays} | {
        "stance": generate("stand", robot).qpos[0].tolist(),
        "legs": [(links - 1).tolist() for links in legs],
        "leg_mounts": [robot.tree.mount[links].tolist() for links in legs],
        "sole_radius": robot.sole_radius,
    }


class LiveReference:
    """A `Reference` that is filled from a `Stream` for each of `count` envs."""

    def __init__(self, robot: Robot, ground: Ground, count: int, lookahead: int) -> None:
        self.robot, body = robot, Body(describe_body(robot))
        self.streams = [Stream(body, lookahead) for _ in range(count)]
        rows = 2 * _RING + self.streams[0].lookahead + 2
        self._lay = partial(lay_end_to_end, robot=RobotArrays.of(robot), ground=ground)
        self.reference = self._lay([np.tile(body.stance, (rows, 1))] * count)
        self.clips = [Clip("live", qpos) for qpos in np.split(self.reference.qpos, count)]
        self._retargeters: dict[int, LiveRetargeter] = {}
        self._first = rows * np.arange(count)

    def begin(self, ids: Array, options: Mapping[str, Any]) -> Array:
        """Forget the streams of the envs `ids`, and return the rows at which those start."""
        if options.keys() - {"frames"}:
            raise UserError("With live=True, the only reset option is 'frames'.")
        for env in ids:
            self._retargeters.pop(env, None)
            try:
                self.streams[env].reset(options.get("frames", ()))
            except ValueError as error:
                raise UserError(f"The reset option 'frames': {error}") from None
            self._write(env, self._first[env])
        return np.asarray(self._first[ids])

    def _stream(self, env: int) -> Stream:
        if not 0 <= env < len(self.streams):
            raise UserError(f"env must be from 0 to {len(self.streams) - 1}, not {env}.")
        return self.streams[env]

    def steer(self, velocity: ArrayLike) -> None:
        """Ask the streams for one velocity [3], or for one each."""
        try:
            wanted = np.array(velocity, float)
        except (ValueError, TypeError):
            wanted = np.empty(0)
        if wanted.shape not in ((3,), (len(self.streams), 3)) or not np.isfinite(wanted).all():
            raise UserError(
                "A command is three finite numbers, [forward, left, turn], or a row of them for "
                f"each env. This one is {velocity!r:.80}."
            )
        for stream, own in zip(
            self.streams, np.resize(wanted, (len(self.streams), 3)), strict=True
        ):
            stream.gait = stream.gait or Gait(describe_gait(self.robot), stream.body.stance)
            stream.steer(*own)

    def push(self, env: int, frame: ArrayLike | Mapping[str, Any], time: float | None) -> bool:
        """Add a frame to the stream of `env`, and return whether it was sound."""
        stream = self._stream(env)
        if isinstance(frame, Mapping):
            if env not in self._retargeters:
                self._retargeters[env] = LiveRetargeter(self.robot)
            frame = self._retargeters[env](frame, time)
        try:
            return stream.push(frame, time)
        except (ValueError, TypeError) as error:
            raise UserError(str(error)) from None

    def advance(self, live: Array, episodes: Episodes, channel: Channel) -> None:
        """Move the streams of the mask `live` on by a frame, and lay out the frames ahead."""
        for env in np.flatnonzero(live).tolist():
            first = self._first[env]
            if episodes.frame[env] + 1 >= first + 2 * _RING:
                for part in self.reference[:4]:
                    block = part[first : self.reference.clip_end[first] + 1]
                    block[:-_RING] = block[_RING:]
                episodes.frame[env] -= _RING
                episodes.start[env] = first
                if channel.lost_at[env] != UP:
                    channel.lost_at[env] = max(first, channel.lost_at[env] - _RING)
            self.streams[env].advance()
            self._write(env, episodes.frame[env] + 1)

    def _write(self, env: int, row: int) -> None:
        parts = self._lay([self.streams[env].window()])[:4]
        for part, values in zip(self.reference[:4], parts, strict=True):
            part[row : row + len(values) - 2] = values[1:-1]
        end = self.reference.clip_end[row] + 1
        self.reference.qpos[row + len(values) - 2 : end] = parts[0][-1]  # where videos look
