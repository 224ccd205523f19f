"""Benchmarks of live references and the standalone controller. See docs/benchmarks.md."""

from contextlib import closing
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from simgym.benchmarks.measuring import Metrics, time_calls
from simgym.evaluation.episodes import play_steps
from simgym.export.writer import export_policy
from simgym.runs.loading import load_policy
from simgym.utils.arrays import Array

from ..env import HumanoidTrack
from ..model.robot import load_robot
from ..motions.clip import FPS
from ..motions.generated import generate
from ..motions.live import LiveRetargeter
from ..motions.steered import STEADY_SECONDS
from ..motions.synthetic import synthetic_amass
from ..onboard.controller import Controller
from ..onboard.rotations import between, heading_frame, inverse, rotate, to_vector

_COMMANDS = (-0.5, -0.25, 0.0, 0.3, 0.6, 0.9, 1.2), (-0.3, 0.0, 0.3), (-1.0, 0.0, 1.0)


def streaming(threads: int) -> Metrics:
    """Time the retargeting of SMPL-X frames one at a time, and measure the shipped tracker's error
    on a stream."""
    robot = load_robot()
    clip, retarget = generate("walk", robot), LiveRetargeter(robot)
    amass = synthetic_amass(clip, robot, 120)
    frames = [
        {key: amass[key][n] for key in ("trans", "poses")} for n in range(len(amass["trans"]))
    ]
    metrics = time_calls({"frame": lambda n: retarget(frames[n], n / 120)}, 230)
    retarget = LiveRetargeter(robot)
    live = np.array([retarget(frame, n / 120) for n, frame in enumerate(frames)])
    return metrics | {
        "frames_per_second": 1000 / metrics["frame_p50_ms"],
        "file_error_mm": _local_error(None),
        "streamed_error_mm": _local_error(clip.qpos),
        "streamed_smpl_error_mm": _local_error(live[np.arange(len(clip.qpos)) * 12 // 5]),
    }


def controller(threads: int) -> Metrics:
    """Time a decision and a target of the INT8 controller, while it follows a stream."""
    with TemporaryDirectory() as folder:
        export_policy(load_policy("humanoid"), Path(folder, "policy.onnx"), int8=True)
        own = Controller(Path(folder, "policy.onnx"))
    qpos = generate("walk", load_robot()).qpos
    own.reset(qpos)

    def decide(n: int) -> None:
        own.decide(n / 50, qpos[n, 3:7], np.zeros(3), qpos[n, 7:], 0 * qpos[n, 7:])

    return time_calls({"decide": decide, "targets": lambda n: own.targets(n / 50)}, 90)


def mean_velocity(poses: Array) -> Array:
    """Return that of poses [frames, nq]: forward and leftward in m/s, and turning in rad/s."""
    headings = heading_frame(poses[:, 3:7])
    travel = rotate(inverse(headings[1:]), np.diff(poses[:, :3], axis=0))
    turns = to_vector(between(headings[:-1], headings[1:]))
    return np.append(FPS * travel[:, :2].mean(0), FPS * turns[:, 2].mean())


def steering(threads: int) -> Metrics:
    """Measure how far the shipped tracker's mean velocity is from each of a grid of commands, over
    the last 8 s of 10."""
    policy, grid = load_policy("humanoid"), np.array([*product(*_COMMANDS)])
    settings = policy.env_kwargs | {"command": "velocity", "velocities": grid.tolist()}
    with closing(HumanoidTrack(len(grid), **settings, num_threads=threads)) as env:
        poses, options = [], {"clip": np.arange(len(grid))}
        for step in islice(play_steps(env, policy.act, 0, options), STEADY_SECONDS * FPS):
            poses.append(np.where(step.playing[:, None], env.qpos, np.nan))
    errors = np.abs([*map(mean_velocity, np.stack(poses[2 * FPS :], 1))] - grid)
    metrics = {"commands": len(grid), "failed": float(np.isnan(errors[:, 0]).sum())}
    for name, column in zip(("forward_m_s", "left_m_s", "turn_rad_s"), errors.T, strict=True):
        metrics |= {f"mean_{name}": np.nanmean(column), f"worst_{name}": np.nanmax(column)}
    return metrics


def _local_error(frames: Any) -> float:
    policy = load_policy("humanoid")
    settings: dict[str, Any] = policy.env_kwargs | {"live": frames is not None, "start": "first"}
    options = None if frames is None else {"frames": frames}
    with closing(HumanoidTrack(8, **settings)) as env:
        *_, last = islice(play_steps(env, policy.act, 0, options), 281)
    followed = last.playing.all()
    return float(last.info["metrics"]["local_error_mm"].mean()) if followed else float("inf")
