"""Single cells, beside cNMF and scanpy: rare types, the embedding, strangers, batches, noise and gradients."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import loadstone as ls
from benchmarks import cell_measures as measure
from benchmarks.cell_peers import cnmf_usages, pearson_pca, scanpy_pca
from benchmarks.cell_scenes import GRADIENTS, gradients, independent_genes
from benchmarks.data import Studies
from benchmarks.harness import Table, duration

_DRAWS = 3


def run(studies: Studies) -> None:
    if studies.folder is not None:
        import anndata

        paths = {name: studies.folder / f"{name}.h5ad" for name in measure.TYPES}
        cells = {name: anndata.read_h5ad(path) for name, path in paths.items()}
        analyses = {name: ls.analyze(each) for name, each in cells.items()}
        _types(cells, analyses, paths)
        _embedding(cells, analyses)
        _batches(cells["kang_ifnb"], analyses["kang_ifnb"])
        _strangers(cells, analyses)
    _noise()
    _gradients()


def _cpu_seconds(cells: Any, **options: Any) -> tuple[float, float]:
    """Time the fit alone, from the counts and at a given q as cNMF has it; and the whole default analysis."""
    with threadpool_limits(1):
        start = time.process_time()
        measure.fit_alone(cells, **options)
        middle = time.process_time()
        ls.analyze(cells)
        return middle - start, time.process_time() - middle


def _types(cells: dict[str, Any], analyses: dict[str, ls.Analysis], paths: dict[str, Path]) -> None:
    columns = "Study", "q", "Loadstone", "--top 2000", "cNMF", "CPU of the fit", "Of the whole analysis", "Of cNMF"
    table, by_type = Table("Mean average precision of each type's best factor", *columns), {}
    for name, analysis in analyses.items():
        labels, q = cells[name].obs[measure.TYPES[name]], analysis.n_factors
        usages, seconds = cnmf_usages(paths[name], q)
        scores = analysis.scores, ls.analyze(cells[name], top=2000, n_splits=0).scores, pd.DataFrame(usages)
        by_type[name] = found = [measure.precisions(each, labels)["precision"] for each in scores]
        times = *_cpu_seconds(cells[name], q=q), seconds
        table.row(name, q, *(f"{each.mean():.3f}" for each in found), *map(duration, times))
    table, analysis = Table("Rare types of kang_ifnb", "Type", *columns[2:5], "Grade"), analyses["kang_ifnb"]
    best = measure.precisions(analysis.scores, analysis.traits["celltype"])["factor"]
    for label in ("Mk", "pDC", "Eryth"):
        table.row(
            label, *(f"{each[label]:.2f}" for each in by_type["kang_ifnb"]), analysis.factors["grade"][best[label]]
        )


def _embedding(cells: dict[str, Any], analyses: dict[str, ls.Analysis]) -> None:
    table = Table("Balanced accuracy of 15 neighbours", "Labels", "Embedding", "Scores", "scanpy's PCA", "Pearson PCA")
    for name, analysis in analyses.items():
        peers = [peer(cells[name], analysis.n_factors) for peer in (scanpy_pca, pearson_pca)]
        for column in dict.fromkeys([measure.TYPES[name], "celltype"]):
            places = analysis.embedding, analysis.scores, *peers
            table.row(f"{name}, {column}", *(f"{measure.accuracy(x, cells[name].obs[column]):.3f}" for x in places))


def _batches(cells: Any, analysis: ls.Analysis) -> None:
    import harmonypy

    def harmony(places: Any) -> np.ndarray:
        return harmonypy.run_harmony(np.asarray(places), cells.obs, "condition", verbose=False).Z_corr

    table = Table("The conditions of kang_ifnb", "Places", "Neighbours of the other condition", "Accuracy for types")
    for name, places in {
        "Embedding": analysis.embedding,
        "With --covariates condition": ls.analyze(cells, covariates="condition", n_splits=0).embedding,
        "Harmony on the embedding": harmony(analysis.embedding),
        "Harmony on scanpy's PCA": harmony(scanpy_pca(cells, analysis.n_factors)),
    }.items():
        conditions = cells.obs["condition"].cat.codes.to_numpy()
        mixed = np.mean(conditions[measure.neighbours(places)] != conditions[:, None])
        table.row(name, f"{mixed:.2f}", f"{measure.accuracy(places, cells.obs['celltype']):.3f}")


def _strangers(cells: dict[str, Any], analyses: dict[str, ls.Analysis]) -> None:
    title = f"Types left out of pbmc_facs: the worst of {_DRAWS} splits"
    table = Table(title, "Type", "Strangers flagged", "Others flagged", "Genes named in the last")
    for label in measure.LEFT_OUT:
        splits = (measure.strangers(cells["pbmc_facs"], label, seed) for seed in range(_DRAWS))
        found, others, genes = zip(*splits, strict=True)
        table.row(label, f"{min(found):.0%}", f"{max(others):.1%}", ", ".join(genes[-1][:4]))
    table = Table("One study projected on the other", "New cells", "Share of each type that is flagged")
    for reference, name in (("kang_ifnb", "pbmc_facs"), ("pbmc_facs", "kang_ifnb")):
        flags = analyses[reference].project(cells[name], misfit=True)["poor_fit"]
        shares = flags.groupby(cells[name].obs[measure.TYPES[name]], observed=True).mean()
        table.row(name, ", ".join(f"{label} {share:.0%}" for label, share in shares.items()))


def _noise() -> None:
    title = f"Independent negative binomial genes, in {_DRAWS} draws of 2,000 × 3,000"
    table = Table(title, "Detected", "Factors", "Reproducible", "Modules")
    for detected in measure.DETECTED:
        found = [ls.analyze(independent_genes(seed, detected)) for seed in range(_DRAWS)]
        counts = ((x.n_factors, (x.factors["grade"] == "reproducible").sum(), len(x.modules)) for x in found)
        table.row(f"{detected:.1%}", *map(sum, zip(*counts, strict=True)))


def _gradients() -> None:
    table = Table("20 log-linear Poisson factors in 30,000 cells", "Each moves", "Factors", "Processes")
    for seed, (name, shape) in enumerate(GRADIENTS.items()):
        analysis = ls.analyze(gradients(seed, **shape)[0], n_splits=0)
        table.row(name, analysis.n_factors, analysis.n_processes)
