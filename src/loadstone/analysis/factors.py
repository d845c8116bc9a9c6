"""The table of factors: how large each is, whether it can be trusted, and what it goes with."""

from typing import Any

import numpy as np
import pandas as pd

from loadstone.analysis.evidence import Evidence
from loadstone.analysis.meaning import Meaning, best_traits
from loadstone.analysis.study import Study
from loadstone.checks.grades import grades, technical_links
from loadstone.checks.ranking import largest
from loadstone.checks.replication import beyond_noise
from loadstone.estimators.base import FactorEstimator
from loadstone.meaning.associations import SIGNIFICANT
from loadstone.model.orientation import factor_variances

_TOP_FEATURES = 5


def factor_table(
    fit: FactorEstimator, study: Study, evidence: Evidence, meaning: Meaning, tables: dict[str, Any]
) -> pd.DataFrame:
    """Return `Results.factors`."""
    diagnosis, halves, scaling = evidence.diagnosis, evidence.stability, fit.scorer_.scaling
    index, unmeasured = tables["factor_covariance"].index, np.full(fit.n_factors_, np.nan)
    variances = factor_variances(fit.loadings_, fit.factor_covariance_)
    shares = {"variance_share": variances / (variances.sum() + fit.unique_variances_.sum())}
    if hasattr(fit, "refit_variance_shares_"):
        shares = {"variance_share": fit.variance_shares_, "refit_variance_share": fit.refit_variance_shares_}
    dof, deviations = len(diagnosis.scores) - scaling.coefficients.shape[1], scaling.deviations / fit.scale_
    if fit.is_sparse:
        selected = np.count_nonzero(fit.loadings_, axis=0)
    else:
        selected = np.array([beyond_noise(column, deviations, dof).sum() for column in fit.unshrunk_loadings_.T], int)

    links = meaning.associations[meaning.associations["source"] == "quality"]
    technical = technical_links(links, evidence.quality, tables["scores"], tables["loadings"], fit.mean_, fit.scale_)
    replication, agreement = (halves.replication, halves.score_agreement) if halves else (unmeasured, unmeasured)
    sets = meaning.enrichment[meaning.enrichment["q_value"] < SIGNIFICANT].drop_duplicates("factor").set_index("factor")
    columns = {
        **shares,
        "n_features": selected,
        "top_features": np.array(
            [_top_features(column, study.feature_names) for column in fit.loadings_.T], dtype=object
        ),
        "replication": replication,
        "score_agreement": agreement,
        "score_shrinkage": halves.score_shrinkage if halves else unmeasured,
        "top_sample": np.where(fit.loadings_.any(axis=0), study.data.sample_ids[diagnosis.top_sample], ""),
        "top_sample_share": diagnosis.top_sample_share,
        "technical_measure": technical["technical_measure"],
        "technical_correlation": technical["technical_correlation"],
        "grade": grades(diagnosis.top_sample_share, technical["is_technical"].to_numpy(), replication, agreement),
        "best_trait": best_traits(meaning.associations)["trait"].reindex(index, fill_value=""),
        "best_gene_set": sets["gene_set"].reindex(index, fill_value=""),
    }
    return pd.DataFrame(columns, index)


def _top_features(loadings: np.ndarray, names: np.ndarray) -> str:
    """Name the features with the largest loadings of either sign. Probes of one gene count once."""
    return ", ".join(list(dict.fromkeys(names[largest(loadings, 4 * _TOP_FEATURES)]))[:_TOP_FEATURES])
