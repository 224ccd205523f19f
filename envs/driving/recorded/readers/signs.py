"""What traffic signs mean, by their codes in the countries' catalogues, and speeds in any unit."""

import re
from enum import Enum, auto


class Sign(Enum):
    STOP = auto()
    YIELD = auto()
    PRIORITY = auto()
    LIMIT = auto()


PRIORITIES = {Sign.STOP: -1, Sign.YIELD: -1, Sign.PRIORITY: 1}
"""What a sign makes of its lane's `priority`."""
_CODES = {
    Sign.STOP: ("206", "r1-1", "r1-3", "r2", "stop", "stop.sign"),
    Sign.YIELD: ("205", "r1-2", "r1", "yield", "yield.sign"),
    Sign.PRIORITY: ("301", "306"),
    Sign.LIMIT: ("274", "274.1", "r2-1", "r301", "3.24", "r15", "c43", "b14", "b31", "\u03c1-32"),
}
_MEANINGS = {code: sign for sign, codes in _CODES.items() for code in codes}
_UNITS = {"m/s": 1.0, "mps": 1.0, "km/h": 1 / 3.6, "kmh": 1 / 3.6, "kph": 1 / 3.6, "mph": 0.44704}


def meaning(code: str) -> Sign | None:
    """Return what a code such as `205`, `de205` or `usR1-2` means, if it bears on driving."""
    return _MEANINGS.get(re.sub("^(de|us)", "", code.strip().lower()).replace("_", "."))


def speed(text: str, unit: str) -> float | None:
    """Return a limit in m/s, or None for words such as `no limit`. The text may name its unit."""
    found = re.fullmatch(r"(\d+(?:\.\d*)?(?:e[+-]?\d+)?)\s*([a-z/]*)", text.strip().lower())
    value = float(found[1]) * _UNITS.get(found[2] or unit.lower(), 0.0) if found else 0.0
    return value if 0 < value < 1000 else None
