"""The expert's explanations: a cause, what it does about it, and the weather if that matters."""

import numpy as np

from simgym.utils.arrays import Array

from ..model import kinds as k
from . import causes as c

PADDING = "<pad>"
_SUBJECTS = (*k.KIND_NAMES[: k.DEBRIS], "crate", "open door", "traffic")
_CAUSES = {
    c.CLEAR: "the road ahead is clear , so i drive on",
    c.BEND: "the road bends ahead , so i match my speed to it",
    c.GREEN: "the light is green , so i drive through the junction",
    c.LIGHT: "the light is red , so i stop at the line",
    c.SIGN: "there is a stop sign , so i make a full stop at the line",
    c.GIVE_WAY: "the {} at the junction goes first , so i give way",
    c.FOLLOW: "the {} ahead sets the pace , so i keep my distance",
    c.STOPPED: "the {} ahead is not moving , so i stop behind it",
    c.CROSSING: "the {} is crossing my path , so i let it pass",
    c.CUTTING_IN: "the {} is moving into my lane , so i make room",
    c.BLOCKED: "the {} blocks my lane and traffic is near , so i wait to pass",
    c.PASSING: "the {} blocks my lane and there is room , so i go around it",
    c.OVERTAKING: "the {} ahead is slow and the next lane is free , so i overtake",
    c.TURN: "my route turns here and the way is clear , so i take the turn",
    c.YELLOW: "the light is yellow , so i stop at the line",
}
_ROADS = (" .", " . the wet road needs care .")


def _sentences() -> tuple[tuple[str, ...], Array]:
    """The vocabulary, and the tokens by cause, subject and road."""
    texts = [
        (_CAUSES[cause].format(subject) + road).split()
        for cause in sorted(_CAUSES)
        for subject in _SUBJECTS
        for road in _ROADS
    ]
    words = (PADDING, *dict.fromkeys(word for text in texts for word in text))
    tokens = np.zeros((len(texts), max(map(len, texts))), np.int64)
    for row, text in zip(tokens, texts, strict=True):
        row[: len(text)] = [words.index(word) for word in text]
    return words, tokens.reshape(len(_CAUSES), len(_SUBJECTS), len(_ROADS), -1)


VOCABULARY, _TOKENS = _sentences()
LENGTH = _TOKENS.shape[-1]


def explain(causes: Array, kinds: Array, wet: Array) -> Array:
    """Return tokens [envs, LENGTH], padded with zeros. A kind of -1 is nobody in particular."""
    tokens: Array = _TOKENS[causes, kinds, wet.astype(int)]
    return tokens


def decode(tokens: Array) -> str:
    """Return the sentence of one env's tokens."""
    text = " ".join(VOCABULARY[token] for token in tokens if token)
    return text.replace(" ,", ",").replace(" .", ".")
