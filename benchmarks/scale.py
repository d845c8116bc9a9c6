"""Sparse data against scanpy, files larger than memory, Dask, and a GPU if there is one."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from scipy import sparse

import loadstone as ls
from benchmarks.data import Studies
from benchmarks.harness import Table, duration, peak_bytes, timed
from loadstone import progress

CAP_BYTES = 1_000_000_000  # on all the private memory of the process, libraries included


def run(studies: Studies) -> None:
    sparse_data()
    files()
    cluster()
    gpu()


def counts(n: int, p: int, density: float, q: int = 20) -> sparse.csr_matrix:
    """Return log1p of counts with `q` planted factors, as float32 CSR."""
    rng = np.random.default_rng(0)
    loadings = (rng.normal(size=(q, p)) * (rng.random((q, p)) < 0.1) * np.linspace(0.6, 0.3, q)[:, None]).astype("f4")
    levels = rng.normal(size=p).astype("f4")
    blocks, offset = [], None
    for start in range(0, n, 1000):
        rates = np.exp(rng.standard_normal((min(1000, n - start), q), "f4") @ loadings + levels)
        if offset is None:  # the depth that gives this density
            depths = np.geomspace(1e-3, 1, 200)
            offset = np.float32(np.interp(density, [1 - np.exp(-d * rates[:50]).mean() for d in depths], depths))
        # A Poisson count is its first event, if that comes in time, plus those in the time that is left.
        left = sparse.csr_matrix(np.maximum(rates * offset - rng.standard_exponential(rates.shape, "f4"), 0))
        left.data = np.log1p(1 + rng.poisson(left.data), dtype="f4")
        blocks.append(left)
    return sparse.vstack(blocks, format="csr")


def sparse_data() -> None:
    import scanpy

    columns = "Shape", "Stored", "q", "Loadstone", "Extra memory", "scanpy.pp.pca", "Share of its time"
    table = Table("Sparse data, unrotated. Memory over the matrix's own", *columns)
    for n, p, density in ((30_000, 8_000, 0.06), (200_000, 20_000, 0.05)):
        X = counts(n, p, density)
        fit = partial(ls.FactorAnalysis(20, rotation=None).fit, X)
        ours, theirs = timed(fit)[0], timed(partial(scanpy.pp.pca, X, n_comps=20))[0]
        extra = peak_bytes(fit) / (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes)
        table.row(
            f"{n:,} x {p:,}",
            f"{X.nnz / n / p:.1%}",
            20,
            duration(ours),
            f"{extra:.2f}",
            duration(theirs),
            f"{ours / theirs:.2f}",
        )


def block(rows: int, loadings: np.ndarray, seed: int) -> np.ndarray:
    """Return `rows` float32 samples of a model with these (q, p) loadings and unit noise."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, len(loadings)), "f4") @ loadings + rng.standard_normal(
        (rows, loadings.shape[1]), "f4"
    )


def sparse_loadings(q: int, p: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return (rng.normal(size=(q, p)) * (rng.random((q, p)) < 0.2) * np.linspace(1, 0.5, q)[:, None]).astype("f4")


def write_npy(path: Path, n: int, p: int) -> None:
    loadings, step = sparse_loadings(10, p), max(1, 10_000_000 // p)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (n, p)})
        for start in range(0, n, step):
            block(min(step, n - start), loadings, start + 1).tofile(file)


def files() -> None:
    columns = "Shape", "File", "Time", "Peak resident", "Passes over the file", "Factors found"
    table = Table(
        f"The whole default `loadstone fit` of 10 planted factors, capped at {CAP_BYTES / 1e9:.0f} GB", *columns
    )
    for n, p in ((2_000, 500_000), (1_000_000, 1_000)):
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder) / "data.npy", Path(folder) / "out"
            write_npy(path, n, p)
            command = [sys.executable, "-m", "loadstone", "fit", path, "--samples-in", "rows", "--out", out]
            cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
            start = time.perf_counter()
            child = subprocess.Popen(command, preexec_fn=cap, stdout=subprocess.DEVNULL)
            process, resident = psutil.Process(child.pid), 0
            # Its counters last until it is reaped. The kernel's own peak would include this process, before the exec.
            while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
                resident = max(resident, process.memory_info().rss)
                time.sleep(0.02)
            seconds, read, status = time.perf_counter() - start, process.io_counters().read_chars, child.wait()
            found = "failed" if status else len((out / "factors.tsv").read_text().splitlines()) - 1
            size = path.stat().st_size
            table.row(
                f"{n:,} x {p:,}",
                f"{size / 1e9:.1f} GB",
                duration(seconds),
                f"{resident / 1e9:.2f} GB",
                f"{read / size:.0f}",
                found,
            )


def cluster() -> None:
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    columns = "Shape", "One worker", "Two workers", "Ratio", "Steps", "Moved in each", "Moved in all", "Data"
    table = Table("Dask, q = 20, with one thread in each worker process", *columns)
    for n, p in ((100_000, 10_000), (400_000, 2_000)):
        loadings, rows = dask.delayed(sparse_loadings)(20, p), n // 40
        X = da.concatenate(
            [da.from_delayed(dask.delayed(block)(rows, loadings, k + 1), (rows, p), "f4") for k in range(40)]
        )
        seconds = {}
        for workers in (1, 2):
            options = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": 0, "dashboard_address": None}
            # Workers load BLAS as they start, so they must inherit this.
            single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
            with patch.dict(os.environ, single), LocalCluster(host="127.0.0.1", **options) as local, Client(local):
                wait(data := X.persist())
                ls.FactorAnalysis(2).fit(data[:, :50])  # so that the workers' imports are not timed
                sent = [_loopback_bytes()]
                with progress.reported_to(partial(_each_step, sent)):
                    seconds[workers], fit = timed(partial(ls.FactorAnalysis(20, rotation=None).fit, data), most=1)
                moved = np.median(np.diff(sent[1:])), _loopback_bytes() - sent[0], X.nbytes
        times = duration(seconds[1]), duration(seconds[2]), f"{seconds[1] / seconds[2]:.2f}"
        table.row(f"{n:,} x {p:,}", *times, fit.n_iter_, *(f"{each / 1e6:,.0f} MB" for each in moved))


def _loopback_bytes() -> int:
    return int(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)


def _each_step(sent: list[int], *_: object) -> nullcontext[Callable[[], None]]:
    return nullcontext(lambda: sent.append(_loopback_bytes()))


def gpu() -> None:
    if find_spec("cupy") is None:
        print("\nCuPy is not installed, so the GPU case is skipped.")
        return
    import cupy
    from sklearn.decomposition import FactorAnalysis as Peer

    X = block(2_000, sparse_loadings(20, 450_000), 1)
    ours = timed(partial(ls.FactorAnalysis(20, rotation=None).fit, cupy.asarray(X)))[0]
    theirs = timed(partial(Peer(20).fit, X))[0]
    table = Table("2,000 x 450,000 in float32 on a GPU, q = 20", "Loadstone", "scikit-learn", "Ratio")
    table.row(duration(ours), duration(theirs), f"{theirs / ours:.0f}x")
