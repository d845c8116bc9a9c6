"""Independent jobs, on as many threads as BLAS is allowed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# BLAS's thread count belongs to the whole process, so only one caller at a time may lower and restore it.
_lowering = Lock()


def in_threads(jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Yield the jobs' results in order. BLAS's threads go to whole jobs, with few in flight to bound memory."""
    workers = min((library.num_threads for library in _blas().lib_controllers), default=1)
    if workers == 1 or not _lowering.acquire(blocking=False):
        yield from (job() for job in jobs)
        return
    pending: deque[Future[T]] = deque()
    try:
        with _blas().limit(limits=1), ThreadPoolExecutor(workers) as pool:
            for job in jobs:
                pending.append(pool.submit(copy_context().run, job))  # the context holds NumPy's error state
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        _lowering.release()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
