"""What an SB3 algorithm holds beside its networks, as arrays and numbers, with no pickle."""

from typing import Any

import numpy as np
import torch

from simgym.utils.arrays import take

_COUNTERS = ("num_timesteps", "_n_updates", "_episode_num")
_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
# SB3 draws from numpy's global stream, so that is what must be kept.
_GLOBAL_RANDOM = np.random.mtrand._rand


def get_learner_state(learner: Any) -> dict[str, Any]:
    """Return an algorithm's optimisers, counters, random streams and replay buffer."""
    optimisers = {name: part for name, part in learner.get_parameters().items() if name != "policy"}
    name, keys, *rest = _GLOBAL_RANDOM.get_state()
    state = {
        "optimisers": optimisers,
        "counters": {name: getattr(learner, name) for name in _COUNTERS},
        "log_ent_coef": getattr(learner, "log_ent_coef", None),
        "random": (name, np.asarray(keys, np.int64), *rest),
        "warm_up_random": learner.action_space.np_random.bit_generator.state,
    }
    if (buffer := getattr(learner, "replay_buffer", None)) is not None:
        columns = {name: take(getattr(buffer, name), slice(buffer.size())) for name in _COLUMNS}
        state["replay"] = {"columns": columns, "pos": buffer.pos, "full": buffer.full}
    return state


def set_learner_state(learner: Any, state: dict[str, Any]) -> None:
    """Restore what `get_learner_state` returned."""
    learner.set_parameters(state["optimisers"], exact_match=False)
    vars(learner).update(state["counters"])
    if state["log_ent_coef"] is not None:
        with torch.no_grad():
            learner.log_ent_coef.copy_(state["log_ent_coef"])
    _GLOBAL_RANDOM.set_state(state["random"])
    learner.action_space.np_random.bit_generator.state = state["warm_up_random"]
    if replay := state.get("replay"):
        buffer = learner.replay_buffer
        buffer.pos, buffer.full = replay["pos"], replay["full"]
        for name, stored in replay["columns"].items():
            _fill(getattr(buffer, name), stored)


def _fill(column: Any, stored: Any) -> None:
    if isinstance(stored, dict):
        for key, part in stored.items():
            _fill(column[key], part)
    else:
        column[: len(stored)] = stored
