"""What each factor goes with: traits, measures of quality and gene sets. None of it needs the matrix."""

from typing import Any

import pandas as pd

from loadstone.analysis.inputs import GeneSets
from loadstone.dataset.views import Dataset
from loadstone.fitting import Fit
from loadstone.meaning.associations import associate, is_significant
from loadstone.meaning.confounding import confounded_traits
from loadstone.meaning.enrichment import enrich

_ENRICHMENT = {
    **dict.fromkeys(["factor", "end", "gene_set"], object),
    **{"p_value": float, "q_value": float, "size": int, "overlap": int, "fold_enrichment": float},
    "leading_genes": object,
}


def link_tables(
    fit: Fit, dataset: Dataset, tables: dict[str, Any], gene_sets: GeneSets | None, record: dict[str, Any]
) -> dict[str, Any]:
    """Test the factors and the modules against all that is known. `record` learns how the gene sets matched."""

    def associations(scores: pd.DataFrame) -> pd.DataFrame:
        parts = [
            associate(scores, columns, dataset.design.columns).assign(source=source)
            for source, columns in (("trait", dataset.traits), ("quality", tables["quality"]))
        ]
        both = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        ranked = both.assign(position=scores.columns.get_indexer(both["factor"]))
        order = ranked.sort_values(["position", "p_unadjusted", "effect"], ascending=[True, True, False]).index
        return both.loc[order].reset_index(drop=True)

    enrichment, record["enrichment"] = pd.DataFrame(columns=list(_ENRICHMENT)).astype(_ENRICHMENT), None
    if gene_sets is not None and fit.loadings.any():
        active = fit.scaling.active
        found = enrich(tables["loadings"].iloc[active], gene_sets, dataset.view.annotations.iloc[active])
        figures = ("id_column", "n_matched", "n_genes", "n_sets", "assumption")
        enrichment, record["enrichment"] = found.table, {name: getattr(found, name) for name in figures}
    return {
        "associations": associations(tables["scores"]),
        "module_associations": associations(tables["module_scores"]),
        "confounded_traits": confounded_traits(dataset.traits),
        "enrichment": enrichment,
    }


def best_traits(associations: pd.DataFrame) -> pd.DataFrame:
    """Return each factor's or module's strongest link to one of the user's traits, if it is significant."""
    links = associations[(associations["source"] == "trait") & is_significant(associations)]
    return links.drop_duplicates("factor").set_index("factor")
