"""Which columns of the sheet are censored outcomes."""

from dataclasses import replace
from typing import Any

import pandas as pd

from loadstone import notes
from loadstone.analysis.annotations import chosen_columns
from loadstone.dataset.design import Design
from loadstone.errors import InputError, counted, examples
from loadstone.meaning.associations import encode_sheet
from loadstone.meaning.outcomes import events_of, likely_outcomes, times_of
from loadstone.meaning.traits import Trait


def outcomes_of(sheet: pd.DataFrame, choice: Any) -> dict[str, str]:
    """Return the event column of each time column that the option names, and tell how it was read."""
    given = [] if choice is None else [choice] if isinstance(choice, str) else choice
    if not isinstance(given, list | tuple):
        raise InputError(f'survival must be a list of pairs such as [("months", "died")], not {choice!r}.')
    if len(given) == 2 and all(isinstance(name, str) and name in sheet for name in given):  # one pair, by itself
        given = [given]
    outcomes = {}
    for pair in given:
        if len(names := chosen_columns(sheet, pair, "survival columns")) != 2 or names[0] in outcomes:
            raise InputError(f"Each survival outcome is a time of its own and an event, as TIME,EVENT, not {pair!r}.")
        time, outcomes[names[0]] = names
        events = events_of(column := sheet[outcomes[time]])[times_of(sheet[time]).notna().to_numpy()]
        if not (events == 1).any():
            raise InputError(f"No sample with a {time!r} has an event in {column.name!r}. Code the event as 1 or TRUE.")
        values = examples(column[(events_of(column) == 1).to_numpy()].astype(str).str.removesuffix(".0").unique())
        sizes = (
            f"{counted(int(events.sum()), 'event')} ({column.name!r} is {values}) and {(events == 0).sum():,} censored"
        )
        notes.remark("reading", f"Took {time!r} as a survival time, with {sizes}.")
    return outcomes


def traits_to_test(
    sheet: pd.DataFrame, outcomes: dict[str, str], design: Design
) -> tuple[dict[str, Trait], dict[str, str]]:
    """Return the traits to test, with each outcome under its time's name, and why each other column is not tested."""
    reasons = {event: f"it is the event of {time}" for time, event in outcomes.items()}
    for time, event in likely_outcomes(sheet):
        if time not in outcomes:
            reasons[time] = "it looks like a censored time"
            text = (
                f"{time!r} and {event!r} look like a survival time and its event, so {time!r} was not tested as a "
                f"plain number. To test it, add --survival {time},{event} (survival= in Python), or else rename it."
            )
            notes.tell(notes.Note("possible survival", text, "finding"))
    events = {time: events_of(sheet[event]).to_numpy() for time, event in outcomes.items()}
    times = {time: times_of(sheet[time]).mask(pd.isna(events[time])) for time in outcomes}
    traits, others = encode_sheet(sheet.drop(columns=list(reasons)).assign(**times), design)
    for time in traits.keys() & outcomes:
        traits[time] = replace(traits[time], kind="survival", events=events[time] == 1)
    return traits, reasons | others
