"""A small, sound file of each kind that simgym parses, and a function that puts it to use.

Each function here writes into the working folder, and returns the file with its reader.
"""

import json
import pickle
import runpy
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from simgym import load_policy
from simgym.comparison.runs import find_runs
from simgym.comparison.table import Table
from simgym.datasets import Dataset
from simgym.envs.driving.env import Drive
from simgym.envs.driving.recorded.formats import read_file
from simgym.envs.humanoid.model.robot import load_robot
from simgym.envs.humanoid.motions.generated import generate
from simgym.envs.humanoid.motions.hints import Hints
from simgym.envs.humanoid.motions.library.sources import load_clips
from simgym.envs.humanoid.motions.skeletons.skeleton import read_skeleton_map
from simgym.envs.humanoid.motions.synthetic import synthetic_amass, synthetic_bvh
from simgym.envs.humanoid.onboard.joints import JointMap
from simgym.envs.humanoid.rehearsal.plots import read_log
from simgym.errors import UserError
from simgym.latency.delays import read_trace
from simgym.runs.experiment_files import find_experiment, load_experiment
from tests.conftest import ROOT
from tests.core.comparison.test_comparison import fake_run
from tests.envs.driving import maps, recordings
from tests.envs.humanoid.figures import figure
from tests.envs.humanoid.motions import test_formats as formats
from tests.envs.humanoid.motions import test_human_formats as humans
from tests.envs.humanoid.motions import test_tables as tables
from tests.envs.humanoid.motions.writers import joblib, npy

SAMPLES = {}


def sample(function):
    SAMPLES[function.__name__] = function
    return function


def written(name, content):
    path = Path(name)
    if isinstance(content, dict):
        np.savez(path, **content)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def stride():
    walk = generate("walk", load_robot())
    return replace(walk, qpos=walk.qpos[100:125])


def motion(name, content):
    path = written(name, content)
    return path, lambda: load_clips([path], load_robot())[0].qpos


def traffic(path, scene=None):
    def read():
        env = Drive(scenes=str(scene or path), obs="state")
        env.reset(seed=0)
        return np.hstack([part.ravel() for part in env.step(env.expert_action())[0].values()])

    return path, read


def road_map(path):
    def read():
        found = read_file(path)
        return np.vstack([[0, 0], *found.edges, *(lane.centre for lane in found.lanes.values())])

    return path, read


@sample
def bvh():
    return motion("walk.bvh", synthetic_bvh(stride(), load_robot(), 30))


@sample
def csv():
    return motion("walk.csv", formats.csv(formats.table(stride().qpos)))


@sample
def amass():
    return motion("walk.npz", synthetic_amass(stride(), load_robot(), 30))


def smpl_stride():
    arrays = synthetic_amass(stride(), load_robot(), 30)
    return arrays["trans"], arrays["poses"][:, :72]


@sample
def gvhmr():
    return motion("walk.pt", humans.gvhmr(*smpl_stride()))


@sample
def wham():
    return motion("walk.joblib", humans.wham(humans.person(*smpl_stride())))


@sample
def aist():
    return motion("walk.pkl", humans.aist(*smpl_stride()))


@sample
def motion_x():
    return motion("walk.npy", npy(humans.motion_x(*smpl_stride())))


@sample
def phuma():
    return motion("walk.npy", formats.phuma(stride().qpos))


@sample
def pbhc():
    clips = {"a/b": formats.phc(load_robot(), stride().qpos, formats.PBHC)}
    return motion("walk.pkl", pickle.dumps(clips))


@sample
def compressed():
    clips = {"a": formats.phc(load_robot(), stride().qpos, without=["dof"])}
    return motion("walk.joblib", zlib.compress(joblib(clips)))


@sample
def bones_seed():
    return motion("walk.csv", tables.bones_seed())


@sample
def named_columns():
    return motion("walk.csv", tables.named("dof_{}", above="# sample_rate: 60\n"))


@sample
def gmr():
    return motion("walk.pkl", formats.gmr(stride().qpos))


@sample
def holosoma():
    return motion("walk.npz", formats.holosoma(load_robot(), stride().qpos))


@sample
def holomotion():
    return motion("walk.npz", formats.holomotion(load_robot(), stride().qpos, formats.ISAAC))


@sample
def clip():
    return motion("walk.npz", (ROOT / "tests/data/motion-format-1.npz").read_bytes())


