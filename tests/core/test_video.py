import gc
import tracemalloc
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import psutil
import pytest
from PIL import Image

from simgym import load_policy
from simgym.playback import film
from simgym.video import write_video
from tests.conftest import HUMANOID


def ramp(count=10):
    return (np.full((31, 45, 3), [20 * i, 100, 200], np.uint8) for i in range(count))


def test_an_mp4_of_odd_size_holds_its_frames():
    write_video(Path("-odd: name.mp4"), ramp(), 25)
    about, *frames = imageio_ffmpeg.read_frames(Path("-odd: name.mp4").absolute())
    assert (about["fps"], about["size"]) == (25, (46, 32))
    np.testing.assert_allclose([frame[0] for frame in frames], 20 * np.arange(10), atol=6)


def test_a_gif_holds_its_frames():
    write_video(Path("clip.gif"), ramp(), 25)
    with Image.open("clip.gif") as gif:
        gif.seek(9)
        np.testing.assert_allclose(gif.convert("RGB").getpixel((5, 5)), [180, 100, 200], atol=4)


def test_a_failed_recording_leaves_the_old_video():
    def broken():
        yield from ramp()
        raise KeyboardInterrupt

    Path("out").mkdir()
    Path("out/clip.mp4").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_video(Path("out/clip.mp4"), broken(), 25)
    assert [path.read_text() for path in Path("out").iterdir()] == ["old"]


def test_recording_many_videos_keeps_no_frames_or_processes():
    env = gym.make_vec(HUMANOID, 1, render_size=(160, 120))
    runner = load_policy("random", env=env)
    children = psutil.Process().children()
    held = []
    for seed in range(20):
        write_video(Path("clip.mp4"), *film(env, runner, seed, seconds=0.2))
        tracemalloc.start()
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[4] < 5 * 160 * 120 * 3
    assert psutil.Process().children() == children
