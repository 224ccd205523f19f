"""Time `simgym train act` and `lerobot-train`'s ACT to each level of closed-loop success.

    python -m scripts.race_lerobot OUT --frames 1000 2000 4000
    python -m scripts.race_lerobot OUT --lerobot PYTHON --steps 2000 -- --policy.KEY=VALUE

Both learn from one dataset of Meta-World's script, which is kept in OUT, and are scored on the same
unseen starts. A time runs from the command's start until its checkpoint is written. simgym's
schedules follow its budget, so each of its rows is a run of its own, with an empty cache of frames.
PYTHON is that of an environment with `lerobot[training]`, simgym and Meta-World.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ENV = "simgym/MetaWorld-v0"
SETTINGS = "env.tasks=door-open-v3", "env.obs=robot", "env.add_cameras={image: behindGripper}"
DEMONSTRATIONS, EPISODES = 20, 50


def run(python: str, *arguments: object, **environment: str) -> float:
    """Run a module, and return the time at which it was started."""
    start, command = time.time(), [python, "-m", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | environment)
    return start


def report(python: str, checkpoint: Path, start: float, *policy: object) -> None:
    """Print how long after `start` the weights in `checkpoint` were written, and their success."""
    seconds = max(path.stat().st_mtime for path in checkpoint.glob("*.safetensors")) - start
    with tempfile.TemporaryDirectory() as folder:
        scoring = "--env", ENV, *SETTINGS, "--episodes", EPISODES, "--json", f"{folder}/score.json"
        run(python, "simgym", "eval", *policy, *scoring)
        success = json.loads(Path(folder, "score.json").read_text())["success_rate"]
    print(f"{checkpoint}: {seconds:.0f} s, {success:.0%} of {EPISODES}", flush=True)


def race_simgym(data: Path, runs: Path, frames: list[int], more: list[str]) -> None:
    """Train for each number of `frames`."""
    for count in frames:
        out = runs / str(count)
        train = "train", "act", f"trainer.dataset={data}", f"trainer.max_steps={count}", *more
        with tempfile.TemporaryDirectory() as cache:
            start = run(sys.executable, "simgym", *train, "--out", out, SIMGYM_CACHE=cache)
        last = max(out.glob("checkpoints/step-*"))
        report(sys.executable, last, start, last)


def race_lerobot(python: str, data: Path, out: Path, more: list[str]) -> None:
    """Train once, and then score each checkpoint."""
    options = {
        "dataset.repo_id": "local/door",
        "dataset.root": data,
        "dataset.video_backend": "pyav",
        "policy.type": "act",
        "policy.device": "cpu",
        "policy.push_to_hub": "false",
        "output_dir": out,
    }
    given = [f"--{key}={value}" for key, value in options.items()]
    start = run(python, "lerobot.scripts.lerobot_train", *given, *more)
    for folder in sorted(out.glob("checkpoints/[0-9]*/pretrained_model")):
        report(python, folder, start, "scripts.lerobot_policy:Act", f"policy.folder={folder}")


def main() -> None:
    """Collect the dataset unless it is there, and race one side."""
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("more", nargs="*", help="Further arguments of the trainer.")
    parser.add_argument("--frames", type=int, nargs="+", default=[1024, 2048, 4096, 8192])
    parser.add_argument("--lerobot", metavar="PYTHON")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--every", type=int, default=250, help="The steps between checkpoints.")
    given = parser.parse_intermixed_args()
    if not (data := given.out / "data").exists():
        collecting = "--episodes", DEMONSTRATIONS, "--out", data
        run(sys.executable, "simgym", "collect", ENV, *SETTINGS, *collecting)
    runs = given.out / time.strftime("%Y%m%d-%H%M%S")
    if given.lerobot:
        steps = [f"--steps={given.steps}", f"--save_freq={given.every}"]
        race_lerobot(given.lerobot, data, runs, steps + given.more)
    else:
        race_simgym(data, runs, given.frames, given.more)


if __name__ == "__main__":
    main()
