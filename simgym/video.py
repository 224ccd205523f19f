"""Writing frames to video files, and reading them back."""

import io
import subprocess
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from simgym.arrays import Array
from simgym.errors import UserError
from simgym.files import atomic, check_writable

SUFFIXES = (".mp4", ".gif")


def add_caption(frame: Array, text: str) -> Array:
    """A copy of `frame` with a line of text in its top left corner."""
    image = Image.fromarray(frame)
    size = max(10, image.height // 24)
    font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text((size * 0.7, size * 0.5), text, fill=(25, 30, 40), font=font)
    return np.array(image)


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path}: a video's name must end in {' or '.join(SUFFIXES)}.")
    check_writable(path)


def write_video(path: Path, frames: Iterable[Array], fps: float) -> None:
    """Encode frames [height, width, 3] as they come, so that memory stays flat."""
    check_video_path(path)
    stream = iter(frames)
    first = next(stream)
    if path.suffix.lower() == ".gif":
        palette = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
        options = {"codec": "gif", "pix_fmt_out": "pal8", "output_params": ["-vf", palette]}
        options["ffmpeg_log_level"] = "error"  # or it warns of each colour that a palette repeats
    else:
        even = "pad=ceil(iw/2)*2:ceil(ih/2)*2"
        quality = ["-crf", "20", "-preset", "veryfast", "-movflags", "+faststart"]
        options = {"codec": "libx264", "output_params": ["-vf", even, *quality]}
    with atomic(path) as temporary:
        size = (first.shape[1], first.shape[0])
        writer = imageio_ffmpeg.write_frames(
            str(temporary.absolute()), size, fps=fps, quality=None, macro_block_size=1, **options
        )
        writer.send(None)
        try:
            for frame in chain([first], stream):
                writer.send(np.ascontiguousarray(frame))
        finally:
            writer.close()
        if not (temporary.exists() and temporary.stat().st_size):
            raise UserError(f"{path}: ffmpeg wrote nothing. Is the disk full?")


def read_video(path: Path, start: float, count: int, size: tuple[int, int]) -> Array:
    """`count` frames of an MP4 from `start` seconds on, stretched to `size` (width, height)."""
    source = ["-ss", f"{start:.6f}", "-f", "mp4", "-i", f"file:{path.absolute()}"]
    scaling = f"scale={size[0]}:{size[1]}:flags=area+accurate_rnd+full_chroma_int"
    output = [
        "-frames:v",
        str(count),
        "-fps_mode",
        "passthrough",
        "-vf",
        scaling,
        "-pix_fmt",
        "rgb24",
    ]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", *source, *output]
    frames = np.empty((count, size[1], size[0], 3), np.uint8)
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            [*command, "-f", "rawvideo", "-"], stdout=subprocess.PIPE, stderr=log
        ) as process:
            filled = process.stdout.readinto(frames.data.cast("B"))  # type: ignore[union-attr]
        if filled < frames.nbytes:
            log.seek(0)
            cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(
                f"{path}: only {filled // frames[0].nbytes} of {count} frames from {start:.2f} s "
                f"on can be read ({cause or 'the video ends'}). Copy it again."
            )
    return frames


def encode_gif(frames: list[Array], fps: float) -> bytes:
    """A short clip as a looping GIF, which is what TensorBoard plays."""
    palette = Image.fromarray(np.vstack(frames[:: max(1, len(frames) // 4)])).quantize(255)
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in frames
    )
    buffer = io.BytesIO()
    first.save(
        buffer,
        "GIF",
        save_all=True,
        append_images=rest,
        duration=1000 / fps,
        loop=0,
        optimize=False,
    )
    return buffer.getvalue()
