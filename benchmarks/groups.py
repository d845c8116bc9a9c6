"""How often the tests of traits and gene sets err, and what a covariate of many levels costs."""

import runpy
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import loadstone as ls
from benchmarks.data import Studies
from benchmarks.harness import Table, duration, peak_bytes, timed

SIZES = {
    "8 × 2": [2] * 8,
    "8 × 100": [100] * 8,
    "8 of 2 to 100": [2, 3, 5, 10, 20, 40, 70, 100],
    "20 of 2 to 100": np.geomspace(2, 100, 20).round().astype(int).tolist(),
    "40 × 2": [2] * 40,
    "40 × 100": [100] * 40,
    "60 independent": [1] * 60,
}
_DRAWS, _STUDIES, _POWER_STUDIES = 500, 10, 400
_FEATURES = 300
_EFFECT = 2.8  # standard errors


def run(studies: Studies) -> None:
    _false_links(studies)
    _power()
    _gene_sets(studies)
    _many_levels()


def _scores(groups: np.ndarray, q: int, rng: np.random.Generator) -> np.ndarray:
    """Half of their variance is the group's."""
    return (rng.normal(size=(groups.max() + 1, q))[groups] + rng.normal(size=(len(groups), q))) / np.sqrt(2)


def _profiles(scores: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    signal = scores @ rng.normal(0, 0.6, (scores.shape[1], _FEATURES))
    return pd.DataFrame(signal + rng.normal(size=signal.shape)).add_prefix("gene").rename("s{}".format)


def _false_shares(data: object, donors: pd.Series, draws: int, rng: np.random.Generator, **options: object) -> list:
    """Return the share of coins, and of numbers, drawn for each donor, that go with some factor at 5%."""
    groups, labels = pd.factorize(donors)
    coins = {f"coin{k}": rng.permutation(np.resize(["a", "b"], len(labels)))[groups] for k in range(draws)}
    numbers = {f"number{k}": rng.normal(size=len(labels))[groups] for k in range(draws)}
    sheet = pd.DataFrame({"donor": donors.to_numpy()} | coins | numbers, donors.index)
    links = ls.analyze(data, samples=sheet, n_splits=0, **options).associations
    is_linked = links.groupby("trait")["p_value"].min() < 0.05
    return [is_linked[list(names)].mean() for names in (coins, numbers)]


def _false_links(studies: Studies) -> None:
    import anndata

    table, rng = (
        Table(f"Random traits at p < 0.05, of {_DRAWS}", "Groups", "Coins", "Numbers"),
        np.random.default_rng(0),
    )
    for name, sizes in SIZES.items():
        groups, shares = np.repeat(np.arange(len(sizes)), sizes), []
        for _ in range(_STUDIES):
            X = _profiles(_scores(groups, 3, rng), rng)
            shares.append(_false_shares(X, pd.Series(groups, X.index), _DRAWS // _STUDIES, rng, n_factors=3))
        table.row(name, *(f"{share:.1%}" for share in np.mean(shares, axis=0)))
    if studies.folder is not None:
        subjects = pd.read_csv(studies.folder / "vac18.samples.tsv", sep="\t", index_col=0)["subject"]
        cells = anndata.read_h5ad(studies.folder / "glioblastoma_lemur.h5ad")
        cells = cells[cells.obs["condition"] == "ctrl"].copy()
        real = {"vac18": (studies.folder / "vac18.tsv.gz", subjects), "glioblastoma": (cells, cells.obs.pop("patient"))}
        for name, (data, donors) in real.items():
            table.row(name, *(f"{share:.1%}" for share in _false_shares(data, donors, _DRAWS, rng)))


def _power() -> None:
    title = f"Planted effects found in {_POWER_STUDIES} studies, and by a t test of the true scores"
    table, rng = Table(title, "Groups", "Between", "t test", "Within", "t test"), np.random.default_rng(1)
    for name, sizes in list(SIZES.items())[:-2]:
        groups, found = np.repeat(np.arange(len(sizes)), sizes), []
        arm, treated = groups % 2 == 1, (np.arange(len(groups)) - np.searchsorted(groups, groups)) % 2 == 1
        sheet = pd.DataFrame({"donor": groups, "arm": arm, "treated": treated}).rename("s{}".format)
        between = _EFFECT * np.sqrt(2 * np.mean(1 + 1 / np.array(sizes)) / len(sizes))
        within = _EFFECT * np.sqrt(2 * np.mean(1 / np.array(sizes)) / len(sizes))
        for _ in range(_POWER_STUDIES):
            scores = _scores(groups, 1, rng) + (between * arm + within * treated)[:, None]
            links = ls.analyze(_profiles(scores, rng), 1, samples=sheet, n_splits=0).associations.set_index("trait")
            means = pd.Series(scores[:, 0]).groupby(groups).mean()
            pairs = pd.Series(scores[:, 0]).groupby([groups, treated]).mean().unstack()
            tests = stats.ttest_ind(means[::2], means[1::2]), stats.ttest_rel(pairs[True], pairs[False])
            found.append([links["p_value"]["arm"], tests[0].pvalue, links["p_value"]["treated"], tests[1].pvalue])
        table.row(name, *(f"{share:.0%}" for share in np.mean(np.array(found) < 0.05, axis=0)))


def _gene_sets(studies: Studies) -> None:
    if studies.folder is None:
        return
    scene = runpy.run_path(str(studies.folder.parent / "cases" / "scenes.py"))["correlated_sets"]
    table = Table("Correlated gene sets at q < 0.05, in 30 studies", "Samples", "False share", "True sets found")
    for n in (20, 40, 100):
        listed = []
        for seed in range(100, 130):
            X, sets = scene(seed, n)
            listed += (
                ls.analyze(X, gene_sets=sets, n_splits=0)
                .enrichment.query("q_value < 0.05")["gene_set"]
                .unique()
                .tolist()
            )
        is_true = pd.Series(listed).str.startswith("true")
        table.row(n, f"{1 - is_true.mean():.1%}", f"{is_true.sum() / 90:.0%}")


def _many_levels() -> None:
    table, rng = Table("A covariate of many levels", "Study", "Time", "Memory"), np.random.default_rng(2)
    for n, p, levels, gaps in ((400, 20_000, 200, 0.0), (200, 1_000, 10, 0.1), (200, 1_000, 100, 0.1)):
        batch = np.arange(n) % levels
        values = rng.normal(size=(n, 3)) @ rng.normal(0, 0.5, (3, p)) + rng.normal(size=(levels, p))[batch]
        X = pd.DataFrame(values + rng.normal(size=(n, p))).mask(rng.random((n, p)) < gaps).rename("s{}".format)
        work = partial(ls.analyze, X, samples=pd.DataFrame({"batch": batch}, X.index), covariates="batch")
        label = f"{n} × {p:,}, {levels} levels, {gaps:.0%} gaps"
        table.row(label, duration(timed(work)[0]), f"{peak_bytes(work) / 1e6:.0f} MB")
