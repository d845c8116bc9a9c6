import os

import pytest
from threadpoolctl import ThreadpoolController

from loadstone.numerics import threads


@pytest.mark.parametrize(("stated", "expected"), [({}, 6), ({"VECLIB_MAXIMUM_THREADS": "3"}, 3)])
def test_a_blas_that_cannot_be_asked_leaves_us_the_cores(monkeypatch, stated, expected):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(internal_api="accelerate"))
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    monkeypatch.setattr(os, "environ", stated)
    with threads.one_blas_thread() as workers:
        assert workers == expected
