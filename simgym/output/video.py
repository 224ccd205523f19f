"""Writing frames to video files, and reading them back."""

import io
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from PIL import Image

from simgym.errors import UserError
from simgym.files import PARTIAL, atomic, check_writable, numbered_paths
from simgym.utils.arrays import Array

_RAW = "-f rawvideo -pix_fmt rgb24"
_ENCODINGS = {
    ".mp4": "-vcodec libx264 -pix_fmt yuv420p -vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -crf 20 "
    "-preset veryfast -movflags +faststart",
    ".gif": "-vcodec gif -pix_fmt pal8 "
    "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
}


def check_video_path(path: Path, overwrite: bool = False) -> None:
    """Refuse a path that is no MP4 or GIF, or that cannot be written."""
    if path.suffix.lower() not in _ENCODINGS:
        raise UserError(f"{path}: a video's name must end in {' or '.join(_ENCODINGS)}.")
    check_writable(path, overwrite)


def write_video(path: Path, frames: Iterable[Array], fps: float, overwrite: bool = True) -> None:
    """Encode frames [height, width, 3] as they come, so that memory stays flat."""
    check_video_path(path, overwrite)
    with atomic(path, overwrite=overwrite) as temporary:
        _encode(temporary, frames, fps, path)


def write_new_video(path: Path, frames: Iterable[Array], fps: float) -> Path:
    """Write the first of `name.mp4`, `name-2.mp4` and so on that is free when the video is done."""
    check_writable(temporary := path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}{path.suffix}"))
    try:
        with atomic(temporary) as file:
            _encode(file, frames, fps, path)
        names = numbered_paths(path.with_suffix(""), path.suffix)
        return temporary.replace(next(filter(_claim, names)))
    finally:
        temporary.unlink(missing_ok=True)


def _claim(path: Path) -> bool:
    """Only one process can create a file, however many try at once."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _encode(file: Path, frames: Iterable[Array], fps: float, name: Path) -> None:
    """ffmpeg is run directly, since imageio's writer does not tell how it ended."""
    stream = iter(frames)
    height, width, _ = (first := next(stream)).shape
    source = f"{_RAW} -s {width}x{height} -r {fps:.02f} -i -".split()
    output = [*_ENCODINGS[file.suffix.lower()].split(), f"file:{file.absolute()}"]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-xerror", *source, *output]
    # The log is a pipe, since a full disk would leave a file empty.
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdin
    try:
        for frame in chain([first], stream):
            try:
                process.stdin.write(frame.tobytes())
            except OSError:  # it has ended, and its exit code says so
                break
    except BaseException:
        process.kill()
        raise
    finally:
        log = process.communicate()[1].decode(errors="replace").strip()
    if (code := process.returncode) or log:
        cause = signal.strsignal(-code) if code < 0 else log.rpartition("\n")[2] or f"code {code}"
        raise UserError(
            f"Cannot write {name}: ffmpeg failed ({cause}). Nothing was replaced. If the disk is "
            "full, free some space."
        )


def read_video(path: Path, start: float, count: int, size: tuple[int, int]) -> Array:
    """Read `count` frames of an MP4 from `start` seconds on, at `size` (width, height)."""
    source = ["-ss", f"{start:.6f}", "-f", "mp4", "-i", f"file:{path.absolute()}"]
    scaling = f"scale={size[0]}:{size[1]}:flags=area+accurate_rnd+full_chroma_int"
    output = f"-frames:v {count} -fps_mode passthrough -vf {scaling} {_RAW} -".split()
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", *source, *output]
    frames = np.empty((count, size[1], size[0], 3), np.uint8)
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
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
    """Encode a short clip as a looping GIF, which is what TensorBoard plays."""
    palette = Image.fromarray(np.vstack(frames[:: max(1, len(frames) // 4)])).quantize(255)
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in frames
    )
    animation = {"append_images": rest, "duration": 1000 / fps, "loop": 0}
    first.save(buffer := io.BytesIO(), "GIF", save_all=True, optimize=False, **animation)
    return buffer.getvalue()


def encode_image(pixels: Array, kind: str, **options: Any) -> bytes:
    """Encode an image [height, width, 3] as a "PNG" or a "JPEG", with Pillow's `options`."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()
