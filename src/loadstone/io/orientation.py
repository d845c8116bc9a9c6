"""Which way round a table is."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from loadstone.errors import InputError, examples
from loadstone.io.cells import spread
from loadstone.io.layouts import FEATURE_CORNER, FEATURE_IDS, GENE_SYMBOLS, SAMPLE_CORNER, SAMPLE_IDS

_MANY_ROWS, _FEW_COLUMNS = 5000, 500
_KNOWN_SHARE = 0.2  # of an axis; less could be ages or doses that happen to equal numeric ids
_SYMBOL_SHARE = 0.02  # our symbols are about a tenth of a genome's


@dataclass(frozen=True, slots=True)
class Hints:
    """What the caller knows: the answer itself, or lists that may hold sample ids or feature ids."""

    samples_in: str | None = None
    samples: Sequence[Collection[str]] = ()
    features: Sequence[Collection[str]] = ()


def orient(
    hints: Hints, rows: Sequence[str], columns: Sequence[str], corner: str, layout: str | None
) -> tuple[str, str]:
    """Return where the samples are, ``"rows"`` or ``"columns"``, and the note that says why.

    An axis without names is an empty sequence. `layout` names the table's format if that has features in rows.
    """
    for in_rows, in_columns, reason in _evidence(hints, rows, columns, corner, layout):
        if in_rows != in_columns:
            samples_in = "rows" if in_rows else "columns"
            return samples_in, f"Samples are in {samples_in}, {reason}."
    raise InputError(
        f"Nothing shows whether the samples are the rows ({examples(rows, 3) or 'unnamed'}) or the columns "
        f"({examples(columns, 3) or 'unnamed'}). Add --samples-in rows or --samples-in columns "
        "(samples_in= in Python)."
    )


def _evidence(
    hints: Hints, rows: Sequence[str], columns: Sequence[str], corner: str, layout: str | None
) -> Iterator[tuple[bool, bool, str]]:
    """Yield, strongest first, whether a clue puts the samples in rows, whether in columns, and the clue."""
    yield hints.samples_in == "rows", hints.samples_in == "columns", "as asked"
    yield False, layout is not None, f"as in every table of this layout ({layout})"
    in_rows, in_columns = _favoured(*(_share_listed(ids, hints.samples, whole=True) for ids in (rows, columns)))
    yield in_rows, in_columns, "since the sample sheet lists their ids"
    in_columns, in_rows = _favoured(*(_share_listed(ids, hints.features, whole=False) for ids in (rows, columns)))
    yield in_rows, in_columns, "since the other ids are those of the known features"
    genes_in_rows, genes_in_columns = are_features(rows), are_features(columns)
    yield genes_in_columns, genes_in_rows, "since the other ids name genes, proteins or probes"
    yield _are_samples(rows), _are_samples(columns), "since their ids are accessions, barcodes or file names"
    corner = corner.lstrip("# ")
    named = bool(SAMPLE_CORNER.fullmatch(corner)), bool(FEATURE_CORNER.fullmatch(corner))
    yield *named, f"since the column of ids is headed {corner!r}"
    tall = len(rows) > _MANY_ROWS and len(columns) < _FEW_COLUMNS
    yield False, tall, f"since there are {len(rows):,} named rows and under {_FEW_COLUMNS} columns"


def _share_listed(ids: Sequence[str], lists: Sequence[Collection[str]], whole: bool) -> float:
    """Return the best list's overlap with `ids`, as a share of all `ids` or of the shorter of the two."""
    present = set(ids) if lists else set()
    shares = (
        len(present.intersection(listed)) / max(len(ids) if whole else min(len(ids), len(listed)), 1)
        for listed in lists
    )
    return max(shares, default=0)


def _favoured(a: float, b: float) -> tuple[bool, bool]:
    return a >= _KNOWN_SHARE and a > 2 * b, b >= _KNOWN_SHARE and b > 2 * a


def are_features(ids: Sequence[str]) -> bool:
    """Whether ids are recognisably those of genes, proteins or probes."""
    sample = spread(ids, 1000)
    symbols = sum(bool(GENE_SYMBOLS.fullmatch(name.partition("|")[0])) for name in sample)
    accessions = sum(bool(FEATURE_IDS.fullmatch(name)) for name in sample)
    return 2 * accessions > len(sample) or symbols >= max(2, _SYMBOL_SHARE * len(sample))


def _are_samples(ids: Sequence[str]) -> bool:
    sample = spread(ids, 1000)
    return 2 * sum(bool(SAMPLE_IDS.fullmatch(name)) for name in sample) > len(sample)
