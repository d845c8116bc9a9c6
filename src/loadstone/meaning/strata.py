"""Tests of a trait whose replicates are groups of samples, such as donors.

Every group has the same weight. What differs between the groups is tested on their means. What differs within them is
tested by how well the groups' own effects agree. For two levels, these are the t tests of the means and of the
differences. A trait that does both has its two p-values joined.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from loadstone.dataset.design import numbered
from loadstone.meaning.traits import (
    FEWEST_SAMPLES,
    NOTHING_LEFT,
    SIGNIFICANT,
    SMALLEST_P,
    Trait,
    f_test,
    rarest_arrangement,
    whitener,
)

TOO_FEW = "too few groups"

_FAR = 4.0  # median absolute deviations, which is 2.7 standard deviations: no value counts as further out
_MOST_CELLS = 2**22  # in the groups' tables of levels by levels


@dataclass(frozen=True, slots=True, eq=False)
class Evidence:
    """What one comparison says of a trait and each of q columns of scores."""

    comparison: str  # as in associations.tsv
    p: np.ndarray  # (q,)
    slopes: np.ndarray  # (q,) whose signs are those of the effect, for numbers and truth values
    information: np.ndarray | float = 1.0  # the precision of the effect


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Strata:
    """The scores and covariates of n samples, each as the means of G groups and the deviations from those."""

    groups: np.ndarray  # (n,) numbers from 0
    averaging: Any  # (G, n), sparse
    means: np.ndarray  # (G, q)
    deviations: np.ndarray  # (n, q)
    covariate_means: np.ndarray  # (G, k) orthonormal: the constant, and what differs mostly between the groups
    covariate_deviations: np.ndarray  # (n, k') all that differs within them

    @classmethod
    def of(cls, groups: np.ndarray, scores: np.ndarray, columns: np.ndarray) -> "Strata":
        """Divide (n, q) `scores` and a design's `columns` by (n,) `groups`."""
        groups = numbered(groups)
        weights = 1 / np.bincount(groups)[groups]
        averaging = sparse.csr_array((weights, (groups, np.arange(len(groups)))))
        count, means = averaging.shape[0], averaging @ columns
        deviations, means = columns - means[groups], means - means.mean(axis=0)
        between = means.T @ means
        axes = whitener(between + deviations.T @ (deviations * weights[:, None]), count)
        shares, turn = np.linalg.eigh(axes.T @ between @ axes)
        # The fit removed a covariate that differs mostly within groups at little cost to their means.
        mostly, partly = shares > 0.5, shares < 1 - NOTHING_LEFT**0.5
        basis = means @ (axes @ turn[:, mostly] / np.sqrt(shares[mostly]))
        means = averaging @ scores
        return cls(
            groups=groups,
            averaging=averaging,
            means=means,
            deviations=_tamed_deviations(scores, groups, averaging),
            covariate_means=np.column_stack([np.full(count, count**-0.5), basis]),
            covariate_deviations=deviations @ (axes @ turn[:, partly] * np.sqrt(count)),
        )

    def test(self, trait: Trait) -> Evidence:
        """Test the trait's observed samples, which must be those of these strata."""
        count, values = len(self.means), trait.values[trait.observed]
        if trait.kind == "boolean":
            values = (trait.levels == "True")[values] * 1.0
        if trait.kind == "categorical":
            columns = _indicators(values, self.groups, int(np.sqrt(_MOST_CELLS / count)))
            means, within = (self.averaging @ columns).toarray(), columns
        else:
            values = (values - values.mean())[:, None] / values.std()
            means = _tamed(self.averaging @ values)
            within = sparse.csr_array(_tamed_deviations(values, self.groups, self.averaging))
        some = np.empty(count, trait.values.dtype)
        some[self.groups] = trait.values[trait.observed]
        varies = np.bincount(self.groups, trait.values[trait.observed] != some[self.groups], count) > 0
        found = [self._between(means, trait.has_levels and not varies.any())]
        if varies.any():
            found.append(self._within(within, int(varies.sum())))
        return _joined(found)

    def _between(self, means: np.ndarray, has_levels: bool) -> Evidence:
        """Regress the groups' mean scores on the (G, d) `means` of a trait's columns."""
        if has_levels:  # a group whose level has no column takes no part
            rows = means.any(axis=1)
            basis = self.covariate_means[rows]
            basis, means, scores = basis @ whitener(basis.T @ basis, 1), means[rows], self.means[rows]
        else:
            basis, scores = self.covariate_means, self.means
        if len(means) < 2:
            return _untested(scores.shape[1])
        x, y = (each - basis @ (basis.T @ each) for each in (means, _tamed(scores)))
        axes, cross, total = whitener(x.T @ x, len(x)), x.T @ y, np.square(y).sum(axis=0)
        dof, tested = len(x) - basis.shape[1], axes.shape[1]
        if not 0 < tested < dof:
            return _untested(scores.shape[1])
        varies = total > NOTHING_LEFT * len(x)
        explained = np.divide(np.square(axes.T @ cross).sum(axis=0), total, out=np.zeros_like(total), where=varies)
        p = f_test(1 - explained, tested, dof - tested)[1]
        rarest = rarest_arrangement(np.unique(means.round(12), axis=0, return_counts=True)[1], not has_levels)
        if rarest >= SIGNIFICANT:
            return Evidence(TOO_FEW, np.maximum(p, rarest), cross[0])
        return Evidence("between groups", p, cross[0], np.square(x).sum() * dof / np.where(varies, total, np.inf))

    def _within(self, columns: Any, count: int) -> Evidence:
        """Compare the common effect of the sparse (n, d) `columns` with the scatter of each group's own.

        The scatter is scaled to be unbiased, and has Satterthwaite's degrees of freedom, were all groups equally
        variable. Those are fewer where some levels scatter more than others.
        """
        grams, cross = self._by_group(sparse.hstack([sparse.csr_array(self.covariate_deviations), columns], "csr"))
        total, k = grams.sum(axis=0), self.covariate_deviations.shape[1]
        known = np.eye(len(total), k) @ whitener(total[:k, :k], len(grams))
        own = np.eye(len(total))[:, k:] - known @ (known.T @ total[:, k:])
        spread = own.T @ total @ own
        axes = own @ whitener(spread, 1)
        if not (d := axes.shape[1]):
            return _untested(cross.shape[2])
        basis = np.hstack([axes, known])
        effects, parts, shares = basis.T @ cross.sum(axis=0), axes.T @ cross, axes.T @ grams @ basis
        errors, slopes = parts - shares @ effects, own[:, 0] @ cross.sum(axis=0)
        # A group's error lacks the share of the common effect that it sets itself.
        squared, flat = shares @ shares.mT, shares.reshape(-1, basis.shape[1])
        if (expected := d - np.square(shares).sum()) < NOTHING_LEFT**0.5:
            return Evidence(TOO_FEW, np.ones_like(slopes), slopes)
        variance = (shares[:, :, :d] * (shares[:, :, :d] - 2 * squared)).sum() + np.square(flat.T @ flat).sum()
        dof, sizes = expected**2 / variance, np.square(errors).sum(axis=(0, 1))
        signal, evenness = np.square(effects[:d]).sum(axis=0), _sphericity(errors, count)
        varies = sizes + signal > NOTHING_LEFT
        noise = sizes / expected * dof
        left = np.divide(noise, noise + signal, out=np.ones_like(noise), where=varies)
        p = f_test(left, evenness * d, evenness * dof)[1]
        if count < FEWEST_SAMPLES:
            return Evidence(TOO_FEW, np.maximum(p, 2.0 ** (1 - count)), slopes)
        information = np.trace(spread) * d / np.where(varies, np.square(parts).sum(axis=(0, 1)), np.inf)
        return Evidence("within groups", p, slopes, information)

    def _by_group(self, columns: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's (G, m, m) covariances of sparse `columns`, and the (G, m, q) ones with the scores."""
        count, m, cells = len(self.means), columns.shape[1], columns.tocoo()
        groups = self.groups[cells.row]
        weighted = cells.data / np.bincount(self.groups)[groups]
        apart = sparse.csr_array((weighted, (groups * m + cells.col, cells.row)), (count * m, columns.shape[0]))
        means = apart.sum(axis=1).reshape(count, m, 1)
        grams = (apart @ columns).toarray().reshape(count, m, m) - means * means.mT
        return grams, (apart @ self.deviations).reshape(count, m, -1)


def lone_groups(scores: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each column of (n, q) scores, the group without which it varies least, and the share that is lost."""
    members, scores = (
        sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups))))),
        scores - scores.mean(0),
    )
    others, squares = len(groups) - np.bincount(groups)[:, None], members @ np.square(scores)
    left = (squares.sum(axis=0) - squares - np.square(members @ scores) / others) / np.maximum(others - 1, 1)
    whole = squares.sum(axis=0) / (len(groups) - 1)
    # Neither of two groups is the odd one out, and nor is one that holds most of the samples.
    lost = np.where(
        (2 * others > len(groups)) & (len(others) > 2) & (whole > 0), 1 - left / np.maximum(whole, SMALLEST_P), 0
    )
    return lost.argmax(axis=0), lost.max(axis=0)


def _sphericity(errors: np.ndarray, count: int) -> np.ndarray:
    """Return the (q,) shares of the d dimensions that (G, d, q) `errors` fill, of which `count` are not zero."""
    d, scatter = errors.shape[1], errors.T @ errors.transpose(2, 0, 1)
    seen = np.trace(scatter, axis1=1, axis2=2) ** 2 / np.maximum(np.square(scatter).sum(axis=(1, 2)), SMALLEST_P)
    unbiased = np.clip((count * seen - 2) / np.maximum(count - 1 - seen, NOTHING_LEFT), 1, d)
    # Greenhouse and Geisser's estimate makes a test timid, and Huynh and Feldt's makes it a little bold.
    return np.sqrt(np.maximum(seen, 1) * unbiased) / d


def _untested(q: int) -> Evidence:
    return Evidence(TOO_FEW, np.ones(q), np.zeros(q))


def _joined(found: list[Evidence]) -> Evidence:
    """Join the independent comparisons that had groups enough, each by its share of the information (Lancaster)."""
    from scipy.special import gammainccinv

    tested = [each for each in found if each.comparison != TOO_FEW]
    if len(tested) < 2:
        return tested[0] if tested else found[-1]
    information = np.array([each.information for each in tested]) + SMALLEST_P
    shares = np.maximum(information / information.sum(axis=0), NOTHING_LEFT)
    # Gamma variables whose shapes add up to 1 have an exponential sum.
    terms = gammainccinv(shares, [each.p for each in tested])
    slopes = np.choose(terms.argmax(axis=0), [each.slopes for each in tested])
    return Evidence("between and within groups", np.maximum(np.exp(-terms.sum(axis=0)), SMALLEST_P), slopes)


def _indicators(levels: np.ndarray, groups: np.ndarray, most: int) -> Any:
    """Return sparse columns for the `most` widespread levels. One that a single group has says nothing of groups."""
    indicators = sparse.csc_array((np.ones(len(levels)), (np.arange(len(levels)), levels)))
    reach = np.bincount(np.unique(groups * indicators.shape[1] + levels) % indicators.shape[1])
    return indicators[:, np.argsort(-reach, kind="stable")[: min(most, np.count_nonzero(reach > 1))]]


def _reach(distances: np.ndarray) -> np.ndarray:
    """Return how far out each column's values may lie, from the groups' (G, m) typical distances from the centre.

    Beyond that they are pulled in, so that a few of them can neither make a link nor hide one.
    """
    reach = _FAR * (1 + _FAR / len(distances)) * np.median(distances, axis=0)  # few groups show the scale less well
    return np.where(reach < NOTHING_LEFT**0.5, np.inf, reach)


def _tamed(means: np.ndarray) -> np.ndarray:
    """Return the groups' (G, m) `means`, with the far ones pulled in."""
    centres = np.median(means, axis=0)
    reach = _reach(np.abs(means - centres))
    return np.clip(means, centres - reach, centres + reach)


def _tamed_deviations(values: np.ndarray, groups: np.ndarray, averaging: Any) -> np.ndarray:
    """Return the deviations of (n, m) `values` from their groups' means, with the far ones pulled in."""
    deviations, repeated = values - (averaging @ values)[groups], np.bincount(groups) > 1
    if repeated.any():
        # For normal values this mean of roots gives the median distance, and it needs no sorting.
        reach = _reach(np.square(averaging @ np.sqrt(np.abs(deviations)))[repeated])
        deviations.clip(-reach, reach, out=deviations)
    return np.asarray(deviations - (averaging @ deviations)[groups])
