"""Single cells: rare types, the embedding, strangers, droplets, noise and gradients."""

from functools import partial
from typing import Any

import pandas as pd

import loadstone as ls
from benchmarks import cell_measures as measure
from benchmarks.cell_peers import cnmf_usages, pearson_pca, scanpy_pca
from benchmarks.cell_scenes import gradients, independent_genes, with_droplets
from benchmarks.truth.rows import Outcome, Row, Study

_MARGIN = 0.02


def _cells(study: Study) -> Any:
    import anndata

    return anndata.read_h5ad(study.files()["data"])


def _precisions(study: Study, **options: Any) -> pd.DataFrame:
    analysis = study.analysis(**options)
    return measure.precisions(analysis.scores, analysis.traits[measure.TYPES[study.name]])


def _types(least: float, study: Study) -> Outcome:
    analysis, ours = study.analysis(), _precisions(study)["precision"].mean()
    usages = pd.DataFrame(cnmf_usages(study.files()["data"], analysis.n_factors)[0])
    theirs = measure.precisions(usages, analysis.traits[measure.TYPES[study.name]])["precision"].mean()
    return ours >= max(least, theirs - _MARGIN), f"Mean average precision {ours:.3f}; cNMF has {theirs:.3f}"


def _rare(label: str, study: Study, **options: Any) -> Outcome:
    precision, factor = _precisions(study, **options).loc[label]
    grade = study.analysis(**options).factors["grade"][factor]
    return precision >= 0.8 and grade == "reproducible", f"{factor}, {grade}, average precision {precision:.2f}"


def _embedding(study: Study) -> Outcome:
    analysis, cells = study.analysis(), _cells(study)
    places = analysis.embedding, *(peer(cells, analysis.n_factors) for peer in (scanpy_pca, pearson_pca))
    ours, *theirs = (measure.accuracy(each, cells.obs[measure.TYPES[study.name]]) for each in places)
    return ours >= max(theirs) - _MARGIN, "Balanced accuracy {:.3f}; PCA has {:.3f} and {:.3f}".format(ours, *theirs)


def _no_gradient(study: Study) -> Outcome:
    analysis = study.analysis()
    return analysis.gradients is None, f"{analysis.n_processes} processes in {analysis.n_factors} factors"


def _strangers(label: str, study: Study) -> Outcome:
    found, others, genes = measure.strangers(_cells(study), label)
    return (
        found >= 0.8 and others <= 0.05,
        f"{found:.0%} flagged, and {others:.1%} of the others; {', '.join(genes[:3])}",
    )


def _droplets(study: Study) -> Outcome:
    cells = _cells(study)
    is_cell = ls.analyze(with_droplets(cells), 1, n_splits=0).scores.index.isin(cells.obs_names)
    is_right = is_cell.sum() >= 0.99 * len(cells) and is_cell.mean() >= 0.99
    return is_right, f"Kept {is_cell.sum():,} of {len(cells):,} cells, and {(~is_cell).sum()} of 30,000 droplets"


def _unmixed(study: Study) -> Outcome:
    analysis = study.analysis(covariates="condition", n_splits=0)
    is_told = any("condition still separates" in sentence for sentence in analysis.verdict)
    return is_told, f"{analysis.run['mixing']['condition']:.0%} as mixed as by chance"


def _noise(detected: float, study: Study) -> Outcome:
    grades = ls.analyze(independent_genes(0, detected)).factors["grade"]
    return "reproducible" not in set(grades), f"{(grades == 'reproducible').sum()} of {len(grades)} factors"


def _gradients(study: Study, **shape: Any) -> Outcome:
    analysis = ls.analyze(gradients(0, **shape)[0], n_splits=0)
    return 18 <= int(analysis.verdict[0].split()[0]) <= 22, f"{analysis.n_processes}, in {analysis.n_factors} factors"


ROWS = [
    Row("kang_ifnb", "A factor for each type", partial(_types, 0.82)),
    Row("pbmc_facs", "A factor for each type", partial(_types, 0.92)),
    *(Row("kang_ifnb", f"The rare type {label}", partial(_rare, label)) for label in ("Mk", "pDC")),
    Row("kang_ifnb", "pDC among the top 2,000 genes", partial(_rare, "pDC", top=2000)),
    *(Row(name, "Neighbours are of one type", _embedding) for name in measure.TYPES),
    *(Row(name, "Distinct types are no gradient", _no_gradient) for name in measure.TYPES),
    *(Row("pbmc_facs", f"{label}, left out, is a stranger", partial(_strangers, label)) for label in measure.LEFT_OUT),
    *(Row(name, "Added empty droplets are set aside", _droplets) for name in measure.TYPES),
    Row("kang_ifnb", "The condition separates cells though it is removed", _unmixed),
    *(
        Row("independent_genes", f"No reproducible factor at {x:.1%} detected", partial(_noise, x))
        for x in measure.DETECTED
    ),
    Row("gradients", "20 log-linear factors are 18 to 22 processes", _gradients),
    Row("gradients", "So they are if each moves every gene", partial(_gradients, p=1_000, strength=0.35, share=1)),
]
