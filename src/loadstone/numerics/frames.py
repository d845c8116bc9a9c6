"""Tables of other libraries."""

from typing import Any


def as_pandas(table: Any) -> Any:
    """Return a frame or a series of polars or Arrow as pandas' own, names and all, and anything else as it is."""
    if type(table).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return table
    return (table.collect() if hasattr(table, "collect") else table).to_pandas()
