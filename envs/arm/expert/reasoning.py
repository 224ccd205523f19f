"""The expert's reasoning as tokens: what is where, what is done, what comes next and why.

red cube front left , blue ball in white , bins black white brown . done 1 of 2 .
next reach red cube for black because red
"""

from functools import lru_cache

import numpy as np

from simgym.envs.arm.language.meaning import Description
from simgym.envs.arm.language.words import PAD
from simgym.envs.arm.model import geometry as g
from simgym.envs.arm.model.objects import BALL, BIN_NAMES, COLOUR_NAMES, EMPTY, MAX_OBJECTS, SHAPES
from simgym.envs.arm.sim.state import REASON_TOKENS, Scene, has_belt, object_slots, position_of
from simgym.envs.arm.sim.task_state import Situation
from simgym.jit import kernel
from simgym.utils.arrays import Array

from .controller import SUBGOALS, Plan

REASONING_TOKENS = 64
VOCABULARY = (
    *(PAD, "<end>", ",", ".", *COLOUR_NAMES, *SHAPES, *BIN_NAMES, *SUBGOALS),
    *map(str, range(MAX_OBJECTS + 1)),
    *("back", "front", "left", "middle", "right", "in", "held", "gone", "clutter"),
    *("bins", "done", "of", "next", "for", "because", "unwanted"),
    *("larger", "smaller", "not", "other", "behind", "object"),
)
"""Checkpoints and datasets hold these ids, so a new word must come after all the others."""
_END, _COMMA, _STOP, _COLOURS, _SHAPES, _BINS, _SUBGOALS, _DIGITS = map(
    VOCABULARY.index, ("<end>", ",", ".", "red", "cube", "white", "reach", "0")
)
_BACK, _LEFT, _IN, _HELD, _GONE, _CLUTTER = map(
    VOCABULARY.index, ("back", "left", "in", "held", "gone", "clutter")
)
_BIN_ORDER, _DONE, _OF, _NEXT, _FOR, _BECAUSE, _UNWANTED = map(
    VOCABULARY.index, ("bins", "done", "of", "next", "for", "because", "unwanted")
)


@lru_cache(4096)
def reason_tokens(description: Description) -> Array:
    words = [word for word in str(description).split() if word != "object"] or ["object"]
    ids = [VOCABULARY.index(word) for word in words[:REASON_TOKENS]]
    return np.array(ids + [0] * (REASON_TOKENS - len(ids)))


@kernel
def _say(tokens: Array, at: int, words: tuple[int, ...]) -> int:
    for word in words:
        tokens[at] = word
        at += 1
    return at


@kernel
def _name(scene: Scene, env: int, slot: int, tokens: Array, at: int) -> int:
    if scene.shape[env, slot] > BALL:
        return _say(tokens, at, (_CLUTTER,))
    return _say(tokens, at, (_COLOURS + scene.colour[env, slot], _SHAPES + scene.shape[env, slot]))


@kernel
def reason(scene: Scene, now: Situation, plan: Plan, qpos: Array, out: Array) -> None:
    """Fill `out` [envs, tokens], which must hold zeros."""
    for env in range(len(out)):
        tokens = out[env]
        at = _say(tokens, _list_objects(scene, now, env, qpos[env], tokens), (_BIN_ORDER,))
        for index in range(scene.bins.shape[1]):
            rank = 0
            for other in range(scene.bins.shape[1]):
                rank += scene.bins[env, other, 1] < scene.bins[env, index, 1]
            tokens[at + rank] = _BINS + index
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
                at = _say(tokens, at, (_FOR, _BINS + scene.goal[env, slot], _BECAUSE))
                for token in scene.reason[env, slot]:
                    tokens[at] = token
                    at += token != 0
        tokens[at] = _END


@kernel
def _list_objects(scene: Scene, now: Situation, env: int, qpos: Array, tokens: Array) -> int:
    """From left to right, which unlike the order of the slots can be seen in a picture."""
    slots, at, listed = object_slots(scene), 0, 0
    middle = g.BELT_X if has_belt(scene, env) else (g.TABLE.x[0] + g.TABLE.x[1]) / 2
    while True:
        slot, leftmost = EMPTY, np.inf
        for other in range(slots):
            y = 1e9 if scene.away[env, other] else position_of(qpos, other)[1]
            if 0 <= scene.shape[env, other] <= BALL and not listed >> other & 1 and y < leftmost:
                slot, leftmost = other, y
        if slot == EMPTY:
            return at
        listed |= 1 << slot
        at = _name(scene, env, slot, tokens, at)
        x, y, _ = position_of(qpos, slot)
        if scene.away[env, slot] or slot == now.held[env]:
            at = _say(tokens, at, (_HELD if slot == now.held[env] else _GONE, _COMMA))
        elif now.over[env, slot] != EMPTY:
            at = _say(tokens, at, (_IN, _BINS + now.over[env, slot], _COMMA))
        else:
            at = _say(tokens, at, (_BACK + (x > middle), _LEFT + (y > -0.08) + (y > 0.08), _COMMA))
