import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from simgym.envs.humanoid.onboard.body import Body
from simgym.envs.humanoid.onboard.spline import Spline
from simgym.envs.humanoid.onboard.stream import Stream
from simgym.envs.humanoid.sim.live import describe_body


@pytest.fixture(scope="module")
def body(robot):
    return Body(describe_body(robot))


def played(stream, arrivals):
    """The present frame at each step, given what arrives before it."""
    frames = []
    for some in arrivals:
        for arguments in some:
            stream.push(*arguments)
        stream.advance()
        frames.append(stream.window()[1])
    return np.array(frames)


def test_late_lost_and_wild_frames_are_bridged(body, walk):
    stream, qpos = Stream(body, 16), walk.qpos
    stream.reset(qpos[:18])
    arrivals = [[(frame, (n + 1) / 50)] for n, frame in enumerate(qpos)][18:]
    arrivals[100:108] = [[]] * 7 + [[some[0] for some in arrivals[100:108]]]
    arrivals[130:132] = [], [(np.full(36, np.nan), 3.0)]
    arrivals[150][0] = qpos[168] + 2 * np.eye(36)[0], 3.38
    np.testing.assert_allclose(played(stream, arrivals), qpos[1:284], atol=0.06)
    assert (stream.state, stream.rejected) == ("following", 2)


def test_another_rate_is_resampled(body, walk):
    stream, curve = Stream(body, 16), CubicSpline(np.arange(301) / 50, walk.qpos)
    for time in np.arange(0, 6, 1 / 120):
        stream.push(curve(time), 1000 + time)
    np.testing.assert_allclose(
        played(stream, [[]] * 250)[60:, 7:], walk.qpos[60:250, 7:], atol=0.01
    )


@pytest.mark.slow
@given(st.integers(1, 290), st.integers(20, 120), st.integers(0, 200))
def test_the_reference_never_jumps_and_ends_in_the_stance(body, walk, cut, pause, resumed):
    sent = [[(frame,)] for frame in walk.qpos]
    again = [
        [(frame + 30 * np.eye(36)[1], 9 + n / 50)] for n, frame in enumerate(walk.qpos[resumed:])
    ]
    stream = Stream(body, 16)
    frames = played(stream, sent[:cut] + [[]] * pause + again[:70] + [[]] * 90)
    steps = np.abs(np.diff(frames, axis=0))
    assert steps[:, :7].max() < 0.03
    assert steps.max() < 1.5 * np.abs(np.diff(walk.qpos, axis=0)).max()
    assert stream.state == "standing"
    np.testing.assert_allclose(frames[-1, 7:], body.stance[7:], atol=1e-9)
    assert frames[-1, 2] == pytest.approx(body.stance[2], abs=1e-3)


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=4), st.floats(0.001, 0.02))
def test_the_spline_is_smooth_and_arrives_on_time(values, when):
    first, slope, second, last_slope = np.array(values)[:, None]
    spline = Spline(np.zeros(1), 0.0, 0.01, 0.02)
    spline.aim(first, slope, 0.0)
    before = spline.at(when - 1e-7), spline.at(when)
    spline.aim(second, last_slope, when)
    assert spline.at(when) == pytest.approx(before[1])
    assert (spline.at(when + 1e-7) - before[1]) == pytest.approx(before[1] - before[0], abs=2e-9)
    assert spline.at(when + 0.01) == pytest.approx(second, abs=1e-9)
    assert spline.at(when + 5) == pytest.approx(second + 0.02 * last_slope, abs=1e-9)
