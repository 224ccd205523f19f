"""Text on video frames."""

from functools import cache
from typing import Any

from PIL import ImageDraw, ImageFont

INK, BAND, GOOD, BAD = (245, 247, 250), (22, 26, 34, 215), (34, 150, 84), (200, 56, 50)


def text_height(frame_height: int) -> int:
    return max(9, frame_height // 21)


@cache
def font(height: int) -> Any:
    return ImageFont.load_default(height)


def badge(
    pen: ImageDraw.ImageDraw, text: str, colour: tuple[int, ...], unit: int, row: int
) -> None:
    """A line on a coloured ground, in a column at the top left."""
    margin = unit // 2
    top = margin + row * (unit + 3 * margin // 2 + 2)
    box = (margin, top, 3 * margin + font(unit).getlength(text), top + margin + unit + 2)
    pen.rounded_rectangle(box, margin // 2, colour)
    pen.text((2 * margin, (box[1] + box[3]) / 2), text, INK, font(unit), "lm")


def wrap(text: str, font: Any, width: int) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and font.getlength(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    return lines
