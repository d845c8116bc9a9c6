"""The way in: any matrix, with its sheets, and gene sets."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from loadstone import notes
from loadstone.errors import InputError, counted, examples, require_choice
from loadstone.memory import require_memory
from loadstone.numerics.frames import are_views, as_pandas
from loadstone.reading import array_formats, cell_ranger
from loadstone.reading.cells import WORKBOOKS, read_grids
from loadstone.reading.columns import FrameColumns, TextColumns
from loadstone.reading.direction import DIRECTIONS, Hints
from loadstone.reading.files import explained, read_text
from loadstone.reading.headers import sheet_table
from loadstone.reading.lost_chunks import require_all_chunks
from loadstone.reading.modalities import Modality, modalities
from loadstone.reading.preambles import matrix_table
from loadstone.reading.profiles import Profiles, repeated_ids, require_no_layer
from loadstone.reading.sheet_keys import Sheet
from loadstone.reading.sheets import join
from loadstone.reading.tables import table_profiles

SheetSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_PARQUET = (".parquet", ".pq")
_HDF5 = (".h5ad", ".h5", ".hdf5")
_ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")


def read(
    path: Any,
    *,
    samples: SheetSource | None = None,
    features: SheetSource | None = None,
    samples_in: str | None = None,
    layer: str | None = None,
    known_features: Iterable[str] | None = None,
    sample_id_column: str | None = None,
    feature_id_column: str | None = None,
) -> Profiles:
    """Read a matrix of measurements with its ids and annotations.

    Parameters
    ----------
    path : path, DataFrame, AnnData, array or Profiles
        Delimited text (which may be compressed), xlsx, Parquet, npy, h5ad, a Zarr store, or Cell Ranger's folder
        or HDF5 file. What is already in memory is not changed.
    samples, features : path or DataFrame, optional
        Sheets of annotations. They are joined by id.
    samples_in : {"rows", "columns"}, optional
        By default the format and the ids decide, and a table that gives no clue is refused.
    layer : str, optional
        The matrix to take from a source that has several: an AnnData's layer or ``"raw"``, a workbook's worksheet,
        Cell Ranger's type of feature, or a table's measure, such as ``"iBAQ"``.
    known_features : iterable of str, optional
        Ids that the features are expected to have. They are a clue to the way round, and are never set aside.
    sample_id_column, feature_id_column : str, optional
        The heading of the ids in each sheet. By default it is the column that matches them.

    Returns
    -------
    Profiles
        With (n, p) values, and notes on every decision that was made.
    """
    if are_views(path) or modalities(path):
        raise InputError("A dict or MuData is not a matrix of numbers. Give views to analyze, or read each by itself.")
    headings = {"sample": sample_id_column, "feature": feature_id_column}
    with notes.collected() as about_sheets:
        sheets = {"sample": sheets_of(samples, "sample"), "feature": sheets_of(features, "feature")}
    hints = hints_of(samples_in, sheets, [] if known_features is None else list(map(str, known_features)))
    with notes.collected(pass_on=True) as told:
        profiles = matrix_profiles(path, hints, layer)
        for note in about_sheets:
            notes.tell(note)
        for noun in (noun for noun in sheets if sheets[noun] or headings[noun]):
            field = f"{noun}_annotations"
            joined: Any = {field: join(getattr(profiles, field), sheets[noun], noun, headings[noun])}
            profiles = replace(profiles, **joined)
    texts = (*profiles.notes, *(note.text for note in told if note.kind != notes.SET_ASIDE))
    left_out = (*profiles.set_aside, *(note for note in told if note.kind == notes.SET_ASIDE))
    return replace(profiles, notes=texts, set_aside=left_out) if told else profiles


def read_gene_sets(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read a GMT file, which may be compressed: on each line a name, a description and the genes, between tabs."""
    sets: dict[str, list[str]] = {}
    lines = read_text(Path(path).expanduser()).split("\n")
    for number, line in enumerate(lines, 1):
        cells = [cell.strip().strip('"') for cell in line.split("\t")]
        if not any(cells) or (line.startswith(("#", "```")) and not any(cells[2:])):
            continue
        if len(cells) < 2 or not cells[0]:
            raise InputError(
                f"Line {number:,} of {path} ({line[:40]!r}) is not a gene set. A GMT line holds a name, "
                "a description and then the genes, separated by tabs."
            )
        genes = list(dict.fromkeys(filter(None, cells[2:])))
        if genes and set(sets.setdefault(cells[0], genes)) != set(genes):
            raise InputError(f"Line {number:,} of {path} gives other genes for the set {cells[0]!r}. Rename one.")
    if not sets:
        raise InputError(f"{path} holds no gene sets. A GMT line holds a name, a description and then the genes.")
    return sets


def hints_of(samples_in: str | None, sheets: dict[str, list[Sheet]], known: list[str]) -> Hints:
    """Gather the clues to which way round a table is."""
    require_choice("samples_in", samples_in, (None, "rows", "columns"))
    samples, features = ([cells for sheet in sheets[noun] for cells in sheet.texts] for noun in ("sample", "feature"))
    return Hints(samples_in, samples, [*features, known], known, [sheet.table.names[1:] for sheet in sheets["sample"]])


