"""The argmax over arms of x·theta + z sqrt(x' A⁻¹ x) for many contexts, by branch and bound.

An arm is dropped once the upper bound of its score is below another arm's lower bound. The bounds are in low precision
and include their rounding errors. The remaining arms are scored in float64, so the result is that of scoring every arm.
"""

import math

import numba
import numpy as np

from explore_wrappers.bandits.chunks import CHUNK_ELEMENTS, iterate_chunks
from explore_wrappers.bandits.inference.integer_norms import UNIT
from explore_wrappers.bandits.inference.score_bounds import MIN_SCALE, ArmTerms, bound_scores
from explore_wrappers.bandits.inference.variance_bounds import VarianceBounds
from explore_wrappers.bandits.validation import Array

MAX_CHUNK_ROWS = 512  # enough to repay each arm's fixed cost, while the chunk's arrays stay in cache
MIN_NORM = 1e-150  # its square does not underflow
FLOAT32_EPSILON = 2.0**-23


def find_best_arms(
    theta: Array,
    factor: Array,
    bounds: VarianceBounds,
    x: Array,
    multipliers: Array | float,
    available: Array,
    rng: np.random.Generator,
) -> Array:
    """Return each row's argmax of x·theta + multiplier sqrt(x' A⁻¹ x), as an index into `available`.

    Args:
        theta: Shape (arms, d).
        factor: Shape (arms, d, d).
        bounds: The bounds for `factor`.
        x: Shape (rows, d).
        multipliers: A scalar, or shape (rows, len(available)).
        available: The indices of the arms to compare.
        rng: Breaks ties.
    """
    best, tie_break_noise = np.empty(len(x), dtype=np.intp), rng.random(len(x))
    size, arm_count, groups = x.shape[1], len(available), bounds.groups[available]
    # Neither a shift nor a positive scale of a row's scores changes its argmax. These make the most of float32.
    weights = (theta[available] - np.median(theta[available], axis=0)) @ bounds.inverse_metric.T
    weight_norms, max_stds = np.linalg.norm(weights, axis=1), bounds.max_stds[available]
    scale = weight_norms.max() + max(np.max(multipliers), -np.min(multipliers)) * max_stds.max() or 1.0
    weights, typical_stds = (weights / scale).astype(np.float32), bounds.typical_stds[available]
    mean_errors = ((size + 4) * FLOAT32_EPSILON * weight_norms / scale + MIN_SCALE).astype(np.float32)
    order = np.argsort(-max_stds * typical_stds)  # uncertain arms raise the lower bounds early
    arms = ArmTerms(
        mean_errors, typical_stds, order, available, bounds.tiles, bounds.tile_orders, bounds.rounding_error
    )
    is_whitened = not np.array_equal(bounds.metric, np.eye(size))
    all_z = np.broadcast_to(multipliers, (len(x), arm_count))
    for rows in iterate_chunks(len(x), max(arm_count, CHUNK_ELEMENTS // MAX_CHUNK_ROWS)):
        # Writable and contiguous, since numba compiles again for each other array type.
        chunk = np.require(x[rows], requirements=["C", "W"])
        if np.ndim(multipliers) or not rows.start:  # a scalar's arrays serve every chunk
            z = all_z[rows].copy()
            scales = (z * (max_stds / scale)).T.astype(np.float32, order="C")
        directions, quantized, is_zero = _normalize_rows(chunk @ bounds.metric if is_whitened else chunk)
        upper, lower = bound_scores(weights @ directions.T, scales, quantized, arms)
        lower[is_zero] = -np.inf  # a zero vector has no direction, so no arm is excluded
        best[rows] = _select_survivors(upper, lower, chunk, z, theta, factor, available, groups, tie_break_noise[rows])
    return best


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def _compute_dot(first: Array, second: Array) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@numba.njit(cache=True)
def _find_only_survivor(upper_bounds: Array, lower_bound: float) -> int:
    """Return the only index whose upper bound reaches `lower_bound`, or -1. The loop is branch-free, to vectorise."""
    count = index_sum = np.int32(0)
    for index in range(len(upper_bounds)):
        survives = upper_bounds[index] >= lower_bound
        count = np.int32(count + survives)
        index_sum = np.int32(index_sum + index * survives)
    return int(index_sum) if count == 1 else -1


@numba.njit(cache=True, fastmath=True)
def _normalize_rows(vectors: Array) -> tuple[Array, Array, Array]:
    """Return the unit vectors in float32, those in int16 with an even number of columns, and which vectors are zero."""
    row_count, size = vectors.shape
    directions, quantized = np.empty((row_count, size), np.float32), np.zeros((row_count, size + size % 2), np.int16)
    is_zero = np.empty(row_count, np.bool_)
    for row in range(row_count):
        norm = math.sqrt(_compute_dot(vectors[row], vectors[row]))
        scale, is_zero[row] = 1 / max(norm, MIN_NORM), norm < MIN_NORM
        for i in range(size):
            directions[row, i] = vectors[row, i] * scale
            quantized[row, i] = np.int32(np.rint(directions[row, i] * np.float32(UNIT)))
    return directions, quantized, is_zero


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def _select_survivors(
    upper_bounds: Array,
    lower_bounds: Array,
    x: Array,
    multipliers: Array,
    theta: Array,
    factor: Array,
    available: Array,
    groups: Array,
    tie_break_noise: Array,
) -> Array:
    """Return each row's best arm among those that the bounds did not exclude, scoring them if there are several."""
    best, tied_arms = np.empty(len(x), np.intp), np.empty(len(available), np.intp)
    whitened = np.empty(x.shape[1])
    for row in range(len(x)):
        best[row] = _find_only_survivor(upper_bounds[row], lower_bounds[row])
        if best[row] >= 0:
            continue
        tie_count, best_score, group, std = 0, -np.inf, -1, 0.0
        for arm in range(len(available)):
            if upper_bounds[row, arm] < lower_bounds[row]:
                continue
            if groups[arm] != group:
                group, whitened[:] = groups[arm], 0.0
                for i in range(len(whitened)):
                    feature, factor_row = x[row, i], factor[available[arm], i]
                    for j in range(len(whitened)):
                        whitened[j] += feature * factor_row[j]
                std = math.sqrt(_compute_dot(whitened, whitened))
            score = _compute_dot(x[row], theta[available[arm]]) + multipliers[row, arm] * std
            if score > best_score:
                tie_count, best_score = 0, score
            if score == best_score:
                tied_arms[tie_count] = arm
                tie_count += 1
        best[row] = tied_arms[int(tie_break_noise[row] * tie_count)]
    return best
