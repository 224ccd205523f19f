import threading
from contextlib import closing

import pytest

from simgym.utils.threads import map_ahead


def test_results_come_in_order_from_threads_that_work_at_once():
    meeting = threading.Barrier(3, timeout=30)
    results = map_ahead(lambda n: (meeting.wait(), n * n)[1], range(99), 3, lambda _: 0, 0)
    assert list(results) == [n * n for n in range(99)]


def test_work_runs_no_further_ahead_than_there_is_room():
    sizes, begun = [4, 4, 4, 50, 1, 9, 1], []
    for index in map_ahead(lambda n: begun.append(n) or n, range(7), 4, sizes.__getitem__, 10):
        untaken = [sizes[n] for n in list(begun) if n >= index]
        assert sum(untaken) <= 10 or len(untaken) == 1
    assert sorted(begun) == list(range(7))


def test_an_interruption_drops_the_rest_and_leaves_no_thread():
    threads = []
    results = map_ahead(
        lambda _: threads.append(threading.current_thread()), range(999), 2, abs, 99
    )
    with pytest.raises(KeyboardInterrupt), closing(results):
        results.throw(next(results) or KeyboardInterrupt)
    assert len(threads) < 20
    assert not any(thread.is_alive() for thread in threads)
