"""TensorBoard logging."""

import logging
import os
import textwrap
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from simgym.output.video import encode_gif, encode_image
from simgym.utils.arrays import Array, Info

EVENTS = "events.out.tfevents."


class Board:
    """Writes events as they come. Torch's writer does so on a thread, which a full disk kills."""

    def __init__(self, folder: Path | None, start_step: int) -> None:
        """With no `folder`, as on all ranks but one, it writes nowhere."""
        path = Path(os.devnull)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            seconds, nanoseconds = divmod(time.time_ns(), 10**9)
            path = folder / f"{EVENTS}{seconds}.{nanoseconds:09d}"
        self._records = RecordWriter(path.open("xb" if folder else "wb"))
        self._write(0, file_version="brain.Event:2")
        # This hides whatever a stopped run logged after the checkpoint that it resumes from.
        purge = start_step + 1 if start_step else 0
        self._write(purge, session_log=SessionLog(status=SessionLog.START))

    def _write(self, step: int, **content: Any) -> None:
        self._records.write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
        self._records.flush()

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        """Log numbers by tag."""
        entries = [Summary.Value(tag=tag, simple_value=float(v)) for tag, v in values.items()]
        self.summary(Summary(value=entries), step)

    def summary(self, summary: Any, step: int) -> None:
        """Log a `Summary` of any of TensorBoard's plug-ins."""
        self._write(step, summary=summary)

    def text(self, tag: str, text: str, step: int) -> None:
        """Log `text` as a code block, so that nothing in it is read as Markdown or HTML."""
        self._write(step, summary=text_pb(f"{tag}/text_summary", textwrap.indent(text, "    ")))

    def video(self, tag: str, frames: list[Array], fps: float, step: int) -> None:
        """Log uint8 frames [height, width, 3] as a looping GIF."""
        self._picture(tag, frames[0], encode_gif(frames, fps), step)

    def image(self, tag: str, pixels: Array, step: int) -> None:
        """Log uint8 `pixels` [height, width, 3]."""
        self._picture(tag, pixels, encode_image(pixels, "PNG"), step)

    def _picture(self, tag: str, pixels: Array, data: bytes, step: int) -> None:
        height, width, _ = pixels.shape
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=data)
        self._write(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def close(self) -> None:
        self._records.close()


def read_scalars(folder: Path, tags: Collection[str]) -> dict[str, Array]:
    """Return the curves [steps and values, points] of those `tags` that a run has logged."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logging.getLogger("tensorboard").setLevel(logging.ERROR)  # it warns of every resume
    events = EventAccumulator(str(folder), {"scalars": 0, "images": 1}).Reload()
    found = set(tags) & set(events.Tags()["scalars"])
    points = {tag: {one.step: one.value for one in events.Scalars(tag)} for tag in found}
    return {tag: np.array(sorted(curve.items())).T for tag, curve in points.items() if curve}


class EpisodeLog:
    """Averages what a vector env's steps report, from one `drain` to the next."""

    def __init__(self, num_envs: int) -> None:
        self.running = np.zeros((2, num_envs))
        """Each env's return and length so far."""
        self._divergences = 0
        self._totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])

    def add(self, reward: Array, terminated: Array, ended: Array, info: Info, live: Array) -> None:
        """Take in one step. `live` masks out the envs that were only resetting."""
        self.running += np.stack([reward, np.ones_like(reward)]) * live
        self._add("reward/total", reward[live])
        for name, values in _entries(info, "reward_terms").items():
            self._add(f"reward/{name}", values[live])
        if not ended.any():
            return
        final = info.get("final_info", info)
        self._add("episode/return", self.running[0, ended])
        self._add("episode/length", self.running[1, ended])
        self._add("episode/terminated_share", terminated[ended])
        self.running[:, ended] = 0
        for name, values in _entries(final, "metrics").items():
            self._add(f"episode/{name}", values[ended & final["metrics"].get(f"_{name}", True)])
        if "is_success" in final:
            scored = ended & ~final.get("is_partial", np.False_)
            self._add("episode/success_rate", final["is_success"][scored])
        if "diverged" in final:
            self._divergences += int(final["diverged"][ended].sum())

    def drain(self) -> dict[str, float]:
        """Return the means by tag since the last call, and start afresh."""
        means = {tag: total / count for tag, (total, count) in self._totals.items() if count}
        means["episode/divergences"], self._divergences = self._divergences, 0
        self._totals.clear()
        return means

    def _add(self, tag: str, values: Array) -> None:
        self._totals[tag][0] += float(values.sum())
        self._totals[tag][1] += len(values)


def _entries(info: Info, key: str) -> dict[str, Array]:
    group = info.get(key)
    return {k: v for k, v in group.items() if k[0] != "_"} if isinstance(group, dict) else {}
