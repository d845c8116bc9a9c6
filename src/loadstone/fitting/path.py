"""One penalty at many strengths."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from loadstone import notes, progress
from loadstone.dataset.views import Dataset
from loadstone.errors import counted
from loadstone.fitting.penalized import Penalized
from loadstone.fitting.steps import settled
from loadstone.priors import Penalty
from loadstone.selection.strength import GRID_SIZE
from loadstone.solvers.penalized import first_scores
from loadstone.solvers.score_step import gram_of

_PATH_TOL = 3e-3  # leaves the sparsity within about 0.005 of its limit


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PenaltyPath:
    """What each of m strengths gives. Every array is (m,), from the weakest strength to the strongest.

    Attributes
    ----------
    penalty, n_factors : str and int
        What was fitted.
    strengths : array
        Rising.
    sparsity : array
        The share of the p × q loadings that are not zero.
    n_active : array
        The number of factors that are not emptied.
    variance_explained, refit_variance_explained : array
        By the shrunk loadings, and by the unshrunk regression on the same scores, as shares of the total on the
        analysed scale.
    held_out_error : array
        The squared error in a fifth of the samples, over that of predicting the mean.
    noise_strength : float or None
        What ``strength="auto"`` uses. None for ridge, which has no threshold.
    """

    penalty: str
    n_factors: int
    strengths: np.ndarray
    sparsity: np.ndarray
    n_active: np.ndarray
    variance_explained: np.ndarray
    refit_variance_explained: np.ndarray
    held_out_error: np.ndarray
    noise_strength: float | None

    @property
    def best_strength(self) -> float:
        """The strength with the least held-out error."""
        return float(self.strengths[self.held_out_error.argmin()])


def path_of(
    dataset: Dataset, method: Penalized, strengths: list[float] | None = None, count: int = GRID_SIZE
) -> PenaltyPath:
    """Fit the method's penalty at increasing `strengths`, or else at `count` of them, each from its neighbour."""
    scaled, _, q, _ = settled(dataset, method)
    search = method.search(method.problem(scaled, q), q, cast(Penalty, method.prior))
    problem, family = search.problem, search.family
    scores = first_scores(problem, q, search.seed)
    if strengths is None:
        penalties = search.grid(scores, count)
    else:
        penalties = [family.at(strength).rescaled(1 / problem.unit) for strength in strengths]
    errors = search.held_out_errors(penalties, 1)

    units = method.units(problem.scaled.scaling)
    weights = (units / units.max()) ** 2
    counts, active, unsettled = np.zeros(len(penalties), int), np.zeros(len(penalties), int), 0
    shrunk, refit = np.zeros((2, len(penalties)))
    with progress.task("Fitting each strength", len(penalties)) as advance:
        for k, scheme, descent in search.walk(problem, scores, penalties, method.tol or _PATH_TOL):
            point = descent.point
            loadings, gram = scheme.reported(point), gram_of(point.scores, problem.n)
            counts[k], active[k], unsettled = np.count_nonzero(loadings), len(gram), unsettled + (not descent.converged)
            shrunk[k] = np.vdot(gram, (loadings * weights) @ loadings.T)
            refit[k] = np.vdot(np.linalg.inv(gram), (point.cross * weights) @ point.cross.T)
            advance()
    if unsettled:
        where = counted(unsettled, "strength")
        notes.warn("convergence", f"The fit stopped short of its tolerance at {where}. Raise max_iter.")
    total = weights.sum()
    return PenaltyPath(
        penalty=family.name,
        n_factors=q,
        strengths=np.array(strengths or [each.rescaled(problem.unit).strength for each in penalties]),
        sparsity=counts / max(len(units) * q, 1),
        n_active=active,
        variance_explained=shrunk / total,
        refit_variance_explained=refit / total,
        held_out_error=errors,
        noise_strength=search.at_noise_level().rescaled(problem.unit).strength if family.sparse_share else None,
    )
