"""The policy's reasoning on one frame, beside the expert's, for TensorBoard."""

from collections.abc import Mapping

import numpy as np

from simgym.policies.thinkact.control import PARTS, Controller
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.policies.thinkact.plan import END
from simgym.utils.arrays import Array


def sample_reasoning(model: ThinkActPolicy, frames: Mapping[str, Array], row: int) -> str:
    def words(name: str, after: int) -> str:
        vocabulary = model.label_spec[name]["vocabulary"]
        return " ".join(vocabulary[token] for token in frames[name][row] if token > after)

    lines = {"instruction": words("instruction", 0), "expert": words("reasoning", END)}
    for title, latent in (("text", False), ("latents", True)):
        settings = model.settings.in_effect().model_dump() | {
            "mode": "fast",
            "latent_reasoning": latent,
        }
        controller = Controller(model.run_stage, model.label_spec, settings)
        controller.decide({name: frames[name][row : row + 1] for name in PARTS}, np.zeros(1))
        lines[title] = controller.verbalise()
    return "\n".join(f"{title:12}{line}" for title, line in lines.items())
