"""The method for any prior: choose a strength if it has one, descend from each start, and keep the best."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from loadstone import notes
from loadstone.dataset.standardization import Scaling, Standardized
from loadstone.errors import InputError, counted, examples, require_count, require_strength
from loadstone.fitting.result import Fit, Method
from loadstone.fitting.steps import warn_unless
from loadstone.model.alignment import congruence, match_columns
from loadstone.model.orientation import factor_names
from loadstone.model.rotation import find_rotation
from loadstone.model.validation import finite_copy
from loadstone.priors import Penalty, Prior
from loadstone.selection.strength import ROUGH_TOL, RULES, StrengthSearch, noise_threshold
from loadstone.solvers.alternation import Descent, Scheme
from loadstone.solvers.common_factors import precision_for, rough_tol
from loadstone.solvers.factors import FLOOR
from loadstone.solvers.penalized import first_scores, from_starts, last_step
from loadstone.solvers.problem import Problem, prepare

_SINGLE_TOL = 1e-4  # the tightest tolerance at which float32 products can still judge a step
_MOSTLY_SHRUNK = 1.0  # a ridge above this leaves under half of each loading, and a quarter of the variance


@dataclass(frozen=True, kw_only=True, eq=False)
class Penalized(Method):
    """The options of `PenalizedFactorAnalysis`. In a fit, `prior` has its strength, in units of the noise level."""

    shrinks = True

    prior: Prior
    strength: float | str = "auto"
    weights: Any = None
    correlated: bool | None = None
    n_init: int = 1
    max_iter: int = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n_init", require_count("n_init", self.n_init, 1))
        if not (isinstance(self.strength, str) and self.strength in RULES):
            require_strength(self.strength, '"auto", "cv", "bic" or ')
        if not isinstance(self.correlated, bool | np.bool_ | None):
            raise InputError(f"correlated must be True, False or None, not {self.correlated!r}.")
        if isinstance(self.weights, str) and self.weights != "noise":
            raise InputError(f'weights must be None, "noise" or a variance for each feature, not {self.weights!r}.')
        if not self.prior.sparse_share and self.correlated:
            raise InputError(
                "Ridge cannot tell how factors are correlated, since it favours no pattern of loadings. "
                'Use correlated=False, a sparse penalty, or FactorAnalysis(rotation="oblimin").'
            )
        if self.learns and (self.strength != "auto" or not isinstance(self.weights, str | None)):
            raise InputError(
                f'penalty="{self.prior.name}" learns its shrinkage and the noise variances from the data. '
                "Leave strength and weights at their defaults, or choose another penalty."
            )

    @property
    def learns(self) -> bool:
        """Whether the prior finds its own shrinkage and the features' noise, where a penalty is given both."""
        return not isinstance(self.prior, Penalty)

    @property
    def is_sparse(self) -> bool:
        return self.prior.sparse_share > 0 and self.strength != 0

    @property
    def is_correlated(self) -> bool:
        return self.is_sparse and bool(self.prior.correlated if self.correlated is None else self.correlated)

    def for_features(self, columns: np.ndarray) -> Self:
        return (
            self if isinstance(self.weights, str | None) else replace(self, weights=np.asarray(self.weights)[columns])
        )

    def dtype(self, shape: tuple[int, int]) -> str:
        is_tight = not self.is_sparse or (self.tol is not None and self.tol < _SINGLE_TOL)
        return "float64" if is_tight else precision_for(shape, None)[1]

    def solve(self, scaled: Standardized, q: int) -> Fit:
        problem, prior, tol = self.problem(scaled, q), self.prior, self.tol or self.prior.tol
        scaled = problem.scaled
        if isinstance(prior, Penalty):
            if isinstance(self.strength, str):
                prior = self.search(problem, q, prior).choose(self.strength)
            else:
                prior = prior.at(self.strength).rescaled(1 / problem.unit)
        scheme = prior.scheme(problem, self.is_correlated)
        starts = self._starts(scheme, q, self.n_init if self.is_sparse else 1, tol)  # else every rotation is as good
        best, units = min(starts, key=lambda start: start.point.value), self.units(scaled.scaling)[:, None]
        found, inclusion = self._fitted(scheme, best, q, exact=True), scheme.inclusion(best.point)
        reference = _padded(scheme.reported(best.point).T, q) * units
        found = replace(
            found,
            method=replace(self, prior=prior.rescaled(1 / noise_threshold(problem, q))),
            inclusion=None if inclusion is None else scaled.scaling.expanded(_padded(inclusion.T, q)),
            objectives=tuple([value * problem.unit**2 for value in start.history] for start in starts),
            start_congruences=np.array([_matched(scheme.reported(each.point).T * units, reference) for each in starts]),
        ).oriented()
        warn_unless(best.converged, best.n_iter)
        self._warn_of_losses(found, prior, best.n_collapsed)
        return replace(found, record=self._record(found, prior.rescaled(problem.unit), tol, best.n_collapsed))

    def refit(self, scaled: Standardized, q: int) -> Fit:
        problem = self.problem(scaled, q, rough_tol(scaled))
        scheme = self.prior.rescaled(noise_threshold(problem, q)).scheme(problem, self.is_correlated)
        return self._fitted(scheme, self._starts(scheme, q, 1, ROUGH_TOL)[0], q, exact=False)

    def problem(self, scaled: Standardized, q: int, tol: float | None = None) -> Problem:
        """Give each feature's loss its scale. Any model of the noise and the gaps is fitted to within `tol` nats."""
        by_noise = isinstance(self.weights, str)
        tol = tol or (precision_for(scaled.Z.shape, None)[0] if by_noise else rough_tol(scaled))
        return prepare(scaled, q, None if by_noise and not self.learns else self._scales, tol=tol, seed=self.seed)

    def _scales(self, scaling: Scaling) -> np.ndarray:
        active, p = scaling.active, len(scaling.deviations)
        if self.learns or self.weights is None:
            return np.ones(len(active)) if self.learns else self.units(scaling)
        variances = finite_copy(self.weights, "weights")
        if variances.shape != (p,) or (variances[active] <= 0).any():
            raise InputError(
                f"weights must hold a positive noise variance for each of the {p:,} features, but has the shape "
                f"{variances.shape} and a least value of {variances.min(initial=np.inf):.3g}."
            )
        return np.asarray(self.units(scaling) / np.sqrt(variances[active]))

    def search(self, problem: Problem, q: int, penalty: Penalty) -> StrengthSearch:
        return StrengthSearch(problem, q, penalty, self.is_correlated, self.max_iter, self.seed)

    def _starts(self, scheme: Scheme, q: int, count: int, tol: float) -> list[Descent]:
        scores = first_scores(scheme.problem, q, self.seed, rotated=self.is_sparse)
        return from_starts(scheme, scores, count, tol=tol, max_iter=self.max_iter, seed=self.seed)

    def _fitted(self, scheme: Scheme, descent: Descent, q: int, exact: bool) -> Fit:
        """Return the fit at the end of a descent, with a column of zeros for each emptied factor."""
        problem, scaled, last = scheme.problem, scheme.problem.scaled, last_step(scheme, descent.point, exact)
        loadings, score_map, left = last.loadings.T, last.score_weights.T, len(last.loadings)
        unshrunk, unique, gram = problem.regression(last.scores, last.cross)
        variances, phi = np.einsum("jk,jk->j", unshrunk @ gram, unshrunk) + unique, np.eye(q)
        if self.is_correlated:
            phi[:left, :left] = gram
        if not self.is_sparse:
            turn = find_rotation(loadings * problem.scales[:, None], "varimax").transform
            loadings, score_map, unshrunk = loadings @ turn, score_map @ turn, unshrunk @ turn
        return Fit.of(
            self,
            scaled.scaling,
            _padded(loadings, q),
            np.maximum(variances - np.einsum("jk,jk->j", loadings @ phi[:left, :left], loadings), FLOOR),
            (_padded(unshrunk, q), np.maximum(unique, FLOOR)),
            coding=scaled.design.coding,
            factor_covariance=phi,
            total_variance=float(variances @ self.units(scaled.scaling) ** 2),
            score_map=_padded(score_map, q),
            converged=descent.converged,
            n_iter=descent.n_iter,
        )

    def _record(self, found: Fit, prior: Prior, tol: float, n_collapsed: int) -> dict[str, Any]:
        shrinkage: dict[str, Any] = {"strength": None, "strength_rule": None, "weights": "learned"}
        if isinstance(prior, Penalty):
            shrinkage = prior.shape() | {"strength": prior.strength}
            shrinkage["strength_rule"] = self.strength if isinstance(self.strength, str) else "given"
            shrinkage["weights"] = self.weights if isinstance(self.weights, str | None) else "given"
        ends = [history[-1] for history in found.objectives]
        agreement = np.delete(np.asarray(found.start_congruences), found.emptied, axis=1)
        return {
            "method": "penalised",
            "normalisation": "scores of unit variance, " + ("correlated" if self.is_correlated else "uncorrelated"),
            "rotation": "set by the penalty" if self.is_sparse else "varimax",
            "penalty": prior.name,
            **shrinkage,
            "start": "principal components after varimax",
            "n_init": len(ends),
            "best_start": int(np.argmin(ends)),
            "least_start_congruence": float(agreement.min(initial=1.0)),
            "objective": float(min(ends)),
            "tol": float(tol),
            "nonzero_share": float(np.count_nonzero(found.loadings) / max(found.loadings.size, 1)),
            "variance_explained": float(found.variance_shares().sum()),
            "refit_variance_explained": float(found.variance_shares(shrunk=False).sum()),
            "emptied_factors": [factor_names(found.n_factors)[k] for k in found.emptied],
            "n_collapsed": n_collapsed,
        }

    def _warn_of_losses(self, found: Fit, prior: Prior, n_collapsed: int) -> None:
        """Say if factors were emptied, or if a ridge has left little of the signal."""
        if emptied := [factor_names(found.n_factors)[k] for k in found.emptied]:
            collapsed = f", {n_collapsed} after collapsing onto one feature" if n_collapsed else ""
            weaker = " or use a weaker penalty" if self.is_sparse and not self.learns else ""
            notes.warn(
                "emptied factors",
                f"{len(emptied)} of {counted(found.n_factors, 'factor')} emptied ({examples(emptied)}){collapsed}. "
                f"An emptied factor has loadings and scores of 0. Fit fewer factors{weaker}.",
            )
        if isinstance(prior, Penalty) and prior.ridge > _MOSTLY_SHRUNK and found.loadings.any():
            notes.warn(
                "shrinkage",
                f"A ridge of {prior.ridge:.3g} shrinks most of the signal away: each loading keeps at most "
                f"{1 / (1 + prior.ridge):.1%} of its size. refit_model_ holds the unshrunk loadings.",
            )


def _padded(columns: np.ndarray, q: int) -> np.ndarray:
    return columns if columns.shape[1] == q else np.pad(columns, ((0, 0), (0, q - columns.shape[1])))


def _matched(loadings: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return each reference factor's (q,) congruence with its match, or 0 if it has none."""
    cosines = congruence(_padded(loadings, reference.shape[1]), reference)
    order, signs = match_columns(cosines)
    return cosines[order, range(len(order))] * signs
