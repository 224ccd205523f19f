"""The parts of ACT and of Diffusion Policy."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from simgym.policies.chunking.act import ActPolicy
from simgym.policies.chunking.control import Ensemble, sample
from simgym.policies.chunking.diffusion import DiffusionPolicy
from simgym.policies.chunking.model import shifted
from simgym.policies.chunking.senses import Camera, KeyPoints, Shrinking
from simgym.policies.chunking.targets import Targets
from simgym.policies.imitation import Batch
from simgym.policies.runner import Runner

ACTIONS = gym.spaces.Box(0, 512, (2,))
STATE = gym.spaces.Box(-1, 1, (3,), np.float64)


def picture(*shape):
    return gym.spaces.Box(0, 255, shape, np.uint8)


def made(kind, space, **settings):
    torch.manual_seed(0)
    sizes = {"channels": [4, 4], "width": 8, "image_size": 16} | settings
    model = kind(space, ACTIONS, {"network": {"seconds": 0.1}}, kind.Settings(**sizes))
    for weights in model.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    return model


@pytest.mark.parametrize("kind", [ActPolicy, DiffusionPolicy])
@pytest.mark.parametrize("horizon", [1, 7])
@pytest.mark.parametrize(
    "space",
    [
        STATE,
        picture(9, 100, 1),
        gym.spaces.Dict(a=picture(30, 41, 3), b=picture(8, 8, 3), c=gym.spaces.Discrete(3)),
    ],
)
def test_any_observation_gives_a_chunk_that_is_the_same_in_any_batch(kind, horizon, space):
    model, batched = made(kind, space, horizon=horizon), gym.vector.utils.batch_space(space, 3)
    batched.seed(0)
    chunks = model.decide(obs := batched.sample(), np.zeros(3))
    assert chunks.shape == (3, horizon, 2)
    assert 0 <= chunks.min() < chunks.max() <= 512
    assert not np.array_equal(chunks[0], chunks[1])
    model.reset(np.ones(3, bool))
    alone = model.decide_for(np.array([False, True, False]), obs, np.zeros(3))
    np.testing.assert_allclose(alone[1], chunks[1], atol=0.01)


def test_a_key_point_is_where_its_feature_is():
    points, maps = KeyPoints(2, (5, 3), 2), torch.zeros(1, 2, 5, 3)
    points.features.data = torch.eye(2)
    maps[0, 0, 1, 2] = maps[0, 1, 4, :2] = 10
    torch.testing.assert_close(points(maps), torch.tensor([[-1.0, 2, 2, -1]]))


def test_a_camera_has_each_stages_blocks_and_reads_centred_pixels():
    camera = Camera((20, 12, 3), ActPolicy.Settings(channels=[4, 5, 6], blocks=[0, 2]))
    maps = camera(images := torch.randint(256, (2, 20, 12, 3), dtype=torch.uint8))
    assert [one.shape[1:] for one in maps] == camera.shapes == [(4, 5, 3), (5, 3, 2), (6, 2, 1)]
    assert [len(stage) - 2 for stage in camera.stages] == [0, 2, 2]
    plain = camera.patches((images / 64 - 2).permute(0, 3, 1, 2)).relu()
    torch.testing.assert_close(maps[0], plain, atol=1e-4, rtol=0)


def test_act_learns_nothing_from_the_steps_past_an_episodes_end():
    model, actions = made(ActPolicy, STATE, horizon=4), 512 * torch.rand(5, 4, 2)
    batch = Batch({"": torch.rand(5, 3)}, actions, torch.arange(4).expand(5, 4) < 2, model.draw(5))
    before = model.compute_loss(batch)[0].item()
    actions[:, 2:] = 0
    assert model.compute_loss(batch)[0].item() == pytest.approx(before)
    actions[:, 1] = 0
    assert model.compute_loss(batch)[0].item() != pytest.approx(before)


@given(st.floats(-0.5, 0.5), st.lists(st.integers(1, 6), min_size=1, max_size=6))
def test_an_ensemble_is_the_weighted_mean_with_the_oldest_first(decay, gaps):
    steps, ensemble = np.cumsum(gaps), Ensemble((5, 2), decay)
    chunks = np.random.default_rng(0).normal(size=(len(steps), 5, 2))
    for chunk, step in zip(chunks, steps, strict=True):
        means = ensemble.add(chunk, step)
    covering = [one[age] for one, age in zip(chunks, steps[-1] - steps, strict=True) if age < 5]
    weights = np.exp(-decay * np.arange(len(covering)))
    np.testing.assert_allclose(means[0], np.average(covering, 0, weights))


def test_with_ensembling_act_decides_at_every_step_and_forgets_at_a_reset():
    plain, averaging = (made(ActPolicy, STATE, ensembling=decay) for decay in (None, 0))
    obs = np.random.default_rng(0).normal(size=(2, 3))
    chunks, runner = plain.decide(obs, np.zeros(2)), Runner(averaging, STATE, ACTIONS, 0.1)
    for _ in range(2):
        runner.reset()
        wanted = [chunks[0, 0], (chunks[0, 1] + chunks[1, 0]) / 2]
        np.testing.assert_allclose([runner.act(one) for one in obs], wanted, rtol=1e-4)


def test_both_samplers_approach_the_exact_flow_and_the_second_order_sooner():
    """Gaussian data has a known best estimate, and its flow only scales and shifts the noise."""
    noise, mean, spread = np.linspace(-2, 2, 9), 0.3, 0.5

    def denoise(noisy, level):
        signal, rest = np.cos(level * np.pi / 2), np.sin(level * np.pi / 2)
        gain = signal * spread**2 / ((signal * spread) ** 2 + rest**2)
        return mean + gain * (noisy - signal * mean)

    def error(*how):
        return np.abs(sample(denoise, noise, *how) - mean - spread * noise).max()

    assert error(200, False) < 0.01
    assert error(10, True) < 0.5 * error(10, False)
    assert error(1, True) == pytest.approx(2 * spread)


@given(st.integers(8, 40), st.integers(8, 40))
def test_shrinking_keeps_each_channels_mean(height, width):
    images = torch.from_numpy(np.random.default_rng(0).integers(256, size=(2, height, width, 3)))
    small = Shrinking((height, width, 3), 16)(images)
    assert max(small.shape[1:3]) == min(16, max(height, width))
    torch.testing.assert_close(small.mean((1, 2)), images.float().mean((1, 2)), atol=0.01, rtol=0)


def test_images_are_shifted_by_every_offset_within_the_margin():
    torch.manual_seed(0)
    images = np.zeros((2, 10, 20, 1), np.uint8)
    images[1, 5, 10] = 1
    _, down, right, _ = shifted(images, np.ones(300, int), 0.1).nonzero()
    assert (set(down - 5), set(right - 10)) == ({-1, 0, 1}, {-2, -1, 0, 1, 2})


@pytest.mark.parametrize("kind", [ActPolicy, DiffusionPolicy])
@pytest.mark.parametrize("real_time", [True, False])
def test_under_latency_a_chunk_begins_with_what_is_taken_meanwhile(kind, real_time):
    model = made(kind, STATE, horizon=8, execute=3, real_time=real_time)
    model.targets.spread[0] = 300  # so one action's anchor moves between the chunks
    first, second = np.random.default_rng(0).normal(size=(2, 2, 3))
    last = model.decide(first, np.zeros(2))
    np.testing.assert_array_equal(model.join(np.zeros((2, 2)), last[1]), last[1, 2:])
    kept = np.abs(model.decide(second, np.full(2, 0.3))[:, :5] - last[:, 3:]).max(2) < 1e-2
    assert kept.tolist() == [[False] * 5, [real_time] * 2 + [False] * 3]


@given(st.integers(0, 99))
def test_only_an_action_that_follows_a_value_is_anchored_and_all_come_back(seed):
    """The actions follow the last value, mirror the first, and stand still."""
    random = torch.Generator().manual_seed(seed)
    values = 100 * torch.rand(200, 3, generator=random)
    chunks = torch.stack([values[:, 2], 100 - values[:, 0], 7 + 0 * values[:, 0]], 1)[:, None]
    chunks = chunks + torch.randn(200, 4, 1, generator=random) * torch.tensor([1, 1, 0])
    targets = Targets(gym.spaces.Box(chunks.amin((0, 1)).numpy(), chunks.amax((0, 1)).numpy()))
    targets.fit(values, chunks)
    assert (targets.followed[0], (targets.spread > 0).tolist()) == (2, [True, False, False])
    outputs = targets.outputs(chunks, anchors := targets.anchors(values))
    assert outputs[..., 0].std() == pytest.approx(0.5, abs=0.01)
    torch.testing.assert_close(targets.actions(outputs, anchors), chunks, atol=1e-3, rtol=0)
    far = targets.bounded(outputs + 1e3, anchors)
    highest = targets.outputs(chunks.amax((0, 1)), anchors).expand_as(far)
    torch.testing.assert_close(far, highest, atol=1e-3, rtol=0)
