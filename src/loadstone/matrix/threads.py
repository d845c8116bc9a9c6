"""Independent jobs, on as many threads as BLAS is allowed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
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
    with one_blas_thread() as workers:
        if workers == 1:
            yield from (job() for job in jobs)
            return
        pending: deque[Future[T]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            for job in jobs:
                pending.append(pool.submit(copy_context().run, job))  # the context holds NumPy's error state
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that it had; or 1 if someone else already holds it."""
    threads = min((library.num_threads for library in _blas().lib_controllers), default=1)
    if threads == 1 or not _lowering.acquire(blocking=False):
        yield 1
        return
    try:
        with _blas().limit(limits=1):
            yield threads
    finally:
        _lowering.release()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
