import multiprocessing
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import yaml

from simgym.cli import main
from simgym.runs.checkpoint import WEIGHTS, Checkpoint
from simgym.training import Training
from simgym.utils.serialise import load_tensors
from tests.toys import REACH

BRIEF_TRAINING = ["trainer.max_steps=1", "trainer.num_envs=2", "trainer.rollout_steps=2"]
BRIEF_TRAINING += ["trainer.eval_episodes=1", "trainer.video=false", "env.max_episode_steps=4"]


def run_python(*arguments):
    """Run Python in a new process, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


@contextmanager
def simgym_process(*arguments):
    """Start a command in a new process, which must end with no traceback once the block is left.

    It is forked from a server that has only imported the libraries, which saves seconds each time.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "simgym.training.launch", "torch._dynamo"])
    with tempfile.NamedTemporaryFile("r") as errors:
        job = [*map(str, arguments)], dict(os.environ), errors.name
        (process := context.Process(target=_run_command, args=job)).start()
        try:
            yield process
            process.join(300)
        finally:
            process.kill()
            print(printed := errors.read(), file=sys.stderr)
    assert "Traceback" not in printed


def _run_command(arguments, environ, errors):
    os.environ.clear()
    os.environ.update(environ)
    os.dup2(os.open(errors, os.O_WRONLY), 2)
    main(arguments)


def run_simgym(*arguments):
    """Run a command to its end in a new process."""
    with simgym_process(*arguments) as process:
        pass
    assert process.exitcode == 0


@contextmanager
def interrupted_after(steps):
    """Within the block, a run stops as on Ctrl-C once it has taken more than so many steps."""
    advance = Training.advance

    def advance_and_stop(training, *arguments):
        advance(training, *arguments)
        training.interrupted = training.steps > steps

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Training, "advance", advance_and_stop)
        yield


def weights_of(run):
    return load_tensors(Checkpoint.find(Path(run)).folder / WEIGHTS)[0]


def assert_resumes_as_if_left_alone(cli, train, after, before, in_new_process=False):
    """Train `whole`, and `cut`, which is interrupted between the steps `after` and `before`."""
    assert cli(*train, "--out", "whole")[0] == 0
    with interrupted_after(after):
        assert cli(*train, "--out", "cut")[0] != 0
    assert after < Checkpoint.find(Path("cut")).description.steps < before
    if in_new_process:
        run_simgym(*train, "--out", "cut", "--resume")
    else:
        assert cli(*train, "--out", "cut", "--resume")[0] == 0
    assert_same(weights_of("cut"), weights_of("whole"))


def toy_experiment(**trainer):
    """Write an experiment whose updates take 128 steps, and return its path."""
    trainer = {"num_envs": 16, "rollout_steps": 8, "max_steps": 256, "eval_steps": 0, **trainer}
    content = {
        "env": {"id": REACH},
        "policy": {"hidden": [16]},
        "trainer": {"critic_hidden": [16], **trainer},
    }
    path = Path("toy.yaml")
    path.write_text(yaml.safe_dump(content))
    return path


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same(first, second):
    """Exact equality of nested dicts, lists and arrays."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_same(first[key], second[key])
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(first, second)
