"""All that the page says about one factor."""

import math
from dataclasses import dataclass
from typing import Any

from loadstone.checks.grades import TOO_SMALL
from loadstone.checks.replication import NOTABLE_SHRINKAGE
from loadstone.checks.technical import TRACKS
from loadstone.errors import counted
from loadstone.report.figures.factors import variance_shares
from loadstone.report.figures.features import feature_heatmap, strongest, top_features
from loadstone.report.figures.style import Figure
from loadstone.report.figures.survival import scores_against
from loadstone.report.labels import decimal, percent
from loadstone.report.links import significant_links, telling_trait
from loadstone.report.view_words import InView, in_views
from loadstone.results import Results

MOST_CARDS = 100
_POINTS_IN_ALL, _POINTS_IN_ONE = 40_000, 2000  # of the cards' score plots
_LEADS, _NAMED, _LINKS, _MEASURES, _SETS = 4, 6, 4, 2, 5


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Card:
    factor: Any  # its row of `Results.factors`
    size: str  # its share of the variance, in words
    trust: str  # what its grade means for the reader
    rising: list[str]  # names of its few top features with a positive loading
    falling: list[str]  # and with a negative one
    views: list[InView]  # if there are several
    traits: list[Any]  # its significant rows of `Results.associations`
    measures: list[Any]  # the same, for measures of quality
    gene_sets: list[Any]  # rows of `Results.enrichment`
    scores: Figure
    features: Figure
    heatmap: Figure


def cards(results: Results) -> list[Card]:
    """Return the cards of the first `MOST_CARDS` factors."""
    links, factors = significant_links(results.associations), results.factors.head(MOST_CARDS)
    gene_sets = list(results.enrichment.groupby("factor").head(_SETS).itertuples())
    shares, qualifier = variance_shares(results)
    most_points, made = min(_POINTS_IN_ALL // max(len(factors), 1), _POINTS_IN_ONE), []
    for factor in factors.itertuples():
        name = factor.Index
        rows, own = strongest(results, name), links.get(name, [])
        top = strongest(results, name, min(_NAMED, max(int(factor.n_features), 1)))
        names, is_rising = results.features["name"].iloc[top], results.loadings[name].to_numpy()[top] > 0
        made.append(
            Card(
                factor=factor,
                size=f"{percent(shares[name])} of variance{qualifier}",
                trust=_trust(factor, rows.size > 0, len(results.scores)),
                rising=names[is_rising].unique().tolist(),
                falling=names[~is_rising][::-1].unique().tolist(),
                views=in_views(results, name),
                traits=[link for link in own if link.source == "trait"][:_LINKS],
                measures=[link for link in own if link.source == "quality"][:_MEASURES],
                gene_sets=[row for row in gene_sets if row.factor == name],
                scores=scores_against(results, results.scores[name], telling_trait(results, name, own), most_points),
                features=top_features(results, name, rows),
                heatmap=feature_heatmap(results, name, rows),
            )
        )
    return made


def leads(made: list[Card]) -> list[Card]:
    """Return the few factors to read first, led by those with a trait or a gene set.

    They are the reproducible ones and, in a study too small to tell, those that go with a trait.
    """
    trusted = [
        card
        for card in made
        if card.features.data
        and (card.factor.grade in ("reproducible", "unchecked") or (_is_untold(card.factor) and card.factor.best_trait))
    ]
    return sorted(trusted, key=lambda card: not (card.factor.best_trait or card.factor.best_gene_set))[:_LEADS]


def _is_untold(factor: Any) -> bool:
    return bool(factor.grade == "weak" and factor.agreement_line > TOO_SMALL)


def _trust(factor: Any, has_loadings: bool, n: int) -> str:
    if not has_loadings:
        return "The penalty set every loading of this factor to zero, so it describes nothing."
    correlation = decimal(factor.technical_correlation, signed=True)
    tracks = "and it" if abs(factor.technical_correlation) >= TRACKS else "though by itself it barely"
    is_alone = factor.made_by in ("", factor.top_sample)
    said = {
        "reproducible": "It comes back when separate halves of the samples are fitted afresh.",
        "weak": "Separate halves of the samples do not clearly agree on it, so it may change with more data.",
        "untold": "The study is too small for its halves to confirm it or rule it out, so weak does not mean false. "
        "Judge it by whether it follows the design.",
        "unchecked": "It was not tested in separate halves of the samples, so it may not replicate.",
        "technical": f"It may reflect how the samples were measured, {tracks} tracks a measure of sample quality, "
        f"{factor.technical_measure} (correlation {correlation}).",
        "one-sample": f"Of {counted(n, 'sample')}, {factor.top_sample} alone holds {factor.top_sample_share:.0%} "
        "of its score variance. Check that sample before you read anything into it.",
        "few": "They hold over half of its score variance. Check those samples before you read anything into it.",
    }["untold" if _is_untold(factor) else "few" if factor.grade == "one-sample" and not is_alone else factor.grade]
    if math.isfinite(factor.score_shrinkage) and factor.score_shrinkage < NOTABLE_SHRINKAGE:
        said += f" The scores of new samples would spread about {factor.score_shrinkage:.0%} as widely as these."
    return said
