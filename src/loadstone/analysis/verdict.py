"""The outcome in a few plain sentences. They describe covariance, and claim no mechanism."""

from collections.abc import Iterator

import pandas as pd

from loadstone.analysis.gradients import gradient_sentences
from loadstone.analysis.link_sentences import link_sentences
from loadstone.analysis.protection import protection_sentences
from loadstone.checks.grades import TOO_SMALL
from loadstone.checks.technical import TRACKS
from loadstone.errors import counted, listed
from loadstone.results import Results

_NAMED = 5  # sets of samples, in one sentence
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
        return (opening, *protection_sentences(results), *link_sentences(results))
    share = factors.get("refit_variance_share", factors["variance_share"]).sum()
    before = " before shrinkage" * ("refit_variance_share" in factors)
    count, noun = results.n_processes, "factor" if results.gradients is None else "process"
    subject = f"1 {noun} carries" if count == 1 else f"{count:,} {noun}{'es' if noun == 'process' else 's'} carry"
    amount = "under 1%" if share < 0.01 else f"{share:.0%}"
    first = (f"{subject} {amount} of the variance{before} in {size}.", *gradient_sentences(results))
    return (*first, *protection_sentences(results), *_sharing(factors), *_trust(factors), *link_sentences(results))


def _sharing(factors: pd.DataFrame) -> Iterator[str]:
    """Say which factors several views have, and which are one view's own."""
    if "views" not in factors:
        return
    is_shared = factors["views"].str.contains(", ", regex=False)
    if is_shared.any():
        yield _about(factors[is_shared], "is", "are", "shared between views")
    else:
        yield "The views share no factor."
    private = factors[~is_shared & (factors["views"] != "")].groupby("views", sort=False)
    for view, own in private:
        yield _about(own, "is", "are", f"only in {view}")


def _trust(factors: pd.DataFrame) -> Iterator[str]:
    emptied, is_small = factors["variance_share"] == 0, factors["agreement_line"] > TOO_SMALL
    kinds = factors["grade"].mask((factors["grade"] == "weak") & is_small, "untold").mask(emptied, "emptied")
    kinds = kinds.mask((kinds == "technical") & ~(factors["technical_correlation"].abs() >= TRACKS), "levelled")
    graded, halves = dict(list(factors.groupby(kinds))), "in separate halves of the samples"
    if "reproducible" in graded:
        yield _about(graded["reproducible"], "comes", "come", f"back {halves}")
    if "technical" in graded:
        tracked = f"each sample's {_measures(graded['technical']['technical_measure'])}, and may be technical"
        yield _about(graded["technical"], "tracks", "track", tracked)
    if "levelled" in graded:
        yield _about(graded["levelled"], "moves", "move", "features by their level alone, and may be technical")
    if "one-sample" in graded:
        makers = graded["one-sample"]["made_by"]
        few = "one sample" if (makers == graded["one-sample"]["top_sample"]).all() else "very few samples"
        yield _about(graded["one-sample"], "rests", "each rest", f"on {few} ({'; '.join(makers.unique()[:_NAMED])})")
    if "weak" in graded:
        yield _about(graded["weak"], "does", "do", f"not come back clearly {halves}, and may change with more data")
    if "untold" in graded:
        untold = "be confirmed or ruled out: the study is too small to tell, with too few independent samples in a half"
        yield _about(graded["untold"], "cannot", "cannot", f"{untold}. Here weak does not mean false")
    elif is_small.all():
        yield "The study is small: with too few independent samples in a half, only a strong factor can come back."
    if "unchecked" in graded:
        yield _about(graded["unchecked"], "was", "were", f"not tested {halves}")
    if "emptied" in graded:
        yield _about(graded["emptied"], "was", "were", "emptied by the penalty")


def _measures(names: pd.Series) -> str:
    by_view: dict[str, list[str]] = {}
    for view, _, measure in (name.rpartition(":") for name in names.unique()):
        by_view.setdefault(view, []).append(_MEASURES.get(measure, measure))
    return ", or ".join(" or ".join(own) + f" in the view {view}" * bool(view) for view, own in by_view.items())


def _about(factors: pd.DataFrame, singular: str, plural: str, rest: str) -> str:
    names = list(factors.index)
    return f"{listed(names)} {singular if len(names) == 1 else plural} {rest}."
