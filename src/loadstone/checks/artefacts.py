"""Directions of the factor space that differences of measurement make, known by their loadings.

Biology picks features by what they are. An offset, a depth, a stretch or a limit of detection knows only how large a
value is. So its loadings, on the input scale, lie on a smooth curve over the features' mean levels. A direction's
*purity* is the share of its squared loadings that lies on such a curve.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loadstone.fitting import Fit
from loadstone.model.rotation import ROUGH_TOL, find_rotation
from loadstone.numerics.arrays import nonzero_roots, row_squares, symmetric_root

# The least purity of an artefact, once the loadings' noise is allowed for. `python -m benchmarks grades` lists the
# real studies': 0.8 or more where measurement is known to differ, and 0.7 at most for cell types and treatments.
_ON_A_CURVE = 0.8
# Without levels the curve is flat, and any general factor resembles it. Only an offset is the same for every feature.
_ON_A_FLAT_LINE = 0.98
_GIVEN_UP = 0.05  # of the best purity, for size: the purest direction leaves most of a large artefact in the others
_MOST_KNOTS, _FEATURES_PER_KNOT = 12, 12
_LEVELS_PERSIST = 3.0  # standard deviations of the scores between the average sample and one that shows no levels
_WORTH_A_FACTOR = 1 / 3  # see `_Space.is_simpler_apart`; two equal blocks of rising features reach a quarter


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Artefacts:
    """How to find the artefacts of a fit, in it or in a fit to other samples."""

    shapes: np.ndarray  # (p, knots) on the input scale: every curve is a weighted sum of these
    purities: tuple[float, ...]  # what each artefact's direction is asked to have

    def for_features(self, columns: np.ndarray, scale: np.ndarray) -> "Artefacts":
        """The same for data that hold only these features, each divided by its (p,) `scale`."""
        return replace(self, shapes=self.shapes[columns] / scale[columns, None])

    def set_apart(self, fit: Fit, **options: Any) -> Fit:
        """Give each artefact one of the uncorrelated factors of `fit`, and turn the others by varimax."""
        own, rest = self._directions(fit)
        rest = rest @ find_rotation(fit.loadings @ rest, "varimax", **options).transform
        return fit.turned(np.hstack([own, rest, np.eye(fit.n_factors)[:, fit.emptied]]))

    def shares(self, fit: Fit) -> np.ndarray:
        """(q,) the part of each factor that is the artefacts: of its scores or of its loadings, whichever is more."""
        directions, loadings = self._directions(fit)[0], fit.scorer.factors.loadings
        root = symmetric_root(fit.factor_covariance)
        patterns = np.linalg.pinv(root, hermitian=True)
        within = directions @ directions.T @ patterns
        own, other = (np.square(loadings @ part).sum(axis=0) for part in (within, patterns - within))
        return np.maximum(np.square(root @ directions).sum(axis=1), own / np.maximum(own + other, 1e-300))

    def _directions(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Return orthonormal directions among the fit's uncorrelated factors: the artefacts', and the others."""
        space = _Space.of(fit, self.shapes)
        own = space.directions[:, :0]
        for purity in self.purities[: space.size]:
            space = space.led_by(purity)
            own, space = np.hstack([own, space.directions[:, :1]]), space.rest()
        return own, space.directions


def find_artefacts(fit: Fit) -> Artefacts | None:
    """Return the artefacts of a fit to the features of one assay, if it has any, whatever its rotation or penalty."""
    if len(fit.emptied) == fit.n_factors:
        return None
    active, q = fit.scaling.active, fit.n_factors
    dofs = np.maximum(fit.observed[active] - fit.scaling.coefficients.shape[1] - q, 1)
    if _has_levels(fit, dofs):
        shapes, least = _tents(fit.mean, active), _ON_A_CURVE
    else:
        shapes, least = np.ones((len(fit.mean), 1)), _ON_A_FLAT_LINE
    # Among few features, some direction of any loadings lies near some curve. This is Wachter's edge of how near.
    angle = np.arcsin(np.sqrt(np.array([q, shapes.shape[1]]) / len(active))).sum()
    least += (1 - least) * np.sin(min(angle, np.pi / 2)) ** 2
    space = _Space.of(fit, shapes)
    purities: list[float] = []
    error = float(np.mean(fit.scorer.factors.unique_variances / dofs))
    while space.size and (best := space.best_purity(error, dofs.mean(), shapes.shape[1])) > least:
        if not (space := space.led_by(best - _GIVEN_UP)).is_simpler_apart():
            break
        space, purities = space.rest(), [*purities, best - _GIVEN_UP]
    return Artefacts(shapes=shapes, purities=tuple(purities)) if purities else None


