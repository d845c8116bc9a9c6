"""What each factor goes with: traits, measures of quality and gene sets. None of it needs the matrix."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from loadstone.analysis.study import Study
from loadstone.estimators.base import FactorEstimator
from loadstone.meaning.associations import associate, confounded_traits, is_significant
from loadstone.meaning.enrichment import enrich

_ENRICHMENT = {
    **dict.fromkeys(["factor", "end", "gene_set"], object),
    **{"p_value": float, "q_value": float, "size": int, "overlap": int, "fold_enrichment": float},
    "leading_genes": object,
}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Meaning:
    """The tables of the same names in `Results`, and how the gene sets were matched."""

    associations: pd.DataFrame
    module_associations: pd.DataFrame
    confounded_traits: pd.DataFrame
    enrichment: pd.DataFrame
    enrichment_record: dict[str, Any] | None


def interpret(fit: FactorEstimator, study: Study, tables: dict[str, Any]) -> Meaning:
    """Test the factors and the residual modules against all that is known of the samples and the features."""
    effects = fit.scorer_.design(study.data, study.covariates)[:, 1:]

    def associations(scores: pd.DataFrame) -> pd.DataFrame:
        parts = [
            associate(scores, columns, covariates=effects if effects.size else None).assign(source=source)
            for source, columns in (("trait", study.traits), ("quality", tables["quality"]))
        ]
        both = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        ranked = both.assign(position=scores.columns.get_indexer(both["factor"]))
        order = ranked.sort_values(["position", "p_unadjusted", "effect"], ascending=[True, True, False]).index
        return both.loc[order].reset_index(drop=True)

    enrichment, record = pd.DataFrame(columns=list(_ENRICHMENT)).astype(_ENRICHMENT), None
    if study.gene_sets is not None and fit.loadings_.any():
        active = fit.scorer_.scaling.active
        found = enrich(tables["loadings"].iloc[active], study.gene_sets, study.feature_annotations.iloc[active])
        kept = ("id_column", "n_matched", "n_genes", "n_sets", "assumption")
        enrichment, record = found.table, {name: getattr(found, name) for name in kept}
    return Meaning(
        associations=associations(tables["scores"]),
        module_associations=associations(tables["module_scores"]),
        confounded_traits=confounded_traits(study.traits),
        enrichment=enrichment,
        enrichment_record=record,
    )


def best_traits(associations: pd.DataFrame) -> pd.DataFrame:
    """Return each factor's or module's strongest link to one of the user's traits, if it is significant."""
    links = associations[(associations["source"] == "trait") & is_significant(associations)]
    return links.drop_duplicates("factor").set_index("factor")
