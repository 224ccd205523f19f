"""A reference that arrives a frame at a time, and that may stop or turn to nonsense."""

from __future__ import annotations

import threading
from collections import deque
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from .body import FPS, Body
from .gait import Gait
from .rotations import Array, between, mix, normalised, to_vector
from .transitions import HISTORY_FRAMES, START_FRAMES, ease, fade, moved, stop

MAX_GAP = 0.25
"""Seconds without a sound frame that are still bridged."""
LAPSE_FRAMES = FPS // 2
"""How long a velocity holds, and how long after the last frame it is not followed."""
MAX_WAITING = 2 * 3600 * FPS
_RANGE_SLACK, _MAX_TRAVEL, _MAX_ANGULAR_SPEED, _MOVING = 0.3, 10.0, 20.0, 0.5
_LOW = 0.3
"""A pelvis under this share of its standing height is nonsense if a foot is as far underground."""
_COMMITTED = 5
"""Frames before the robot reaches a stop, from which late ones can no longer avert it."""


class Stream:
    """`push` takes frames in, from any thread. `advance` moves on by one, 50 times a second.

    `state` is "standing", "starting", "following", "stopping", or with a `gait` "steering".
    """

    def __init__(self, body: Body, lookahead: int, gait: Gait | None = None) -> None:
        self.body, self.lookahead, self.gait = body, max(lookahead, _COMMITTED), gait
        self._lock = threading.Lock()
        self.reset()

    def reset(self, frames: ArrayLike = ()) -> None:
        """Stand at the origin. Or, given `frames` at 50 Hz, be in the first of them."""
        with self._lock:
            self._inbox: deque[tuple[Array, bool]] = deque()
            """Frames at 50 Hz, each with whether it follows on from the one before."""
            self._last: Array | None = None
            self._clock = self._last_time = self._due = 0.0
            self._was_moving = self._joined = False
            self.rejected = 0
            """How many frames were nonsense."""
            self.command = np.zeros(3)
            """The velocity that is asked for."""
            self._since_command = self._since_frame = LAPSE_FRAMES
            self._next_clip: Array | None = None
            self._has_clip = False
        if self.gait:
            self.gait.halt()
        for frame in np.asarray(frames):
            self.push(frame)
        self._source = self._rest = self.body.stance
        self._taken = START_FRAMES
        known = [self.body.stance] * 2
        if self._inbox:
            self._source = self._inbox.popleft()[0]
            second = self._inbox[0][0] if self._inbox else self._source
            known = [mix(self._source, second, -1.0), self._source]
        self.state = "following" if np.size(frames) > 0 and not self.rejected else "standing"
        self._past, self._ahead = deque(known[:1], HISTORY_FRAMES), deque(known[1:])
        self._stop: Array | None = None
        self._fill()

    def push(self, frame: ArrayLike, time: float | None = None) -> bool:
        """Add a pose, and say whether it was sound. `time` is in seconds on the sender's clock, and
        by default 20 ms after the last frame's."""
        pose = np.array(frame, float)
        if pose.shape != self.body.stance.shape:
            raise ValueError(
                f"A frame is {len(self.body.stance)} numbers: position, wxyz quaternion, joints. "
                f"This one has shape {pose.shape}."
            )
        with self._lock:
            time = self._clock + 1 / FPS if time is None else float(time)
            gap, self._clock = time - self._last_time, time if np.isfinite(time) else self._clock
            last = self._last if self._joined and -MAX_GAP <= gap <= MAX_GAP else None
            if not (np.isfinite(time) and self._is_sound(pose, last, gap)):
                self.rejected += 1
                return False
            pose[3:7] = normalised(pose[3:7])
            pose[7:] = pose[7:].clip(self.body.lower, self.body.upper)
            if last is None:
                self._inbox.append((pose, False))
                self._due = time + 1 / FPS
            while last is not None and self._due <= time + 1e-6:
                self._inbox.append((mix(last, pose, 1 - (time - self._due) / gap), True))
                self._due += 1 / FPS
            self._was_moving = last is not None and np.abs(pose - last).max() > _MOVING * gap
            self._last, self._last_time, self._joined = pose, time, True
            self._since_frame = 0
            return True

    def steer(self, forward: float, left: float, turn: float) -> None:
        """Ask for a velocity, in m/s and rad/s. It is clipped to the gait's, and lapses unless it
        is given again. Frames and clips go before it."""
        if self.gait is None:
            raise ValueError("This export has no gait. Export the policy again.")
        if not np.isfinite(wanted := np.array([forward, left, turn], float)).all():
            raise ValueError("A velocity must be three finite numbers.")
        with self._lock:
            self.command, self._since_command = wanted.clip(self.gait.slowest, self.gait.fastest), 0

    def play(self, frames: ArrayLike) -> None:
        """End what is being followed. From the stance, follow sound `frames` at 50 Hz, if any."""
        with self._lock:
            self._inbox.clear()
            self._next_clip = np.asarray(frames, float) if np.size(frames) else None
            self._joined = self._has_clip = False

    @property
    def is_in_clip(self) -> bool:
        """Whether the whole window is of a clip from `play`, with no blend."""
        is_whole = self.state == "following" and self._stop is None
        return self._has_clip and is_whole and self._taken > START_FRAMES + self.lookahead + 2

    def _is_sound(self, pose: Array, last: Array | None, gap: float) -> bool:
        body, joints = self.body, pose[7:]
        if not (np.abs(pose) < 1e6).all() or len(self._inbox) >= MAX_WAITING:
            return False
        frozen = (
            self._was_moving and self._last is not None and np.allclose(pose, self._last, 0, 1e-9)
        )
        possible = (
            abs(np.linalg.norm(pose[3:7]) - 1) < 0.1
            and np.maximum(body.lower - joints, joints - body.upper).max() < _RANGE_SLACK
            and 0 < (height := pose[2] / body.stance[2]) < 2
            and (height > _LOW or body.feet(pose)[1].min() > -_LOW * body.stance[2])
        )
        if frozen or not possible or last is None:
            return bool(possible and not frozen)
        if gap <= 0:
            return False
        gap = max(gap, 1 / FPS)
        return bool(
            (np.abs(joints - last[7:]) < 1.5 * body.max_speed * gap).all()
            and np.linalg.norm(pose[:3] - last[:3]) < _MAX_TRAVEL * gap
            and np.linalg.norm(to_vector(between(last[3:7], pose[3:7]))) < _MAX_ANGULAR_SPEED * gap
        )

    def advance(self) -> None:
        """Move on to the next frame, and refill the look-ahead."""
        self._past.append(self._ahead[0])
        if len(self._ahead) > 1:
            self._ahead.popleft()
        elif self.state in ("stopping", "steering"):
            self.state, self._has_clip = "standing", False
        self._fill()
        with self._lock:
            self._since_command, self._since_frame = self._since_command + 1, self._since_frame + 1
            if self._since_command >= LAPSE_FRAMES:
                self.command = np.zeros(3)

    def window(self) -> Array:
        """Return the frame before the present one, the present one, and `lookahead` + 1 more."""
        count = self.lookahead + 3
        frames = [self._past[-1], *islice(self._ahead, count - 1)]
        if len(frames) < count and self._stop is not None:
            frames += list(self._stop[: count - len(frames)])
        return np.array(frames + frames[-1:] * (count - len(frames)))

    def _fill(self) -> None:
        wanted = self.lookahead + 2
        with self._lock:
            if self.state in ("standing", "stopping", "steering"):
                self._wait(wanted)
            if self.gait and self.state in ("standing", "steering"):
                self._walk(self.gait, wanted)
            while self.state in ("starting", "following") and len(self._ahead) < wanted:
                if not (self._inbox and self._inbox[0][1]):
                    break
                self._take(self._inbox.popleft()[0])
        if self.state in ("starting", "following") and len(self._ahead) < wanted:
            # The stop shows in the look-ahead at once, and gives way again if frames are only late.
            if self._stop is None:
                self._stop = stop(
                    self.body, np.array([*self._past, *self._ahead])[-HISTORY_FRAMES:]
                )
            if len(self._ahead) <= _COMMITTED:
                self._ahead.extend(self._stop)
                self.state, self._stop = "stopping", None

    def _wait(self, wanted: int) -> None:
        """Drop what arrives until it stands. Then start on an unbroken look-ahead's worth."""
        if self.state != "standing":
            self._inbox.clear()
            return
        if self._next_clip is not None:
            self._inbox = deque((frame, True) for frame in self._next_clip)
            self._next_clip, self._joined, self._has_clip = None, False, True
        while len(self._inbox) >= wanted:
            if all(joined for _, joined in islice(self._inbox, 1, wanted)):
                self.state, self._source, self._taken = "starting", self._inbox.popleft()[0], 0
                self._rest = self._ahead[-1]
                return
            self._inbox.popleft()

    def _walk(self, gait: Gait, wanted: int) -> None:
        is_free = self._next_clip is None and self._since_frame >= LAPSE_FRAMES
        velocity = self.command * is_free
        if gait.is_moving or (velocity.any() and self.body.is_on_its_feet(self._ahead[-1])):
            self.state = "steering"
            while len(self._ahead) < wanted and (gait.is_moving or velocity.any()):
                self._ahead.append(gait.step(self._ahead[-1], velocity))

    def _take(self, pose: Array) -> None:
        self._taken, self._stop = self._taken + 1, None
        if self._taken <= START_FRAMES:
            share = ease(np.array([self._taken / START_FRAMES]))
            poses = np.stack([self._source, pose])
            self._ahead.extend(fade(self.body, poses, share, self._ahead[-1], self._rest))
        else:
            self.state = "following"
            self._ahead.append(moved(pose, self._source, self._ahead[-1]))
        self._source = pose
