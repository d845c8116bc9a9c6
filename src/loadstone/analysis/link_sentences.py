"""The verdict's sentences about what the factors and modules go with, and for whom that holds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from loadstone.analysis.cell_types import cell_type_sentences
from loadstone.analysis.links import best_traits
from loadstone.analysis.mixing import mixing_sentences
from loadstone.checks.residuals import ONE_SAMPLE
from loadstone.errors import examples, listed
from loadstone.meaning.associations import is_significant
from loadstone.meaning.strata import TOO_FEW
from loadstone.meaning.traits import encode
from loadstone.results import Results

_HANDFUL = 16  # samples; among more, groups that do not overlap are significant
_STRONG = 0.3  # the effect from which a significant link is named, beside a factor's best one
_MOST_TRAITS = 25


def link_sentences(results: Results) -> Iterator[str]:
    """Say which traits and gene sets go with the factors, and which traits go with what the factors leave."""
    yield from _replicates(results)
    yield from _links(results)
    yield from _too_few_samples(results) if results.run["groups"] is None else _too_few_groups(results)
    yield from cell_type_sentences(results)
    yield from _missed(results)
    yield from mixing_sentences(results)
    if removed := results.run["removed_traits"]:
        parts = [name if share == 1 else f"{share:.0%} of {name}" for name, share in removed.items()]
        covariates = listed(results.run["covariates"])
        yield f"Removing {covariates} removed {listed(parts)} too, so a real effect may be hidden."


def _replicates(results: Results) -> Iterator[str]:
    """Say what the tests and the halves took as independent."""
    if groups := results.run["groups"]:
        which = f"groups of {groups['column']}" if groups["column"] else "groups of related samples"
        yield f"The replicates are the {groups['count']:,} {which}, and not the single samples."
        if lone := [f"{factor} ({label})" for factor, label in results.run["one_group_factors"].items()]:
            yield f"{listed(lone)} {'is' if len(lone) == 1 else 'are each'} one {groups['column'] or 'group'}."
    if results.run["single_cells"] and not (groups and groups["column"]) and results.n_factors:
        yield (
            "The samples look like single cells and are not grouped by donor, so the factors and their links hold for "
            "these cells only. If a column names the donors, give it as --groups."
        )


def _links(results: Results) -> Iterator[str]:
    factors, links = results.factors, results.associations
    links = links[(links["source"] == "trait") & is_significant(links)]
    links = links[(links["effect"] >= _STRONG) | ~links["factor"].duplicated()]
    grades = links["factor"].map(factors["grade"])
    if named := _by_trait(links[~grades.isin(["one-sample", "technical"])]):
        yield f"The scores go with {named}."
    if named := _by_trait(links[grades == "technical"]):
        yield f"Scores that may be technical also go with {named}, so sample quality may differ with that."
    sound = factors[~factors["grade"].isin(["one-sample", "technical"])]
    if sets := [f"{name} ({factor})" for factor, name in sound["best_gene_set"].items() if name]:
        named = "; ".join(sets[:3])
        yield f"The features with the largest loadings, of either sign, are rich in gene sets such as {named}."


def _by_trait(links: pd.DataFrame) -> str:
    """Name each trait with its factors, those that it explains best first."""
    linked = links.sort_values("effect", ascending=False, kind="stable").groupby("trait", sort=False)["factor"]
    named = {trait: f"{trait} ({examples(factors.tolist(), 6)})" for trait, factors in linked}
    return listed([named[trait] for trait in links["trait"].unique()], _MOST_TRAITS)


def _too_few_groups(results: Results) -> Iterator[str]:
    links = results.associations.sort_values("effect", ascending=False, kind="stable")
    largest = links[links["comparison"] == TOO_FEW].drop_duplicates("trait")
    if named := [f"{link.trait} (largest effect {link.effect:.2f}, on {link.factor})" for link in largest.itertuples()]:
        yield (
            f"The groups are too few to test {listed(named, 4)}. Such an effect describes these samples, but cannot be "
            f"told from chance differences between one {results.run['groups']['column'] or 'group'} and another."
        )


def _too_few_samples(results: Results) -> Iterator[str]:
    """Name the groups that a factor separates completely, where even that is not significant."""
    factors, scores = results.factors, results.scores
    for name in factors.index[factors["best_trait"] == ""] if len(scores) <= _HANDFUL else ():
        found = {label: _separated(scores[name].to_numpy(), column) for label, column in results.traits.items()}
        if apart := [f"{label}{sides}" for label, sides in found.items() if sides is not None]:
            yield f"{name} separates the groups of {listed(apart)} fully, but the samples are too few to test that."


def _separated(scores: np.ndarray, column: pd.Series) -> str | None:
    """Return "" if no two groups overlap, the two sides if the widest gap parts no group, and otherwise None."""
    if isinstance(trait := encode(column), str):
        return None
    order = np.flatnonzero(trait.observed)[np.argsort(scores[trait.observed])]
    groups, gaps = trait.values[order], np.diff(scores[order])
    sizes = np.unique(groups, return_counts=True)[1]
    if not gaps.any() or sizes.min() < 2:
        return None
    if np.count_nonzero(np.diff(groups)) == len(sizes) - 1:
        return ""
    low, high = ({str(value) for value in column.iloc[side]} for side in np.split(order, [gaps.argmax() + 1]))
    return None if low & high else f" ({listed(sorted(high))} from {listed(sorted(low))})"


def _missed(results: Results) -> Iterator[str]:
    links, modules = best_traits(results.module_associations), results.modules
    links = links[~links.index.isin(modules.loc[modules["top_sample_share"] > ONE_SAMPLE, "module"])]
    links = links.drop_duplicates("trait")
    if named := [f"{trait} (module {module})" for module, trait in links["trait"].items()]:
        yield f"Small groups of features that vary together beyond the factors go with {listed(named[:3])}."
