"""Factor models with shrunk or sparse loadings."""

from functools import partial
from typing import Any

import numpy as np

from loadstone.errors import InputError, counted, examples, require_choice
from loadstone.estimators.base import FactorEstimator, Solution, factor_names
from loadstone.estimators.covariates import Coding
from loadstone.estimators.inputs import Data, require_count, warn
from loadstone.fitting.adaptive import Adaptive
from loadstone.fitting.alternation import Descent
from loadstone.fitting.common_factors import precision_for, rough_tol
from loadstone.fitting.fixed_penalty import FixedPenalty
from loadstone.fitting.likelihood import FLOOR
from loadstone.fitting.penalized import PenalizedFit, SchemeFor, finished, first_scores, from_starts, refilled
from loadstone.fitting.penalties import PENALTIES, Family, Penalty, require_strength
from loadstone.fitting.problem import Problem, prepare
from loadstone.fitting.strength import ROUGH_TOL, RULES, Search, noise_threshold
from loadstone.matrix.standardization import Standardized
from loadstone.model.alignment import congruence, match_columns
from loadstone.model.factor_model import FactorModel
from loadstone.model.orientation import factor_variances
from loadstone.model.validation import finite_copy

_DEFAULT_TOL = 1e-4
_SINGLE_TOL = 1e-4  # the tightest tolerance at which float32 products can still judge a step
_MOSTLY_SHRUNK = 1.0  # a ridge above this leaves under half of each loading, and a quarter of the variance


