"""The container of model.npz: a version, a JSON header, arrays and tables. Nothing in it is pickled."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loadstone.errors import InputError
from loadstone.reading.files import explained

FORMAT_VERSION = 2
_TABLE = ".arrow"


def write_model(path: Path, header: Mapping[str, Any], entries: Mapping[str, np.ndarray | pd.DataFrame]) -> None:
    """Write arrays as they are, and each table as the bytes of an Arrow stream, which keeps its columns' types."""
    fixed = {"format_version": np.array(FORMAT_VERSION), "header": _as_array(json.dumps(header).encode())}
    # Not numpy.savez, which would need every table and every list of ids converted at once.
    with zipfile.ZipFile(path, "w") as archive:
        for name, entry in {**fixed, **entries}.items():
            is_table = isinstance(entry, pd.DataFrame)
            with archive.open(f"{name}{_TABLE * is_table}.npy", "w", force_zip64=True) as file:
                array = _as_stream(entry) if is_table else entry.astype(str) if entry.dtype == object else entry
                np.lib.format.write_array(file, array, allow_pickle=False)
                del array


@contextmanager
def opened_model(path: Path, prefixes: tuple[str, ...] = ("",)) -> Iterator[tuple[int, dict[str, Any], dict[str, Any]]]:
    """Give the version, the header and the entries whose names have one of the `prefixes`.

    Any failure to make sense of them is reported as damage to the file.
    """
    with explained(path, "a model file of Loadstone"), path.open("rb") as file:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if (version := int(archive["format_version"])) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, from a newer Loadstone. This one reads up to version "
                    f"{FORMAT_VERSION}. Upgrade Loadstone to use the model."
                )
            # NumPy stops reading where an array ends, which may be before the zip's checksum is compared.
            if broken := zipfile.ZipFile(file).testzip():
                raise ValueError(f"{broken} fails its checksum")
            header, wanted = archive["header"], [name for name in archive if name.startswith(prefixes)]
            entries = {name.removesuffix(_TABLE): _as_entry(name, archive[name]) for name in wanted}
        yield version, json.loads(header.tobytes()), entries


def _as_entry(name: str, stored: np.ndarray) -> Any:
    return _as_table(stored) if name.endswith(_TABLE) else stored.astype(object) if stored.dtype.kind == "U" else stored


def _as_array(content: Any) -> np.ndarray:
    return np.frombuffer(content, dtype=np.uint8)


def _as_stream(frame: pd.DataFrame) -> np.ndarray:
    table, sink = pa.Table.from_pandas(frame, nthreads=1), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return _as_array(sink.getvalue())


def _as_table(content: np.ndarray) -> pd.DataFrame:
    table = pa.ipc.open_stream(pa.py_buffer(content)).read_all()
    table.validate(full=True)
    frame = table.to_pandas(use_threads=False)
    for name in (column.name for column in table.schema if pa.types.is_list(column.type)):
        frame[name] = [tuple(members) for members in table[name].to_pylist()]
    return frame
