import gc
import os
import threading
import tracemalloc
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import psutil
import pytest
from PIL import Image

from simgym import UserError, load_policy
from simgym.evaluation import playback
from simgym.evaluation.playback import video_frames
from simgym.output.video import write_video
from tests.conftest import HUMANOID

PLAY = ["play", "random", "--env", HUMANOID, "env.motions=stand", "env.max_episode_steps=2"]
PLAY += ["env.render_size=[64,36]"]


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


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clip.mp4", "clip.gif"])
@pytest.mark.parametrize("count", [3, 300])
def test_a_video_that_does_not_fit_on_the_disk_leaves_the_old_one(name, count):
    resource = pytest.importorskip("resource")
    noise = np.random.default_rng(0).integers(256, size=(count, 64, 64, 3), dtype=np.uint8)
    Path(name).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2048, limits[1]))
    try:
        with pytest.raises(UserError, match=f"Cannot write {name}"):
            write_video(Path(name), noise, 25)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_play_replaces_a_file_only_when_asked_and_writes_through_a_link(cli):
    Path("mine.mp4").write_text("old")
    Path("link.mp4").symlink_to("mine.mp4")
    code, printed = cli(*PLAY, "--video", "link.mp4")
    assert (code, "--overwrite" in printed, Path("mine.mp4").read_text()) == (2, True, "old")
    assert cli(*PLAY, "--video", "link.mp4", "--overwrite")[0] == 0
    assert Path("link.mp4").is_symlink()
    assert next(imageio_ffmpeg.read_frames("mine.mp4"))["size"] == (64, 36)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_play_writes_into_a_named_pipe(cli):
    os.mkfifo(pipe := Path("pipe.gif"))
    read = []
    (reader := threading.Thread(target=lambda: read.append(pipe.read_bytes()), daemon=True)).start()
    assert cli(*PLAY, "--video", pipe)[0] == 0
    reader.join(10)
    assert (pipe.is_fifo(), read[0][:3]) == (True, b"GIF")


def test_two_plays_at_once_take_two_names(cli, monkeypatch):
    def render_while_another_finishes(*arguments, **options):
        frames, rate = video_frames(*arguments, **options)

        def slowly():
            yield from frames
            Path("play.mp4").write_text("the other's")

        return slowly(), rate

    monkeypatch.setattr(playback, "video_frames", render_while_another_finishes)
    code, printed = cli(*PLAY)
    assert (code, "Video: play-2.mp4" in printed) == (0, True)
    assert Path("play.mp4").read_text() == "the other's"
    assert next(imageio_ffmpeg.read_frames("play-2.mp4"))["size"] == (64, 36)


@pytest.mark.slow
def test_recording_many_videos_keeps_no_frames_or_processes():
    env = gym.make_vec(HUMANOID, 1, render_size=(160, 120))
    runner = load_policy("random", env=env)
    children = psutil.Process().children()
    held = []
    for seed in range(12):
        write_video(Path("clip.mp4"), *video_frames(env, runner, seed, seconds=0.2))
        tracemalloc.start()
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[4] < 5 * 160 * 120 * 3
    assert psutil.Process().children() == children
