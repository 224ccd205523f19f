"""Instructions: their words, what they mean, and how they are read and written."""

from .lexicon import encode
from .words import INSTRUCTION_TOKENS, VOCABULARY, decode

__all__ = ["INSTRUCTION_TOKENS", "VOCABULARY", "decode", "encode"]
