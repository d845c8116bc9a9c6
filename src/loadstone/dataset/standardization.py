"""The view that every model is fitted to: known effects removed, rows weighted, unit variance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loadstone.dataset.design import Design
from loadstone.errors import InputError, examples
from loadstone.matrix import products
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.subsets import own_order
from loadstone.matrix.view import Matrix

FOLDS = 5

# One pass gives a variance as a difference of sums. Below this share of the sum, too few digits are left.
_CANCELLATION = 1e-6
# A feature is constant if its spread is below this share of its own size: a few rounding errors.
_ROUNDING = {"float64": 4e-15, "float32": 1.2e-7}
# A sparse view subtracts its offset after each product, which float32 bears up to this ratio to the spread.
_SPARSE_OFFSET_LIMIT = 100
_SOLVED = 1e-12  # the share of its sum of squares that a regression on observed cells may still lack
_UNSEEN = 1e-9  # an effect with less than this share of its weight on observed cells is rounding error


class NothingVariesError(InputError):
    """Every feature is constant."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scaling:
    """How stored values become standardised ones. Learned once, and applied to any samples."""

    coefficients: np.ndarray  # (p, k): each feature's regression on the design; column 0 is its mean
    deviations: np.ndarray  # (p,) standard deviations of what is left; 0 for a constant feature

    @property
    def active(self) -> np.ndarray:
        """Positions of the features that vary."""
        return np.flatnonzero(self.deviations)

    def apply(self, raw: Matrix, design: Design, weights: np.ndarray | None = None, dtype: str = "float64") -> Matrix:
        """Return the standardised view of the active features of `raw`, each row times √weight."""
        active = self.active
        right, columns = self.of_active(self.coefficients), 1 / self.deviations[active]
        if raw.density is not None and np.abs(right[:, 0] * columns).max() > _SPARSE_OFFSET_LIMIT:
            dtype = "float64"
        return raw.take(active, COLUMNS).adjusted(
            left=design.columns if right.shape[1] > 1 else None,
            right=right,
            rows=None if weights is None else np.sqrt(weights),
            columns=columns,
            dtype=dtype,
        )

    def shifted(self, shift: np.ndarray | None) -> "Scaling":
        """Return the scaling that also removes these (active, k) coefficients of the standardised features."""
        if shift is None:
            return self
        return replace(self, coefficients=self.coefficients + self.expanded(shift) * self.deviations[:, None])

    def of_active(self, rows: np.ndarray) -> np.ndarray:
        """Drop the rows of the constant features, with no copy if there are none."""
        return rows if self.deviations.all() else rows[self.active]

    def expanded(self, rows: np.ndarray, fill: float = 0.0) -> np.ndarray:
        """Put one row for each active feature among rows of `fill` for the constant ones."""
        if len(rows) == len(self.deviations):
            return rows
        full = np.full((len(self.deviations), *rows.shape[1:]), fill, dtype=rows.dtype)
        full[self.active] = rows
        return full


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Standardized:
    """A standardised view Z, and how it was made. Each column's observed cells have mean square 1."""

    Z: Matrix  # (n, active features)
    raw: Matrix  # (n, p), as stored, with any gaps as NaN
    scaling: Scaling
    design: Design
    weights: np.ndarray | None  # (n,), with mean 1
    observed: np.ndarray  # (p,) cells that are not gaps
    least_observed: int  # a feature with fewer takes no part

    @property
    def dof(self) -> int:
        return self.design.dof

    @property
    def counts(self) -> np.ndarray:
        """(active,) observed cells, which is also each column's sum of squares."""
        return self.observed[self.scaling.active]

    @property
    def weighted_design(self) -> np.ndarray:
        """(n, k) the design on the scale of Z's rows."""
        return self.design.columns if self.weights is None else self.design.columns * np.sqrt(self.weights)[:, None]

    def cached(self) -> "Standardized":
        """The same, ready for many passes."""
        return replace(self, Z=self.Z.cached())

    def shifted(self, shift: np.ndarray | None) -> "Standardized":
        """The same, less the further effects of the design that a fit with gaps has found."""
        if shift is None:
            return self
        Z = self.Z.adjusted(left=self.weighted_design, right=shift)
        return replace(self, Z=Z, scaling=self.scaling.shifted(shift))

    def reweighted(self, weights: np.ndarray | None) -> "Standardized":
        """The same data, centred and scaled afresh under other sample weights."""
        return standardize(self.raw, self.design, weights, self.Z.dtype, least_observed=self.least_observed)

    def supporting(self, q: int) -> "Standardized":
        """The same without features so rarely observed that `q` factors would fit them exactly, and rule the rest."""
        least = min(2 * (q + self.design.columns.shape[1]), int(np.median(self.counts) / 2)) if self.Z.has_gaps else 0
        if self.counts.min() >= least:
            return self
        return replace(self, least_observed=least).reweighted(self.weights)

    def splits(self, parts: int, count: int, seed: int) -> Iterator[list[np.ndarray]]:
        """Yield the design's splits. They follow the samples when those are shuffled."""
        return self.design.splits(parts, count, seed, own_order(self.Z, ROWS))

    def folds(self, seed: int, dtype: str = "float32") -> Iterator[tuple["Standardized", Matrix]]:
        """Yield each of `FOLDS` training sets, and the samples that it lacks, standardised as it is.

        The design's effects are learned afresh from the training rows, or the two would share noise.
        """
        Z = self.Z if self.weights is None else self.Z.adjusted(rows=self.weights**-0.5)

        def part(rows: np.ndarray) -> tuple[Matrix, Design, np.ndarray | None]:
            return Z.take(rows, ROWS), self.design.take(rows), None if self.weights is None else self.weights[rows]

        for held in filter(len, next(self.splits(FOLDS, 1, seed))):
            training = standardize(*part(np.delete(np.arange(Z.shape[0]), held)), dtype)
            yield training, training.scaling.apply(*part(held), dtype).cached()


