"""The labelled tables of one analysis: all that the report, the plots and the result files are made from."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Results:
    """Plain tables about n samples, p features and q factors, named F1 to Fq. q may be 0.

    The p features are those that preprocessing kept. Their ids may repeat, so tables of features line up by
    position. Loadings and variances are on the analysed scale, which ``run["scale"]`` names. A value that was
    not measured is NaN, or empty text. docs/outputs.md describes every column.

    Attributes
    ----------
    loadings, scores, factor_covariance : (p, q), (n, q) and (q, q).
    factors : variance_share, refit_variance_share (penalised fits only), n_features, top_features, replication,
        score_agreement, score_shrinkage, top_sample, top_sample_share, technical_measure, technical_correlation,
        grade, best_trait, best_gene_set.
    features : name, unique_variance, communality, mean, scale.
    samples : weight, misfit, flag.
    traits, feature_annotations : the user's own columns, for the n samples and the p features.
    quality : measures of each sample: spread, and depth and share_detected where they apply.
    standard_errors, selection_frequency, inclusion : (p, q), or None where they do not apply.
    residual_pairs, modules, module_scores : as in `Diagnosis`; the scores are (n, modules).
    associations, module_associations : as `associate` gives them, with a column `source`: trait or quality.
    confounded_traits, enrichment : as `confounded_traits` and `enrich` give them; empty if there is nothing.
    spectrum : eigenvalue and noise_line, by rank from 1.
    rules : n_factors and note, by method, "balanced" first.
    path : strength, sparsity, variance_explained and held_out_error; None unless the fit is sparse.
    pca : pca_diagonal and factor_diagonal of each feature.
    top_profiles : standardised values of at most 300 samples on each factor's top 20 features. Its index and
        its columns are positions.
    findings : kind and text. The diagnosis comes first, and then warnings, whose kind is "warning".
    verdict : a few plain sentences.
    run : the contents of run.json.
    """

    loadings: pd.DataFrame
    scores: pd.DataFrame
    factor_covariance: pd.DataFrame
    factors: pd.DataFrame
    features: pd.DataFrame
    samples: pd.DataFrame
    traits: pd.DataFrame
    quality: pd.DataFrame
    feature_annotations: pd.DataFrame
    standard_errors: pd.DataFrame | None
    selection_frequency: pd.DataFrame | None
    inclusion: pd.DataFrame | None
    residual_pairs: pd.DataFrame
    modules: pd.DataFrame
    module_scores: pd.DataFrame
    associations: pd.DataFrame
    module_associations: pd.DataFrame
    confounded_traits: pd.DataFrame
    enrichment: pd.DataFrame
    spectrum: pd.DataFrame
    rules: pd.DataFrame
    path: pd.DataFrame | None
    pca: pd.DataFrame
    top_profiles: pd.DataFrame
    findings: pd.DataFrame
    verdict: tuple[str, ...]
    run: dict[str, Any]

    @property
    def n_factors(self) -> int:
        """The number of factors, q."""
        return len(self.factors)
