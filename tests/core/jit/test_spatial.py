import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from simgym.jit import spatial

rotations = st.integers(0, 2**31).map(lambda seed: Rotation.random(rng=seed))
vectors = st.tuples(*[st.floats(-5, 5)] * 3)


def wxyz(rotation):
    return tuple(rotation.as_quat(scalar_first=True))


@given(rotations, rotations, vectors)
def test_products_and_rotations_match_scipy(first, second, vector):
    product = spatial.multiply(wxyz(first), spatial.inverse(wxyz(second)))
    expected = (first * second.inv()).apply(vector)
    np.testing.assert_allclose(spatial.rotate(product, vector), expected, atol=1e-12)
    np.testing.assert_allclose(spatial.apply(spatial.matrix(product), vector), expected, atol=1e-12)


@given(st.floats(-7, 7))
def test_the_series_for_a_turn_matches_sine_and_cosine(angle):
    expected = (np.cos(angle / 2), 0, np.sin(angle / 2), 0)
    np.testing.assert_allclose(spatial.about_axis((0.0, 1.0, 0.0), angle), expected, atol=1e-9)


@given(rotations, rotations)
def test_difference_is_the_chord_of_the_shorter_turn(first, second):
    turn = (first.inv() * second).as_rotvec()
    angle = np.linalg.norm(turn)
    chord = spatial.difference(wxyz(first), wxyz(second))
    np.testing.assert_allclose(chord, turn * np.sinc(angle / 2 / np.pi), atol=1e-9)


@given(st.floats(-3, 3), st.floats(-2.5, 2.5))
def test_heading_ignores_lean(yaw, pitch):
    w, _, _, z = spatial.heading(wxyz(Rotation.from_euler("ZY", [yaw, pitch])))
    assert 2 * np.arctan(z / w) == pytest.approx(yaw, abs=1e-9)
