"""What an evaluation runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    """One row of an evaluation: episodes that start from the same `reset` options."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    starts: tuple[str, Sequence[Any]] | None = None
    """A further option and its values, which the episodes take in turn. `reset` gets a list with
    one an env. By default, each value is played once."""

    def options_from(self, episode: int, count: int) -> dict[str, Any]:
        """The options that begin `count` episodes, from the one numbered `episode`."""
        if not self.starts:
            return self.options
        name, values = self.starts
        return self.options | {name: [values[(episode + n) % len(values)] for n in range(count)]}
