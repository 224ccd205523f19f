"""`AddCameras` on other people's scenes, against MuJoCo's renderer and against its rays."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from simgym.adapters.cameras import AddCameras
from simgym.benchmarks.measuring import Metrics, Stopwatch, with_osmesa
from simgym.camera.models.view import ModelView
from simgym.output.progress import say
from simgym.utils.arrays import Array

SIDE, _TURNS, _STEPS = 96, 8, 50
_META_WORLD = ("reach-v3", "window-close-v3", "drawer-open-v3")
_G1 = "robots/g1/g1_29dof_rev_1_0.xml"


def _envs() -> Iterator[tuple[str, Callable[[], gym.Env[Any, Any]], str]]:
    """Yield each env's name, its maker and its camera."""
    yield "ant", partial(gym.make, "Ant-v5", terminate_when_unhealthy=False), "track"
    for task in _META_WORLD if find_spec("metaworld") else ():
        make = partial(gym.make, "metaworld:Meta-World/MT1", env_name=task, seed=1)
        yield task.removesuffix("-v3").replace("-", "_"), make, "corner2"


def _g1_file() -> Path | None:
    path = Path(os.environ.get("SIMGYM_TEST_DATA", "")) / _G1
    return path if path.is_file() else None


def _stepped(make: Callable[[], gym.Env[Any, Any]]) -> Iterator[Any]:
    with closing(make()) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        while True:
            yield env.unwrapped.data  # type: ignore[attr-defined]
            env.step(0.5 * env.action_space.sample())


def _swayed(path: Path) -> Iterator[Any]:
    spec, random = mujoco.MjSpec.from_file(str(path)), np.random.default_rng(0)
    spec.worldbody.add_camera(name="front", pos=[1.3, -1.1, 1.2], xyaxes=[11, 13, 0, -2, 1.7, 10])
    data = mujoco.MjData(spec.compile())
    while True:
        data.qpos[7:] += random.normal(0, 0.02, len(data.qpos) - 7)
        mujoco.mj_forward(data.model, data)
        yield data


def _scenes() -> Iterator[tuple[str, Callable[[], Iterator[Any]], str]]:
    """Yield each scene's name, what plays its `MjData` through the same states, and its camera."""
    for name, make, camera in _envs():
        yield name, partial(_stepped, make), camera
    if path := _g1_file():
        yield "g1", partial(_swayed, path), "front"


def ray_depths(data: Any, camera: str, side: int, far: float) -> Array:
    """Return the depths [side, side] that `mj_ray` finds in the visible groups, up to `far`."""
    model, eye = data.model, data.camera(camera)
    half = np.tan(np.radians(model.camera(camera).fovy[0]) / 2)
    across = (2 * np.arange(side) + 1 - side) / side * half
    rays = np.stack(np.broadcast_arrays(across, -across[:, None], -1), 2) @ eye.xmat.reshape(3, 3).T
    groups, hit = np.array([1, 1, 1, 0, 0, 0], np.uint8), np.zeros(1, np.int32)
    depths = np.array(
        [
            [mujoco.mj_ray(model, data, eye.xpos, ray, groups, 1, -1, hit) for ray in row]
            for row in rays
        ]
    )
    return np.where((depths < 0) | (depths > far), far, depths)


def _mujocos_ids(renderer: Any) -> Array:
    renderer.enable_segmentation_rendering()
    ids, kinds = np.moveaxis(renderer.render(), 2, 0)
    renderer.disable_segmentation_rendering()
    return np.asarray(ids + renderer.model.ngeom * (kinds == int(mujoco.mjtObj.mjOBJ_SITE)))


def _draw(view: ModelView, data: Any, metres: float) -> None:
    view.pose(data)
    if metres:
        view.knock(0, np.full(3, metres), np.eye(3))
    view.observe(colour_only=True)


def _draw_with_opengl(renderer: Any, data: Any, camera: str) -> None:
    renderer.update_scene(data, camera)
    renderer.render()


