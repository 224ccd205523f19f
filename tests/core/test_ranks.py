import json
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from simgym import ranks
from simgym.devices import torch_threads
from simgym.runs.checkpoint import Checkpoint
from simgym.utils.threads import available_threads
from tests import planners, thinkers, trackers
from tests.helpers import assert_same, toy_experiment, weights_of
from tests.toys import REACH
from tests.trainers.test_world_model import CART_POLE, copy_example


def two_ranks(*commands):
    """Run the commands as `torchrun` would, and return each rank's exit code and output."""
    Path("job.json").write_text(json.dumps(commands, default=str))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
    job |= {"OMP_NUM_THREADS": "1", "SIMGYM_THREADS": "1", "SIMGYM_RANK_TIMEOUT": "200"}
    processes = []
    for rank in "01":
        with Path(f"{rank}.log").open("w") as log:
            command = [sys.executable, "-m", "tests.ranks_job", "job.json"]
            environ = os.environ | job | {"RANK": rank}
            processes.append(subprocess.Popen(command, env=environ, stdout=log, stderr=log))
    try:
        return [(one.wait(200), Path(f"{n}.log").read_text()) for n, one in enumerate(processes)]
    finally:
        for one in processes:
            one.kill()


@pytest.mark.parametrize(("given", "threads"), [("1", 4), ("3", 3)])
def test_torch_gets_a_ranks_share_of_the_cores(monkeypatch, given, threads):
    """torchrun sets OMP_NUM_THREADS to 1, unless the user has set it."""
    job = {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    monkeypatch.setattr(os, "environ", job | {"OMP_NUM_THREADS": given})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    alone = partial(dist.init_process_group, store=dist.HashStore(), rank=0, world_size=1)
    monkeypatch.setattr(dist, "init_process_group", alone)
    with torch_threads(int(given)):
        with ranks.joined():
            assert (torch.get_num_threads(), available_threads()) == (threads, 4)
        assert torch.get_num_threads() == int(given)


@pytest.mark.slow
def test_two_ranks_train_score_and_resume_as_one_job(cli, monkeypatch):
    for name in ("charts.draw_report", "html.sweep_svg", "sweep.record_failure"):
        monkeypatch.setattr(f"simgym.robustness.{name}", lambda *_: "")
    copy_example()
    toy = ["train", toy_experiment(max_steps=1024)]
    quiet = ["trainer.video=false", "trainer.eval_episodes=2", "trainer.max_steps=192"]
    scoring = ["tests.toys:Homing", "--env", REACH, "--episodes", "130", "policy.gain=0.6"]
    sweeping = [*scoring, "--only", "action_noise,latency,observation_noise", "--levels", "0,1"]
    runs = {
        "ppo": toy,
        "world_model": ["train", "cart_pole.yaml", *CART_POLE, *quiet],
        "router": ["train", "humanoid", *trackers.TINY, "trainer.teacher=humanoid-teacher", *quiet],
        "chunked": ["train", "arm-quick", *thinkers.TINY, *quiet],
        "diffusion": ["train", "drive-quick", *planners.TINY, *quiet],
    }
    (code, printed), (other_code, other_printed) = two_ranks(
        *([*command, "--out", name] for name, command in runs.items()),
        [*toy, "--out", "parts", "trainer.max_steps=512"],
        [*toy, "--out", "parts", "--resume"],
        ["eval", *scoring, "--json", "shared.json"],
        ["robustness", *sweeping, "--out", "shared"],
        "die",
        [*toy, "--out", "lost"],
    )
    assert (code, other_code) == (2, 9), printed + other_printed
    assert "has lost another rank" in printed
    assert "Traceback" not in printed
    assert "success" not in other_printed

    for name in runs:
        state = Checkpoint.find(Path(name)).trainer_state()
        (other,) = state["other_ranks"]
        assert state["checksum"] == other["checksum"], name
        assert not state["torch_random"].equal(other["torch_random"])
        assert len(list(Path(name).glob("events.*"))) == 1
    assert_same(weights_of("parts"), weights_of("ppo"))

    assert cli("eval", *scoring, "--json", "alone.json")[0] == 0
    alone, shared = (json.loads(Path(f"{name}.json").read_text()) for name in ("alone", "shared"))
    assert 0 < alone["success_rate"] < 1
    assert alone["cases"] == shared["cases"]
    assert cli("robustness", *sweeping, "--out", "alone")[0] == 0
    alone, shared = (
        json.loads(Path(name, "robustness.json").read_text())["policies"][0]["sweeps"]
        for name in ("alone", "shared")
    )
    assert alone == shared
    assert cli(*toy, "--out", "ppo", "--resume", "trainer.max_steps=1152")[0] == 0
