"""Strips that live on Dask workers. Only operands and thin results travel."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np

from loadstone.matrix.blocks import Block
from loadstone.matrix.stores import Arguments, combine
from loadstone.numerics.devices import Array

_FAN_IN = 8  # results merged by one task


@dataclass(frozen=True, slots=True, eq=False)
class DaskStore:
    """Delayed blocks. Each keeps its recipe, so the scheduler rebuilds those that a lost worker held."""

    blocks: Sequence[Any]

    def select(self, positions: Sequence[int]) -> "DaskStore":
        return DaskStore([self.blocks[k] for k in positions])

    def derive(self, function: Callable[..., Block], arguments: Arguments) -> "DaskStore":
        return DaskStore(self._tasks(function, arguments))

    def gather(self, function: Callable[..., list[Array]], arguments: Arguments, joined: list[bool]) -> list[Array]:
        results = self._tasks(function, arguments)
        merge = dask.delayed(combine, pure=False)
        # Merge on the workers until few results are left, so that the client's traffic does not grow with them.
        while len(results) > _FAN_IN:
            results = [merge(results[k : k + _FAN_IN], joined) for k in range(0, len(results), _FAN_IN)]
        with _operands_in_the_graph():
            return combine(dask.compute(*results), joined)

    def cached(self) -> "DaskStore":
        with _operands_in_the_graph():
            return DaskStore(dask.persist(*self.blocks))

    def _tasks(self, function: Callable[..., Any], arguments: Arguments) -> list[Any]:
        # An operand that all strips share is one node of the graph, so each worker receives it once.
        nodes: dict[int, Any] = {}

        def node(value: Any) -> Any:
            if isinstance(value, np.ndarray) and id(value) not in nodes:
                nodes[id(value)] = dask.delayed(value, pure=False, traverse=False)
            return nodes.get(id(value), value)

        task = dask.delayed(function, pure=False)
        return [task(block, *map(node, args)) for block, args in zip(self.blocks, arguments, strict=True)]


@contextmanager
def _operands_in_the_graph() -> Iterator[None]:
    """Dask advises scattering large operands. But scattered data die with their worker, and a graph's do not."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
