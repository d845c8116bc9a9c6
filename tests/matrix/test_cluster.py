from contextlib import nullcontext

import dask.array as da
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from planted import planted

import loadstone as ls
from loadstone import progress


def test_a_fit_survives_the_loss_of_a_worker():
    X = planted(300, 900, 3).X
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=False, protocol="tcp", **options) as cluster, Client(cluster) as client:
        victim, steps = cluster.workers[0], []

        def advance():
            steps.append(len(victim.data))
            if len(steps) == 2:
                client.sync(victim.close)

        with progress.reported_to(lambda *_: nullcontext(advance)):
            fit = ls.FactorAnalysis(3).fit(da.from_array(X, chunks=(-1, 100)))
        assert steps[1] > 0  # it held strips when it was lost
        assert len(client.nthreads()) == 1
    assert_allclose(fit.loadings_, ls.FactorAnalysis(3).fit(X).loadings_, atol=1e-3)
