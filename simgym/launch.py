"""From an experiment to a finished run folder."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import torch

from simgym.devices import select_device, torch_threads
from simgym.evaluation import Evaluator
from simgym.experiment import Experiment
from simgym.files import write_json
from simgym.playback import drawable, film
from simgym.progress import say
from simgym.registry import MODELS, TRAINERS, lookup
from simgym.runs import RunFolder
from simgym.tasks import evaluation_settings, make_envs
from simgym.training import Training
from simgym.video import write_video

VIDEO_SECONDS = 12.0


def run_experiment(
    experiment: Experiment,
    folder: RunFolder,
    *,
    resume: bool = False,
    device: str = "cpu",
    started: float | None = None,
) -> dict[str, Any]:
    """Train, evaluate and film a resolved experiment, and return what `eval.json` holds.

    Nothing is written until all input has been read and checked. `started` is the
    `time.monotonic()` from which the time budget counts.
    """
    started = time.monotonic() if started is None else started
    checkpoint = folder.resume_point(experiment) if resume else None
    if not resume:
        folder.require_unused()
    with prepare(experiment, folder, device, started) as training:
        if checkpoint:
            training.restore(checkpoint)
        if not resume:
            folder.require_unused()  # set-up takes a while
        with training.open():
            say(f"Training in {folder.path}" + (f" from step {training.steps:,}" if resume else ""))
            if not training.running:
                say("The budget is spent. Raise trainer.max_steps or trainer.max_minutes to go on.")
            with _stopping_on_signals(training):
                training.run()
            if training.interrupted:
                say(f"Stopped at step {training.steps:,}. Pass --resume to go on.")
                raise KeyboardInterrupt
            return _finish(training)


@contextmanager
def prepare(
    experiment: Experiment, folder: RunFolder, device: str, started: float
) -> Iterator[Training]:
    """Build an experiment's envs, model and trainer."""
    trainer_class = lookup("trainer", experiment.trainer.name, TRAINERS)
    model_class = lookup("policy", experiment.policy.name, MODELS)
    settings = trainer_class.Settings.parse(experiment.trainer.settings, "trainer.")
    env_id, env_settings = experiment.env.id, experiment.env.settings
    place = select_device(device)
    with ExitStack() as stack:
        env = stack.enter_context(closing(make_envs(env_id, settings.num_envs, env_settings)))
        scoring = evaluation_settings(env_id, env_settings)
        evaluator = stack.enter_context(closing(Evaluator(env_id, scoring, settings.eval_episodes)))
        if threads := env_settings.get("num_threads"):
            stack.enter_context(torch_threads(threads))
        torch.manual_seed(experiment.seed)
        model = model_class(
            env.single_observation_space,
            env.single_action_space,
            getattr(env.unwrapped, "label_spec", {}),
            model_class.Settings.parse(experiment.policy.settings, "policy."),
        ).to(place)
        trainer = trainer_class(settings, env, model, experiment.seed)
        yield Training(experiment, settings, trainer, model, evaluator, folder, started)


def _finish(training: Training) -> dict[str, Any]:
    evaluator, folder = training.evaluator, training.folder
    seconds = training.seconds
    # The evaluator derives its env seeds from this one, so they differ from training's.
    result = evaluator.report(training.runner, training.experiment.seed)
    result |= {"steps": training.steps, "training_seconds": seconds}
    write_json(folder.evaluation, result)
    training.log_evaluation(result)
    if training.settings.video and (task := drawable(evaluator.single)):
        seed = training.experiment.seed + 1
        write_video(folder.video, *film(task, training.runner(task), seed, seconds=VIDEO_SECONDS))
    return result


@contextmanager
def _stopping_on_signals(training: Training) -> Iterator[None]:
    """Let Ctrl-C and SIGTERM end training after this update. A second one acts as usual."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        training.interrupted = True
        restore()

    previous = {number: signal.signal(number, stop) for number in signals}
    try:
        yield
    finally:
        restore()
