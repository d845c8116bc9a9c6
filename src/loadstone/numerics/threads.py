"""Independent jobs, on as many threads as BLAS is allowed."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from threading import RLock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# BLAS's thread count belongs to the whole process, so only one thread at a time may lower and restore it.
_holder = RLock()
_lent: list[int] = []  # the count that the holder took from BLAS, once for each level of nesting


def in_threads(jobs: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
    """Yield the jobs' results in order. BLAS's threads go to whole jobs, with few in flight to bound memory."""
    with one_blas_thread() as workers:
        if workers == 1:
            yield from (job() for job in jobs)
            return
        pending: deque[Future[T]] = deque()
        pool = ThreadPoolExecutor(workers)
        try:
            for job in jobs:
                pending.append(pool.submit(copy_context().run, job))  # the context holds NumPy's error state
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)  # the caller may have seen enough


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that it had; or 1 if another thread already holds it.

    OpenBLAS's idle threads spin for a tenth of a second after each call. So work that alternates between BLAS
    and `in_threads` must hold this throughout, or its threads find no free core.
    """
    if not _holder.acquire(blocking=False):
        yield 1
        return
    _lent.append(_lent[-1] if _lent else _allowed_threads())
    try:
        with _blas().limit(limits=1):
            yield _lent[-1]
    finally:
        _lent.pop()
        _holder.release()


def _allowed_threads() -> int:
    """Return BLAS's thread count. Apple's Accelerate cannot be asked, so there it is what the environment says."""
    if counts := [library.num_threads for library in _blas().lib_controllers]:
        return int(min(counts))
    stated = os.environ.get("VECLIB_MAXIMUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    return max(int(stated), 1) if stated.isdecimal() else os.cpu_count() or 1


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
