"""Protected traits in a run: what was asked for, the hidden covariates, and how far they can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from loadstone import notes
from loadstone.analysis.annotations import chosen_columns
from loadstone.analysis.inputs import controls_file
from loadstone.dataset.controls import controls_among, known_as
from loadstone.dataset.views import Dataset
from loadstone.errors import InputError, counted, listed
from loadstone.fitting import Fit, Method
from loadstone.fitting.protection import effects_in, protecting, unprotected, with_protected
from loadstone.fitting.scorer import Scorer
from loadstone.matrix import as_matrix
from loadstone.matrix.products import ROWS
from loadstone.meaning.confounding import share_explained
from loadstone.meaning.feature_tests import BINS, discoveries, p_values, share_affected
from loadstone.meaning.traits import SIGNIFICANT
from loadstone.model.orientation import factor_names
from loadstone.options import Options
from loadstone.reading.id_lists import read_ids
from loadstone.results import Results
from loadstone.solvers.confounding import Effects

_INSEPARABLE = 0.8  # of a trait's variation; a test then needs five times the samples
_MOSTLY = 0.5  # of a trait's variation, of the features, or of the discoveries
_WORTH_NAMING = 0.1  # of a factor's variance
_MANY_HITS = 20  # of which it is worth telling that most are lost
_BY_CHANCE = 3.0  # standard errors of the share of features that are affected


@dataclass(frozen=True, slots=True, eq=False)
class Adjustment:
    """What scores a run's samples and new ones, once any protected traits are allowed for."""

    scorer: Scorer
    scores: np.ndarray  # (n, q)
    effects: Effects | None  # if there are factors, and a design for them to go with


def with_named_traits(dataset: Dataset, options: Options, method: Method) -> Dataset:
    """Protect the traits that the options name, and mark any control features."""
    names, controls = chosen_columns(dataset.traits, options.protect, "protected traits"), options.controls
    if not names:
        if controls is not None:
            raise InputError("Control features serve to protect a trait. Name it with --protect, or leave them out.")
        return dataset
    if path := controls_file(controls):
        controls = read_ids(path, set().union(*known_as(dataset.view)))
    elif isinstance(controls, str):
        controls = [name for each in controls.split(",") if (name := each.strip())]
    dataset = replace(dataset, controls=controls_among(dataset.view, controls))
    return with_protected(dataset, dataset.traits[names], method)


def adjustment(fit: Fit, dataset: Dataset, scores: np.ndarray) -> Adjustment:
    """Turn the fit's own `scores` into hidden covariates, if a trait is protected."""
    design = dataset.design
    if not (design.n_protected or (design.coding.covariates and fit.n_factors)):
        return Adjustment(fit.scorer, scores, None)
    effects = effects_in(fit, dataset)
    if not design.n_protected:
        return Adjustment(fit.scorer, scores, effects)
    scorer = protecting(fit, dataset, effects)
    return Adjustment(scorer, scorer.scores(unprotected(dataset)), effects)


def protection_tables(dataset: Dataset, scores: np.ndarray, record: dict[str, Any]) -> dict[str, Any]:
    """Return `Results.protected` and `Results.p_values`, add to `record`, and tell of what cannot be trusted."""
    design, names, controls = dataset.design, dataset.design.coding.names(protected=True), dataset.controls
    record |= {"protected": {}, "n_controls": None if controls is None else int(controls.sum())}
    if not names:
        return {}
    known = np.flatnonzero(dataset.traits[names].notna().all(axis=1))
    matrix, columns, scores = dataset.matrix.take(known, ROWS), design.columns[known], scores[known]
    spans, adjusted = design.coding.spans(protected=True), np.hstack([columns, scores])
    before, after = p_values(matrix, columns, spans), p_values(matrix, adjusted, spans)
    factors, shares, counts = pd.Index(factor_names(scores.shape[1]), name="factor"), {}, {}
    for name, span, *tests in zip(names, spans, before, after, strict=True):
        own, others = columns[:, span], np.delete(columns, span, axis=1)
        shares[name] = np.array([share_explained(column[:, None], own, others) for column in scores.T])
        is_linked, unlinked = shares[name] >= _WORTH_NAMING, tests[1]
        if is_linked.any():  # to leave out a factor that goes with the trait by chance would give false hits
            (p,) = p_values(as_matrix(scores[:, is_linked]), columns, [span])
            is_linked[is_linked] = p * len(factors) < SIGNIFICANT
        if is_linked.any():
            (unlinked,) = p_values(matrix, np.hstack([columns, scores[:, ~is_linked]]), [span])
        record["protected"][name] = figures = {
            "share_in_covariates": share_explained(own, others, others[:, :1]),
            "share_in_scores": share_explained(own, scores, others),
            "share_affected": share_affected(tests[1]),
            "hits_before": discoveries(tests[0]),
            "hits_after": discoveries(tests[1]),
            "linked_factors": list(factors[is_linked]),
            "hits_without_linked": discoveries(unlinked),
            "is_of_groups": _is_of_groups(own, None if design.groups is None else design.groups[known]),
        }
        for stage, p in zip(("before", "after"), tests, strict=True):
            counts[name, stage] = np.histogram(p, BINS, (0, 1))[0]
        _tell_of(name, figures, dataset, tested=len(tests[1]))
    table = pd.DataFrame(counts, pd.Index(np.arange(1, BINS + 1) / BINS, name="up_to"))
    return {
        "protected": pd.DataFrame(shares, factors, dtype=float),
        "p_values": table.rename_axis(columns=["trait", "stage"]).T.stack().rename("count").reset_index(),
    }


