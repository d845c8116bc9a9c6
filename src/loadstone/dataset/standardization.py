"""The view that every model is fitted to: known effects removed, rows weighted, unit variance."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from loadstone.dataset.design import Design
from loadstone.errors import InputError, examples
from loadstone.matrix import products
from loadstone.matrix.products import COLUMNS, ROWS
from loadstone.matrix.subsets import own_order
from loadstone.matrix.tiles import Tile, Tiled, tiled
from loadstone.matrix.view import Matrix, strips_of

FOLDS = 5

# One pass gives a variance as a difference of sums. Below this share of the sum, too few digits are left.
_CANCELLATION = 1e-6
# A feature is constant if its spread is below this share of its own size: a few rounding errors.
_ROUNDING = {"float64": 4e-15, "float32": 1.2e-7}
# A sparse view subtracts its offset after each product, which float32 bears up to this ratio to the spread.
_SPARSE_OFFSET_LIMIT = 100
_FEWEST_CELLS = 8  # a feature with fewer, and under a quarter of the median feature's, does not show its spread
_LENT_CELLS = 3
_SOLVED = 1e-12  # the share of its sum of squares that a regression on observed cells may still lack
_UNSEEN = 1e-9  # an effect with less than this share of its weight on observed cells is rounding error


class NothingVariesError(InputError):
    """Every feature is constant."""


class Guess(NamedTuple):
    """What an earlier fit found of the same samples and features, under any weights. A solver may start from it."""

    directions: np.ndarray | None  # (k, n) leading eigenvectors, as if the rows were not weighted
    unique_variances: np.ndarray | None  # (p,)


class Shift(NamedTuple):
    """What a fit finds of standardised features once it has allowed for their gaps."""

    coefficients: np.ndarray  # (active, k) further effects of the design
    deviations: np.ndarray  # (active,) standard deviations


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scaling:
    """How stored values become standardised ones. Learned once, and applied to any samples."""

    coefficients: np.ndarray  # (p, k): each feature's regression on the design; column 0 is its mean
    deviations: np.ndarray  # (p,) standard deviations of what is left; 0 for a constant feature

    @property
    def active(self) -> np.ndarray:
        """Positions of the features that vary."""
        return np.flatnonzero(self.deviations)

    @property
    def standardized_effects(self) -> np.ndarray:
        """(active, k) the coefficients, in units of the deviations."""
        return np.asarray(self.of_active(self.coefficients) / self.of_active(self.deviations)[:, None])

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

    def take(self, features: np.ndarray | slice) -> "Scaling":
        """The scaling of data that hold only these features."""
        return Scaling(coefficients=self.coefficients[features], deviations=self.deviations[features])

    def shifted(self, shift: Shift | None) -> "Scaling":
        """Return the scaling that goes on to standardise by what a fit has found."""
        if shift is None:
            return self
        coefficients = self.coefficients + self.expanded(shift.coefficients) * self.deviations[:, None]
        return Scaling(coefficients=coefficients, deviations=self.deviations * self.expanded(shift.deviations))

    def shift_to(self, other: "Scaling") -> Shift | None:
        """Return the shift that takes this scaling to another of the same active features."""
        if other is self:
            return None
        deviations = self.of_active(self.deviations)
        coefficients = self.of_active(other.coefficients - self.coefficients) / deviations[:, None]
        return Shift(coefficients, self.of_active(other.deviations) / deviations)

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


class Part(NamedTuple):
    """One of several views, standardised as a study of its own samples."""

    scaled: "Standardized"
    rows: np.ndarray  # its samples' positions among all
    columns: slice  # and its features'


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Standardized:
    """A standardised view Z, and how it was made. Each column has the variance 1, as far as its cells show."""

    Z: Matrix  # (n, active features)
    raw: Matrix  # (n, p), as stored, with any gaps as NaN
    scaling: Scaling
    design: Design
    weights: np.ndarray | None  # (n,), with mean 1
    observed: np.ndarray  # (p,) cells that are not gaps
    parts: tuple[Part, ...] = ()  # if it is several views, whose tiles make up Z
    guess: Guess | None = None
    gram: np.ndarray | None = None  # ZᵀZ, if some step has formed it

    @property
    def dof(self) -> int:
        return self.design.dof

    @property
    def usual_dof(self) -> int:
        """What the average feature has of `dof` beside its gaps, but enough for one factor if `dof` is."""
        return max(round(self.dof - (self.Z.shape[0] - self.counts.mean())), min(self.dof, 2))

    @property
    def counts(self) -> np.ndarray:
        """(active,) observed cells."""
        return self.observed[self.scaling.active]

    @property
    def is_complete(self) -> bool:
        """Whether the active features have no gaps."""
        return bool(self.counts.min() == self.Z.shape[0])

    @property
    def roots(self) -> np.ndarray:
        """(n, 1) what each row of Z was multiplied by."""
        return np.ones((self.Z.shape[0], 1)) if self.weights is None else np.sqrt(self.weights)[:, None]

    @property
    def weighted_design(self) -> np.ndarray:
        """(n, k) the design on the scale of Z's rows."""
        return self.design.columns if self.weights is None else self.design.columns * np.sqrt(self.weights)[:, None]

    def cached(self) -> "Standardized":
        """The same, ready for many passes."""
        if self.parts:
            parts = [part._replace(scaled=part.scaled.cached()) for part in self.parts]
            return side_by_side(self.raw, self.design, parts, self.weights)
        return replace(self, Z=self.Z.cached())

    def shifted(self, shift: Shift | None) -> "Standardized":
        """The same, standardised by what a fit with gaps has found."""
        if shift is None:
            return self
        Z = self.Z.adjusted(left=self.weighted_design, right=shift.coefficients, columns=1 / shift.deviations)
        return replace(self, Z=Z, scaling=self.scaling.shifted(shift))

    def reweighted(self, weights: np.ndarray | None) -> "Standardized":
        """The same data, centred and scaled afresh under other sample weights."""
        return replace(standardize(self.raw, self.design, weights, self.Z.dtype), guess=self.guess)

    def guess_of(self, directions: np.ndarray | None, unique_variances: np.ndarray | None) -> Guess:
        """Turn (k, n) directions and (active,) unique variances of Z into a guess."""
        unweighted = None if directions is None else directions / self.roots.T.astype(directions.dtype)
        return Guess(unweighted, None if unique_variances is None else self.scaling.expanded(unique_variances, 1.0))

    def start(self) -> Guess | None:
        """Return the guess in the terms of Z: for its weighted rows and its active features."""
        if self.guess is None:
            return None
        directions, unique_variances = self.guess
        weighted = None if directions is None else directions * self.roots.T.astype(directions.dtype)
        return Guess(weighted, None if unique_variances is None else self.scaling.of_active(unique_variances))

    def splits(self, parts: int, count: int, seed: int) -> Iterator[list[np.ndarray]]:
        """Yield the design's splits. They follow the samples when those are shuffled."""
        return self.design.splits(parts, count, seed, own_order(self.Z, ROWS))

    def folds(self, seed: int, dtype: str = "float32") -> Iterator[tuple["Standardized", "Standardized"]]:
        """Yield each of `FOLDS` training sets, and the samples that it lacks, standardised as it is.

        The design's effects are learned afresh from the training rows, or the two would share noise.
        """
        Z = self.Z if self.weights is None else self.Z.adjusted(rows=self.weights**-0.5)

        def part(rows: np.ndarray) -> tuple[Matrix, Design, np.ndarray | None]:
            return Z.take(rows, ROWS), self.design.take(rows), None if self.weights is None else self.weights[rows]

        for held in next(self.splits(FOLDS, 1, seed)):
            if not len(held) or len(held) > max(Z.shape[0] - 3, 1):  # groups may leave a fold empty, or fill it alone
                continue
            training = standardize(*part(np.delete(np.arange(Z.shape[0]), held)), dtype)
            raw, design, weights = part(held)
            test = training.scaling.apply(raw, design, weights, dtype).cached()
            yield training, replace(training, Z=test, raw=raw, design=design, weights=weights)