def matrix_profiles(data: Any, hints: Hints, layer: str | None) -> Profiles:
    """Read the matrix. Then tell its size, which way round it was, and all else that was decided on the way."""
    if isinstance(data, Profiles):
        require_no_layer(layer, "the profiles")
        if hints.samples_in == "columns":
            raise InputError("Profiles have their samples in rows. Give samples_in when you read the file.")
        return data
    source = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    with notes.collected() as decisions:
        if isinstance(data, Modality):
            profiles = array_formats.read_hdf5(source := data.path, hints, layer, f"mod/{data.name}")
        else:
            profiles = _from_file(source, hints, layer) if source else _from_memory(data, hints, layer)
    (n, p), origin = profiles.values.shape, f" from {source.name}" if source else ""
    notes.remark("reading", f"Read {counted(n, 'sample')} × {counted(p, 'feature')}{origin}.")
    for note in sorted(decisions, key=lambda note: note.kind not in DIRECTIONS.values()):
        notes.tell(replace(note, kind="reading") if note.kind in DIRECTIONS.values() else note)
    if len(repeated := repeated_ids(profiles.feature_ids)):
        notes.remark("reading", f"Kept every feature of the repeated ids {examples(repeated)}.")
    in_columns = any(note.kind == DIRECTIONS["columns"] for note in decisions)
    return replace(profiles, source=source, samples_in="columns" if in_columns else "rows")


def _from_memory(data: Any, hints: Hints, layer: str | None) -> Profiles:
    if not isinstance(data, pd.DataFrame) and hasattr(data, "obs") and hasattr(data, "layers"):
        return array_formats.anndata_profiles(data, hints.samples_in, layer)
    if isinstance(data := as_pandas(data), pd.DataFrame):
        return table_profiles(FrameColumns(data, "the DataFrame"), hints, layer, "as is the rule for a DataFrame")
    require_no_layer(layer, f"the {type(data).__name__}")
    require_all_chunks(data)
    return array_formats.array_profiles(data, hints.samples_in)


def _from_file(path: Path, hints: Hints, layer: str | None) -> Profiles:
    suffix = path.suffix.lower()
    with explained(path, "a file"):
        is_zarr = path.is_dir() and any((path / marker).exists() for marker in _ZARR_MARKERS)
    if is_zarr:
        return array_formats.read_zarr(path, hints.samples_in, layer)
    if suffix in _HDF5:
        return array_formats.read_hdf5(path, hints, layer)
    if (path.is_dir() and suffix not in _PARQUET) or path.name.lower().endswith(cell_ranger.SUFFIXES):
        return cell_ranger.read_folder(path, hints, layer)
    if suffix == ".npy":
        require_no_layer(layer, str(path))
        return array_formats.read_npy(path, hints.samples_in)
    if suffix in WORKBOOKS:
        return table_profiles(_largest_table(path, layer), hints)
    return table_profiles(_parquet(path) if suffix in _PARQUET else _largest_table(path, None), hints, layer)


def _largest_table(path: Path, worksheet: str | None) -> TextColumns:
    grid, *others = read_grids(path, worksheet)
    table = matrix_table(grid)
    if others:
        left = examples([other.name.removesuffix(f" of {path.name}") for other in others])
        say = notes.warn if 2 * len(others[0]) > len(grid) else notes.remark
        say("reading", f"Took the largest, {grid.name}, and left {left}; --layer chooses another.")
    return table


def _parquet(path: Path) -> FrameColumns:
    from pyarrow import parquet

    with explained(path, "a Parquet file"):
        if path.is_file():
            stored = parquet.read_metadata(path)
            # The numbers are held by Arrow, by pandas and as one matrix.
            size = 3 * 8 * stored.num_rows * stored.num_columns
            require_memory(size, f"Reading {path}", "Save it as .h5ad, .zarr or .npy, which are read in blocks.")
        frame = pd.read_parquet(path)
    return FrameColumns(frame, path.name)


def sheets_of(source: SheetSource | None, noun: str) -> list[Sheet]:
    """Return the tables of a sample or feature sheet, which may be a workbook."""
    if source is None:
        return []
    if isinstance(source := as_pandas(source), pd.DataFrame | pd.Series):
        return [Sheet(FrameColumns(pd.DataFrame(source), f"the {noun} sheet"))]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The {noun} sheet must be a path or a DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.suffix.lower() in _PARQUET:
        return [Sheet(_parquet(path))]
    grids, sheets = read_grids(path), []
    with notes.collected():  # a sheet's titles and comments are not worth a note
        for grid in grids:
            with suppress(InputError):  # a worksheet of notes is no table
                sheets.append(Sheet(sheet_table(grid)))
        return sheets or [Sheet(sheet_table(grids[0]))]