def _is_of_groups(columns: np.ndarray, groups: np.ndarray | None) -> bool:
    """Tell whether a trait is the same throughout each group, or has each value in a group twice or more on average."""
    if groups is None:
        return False
    distinct = len(np.unique(np.column_stack([groups, columns]), axis=0))
    return distinct <= max(len(np.unique(groups)), len(groups) // 2)


def absorbing_factors(figures: dict[str, Any]) -> list[str]:
    """Return the factors that go with a protected trait, if they take most of its discoveries."""
    most = figures["hits_without_linked"]
    return figures["linked_factors"] if most >= _MANY_HITS and figures["hits_after"] < _MOSTLY * most else []


def _tell_of(name: str, figures: dict[str, Any], dataset: Dataset, tested: int) -> None:
    is_assumed = dataset.controls is None and tested > 0  # that most features are unaffected
    if (share := figures["share_in_covariates"]) >= _MOSTLY:
        others = [each.name for each in dataset.design.coding.covariates if each.name != name]
        outcome = "they can hardly be told apart" if share >= _INSEPARABLE else "its test loses power"
        text = f"{share:.0%} of {name} goes with {listed(others)}, so {outcome}. Only the rest can show its effects."
        notes.tell(notes.Note("confounded trait", text, "finding"))
    if (share := figures["share_in_scores"]) >= _INSEPARABLE:
        notes.warn(
            "inseparable trait",
            f"{name} and the hidden factors cannot be told apart: they account for {share:.0%} of it. A test beside "
            f"these scores finds little, and without them any difference may be the factors' and not the trait's.",
        )
    if linked := absorbing_factors(figures):
        these, them = listed(linked, len(linked)), "it" if len(linked) == 1 else "them"
        text = (
            f"Most of what differs with {name} lies along the hidden factors: without {these}, its test finds "
            f"{counted(figures['hits_without_linked'], 'feature')}, and beside all the scores those discoveries fall "
            f"to {figures['hits_after']:,}. Only the study's design can say which is right. If a batch may go with "
            f"{name}, keep {them}. If {name} is the cause, as in a randomised experiment, leave {them} out of the test"
            f"{', or give features that it is known to leave alone as --controls' * is_assumed}."
        )
        notes.tell(notes.Note("trait along factors", text, "finding"))
    if figures["is_of_groups"]:  # the tests then overstate their evidence, and with it the share that is affected
        unit = dataset.design.group_name or "group"
        notes.warn(
            "trait of groups",
            f"Samples share their value of {name} within each {unit}, so a test that counts them as replicates gives "
            f"false hits, with these scores or without. Average or add up each {unit}'s samples of one value, and fit "
            "those.",
        )
    elif is_assumed and (share := figures["share_affected"]) > _MOSTLY + _BY_CHANCE / (2 * np.sqrt(tested)):
        notes.warn(
            "most features affected",
            f"Protecting {name} assumes that most features are unaffected, but at least {share:.0%} differ with it. "
            f"Its own effects and those of a batch that goes with it then cannot be told apart. If you know "
            "features that it leaves alone, give them as --controls (controls= in Python).",
        )


def protection_sentences(results: Results) -> Iterator[str]:
    """Say, for the verdict, what the scores are and how far they go with each protected trait."""
    if results.protected is None:
        return
    names = listed(list(results.protected.columns))
    if not results.n_factors:
        yield f"Without a factor, there are no hidden covariates to put beside {names}."
        return
    yield (
        f"The effects of {names} were kept out of the factors, whose scores are hidden covariates. "
        f"Put all of them beside {names} in a test, whatever their grades."
    )
    for name, shares in results.protected.items():
        figures, largest = results.run["protected"][name], shares[shares >= _WORTH_NAMING].nlargest(4)
        parts = listed([f"{share:.0%} of {factor}" for factor, share in largest.items()])
        share = figures["share_in_scores"]
        together = f"{share:.0%} of it" if share else "no more of it than chance would"
        yield (
            f"{name} goes with {parts or f'under {_WORTH_NAMING:.0%} of any factor'}, and the factors together account "
            f"for {together}{', so the two cannot be told apart' * (share >= _INSEPARABLE)}. At a false "
            f"discovery rate of 5% its test finds {counted(figures['hits_after'], 'feature')} beside the scores, and "
            f"{figures['hits_before']:,} without them."
        )
