"""The exception and warning classes, and the phrases that their messages share."""

from collections.abc import Collection, Iterable
from itertools import islice


class InputError(ValueError):
    """Input that cannot be used. The message says what was found, where, and what to do."""


class LoadstoneWarning(UserWarning):
    """A result that is usable but doubtful."""


class ConvergenceWarning(LoadstoneWarning):
    """An iteration stopped before it reached its tolerance."""


def examples(names: Collection[object], limit: int = 5) -> str:
    """List the first few names for a message: ``a, b, c and 12 more``."""
    limit = len(names) if len(names) <= limit + 2 else limit  # two names take no more room than "and 2 more"
    shown = ", ".join(str(name) for name in islice(names, limit))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """Return ``1 feature`` or ``1,200 features``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse an option's value unless it is one of `choices`."""
    allowed = list(choices)
    if not any(isinstance(value, type(choice)) and value == choice for choice in allowed):
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
