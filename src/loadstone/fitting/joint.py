"""The method for several views: find each one's factors, merge those that are shared, and learn where each belongs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from loadstone import notes
from loadstone.dataset.standardization import Part, Standardized, side_by_side
from loadstone.dataset.views import View
from loadstone.errors import counted
from loadstone.fitting.maximum_likelihood import MaximumLikelihood
from loadstone.fitting.result import Fit, Method, ViewPart
from loadstone.fitting.steps import possible, warn_unless
from loadstone.numerics.arrays import row_squares
from loadstone.priors.by_view import Settled, ViewLoadings, settle
from loadstone.selection.leftovers import further_factors
from loadstone.selection.n_factors import largest_possible
from loadstone.selection.shared import Alone, Start, first_factors
from loadstone.solvers.factors import FLOOR, Factors

# The largest step of any factor's scores, in standard deviations. Beyond it, factors only turn within their sampling
# error, towards any features that nearly repeat each other.
_TOL, _ROUGH_TOL = 2e-2, 5e-2
_FEW_FEATURES = 500


@dataclass(frozen=True, kw_only=True, eq=False)
class Joint(Method):
    """The options of `MultiViewFactorAnalysis`. In a fit, it also knows each view's features and own count."""

    shrinks = True

    own_options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # a view's sample_noise and missing
    view_of: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))  # (p,)
    counts: tuple[int, ...] = ()

    @property
    def is_sparse(self) -> bool:
        return True

    def dtype(self, shape: tuple[int, int]) -> str:
        return "float32"

    def for_view(self, view: View) -> Method:
        """A view is counted alone by the default rule. Zeros and ones have no limit of detection."""
        options: Any = {
            "sample_noise": self.sample_noise,
            "missing": self.missing,
            **self.own_options.get(view.name, {}),
        }
        options |= {"missing": "random"} if view.is_binary else {}
        return MaximumLikelihood(seed=self.seed, tol=1.0, **options)

    def having_counted(self, scaled: Standardized, counts: list[int]) -> tuple[Self, int]:
        sizes = [part.columns.stop - part.columns.start for part in scaled.parts]
        is_given, view_of = self.n_factors != "auto", np.repeat(range(len(sizes)), sizes)
        q = possible(int(self.n_factors), scaled.dof, scaled.Z.shape[1]) if is_given else sum(counts)
        return replace(self, view_of=view_of, counts=tuple(min(count, q) for count in counts)), q

    def for_features(self, columns: np.ndarray) -> Self:
        return replace(self, view_of=self.view_of[columns])

    def solve(self, scaled: Standardized, q: int) -> Fit:
        """Unless the number was given, `q` is only the sum of the views' own."""
        method, tol, is_given = self, self.tol or _TOL, self.n_factors != "auto"
        alone = method._alone(scaled)
        start = first_factors(alone, scaled.Z.shape[0])
        while is_given and (lacking := q - start.scores.shape[1]) > 0 and (more := method._with_more(scaled, lacking)):
            method, alone = more, more._alone(scaled)
            start = first_factors(alone, scaled.Z.shape[0])
        views, settled = method._settled(scaled, alone, start, tol, q)
        if not is_given:
            if more := method._recounted(scaled, views, settled.posterior.scores):
                method, alone = more, more._alone(scaled)
                start = first_factors(alone, scaled.Z.shape[0])
                views, settled = method._settled(scaled, alone, start, tol, sum(method.counts))
            pays = settled.pays(views)
            # Halves start from the counts, and would have to merge two factors to make room for one that was dropped.
            lost = np.bincount(_shares(views).argmax(axis=0)[~pays], minlength=len(views))
            method = replace(method, counts=tuple(np.maximum(np.subtract(method.counts, lost), 0).tolist()))
            settled = method._with_only(pays, scaled, views, settled, tol)
        found = method._fitted(scaled, views, settled, q if is_given else settled.posterior.scores.shape[1]).oriented()
        warn_unless(found.converged, found.n_iter)
        if emptied := len(found.emptied):
            text = f"No view supports {emptied} of the {counted(q, 'factor')} that were asked for."
            notes.warn("emptied factors", f"{text} An emptied factor has loadings and scores of 0. Fit fewer factors.")
        return replace(found, record=_record(found, tol))

    def refit(self, scaled: Standardized, q: int) -> Fit:
        alone = self._alone(scaled)
        views, settled = self._settled(scaled, alone, first_factors(alone, scaled.Z.shape[0], q), _ROUGH_TOL, q)
        return self._fitted(scaled, views, settled, q)

    def _room(self, part: Part) -> tuple[int, int, int]:
        """Return a part's view, that view's count, and the most factors that the part can bear."""
        view = int(self.view_of[part.columns.start])
        return view, self.counts[view], largest_possible(part.scaled.usual_dof, part.scaled.Z.shape[1])

    def _alone(self, scaled: Standardized) -> list[Alone]:
        return [Alone.of(part.scaled, part.rows, min(self._room(part)[1:]), self.seed) for part in scaled.parts]

    def _with_more(self, scaled: Standardized, lacking: int) -> Self | None:
        """The method in which each view brings its share of so many further directions, if any has room for one."""
        each = -(-lacking // len(scaled.parts))
        counts = tuple(max(min(count + each, most), count) for _, count, most in map(self._room, scaled.parts))
        return None if counts == self.counts else replace(self, counts=counts)

    def _recounted(self, scaled: Standardized, views: list[ViewLoadings], scores: np.ndarray) -> Self | None:
        """The method with any factors that show in a small view once the joint `scores` are allowed for."""
        counts = list(self.counts)
        for part, view in zip(scaled.parts, views, strict=True):
            (v, count, most), known = self._room(part), int(view.active.sum())
            if part.scaled.Z.shape[1] <= _FEW_FEATURES and (further := further_factors(view, scores)):
                counts[v] = max(count, min(known + further, most))
        return None if tuple(counts) == self.counts else replace(self, counts=tuple(counts))

    def _settled(
        self, scaled: Standardized, alone: list[Alone], start: Start, tol: float, most: int
    ) -> tuple[list[ViewLoadings], Settled]:
        """Iterate from the `start`. Of more factors than the `most`, keep those with most of the views' variance."""
        views = [
            ViewLoadings(each.scaled, each.rows, each.factors.unique_variances, own)
            for each, own in zip(alone, start.active, strict=True)
        ]
        settled = settle(
            views, start.scores, start.anchored, design=scaled.design.columns, tol=tol, max_iter=self.max_iter
        )
        kept = np.argsort(np.argsort(-_shares(views).sum(axis=0), kind="stable")) < most
        return views, self._with_only(kept, scaled, views, settled, tol)

    def _with_only(
        self, kept: np.ndarray, scaled: Standardized, views: list[ViewLoadings], settled: Settled, tol: float
    ) -> Settled:
        """Give up any factors outside the (q,) mask, and iterate on."""
        if kept.all():
            return settled
        for view in views:
            view.keep(kept)
        scores, anchored = settled.posterior.scores[:, kept], settled.anchored[:, kept]
        return settle(views, scores, anchored, design=scaled.design.columns, tol=tol, max_iter=self.max_iter)

    def _fitted(self, scaled: Standardized, views: list[ViewLoadings], settled: Settled, q: int) -> Fit:
        """Return the fit with `q` factors, of which those that were given up are zero."""

        def joined(arrays: Any) -> np.ndarray:
            columns = np.concatenate(arrays, axis=1, dtype=np.float64).T
            return np.pad(columns, ((0, 0), (0, q - columns.shape[1])))

        parts = [
            part._replace(scaled=view.scaled.shifted(view.shift()))
            for part, view in zip(scaled.parts, views, strict=True)
        ]
        scaling = side_by_side(scaled.raw, scaled.design, parts).scaling
        unshrunk, left = zip(*(view.unshrunk(settled.posterior) for view in views), strict=True)
        loadings = joined([view.means for view in views])
        # What the loadings may have beyond their means is noise to whoever uses the means.
        unique = np.concatenate([view.noise * (1 + view.spreads.sum(axis=0)) for view in views], dtype=np.float64)
        return Fit.of(
            self,
            scaling,
            loadings,
            unique,
            (joined(unshrunk), np.maximum(np.concatenate(left), FLOOR)),
            coding=scaled.design.coding,
            factor_covariance=np.eye(q),
            total_variance=float(np.square(self.units(scaling)).sum()),
            score_map=Factors(loadings, unique).score_map(),
            converged=settled.converged,
            n_iter=settled.n_iter,
            inclusion=scaling.expanded(joined([view.inclusion() for view in views])),
            parts=tuple(ViewPart(columns=part.columns) for part in parts),
        )


def _shares(views: list[ViewLoadings]) -> np.ndarray:
    """Return each factor's (views, q) shares of the views' variance."""
    return np.array([row_squares(view.means) / view.means.shape[1] for view in views])


def _record(found: Fit, tol: float) -> dict[str, Any]:
    return {
        "method": "variational Bayes, with a spike-and-slab prior for each factor in each view",
        "normalisation": "factors of unit variance, uncorrelated",
        "rotation": "set by the prior",
        "penalty": None,
        "strength": None,
        "start": "each view's own factors, merged where they agree, after varimax",
        "tol": float(tol),
        "nonzero_share": float(np.mean(np.asarray(found.inclusion) > 0.5)) if found.n_factors else 0.0,
    }
