"""One word for how far a factor can be trusted, and the reason for it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from loadstone.dataset.design import Design, numbered
from loadstone.errors import listed

# Agreement of the halves' scores. `python -m benchmarks grades` finds that planted factors nearly always reach it if
# they are recovered at 0.95, and never if under 0.5. A random blend of several equal factors agrees at about 0.55.
AGREE = 0.6
TOO_SMALL = 0.7  # a line above this, as for halves of 6 samples or fewer, is one that real factors often miss
REPLICATES = 0.5  # the halves' loadings; asked for only where scores can agree by chance
_SETTLED = 2.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """What is known of one factor. A figure that was not measured is NaN."""

    is_empty: bool
    made_by: list[str]  # the few samples that make it, if any do
    is_technical: bool
    measure: str  # of quality, that its scores track, if any
    agreement: float  # of the halves' scores
    agreement_line: float
    replication: float  # of the halves' loadings
    replication_line: float
    trait: str  # that its scores go with, if any

    def graded(self) -> tuple[str, str]:
        """Return the first grade that applies, and its reason in a few words."""
        # To the two decimals that are shown, so that no factor reads "0.60, under 0.60".
        agreement, replication = round(self.agreement, 2), round(self.replication, 2)
        if self.is_empty:
            return "unchecked" if np.isnan(agreement) else "weak", "emptied by the penalty"
        if self.made_by:
            return "one-sample", f"made by {listed(self.made_by)} alone"
        if self.is_technical:
            tracks = f", and tracks {self.measure}" if self.measure else ""
            return "technical", f"moves features by their level alone{tracks}"
        if np.isnan(agreement):
            return "unchecked", "not tested in halves"
        if agreement >= self.agreement_line and self.agreement_line < 1:
            return "reproducible", f"halves agree on its scores ({agreement:.2f})"
        if agreement >= AGREE and replication >= self.replication_line:
            return "reproducible", f"halves agree on its scores ({agreement:.2f}) and loadings ({replication:.2f})"
        if self.agreement_line > TOO_SMALL:
            follows = f", but goes with {self.trait}" if self.trait else ""
            return "weak", f"too few independent samples to tell{follows}"
        return "weak", f"halves agree too little ({agreement + 0.0:.2f}, under {self.agreement_line:.2f})"


def agreement_lines(scores: np.ndarray, design: Design) -> np.ndarray:
    """Return the (q,) agreement of scores that each factor needs: `AGREE`, or more where noise could give that.

    The line is what the correlation among one half's independent samples passes in 1 split in 20. Its median over the
    splits passes that in about 1 study in 100, as `python -m benchmarks grades` shows. A line of 1 cannot be met.
    """
    independent = _independent_shares(scores, design.groups) * (design.dof + 1)
    return np.maximum(_by_chance(independent / 2 - 1), AGREE)


def are_settled(agreements: np.ndarray, lines: np.ndarray, most: int) -> bool:
    """Tell whether going on to `most` splits is unlikely to move any factor's median agreement across a line.

    Of the (splits, q) `agreements` so far, each is above a line or not. The number still to come above it is then
    beta-binomial, and the total must be expected `_SETTLED` deviations from a half.
    """
    done = len(agreements)
    above = (agreements[:, None] >= np.stack([lines, np.full_like(lines, AGREE)])).sum(axis=0)
    chance, left = (above + 0.5) / (done + 1), most - done
    deviations = np.sqrt(left * chance * (1 - chance) * (most + 1) / (done + 2))
    return bool((np.abs(above + left * chance - most / 2) > _SETTLED * deviations).all())


def replication_line(p: int) -> float:
    """Return the congruence that two halves' loadings on `p` features need, where their scores cannot tell."""
    return max(float(_by_chance(np.array(p / 2))), REPLICATES)  # each half was matched to the same fit


def _by_chance(dimensions: np.ndarray) -> np.ndarray:
    """Return the 95% point of the cosine between random directions, to two decimals."""
    return np.where(dimensions >= 2, np.sqrt(betaincinv(0.5, (np.maximum(dimensions, 2) - 1) / 2, 0.9)), 1.0).round(2)


def _independent_shares(scores: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the (q,) shares of the samples that are in effect independent, for a correlation between two such scores.

    A factor that differs only between groups has one sample for each. One that varies within them has all the samples.
    """
    if groups is None:
        return np.ones(scores.shape[1])
    groups, n = numbered(groups), len(scores)
    sizes, centred = np.bincount(groups), scores - scores.mean(axis=0)
    between = np.array([np.square(np.bincount(groups, column)) @ (1 / sizes) for column in centred.T])
    whole = np.maximum(np.square(centred).sum(axis=0), 1e-300)
    intraclass = np.maximum(1 - (1 - between / whole) * (n - 1) / max(n - len(sizes), 1), 0.0)
    return np.asarray(1 / (1 + (sizes @ sizes / n - 1) * intraclass**2))
