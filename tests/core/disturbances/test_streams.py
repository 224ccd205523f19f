import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from simgym.disturbances.rows import Noiser
from simgym.disturbances.streams import Streams
from tests.conftest import HUMANOID
from tests.toys import REACH


def streams(count):
    made = Streams(np.zeros(count, np.int64))
    made.begin(np.arange(count), np.random.default_rng(0))
    return made


def test_draws_have_their_distribution_and_are_independent():
    made, ids = streams(100), np.arange(100)
    normal, uniform = made.normal(ids, 500), made.random(ids, 500)
    assert stats.kstest(normal.ravel(), "norm").pvalue > 0.01
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.01
    for other in (np.roll(normal, 1, 0), np.roll(normal, 1, 1), made.normal(ids, 500), uniform):
        assert abs(np.corrcoef(normal.ravel(), other.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_no_row_of_noise_comes_twice(dtype):
    """A table of 2^17 starts would repeat about 250 of these rows."""
    rows, ids = np.full((8192, 15), 128, dtype), np.arange(8192)
    Noiser(np.array(20), np.zeros(15), np.full(15, 255)).add(
        rows, ids, np.ones(8192), streams(8192)
    )
    assert len(np.unique(rows, axis=0)) == 8192
    assert (rows.mean(), rows.std()) == pytest.approx((128, 20), abs=0.2)


@pytest.mark.parametrize(
    ("env_id", "name", "part", "settings"),
    [
        (REACH, "observation_noise", "constant", {}),
        (HUMANOID, "reference_noise", "reference", {"start": "first", "physics": "fast"}),
    ],
)
def test_two_seeds_share_no_noise(env_id, name, part, settings):
    count = 2048 if env_id == REACH else 256
    env = gym.make_vec(env_id, count, disturbances={name: 1}, **settings)
    seen = np.vstack([env.reset(seed=seed)[0][part] for seed in (0, 1)])
    assert len(np.unique(seen, axis=0)) == 2 * count