def standardize(
    raw: Matrix,
    design: Design | None = None,
    weights: np.ndarray | None = None,
    dtype: str = "float32",
    feature_names: Sequence[object] | np.ndarray | None = None,
    least_observed: int = 0,
) -> Standardized:
    """Regress each feature on `design` (an intercept by default) and scale what is left to unit variance.

    This takes one pass, and a second over any features whose spread is tiny beside their size.
    """
    design = design or Design.of(raw.shape[0])
    coefficients, left_over, size, observed, has_gaps = _regress(raw, design.columns, weights)
    if not np.isfinite(size).all():
        raise infinite_values(np.flatnonzero(~np.isfinite(size)), raw.shape[1], feature_names)
    if (doubtful := np.flatnonzero(left_over < _CANCELLATION * size)).size:
        rest = raw.take(doubtful, COLUMNS).dense()
        rest = rest.adjusted(left=design.columns, right=coefficients[doubtful], dtype="float64")
        correction, left_over[doubtful], *_ = _regress(rest, design.columns, weights)
        coefficients[doubtful] += correction
    varies = (left_over > _ROUNDING[raw.dtype] ** 2 * size) & (observed >= max(least_observed, 2))
    if (
        has_covariates := design.columns.shape[1] > 1
    ):  # the regression itself rounds, the more so where gaps leave a level unobserved
        varies &= left_over > 1e-24 * size
    if not varies.any():
        beyond = " beyond what the covariates explain" * has_covariates
        raise NothingVariesError(f"None of the {raw.shape[1]:,} features varies between samples{beyond}.")
    deviations = np.sqrt(np.divide(left_over, observed, out=np.zeros(raw.shape[1]), where=varies))
    scaling = Scaling(coefficients=coefficients, deviations=deviations)
    Z = scaling.apply(raw, design, weights, dtype)
    Z = Z.masked() if has_gaps and not Z.has_gaps else Z
    return Standardized(
        Z=Z, raw=raw, scaling=scaling, design=design, weights=weights, observed=observed, least_observed=least_observed
    )


def standardize_part(part: Matrix, design: Design, weights: np.ndarray | None = None) -> Standardized:
    """Standardise some samples as a study of their own, given their rows of the design."""
    return standardize(part, design.of_full_rank(), None if weights is None else weights / weights.mean())


def infinite_values(affected: np.ndarray, p: int, names: Sequence[object] | np.ndarray | None) -> InputError:
    """Return the error for features whose sums of squares are not finite."""
    shown = examples([f"column {j}" if names is None else names[j] for j in affected], 3)
    return InputError(
        f"{affected.size:,} of {p:,} features hold infinite values, or values too large to square ({shown}). "
        "The logarithm of a zero is the usual cause: use log(x + 1), or mark those cells as missing with NaN."
    )


def _regress(
    raw: Matrix, design: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool]:
    """Return each feature's coefficients, residual and total sums of squares and cell count; and if any is a gap."""
    n, k = design.shape
    with np.errstate(over="ignore"):
        cross, size, lost = raw.compute(products.moments(design, weights))
    cross[~np.isfinite(size)] = 0.0
    weighted = design if weights is None else design * weights[:, None]
    normal = design.T @ weighted
    inverse = np.linalg.pinv(normal, hermitian=True)
    coefficients = cross @ inverse
    if (gapped := np.flatnonzero(lost[:, 0])).size:
        totals = np.where(lost[:, 0] < n, normal[0, 0] - lost[:, 1], np.inf)[gapped]
        coefficients[gapped] = (cross[gapped, 0] / totals)[:, None] * np.eye(1, k)
        if k > 1:
            own = raw.take(gapped, COLUMNS).masked().adjusted(right=coefficients[gapped, :1], dtype="float64")
            coefficients[gapped] += _own_regressions(own, design, weighted, normal, inverse)
    return coefficients, size - np.vecdot(coefficients, cross), size, n - lost[:, 0], bool(gapped.size)


def _own_regressions(
    centred: Matrix, design: np.ndarray, weighted: np.ndarray, normal: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    """Regress each column's observed cells on the design. A level that a column lacks stays at its mean.

    Conjugate gradients solve all columns at once, guided by the `normal` matrix of complete data and its `inverse`.
    A step costs two products with the design, where a matrix for each column would grow with the square of its width.
    """
    centred = centred.cached()
    residual = centred.t_times(weighted)
    solution, direction = np.zeros_like(residual), residual @ inverse
    first = left = np.vecdot(residual, direction)
    for _ in range(2 * len(normal)):
        if not (moving := left > _SOLVED * first).any():
            break
        (image,) = centred.compute(products.seen_t_times(design, direction, weighted))
        curvature = np.vecdot(direction, image)
        moving &= curvature > _UNSEEN * np.vecdot(direction, direction @ normal)
        length = np.divide(left, curvature, out=np.zeros_like(left), where=moving)[:, None]
        solution += length * direction
        residual -= length * image
        guided = residual @ inverse
        before, left = left, np.vecdot(residual, guided) * moving
        direction = guided + np.divide(left, before, out=np.zeros_like(left), where=moving)[:, None] * direction
    return solution
