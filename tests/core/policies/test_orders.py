"""The parts of free language that have no weights, and the tracker of delays."""

import numpy as np
import pytest

from simgym.policies.orders.notation import Conclusion
from simgym.policies.orders.pieces import pieces_of, plain
from simgym.policies.orders.scene import SceneMemory
from simgym.policies.thinkact.delay import DelayTracker

RED, BLUE = [1, 0], [0, 1]


def sightings(*objects):
    """Each is a colour, a y, and perhaps 1 for being in the only bin."""
    rows = [[1, 0.5, y, 0.5, *colour, 1, *(inside or [0])] for colour, y, *inside in objects]
    return np.array(rows, np.float32).reshape(-1, 8)


def test_a_mistyped_word_keeps_pieces_and_its_spelling_in_unicode_changes_none():
    right, wrong, other = (set(row[0]) - {0} for row in pieces_of(["yellow", "yelolw", "brown"]))
    assert len(right & wrong) > len(right) / 3 > len(right & other)
    texts = ["Don't  move the ＲＥＤ café→bin", "don\u2019t move the\u200b red cafe\u0301 -> bin"]  # noqa: RUF001
    np.testing.assert_array_equal(*pieces_of([plain(text) for text in texts]))
    assert pieces_of([plain("把红球, ok")]).shape == (1, 5, 16)


def test_released_checkpoints_keep_their_pieces():
    assert pieces_of(["a"])[0, 0].tolist()[:6] == [3545, 1521, 5118, 132, 8138, 6372]


def test_an_object_keeps_its_first_place_while_it_is_hidden_or_moved():
    scene = SceneMemory(8, 1)
    scene.look(sightings((RED, -0.1), (RED, -0.09), (BLUE, 0.1), (BLUE, 0.3, 1)), None)
    scene.look(sightings((BLUE, -0.2), (RED, 0.3, 1)), None)
    np.testing.assert_allclose(scene.objects[:, 2], [-0.1, 0.1, 0.3])
    assert scene.tokens.tolist() == [-1, 0, -1]
    scene.look(sightings((RED, 0.2), (RED, -0.1)), None)
    assert scene.tokens.tolist() == [1, -1, -1, 0]


def test_no_object_is_added_while_a_known_one_is_carried():
    scene = SceneMemory(8, 1)
    scene.look(sightings((RED, -0.1)), None)
    scene.look(seen := sightings((RED, 0.05), (BLUE, 0.2)), sightings((RED, 0.0))[0])
    assert len(scene.objects) == 1
    scene.look(seen[1:], None)
    assert scene.tokens.tolist() == [-1, 0]


def test_a_later_turn_waits_for_a_hidden_object_but_not_for_one_that_was_taken():
    scene, tool = SceneMemory(8, 1), np.array([0.5, 0.1])
    order = Conclusion(np.array([1, 1]), np.array([0, 1]), 0)
    scene.look(sightings((RED, -0.1), (BLUE, 0.1)), None)
    scene.look(sightings((BLUE, 0.1)), None)
    assert scene.choose(order, tool) == (-1, False)
    scene.look(sightings((RED, -0.1), (BLUE, 0.1)), None)
    assert scene.choose(order, tool) == (0, False)
    scene.note_grasp()
    scene.look(sightings((BLUE, 0.1)), sightings((RED, 0.0))[0])
    assert scene.choose(order, tool) == (0, True)
    scene.look(sightings((BLUE, 0.1)), None)
    assert scene.choose(order, tool) == (1, False)


@pytest.mark.parametrize("delay", [0, 1, 2, 3])
def test_a_robot_that_is_seen_late_is_not_sent_past_its_aim(delay):
    tracker, path = DelayTracker(1, 4, 4, 3, 0.05, 0.1), [np.zeros(3)] * 4
    for number, aim in enumerate(np.random.default_rng(0).uniform(-0.06, 0.06, (8, 3))):
        seen, chunk = path[-1 - delay], np.zeros((16, 4), np.float32)
        chunk[:4, :3] = (aim - seen) / 0.05 / 4
        for action in tracker.catch_up(0, 0.4 * number, seen, chunk, 2)[:4]:
            path.append(path[-1] + 0.05 * action[:3])
    np.testing.assert_allclose(path[-1], aim, atol=1e-6)
