"""One penalty at many strengths."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadstone import progress
from loadstone.errors import ConvergenceWarning, InputError, counted
from loadstone.estimators.inputs import accept, require_count, warn
from loadstone.estimators.penalized import PenalizedFactorAnalysis
from loadstone.priors.penalties import Family, require_strength
from loadstone.selection.strength import GRID_SIZE
from loadstone.solvers.score_step import gram_of
from loadstone.solvers.starts import first_scores

_PATH_TOL = 3e-3  # leaves the sparsity within about 0.005 of its limit


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PenaltyPath:
    """What each of m strengths gives. Every array is (m,), from the weakest strength to the strongest."""

    penalty: str
    n_factors: int
    strengths: np.ndarray
    sparsity: np.ndarray  # the share of the p × q loadings that are not zero
    n_active: np.ndarray  # factors that are not emptied
    variance_explained: np.ndarray  # by the shrunk loadings, as a share of the total on the analysed scale
    refit_variance_explained: np.ndarray  # by the unshrunk regression on the same scores
    held_out_error: np.ndarray  # squared error in a fifth of the samples, over that of predicting the mean
    noise_strength: float | None  # what strength="auto" uses; None for ridge, which has no threshold

    @property
    def best_strength(self) -> float:
        """The strength with the least held-out error."""
        return float(self.strengths[self.held_out_error.argmin()])


def penalty_path(
    X: Any,
    n_factors: int | str,
    *,
    penalty: str = "lasso",
    strengths: Any = None,
    n_strengths: int = GRID_SIZE,
    covariates: Any = None,
    **options: Any,
) -> PenaltyPath:
    """Fit a range of strengths, each starting from its neighbour's answer.

    Parameters
    ----------
    X : (n, p), of any kind that `PenalizedFactorAnalysis` takes. Gaps are filled once, by maximum likelihood.
    n_factors : a number, or "auto".
    penalty : "ridge", "lasso", "elastic-net" or "mcp".
    strengths : the strengths to fit. By default there are `n_strengths`, from an eighth of the noise level to
        where every factor is emptied, or from 0.01 to 10 for ridge.
    covariates : (n, k) known effects to remove first.
    **options : `standardize`, `weights`, `correlated`, `sample_noise`, `l1_ratio`, `concavity`, `tol` (0.003 by
        default), `max_iter` and `random_state`, as in `PenalizedFactorAnalysis`.
    """
    Family(penalty)  # refuses "adaptive", which has no strength
    if refused := sorted({"strength", "n_init"} & options.keys()):
        raise InputError(f"A path takes no {refused[0]}: it fits each of `strengths` once, from its neighbour.")
    require_count("n_strengths", n_strengths, 1)
    if strengths is not None:
        strengths = sorted(require_strength(value) for value in np.ravel(strengths).tolist())
        if not strengths:
            raise InputError("strengths is empty. Give at least one, or None for the default range.")
    estimator = PenalizedFactorAnalysis(n_factors, penalty=penalty, **options)
    study, q, _, _ = estimator._prepare(accept(X), covariates)
    search = estimator._search(study, q)
    problem, family = search.problem, search.family
    scores = first_scores(problem, q, search.seed)
    if strengths is None:
        penalties = search.grid(scores, n_strengths)
    else:
        penalties = [family.at(strength).rescaled(1 / problem.unit) for strength in strengths]
    errors = search.held_out_errors(penalties, 1)

    units = estimator.analysed_deviations(study.scaling)
    weights = (units / units.max()) ** 2
    counts, active, unsettled = np.zeros(len(penalties), int), np.zeros(len(penalties), int), 0
    shrunk, refit = np.zeros((2, len(penalties)))
    with progress.task("Fitting each strength", len(penalties)) as advance:
        for k, scheme, descent in search.walk(problem, scores, penalties, estimator.tol or _PATH_TOL):
            point = descent.point
            loadings, gram = scheme.reported(point), gram_of(point.scores, problem.n)
            counts[k], active[k], unsettled = np.count_nonzero(loadings), len(gram), unsettled + (not descent.converged)
            shrunk[k] = np.vdot(gram, (loadings * weights) @ loadings.T)
            refit[k] = np.vdot(np.linalg.inv(gram), (point.cross * weights) @ point.cross.T)
            advance()
    if unsettled:
        warn(
            f"The fit stopped short of its tolerance at {counted(unsettled, 'strength')}. Raise max_iter.",
            ConvergenceWarning,
        )
    total = weights.sum()
    return PenaltyPath(
        penalty=penalty,
        n_factors=q,
        strengths=np.array(strengths or [each.rescaled(problem.unit).strength for each in penalties]),
        sparsity=counts / max(len(units) * q, 1),
        n_active=active,
        variance_explained=shrunk / total,
        refit_variance_explained=refit / total,
        held_out_error=errors,
        noise_strength=search.at_noise_level().rescaled(problem.unit).strength if family.sparse_share else None,
    )
