"""The exception and warning classes, the phrases that their messages share, and the checks of options."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from numbers import Real
from typing import Any


class InputError(ValueError):
    """Input that cannot be used. The message says what was found, where, and what to do."""


class LoadstoneWarning(UserWarning):
    """A result that is usable but doubtful."""


class ConvergenceWarning(LoadstoneWarning):
    """An iteration stopped before it reached its tolerance."""


def examples(names: Collection[object], limit: int = 5) -> str:
    """List the first few names for a message: ``a, b, c and 12 more``."""
    limit = len(names) if len(names) <= limit + 2 else limit  # two names take no more room than "and 2 more"
    shown = ", ".join(x if len(x) <= 100 else f"{x[:60]}..." for x in map(str, islice(names, limit)))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def listed(names: Sequence[str], limit: int = 8) -> str:
    """List names in a sentence: ``a, b and c``, or the first few if there are more than `limit`."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= limit else examples(names, limit - 1)


def counted(count: int, noun: str) -> str:
    """Return ``1 feature`` or ``1,200 features``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse an option's value unless it is one of `choices`."""
    allowed = list(choices)
    if not any(isinstance(value, type(choice)) and value == choice for choice in allowed):
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def require_count(name: str, value: Any, least: int, alternative: str = "") -> int:
    """Refuse an option unless it is a whole number of at least `least`, such as 5 or 5.0."""
    if not is_number(value) or value != int(value) or value < least:
        raise InputError(f"{name} must be {alternative}a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_flag(name: str, value: Any) -> None:
    """Refuse an option unless it is True or False."""
    if not isinstance(value, bool) and getattr(value, "dtype", None) != "bool":
        raise InputError(f"{name} must be True or False, not {value!r}.")


def is_number(value: Any) -> bool:
    """Tell whether `value` is a finite real number."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def require_strength(value: Any, alternatives: str = "") -> float:
    """Refuse a strength unless it is a number of at least 0."""
    if not (is_number(value) and value >= 0):
        raise InputError(f"strength must be {alternatives}a number of at least 0, not {value!r}.")
    return float(value)
