"""The covariance that the factors leave between features: its size, its strongest pairs, and their modules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import stdtrit

from loadstone.checks.pair_scan import strongest_pairs
from loadstone.model.posterior import factor_posterior
from loadstone.solvers.factors import Factors
from loadstone.solvers.fit_test import model_dof

N_PAIRS = 1000  # the strongest that are kept
ONE_SAMPLE = 0.5  # a sample with more than this share of a sum makes it
_SMALLEST_MODULE = 3
_MODULES = 20  # the most that are kept, strongest first


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Residuals:
    """Positions count among the rows and columns that were examined."""

    rms: float
    noise_level: float
    threshold: float
    pairs: pd.DataFrame  # as `Diagnosis.residual_pairs`, without names
    modules: list[np.ndarray]  # each module's features, most central first
    module_weights: np.ndarray  # (p, modules): residuals @ weights are the modules' scores


def pair_threshold(p: int, left: int) -> float:
    """Return the correlation that some pair of `p` normal features passes in 1 study in 20, with `left` dof."""
    t = -stdtrit(left - 1, 0.025 / max(p * (p - 1) // 2, 1))
    return float(t / np.sqrt(t**2 + left - 1))


def examine_residuals(
    Z: np.ndarray, residuals: np.ndarray, factors: Factors, discounts: np.ndarray, left: int, n_modules: int
) -> Residuals:
    """Examine (n, p) standardised profiles, and their `residuals` about the factors' posterior means.

    The residuals have `left` degrees of freedom. Each of their correlations is multiplied by its two features' (p,)
    `discounts`. At most `n_modules` modules are kept.
    """
    loadings, unique_variances = factors.loadings, factors.unique_variances
    (n, p), q = Z.shape, loadings.shape[1]
    # Estimated scores take some noise with them, which would correlate the residuals of features that load
    # together. These q further rows put it back, so that the products are those of S − ΛΛᵀ.
    uncertainty = factor_posterior(np.empty((0, q)), loadings.T @ (loadings / unique_variances[:, None])).covariances
    vectors = np.hstack([residuals.T, loadings @ np.linalg.cholesky(n * uncertainty)], dtype=np.float32)
    variances = np.einsum("ji,ji->j", vectors, vectors, dtype=np.float64) / n
    n_pairs = max(p * (p - 1) // 2, 1)
    rms = np.sqrt(max(squared_norm(vectors) / n**2 - variances @ variances, 0.0) / (2 * n_pairs))
    noise = (variances.sum() ** 2 - variances @ variances) * max(model_dof(p, q), 0) / (2 * n_pairs**2 * left)
    threshold = pair_threshold(p, left)

    vectors *= (discounts / np.sqrt(np.maximum(n * variances, 1e-30))).astype(np.float32)[:, None]
    positions, correlations = strongest_pairs(vectors, N_PAIRS)
    discounted = _as_if_complete(
        correlations, residuals[:, positions[:, 0]] != 0, residuals[:, positions[:, 1]] != 0, left - 1
    )
    order = np.argsort(-np.abs(discounted), kind="stable")
    positions, (a, b) = positions[order], positions[order].T
    terms, correlations = vectors[a, :n] * vectors[b, :n] / correlations[order, None], discounted[order]
    first, second = Z[:, a].astype(np.float64), Z[:, b].astype(np.float64)
    total = np.square(loadings).sum(axis=1) + unique_variances
    observed = (first * second).sum(0) / np.maximum(
        np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0), 1e-300
    )
    implied = (loadings[a] * loadings[b]).sum(axis=1) / np.sqrt(total[a] * total[b])
    strong = np.abs(correlations) > threshold
    modules = _modules(positions[strong], np.abs(correlations[strong]), p)[:n_modules]
    membership, weights = np.full(p, -1), np.zeros((p, len(modules)))
    for k, members in enumerate(modules):
        axis = np.linalg.svd(vectors[members], full_matrices=False).U[:, 0]
        membership[members], weights[members, k] = k, axis * np.sign(axis.sum() or 1) / np.sqrt(variances[members])
    pairs = pd.DataFrame(
        {
            "residual_correlation": correlations,
            "observed_correlation": observed,
            "implied_correlation": implied,
            "observed_minus_implied": observed - implied,
            "top_sample": terms.argmax(axis=1),
            "top_sample_share": np.minimum(terms.max(axis=1), 1.0).astype(np.float64),
            "module": [f"M{k + 1}" if k >= 0 else "" for k in np.where(strong, membership[a], -1)],
            "position_a": a,
            "position_b": b,
        }
    )
    return Residuals(
        rms=float(rms),
        noise_level=float(np.sqrt(noise)),
        threshold=threshold,
        pairs=pairs,
        modules=modules,
        module_weights=weights,
    )


def _as_if_complete(correlations: np.ndarray, first: np.ndarray, second: np.ndarray, dof: int) -> np.ndarray:
    """Shrink the correlations of pairs that share gaps to those that complete features would reach as rarely.

    `first` and `second` are (n, pairs) masks of the observed cells.
    """
    effective = first.sum(axis=0) * second.sum(axis=0) / np.maximum((first & second).sum(axis=0), 1)
    share = np.clip((dof - (len(first) - effective)) / dof, 0.0, 1.0)
    return np.asarray(np.sign(correlations) * np.sqrt(1 - (1 - correlations**2) ** share))


def squared_norm(values: np.ndarray) -> float:
    """Return the sum of squares of AᵀA, which is that of AAᵀ, through the smaller of the two."""
    gram = values @ values.T if len(values) <= values.shape[1] else values.T @ values
    return float(np.einsum("ij,ij->", gram, gram, dtype=np.float64))


def top_shares(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each column of (n, k) scores, the sample with most of its variance and that sample's share."""
    samples, shares = np.zeros(scores.shape[1], dtype=np.intp), np.zeros(scores.shape[1])
    for k, column in enumerate(scores.T):
        squares = np.square(column - column.mean())
        samples[k], shares[k] = squares.argmax(), squares.max() / max(squares.sum(), 1e-300)
    return samples, shares


def _modules(positions: np.ndarray, sizes: np.ndarray, p: int) -> list[np.ndarray]:
    """Join pairs that share a feature. The pairs come strongest first, and so do the modules."""
    graph = sparse.coo_array((sizes, positions.T), shape=(p, p))
    _, labels = connected_components(graph, directed=False)
    centrality, counts = graph.sum(axis=0) + graph.sum(axis=1), np.bincount(labels)
    large = [label for label in pd.unique(labels[positions[:, 0]]) if counts[label] >= _SMALLEST_MODULE]
    groups = (np.flatnonzero(labels == label) for label in large[:_MODULES])
    return [members[np.argsort(-centrality[members], kind="stable")] for members in groups]
