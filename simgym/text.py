"""Users' text as words."""

import re
import unicodedata


def plain_words(text: str) -> list[str]:
    """The words of `text`, whatever its letter case and punctuation."""
    plain = re.sub("['\u2019\xad]", "", unicodedata.normalize("NFKC", text).casefold())
    return re.findall(r"[^\W_]+", plain)
