"""The expert's reasoning as tokens: what is where, what is done, what comes next and why.

red cube front left , blue ball in white , bins black white brown . done 1 of 2 .
next reach red cube for black because red
"""

import math

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..language.words import REASONING_VOCABULARY
from ..model.objects import EMPTY, OWN, PEBBLE, ROD
from ..sim.state import ArmScene, object_slots, position_of
from ..sim.task_state import TaskState
from .controller import Plan

REASONING_TOKENS = 64
_END, _COMMA, _STOP, _COLOURS, _SUBGOALS, _DIGITS = map(
    REASONING_VOCABULARY.index, ("<end>", ",", ".", "red", "reach", "0")
)
_BACK, _LEFT, _IN, _HELD, _GONE, _CLUTTER = map(
    REASONING_VOCABULARY.index, ("back", "left", "in", "held", "gone", "clutter")
)
_BIN_ORDER, _DONE, _OF, _NEXT, _FOR, _BECAUSE, _UNWANTED = map(
    REASONING_VOCABULARY.index, ("bins", "done", "of", "next", "for", "because", "unwanted")
)


@kernel
def _say(tokens: Array, at: int, words: tuple[int, ...]) -> int:
    for word in words:
        tokens[at] = word
        at += 1
    return at


@kernel
def _name(scene: ArmScene, env: int, slot: int, tokens: Array, at: int) -> int:
    shape = scene.shape[env, slot]
    if shape in (ROD, PEBBLE):
        return _say(tokens, at, (_CLUTTER,))
    if shape < OWN:
        at = _say(tokens, at, (_COLOURS + scene.colour[env, slot],))
    return _say(tokens, at, (scene.dims.shape_token + shape - scene.dims.first_shape,))


@kernel
def reason(scene: ArmScene, now: TaskState, plan: Plan, qpos: Array, out: Array) -> None:
    """Fill `out` [envs, tokens], which must hold zeros, with ids of the reasoning's words."""
    for env in range(len(out)):
        tokens = out[env]
        at = _say(tokens, _list_objects(scene, now, env, qpos[env], tokens), (_BIN_ORDER,))
        for index in range(scene.bins.shape[1]):
            rank = 0
            for other in range(scene.bins.shape[1]):
                rank += scene.bins[env, other, 1] < scene.bins[env, index, 1]
            tokens[at + rank] = scene.dims.bin_token + index
        at += scene.bins.shape[1]

        wanted = done = 0
        for slot in range(object_slots(scene)):
            if scene.goal[env, slot] != EMPTY:
                wanted += 1
                done += now.over[env, slot] == scene.goal[env, slot]
        at = _say(tokens, at, (_STOP, _DONE, _DIGITS + done, _OF, _DIGITS + wanted, _STOP))

        at, slot = _say(tokens, at, (_NEXT, _SUBGOALS + plan.subgoal[env])), now.target[env]
        if slot != EMPTY:
            at = _name(scene, env, slot, tokens, at)
            if scene.goal[env, slot] == EMPTY:
                at = _say(tokens, at, (_BECAUSE, _UNWANTED))
            else:
                at = _say(
                    tokens, at, (_FOR, scene.dims.bin_token + scene.goal[env, slot], _BECAUSE)
                )
                for token in scene.reason[env, slot]:
                    tokens[at] = token
                    at += token != 0
        tokens[at] = _END


@kernel
def _list_objects(scene: ArmScene, now: TaskState, env: int, qpos: Array, tokens: Array) -> int:
    """List the objects from left to right, since an image does not show the slots' order."""
    slots, at, listed = object_slots(scene), 0, 0
    (x0, x1), (y0, y1) = scene.dims.spare[0], scene.dims.spare[1]
    middle, left, right = (x0 + x1) / 2, (2 * y0 + y1) / 3, (y0 + 2 * y1) / 3
    while True:
        slot, leftmost = EMPTY, math.inf
        for other in range(slots):
            y = 1e9 if scene.away[env, other] else position_of(scene, qpos, other)[1]
            if scene.shape[env, other] != EMPTY and not listed >> other & 1 and y < leftmost:
                slot, leftmost = other, y
        if slot == EMPTY:
            return at
        listed |= 1 << slot
        at = _name(scene, env, slot, tokens, at)
        x, y, _ = position_of(scene, qpos, slot)
        if scene.away[env, slot] or slot == now.held[env]:
            at = _say(tokens, at, (_HELD if slot == now.held[env] else _GONE, _COMMA))
        elif now.over[env, slot] != EMPTY:
            at = _say(tokens, at, (_IN, scene.dims.bin_token + now.over[env, slot], _COMMA))
        else:
            at = _say(tokens, at, (_BACK + (x > middle), _LEFT + (y > left) + (y > right), _COMMA))
