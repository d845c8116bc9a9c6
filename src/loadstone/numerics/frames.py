"""Tables of other libraries."""

from collections.abc import Mapping
from typing import Any


def as_pandas(table: Any) -> Any:
    """Return a frame or a series of polars or Arrow as pandas' own, names and all, and anything else as it is."""
    if type(table).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return table
    return (table.collect() if hasattr(table, "collect") else table).to_pandas()


def are_views(data: Any) -> bool:
    """Tell whether `data` are tables by name. One of SciPy's sparse formats is a dict too."""
    return isinstance(data, Mapping) and not hasattr(data, "shape")
