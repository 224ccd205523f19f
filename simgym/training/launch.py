"""From an experiment to a finished run folder, in one direction.

`load_experiment` has resolved the config. `prepare` builds the envs, the model and the trainer,
`Training.run` trains, and `_finish` evaluates and stores the results.
"""

import errno
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from simgym import ranks
from simgym.adapters.making import evaluation_settings, make_envs
from simgym.config import merge
from simgym.devices import select_device, torch_threads
from simgym.errors import UserError, errors_prefixed
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.playback import video_frames
from simgym.files import write_json
from simgym.inputs.hashes import record
from simgym.inputs.trust import Trust, trusting, with_typed
from simgym.output.progress import say
from simgym.output.video import write_video
from simgym.policies.fit import require_fit
from simgym.policies.model import Model
from simgym.registry import MODELS, TRAINERS, former_settings, lookup, shipped_policies
from simgym.runs.checkpoint import Checkpoint
from simgym.runs.experiment import Experiment
from simgym.runs.folder import RunFolder
from simgym.runs.inputs import experiment_inputs
from simgym.training.trainer import Training
from simgym.utils.envs import AnyVectorEnv

VIDEO_SECONDS = 12.0


def run_experiment(
    experiment: Experiment,
    folder: RunFolder,
    *,
    resume: bool = False,
    device: str = "cpu",
    started: float | None = None,
    tags: Sequence[Any] = (),
    trust: Trust = False,
) -> dict[str, Any]:
    """Train and evaluate a resolved experiment, record a video, and return what `eval.json` holds.

    Nothing is written until all input has been read and checked. `started` is the
    `time.monotonic()` from which the time budget counts. `tags` are further summaries for
    TensorBoard. With `resume`, it goes on with the run in `folder`, or starts one if there is none
    yet. `trust` is for the stored files that it opens.
    """
    started = time.monotonic() if started is None else started
    lock = folder.lock if ranks.leads() else nullcontext
    if ranks.leads():
        folder.require_free()
    with ExitStack() as stack:
        stack.enter_context(trusting(with_typed(trust, experiment.model_dump())))
        checkpoint = None
        if resume := resume and folder.has_begun():
            stack.enter_context(lock())
            experiment = experiment.with_copies(folder.path, as_trained=True)
            if checkpoint := folder.resume_point(experiment):
                former = former_settings(experiment.env.id)
                experiment = experiment.with_env({k: checkpoint.env_kwargs[k] for k in former})
        else:
            folder.require_unused()
        training = stack.enter_context(prepare(experiment, folder, device, started, checkpoint))
        if len(set(ranks.gather(f"{experiment.seed} {training.steps} {training.settings}"))) > 1:
            raise UserError(
                "The ranks differ in their settings or checkpoints. Give each the same command, "
                "and an --out that all of them see."
            )
        if not resume and ranks.leads():
            stack.enter_context(lock())
            folder.require_unused()  # set-up takes a while
        stack.enter_context(_explaining_a_full_disk(folder))
        stack.enter_context(training.open())
        for summary in tags:
            training.board.summary(summary, training.steps)
        team = f" on {ranks.count} ranks" * (ranks.count > 1)
        say(f"Training in {folder.path}{team}" + f" from step {training.steps:,}" * resume)
        if not training.running:
            say("The budget is spent. Raise trainer.max_steps or trainer.max_minutes to go on.")
        with _stopping_on_signals(training):
            training.run()
        if training.stopped:
            say(f"Stopped at step {training.steps:,}. Pass --resume to go on.")
            raise KeyboardInterrupt
        return _finish(training)