@sample
def skeleton_map():
    capture, _ = bvh()
    parts = {"hip": "UpLeg", "knee": "Leg", "ankle": "Foot"}
    parts |= {"shoulder": "Arm", "elbow": "ForeArm", "wrist": "Hand"}
    names = {f"{s}_{part}": s.title() + parts[part] for s in ("left", "right") for part in parts}
    path = written("map.yaml", yaml.safe_dump(names))
    return path, lambda: load_clips([capture], load_robot(), Hints(read_skeleton_map(path)))[0].qpos


@sample
def robot_map():
    path = runpy.run_path(ROOT / "examples/g1_23.py")["write_robot"](Path("robot"))
    return path, lambda: generate("stand", load_robot(path)).qpos


@sample
def makers_model():
    (path := Path("bot.xml")).write_text(figure(), "utf-8")
    return path, lambda: generate("stand", load_robot(path)).qpos


@sample
def robot_model():
    path, read = robot_map()
    return path.with_suffix(".xml"), read


@sample
def joint_map():
    entries = ["a", None, {"name": "b", "sign": -1, "offset": 90, "unit": "deg"}]
    path = written("joints.json", json.dumps([*entries, {"name": "c", "unit": 0.01}], indent=1))

    def read():
        try:
            return JointMap("abc", path).positions(np.ones(3))
        except ValueError as error:  # it runs on the robot, where there is no simgym
            raise UserError(str(error)) from None

    return path, read


@sample
def commonroad():
    return traffic(recordings.commonroad(**recordings.light([("red", 20), ("green", 50)])))


@sample
def commonroad_protobuf():
    return road_map(maps.three_protobufs()[1])


@sample
def lanelet2():
    return road_map(maps.lanelet2())


@sample
def opendrive():
    return road_map(maps.junction())


@sample
def gpudrive():
    return traffic(recordings.gpudrive())


@sample
def argoverse_tracks():
    return traffic(recordings.argoverse() / "scenario_0a1e.parquet")


@sample
def argoverse_map():
    path = recordings.argoverse() / "log_map_archive_0a1e.json"
    return traffic(path, path.with_name("scenario_0a1e.parquet"))


@sample
def experiment():
    path = written("mine.yaml", find_experiment("humanoid").read_bytes())
    return path, lambda: len(load_experiment(str(path)).to_yaml())


@sample
def deployment_log():
    path = Path(shutil.copy(ROOT / "tests/data/deploy-format-1.log", "deploy.log"))
    return path, lambda: np.array(read_log(path)[1]["time"])


@sample
def latency_trace():
    path = written("trace.csv", "ms\n12.5\n40 # a miss\n7\n")
    return path, lambda: read_trace(path)


def in_checkpoint(name):
    shutil.copytree(ROOT / "tests/data/run-format-1", "run")
    obs = dict.fromkeys(("offset", "constant"), np.ones(2, np.float32))
    return next(Path("run").rglob(name)), lambda: load_policy("run").act(obs)


def in_dataset(name):
    shutil.copytree(ROOT / "tests/data/dataset-format-1", "data")

    def read():
        frames = Dataset("data").load()
        return frames.window(np.arange(len(frames)), 2)[0]

    return Path("data", name), read


def in_comparison(name):
    fake_run("runs/a/seed-0", 0, 0.5)
    fake_run("runs/b/seed-0", 0, 0.7, rate=2)
    ledger = {"format_version": 1, "runs": {"a/seed-0": {"status": "finished"}}}
    written("runs/sweep.json", json.dumps(ledger))

    def read():
        table = Table.of(*find_runs([Path("runs")]))
        if len(table.rows) < 2:
            raise UserError(table.notes[0])
        return [row.steps for row in table.rows]

    return Path("runs", name), read


SAMPLES |= {
    "checkpoint": lambda: in_checkpoint("policy.json"),
    "weights": lambda: in_checkpoint("policy.safetensors"),
    "dataset_info": lambda: in_dataset("meta/info.json"),
    "dataset_source": lambda: in_dataset("meta/simgym.json"),
    "dataset_episodes": lambda: in_dataset("meta/episodes/chunk-000/file-000.parquet"),
    "dataset_tasks": lambda: in_dataset("meta/tasks.parquet"),
    "dataset_frames": lambda: in_dataset("data/chunk-000/file-000.parquet"),
    "ledger": lambda: in_comparison("sweep.json"),
    "scores": lambda: in_comparison("a/seed-0/eval.json"),
    "run_config": lambda: in_comparison("a/seed-0/config.yaml"),
}
