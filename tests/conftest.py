"""Shared fixtures. Each imports what it needs, since xdist's controller loads this file before it
starts the workers, and would spend seconds on torch."""

import gc
import hashlib
import os
import pickle
import shutil
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("simgym", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("simgym")

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("SIMGYM_TEST_DATA", ROOT.parent / "shared" / "data")).absolute()
HUMANOID = "simgym/HumanoidTrack-v0"
needs_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="needs real captures and the makers' files"
)


def pytest_configure():
    """Imports make millions of objects, which frequent garbage collections would scan in vain."""
    gc.set_threshold(100_000)


def pytest_runtest_setup():
    """Hide from the garbage collector all that has outlived the tests so far, such as compiled
    kernels. A full collection would take up to a second, and a report runs one for each point."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """A folder that all workers share, for results that are costly and that no test changes."""
    folder = tmp_path_factory.getbasetemp()
    return folder if worker_id == "master" else folder.parent


@pytest.fixture(scope="session", autouse=True)
def _session(shared_folder):
    """The tests share a motion cache that is not the user's, and time only three decisions."""
    import tests.toys  # noqa: F401 (registers the toy envs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMGYM_CACHE", str(shared_folder / "cache"))
        patch.setattr("simgym.evaluation.evaluator.LATENCY_DECISIONS", 3)
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """Give the test a motion cache of its own, in its working folder."""
    monkeypatch.setenv("SIMGYM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has its own working folder and modules in it, and no display."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)  # so that whatever a test adds to the path is undone too
    loaded = set(sys.modules)
    yield
    for name in sys.modules.keys() - loaded:
        spec = getattr(sys.modules[name], "__dict__", {}).get("__spec__")
        if str(tmp_path) in repr(spec):
            del sys.modules[name]


@pytest.fixture(scope="session", autouse=True)
def _one_trace_a_model(pytestconfig):
    """Many tests export a model, and to trace it takes up to a minute. The workers share that, and
    so do later runs while the model, its code, the tracer and the libraries stay the same."""
    from simgym.export import writer
    from simgym.files import atomic
    from simgym.utils.sources import hash_sources

    libraries = [version(name) for name in ("torch", "onnx", "onnxscript", "onnx-ir")]

    def once(trace, model):
        modules = sorted({trace.__module__, *(type(part).__module__ for part in model.modules())})
        about = [*libraries, *map(hash_sources, modules), type(model), model.settings]
        about += [model.observation_space, model.action_space, model.label_spec]
        weights = (value.numpy().tobytes() for value in model.state_dict().values())
        key = hashlib.sha256(b"".join([repr(about).encode(), *weights])).hexdigest()
        if not (path := pytestconfig.cache.mkdir("traces") / key).exists():
            with atomic(path) as temporary:
                temporary.write_bytes(pickle.dumps(trace(model)))
        return pickle.loads(path.read_bytes())

    with pytest.MonkeyPatch.context() as patch:
        for name in ("trace", "trace_stages"):
            patch.setattr(writer, name, partial(once, getattr(writer, name)))
        yield


@pytest.fixture(scope="session")
def robot():
    from simgym.envs.humanoid.model.robot import load_robot

    return load_robot()


@pytest.fixture(scope="session")
def walk(robot):
    from simgym.envs.humanoid.motions.generated import generate

    return generate("walk", robot)


@pytest.fixture(scope="session")
def walk_bvh(robot, walk):
    from simgym.envs.humanoid.motions.synthetic import synthetic_bvh

    return synthetic_bvh(walk, robot, fps=60)


@pytest.fixture
def cli(capsys):
    """Run the command line, and return its exit code and all that it printed."""
    from simgym.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return ending.value.code, printed.out + printed.err

    return run


@pytest.fixture
def copy_quick_run(shared_folder, cli):
    """Return a function that copies a brief run of `humanoid-quick`, which is trained only once."""
    from tests.helpers import BRIEF_TRAINING

    def copy(folder):
        run = shared_folder / "humanoid-quick"
        with FileLock(f"{run}.lock"):
            if not run.exists():
                assert cli("train", "humanoid-quick", *BRIEF_TRAINING, "--out", run)[0] == 0
        shutil.copytree(run, folder)

    return copy
