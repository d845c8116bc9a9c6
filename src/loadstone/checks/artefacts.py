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
from loadstone.numerics.arrays import chance_angle, nonzero_roots, row_squares, symmetric_root

# The least purity of an artefact, once the loadings' error is allowed for. Planted offsets, stretches and depths have
# 0.95 or more, as has the brightness of arrays, and detection in single cells 0.84. A factor that raises a share of the
# features has about that share. In studies of tumours, tissues and treatments the best direction has 0.66 at most.
_ON_A_CURVE = 0.8
# Without levels the curve is flat, and any general factor resembles it. Only an offset is the same for every feature.
_ON_A_FLAT_LINE = 0.98
_GIVEN_UP = 0.05  # of the best purity, for size: the purest direction leaves most of a large artefact in the others
_MOST_KNOTS, _FEATURES_PER_KNOT = 12, 12
_BLUR = 0.5  # of the features' standard deviation: the least distance between knots
_LEVELS_PERSIST = 3.0  # standard deviations of the scores between the average sample and one that shows no levels
_CLEAR = 1.5  # times the limit of detection: the least size that a factor is taken to have
_WORTH_A_FACTOR = 1 / 3  # see `_Space.is_simpler_apart`; two equal blocks of rising features reach a quarter


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Artefacts:
    """How to find the artefacts of a fit, in it or in a fit to other samples."""

    shapes: np.ndarray  # (p, knots) on the input scale: every curve is a weighted sum of these
    weights: np.ndarray  # (p,) up to 1: less for a feature with gaps, whose loadings are less sure
    purities: tuple[float, ...]  # what each artefact's direction is asked to have

    def for_features(self, columns: np.ndarray, scale: np.ndarray) -> "Artefacts":
        """The same for data that hold only these features, each divided by its (p,) `scale`."""
        return replace(self, shapes=self.shapes[columns] / scale[columns, None], weights=self.weights[columns])

    def set_apart(self, fit: Fit, **options: Any) -> Fit:
        """Give each artefact one of the uncorrelated factors of `fit`, and turn the others by varimax."""
        own, rest = self._directions(fit)
        rest = rest @ find_rotation(fit.loadings @ rest, "varimax", **options).transform
        fit = replace(fit, artefact_variances=row_squares(fit.unshrunk_loadings @ own))
        return fit.turned(np.hstack([own, rest, np.eye(fit.n_factors)[:, fit.emptied]]))

    def shares(self, fit: Fit) -> np.ndarray:
        """(q,) the part of each factor that is the artefacts: of its scores or of its loadings, whichever is more."""
        directions, loadings = self._directions(fit)[0], fit.scorer.factors.loadings
        root, patterns = symmetric_root(fit.factor_covariance), _patterns(fit)
        within = directions @ directions.T @ patterns
        own, other = (np.square(loadings @ part).sum(axis=0) for part in (within, patterns - within))
        return np.maximum(np.square(root @ directions).sum(axis=1), own / np.maximum(own + other, 1e-300))

    def _directions(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Return orthonormal directions among the fit's uncorrelated factors: the artefacts', and the others."""
        space = _Space.of(fit, self.shapes, self.weights)
        own = space.directions[:, :0]
        for purity in self.purities[: space.size]:
            space = space.led_by(purity)
            own, space = np.hstack([own, space.directions[:, :1]]), space.rest()
        return own, space.directions


def find_artefacts(fit: Fit) -> Artefacts | None:
    """Return the artefacts of a fit to the features of one assay, if it has any, whatever its rotation or penalty."""
    if len(fit.emptied) == fit.n_factors:
        return None
    shapes, weights, dof = _setting(fit)
    least = _ON_A_CURVE if shapes.shape[1] > 1 else _ON_A_FLAT_LINE
    # Among few features, some direction of any loadings lies near some curve. This is Wachter's edge of how near.
    space = _Space.of(fit, shapes, weights)
    angle = chance_angle(space.size, shapes.shape[1], len(fit.scaling.active))
    if angle >= np.pi / 2:
        return None
    least += (1 - least) * np.sin(angle) ** 2
    purities: list[float] = []
    while space.size and (best := space.best_purity(dof, shapes.shape[1])) > least:
        if not (space := space.led_by(best - _GIVEN_UP)).is_simpler_apart():
            break
        space, purities = space.rest(), [*purities, best - _GIVEN_UP]
    return Artefacts(shapes=shapes, weights=weights, purities=tuple(purities)) if purities else None


def own_purities(fit: Fit) -> np.ndarray:
    """Return the (q,) purities of the factors as they stand."""
    shapes, weights, dof = _setting(fit)
    space = _Space.of(fit, shapes, weights)
    patterns = space.directions.T @ _patterns(fit)
    on_curves, whole = (((part @ patterns) * patterns).sum(axis=0) for part in space.sizes(dof, shapes.shape[1]))
    return np.asarray(on_curves / np.maximum(whole, 1e-300))


def _setting(fit: Fit) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the shapes and weights of `Artefacts`, and the degrees of freedom of a loading with the weight 1."""
    # Two fewer than the residuals have, since the errors are divided by an estimate of the noise.
    dofs = np.maximum(fit.observed - fit.scaling.coefficients.shape[1] - fit.n_factors - 2, 1)
    # The levels of the seen values: that a group lacks a feature would lower its mean by the very size of its loading.
    levels = fit.mean if fit.seen_means is None else fit.seen_means
    shapes = (
        _tents(levels, fit.scaling.deviations, fit.scaling.active) if _has_levels(fit) else np.ones((len(levels), 1))
    )
    return shapes, np.sqrt(dofs / dofs.max()), float(dofs.max())


def _patterns(fit: Fit) -> np.ndarray:
    """Return the (q, q) matrix that turns the loadings of the fit's uncorrelated factors into its own."""
    return np.asarray(np.linalg.pinv(symmetric_root(fit.factor_covariance), hermitian=True))


@dataclass(frozen=True, slots=True, eq=False)
class _Space:
    """Some orthonormal directions among the uncorrelated factors of a fit."""

    directions: np.ndarray  # (q, size)
    loadings: np.ndarray  # (active, size) in units of each feature's noise
    curves: np.ndarray  # (active, size) the part of those that depends on the features' levels alone

    @classmethod
    def of(cls, fit: Fit, shapes: np.ndarray, weights: np.ndarray) -> "_Space":
        """All the factors that a penalty has not emptied."""
        factors, scaling = fit.scorer.factors, fit.scaling
        noise = (np.sqrt(factors.unique_variances) / scaling.of_active(weights))[:, None]
        loadings = factors.loadings / noise
        shapes = scaling.of_active(shapes) / (scaling.of_active(scaling.deviations)[:, None] * noise)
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

    def sizes(self, dof: float, knots: int) -> tuple[np.ndarray, np.ndarray]:
        """The inner products of the curves and of the loadings, without the errors that `dof` samples leave in them."""
        sizes, axes = np.linalg.eigh(self.loadings.T @ self.loadings)
        sizes = np.maximum(sizes * _true_shares(sizes, len(self.loadings) / dof), 1e-9 * sizes.max())
        return self.curves.T @ self.curves - knots / dof * np.eye(self.size), (axes * sizes) @ axes.T

    def best_purity(self, dof: float, knots: int) -> float:
        """The highest purity of any direction."""
        on_curves, whole = self.sizes(dof, knots)
        inverse = np.linalg.inv(np.linalg.cholesky(whole))
        return min(float(np.linalg.eigvalsh(inverse @ on_curves @ inverse.T)[-1]), 1.0)

    def is_simpler_apart(self) -> bool:
        """Tell whether the loadings take fewer digits to write down if the first direction is known by its curve.

        Factors that each raise a block of features add up to an offset too. But most of their loadings are zero, and
        taking the offset out would spoil that. So a part of what the curve saves must be left in the whole.
        """
        first = self.loadings[:, :1]
        off_curve = _digits(first - self.curves[:, :1])
        saved = _digits(self.loadings) - _digits(self.loadings[:, 1:]) - off_curve
        return saved > _WORTH_A_FACTOR * (_digits(first) - off_curve)


def _true_shares(sizes: np.ndarray, ratio: float) -> np.ndarray:
    """Return the shares of factors' squared loadings that are not error, with `ratio` features to a degree of freedom.

    A factor of true size ℓ is found with the size ℓ + ratio + ratio / ℓ, and its squared cosine with the truth is
    (1 − ratio / ℓ²) / (1 + ratio / ℓ) (Paul 2007). Near the limit of detection, at ℓ² = ratio, little is known of ℓ.
    """
    excess = np.maximum(sizes - ratio, 0.0)
    true = np.maximum((excess + np.sqrt(np.maximum(excess**2 - 4 * ratio, 0.0))) / 2, _CLEAR * np.sqrt(ratio))
    return np.asarray((1 - ratio / true**2) / (1 + ratio / true))


def _digits(loadings: np.ndarray) -> float:
    """Return the sum of the log sizes of a feature's loadings after varimax, on average."""
    simple = loadings @ find_rotation(loadings, "varimax", tol=ROUGH_TOL).transform
    return float(np.log(np.abs(simple) + 1e-9).sum() / len(simple))


def _has_levels(fit: Fit) -> bool:
    """Tell whether the features differ in level in every sample.

    Centred features have no levels. Nor have log ratios: their means are their responses, which a control lacks.
    """
    means, deviations = (fit.scaling.of_active(each) for each in (fit.mean, fit.scaling.deviations))
    levels = (means - means.mean()) / deviations
    shown = levels @ levels - (1 / fit.scaling.of_active(fit.observed)).sum()
    return bool(shown > _LEVELS_PERSIST * np.linalg.norm(levels @ fit.scorer.factors.loadings))


def _tents(means: np.ndarray, deviations: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Return (p, knots) functions whose sums are the broken lines over `means`, with as many features in each piece.

    An artefact acts on single values, which scatter round their feature's mean, so its curve cannot turn within that
    scatter. One that could would pick out the markers of a type, if they happen to have one mean.
    """
    count = int(np.clip(len(active) // _FEATURES_PER_KNOT, 2, _MOST_KNOTS))
    order = active[np.argsort(means[active], kind="stable")]
    first, *inner, last = np.quantile(means[active], np.linspace(0, 1, count))
    knots = [first]
    for knot, near in zip(inner, np.array_split(deviations[order], count)[1:-1], strict=True):
        if min(knot - knots[-1], last - knot) > _BLUR * np.median(near):
            knots.append(knot)
    places = np.unique([*knots, last])
    return np.column_stack([np.interp(means, places, heights) for heights in np.eye(len(places))])
