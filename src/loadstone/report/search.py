"""The data behind the search box, made to fit the room that the rest of the page leaves.

In order of preference it holds every loading of every feature, the strongest loadings of every feature, or
the strongest loadings of the features that the factors explain best.
"""

from dataclasses import dataclass

import numpy as np

from loadstone.errors import counted
from loadstone.reading.feature_names import descriptions
from loadstone.report.packing import pack, pack_json
from loadstone.results import Results

_DECIMALS = 2  # of a standardised loading; any other has as many after its feature's leading digit
_BLOCK = 2**14  # features
_DESCRIPTION_SHARE = 0.3  # of the room; longer descriptions are left out
_MARGIN = 0.96  # a second try aims this far under the room


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchIndex:
    """`names` packs ids, names and descriptions. `numbers` packs these, one after another.

    - (p,) bytes: communality, in percent
    - (p,) signed bytes: the decimals that a feature's loadings are shown to
    - (p, kept) loadings, rounded to just those decimals, as twice the whole number plus 1 if negative
    - (p, kept) their factors; absent if every loading is kept

    The last two each come as a plane of low bytes and a plane of high ones.
    """

    names: str
    numbers: str
    kept: int
    coverage: str  # for the reader


def search_index(results: Results, room: int) -> SearchIndex:
    """Pack the loadings into at most `room` characters."""
    loadings, communality = results.loadings.to_numpy(), results.features["communality"].to_numpy()
    ids, names = (np.asarray(text.astype(str), object) for text in (results.loadings.index, results.features["name"]))
    names = np.where(names == ids, "", names)
    p, q = loadings.shape
    is_standardised = results.run["scale"] == "standardised"
    # A loading seldom packs into less than a character, so a larger first try would be wasted.
    rows, kept = np.arange(p), q if p * q <= room else min(q, max(room // (3 * p), 1))
    described = np.array(descriptions(results.feature_annotations), object)
    if not 0 < sum(map(len, described)) <= _DESCRIPTION_SHARE * room:
        described = described[:0]
    while True:
        words: dict[str, object] = {
            "ids": ids[rows],
            "names": names[rows],
            "descriptions": described[rows] if described.size else [],
        }
        text = pack_json(words | {"standardised": is_standardised})
        while True:
            numbers = pack(_bytes(loadings, communality, rows, kept, is_standardised))
            if len(text) + len(numbers) <= room:
                coverage = _coverage(
                    len(rows), p, kept, q, "id, name or description" if described.size else "id or name"
                )
                return SearchIndex(names=text, numbers=numbers, kept=kept, coverage=coverage + _dropped(results))
            if kept <= 1:
                break
            # Once some loadings are left out, each of the others needs its factor's number too.
            affordable = kept * (room - len(text)) / len(numbers) / (2 if kept == q else 1)
            kept = max(int(affordable), 1)
        count = int(len(rows) * _MARGIN * room / (len(text) + len(numbers)))
        rows = np.sort(np.argsort(-communality, kind="stable")[: max(count, 0)])
        if not rows.size:
            return SearchIndex(
                names="", numbers="", kept=0, coverage="The page has no room for a search: see loadings.tsv."
            )


def _bytes(loadings: np.ndarray, communality: np.ndarray, rows: np.ndarray, kept: int, is_standardised: bool) -> bytes:
    decimals, steps, factors = [], [], []
    for start in range(0, len(rows), _BLOCK):
        block = loadings[rows[start : start + _BLOCK]].astype(np.float64)
        if kept < block.shape[1]:
            strongest = np.sort(np.argpartition(-np.abs(block), kept, axis=1)[:, :kept], axis=1)
            block = np.take_along_axis(block, strongest, axis=1)
            factors.append(strongest.astype(np.uint16))
        largest = np.abs(block).max(axis=1, initial=float(is_standardised))
        places = np.clip(_DECIMALS - np.floor(np.log10(np.where(largest > 0, largest, 1))), -100, 100)
        whole = np.round(block * 10 ** places[:, None])
        decimals.append(places.astype(np.int8))
        steps.append((2 * np.abs(whole) + (whole < 0)).astype(np.uint16))
    shares = np.round(np.clip(communality[rows], 0, 1) * 100).astype(np.uint8)
    planes = [(part >> shift).astype(np.uint8) for parts in (steps, factors) for shift in (0, 8) for part in parts]
    return b"".join(part.tobytes() for part in (shares, *decimals, *planes))


def _dropped(results: Results) -> str:
    count = results.run["n_features_read"] - len(results.features)
    return f" Preprocessing left out {counted(count, 'other feature')}, which set_aside.tsv lists." * (count > 0)


def _coverage(covered: int, p: int, kept: int, q: int, keys: str) -> str:
    which = (
        f"all {counted(p, 'analysed feature')}"
        if covered == p
        else f"only the {covered:,} of {p:,} analysed features that the factors explain best"
    )
    shown = "" if kept == q else f", and shows the {f'{kept} ' * (kept > 1)}strongest of each one's {q} loadings"
    reason = "" if (covered, kept) == (p, q) else "To keep this file small, "
    sentence = f"{reason}{'the' if reason else 'The'} search covers {which}, by {keys}{shown}."
    return sentence + " Values are rounded; loadings.tsv has them all in full." * (q > 0)
