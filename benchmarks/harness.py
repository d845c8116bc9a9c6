"""Timing, memory and tables, for every suite."""

import time
import tracemalloc
from collections.abc import Callable, Iterable
from statistics import geometric_mean, median
from typing import Any

# BLAS's threads spin for a moment after a call, and NumPy and SciPy each have their own.
_SETTLE_SECONDS = 0.2


def timed(work: Callable[[], Any], *, seconds: float = 2.0, most: int = 9) -> tuple[float, Any]:
    """Return the median time of `work` and its result. It runs until `seconds` are spent, or `most` times."""
    time.sleep(_SETTLE_SECONDS)
    times: list[float] = []
    while not times or (sum(times) < seconds and len(times) < most):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return median(times), result


def peak_bytes(work: Callable[[], Any]) -> int:
    """Return the most memory that `work` holds at once, beyond what was held before. It runs untimed."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(seconds: float) -> str:
    """Return a time with three digits or so."""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def summary(name: str, ratios: Iterable[float]) -> None:
    """Print the geometric mean and the least of some speed ratios."""
    values = list(ratios)
    print(f"\n{name}: geometric mean {geometric_mean(values):.1f}x, least {min(values):.1f}x")


class Table:
    """A Markdown table whose rows are printed as they come."""

    def __init__(self, title: str, *columns: str) -> None:
        print(f"\n## {title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
