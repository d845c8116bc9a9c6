"""A value that is worked out when it is first wanted."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """Call it for the value. What `work` holds is let go once it has run, and is never pickled."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work

    @classmethod
    def ready(cls, value: T) -> "Deferred[T]":
        """One whose value is known."""
        return cls(lambda: value)

    def __call__(self) -> T:
        value = self._work()
        self._work = lambda: value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.ready, (self(),)
