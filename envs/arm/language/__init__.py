"""Instructions: their words, what they mean, and how they are read and written."""

from .words import INSTRUCTION_TOKENS, VOCABULARY, decode, encode

__all__ = ["INSTRUCTION_TOKENS", "VOCABULARY", "decode", "encode"]
