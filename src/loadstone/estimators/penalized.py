"""Factor models with shrunk or sparse loadings."""

from copy import copy
from typing import Any, Self

import numpy as np

from loadstone.dataset.covariates import Coding
from loadstone.dataset.standardization import Standardized
from loadstone.errors import InputError, require_choice
from loadstone.estimators.base import FactorEstimator, Solution
from loadstone.estimators.inputs import Data, require_count
from loadstone.estimators.penalty_record import record_of, warn_of_losses
from loadstone.memory import require_room_for_results
from loadstone.model.alignment import congruence, match_columns
from loadstone.model.factor_model import FactorModel
from loadstone.model.orientation import factor_variances
from loadstone.model.validation import finite_copy
from loadstone.priors.adaptive import Adaptive
from loadstone.priors.fixed_penalty import FixedPenalty
from loadstone.priors.penalties import PENALTIES, Family, Penalty, require_strength
from loadstone.selection.strength import ROUGH_TOL, RULES, Search, noise_threshold
from loadstone.solvers.alternation import Descent, Scheme
from loadstone.solvers.common_factors import precision_for, rough_tol
from loadstone.solvers.likelihood import FLOOR
from loadstone.solvers.problem import Problem, prepare
from loadstone.solvers.starts import PenalizedFit, finished, first_scores, from_starts

_DEFAULT_TOL = 1e-4
_ADAPTIVE_TOL = 2e-3  # the prior's weights go on creeping long after the loadings have stopped improving
_SINGLE_TOL = 1e-4  # the tightest tolerance at which float32 products can still judge a step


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
        0.0001, or 0.002 for "adaptive". Below 0.0001, all products are in float64.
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

    def for_features(self, columns: np.ndarray) -> Self:
        if isinstance(self.weights, str | None):
            return self
        return copy(self).set_params(weights=np.asarray(self.weights)[columns])  # type: ignore[no-any-return]

    def resample(self, study: Standardized, q: int) -> Solution:
        problem, penalty = self._problem(study, q, rough_tol(study)), self._penalty
        if penalty is not None and penalty.threshold:
            penalty = penalty.rescaled(noise_threshold(problem, q) / self._noise_threshold)
        scheme = self._scheme(problem, penalty)
        scores = first_scores(problem, q, self._seed, rotated=self.is_sparse)
        (descent,) = from_starts(scheme, scores, 1, tol=ROUGH_TOL, max_iter=self.max_iter, seed=self._seed)
        return self._solution(finished(scheme, descent, exact=False), problem, descent, q)

    @property
    def _family(self) -> Family:
        return Family("lasso" if self.penalty == "adaptive" else self.penalty, self.l1_ratio, self.concavity)

    @property
    def _correlated(self) -> bool:
        return self.penalty == "adaptive" if self.correlated is None else bool(self.correlated) and self.is_sparse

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
        if not self._family.sparse_share and self.correlated:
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
        require_room_for_results(*study.Z.shape, q, penalised=True)
        search = self._search(study, q)
        tol = self.tol or (_ADAPTIVE_TOL if self.penalty == "adaptive" else _DEFAULT_TOL)
        problem = search.problem
        if self.penalty == "adaptive":
            penalty = None
        elif isinstance(self.strength, str):
            penalty = search.choose(self.strength)
        else:
            penalty = self._family.at(self.strength).rescaled(1 / problem.unit)
        self._penalty, self._noise_threshold = penalty, noise_threshold(problem, q)
        scheme, scores = self._scheme(problem, penalty), first_scores(problem, q, self._seed, rotated=self.is_sparse)
        count = self.n_init if self.is_sparse else 1  # without a threshold, every rotation is as good
        starts = from_starts(scheme, scores, count, tol=tol, max_iter=self.max_iter, seed=self._seed)
        descent = min(starts, key=lambda start: start.point.value)
        fit = finished(scheme, descent, exact=True)
        solution, variances = self._solution(fit, problem, descent, q), fit.refit.variances
        del fit  # with many features, each (p, q) array counts
        orientation = self._adopt(solution, study.scaling, data, coding)

        spread, units = study.scaling.spread, self.analysed_deviations(study.scaling)
        self._refit_variances = spread(solution.unshrunk_variances)
        del solution
        self.inclusion_ = None
        if isinstance(scheme, Adaptive):
            self.inclusion_ = spread(orientation.columns(_padded(descent.point.memory.inclusion.T, q), signed=False))
        self.variance_shares_, self.refit_variance_shares_ = (
            factor_variances(loadings, self.factor_covariance_) / (variances @ units**2)
            for loadings in (self.loadings_, self.unshrunk_loadings_)
        )
        self.emptied_factors_ = np.flatnonzero(~self.loadings_.any(axis=0))
        self.strength_ = None if penalty is None else penalty.rescaled(problem.unit).strength
        self.objective_history_ = np.array(descent.history) * problem.unit**2
        self.objective_ = float(self.objective_history_[-1])
        self.start_objectives_ = np.array([start.point.value for start in starts]) * problem.unit**2
        best = orientation.columns(_padded(scheme.reported(descent.point).T, q)) * units[:, None]
        self.start_congruences_ = np.array(
            [_matched(scheme.reported(start.point).T * units[:, None], best) for start in starts]
        )
        self.record_ = record_of(self, tol, descent.n_collapsed)
        warn_of_losses(self, descent.n_collapsed)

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
        scales: np.ndarray | None = self.analysed_deviations(study.scaling)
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

    def _scheme(self, problem: Problem, penalty: Penalty | None) -> Scheme:
        if penalty is None:
            return Adaptive(problem, self._correlated)
        return FixedPenalty(problem, penalty, self._correlated)

    def _solution(self, fit: PenalizedFit, problem: Problem, descent: Descent, q: int) -> Solution:
        """Put the fit on the analysed scale, with a column of zeros for each emptied factor."""
        fit = fit if self.is_sparse else fit.after_varimax(problem.scales)
        units, refit, kept = self.analysed_deviations(problem.study.scaling), fit.refit, fit.loadings.shape[1]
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


def _padded(columns: np.ndarray, q: int) -> np.ndarray:
    return columns if columns.shape[1] == q else np.pad(columns, ((0, 0), (0, q - columns.shape[1])))


def _matched(loadings: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return each reference factor's (q,) congruence with its match, or 0 if it has none."""
    cosines = congruence(_padded(loadings, reference.shape[1]), reference)
    order, signs = match_columns(cosines)
    return cosines[order, range(len(order))] * signs
