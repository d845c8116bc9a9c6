"""Which samples views have in common, and whether those are enough to fit them together."""

from collections.abc import Mapping
from itertools import product

import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, counted, examples
from loadstone.reading.respelling import likely_twins, respelled

# Two views are linked by the samples that both hold: this many, or half of the smaller view if that is fewer.
_FEWEST_SHARED = 10
# Ids can coincide by chance, as cells' barcodes do. So they must also be this share of the smaller view, or this many.
_LEAST_SHARE, _SURELY_SHARED = 0.1, 100


def spelled_as(known: pd.Index, ids: pd.Index) -> pd.Index:
    """Return a view's sample ids, with any that R or a file's name has changed as the other views have them."""
    theirs, own = known.difference(ids, sort=False).tolist(), ids.difference(known, sort=False).tolist()
    if not (theirs and own):
        return ids
    if changes := respelled(theirs, own, trim=False):
        old, new = next(iter(changes.items()))
        text = f"Matched {counted(len(changes), 'sample id')} that another view spells differently: {old} is {new}."
        notes.remark("reading", text)
    if twins := likely_twins((name for name in own if name not in changes), sorted({*theirs} - {*changes.values()})):
        notes.warn("unjoined samples", f"Samples whose ids differ between the views were taken as different.{twins}")
    return pd.Index([changes.get(name, name) for name in ids], name=ids.name)


def require_overlap(sample_ids: Mapping[str, pd.Index]) -> None:
    """Refuse views that their shared samples do not link, directly or through other views."""
    linked, *apart = sorted(sample_ids, key=lambda name: -len(sample_ids[name]))
    group = [linked]
    while apart:
        pairs = [(a, b, int(sample_ids[b].isin(sample_ids[a]).sum())) for a, b in product(group, apart)]
        links = [b for a, b, shared in pairs if shared >= _needed(min(len(sample_ids[a]), len(sample_ids[b])))]
        if not links:
            a, b, shared = max(pairs, key=lambda pair: pair[2])
            first, second = sample_ids[a], sample_ids[b]
            only_a, only_b = first.difference(second, sort=False), second.difference(first, sort=False)
            twins = likely_twins(map(str, only_a), list(map(str, only_b)))
            raise InputError(
                f"The views {a} and {b} share {'only ' * bool(shared)}{counted(shared, 'sample')} of their "
                f"{len(first):,} and {len(second):,}, and need {_needed(min(len(first), len(second))):,}. {a} has ids "
                f"like {examples(only_a[:3])}, and {b} like {examples(only_b[:3])}.{twins} "
                "Give a sample the same id in every view. If a table was read the wrong way round, set --samples-in "
                f"{b}=rows or {b}=columns."
            )
        group.append(links[0])
        apart.remove(links[0])


def _needed(smaller: int) -> int:
    return max(min(_FEWEST_SHARED, -(-smaller // 2)), min(int(_LEAST_SHARE * smaller), _SURELY_SHARED))
