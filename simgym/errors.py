"""The errors and warnings that simgym raises."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class UserError(ValueError):
    """A mistake in the user's input. The command line prints it and exits with code 2."""


class NonFiniteError(UserError):
    """NaN or infinity where a number is needed. The message names where it came from."""


class PolicyLostError(UserError):
    """A remote policy has timed out, hung up or answered nonsense."""

    scored: dict[str, Any] | None = None
    """The evaluation of the episodes that had ended, if there were any."""


class SimgymWarning(UserWarning):
    """Something that the user should know, but that does not stop the work."""


def warn(message: str, stacklevel: int = 1) -> None:
    """Give a `SimgymWarning`. `stacklevel` is that of `warnings.warn`."""
    warnings.warn(message, SimgymWarning, stacklevel=stacklevel + 1)


@contextmanager
def errors_prefixed(source: object) -> Iterator[None]:
    """Begin any `UserError` of the block with `source`, which is the file or key at fault."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{source}: {error}") from None


def unknown(kind: str, name: object, valid: Iterable[str]) -> UserError:
    """Return the error for a name that is not one of `valid`, with the nearest one suggested."""
    choices = sorted(valid)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UserError(f"Unknown {kind} {name!r}.{hint} Valid: {', '.join(choices) or 'none'}.")


def require_finite(values: ArrayLike, source: str) -> None:
    """Raise `NonFiniteError` if a batch, with envs on its first axis, holds NaN or infinity."""
    finite = np.isfinite(values)
    if not finite.all():
        row = np.argwhere(~np.atleast_1d(finite))[0, 0]
        raise NonFiniteError(f"NaN or infinity in the {source} of env {row}.")
