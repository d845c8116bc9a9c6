"""What each factor goes with: traits, measures of quality, single groups and gene sets."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.analysis.grouping import are_single_cells
from loadstone.analysis.inputs import GeneSets
from loadstone.analysis.survival import traits_to_test
from loadstone.checks.belonging import belongs, own_samples, views_of_modules
from loadstone.checks.residuals import ONE_SAMPLE
from loadstone.dataset.design import Design
from loadstone.dataset.views import Dataset
from loadstone.errors import listed
from loadstone.fitting import Fit
from loadstone.matrix.products import ROWS
from loadstone.matrix.subsets import MOST_CELLS, subset_of
from loadstone.meaning.associations import associate, encode_sheet, is_significant, share_removed
from loadstone.meaning.confounding import confounded_traits
from loadstone.meaning.enrichment import enrich, factor_strengths
from loadstone.meaning.strata import lone_groups
from loadstone.meaning.traits import Trait, encode
from loadstone.model.orientation import factor_names

_ENRICHMENT = {
    **dict.fromkeys(["factor", "end", "gene_set"], object),
    **{"p_value": float, "q_value": float, "size": int, "overlap": int, "fold_enrichment": float},
    "leading_genes": object,
}
_SET_FIGURES = ("id_column", "n_matched", "n_genes", "n_sets", "assumption")
_MUCH_REMOVED = 0.3  # of a trait's variation; one of the three contrasts among four levels passes
_RESIDUAL_SAMPLES = (50, 500)  # the least and the most that show how a set's genes correlate


def link_tables(
    fit: Fit,
    dataset: Dataset,
    tables: dict[str, Any],
    outcomes: dict[str, str],
    gene_sets: dict[str, GeneSets],
    record: dict[str, Any],
) -> dict[str, Any]:
    """Test the factors and the modules against all that is known. `record` learns what the verdict needs beside."""
    design, column = dataset.design.unprotected(), dataset.design.group_name
    lone = _one_group_factors(tables["scores"], dataset)
    of_all, reasons = _questions(dataset.traits, tables["quality"], outcomes, design)

    def associations(scores: pd.DataFrame, belonging: np.ndarray) -> pd.DataFrame:
        parts, has_view = [], belonging.any(axis=0)
        for columns, rows in own_samples(dataset, belonging):
            own, questions = scores if len(columns) == scores.shape[1] else scores.iloc[:, columns], of_all
            if rows is not None:
                own, sheets = own.iloc[rows], (dataset.traits.iloc[rows], tables["quality"].iloc[rows])
                questions = notes.collected()(_questions)(*sheets, outcomes, design.take(rows))[0]
            others = int(np.delete(has_view, columns).sum())
            parts += [associate(own, traits, by, others).assign(source=source) for traits, by, source in questions]
        table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        # The groups explain whatever a trait of theirs does, and more. So their own column comes last, or first for a
        # factor that is one of them.
        is_own = (table["trait"] == column) & (table["source"] == "trait")
        place = is_own * np.where(table["factor"].isin(lone), -1, 1)
        order = np.lexsort(
            (-table["effect"], table["p_unadjusted"], place, scores.columns.get_indexer(table["factor"]))
        )
        return table.iloc[order].reset_index(drop=True)

    record |= {
        "groups": None if design.groups is None else {"column": column, "count": design.n_groups},
        "single_cells": are_single_cells(dataset),
        "survival": outcomes,
        "untested_traits": reasons,
        "removed_traits": _removed_traits(dataset.traits, dataset.design),
        "one_group_factors": lone,
    }
    module_views = views_of_modules(tables["modules"], tables["views"])
    return {
        "associations": associations(tables["scores"], belongs(tables["views"])),
        "module_associations": associations(tables["module_scores"], module_views),
        "confounded_traits": confounded_traits(dataset.traits.drop(columns=list(of_all[-1][0]))),
        "enrichment": _enrichment(fit, dataset, gene_sets, record),
    }


def _questions(
    sheet: pd.DataFrame, quality: pd.DataFrame, outcomes: dict[str, str], design: Design
) -> tuple[list[tuple[dict[str, Trait], Design, str]], dict[str, str]]:
    """Return what to test against, by which design and as which `source`; and why other columns are not tested."""
    traits, reasons = traits_to_test(sheet, outcomes, design)
    # Whether the groups themselves differ, and how well each sample was measured, are questions about the samples.
    column, ungrouped = design.group_name, replace(design, groups=None)
    own, measures = {column: traits.pop(column)} if column in traits else {}, encode_sheet(quality, ungrouped)[0]
    return [(traits, design, "trait"), (measures, ungrouped, "quality"), (own, ungrouped, "trait")], reasons


def best_traits(associations: pd.DataFrame) -> pd.DataFrame:
    """Return each factor's or module's strongest link to one of the user's traits, if it is significant."""
    links = associations[(associations["source"] == "trait") & is_significant(associations)]
    return links.drop_duplicates("factor").set_index("factor")


