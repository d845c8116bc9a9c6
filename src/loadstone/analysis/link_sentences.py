"""The verdict's sentences about what the factors and modules go with."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from loadstone.analysis.links import best_traits
from loadstone.checks.residuals import ONE_SAMPLE
from loadstone.errors import examples, listed
from loadstone.meaning.traits import encode
from loadstone.results import Results

_HANDFUL = 16  # samples; among more, groups that do not overlap are significant


def link_sentences(results: Results) -> Iterator[str]:
    """Say which traits and gene sets go with the factors, and which traits go with what the factors miss."""
    yield from _links(results.factors)
    yield from _untested(results.factors, results.scores, results.traits)
    yield from _missed(results)


def _links(factors: pd.DataFrame) -> Iterator[str]:
    sound = factors[~factors["grade"].isin(["one-sample", "technical"])]
    if links := _by_trait(sound):
        yield f"The scores go with {links}."
    if links := _by_trait(factors[factors["grade"] == "technical"]):
        yield f"Scores that may be technical also go with {links}, so sample quality may differ with that."
    if sets := [f"{name} ({factor})" for factor, name in sound["best_gene_set"].items() if name]:
        named = "; ".join(sets[:3])
        yield f"The features with the largest loadings, of either sign, are rich in gene sets such as {named}."


def _by_trait(factors: pd.DataFrame) -> str:
    linked = factors[factors["best_trait"] != ""].groupby("best_trait", sort=False)
    return listed([f"{trait} ({examples(rows.index, 4)})" for trait, rows in linked])


def _untested(factors: pd.DataFrame, scores: pd.DataFrame, traits: pd.DataFrame) -> Iterator[str]:
    """Name the groups that a factor separates completely, where even that is not significant."""
    for name in factors.index[factors["best_trait"] == ""] if len(scores) <= _HANDFUL else ():
        if apart := [label for label, column in traits.items() if _separates(scores[name].to_numpy(), column)]:
            yield f"{name} separates the groups of {listed(apart)} fully, but the samples are too few to test that."


def _separates(scores: np.ndarray, column: pd.Series) -> bool:
    if isinstance(trait := encode(column), str):
        return False
    scores, groups = scores[trait.observed], trait.values[trait.observed]
    sizes = np.unique(groups, return_counts=True)[1]
    changes = np.count_nonzero(np.diff(groups[np.argsort(scores)]))
    return bool(np.ptp(scores) > 0 and sizes.min() > 1 and changes == len(sizes) - 1)


def _missed(results: Results) -> Iterator[str]:
    links, modules = best_traits(results.module_associations), results.modules
    links = links[~links.index.isin(modules.loc[modules["top_sample_share"] > ONE_SAMPLE, "module"])]
    links = links.drop_duplicates("trait")
    if named := [f"{trait} (module {module})" for module, trait in links["trait"].items()]:
        yield f"Small groups of features that no factor holds go with {listed(named[:3])}."
