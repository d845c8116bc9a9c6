"""Which way round a table is."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from loadstone import notes
from loadstone.errors import InputError, examples
from loadstone.reading import vocabulary
from loadstone.reading.cells import evenly_spaced
from loadstone.reading.layouts import Layout
from loadstone.reading.respelling import respelled

_MANY_ROWS, _FEW_COLUMNS = 5000, 500
_KNOWN_SHARE = 0.2  # of an axis; less could be ages or doses that happen to equal numeric ids
_SYMBOL_SHARE = 0.02  # our symbols are about a tenth of a genome's
_NUMBERED = re.compile(r"(.+?)[ _.-]?\d+")
_G, _S = re.compile("g", re.IGNORECASE), re.compile("s", re.IGNORECASE)
_MANY_GENES = 100


DIRECTIONS = {"rows": "samples in rows", "columns": "samples in columns"}  # the kinds of note that tell which


@dataclass(frozen=True, slots=True)
class Hints:
    """What the caller knows: the answer itself, or lists that may hold sample ids or feature ids."""

    samples_in: str | None = None
    samples: Sequence[Collection[str]] = ()
    features: Sequence[Collection[str]] = ()
    needed: Collection[str] = ()  # features that a model has, which are never set aside
    headers: Sequence[Collection[str]] = ()  # of the sample sheets, which may have their samples in columns
    others: Sequence[Collection[str]] = ()  # the sample ids of other views
    every_type: bool = False  # whether Cell Ranger's matrix is wanted whole, with all its types of feature


def orient(
    hints: Hints, rows: Sequence[str], columns: Sequence[str], corner: str, layout: Layout, convention: str | None
) -> str:
    """Return where the samples are, ``"rows"`` or ``"columns"``, and tell why.

    An axis without names is an empty sequence.
    `convention` is the reason to take the samples from the rows if no name says otherwise.
    """
    if convention and not rows:  # numbered columns could match a sheet's numbers by chance
        hints = Hints(hints.samples_in)
    if convention and are_features(columns):  # rows may be perturbed genes, under the heading "gene"
        corner = ""
    for in_rows, in_columns, reason in _evidence(hints, rows, columns, corner, layout):
        if in_rows != in_columns:
            surprising = bool(convention and in_columns and not hints.samples_in and not layout.name)
            return taken_from("rows" if in_rows else "columns", reason, surprising)
    if convention:
        return taken_from("rows", convention)
    if len(rows) > _MANY_ROWS and len(columns) < _FEW_COLUMNS:
        return taken_from("columns", f"since there are {len(rows):,} named rows and under {_FEW_COLUMNS} columns")
    raise InputError(
        f"Nothing shows whether the samples are the rows ({examples(rows, 3) or 'unnamed'}) or the columns "
        f"({examples(columns, 3) or 'unnamed'}). Add --samples-in rows or --samples-in columns "
        "(samples_in= in Python)."
    )


def taken_from(samples_in: str, reason: str, surprising: bool = False) -> str:
    """Tell where the samples are, and return that."""
    say, advice = (notes.warn, " If they are in rows, pass samples_in='rows'.") if surprising else (notes.remark, "")
    say(DIRECTIONS[samples_in], f"Samples are in {samples_in}, {reason}.{advice}")
    return samples_in


def _evidence(
    hints: Hints, rows: Sequence[str], columns: Sequence[str], corner: str, layout: Layout
) -> Iterator[tuple[bool, bool, str]]:
    """Yield, strongest first, whether a clue puts the samples in rows, whether in columns, and the clue."""
    yield hints.samples_in == "rows", hints.samples_in == "columns", "as asked"
    fixed = layout.name and layout.samples_in
    yield fixed == "rows", fixed == "columns", f"as in every table of this layout ({layout.name})"
    in_rows, in_columns = _favoured(*(_share_listed(ids, hints.samples, whole=True) for ids in (rows, columns)))
    yield in_rows, in_columns, "since the sample sheet lists their ids"
    in_columns, in_rows = _favoured(*(_share_listed(ids, hints.features, whole=False) for ids in (rows, columns)))
    yield in_rows, in_columns, "since the other ids are those of the known features"
    genes_in_rows, genes_in_columns = are_features(rows), are_features(columns)
    yield genes_in_columns, genes_in_rows, "since the other ids name genes, proteins or probes"
    others = [[name for name in ids if not name.isdecimal()] for ids in hints.others]  # numbers agree by chance
    in_rows, in_columns = _favoured(*(_share_listed(ids, others, whole=False) for ids in (rows, columns)))
    yield in_rows, in_columns, "since another view has the same ids"
    in_rows, in_columns = (_mostly(vocabulary.SAMPLE_IDS, evenly_spaced(ids, 1000)) for ids in (rows, columns))
    yield in_rows, in_columns, "since their ids are accessions, barcodes or file names"
    stems = _stems(rows), _stems(columns)
    yield _stems_fit(*stems), _stems_fit(*stems[::-1]), "going by the words in the numbered ids"
    corner = corner.lstrip("# ")
    named = bool(vocabulary.SAMPLE_CORNER.fullmatch(corner)), bool(vocabulary.FEATURE_CORNER.fullmatch(corner))
    yield *named, f"since the column of ids is headed {corner!r}"
    in_rows, in_columns = _favoured(*(_share_listed(ids, hints.headers, whole=True) for ids in (rows, columns)))
    yield in_rows, in_columns, "since the sample sheet's header lists their ids"
    in_rows, in_columns = _favoured(*(_share_respelled(ids, hints.samples) for ids in (rows, columns)))
    yield in_rows, in_columns, "since the sample sheet lists their ids in another spelling"


def _stems(ids: Sequence[str]) -> list[str]:
    return [match[1] if (match := _NUMBERED.fullmatch(name)) else "" for name in evenly_spaced(ids, 1000)]


def _stems_fit(samples: list[str], features: list[str]) -> bool:
    """Whether either list of stems suits its role. G1 may be a group and S1 an item, so a letter needs support."""
    lettered = _mostly(_G, features) and (_mostly(_S, samples) or len(features) >= max(_MANY_GENES, len(samples)))
    return lettered or _mostly(vocabulary.SAMPLE_STEMS, samples) or _mostly(vocabulary.FEATURE_STEMS, features)


def _mostly(pattern: re.Pattern[str], names: Sequence[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(name)) for name in names) > len(names)


def _share_listed(ids: Sequence[str], lists: Sequence[Collection[str]], whole: bool) -> float:
    """Return the best list's overlap with `ids`, as a share of all `ids` or of the shorter of the two."""
    present = set(ids) if any(lists) else set()
    shorter = (len(ids) if whole else min(len(ids), len(listed)) for listed in lists)
    return max((len(present.intersection(x)) / max(n, 1) for x, n in zip(lists, shorter, strict=True)), default=0)


def _share_respelled(ids: Sequence[str], lists: Sequence[Collection[str]]) -> float:
    named = (set(x) for x in lists if len(x) >= _KNOWN_SHARE * len(ids) > 0 and not any(map(str.isdecimal, x)))
    return max((len(respelled(ids, cells, trim=True)) / len(ids) for cells in named), default=0)


def _favoured(a: float, b: float) -> tuple[bool, bool]:
    return a >= _KNOWN_SHARE and a > 2 * b, b >= _KNOWN_SHARE and b > 2 * a


def are_features(ids: Sequence[str]) -> bool:
    """Whether ids are recognisably those of genes, proteins or probes."""
    sample = evenly_spaced(ids, 1000)
    symbols = sum(bool(vocabulary.GENE_SYMBOLS.fullmatch(name.partition("|")[0])) for name in sample)
    return _mostly(vocabulary.FEATURE_IDS, sample) or symbols >= max(2, _SYMBOL_SHARE * len(sample))
