"""The table of factors: how large each is, whether it can be trusted, and what it goes with."""

from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.analysis.links import best_traits
from loadstone.checks.artefacts import Artefacts
from loadstone.checks.belonging import belongs, own_agreement_lines
from loadstone.checks.diagnosis import Diagnosis
from loadstone.checks.grades import Evidence, replication_line
from loadstone.checks.replication import Stability, selected_loadings
from loadstone.checks.technical import TRACKS, follow_counting, hold_artefacts
from loadstone.dataset.views import Dataset
from loadstone.fitting import Fit
from loadstone.meaning.traits import SIGNIFICANT
from loadstone.numerics.arrays import largest

_TOP_FEATURES = 5


def factor_table(
    fit: Fit,
    dataset: Dataset,
    diagnosis: Diagnosis,
    halves: Stability | None,
    artefacts: list[Artefacts | None],
    tables: dict[str, Any],
) -> pd.DataFrame:
    """Return `Results.factors`."""
    associations, sets, names = tables["associations"], tables["enrichment"], dataset.view.feature_names
    index, unmeasured = tables["factor_covariance"].index, np.full(fit.n_factors, np.nan)
    belonging, emptied = belongs(tables["views"]), fit.emptied
    links = associations[associations["source"] == "quality"]
    measures = links.sort_values("effect", ascending=False, kind="stable").drop_duplicates("factor").set_index("factor")
    makers = [dataset.samples(positions) for positions in diagnosis.making_samples]
    sets = sets[sets["q_value"] < SIGNIFICANT].drop_duplicates("factor").set_index("factor")
    columns = {
        "variance_share": fit.variance_shares(),
        **({"refit_variance_share": fit.variance_shares(shrunk=False)} if fit.method.shrinks else {}),
        "n_features": selected_loadings(fit, dataset.design.dof).sum(axis=0),
        "top_features": np.array([_top_features(column, names) for column in fit.loadings.T], dtype=object),
        "replication": halves.replication if halves else unmeasured,
        "score_agreement": halves.score_agreement if halves else unmeasured,
        "score_shrinkage": halves.score_shrinkage if halves else unmeasured,
        "top_sample": np.where(fit.loadings.any(axis=0), dataset.sample_ids[diagnosis.top_sample], ""),
        "top_sample_share": diagnosis.top_sample_share,
        "technical_measure": measures["trait"].reindex(index, fill_value=""),
        "technical_correlation": (measures["effect"] * measures["direction"] + 0.0).reindex(index),
        "grade": "",
        "best_trait": best_traits(associations)["trait"].reindex(index, fill_value=""),
        "best_gene_set": sets["gene_set"].reindex(index, fill_value=""),
        "agreement_line": own_agreement_lines(diagnosis.scores, dataset, belonging) if halves else unmeasured,
        "made_by": np.array([", ".join(names) for names in makers], dtype=object),
    }
    table = pd.DataFrame(columns, index)
    is_technical = _are_technical(fit, dataset, artefacts, diagnosis.scores, links, tables["quality"], belonging)
    if fit.parts:
        table.insert(0, "views", [", ".join(tables["views"].index[column]) for column in belonging.T])
    evidence = (
        Evidence(
            is_empty=k in emptied,
            made_by=makers[k],
            is_technical=is_technical[k],
            measure=row.technical_measure if abs(row.technical_correlation) >= TRACKS else "",
            agreement=row.score_agreement,
            agreement_line=row.agreement_line,
            replication=row.replication,
            replication_line=replication_line(len(fit.scaling.active)),
            trait=row.best_trait,
        )
        for k, row in enumerate(table.itertuples())
    )
    grades, reasons = np.array([each.graded() for each in evidence], dtype=object).reshape(-1, 2).T
    return table.assign(grade=grades, reason=reasons)


def _are_technical(
    fit: Fit,
    dataset: Dataset,
    artefacts: list[Artefacts | None],
    scores: np.ndarray,
    links: pd.DataFrame,
    quality: pd.DataFrame,
    belonging: np.ndarray,
) -> np.ndarray:
    """Judge the factors in each view. How one assay was measured cannot make a factor that another assay has too."""
    is_technical = np.zeros(fit.n_factors, dtype=bool)
    for view, own, found, mine in zip(dataset.views, fit.apart(), artefacts, belonging, strict=True):
        prefix = f"{view.name}:" * bool(view.name)
        judged = follow_counting(links, own, prefix)
        if found:
            measures = quality[[name for name in quality if name.startswith(prefix)]]
            with notes.collected(pass_on=not prefix):  # that another fit would set it apart holds for one view alone
                judged |= hold_artefacts(found, own, scores, dataset.design.columns, measures)
        is_technical |= judged & mine & (belonging.sum(axis=0) == 1)
    return is_technical


def _top_features(loadings: np.ndarray, names: np.ndarray) -> str:
    """Name the features with the largest loadings of either sign. Probes of one gene count once."""
    return ", ".join(list(dict.fromkeys(names[largest(loadings, 4 * _TOP_FEATURES)]))[:_TOP_FEATURES])