class PenalizedFactorAnalysis(FactorEstimator):
    """Scores and loadings that minimise squared error plus a penalty on the loadings.

    The objective is Σⱼ ‖zⱼ − Fλⱼ‖²/2n + penalty(Λ) on the analysed scale, with FᵀF/n = I. A zero loading is a
    selection under this model and strength. It does not show that the feature is unrelated to the factor.

    Parameters
    ----------
    n_factors : a number from 0, or "auto" for the default rule of `choose_n_factors`.
    penalty : "ridge", "lasso", "elastic-net", "mcp", or "adaptive" for a spike-and-slab prior that is learned
        from the data and has no strength.
    strength : a number; "auto", the threshold that 0.27% of pure noise passes (for ridge, the least held-out
        error); "cv", the least held-out error in five folds; or "bic".
    standardize : whether the analysed scale has unit variances or the input's.
    weights : None; or (p,) noise variances on the analysed scale; or "noise" for their maximum-likelihood
        values. The objective, and so the strength, then apply to each feature over its noise deviation.
    correlated : whether to ask only for factors of unit variance. None is True for "adaptive" alone.
    sample_noise : "equal", or "estimate" to weight each sample by the inverse of its noise variance.
    n_init : the number of starts. The first is the principal components after varimax, the others are random
        rotations of it, and the lowest objective wins.
    l1_ratio : the share of the elastic net's strength that is the lasso's.
    concavity : MCP stops shrinking at this many times its strength.
    tol : the fit ends when a step moves no factor's scores by more than this many standard deviations. None is
        0.0001. Below that, all products are in float64.
    max_iter : the most steps to take.
    random_state : seeds the starts and the folds.

    Attributes
    ----------
    loadings_, unique_variances_, factor_covariance_ : (p, q), (p,) and (q, q), on the analysed scale. The unique
        variances hold all that the shrunk loadings leave.
    model_, refit_model_ : `FactorModel`s on the input scale: the shrunk one, and the unshrunk regression on the
        same scores.
    unshrunk_loadings_ : (p, q) the refit's loadings, on the analysed scale.
    inclusion_ : (p, q) for "adaptive", the probability that each loading is not zero; else None.
    variance_shares_, refit_variance_shares_ : (q,) each factor's share of the total variance in the two models.
    emptied_factors_ : positions of the factors that kept at most one feature. Their loadings and scores are 0.
    strength_ : the strength that was used; None for "adaptive".
    objective_, objective_history_ : the final objective, and its value at each step of the last descent.
    start_objectives_, start_congruences_ : (n_init,) each start's objective, and (n_init, q) the congruence of
        its loadings with those of the best start.
    record_ : how the fit was made, as plain JSON values.
    mean_, scale_, sample_weights_, n_factors_, n_factors_choice_, n_iter_, converged_, floor_features_, scorer_ :
        as in `FactorAnalysis`.
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        penalty: str = "lasso",
        strength: float | str = "auto",
        standardize: bool = True,
        weights: Any = None,
        correlated: bool | None = None,
        sample_noise: str = "equal",
        n_init: int = 1,
        l1_ratio: float = 0.5,
        concavity: float = 3,
        tol: float | None = None,
        max_iter: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.penalty = penalty
        self.strength = strength
        self.standardize = standardize
        self.weights = weights
        self.correlated = correlated
        self.sample_noise = sample_noise
        self.n_init = n_init
        self.l1_ratio = l1_ratio
        self.concavity = concavity
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    @property
    def is_sparse(self) -> bool:
        """Whether the penalty makes exact zeros."""
        return self.penalty == "adaptive" or (self._family.sparse_share > 0 and self.strength != 0)

    @property
    def refit_model_(self) -> FactorModel:
        """The unshrunk regression of the features on the same scores, on the input scale."""
        return self._on_input_scale(self.unshrunk_loadings_, self._refit_variances)

    def resample(self, study: Standardized, q: int) -> Solution:
        problem, penalty = self._problem(study, q, rough_tol(study)), self._penalty
        if penalty is not None and penalty.threshold:
            penalty = penalty.rescaled(noise_threshold(problem, q) / self._noise_threshold)
        scheme, scores = self._scheme_for(penalty)(problem), first_scores(problem, q, self._seed)
        (descent,) = from_starts(scheme, scores, 1, tol=ROUGH_TOL, max_iter=self.max_iter, seed=self._seed)
        return self._solution(finished(scheme, descent, exact=False), problem, descent, q)

    @property
    def _family(self) -> Family:
        return Family("lasso" if self.penalty == "adaptive" else self.penalty, self.l1_ratio, self.concavity)

    @property
    def _correlated(self) -> bool:
        return self.penalty == "adaptive" if self.correlated is None else bool(self.correlated)

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("penalty", self.penalty, (*PENALTIES, "adaptive"))
        require_count("n_init", self.n_init, 1)
        if not (isinstance(self.strength, str) and self.strength in RULES):
            require_strength(self.strength, '"auto", "cv", "bic" or ')
        if not isinstance(self.correlated, bool | np.bool_ | None):
            raise InputError(f"correlated must be True, False or None, not {self.correlated!r}.")
        if isinstance(self.weights, str) and self.weights != "noise":
            raise InputError(f'weights must be None, "noise" or a variance for each feature, not {self.weights!r}.')
        if not self._family.sparse_share and self._correlated:
            raise InputError(
                "Ridge cannot tell how factors are correlated, since it favours no pattern of loadings. "
                'Use correlated=False, a sparse penalty, or FactorAnalysis(rotation="oblimin").'
            )
        if self.penalty == "adaptive" and (self.strength != "auto" or not isinstance(self.weights, str | None)):
            raise InputError(
                'penalty="adaptive" learns its shrinkage and the noise variances from the data. '
                "Leave strength and weights at their defaults, or choose another penalty."
            )

    def _dtype(self, shape: tuple[int, int]) -> str:
        if not self.is_sparse or (self.tol is not None and self.tol < _SINGLE_TOL):
            return "float64"
        return precision_for(shape, None)[1]

    def _fit(self, study: Standardized, q: int, data: Data, coding: Coding) -> None:
        search, tol = self._search(study, q), self.tol or _DEFAULT_TOL
        problem, rule = search.problem, self.strength if isinstance(self.strength, str) else "given"
        if self.penalty == "adaptive":
            penalty = None
        elif isinstance(self.strength, str):
            penalty = search.choose(self.strength)
        else:
            penalty = self._family.at(self.strength).rescaled(1 / problem.unit)
        self._penalty, self._noise_threshold = penalty, noise_threshold(problem, q)
        scheme_for = self._scheme_for(penalty)
        scheme, scores = scheme_for(problem), first_scores(problem, q, self._seed, exact=not self.is_sparse)
        count = self.n_init if self.is_sparse else 1  # without a threshold, every rotation is as good
        starts = from_starts(scheme, scores, count, tol=tol, max_iter=self.max_iter, seed=self._seed)
        first = descent = min(starts, key=lambda start: start.point.value)
        if study.Z.has_gaps:
            scheme, descent = refilled(scheme_for, scheme, descent, tol=tol, max_iter=self.max_iter)
        fit = finished(scheme, descent, exact=True)
        solution = self._solution(fit, problem, descent, q)
        orientation = self._adopt(solution, study.scaling, data, coding)

        spread, units = study.scaling.spread, self._units(study.scaling)
        self._refit_variances = spread(solution.unshrunk_variances)
        self.inclusion_ = None
        if isinstance(scheme, Adaptive):
            self.inclusion_ = spread(orientation.columns(_padded(scheme.inclusion(descent.point).T, q), signed=False))
        self.variance_shares_, self.refit_variance_shares_ = (
            factor_variances(loadings, self.factor_covariance_) / (fit.refit.variances @ units**2)
            for loadings in (self.loadings_, self.unshrunk_loadings_)
        )
        self.emptied_factors_ = np.flatnonzero(~self.loadings_.any(axis=0))
        self.strength_ = None if penalty is None else penalty.rescaled(problem.unit).strength
        self.objective_history_ = np.array(descent.history) * problem.unit**2
        self.objective_ = float(self.objective_history_[-1])
        self.start_objectives_ = np.array([start.point.value for start in starts]) * problem.unit**2
        best = orientation.columns(_padded(scheme.reported(first.point).T, q)) * units[:, None]
        self.start_congruences_ = np.array(
            [_matched(scheme.reported(start.point).T * units[:, None], best) for start in starts]
        )
        self.record_ = self._record(rule, tol, descent)
        self._warn_of_losses(descent)

    def _search(self, study: Standardized, q: int) -> Search:
        tol = precision_for(study.Z.shape, None)[0] if isinstance(self.weights, str) else rough_tol(study)
        return Search(
            problem=self._problem(study, q, tol),
            q=q,
            family=self._family,
            correlated=self._correlated,
            max_iter=self.max_iter,
            seed=self._seed,
        )

    def _problem(self, study: Standardized, q: int, tol: float) -> Problem:
        scales: np.ndarray | None = self._units(study.scaling)
        if self.penalty == "adaptive":
            scales = np.ones(study.Z.shape[1])
        elif isinstance(self.weights, str):
            scales = None
        elif self.weights is not None:
            variances, p = finite_copy(self.weights, "weights"), study.raw.shape[1]
            if variances.shape != (p,) or (variances[study.scaling.active] <= 0).any():
                raise InputError(
                    f"weights must hold a positive noise variance for each of the {p:,} features, but has the shape "
                    f"{variances.shape} and a least value of {variances.min(initial=np.inf):.3g}."
                )
            scales = scales / np.sqrt(variances[study.scaling.active])
        return prepare(study, q, scales, tol=tol, seed=self._seed)

    def _scheme_for(self, penalty: Penalty | None) -> SchemeFor:
        if penalty is None:
            return partial(Adaptive, correlated=self._correlated)
        return partial(FixedPenalty, penalty=penalty, correlated=self._correlated)

    def _solution(self, fit: PenalizedFit, problem: Problem, descent: Descent, q: int) -> Solution:
        """Put the fit on the analysed scale, with a column of zeros for each emptied factor."""
        units, refit, kept = self._units(problem.study.scaling), fit.refit, fit.loadings.shape[1]
        phi = np.eye(q)
        if self._correlated:
            phi[:kept, :kept] = refit.factor_covariance
        common = np.einsum("jk,jk->j", fit.loadings @ phi[:kept, :kept], fit.loadings)
        return Solution(
            loadings=_padded(fit.loadings, q) * units[:, None],
            unique_variances=np.maximum(refit.variances - common, FLOOR) * units**2,
            factor_covariance=phi,
            score_map=_padded(fit.score_map, q) / units[:, None],
            unshrunk=_padded(refit.loadings, q) * units[:, None],
            unshrunk_variances=refit.unique_variances * units**2,
            n_iter=descent.n_iter,
            converged=descent.converged,
            shift=problem.shift,
        )

    def _record(self, rule: str, tol: float, descent: Descent) -> dict[str, Any]:
        shape: dict[str, float] = {}
        if self.penalty == "mcp":
            shape = {"concavity": float(self.concavity)}
        elif self.penalty == "elastic-net" and self._penalty is not None and self.strength_:
            shape = {"l1_ratio": 1 - self._penalty.ridge / self.strength_}
        weights = "given" if not isinstance(self.weights, str | None) else self.weights
        active = np.delete(self.start_congruences_, self.emptied_factors_, axis=1)
        return {
            "normalisation": "scores of unit variance, " + ("correlated" if self._correlated else "uncorrelated"),
            "rotation": "set by the penalty" if self.is_sparse else "varimax",
            "penalty": self.penalty,
            **shape,
            "strength": self.strength_,
            "strength_rule": None if self.strength_ is None else rule,
            "weights": "learned" if self.penalty == "adaptive" else weights,
            "start": "principal components after varimax",
            "n_init": len(self.start_objectives_),
            "best_start": int(self.start_objectives_.argmin()),
            "least_start_congruence": float(active.min(initial=1.0)),
            "objective": self.objective_,
            "tol": float(tol),
            "n_iter": int(self.n_iter_),
            "converged": bool(self.converged_),
            "nonzero_share": float(np.count_nonzero(self.loadings_) / max(self.loadings_.size, 1)),
            "variance_explained": float(self.variance_shares_.sum()),
            "refit_variance_explained": float(self.refit_variance_shares_.sum()),
            "emptied_factors": [factor_names(self.n_factors_)[k] for k in self.emptied_factors_],
            "n_collapsed": descent.n_collapsed,
        }

    def _warn_of_losses(self, descent: Descent) -> None:
        if emptied := self.record_["emptied_factors"]:
            collapsed = f", {descent.n_collapsed} after collapsing onto one feature" if descent.n_collapsed else ""
            weaker = " or use a weaker penalty" if self.is_sparse and self.strength_ else ""
            warn(
                f"{len(emptied)} of {counted(self.n_factors_, 'factor')} emptied ({examples(emptied)}){collapsed}. "
                f"An emptied factor has loadings and scores of 0. Fit fewer factors{weaker}."
            )
        if self._penalty is not None and self._penalty.ridge > _MOSTLY_SHRUNK and self.loadings_.any():
            warn(
                f"A ridge of {self._penalty.ridge:.3g} shrinks most of the signal away: each loading keeps at most "
                f"{1 / (1 + self._penalty.ridge):.1%} of its size. refit_model_ holds the unshrunk loadings."
            )


def _padded(columns: np.ndarray, q: int) -> np.ndarray:
    return columns if columns.shape[1] == q else np.pad(columns, ((0, 0), (0, q - columns.shape[1])))


def _matched(loadings: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return each reference factor's (q,) congruence with its match, or 0 if it has none."""
    cosines = congruence(_padded(loadings, reference.shape[1]), reference)
    order, signs = match_columns(cosines)
    return cosines[order, range(len(order))] * signs
