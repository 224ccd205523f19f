"""Text on video frames."""

from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from simgym.utils.arrays import Array

INK, BAND, GOOD, BAD = (245, 247, 250), (22, 26, 34, 215), (34, 150, 84), (200, 56, 50)


Status = tuple[str, tuple[int, ...]]
"""A badge's text and colour."""


def text_height(frame_height: int) -> int:
    """Return the height in pixels of the text that suits a frame."""
    return max(9, frame_height // 21)


@cache
def font(height: int) -> Any:
    """Return Pillow's own font, `height` pixels high."""
    return ImageFont.load_default(height)


def badge(
    pen: ImageDraw.ImageDraw, text: str, colour: tuple[int, ...], unit: int, row: int
) -> None:
    """Draw `text`, `unit` pixels high, on a coloured ground in a `row` at the top left."""
    margin = unit // 2
    top = margin + row * (unit + 3 * margin // 2 + 2)
    box = (margin, top, 3 * margin + font(unit).getlength(text), top + margin + unit + 2)
    pen.rounded_rectangle(box, margin // 2, colour)
    pen.text((2 * margin, (box[1] + box[3]) / 2), text, INK, font(unit), "lm")


def add_caption(frame: Array, text: str) -> Array:
    """Return a copy of `frame` [height, width, 3] with `text` as a badge, unless it is empty."""
    image = Image.fromarray(frame)
    if text:
        badge(ImageDraw.Draw(image, "RGBA"), text, BAND, text_height(image.height), 0)
    return np.array(image)


def wrap(text: str, font: Any, width: int) -> list[str]:
    """Break `text` between words into lines of at most `width` pixels."""
    lines = [""]
    for word in text.split():
        if lines[-1] and font.getlength(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    return lines


def status(seconds: float, succeeded: bool = False, failure: str = "", note: str = "") -> Status:
    """Return the text and the colour of an episode's badge. `note` shows only until it ends."""
    if failure:
        return f"failed: {failure.replace('_', ' ')}", BAD
    if succeeded:
        return f"success in {seconds:.1f} s", GOOD
    return f"{seconds:.1f} s{note}", BAND
