"""What TensorBoard shows of the planner's answers, for frames that nothing has learned from yet."""

import json

import numpy as np
from PIL import Image, ImageDraw

from simgym.output import captions
from simgym.output.tensorboard import Board
from simgym.policies.imitation import Batch
from simgym.utils.arrays import Array, Columns

from .answer import FLAGS
from .control import Controller, Plans
from .settings import Decoding

_FRAMES, _SHOWN = 64, 4
_PANEL, _METRES = (288, 240), 70.0
_COLOURS = {"label": (90, 220, 130), "plan": (255, 64, 190)}


def report(
    model: Controller, frames: Batch[Array], board: Board | None, step: int
) -> dict[str, float]:
    """Return the metrics of some plans. A `board` gets sample answers and their plots."""
    frames = frames.take(np.linspace(0, len(frames.action) - 1, _FRAMES).astype(int))
    some, layout = frames.obs | frames.labels, model.layout
    how = Decoding.parse({})
    plans = model.decode(some["features"], frames.obs, how)
    if board:
        _show(model, some, plans, board, step)
    flags = layout.chosen(plans.tokens, FLAGS)
    return {
        "plan/flag_accuracy": np.mean(flags == some["critical_objects"]),
        "plan/ade": np.linalg.norm(plans.waypoints - some["trajectory"], axis=2).mean(),
        "plan/acceptance": plans.counts["accepted_tokens"] / plans.counts["checked_tokens"],
        "plan/tokens_per_pass": plans.tokens.size / plans.counts["passes"],
    }


def _show(model: Controller, some: Columns, plans: Plans, board: Board, step: int) -> None:
    rows, lines = range(0, _FRAMES, _FRAMES // _SHOWN), []
    truths = model.layout.encode(some, some["velocity"])
    for row in rows:
        label = model.layout.parse(truths[row], some["trajectory"][row])
        plan = model.layout.parse(plans.tokens[row], plans.waypoints[row])
        lines += [f"label: {json.dumps(label)}", f"plan:  {json.dumps(plan)}", ""]
    board.text("answers", "\n".join(lines), step)
    images = some.get("image", [None] * _FRAMES)
    panels = [_plot(some["trajectory"][row], plans.waypoints[row], images[row]) for row in rows]
    board.image("plans", np.hstack(panels), step)


def _plot(label: Array, plan: Array, image: Array | None) -> Array:
    """Both paths from above, with a line every 10 m, under what the cameras gave."""
    (width, height), panel = _PANEL, Image.new("RGB", _PANEL, captions.BAND[:3])
    pen, zoom = ImageDraw.Draw(panel), height / max(_METRES, 1.1 * label[-1, 0])
    for y in np.arange(height - 10, 0, -10 * zoom):
        pen.line([0, y, width - 8, y], (55, 62, 75))
    for number, (name, path) in enumerate({"label": label, "plan": plan}.items()):
        spots = (width / 2, height - 10) - zoom * np.vstack([(0, 0), path])[:, ::-1]
        pen.line(spots.ravel().tolist(), _COLOURS[name])
        for spot in spots[1:].tolist():
            pen.circle(spot, 5 - 2 * number, _COLOURS[name])
        pen.text((6, 4 + 14 * number), name, _COLOURS[name], captions.font(12))
    if image is None:
        return np.array(panel)
    fitted = Image.fromarray(image).resize((width, max(1, width * len(image) // image.shape[1])))
    return np.vstack([np.array(fitted), np.array(panel)])
