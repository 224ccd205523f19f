import pickle

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from simgym.utils.spaces import batch_of
from tests.helpers import assert_same


def test_a_batch_is_gymnasiums_but_holds_one_images_bounds():
    parts = [
        ("state", spaces.Box(-1, 2, (3,))),
        ("image", spaces.Box(0, 255, (4, 5, 3), np.uint8)),
        ("depth", spaces.Box(0, np.inf, (4, 5))),
    ]
    single = spaces.Dict(parts, seed=0)
    ours, theirs = batch_of(single, 7), batch_space(single, 7)
    assert ours == theirs == pickle.loads(pickle.dumps(ours))
    assert (list(ours), repr(ours["image"])) == (list(theirs), repr(theirs["image"]))
    assert ours.seed(1) == theirs.seed(1)
    assert_same(sample := ours.sample(), theirs.sample())
    assert sample in ours
    assert single.sample() not in ours
    assert ours["image"].low.strides[0] == 0
