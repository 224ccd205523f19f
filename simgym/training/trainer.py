"""What every trainer shares: gradients, logs, evaluations, checkpoints and when to stop."""

import math
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import torch
from torch.optim import Optimizer

from simgym import ranks
from simgym.errors import NonFiniteError, warn
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.playback import Drawable, drawable, video_frames
from simgym.output.progress import bar, say
from simgym.output.tables import headline
from simgym.output.tensorboard import Board
from simgym.policies.model import Model
from simgym.policies.runner import Runner
from simgym.runs.checkpoint import Checkpoint, checkpoint_name, list_checkpoints
from simgym.runs.experiment import Experiment
from simgym.runs.folder import RunFolder, remove_others
from simgym.training.best import BestCheckpoint
from simgym.training.settings import TrainerSettings
from simgym.utils.envs import AnyVectorEnv, control_dt

PROGRESS_SEED = 2**31
"""Added to the run's seed for evaluations during training, to keep clear of the reported ones."""
_CLIP = {"seconds": 6.0, "size": (320, 180), "fps": 12.5}


def clip_gradients(parameters: Sequence[torch.Tensor], max_norm: float) -> float:
    """Return the norm that they had. Torch's own took a twentieth of PPO's time on the CPU."""
    gradients = [p.grad for p in parameters if p.grad is not None]
    squares = [torch.dot(flat := gradient.reshape(-1), flat) for gradient in gradients]
    norm = math.sqrt(float(torch.stack(squares).sum())) if squares else 0.0
    if norm > max_norm:
        for gradient in gradients:
            gradient.mul_(max_norm / norm)
    return norm


class Trainer(ABC):
    """A training loop. It steps `env`, improves `model`, and leaves all else to `Training`."""

    Settings: ClassVar[type[TrainerSettings]]
    autoreset: ClassVar[bool] = True
    """Whether `env` is to reset finished episodes by itself."""
    data_parallel: ClassVar[bool] = False
    """Whether it can run under `torchrun`: every rank must then take the same gradient steps."""

    @abstractmethod
    def __init__(self, settings: Any, env: AnyVectorEnv, model: Model, seed: int) -> None: ...

    def plan(self, experiment: Experiment) -> None:  # noqa: B027 (most trainers need none)
        """Read and check what else the run needs of `experiment`, before anything is written."""

    def prelude(self, training: "Training") -> None:  # noqa: B027
        """Do any work that comes first and is outside the budgets, such as training a teacher."""

    @abstractmethod
    def run(self, training: "Training") -> None:
        """Loop while `training.running`, and call `training.advance` after each update."""

    def validate(self) -> dict[str, float]:
        """Return the errors on any data that training leaves out. The first is the one that counts
        in a run with no env."""
        return {}

    def show_validation(self, training: "Training") -> None:  # noqa: B027
        """Draw what `validate` measures."""

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """Return all that resuming needs beside the model: tensors, arrays and JSON values."""

    @abstractmethod
    def set_state(self, state: dict[str, Any]) -> None: ...


