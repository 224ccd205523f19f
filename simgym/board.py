"""TensorBoard logging."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from simgym.arrays import Array, Info
from simgym.video import encode_gif


class Board:
    def __init__(self, folder: Path, start_step: int) -> None:
        # The purge hides whatever a stopped run logged after the checkpoint that it resumes from.
        purge = start_step + 1 if start_step else 0
        self._writer = SummaryWriter(str(folder), purge_step=purge, flush_secs=10)

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        for tag, value in values.items():
            self._writer.add_scalar(tag, value, step)

    def text(self, tag: str, text: str, step: int) -> None:
        """Shown as a code block, so that nothing in it is read as Markdown or HTML."""
        self._writer.add_text(tag, textwrap.indent(text, "    "), step)

    def video(self, tag: str, frames: list[Array], fps: float, step: int) -> None:
        height, width, _ = frames[0].shape
        gif = encode_gif(frames, fps)
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=gif)
        summary = Summary(value=[Summary.Value(tag=tag, image=image)])
        self._writer._get_file_writer().add_summary(summary, step)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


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
            self._add(f"episode/{name}", values[ended])
        if "is_success" in final:
            scored = ended & ~final.get("is_partial", np.False_)
            self._add("episode/success_rate", final["is_success"][scored])
        if "diverged" in final:
            self._divergences += int(final["diverged"][ended].sum())

    def drain(self) -> dict[str, float]:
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
