"""The outcome in a few plain sentences. They describe covariance, and claim no mechanism."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from loadstone.analysis.links import best_traits
from loadstone.checks.residuals import ONE_SAMPLE
from loadstone.errors import counted, examples
from loadstone.meaning.traits import encode
from loadstone.results import Results

_NAMED = 8  # in one sentence
_HANDFUL = 16  # samples; among more, groups that do not overlap are significant
_MEASURES = {"mean_level": "mean level", "share_detected": "share of features detected"}


def verdict(results: Results) -> tuple[str, ...]:
    """Say how many factors there are, which can be trusted, and what they go with."""
    factors, was_chosen = results.factors, results.run["n_factors_rule"] != "given"
    size = f"{counted(len(results.scores), 'sample')} × {counted(len(results.loadings), 'feature')}"
    if factors.empty:
        opening = (
            f"No shared variation stands above the noise in {size}."
            if was_chosen
            else f"No factor was fitted to {size}, as asked."
        )
        return (opening, *_missed(results))
    share = factors.get("refit_variance_share", factors["variance_share"]).sum()
    before = " before shrinkage" * ("refit_variance_share" in factors)
    carry = "carries" if len(factors) == 1 else "carry"
    amount = "under 1%" if share < 0.01 else f"{share:.0%}"
    opening = f"{counted(len(factors), 'factor')} {carry} {amount} of the variance{before} in {size}."
    untested = _untested(factors, results.scores, results.traits)
    return (opening, *_trust(factors), *_links(factors), *untested, *_missed(results))


def _trust(factors: pd.DataFrame) -> Iterator[str]:
    emptied = factors["variance_share"] == 0
    graded = dict(list(factors[~emptied].groupby("grade")))
    halves = "in separate halves of the samples"
    if "reproducible" in graded:
        yield _about(graded["reproducible"], "comes", "come", f"back {halves}")
    if "technical" in graded:
        measures = [_MEASURES.get(name, name) for name in graded["technical"]["technical_measure"].unique()]
        yield _about(
            graded["technical"], "tracks", "track", f"each sample's {' or '.join(measures)}, and may be technical"
        )
    if "one-sample" in graded:
        samples = examples(graded["one-sample"]["top_sample"].unique())
        yield _about(graded["one-sample"], "rests", "each rest", f"on one sample ({samples})")
    if "weak" in graded:
        yield _about(graded["weak"], "does", "do", f"not come back clearly {halves}, and may change with more data")
    if "unchecked" in graded:
        yield _about(graded["unchecked"], "was", "were", f"not tested {halves}")
    if emptied.any():
        yield _about(factors[emptied], "was", "were", "emptied by the penalty")


def _about(factors: pd.DataFrame, singular: str, plural: str, rest: str) -> str:
    names = list(factors.index)
    return f"{_listed(names)} {singular if len(names) == 1 else plural} {rest}."


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= _NAMED else examples(names, _NAMED - 1)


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
    return _listed([f"{trait} ({examples(rows.index, 4)})" for trait, rows in linked])


def _untested(factors: pd.DataFrame, scores: pd.DataFrame, traits: pd.DataFrame) -> Iterator[str]:
    """Name the groups that a factor separates completely, where even that is not significant."""
    for name in factors.index[factors["best_trait"] == ""] if len(scores) <= _HANDFUL else ():
        if apart := [label for label, column in traits.items() if _separates(scores[name].to_numpy(), column)]:
            yield f"{name} separates the groups of {_listed(apart)} fully, but the samples are too few to test that."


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
        yield f"Small groups of features that no factor holds go with {_listed(named[:3])}."