@dataclass(eq=False, repr=False)
class Training:
    """One run of a trainer, as the trainer sees it."""

    experiment: Experiment
    settings: TrainerSettings
    trainer: Trainer
    model: Model
    evaluator: Evaluator | None
    """A run with no env has none."""
    folder: RunFolder
    _started: float
    _env: AnyVectorEnv
    disturbed: Evaluator | None = None
    """The evaluator of `trainer.disturbed_eval`."""

    def __post_init__(self) -> None:
        self.steps = 0
        """Env steps so far."""
        self._restored_seconds = self._set_up_seconds = 0.0
        self.interrupted = False
        self._agreed_seconds, self._agreed_stop = 0.0, False
        """What the ranks last told each other. Each one's own clock would stop it out of step."""
        self._note = ""
        self._solved = False
        self.best = BestCheckpoint(self.folder.best, self.model, self._evaluate, self._write)
        suite = getattr(self._env, "disturbance_suite", None)
        self._raised = suite if suite and suite.curriculum else None
        """The env's disturbances, if a curriculum raises them."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def _budget_seconds(self) -> float:
        return self._agreed_seconds if ranks.count > 1 else self.seconds

    @property
    def progress(self) -> float:
        """The share that is spent of whichever budget ends first."""
        minutes = self.settings.max_minutes
        seconds = self._budget_seconds
        return max(self.steps / self.settings.max_steps, seconds / 60 / minutes if minutes else 0)

    @property
    def planned_steps(self) -> int:
        """The steps that the run will have taken at its end: `max_steps`, or at its pace so far
        fewer, if `max_minutes` ends it first. So a run with time to spare repeats exactly."""
        most, minutes = self.settings.max_steps, self.settings.max_minutes
        seconds = self._budget_seconds
        if not (minutes and self.steps and (spent := seconds - self._set_up_seconds) > 0):
            return most
        return min(most, self.steps + round(self.steps / spent * max(0, 60 * minutes - seconds)))

    @property
    def stopped(self) -> bool:
        """Whether a signal has reached this process or, by the last update, any rank."""
        return self._agreed_stop if ranks.count > 1 else self.interrupted

    @property
    def running(self) -> bool:
        # Set-up may use up a short time budget. One update still gives the run something to show.
        return (self.progress < 1 or self.steps == 0) and not (self.stopped or self._solved)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Go on from `checkpoint`: its weights, its trainer's state and its spent budgets."""
        checkpoint.load_weights(self.model)
        saved = [first := checkpoint.trainer_state(), *first.get("other_ranks", ())]
        state = saved[ranks.index % len(saved)]
        self.trainer.set_state(state["trainer"])
        torch.set_rng_state(state["torch_random"])
        if ranks.index >= len(saved):  # it has taken another rank's envs, and must part from it
            torch.manual_seed(seed := ranks.own_seed(checkpoint.description.steps))
            self._env.np_random = np.random.default_rng(seed)
        if self._raised:  # an env that takes no snapshots has not restored this
            self._raised.resume_at(state["strength"])
        self.steps = checkpoint.description.steps
        self._started -= checkpoint.description.seconds
        self._agreed_seconds = self._restored_seconds = checkpoint.description.seconds

    @contextmanager
    def open(self) -> Iterator[None]:
        """Write the config, and keep the logs and the progress bar open."""
        if ranks.leads():
            self.folder.write_config(self.experiment)
        self.board = Board(self.folder.path if ranks.leads() else None, self.steps)
        self.board.text("config", self.experiment.to_yaml(), self.steps)
        self._last_update = self._last_checkpoint = time.monotonic()
        with closing(self.board):
            yield

    def run(self) -> None:
        """Train until a budget is spent, and write the last checkpoint."""
        spent = self.seconds
        # A resumed run's stored seconds hold a set-up too, which this one stands for.
        self._set_up_seconds = ranks.gather(spent - self._restored_seconds)[0]
        with torch.random.fork_rng(devices=[]):
            self.trainer.prelude(self)
        self._last_update = self._last_checkpoint = time.monotonic()
        self._started = self._last_update - spent
        self._show: Callable[[float, str], None]
        with bar("Training") as self._show:
            self.trainer.run(self)
        self.checkpoint()

    def apply_gradients(
        self, loss: torch.Tensor, optimiser: Optimizer | Sequence[Optimizer], max_norm: float
    ) -> None:
        """Step each optimiser on `loss`, with the gradient's norm clipped to `max_norm`. Raise
        `NonFiniteError` rather than put NaN into the weights."""
        optimisers = optimiser if isinstance(optimiser, Sequence) else [optimiser]
        for one in optimisers:
            one.zero_grad()
        loss.backward()
        self.step_optimisers(optimisers, max_norm)

    def step_optimisers(self, optimisers: Sequence[Optimizer], max_norm: float) -> None:
        """Do as `apply_gradients`, for a trainer that has set the gradients itself."""
        parameters = [
            p for one in optimisers for group in one.param_groups for p in group["params"]
        ]
        ranks.average_gradients(parameters)
        if not math.isfinite(clip_gradients(parameters, max_norm)):
            raise NonFiniteError(
                f"NaN or infinity in the gradient at step {self.steps:,}. The last checkpoint is "
                "unharmed. Lower the learning rate, or look for huge rewards."
            )
        for one in optimisers:
            one.step()

    def advance(self, steps: int, scalars: Mapping[str, float]) -> None:
        """Count an update of `steps` env steps, log it, and evaluate or save if that is due.

        With several ranks, their steps add up and their scalars are averaged.
        """
        due = time.monotonic() - self._last_checkpoint >= self.settings.checkpoint_seconds
        if ranks.count > 1:
            steps, scalars, due = self._confer(steps, scalars, due)
        self.steps += steps
        rate = steps / (time.monotonic() - self._last_update)
        timing = {
            "time/steps": self.steps,
            "time/steps_per_second": rate,
            "time/seconds": self.seconds,
        }
        curriculum = {"disturbances/strength": self._raised.strength} if self._raised else {}
        self.board.scalars({**scalars, **timing, **curriculum}, self.steps)
        self._show(self.progress, f"{self.steps:,} steps, {rate:,.0f}/s{self._note}")
        period = self.settings.eval_steps
        if period and self.steps // period > (self.steps - steps) // period and self.running:
            result = self.best.compete(self.steps)
            self.log_evaluation(result)
            self._solved = self._holds(result)
            # A run that holds only its best weights could not be resumed.
            due = due or not ranks.numbers(len(list_checkpoints(self.folder.checkpoints)))[0]
        if due:
            self.checkpoint()
        self._last_update = time.monotonic()

    def _confer(
        self, steps: int, scalars: Mapping[str, float], due: bool
    ) -> tuple[int, dict[str, float], bool]:
        reports = ranks.gather((steps, dict(scalars), due, self.seconds, self.interrupted))
        counts, logs, dues, seconds, signals = zip(*reports, strict=True)
        self._agreed_seconds, self._agreed_stop = seconds[0], any(signals)
        tags = dict.fromkeys(tag for log in logs for tag in log)
        means = {tag: fmean(log[tag] for log in logs if tag in log) for tag in tags}
        return sum(counts), means, dues[0]

    def _evaluate(self) -> dict[str, Any]:
        """Score the model on other seeds than the reported ones."""
        seed = self.experiment.seed + PROGRESS_SEED
        played = self.evaluator.score(self.runner, seed, brief=True) if self.evaluator else None
        result = self.with_validation(played)
        if self.disturbed and (result["success_rate"] or 0) >= (self.settings.stop_at_success or 0):
            result["disturbed"] = self.disturbed.score(self.runner, seed, brief=True)
        return result

    def with_validation(self, played: dict[str, Any] | None) -> dict[str, Any]:
        """Add the trainer's validation to the score of episodes. With no env, that is all."""
        errors = self.trainer.validate()
        unplayed = dict.fromkeys(("success_rate", "mean_return", "mean_length"))
        result = played or unplayed | {"env": "", "cases": [], "metrics": errors}
        return result | ({"validation": errors} if errors else {})

    def drawable(self) -> Drawable | None:
        """Return the env to film, on the rank that does so."""
        return drawable(self.evaluator.single) if self.evaluator and ranks.leads() else None

    def _holds(self, result: Mapping[str, Any]) -> bool:
        """Whether a result reaches every `stop_at_success`, and there is one."""
        second = self.settings.disturbed_eval
        goals = [(result, self.settings.stop_at_success)]
        goals += [(result.get("disturbed", {}), second.stop_at_success)] if second else []
        reached = [(score.get("success_rate") or 0) >= goal for score, goal in goals if goal]
        return bool(reached) and all(reached)

    def _write(self, path: Path, state: Any, scores: Mapping[str, Any] | None = None) -> None:
        Checkpoint.write(
            path,
            self.model,
            self.experiment,
            state,
            control_dt=control_dt(self.evaluator.single if self.evaluator else self._env),
            steps=self.steps,
            seconds=self.seconds,
            scores=scores,
        )
        remove_others(path)

    def runner(self, env: AnyVectorEnv) -> Runner:
        """Return the model as it is now, ready to act in `env`."""
        spaces = self.model.observation_space, self.model.action_space
        return Runner(self.model, *spaces, control_dt(env))

    def log_evaluation(self, result: Mapping[str, Any], last: bool = False) -> None:
        """Show an evaluation's result in TensorBoard and on the console."""
        disturbed = result.get("disturbed")
        for prefix, score in (("eval", result), ("eval_disturbed", disturbed)):
            if score:
                scalars = {k: score[k] for k in ("success_rate", "mean_return", "mean_length")}
                scalars |= score["metrics"]
                scalars |= {f"failed/{k}": v for k, v in score.get("failed_metrics", {}).items()}
                found = {f"{prefix}/{k}": v for k, v in scalars.items() if v is not None}
                self.board.scalars(found, self.steps)
        errors = result.get("validation", {})
        self.board.scalars({f"validation/{k}": v for k, v in errors.items()}, self.steps)
        if errors and ranks.leads():
            self.trainer.show_validation(self)
        wanted = last if self.settings.video == "last" else self.settings.video
        if wanted and (task := self.drawable()):
            frames, fps = video_frames(task, self.runner(task), result["seed"], **_CLIP)  # type: ignore[arg-type]
            self.board.video("eval/video", list(frames), fps, self.steps)
        rate = result["success_rate"]
        if rate is not None:
            self._note = f", success {rate:.0%}"
        elif self.evaluator:
            self._note = f", return {result['mean_return']:.1f}"
        if disturbed and disturbed["success_rate"] is not None:
            self._note += f", disturbed {disturbed['success_rate']:.0%}"
        shown = (headline(result, result) | errors).items()
        metrics = "".join(f", {name} {value:.3g}" for name, value in shown if value is not None)
        say(f"{self.seconds:4.0f} s, {self.steps:,} steps{self._note}{metrics}")

    def checkpoint(self) -> None:
        """Write a checkpoint from which the run can resume, in place of the one before."""
        path = self.folder.checkpoints / checkpoint_name(self.steps)
        if not ranks.numbers(path.exists())[0]:
            state = {"trainer": self.trainer.get_state(), "torch_random": torch.get_rng_state()}
            state |= {"strength": self._raised.strength} if self._raised else {}
            state |= {"checksum": self._realign()} if ranks.count > 1 else {}
            others = ranks.gather(state, everywhere=False)[1:]
            if ranks.leads():
                self._write(path, state | ({"other_ranks": others} if others else {}))
        self._last_checkpoint = time.monotonic()

    def _realign(self) -> int:
        """Return the checksum that this rank's weights had. Unlike processors round differently,
        and then all take the leading rank's weights."""
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        checksum = zlib.crc32(b"".join(tensor.numpy().tobytes() for tensor in weights.values()))
        if len(set(ranks.numbers(checksum))) > 1:
            warn("The ranks' weights had drifted apart. All now have those of rank 0.")
            self.model.load_state_dict(ranks.gather(weights if ranks.leads() else {})[0])
        return checksum
