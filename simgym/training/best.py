"""Evaluations during training, and the checkpoint that has scored best in them."""

import copy
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simgym import ranks
from simgym.files import read_json, write_json
from simgym.policies.model import Model
from simgym.runs.checkpoint import SCORES, Checkpoint, checkpoint_name, list_checkpoints

Scores = Mapping[str, Any]
_MAX_SCORE_BYTES = 2**28


@dataclass
class BestCheckpoint:
    """Keeps in `folder` the weights with the highest success rate, and then the highest return. A
    success rate under disturbances is added to the plain one. With no env, the lowest validation
    error wins."""

    folder: Path
    model: Model
    evaluate: Callable[[], Scores]
    save: Callable[[Path, Any, Scores | None], None]
    """Writes the model as a checkpoint, given its path, the trainer's state and its scores."""
    _scored_at: int | None = None

    def compete(self, steps: int) -> Scores:
        """Score the model as it is after `steps` env steps, and keep it if it is the best."""
        scores = self.evaluate()
        if self._scored_at is None:
            self._rescore(scores)
        self._scored_at = steps
        if ranks.leads() and all(_merit(scores) > _merit(old) for old in self._stored().values()):
            self._keep(steps, scores)
        return scores

    def finish(self, steps: int) -> None:
        """Let the finished model compete too. With no rival, it needs no score."""
        if ranks.numbers(len(list_checkpoints(self.folder)))[0]:
            if self._scored_at != steps:
                self.compete(steps)
        elif ranks.leads():
            self._keep(steps, None)

    def _stored(self) -> dict[Path, Scores]:
        paths = (path for path in list_checkpoints(self.folder) if (path / SCORES).exists())
        return {path: read_json(path / SCORES, _MAX_SCORE_BYTES) for path in paths}

    def _rescore(self, rival: Scores) -> None:
        """A resumed run's best may have been scored on other episodes than its rivals will be."""
        stored = self._stored()
        ranks.wait()  # all have read them before the leading rank changes any
        for path, scores in stored.items():
            if _episodes(scores) != _episodes(rival):
                weights = copy.deepcopy(self.model.state_dict())
                Checkpoint.find(path, trust=True).load_weights(self.model)
                result = self.evaluate()
                self.model.load_state_dict(weights)
                if ranks.leads():
                    write_json(path / SCORES, result)

    def _keep(self, steps: int, scores: Scores | None) -> None:
        path = self.folder / checkpoint_name(steps)
        shutil.rmtree(path, ignore_errors=True)  # a resumed run can pass the same step again
        self.save(path, None, scores)


def _merit(scores: Scores) -> tuple[float, float]:
    rates = scores["success_rate"], scores.get("disturbed", {}).get("success_rate")
    if (mean_return := scores["mean_return"]) is None:
        return 0, -next(iter(scores["metrics"].values()), 0)
    return sum(filter(None, rates)), mean_return


def _episodes(scores: Scores) -> list[tuple[str, int]]:
    return [(case["name"], case["episodes"]) for case in scores["cases"]]