def _removed_traits(sheet: pd.DataFrame, design: Design) -> dict[str, float]:
    """Return the share that the covariates take of each trait that loses much, and tell of it."""
    covariates, columns = design.coding.names(), design.unprotected().columns
    named = [*covariates, *design.coding.names(protected=True), design.group_name]
    others = sheet.drop(columns=named, errors="ignore").items() if covariates else ()
    traits = {name: trait for name, column in others if not isinstance(trait := encode(column), str)}
    shares = {name: round(share_removed(trait, columns), 2) for name, trait in traits.items()}
    if removed := {name: share for name, share in shares.items() if share >= _MUCH_REMOVED}:
        parts = [f"{'all' if share == 1 else f'{share:.0%}'} of {name}" for name, share in removed.items()]
        text = (
            f"Removing {listed(covariates)} also removed {listed(parts)}, since they are confounded in these samples. "
            "No factor can show the effect that was removed. To see it, fit again without --covariates."
        )
        notes.tell(notes.Note("removed trait", text, "finding"))
    return removed


def _one_group_factors(scores: pd.DataFrame, dataset: Dataset) -> dict[str, str]:
    """Return the label of the group that makes each such factor, and tell of it."""
    groups, column, found = dataset.design.groups, dataset.design.group_name, {}
    if groups is None:
        return {}
    for factor, group, share in zip(scores.columns, *lone_groups(scores.to_numpy(), groups), strict=True):
        if share > ONE_SAMPLE and len(rows := np.flatnonzero(groups == group)) > 1:
            names = dataset.samples(rows)
            labels = [] if column is None else dataset.traits[column].iloc[rows].dropna().astype(str).unique().tolist()
            found[factor] = listed(labels) or f"that of {names[0]}"
            text = (
                f"{factor} is one {column or 'group'} ({found[factor]}), and without it has {share:.0%} less variance."
            )
            notes.tell(notes.Note("one-group factor", text, "finding", tuple(names)))
    return found


def _enrichment(fit: Fit, dataset: Dataset, gene_sets: dict[str, GeneSets], record: dict[str, Any]) -> pd.DataFrame:
    """Test the sets in each view that they are given for, against that view's own genes."""
    found, names = {}, np.array(factor_names(fit.n_factors))
    for own, part in zip(fit.apart(), dataset.apart(), strict=True):
        if (view := part.view).name in gene_sets and own.loadings.any():
            active = own.scaling.active
            strengths, _ = factor_strengths(
                own.unshrunk_loadings[active], own.unique_variances[active], part.design.dof
            )
            loadings = pd.DataFrame(own.loadings[active], view.feature_ids[active], names.tolist(), copy=False)
            with notes.about(view.name):
                residuals = _residuals(own, part)
            found[view.name] = enrich(
                loadings, residuals, strengths, gene_sets[view.name], view.annotations.iloc[active]
            )
    if not found:
        record["enrichment"] = None
        return pd.DataFrame(columns=list(_ENRICHMENT)).astype(_ENRICHMENT)
    figures = {name: {key: getattr(each, key) for key in _SET_FIGURES} for name, each in found.items()}
    record["enrichment"] = max(figures.values(), key=lambda each: each["n_matched"])
    if not fit.parts:
        return found[""].table
    for name, each in figures.items():
        record["views"][name]["enrichment"] = each
    table = pd.concat([each.table.assign(view=name) for name, each in found.items()], ignore_index=True)
    order = np.lexsort((table["p_value"], pd.Index(names).get_indexer(table["factor"])))
    return table.iloc[order].reset_index(drop=True)


def _residuals(fit: Fit, dataset: Dataset) -> np.ndarray:
    """Return what the factors leave of some samples' active features, with zeros for gaps.

    A weak factor is partly an accident of the features' noise, so that part of it is left too.
    """
    (n, p), factors = dataset.matrix.shape, fit.scorer.factors
    subset = subset_of((n, 1), fit.method.seed, most=(int(np.clip(MOST_CELLS // p, *_RESIDUAL_SAMPLES)), 1))
    subset.announce("The correlation within gene sets")
    rows, view = subset.rows, replace(dataset.view, matrix=dataset.matrix.take(subset.rows, ROWS))
    Z = fit.scorer.standardized(Dataset((view,), dataset.design.take(rows))).adjusted(dtype="float32").dense().cached()
    roots = None if fit.sample_weights is None else np.sqrt(fit.sample_weights[rows])
    _, chance = factor_strengths(factors.loadings, factors.unique_variances, dataset.design.dof)
    return Z.adjusted(
        left=factors.assess(Z).means * (1 - np.sqrt(chance)), right=factors.loadings, rows=roots
    ).to_numpy()
