"""What sets a GPU's arrays apart from NumPy's, played by libraries that run on the processor."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import array_api_strict
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import planted, with_gaps

import loadstone as ls
from loadstone.numerics import devices

X, BATCH = planted(200, 500, 3).X, np.arange(200) % 2 * 1.0


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def downloads(torch, monkeypatch):
    """Make all tensors refuse implicit conversion, as CUDA's do, and count the times that the host waits for one."""
    count = Counter()

    def refuse(*_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def counting(name, method):
        return lambda *arguments: (count.update([name]), method(*arguments))[1]

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    for name in ("cpu", "item", "__float__", "__int__", "__bool__"):
        monkeypatch.setattr(torch.Tensor, name, counting(name, getattr(torch.Tensor, name)))
    return count


@pytest.mark.usefixtures("downloads")
def test_no_function_converts_a_tensor_implicitly(torch):
    data, batch = torch.asarray(X), torch.asarray(BATCH)
    expected, fit = ls.FactorAnalysis(3).fit(X, covariates=BATCH), ls.FactorAnalysis(3).fit(data, covariates=batch)
    scores = expected.transform(X, BATCH)
    lasso = {"penalty": "lasso", "strength": 0.1}

    assert_allclose(fit.transform(data, {"0": batch}).numpy(), scores, atol=1e-3)
    assert_allclose(fit.model_.scores(data), fit.model_.scores(X))
    assert_allclose(fit.model_.log_likelihood(data), fit.model_.log_likelihood(X))
    assert_allclose(fit.inverse_transform(torch.asarray(scores)), fit.inverse_transform(scores))
    assert_allclose(
        ls.penalized_loadings(data, torch.asarray(scores), **lasso),
        ls.penalized_loadings(X, scores, **lasso),
        atol=1e-9,
    )
    assert ls.stability(fit, data, 1, covariates=batch, groups=torch.arange(200) // 2).replication.min() > 0.9
    frame = fit.set_output(transform="pandas").transform(data, batch)
    assert_allclose(frame, scores, atol=1e-3)
    assert isinstance(frame, pd.DataFrame)


def test_float32_products_of_few_digits_are_not_used(torch, monkeypatch):
    def rounded(a):  # to TF32's 10 bits
        return (a.contiguous().view(torch.int32) & -(2**13)).view(torch.float32) if a.dtype == torch.float32 else a

    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: torch.matmul(rounded(a), rounded(b)))
    fit = ls.FactorAnalysis(3).fit(torch.asarray(X.astype(np.float32)))
    assert fit.log_likelihood_ == pytest.approx(ls.FactorAnalysis(3, tol=1e-6).fit(X).log_likelihood_, abs=0.02)


def test_a_device_that_runs_out_of_memory_gives_a_message(torch, monkeypatch):
    def exhausted(*_):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(torch.Tensor, "__matmul__", exhausted)
    with pytest.raises(ls.InputError, match=r"GPU ran out of memory.*2\.00 GiB"):
        ls.analyze(torch.asarray(X))


def test_every_thread_computes_on_the_datas_device(monkeypatch):
    """CuPy computes on the thread's current device, which a `with` block sets."""
    data = array_api_strict.asarray(with_gaps(X, 0.05), device=array_api_strict.Device("device1"))
    complete, Array, entered, threads = array_api_strict.asarray(X, device=data.device), type(data), Counter(), set()

    def checked(method):
        def call(*arguments):
            assert entered[threading.get_ident()]
            threads.add(threading.get_ident())
            return method(*arguments)

        return call

    for name in ("__matmul__", "__mul__", "__sub__", "__setitem__"):
        monkeypatch.setattr(Array, name, checked(getattr(Array, name)))
    monkeypatch.setattr(Array, "get", lambda array: array._array.copy(), raising=False)
    Device = type(data.device)
    monkeypatch.setattr(Device, "__enter__", lambda _: entered.update([threading.get_ident()]), raising=False)
    monkeypatch.setattr(Device, "__exit__", lambda *_: entered.subtract([threading.get_ident()]), raising=False)
    monkeypatch.setattr(devices.array_api_compat, "is_cupy_array", lambda array: isinstance(array, Array))
    monkeypatch.setattr("loadstone.numerics.threads._allowed_threads", lambda: 2)

    assert ls.analyze(data, n_factors=3, n_splits=0).n_factors == 3
    fit = ls.FactorAnalysis(3)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fit.fit, complete).result()
    assert ls.stability(fit, complete, 2).replication.min() > 0.9
    assert len(threads) > 1


def test_a_step_of_the_fit_seldom_waits_for_the_device(torch, downloads):
    data, waits = torch.asarray(planted(1100, 1200, 3).X), []
    for steps in (6, 12):
        downloads.clear()
        with pytest.warns(ls.ConvergenceWarning):
            ls.FactorAnalysis(8, rotation=None, max_iter=steps).fit(data)
        waits.append(downloads.total())
    assert (waits[1] - waits[0]) / 6 <= 10
