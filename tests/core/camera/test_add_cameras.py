import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from simgym import AddCameras, Disturb, UserError, load_policy
from simgym.benchmarks.cameras import ray_depths
from simgym.datasets import Dataset
from tests.conftest import HUMANOID

pytestmark = pytest.mark.slow
FOLLOWING = {"track": "torso", "distance": 3}


def ant(**options):
    return AddCameras(gym.make("Ant-v5"), {"image": "track", "side": FOLLOWING}, 24, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_env_gains_images_and_is_otherwise_as_it_was():
    env, bare = ant(depth=True, segmentation=True), gym.make("Ant-v5")
    check_env(env, skip_render_check=True)
    env.reset(seed=1)
    bare.reset(seed=1)
    for action in np.random.default_rng(0).uniform(-1, 1, (5, 8)):
        obs = env.step(action)[0]
        np.testing.assert_array_equal(obs["state"], bare.step(action)[0])
    depth = ray_depths(
        env.unwrapped.data, "track", 24, env.observation_space["side_depth"].high.max()
    )
    np.testing.assert_allclose(obs["image_depth"], depth, atol=2e-3)
    assert obs["side_segmentation"][12, 12] == env.unwrapped.model.geom("torso_geom").id
    np.testing.assert_equal(env.spec.make().reset(seed=3)[0], env.reset(seed=3)[0])
    wide = AddCameras(gym.make("Ant-v5", render_mode="rgb_array"), {"image": 0}, (30, 20))
    assert wide.reset(seed=0)[0]["image"].shape == wide.render().shape == (20, 30, 3)


def test_a_vector_env_sees_what_each_env_does():
    envs = AddCameras(gym.make_vec("Ant-v5", 9, "sync"), {"image": "track", "side": FOLLOWING}, 24)
    obs = envs.reset(seed=5)[0]
    assert obs in envs.observation_space
    for row in (0, 8):
        np.testing.assert_equal({k: v[row] for k, v in obs.items()}, ant().reset(seed=5 + row)[0])


def test_a_simgym_task_takes_free_cameras():
    envs = AddCameras(gym.make_vec(HUMANOID, 2), {"image": {"track": "pelvis", "distance": 2}}, 32)
    obs = envs.reset(seed=0)[0]
    assert {"image", "proprio"} <= obs.keys()
    assert not np.array_equal(*obs["image"])


@pytest.mark.parametrize("name", ["camera_shift", "lighting"])
@pytest.mark.parametrize("nesting", ["single", "vector", "members"])
def test_a_disturbance_moves_cameras_and_lights_from_an_episodes_first_image(name, nesting):
    def make():
        still = {"image": {"distance": 6}}
        options = {"frame_skip": 1, "reset_noise_scale": 0, "max_episode_steps": 2}
        if nesting == "single":
            return AddCameras(gym.make("Ant-v5", **options), still, 32)
        if nesting == "vector":
            return AddCameras(gym.make_vec("Ant-v5", 1, "sync", **options), still, 32)
        wrappers = [lambda env: AddCameras(env, still, 32)]
        return gym.make_vec("Ant-v5", 1, "sync", wrappers=wrappers, **options)

    env, plain = Disturb(make(), {name: {"degrees": 70}}), make().reset(seed=0)[0]["image"]
    rest = np.zeros(env.action_space.shape)
    images = [env.reset(seed=0)[0]["image"], env.step(rest)[0]["image"], env.step(rest)[0]["image"]]
    again = env.reset() if nesting == "single" else env.step(rest)

    def gap(a, b):
        return np.abs(a.astype(int) - b)[..., :4, :].mean()  # at the left edge, clear of the ant

    assert gap(images[0], images[1]) < 0.2 * min(
        gap(images[0], plain), gap(images[0], again[0]["image"])
    )
    np.testing.assert_array_equal(env.reset(seed=0)[0]["image"], images[0])


@pytest.mark.parametrize(
    ("cameras", "options", "message"),
    [
        ({"image": "trak"}, {}, "camera 'trak'.*track"),
        ({"image": 4}, {}, "camera '4'.*track"),
        ({"image": {"distanse": 2}}, {}, "distanse.*distance"),
        ({"image": {"track": "head"}}, {}, "'head'.*torso"),
        ({"state": "track"}, {}, "already has a part 'state'"),
        ({"a": 0, "a_depth": 0}, {"depth": True}, "already has a part 'a_depth'"),
        ({}, {}, "cameras"),
        ({"image": 0}, {"size": 0}, "size"),
    ],
)
def test_mistakes_are_named(cameras, options, message):
    with pytest.raises(UserError, match=message):
        AddCameras(gym.make("Ant-v5"), cameras, **options)


def test_envs_out_of_reach_are_refused(cli):
    with pytest.raises(UserError, match="needs a MuJoCo env"):
        AddCameras(gym.make("Pendulum-v1"), {"image": 0})
    envs = gym.make_vec("Ant-v5", 1, "sync", vector_kwargs={"autoreset_mode": "SameStep"})
    with pytest.raises(UserError, match="Wrap each env"):
        AddCameras(envs, {"image": 0})
    assert "other libraries'" in cli("eval", "humanoid", "env.add_cameras={image: 0}")[1]


def test_images_go_through_collect_train_eval_and_play(cli):
    env = ["env.add_cameras={image: track, size: 16, depth: true}", "env.max_episode_steps=6"]
    code, printed = cli(
        "collect", "Ant-v5", *env, "--policy", "random", "--episodes", 3, "--out", "data"
    )
    assert code == 0, printed
    assert Dataset("data")[0].observation.keys() == {"state", "image", "image_depth"}
    assert "observation.state" in json.loads(Path("data/meta/info.json").read_text())["features"]
    Path("pixels.yaml").write_text(
        "env: {id: Ant-v5}\npolicy: {name: visuomotor, hidden: 8, inputs: [image, state]}\n"
        "trainer: {name: chunked, dataset: data, max_steps: 16, batch_size: 8, eval_episodes: 1}"
    )
    code, printed = cli("train", "pixels.yaml", *env, "--out", "run")
    assert code == 0, printed
    assert {*load_policy("run").observation_space} == {"image", "state"}
    assert list(Path("run").glob("*.mp4"))
    assert cli("eval", "run", "env.disturbances.camera_shift=1", "--episodes", 2)[0] == 0
    assert cli("play", "run", "--video", "run.gif")[0] == 0
    assert cli("play", "random", "--env", "InvertedPendulum-v5", env[1], "--video", "a.gif")[0] == 0