def standardize(
    raw: Matrix,
    design: Design | None = None,
    weights: np.ndarray | None = None,
    dtype: str = "float32",
    feature_names: Sequence[object] | np.ndarray | None = None,
) -> Standardized:
    """Regress each feature on `design` (an intercept by default) and scale what is left to unit variance.

    This takes one pass, and a second over any features whose spread is tiny beside their size.
    """
    design = design or Design.of(raw.shape[0])
    if isinstance(raw, Tiled):
        return side_by_side(raw, design, list(_parts(raw, design, weights, dtype)), weights)
    coefficients, left_over, size, observed = _regress(raw, design.columns, weights)
    if not np.isfinite(size).all():
        raise infinite_values(np.flatnonzero(~np.isfinite(size)), raw.shape[1], feature_names)
    if (doubtful := np.flatnonzero(left_over < _CANCELLATION * size)).size:
        rest = raw.take(doubtful, COLUMNS).dense()
        rest = rest.adjusted(left=design.columns, right=coefficients[doubtful], dtype="float64")
        correction, left_over[doubtful], *_ = _regress(rest, design.columns, weights)
        coefficients[doubtful] += correction
    # The regression on covariates itself rounds.
    has_covariates = design.columns.shape[1] > 1
    varies = left_over > max(_ROUNDING[raw.dtype] ** 2, 1e-24 * has_covariates) * size
    varies &= observed >= max(min(_FEWEST_CELLS, np.median(observed) / 4), 2)
    if not varies.any():
        beyond = " beyond what the covariates explain" * has_covariates
        raise NothingVariesError(f"None of the {raw.shape[1]:,} features varies between samples{beyond}.")
    variances = np.divide(left_over, observed, out=np.zeros(raw.shape[1]), where=varies)
    if raw.limits is not None:
        # Features that share a limit of detection share a scale, so a few cells can borrow the others' spread.
        units, lent = raw.limits.softness**2, _LENT_CELLS * (1 - observed / raw.shape[0]) * (observed > 0)
        borrowed = (left_over.clip(0) + lent * units * np.median((variances / units)[varies])) / np.maximum(
            observed + lent, 1
        )
        variances = np.where(lent > 0, borrowed, variances)
    scaling = Scaling(coefficients=coefficients, deviations=np.sqrt(variances))
    Z = scaling.apply(raw, design, weights, dtype)
    Z = Z.masked() if observed[scaling.active].min() < raw.shape[0] else Z.unmasked()
    return Standardized(Z=Z, raw=raw, scaling=scaling, design=design, weights=weights, observed=observed)