def _plain_renderer(model: Any) -> Any:
    model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
    renderer = mujoco.Renderer(model, SIDE, SIDE)
    for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
        renderer.scene.flags[flag] = False
    return renderer


def _compare(play: Callable[[], Iterator[Any]], camera: str, with_opengl: bool) -> Metrics:
    """Each side has a simulation of its own, and draws after each step of it, as in training."""
    plays = play(), play(), play()
    own, other, theirs = (next(states) for states in plays)
    start = time.perf_counter()
    view = ModelView(own.model, [camera], (SIDE, SIDE))
    metrics, watch = {"build_seconds": time.perf_counter() - start}, Stopwatch()
    shaken = ModelView(other.model, [camera], (SIDE, SIDE))
    renderer, depths, ids = _plain_renderer(theirs.model) if with_opengl else None, [], []
    for _ in watch.turns(1 + _TURNS, 1, "Drawing"):
        for data in islice(plays[0], _STEPS):
            watch.time("frames", 1, _draw, view, data, 0.0)
        for step, data in enumerate(islice(plays[1], _STEPS), 1):
            watch.time("moving_camera_frames", 1, _draw, shaken, data, 1e-6 * step)
        seen = view.observe()
        depths.append(np.abs(seen.depth - ray_depths(own, camera, SIDE, view.far)) <= 2e-3)
        if renderer:
            for data in islice(plays[2], _STEPS):
                watch.time("mujoco_frames", 1, _draw_with_opengl, renderer, data, camera)
            ids.append(seen.ids == _mujocos_ids(renderer))
    rates = watch.rates()
    metrics |= {f"{side}_per_second": rate for side, rate in rates.items()}
    metrics["depth_agreement"] = float(min(map(np.mean, depths)))
    if renderer:
        renderer.close()
        metrics["segmentation_agreement"] = float(min(map(np.mean, ids)))
        metrics["times_mujoco"] = rates["frames"] / rates["mujoco_frames"]
        metrics["moving_times_mujoco"] = rates["moving_camera_frames"] / rates["mujoco_frames"]
    return metrics


def _step_rates(make: Callable[[], gym.Env[Any, Any]], camera: str) -> Metrics:
    watch, envs = (
        Stopwatch(),
        {"bare": make(), "camera": AddCameras(make(), {"image": camera}, SIDE)},
    )
    for env in envs.values():
        env.reset(seed=0)
    (space := envs["bare"].action_space).seed(0)
    for _ in watch.turns((1 + _TURNS) * _STEPS, _STEPS, "Stepping"):
        action = space.sample()
        for side, env in envs.items():
            watch.time(side, 1, env.step, action)
    rates = watch.rates()
    metrics = {f"{side}_steps_per_second": rate for side, rate in rates.items()}
    return metrics | {"share_of_bare": rates["camera"] / rates["bare"]}


def measure(threads: int, with_opengl: bool = True) -> Metrics:
    """Measure every scene that there is. simgym draws on one thread."""
    metrics: Metrics = {}
    with warnings.catch_warnings(action="ignore"):  # Meta-World's observations leave their space
        for name, play, camera in _scenes():
            found = _compare(play, camera, with_opengl)
            metrics |= {f"{name}_{key}": value for key, value in found.items()}
        for name, make, camera in _envs():
            metrics |= {f"{name}_{key}": value for key, value in _step_rates(make, camera).items()}
    return metrics


def cameras(threads: int) -> Metrics:
    """Time AddCameras on Ant, Meta-World and Unitree's G1, against MuJoCo's renderer on OSMesa."""
    if not find_spec("metaworld"):
        say("Meta-World is left out. `pip install --no-deps metaworld` adds it.")
    if not _g1_file():
        say(f"Unitree's G1 is left out. It is {_G1} in the folder that SIMGYM_TEST_DATA names.")
    return with_osmesa(measure, threads) or measure(threads, with_opengl=False)