@contextmanager
def prepare(
    experiment: Experiment,
    folder: RunFolder,
    device: str,
    started: float,
    checkpoint: Checkpoint | None = None,
) -> Iterator[Training]:
    """Build an experiment's envs, model and trainer, as they were at `checkpoint` if given."""
    trainer_class = lookup("trainer", experiment.trainer.name, TRAINERS)
    model_class = lookup("policy", experiment.policy.name, MODELS)
    settings = experiment.trainer_settings()
    env_id, env_settings = experiment.env.id, experiment.env.settings
    if ranks.count > 1 and not trainer_class.data_parallel:
        raise UserError(f"The trainer {experiment.trainer.name} needs one process. Drop torchrun.")
    place = select_device(device)
    with ExitStack() as stack:
        evaluator = disturbed = None
        scoring = merge(evaluation_settings(env_id, env_settings), settings.eval_env)
        if env_id:
            env = make_envs(env_id, settings.num_envs, env_settings, trainer_class.autoreset)
            stack.callback(env.close)
            evaluator = Evaluator(env_id, scoring, settings.eval_episodes, sharded=True)
            stack.callback(evaluator.close)
        else:
            env = settings.in_place_of_env()
        if second := settings.disturbed_eval:
            with errors_prefixed("trainer.disturbed_eval"):
                hostile = scoring | {"disturbances": second.disturbances}
                disturbed = Evaluator(env_id, hostile, second.episodes, sharded=True)
            stack.callback(disturbed.close)
        if threads := env_settings.get("num_threads"):
            stack.enter_context(torch_threads(threads))
        torch.manual_seed(experiment.seed)
        model = model_class(
            env.single_observation_space,
            env.single_action_space,
            getattr(env.unwrapped, "label_spec", {}),
            model_class.Settings.parse(experiment.policy.settings, "policy."),
        ).to(place)
        if checkpoint:
            require_fit(folder.path, checkpoint, env)
        elif settings.init_from:
            _load_first_weights(model, env, experiment, settings.init_from)
        trainer = trainer_class(settings, env, model, ranks.own_seed(experiment.seed))
        trainer.plan(experiment)
        if not ranks.leads():  # every network has begun alike, and now the ranks' draws part
            torch.manual_seed(ranks.own_seed(experiment.seed))
        experiment = _with_hashes(experiment, folder if checkpoint else None)
        training = Training(
            experiment, settings, trainer, model, evaluator, folder, started, env, disturbed
        )
        if checkpoint:
            training.restore(checkpoint)
        yield training


def _with_hashes(experiment: Experiment, resumed: RunFolder | None) -> Experiment:
    """A resumed run keeps the hashes that it has, and does not read `init_from` again."""
    known = resumed.inputs() if resumed else {}
    skipped = [*known, "trainer.init_from"] if resumed else []
    new = {key: one for key, one in experiment_inputs(experiment).items() if key not in skipped}
    return experiment.with_inputs(known | record(new))


def _load_first_weights(
    model: Model, env: AnyVectorEnv, experiment: Experiment, source: str
) -> None:
    with errors_prefixed("trainer.init_from"):
        checkpoint = Checkpoint.find(shipped_policies().get(source, Path(source)))
        kind = checkpoint.description.experiment.policy.name
        if kind != experiment.policy.name and {kind, experiment.policy.name} <= MODELS.keys():
            raise UserError(
                f"{source} is a {kind} policy, but this one is {experiment.policy.name}. "
                f"Use an experiment that trains {kind}: `simgym list` shows the built-in ones."
            )
        require_fit(source, checkpoint, env)
        checkpoint.load_weights(model, as_a_start=True)


def _finish(training: Training) -> dict[str, Any]:
    evaluator, folder = training.evaluator, training.folder
    seconds = training.seconds
    # The evaluator derives its env seeds from this one, so they differ from training's.
    played = evaluator.report(training.runner, training.experiment.seed) if evaluator else None
    result = training.with_validation(played)
    result |= {"steps": training.steps, "training_seconds": seconds}
    if evaluator and (disturbed := training.disturbed):
        result["disturbed"] = disturbed.score(training.runner, training.experiment.seed)
        # What fails with no disturbance has a cause that one would hide.
        sound = (result["success_rate"] or 0) >= (training.settings.stop_at_success or 0)
        reviewer = disturbed if sound else evaluator
        result["review"] = reviewer.review(training.runner, training.experiment.seed)
    if ranks.leads():
        write_json(folder.evaluation, result)
    training.best.finish(training.steps)
    training.log_evaluation(result, last=True)
    if training.settings.video and (task := training.drawable()):
        seed = training.experiment.seed + 1
        write_video(
            folder.video, *video_frames(task, training.runner(task), seed, seconds=VIDEO_SECONDS)
        )
    if training.settings.export and ranks.leads():
        _export(folder)
    return result


def _export(folder: RunFolder) -> None:
    """Write the last checkpoint as `simgym export` does, in place of an earlier end's files."""
    from simgym.export.standalone import export_with_programs  # ONNX takes seconds to import

    checkpoint = Checkpoint.find(folder.path, trust=True)
    settings = checkpoint.description.experiment.env.settings
    export_with_programs(checkpoint.runner("cpu"), settings, folder.export, overwrite=True)


@contextmanager
def _explaining_a_full_disk(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(
            f"Cannot write to {folder.path}: {error.strerror}. Any checkpoint there is whole. "
            "Free some space, and pass --resume to go on."
        ) from None


@contextmanager
def _stopping_on_signals(training: Training) -> Iterator[None]:
    """Let Ctrl-C and SIGTERM end training after this update. A second one acts as usual."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()

    def stop(*_: object) -> None:
        training.interrupted = True
        handlers.close()

    with ExitStack() as handlers:
        for number in signals:
            handlers.callback(signal.signal, number, signal.signal(number, stop))
        yield
