"""Estimate an inverse metric from draws and their gradients, on the unconstrained scale.

The estimate minimizes the Fisher divergence between the whitened posterior and a standard normal
(Seyboldt, Carlson and Carpenter 2026, arXiv:2603.18845). With x a position and g the gradient of
the negative log density, it is the matrix M with M cov(g) M = cov(x). For a normal posterior that
is its covariance, from any d + 1 points in general position: the chain need not have mixed.

`positions` and `gradients` are always (draw, dimension).
"""

from typing import NamedTuple

import numpy as np

MAX_DENSE_DIMENSION = 200  # Stan factors a dense metric in every iteration
_MIN_DENSE_DRAWS = 12
# Added to both covariances, so that a direction without draws gets an eigenvalue of 1. It also
# limits the eigenvalues, so it is far smaller where the draws span every direction.
_RIDGE = 1e-5
_FULL_RANK_RIDGE = 1e-10
# An eigenvalue within such a factor of 1 is replaced by 1. The last one leaves a diagonal metric.
_CUTOFFS = np.array([1, 1.5, 2, 4, 10, np.inf])
_MAX_VARIANCE_RATIO = 1e8  # of an estimate to the draws' variance; beyond it, g counts as constant


class MetricEstimate(NamedTuple):
    inverse_metric: np.ndarray  # a matrix, or its diagonal
    # Per dimension, on held-out draws. It is near 0 if the metric whitens a normal posterior.
    fisher_divergence: float


def estimate_metric(
    positions: np.ndarray,
    gradients: np.ndarray,
    previous_variances: np.ndarray,
    min_dense_gain: float = 1,
) -> MetricEstimate:
    """Return a positive definite inverse metric, whatever the draws.

    It is dense only if cross-validation favors that, and if it should divide the leapfrog steps
    by at least `min_dense_gain`. `previous_variances` serve for dimensions that did not move.
    """
    is_finite = np.isfinite(positions).all(axis=1) & np.isfinite(gradients).all(axis=1)
    positions, gradients = positions[is_finite], gradients[is_finite]
    if len(positions) < 2:
        return MetricEstimate(previous_variances, np.inf)
    with np.errstate(all="ignore"):
        variances = _estimate_variances(positions, gradients, previous_variances)
        scales = np.sqrt(variances)
        positions, gradients = (positions - positions.mean(axis=0)) / scales, gradients * scales
        diagonal = MetricEstimate(variances, float(np.mean((positions - gradients) ** 2)))
        if len(positions) < _MIN_DENSE_DRAWS or len(scales) > MAX_DENSE_DIMENSION:
            return diagonal
        try:
            matrix, divergence = _estimate_dense_metric(positions, gradients, min_dense_gain)
            if matrix is None:
                return diagonal
            matrix *= np.outer(scales, scales)
            is_positive_definite = np.isfinite(np.linalg.cholesky(matrix)).all()
        except np.linalg.LinAlgError:
            return diagonal
    return MetricEstimate(matrix, divergence) if is_positive_definite else diagonal


def _estimate_variances(
    positions: np.ndarray, gradients: np.ndarray, previous_variances: np.ndarray
) -> np.ndarray:
    """Return sd(x) / sd(g), which is the best diagonal inverse metric.

    Where the gradient is constant, as under a uniform density, return var(x).
    """
    position_sd = (positions - positions[0]).std(axis=0)  # exactly 0 for a constant
    gradient_sd = (gradients - gradients[0]).std(axis=0)
    is_informative = position_sd * gradient_sd * _MAX_VARIANCE_RATIO > 1
    variances = position_sd / np.where(is_informative, gradient_sd, 1)
    variances = np.where(is_informative, variances, position_sd**2)
    return np.where(np.isfinite(variances) & (variances > 0), variances, previous_variances)


def _estimate_dense_metric(
    positions: np.ndarray, gradients: np.ndarray, min_gain: float
) -> tuple[np.ndarray | None, float]:
    """Return the matrix for scaled draws (None if it does not pay) and its Fisher divergence."""
    divergences = _cross_validate_cutoffs(positions, gradients)
    best_index = np.argmin(divergences)
    eigenvalues, eigenvectors = _solve_metric(positions, gradients)
    eigenvalues = _apply_cutoff(eigenvalues, _CUTOFFS[best_index])
    if not _predict_dense_gain(eigenvalues) > min_gain:
        return None, np.inf
    matrix = (eigenvectors * eigenvalues) @ eigenvectors.T
    return (matrix + matrix.T) / 2, float(divergences[best_index])


def _solve_metric(positions: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors of the M with M cov(g) M = cov(x).

    With cov(g) = L L', it is L'^-1 (L' cov(x) L)^(1/2) L^-1.
    """
    factor = np.linalg.cholesky(_compute_ridge_covariance(gradients))
    product = factor.T @ _compute_ridge_covariance(positions) @ factor
    eigenvalues, eigenvectors = np.linalg.eigh(product)
    root = np.linalg.solve(
        factor.T, eigenvectors * np.maximum(eigenvalues, _FULL_RANK_RIDGE**2) ** 0.25
    )
    return np.linalg.eigh(root @ root.T)


def _compute_ridge_covariance(rows: np.ndarray) -> np.ndarray:
    dimension = rows.shape[1]
    distinct_count = 1 + np.count_nonzero(np.diff(rows, axis=0).any(axis=1))
    ridge = _FULL_RANK_RIDGE if distinct_count > 1.5 * dimension else _RIDGE
    centered = rows - rows.mean(axis=0)
    return centered.T @ centered / len(rows) + ridge * np.eye(dimension)


def _apply_cutoff(eigenvalues: np.ndarray, cutoff: float | np.ndarray) -> np.ndarray:
    return np.where(abs(np.log(eigenvalues)) > np.log(cutoff), eigenvalues, 1)


def _cross_validate_cutoffs(positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Return the Fisher divergence for each cutoff, of each half under the other's metric."""
    halves = np.array_split(np.arange(len(positions)), 2)
    divergences = np.zeros(len(_CUTOFFS))
    for training, held_out in (halves, halves[::-1]):
        eigenvalues, eigenvectors = _solve_metric(positions[training], gradients[training])
        scales = np.sqrt(_apply_cutoff(eigenvalues, _CUTOFFS[:, None, None]))
        residuals = (  # (cutoff, draw, eigenvector)
            positions[held_out] @ eigenvectors / scales
            - gradients[held_out] @ eigenvectors * scales
        )
        divergences += np.mean(residuals**2, axis=(1, 2)) / 2
    return divergences


def _predict_dense_gain(eigenvalues: np.ndarray) -> float:
    """Return the ratio of leapfrog steps with and without whitening a normal of these variances.

    The step size falls as mean(1 / variance^2)^(-1/4), and a trajectory spans the largest sd.
    """
    return float(np.mean((eigenvalues.max() / eigenvalues) ** 2) ** 0.25)
