"""Where the strips of a matrix are, and how a function gets run on each of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from loadstone.matrix.blocks import Block
from loadstone.numerics.devices import Array, namespace
from loadstone.numerics.threads import in_threads

Arguments = Sequence[tuple[Any, ...]]  # one tuple for each strip


class Store(Protocol):
    """A sequence of blocks that can be derived lazily, worked on, and kept."""

    def select(self, positions: Sequence[int]) -> "Store":
        """Keep these strips only."""

    def derive(self, function: Callable[..., Block], arguments: Arguments) -> "Store":
        """Replace each block with ``function(block, *its arguments)``, when it is next needed."""

    def gather(self, function: Callable[..., list[Array]], arguments: Arguments, joined: list[bool]) -> list[Array]:
        """Run `function` on every block. Join its i-th results if ``joined[i]``, or else add them up."""

    def cached(self) -> "Store":
        """Compute every block now, and keep it."""


@dataclass(frozen=True, slots=True, eq=False)
class LocalStore:
    """Strips that this process slices from an array, or reads from a file, each time they are needed."""

    loaders: Sequence[Callable[[], Block]]
    threaded: bool = False

    def select(self, positions: Sequence[int]) -> "LocalStore":
        return replace(self, loaders=[self.loaders[k] for k in positions])

    def derive(self, function: Callable[..., Block], arguments: Arguments) -> "LocalStore":
        pairs = zip(self.loaders, arguments, strict=True)
        return replace(self, loaders=[partial(_applied, function, load, args) for load, args in pairs])

    def run(self, function: Callable[..., Any], arguments: Arguments) -> Iterator[Any]:
        """Yield ``function(block, *its arguments)`` for each strip, in order."""
        pairs = zip(self.loaders, arguments, strict=True)
        jobs = [partial(_applied, function, load, args) for load, args in pairs]
        return in_threads(jobs) if self.threaded and len(jobs) > 1 else (job() for job in jobs)

    def gather(self, function: Callable[..., list[Array]], arguments: Arguments, joined: list[bool]) -> list[Array]:
        return combine(self.run(function, arguments), joined)

    def cached(self) -> "LocalStore":
        return holding(list(self.run(lambda block: block, [()] * len(self.loaders))), self.threaded)


def holding(blocks: Sequence[Block], threaded: bool = False) -> LocalStore:
    """Return a store of blocks that are ready."""
    return LocalStore([partial(lambda block: block, block) for block in blocks], threaded)


def combine(results: Iterable[list[Array]], joined: list[bool]) -> list[Array]:
    """Join or add up the strips' results. Sums run in the strips' order, so that they are reproducible."""
    pieces: list[list[Array]] = [[] for _ in joined]
    for result in results:
        for held, array, join in zip(pieces, result, joined, strict=True):
            held.append(array if join or not held else held.pop() + array)
    return [held[0] if len(held) == 1 else namespace(held[0]).concat(held) for held in pieces]


def _applied(function: Callable[..., Any], load: Callable[[], Block], arguments: tuple[Any, ...]) -> Any:
    return function(load(), *arguments)
