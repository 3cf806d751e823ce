"""Online ridge regression in square-root form (Potter's update).

With A = ridge I + the sum of x x', the state is a factor S with S S' = A⁻¹. A step costs O(d²) and inverts
nothing. Unlike an updated A⁻¹, S S' cannot lose its positive definiteness to rounding.
"""

import numpy as np

from explore_wrappers.bandits.chunks import CACHE_ELEMENTS, iterate_chunks
from explore_wrappers.bandits.validation import Array


def update_ridge(theta: Array, factor: Array, x: Array, rewards: Array) -> tuple[Array, Array]:
    """Return the estimate (runs, d) and factor (runs, d, d) after one more observation in each run."""
    whitened = (x[:, None] @ factor)[:, 0]
    leverage = 1 + np.vecdot(whitened, whitened)
    direction = (factor @ whitened[..., None])[..., 0]  # A⁻¹ x
    error = rewards - np.vecdot(x, theta)
    shrink = direction / (leverage + np.sqrt(leverage))[:, None]
    return theta + direction * (error / leverage)[:, None], factor - shrink[..., None] * whitened[:, None]


def discount_ridge(theta: Array, factor: Array, discount: float, ridge: float) -> tuple[Array, Array]:
    """Multiply the weight of all observations, but not the penalty, by `discount`: (..., d), (..., d, d).

    The factor's columns must be orthogonal. They are then eigenvectors of A, so only their lengths change.
    """
    variances = np.einsum("...ij,...ij->...j", factor, factor)
    variance_ratios = 1 / (discount + (1 - discount) * ridge * variances)
    coordinates = (theta[..., None, :] @ factor)[..., 0, :] * (discount * variance_ratios / variances)
    return (factor @ coordinates[..., None])[..., 0], factor * np.sqrt(variance_ratios)[..., None, :]


def orthogonalize_factor(factor: Array) -> Array:
    """Return a factor with the same S S' and orthogonal columns: (..., d, d)."""
    left_vectors, singular_values, _ = np.linalg.svd(factor)
    return left_vectors * singular_values[..., None, :]


def compute_mean_and_scale(values: Array) -> tuple[Array, Array]:
    """Compute the mean and standard deviation over axis 1. A numerically constant column gets scale 1."""
    mean, std = values.mean(axis=1, keepdims=True), values.std(axis=1, keepdims=True)
    return mean, np.where(std > 1e-12 * np.abs(mean), std, 1.0)


def fit_ridge(x: Array, rewards: Array, ridge: float) -> tuple[Array, Array]:
    """Fit one estimate and factor to a batch: (n, d), (n,) -> (d,), (d, d)."""
    eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
    factor = eigenvectors / np.sqrt(np.maximum(eigenvalues, 0.0) + ridge)
    return rewards @ x @ factor @ factor.T, factor


def predict_ridge(theta: Array, factor: Array, x: Array) -> tuple[Array, Array]:
    """Compute x·theta and sqrt(x' A⁻¹ x): (runs, arms, d), (runs, arms, d, d), (runs, d) -> two of (runs, arms)."""
    whitened = (x[:, None, None] @ factor)[:, :, 0]
    return (theta @ x[..., None])[..., 0], np.sqrt(np.vecdot(whitened, whitened))


def predict_ridge_batch(theta: Array, factor: Array, x: Array) -> tuple[Array, Array]:
    """`predict_ridge` for one learner and many rows: (arms, d), (arms, d, d), (rows, d) -> two of (rows, arms)."""
    means, variances = np.empty((2, len(theta), len(x)))
    for rows in iterate_chunks(len(x), x.shape[1], CACHE_ELEMENTS):
        for arms in iterate_chunks(len(theta), x[rows].size, CACHE_ELEMENTS):
            # One BLAS call per arm, so that identical arms get identical rounding and stay tied.
            whitened = x[rows] @ factor[arms]
            variances[arms, rows] = np.vecdot(whitened, whitened)
            means[arms, rows] = (x[rows] @ theta[arms, :, None])[..., 0]
    return means.T, np.sqrt(variances.T)
