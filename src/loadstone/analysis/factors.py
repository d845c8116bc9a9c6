"""The table of factors: how large each is, whether it can be trusted, and what it goes with."""

from typing import Any

import numpy as np
import pandas as pd

from loadstone.analysis.links import best_traits
from loadstone.checks.diagnosis import Diagnosis
from loadstone.checks.grades import grades, technical_links
from loadstone.checks.replication import Stability, selected_loadings
from loadstone.dataset.views import Dataset
from loadstone.fitting import Fit
from loadstone.meaning.associations import SIGNIFICANT
from loadstone.numerics.arrays import largest

_TOP_FEATURES = 5


def factor_table(
    fit: Fit, dataset: Dataset, diagnosis: Diagnosis, halves: Stability | None, tables: dict[str, Any]
) -> pd.DataFrame:
    """Return `Results.factors`."""
    associations, sets, names = tables["associations"], tables["enrichment"], dataset.view.feature_names
    index, unmeasured = tables["factor_covariance"].index, np.full(fit.n_factors, np.nan)
    links = associations[associations["source"] == "quality"]
    technical = technical_links(links, tables["quality"], tables["scores"], tables["loadings"], fit.mean, fit.scale)
    replication, agreement = (halves.replication, halves.score_agreement) if halves else (unmeasured, unmeasured)
    sets = sets[sets["q_value"] < SIGNIFICANT].drop_duplicates("factor").set_index("factor")
    columns = {
        "variance_share": fit.variance_shares(),
        **({"refit_variance_share": fit.variance_shares(shrunk=False)} if fit.method.shrinks else {}),
        "n_features": selected_loadings(fit, dataset.design.dof).sum(axis=0),
        "top_features": np.array([_top_features(column, names) for column in fit.loadings.T], dtype=object),
        "replication": replication,
        "score_agreement": agreement,
        "score_shrinkage": halves.score_shrinkage if halves else unmeasured,
        "top_sample": np.where(fit.loadings.any(axis=0), dataset.sample_ids[diagnosis.top_sample], ""),
        "top_sample_share": diagnosis.top_sample_share,
        "technical_measure": technical["technical_measure"],
        "technical_correlation": technical["technical_correlation"],
        "grade": grades(diagnosis.top_sample_share, technical["is_technical"].to_numpy(), replication, agreement),
        "best_trait": best_traits(associations)["trait"].reindex(index, fill_value=""),
        "best_gene_set": sets["gene_set"].reindex(index, fill_value=""),
    }
    return pd.DataFrame(columns, index)


def _top_features(loadings: np.ndarray, names: np.ndarray) -> str:
    """Name the features with the largest loadings of either sign. Probes of one gene count once."""
    return ", ".join(list(dict.fromkeys(names[largest(loadings, 4 * _TOP_FEATURES)]))[:_TOP_FEATURES])
