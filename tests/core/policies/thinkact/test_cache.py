import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgym.envs.arm.benchmarks.policy import replays
from simgym.policies.thinkact.cache import ActionCache
from simgym.policies.thinkact.settings import CacheSettings

HERE = np.zeros(2)


def facing(degrees):
    return 3 * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def test_an_entry_answers_a_like_view_in_its_task_state_until_it_expires_or_is_evicted():
    cache = ActionCache(CacheSettings(similarity_threshold=0.75, ttl_seconds=5))
    assert cache.find(0, facing(0), HERE) is None
    cache.add(1, facing(0), HERE, chunk=np.ones(3))
    slot = cache.find(6, facing(41), HERE + 0.9)
    assert cache.get(slot, "chunk").tolist() == [1, 1, 1]
    assert cache.find(6, facing(42), HERE) is None
    assert cache.find(6, facing(0), HERE + 1.1) is None
    assert cache.find(6.1, facing(0), HERE) is None
    cache.add(7, facing(0), HERE, chunk=np.ones(3))
    cache.evict(cache.find(7, facing(0), HERE))
    assert cache.find(7, facing(0), HERE) is None


def test_of_the_most_similar_entries_the_nearest_answers():
    for top_k, wanted in ((1, 0), (2, 1), (3, 2)):
        cache = ActionCache(CacheSettings(top_k=top_k))
        for number in range(3):
            cache.add(0, facing(10 * number), HERE + 0.9 - 0.4 * number, name=np.array(number))
        assert cache.get(cache.find(0, facing(0), HERE), "name") == wanted


@given(st.integers(1, 40), st.integers(1, 100))
def test_a_full_cache_keeps_the_newest(capacity, count):
    cache = ActionCache(CacheSettings(capacity=capacity))
    for time in range(count):
        cache.add(time, facing(0), HERE + 3 * time)
    found = [t for t in range(count) if cache.find(count, facing(0), HERE + 3 * t) is not None]
    assert found == list(range(count))[-capacity:]
    assert cache.nbytes <= capacity * 40


@pytest.mark.slow
def test_it_answers_a_repeated_layout_and_its_check_stops_most_stale_grasps():
    calm = replays({}, None, 28)
    assert calm["hit_rate"] > 0.35
    assert calm["success_rate"] > 0.9
    checked, unchecked = (replays({"semantic_verify": on}, "object_removed", 40) for on in (1, 0))
    assert checked["stale_grasp_rate"] < unchecked["stale_grasp_rate"] / 2
