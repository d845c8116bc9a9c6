"""Progress of long work, for whoever listens. The library itself never prints."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[], None]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce work of `total` steps (None if unknown). Call the context's value after each step."""
    listener = _listener.get()
    return nullcontext(lambda: None) if listener is None else listener(description, total)


@contextmanager
def reported_to(listener: Listener | None) -> Iterator[None]:
    """Send the tasks that start inside this context to `listener`, or to nobody."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