@dataclass(frozen=True, slots=True, eq=False)
class _Space:
    """Some orthonormal directions among the uncorrelated factors of a fit."""

    directions: np.ndarray  # (q, size)
    loadings: np.ndarray  # (active, size) on the standardised scale
    curves: np.ndarray  # (active, size) the part of those that depends on the features' levels alone

    @classmethod
    def of(cls, fit: Fit, shapes: np.ndarray) -> "_Space":
        """All the factors that a penalty has not emptied."""
        loadings, scaling = fit.scorer.factors.loadings, fit.scaling
        shapes = scaling.of_active(shapes) / scaling.of_active(scaling.deviations)[:, None]
        shapes /= nonzero_roots(row_squares(shapes.T))
        curves = shapes @ np.linalg.lstsq(shapes.T @ shapes, shapes.T @ loadings)[0]
        return cls(*(np.delete(each, fit.emptied, axis=1) for each in (np.eye(fit.n_factors), loadings, curves)))

    @property
    def size(self) -> int:
        return self.directions.shape[1]

    def rest(self) -> "_Space":
        """The same without its first direction."""
        return _Space(self.directions[:, 1:], self.loadings[:, 1:], self.curves[:, 1:])

    def led_by(self, purity: float) -> "_Space":
        """The same, turned so that the direction whose curve has the most to spare beyond `purity` comes first."""
        spare = self.curves.T @ self.curves - purity * (self.loadings.T @ self.loadings)
        turn = np.linalg.eigh(spare).eigenvectors[:, ::-1]
        return _Space(self.directions @ turn, self.loadings @ turn, self.curves @ turn)

    def best_purity(self, error: float, dof: float, knots: int) -> float:
        """The highest purity of any direction, less the part of loadings whose `error` variance has so many `dof`."""
        p = len(self.loadings)
        sizes, axes = np.linalg.eigh(self.loadings.T @ self.loadings)
        axes /= np.sqrt(np.maximum(sizes - p * error, np.sqrt(p * dof) * error))  # noise alone may leave about that
        on_curves = self.curves.T @ self.curves - knots * error * np.eye(self.size)
        return min(float(np.linalg.eigvalsh(axes.T @ on_curves @ axes)[-1]), 1.0)

    def is_simpler_apart(self) -> bool:
        """Tell whether the loadings take fewer digits to write down if the first direction is known by its curve.

        Factors that each raise a block of features add up to an offset too. But most of their loadings are zero, and
        taking the offset out would spoil that. So a part of what the curve saves must be left in the whole.
        """
        first = self.loadings[:, :1]
        off_curve = _digits(first - self.curves[:, :1])
        saved = _digits(self.loadings) - _digits(self.loadings[:, 1:]) - off_curve
        return saved > _WORTH_A_FACTOR * (_digits(first) - off_curve)


def _digits(loadings: np.ndarray) -> float:
    """Return the sum of the log sizes of a feature's loadings after varimax, on average."""
    simple = loadings @ find_rotation(loadings, "varimax", tol=ROUGH_TOL).transform
    return float(np.log(np.abs(simple) + 1e-9).sum() / len(simple))


def _has_levels(fit: Fit, dofs: np.ndarray) -> bool:
    """Tell whether the features differ in level in every sample.

    Centred features have no levels. Nor have log ratios: their means are their responses, which a control lacks.
    """
    means, deviations = (fit.scaling.of_active(each) for each in (fit.mean, fit.scaling.deviations))
    levels = (means - means.mean()) / deviations
    shown = levels @ levels - (1 / dofs).sum()
    return bool(shown > _LEVELS_PERSIST * np.linalg.norm(levels @ fit.scorer.factors.loadings))


def _tents(means: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Return (p, knots) functions whose sums are the broken lines over `means`, with as many features in each piece."""
    count = int(np.clip(len(active) // _FEATURES_PER_KNOT, 2, _MOST_KNOTS))
    knots = np.unique(np.quantile(means[active], np.linspace(0, 1, count)))
    return np.column_stack([np.interp(means, knots, heights) for heights in np.eye(len(knots))])