def standardize_part(part: Matrix, design: Design, weights: np.ndarray | None = None) -> Standardized:
    """Standardise some samples as a study of their own, given their rows of the design."""
    return standardize(part, design.of_full_rank(), None if weights is None else weights / weights.mean())


def side_by_side(raw: Matrix, design: Design, parts: Sequence[Part], weights: np.ndarray | None = None) -> Standardized:
    """Join the views of `raw`. An effect that a view's samples cannot show, for want of some level, is 0 there."""
    if not parts:
        raise NothingVariesError(f"None of the {raw.shape[1]:,} features varies between samples.")
    (n, k), p = design.columns.shape, raw.shape[1]
    coefficients, (deviations, observed) = np.zeros((p, k)), np.zeros((2, p))
    for own, rows, columns in parts:
        centre = design.columns[rows, 1:].mean(axis=0)
        to_own = np.linalg.pinv(design.columns[rows, 1:] - centre, rtol=1e-8) @ own.design.columns[:, 1:]
        coefficients[columns, 1:] = effects = own.scaling.coefficients[:, 1:] @ to_own.T
        coefficients[columns, 0] = own.scaling.coefficients[:, 0] - effects @ centre
        deviations[columns], observed[columns] = own.scaling.deviations, own.observed
    spans = strips_of([part.scaled.Z.shape[1] for part in parts])
    return Standardized(
        Z=tiled(
            [Tile(own.Z, rows, span) for (own, rows, _), span in zip(parts, spans, strict=True)], (n, spans[-1].stop)
        ),
        raw=raw,
        scaling=Scaling(coefficients=coefficients, deviations=deviations),
        design=design,
        weights=weights,
        observed=observed,
        parts=tuple(parts),
    )


def _parts(raw: Tiled, design: Design, weights: np.ndarray | None, dtype: str) -> Iterator[Part]:
    """Yield each view in which something varies."""
    for matrix, rows, columns in raw.tiles:
        with suppress(NothingVariesError):
            own = design.take(rows).of_full_rank()
            yield Part(standardize(matrix, own, None if weights is None else weights[rows], dtype), rows, columns)


def infinite_values(affected: np.ndarray, p: int, names: Sequence[object] | np.ndarray | None) -> InputError:
    """Return the error for features whose sums of squares are not finite."""
    shown = examples([f"column {j}" if names is None else names[j] for j in affected], 3)
    return InputError(
        f"{affected.size:,} of {p:,} features hold infinite values, or values too large to square ({shown}). "
        "The logarithm of a zero is the usual cause: use log(x + 1), or mark those cells as missing with NaN."
    )


def _regress(
    raw: Matrix, design: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each feature's coefficients, residual and total sums of squares, and its observed cells."""
    n, k = design.shape
    with np.errstate(over="ignore"):
        cross, size, lost = raw.compute(products.moments(design, weights))
    cross[~np.isfinite(size)] = 0.0
    weighted = design if weights is None else design * weights[:, None]
    normal = design.T @ weighted
    inverse = np.linalg.pinv(normal, hermitian=True, rtol=1e-13)
    coefficients = cross @ inverse
    if (gapped := np.flatnonzero(lost[:, 0])).size:
        totals = np.where(lost[:, 0] < n, normal[0, 0] - lost[:, 1], np.inf)[gapped]
        coefficients[gapped] = (cross[gapped, 0] / totals)[:, None] * np.eye(1, k)
        if k > 1:
            own = raw.take(gapped, COLUMNS).masked().adjusted(right=coefficients[gapped, :1], dtype="float64")
            coefficients[gapped] += _own_regressions(own, design, weighted, normal, inverse)
    return coefficients, size - np.vecdot(coefficients, cross), size, n - lost[:, 0]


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
