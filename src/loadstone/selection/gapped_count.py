"""The default rule for the number of factors, whether or not the data have gaps.

With gaps it looks at residuals, which are 0 in a gap at random and negative in one that is probably low. Their noise
edge comes from their own pattern. Where gaps come in blocks, one factor shows as several eigenvalues, so a count stands
only if a fit with one factor fewer leaves more than noise.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from loadstone.dataset.standardization import Standardized
from loadstone.matrix import Matrix, products
from loadstone.numerics.arrays import nonzero_roots
from loadstone.selection.mask_edge import noise_edge_of
from loadstone.selection.n_factors import MOST_FACTORS, Counted, Recount, above_noise, balanced, eigenvalues
from loadstone.solvers.common_factors import fit_common_factors, rough_tol
from loadstone.solvers.factors import Factors


def default_count(scaled: Standardized, most: int = MOST_FACTORS, seed: int = 0) -> Counted:
    """Count the factors of a study whose samples have been scaled to equal variance."""
    if scaled.is_complete:
        return balanced(scaled, most, seed)
    scaled, (n, p), dof = scaled.cached(), scaled.Z.shape, scaled.dof
    residuals = cache(lambda q: _Residuals.of(scaled, q, seed))
    Z, rows, widening = residuals(0).evened(np.ones(p))
    count = above_noise(Z, n, dof, most, seed, widening)
    del Z
    q, line = count.n_factors, np.asarray(count.noise_line)[0]
    while q > 1 and eigenvalues(residuals(q - 1).R.adjusted(rows=rows), n, 1, seed)[0] <= line:
        q -= 1
    if q < count.n_factors:
        note = f"The pattern of gaps accounts for {count.n_factors - q} of the eigenvalues above the noise line."
        count = replace(count, n_factors=q, at_limit=False, note=note)
    return Counted(Recount(lambda q, wanted: residuals(q).spectrum(wanted, seed), n, p, dof, most).of(count), scaled)


def without_gaps(Z: Matrix) -> Matrix:
    """Return Z with zeros for any gaps, and each column at the variance 1 again."""
    if (zeros := Z.unmasked()) is Z:
        return Z
    return zeros.adjusted(columns=1 / nonzero_roots(Z.compute(products.column_squares())[0] / Z.shape[0]))


@dataclass(frozen=True, slots=True, eq=False)
class _Residuals:
    """What a rough fit leaves of a study with gaps, on the scale on which each feature has the variance 1."""

    scaled: Standardized
    factors: Factors
    scores: np.ndarray

    @classmethod
    def of(cls, scaled: Standardized, q: int, seed: int) -> "_Residuals":
        fit = fit_common_factors(scaled, q, tol=rough_tol(scaled), seed=seed)
        return cls(scaled.shifted(fit.shift), fit.factors, np.asarray(fit.scores))

    @property
    def R(self) -> Matrix:
        filled = self.factors.completed(self.scaled.Z, self.scores)
        return filled.adjusted(left=self.scores, right=self.factors.loadings)

    def evened(self, columns: np.ndarray) -> tuple[Matrix, np.ndarray, float]:
        """Scale the columns, quieten the rows that have more than their share, and make the mean square 1.

        Return the result, the (n,) scales of the rows, and how many times as high its noise edge is as for even noise.
        """
        R, counts = self.R.adjusted(columns=columns).cached(), self.scaled.counts
        (n, p), squares = R.shape, R.compute(products.row_squares())[0].astype(np.float64) + 1e-30
        rows = np.sqrt(squares.mean() / np.maximum(squares, squares.mean()))
        rows *= np.sqrt(n * p / (squares @ rows**2))
        R = R.adjusted(rows=rows).cached()
        # A feature's fit leaves its noise in fewer dimensions than it has cells, and the more so the fewer those are.
        left = self.scaled.dof - self.scores.shape[1]
        inflation = counts * (left / n) / np.maximum(counts - (n - left), counts * (left / n) / 2)
        return R, rows, noise_edge_of(R, inflation) / (np.sqrt(n) + np.sqrt(p)) ** 2

    def spectrum(self, wanted: int, seed: int) -> tuple[np.ndarray, float]:
        """As `Recount.spectrum`. The fitted factors count as large as the observed cells show them."""
        (n, p), unique = self.scaled.Z.shape, self.factors.unique_variances
        R, _, widening = self.evened(unique**-0.5)
        seen = self.factors.loadings * np.sqrt(self.scaled.counts / n / unique)[:, None]
        rest, own = eigenvalues(R, n, wanted, seed), np.linalg.eigvalsh(seen.T @ seen)[::-1]
        return np.append(np.maximum(own, rest[0]), rest) * (p / (p + own.sum())), widening
