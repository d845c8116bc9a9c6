"""Censored outcomes in a sample sheet: a column of times, and one that says whether each ended in the event."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from loadstone.dataset.covariates import level_labels
from loadstone.errors import InputError, examples
from loadstone.meaning.traits import words_of

_EVENTS = r"dead|death|died|deceased|expired|event|relaps\w*|progress\w*|recur\w*|metasta\w*|fail\w*|treat(?:ed|ment)"
# Values, as words in lower case.
_MISSING = re.compile(r"na|n a|nan|unknown|missing|not (?:available|applicable|reported|known|evaluated)")
_ANSWERS = dict.fromkeys(["f", "n", "false", "no"], 0) | dict.fromkeys(["t", "y", "true", "yes"], 1)
_STATES = {  # the first that matches counts
    0: re.compile(r"^(?:no|not|non|none)\b|\b(?:alive|living|survived|censor\w*|free|ned|lost)\b"),
    1: re.compile(rf"\b(?:dod|{_EVENTS})\b"),
}
# Columns' names, likewise.
_ENDPOINT = r"os|pfs|dfs|rfs|dss|efs|dmfs|pfi|dfi"
_SURVIVAL_TIME = re.compile(
    rf"\b(?:{_ENDPOINT}|tt[dtpr]|ttft|surv\w*|futime|fu|follow ?up|(?:to|until) (?:last \w+|first \w+|{_EVENTS}))\b"
)
_ANY_TIME = re.compile(r"(?:time|days|weeks|months|years|duration)(?: (?:in )?(?:days|weeks|months|years))?")
_NAMES_EVENT = re.compile(rf"\b(?:{_ENDPOINT}|fustat|vital|cens\w*|cnsr|(?!treat)(?:{_EVENTS}))\b|^status$|surv")
_NAMES_CENSORING = re.compile(r"\b(?:censored|cnsr|alive|living|survived)\b")
_UNITS = frozenset({"time", "days", "weeks", "months", "years", "to", "status", "event"})
_FEWEST_TIMES = 8  # distinct ones; fewer are the points of a time course


def times_of(column: pd.Series) -> pd.Series:
    """Return a column of survival times as numbers, with NaN for missing."""
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    times = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
    unread = [value for value in column[times.isna()].dropna().unique() if not _is_missing(str(value))]
    if wrong := [*unread, *times[(times < 0) | np.isinf(times)].unique()]:
        raise InputError(
            f"The survival time {column.name!r} must be a number of at least 0, and holds {examples(wrong)}. "
            "Give the time first and the event second, as in --survival months,died."
        )
    return times


def events_of(column: pd.Series) -> pd.Series:
    """Return 1 where the event happened, 0 where the time is censored, and NaN for missing.

    Codes are 0 and 1, R's 1 and 2, truth values, or words. A column with a name such as "censored" says the opposite.
    """
    codes, values = pd.factorize(column)
    labels = level_labels(values.tolist()).tolist()
    first = 1 if "2" in labels and "0" not in labels else 0
    answers = _ANSWERS | {str(first): 0, str(first + 1): 1}
    if _NAMES_CENSORING.search(words_of(column.name)):
        answers = {label: 1 - answer for label, answer in answers.items()}
    meanings = {label: answers.get(label.strip().lower(), _state(label)) for label in labels}
    known = {meaning for meaning in meanings.values() if meaning in (0, 1)}
    unknown = [label for label, meaning in meanings.items() if meaning is None]
    if len(unknown) == 1 == len(known) and words_of(unknown[0]):  # whatever is not "alive"
        meanings[unknown.pop()] = 1 - known.pop()
    if unknown:
        raise InputError(
            f"Cannot tell whether {examples([repr(label) for label in unknown])} in {column.name!r} is an event. "
            "Code the event as 1 or TRUE, and a censored time as 0 or FALSE."
        )
    return pd.Series(np.array([*meanings.values(), np.nan], dtype=float)[codes], column.index, name=column.name)


def likely_outcomes(sheet: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield the columns that look like survival times, each with the column that is most likely its event."""
    position = {name: k for k, name in enumerate(sheet)}
    for time, column in sheet.items():
        said = words_of(time)
        if not (_SURVIVAL_TIME.search(said) or _ANY_TIME.fullmatch(said)) or column.dtype.kind not in "iufm":
            continue
        if column.nunique() < min(_FEWEST_TIMES, column.count() / 2 + 1):
            continue
        events = [name for name in sheet if _shares_stem(said, words_of(name)) or _NAMES_EVENT.search(words_of(name))]
        events.sort(key=lambda name: (not _shares_stem(said, words_of(name)), abs(position[name] - position[time])))
        if event := next((name for name in events if _holds_events(sheet[name])), None):
            yield time, event


def _is_missing(label: str) -> bool:
    return not any(map(str.isalnum, label)) or bool(_MISSING.fullmatch(words_of(label)))


def _state(label: str) -> float | None:
    """Return 1 for words that tell of an event, 0 of none, NaN for missing, or None if they are not understood."""
    if _is_missing(label):
        return np.nan
    return next((state for state, pattern in _STATES.items() if pattern.search(words_of(label))), None)


def _shares_stem(time: str, other: str) -> bool:
    """Tell whether two names speak of one event: "os months" and "os status", or "ttd" and "died"."""
    if initial := re.fullmatch(r"ttf?(\w)", time):
        return other.startswith(initial[1]) and bool(re.match(_EVENTS, other))
    return bool({word[:5] for word in set(time.split()) - _UNITS} & {word[:5] for word in other.split()})


def _holds_events(column: pd.Series) -> bool:
    try:
        return bool(column.nunique() < _FEWEST_TIMES and events_of(column).nunique() == 2)
    except InputError:
        return False
