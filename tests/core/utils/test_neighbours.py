import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from simgym.utils.neighbours import Neighbours


@contextmanager
def linked(count, seconds=20):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is too long for a socket
        links = [Neighbours(Path(folder), index, count, seconds) for index in range(count)]
        for step in (Neighbours.listen, Neighbours.connect, Neighbours.accept):
            for link in links:
                step(link)
    yield links
    for link in links:
        link.close()


@pytest.mark.parametrize(("count", "size"), [(2, 3_000_000), (3, 1), (6, 1000)])
def test_all_get_the_very_same_sum(count, size):
    values = np.random.default_rng(0).normal(size=(count, size)).astype(np.float32)
    expected = values.sum(0)
    with linked(count) as links, ThreadPoolExecutor(count) as pool:
        list(pool.map(Neighbours.add_up, links, values))
    assert (values == values[0]).all()
    np.testing.assert_allclose(values[0], expected, atol=1e-5)


def test_a_silent_neighbour_and_a_dead_one_are_errors():
    with linked(2, seconds=0.01) as (first, second):
        with pytest.raises(TimeoutError):
            first.add_up(np.ones(3))
        second.close()
        with pytest.raises(ConnectionError):
            first.add_up(np.ones(3))
