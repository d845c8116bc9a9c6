"""Choosing one measure in a table that gives several of each sample."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from loadstone import notes
from loadstone.errors import InputError, examples
from loadstone.reading.layouts import Layout
from loadstone.reading.vocabulary import DESCRIPTORS, QUALIFIERS, QUANTITIES, any_of, words

# Where no layout ranks the measures, these words mark the one that a tool has worked out from the others.
_FINISHED = frozenset({"lfq", "corrected", "normalized", "normalised", "norm"})


@dataclass(frozen=True, slots=True)
class Measure:
    """The columns that hold one measure, each with the name of its sample."""

    name: str
    samples: dict[int, str]


def measures_of(layout: Layout, headings: dict[int, str]) -> list[Measure]:
    """Return the measures that a tool's table has, best first."""
    described = any_of(layout.annotations)
    headings = {j: heading for j, heading in headings.items() if not described.fullmatch(heading)}
    measures = []
    for pattern in layout.measures:
        found = zip(headings, map(any_of(pattern).fullmatch, headings.values()), strict=True)
        if samples := {j: " ".join(match.groups()) for j, match in found if match}:
            name = re.sub(r"\((?:[^()]|\([^()]*\))*\)\??|\[.*?\]|datafile|\?", "", pattern)
            measures.append(Measure(" ".join(name.split()), samples))
    return measures


def measures_by_words(headings: dict[int, str]) -> list[Measure]:
    """Return the measures of a table whose headings name the same samples with different quantities, or else none."""
    groups = _by_quantity(headings)
    named = [set(samples.values()) for name, samples in groups.items() if name]
    widest = max(named, key=len, default=set())
    twins = {name: samples for name, samples in groups.items() if 2 * len(widest & {*samples.values()}) > len(widest)}
    # Headings without a quantity belong to a measure only if they name one of its samples.
    twins = {name: {j: headings[j] for j in each if name or each[j] in widest} for name, each in twins.items()}
    return [Measure(name or "unnamed", samples) for name, samples in twins.items()] if len(twins) > 1 else []


def _by_quantity(headings: dict[int, str]) -> dict[str, dict[int, str]]:
    """Group columns by the words that say what was measured, and give each the other words of its heading."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for j, heading in headings.items():
        said = words(heading)
        measure = [word for word in said if word in QUANTITIES or word in QUALIFIERS]
        if DESCRIPTORS.isdisjoint(said) and (sample := " ".join(word for word in said if word not in measure)):
            groups[" ".join(measure) if QUANTITIES.intersection(measure) else ""][j] = sample
    return groups


def finished(measures: list[Measure]) -> list[Measure]:
    """Return the one measure that was worked out from the others, if the words show which."""
    found = [measure for measure in measures if _FINISHED.intersection(measure.name.split())]
    return found if len(found) == 1 else []


def choose_measure(
    measures: list[Measure], layer: str | None, is_listed: Callable[[int], bool], preferred: Iterable[Measure]
) -> Measure:
    """Return the measure that was asked for, or whose headings the sample sheet lists, or else the first preferred."""
    names: Collection[str] = dict.fromkeys(measure.name for measure in measures)
    if layer is not None:
        chosen = next((each for each in measures if words(each.name.lower()) == words(layer.lower())), None)
        if chosen is None:
            raise InputError(f"The table has no measure {layer!r}. Choose from {examples(names, 20)}.")
    else:
        listed = [each for each in measures if any(map(is_listed, each.samples))]
        chosen = listed[0] if len(listed) == 1 else next(iter(preferred), None)
    if chosen is None:
        raise InputError(
            f"The table holds several measures of each sample ({examples(names)}), which would pass for further "
            "samples. Choose one with --layer (layer= in Python); counts are best."
        )
    others = [name for name in names if name != chosen.name]
    left = f", and left {examples(others)}; --layer chooses another" if others else ""
    notes.remark("reading", f"The samples are the {chosen.name!r} columns{left}.")
    return chosen
