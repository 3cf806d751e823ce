"""Bounds on mean + scale sqrt(1 - |R u|²) for each arm and unit vector u, in low precision.

Each tile of R lowers an arm's upper bound. Its other tiles are skipped once that is below another arm's lower bound.
"""

from typing import NamedTuple

import numba
import numpy as np

from explore_wrappers.bandits.inference.integer_norms import UNIT, VECTOR_COUNT, compute_squared_norms
from explore_wrappers.bandits.validation import Array

MIN_SCALE = np.float32(1e-15)  # for scores of at most 1; its square is a normal float32
ZERO, NORM_UNIT = np.float32(0), np.float32(UNIT**-4.0)

_compile = numba.njit(cache=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")


class ArmTerms(NamedTuple):
    """The inputs that do not depend on u. The last three are those of `VarianceBounds`."""

    mean_errors: Array  # (arms,), like the next two
    typical_stds: Array
    order: Array  # the arms, in the order in which to bound them
    indices: Array  # into the next two arrays
    tiles: Array
    tile_orders: Array
    rounding_error: np.float32


@_compile
def bound_scores(means: Array, scales: Array, directions: Array, arms: ArmTerms) -> tuple[Array, Array]:
    """Return upper bounds, (rows, arms), and a lower bound on each row's highest score. An excluded arm has -inf.

    Args:
        means: Shape (arms, rows).
        scales: Shape (arms, at least rows).
        directions: Each row's u, in fixed point.
        arms: The terms of each arm.
    """
    arm_count, row_count = means.shape
    mean_errors, typical_stds, order, indices, tiles, tile_orders, error = arms
    upper, lower = np.full((row_count, arm_count), -np.inf, np.float32), np.full(row_count, -np.inf, np.float32)
    rows, norms = np.zeros(row_count + VECTOR_COUNT, np.uint32), np.empty(row_count + VECTOR_COUNT, np.float32)
    # An arm can win a row only if its variance is at least `required`. `slack` is the variance's bound minus that.
    max_variance = np.float32(1 + error)
    required, slack = np.zeros(row_count, np.float32), np.full(row_count, max_variance)
    leaders = _find_leaders(means, scales, typical_stds)
    leader_rows, leader_counts = np.empty((arm_count, row_count), np.uint32), np.zeros(arm_count, np.uint32)
    for row in range(row_count):
        leader_rows[leaders[row], leader_counts[leaders[row]]] = row
        leader_counts[leaders[row]] += 1

    for is_first_pass in (True, False):  # the first pass gives each row the lower bound of its probable winner
        for arm in order:
            # Unsigned indices need no test for a negative value.
            if is_first_pass:
                count = np.uint64(leader_counts[arm])
                for index in range(count):
                    rows[index] = leader_rows[arm, index]
            else:
                mean_error, count = mean_errors[arm], np.uint64(0)
                for row in range(row_count):
                    std = max(lower[row] - means[arm, row] - mean_error, ZERO) / max(scales[arm, row], MIN_SCALE)
                    # No variance reaches 2, so that excludes the arm of the first pass.
                    required[row] = std * std + np.float32(2) * np.float32(leaders[row] == arm)
                for row in range(row_count):
                    slack[row] = max_variance - required[row]
                for row in range(row_count):  # branch-free, since the outcomes are unpredictable
                    rows[count] = row
                    count += np.uint64(slack[row] >= 0)
            matrix = indices[arm]
            for step in range(tiles.shape[1]):
                compute_squared_norms(norms, tiles, matrix, tile_orders[matrix, step], directions, rows, count)
                candidate_count, count = count, np.uint64(0)
                for index in range(candidate_count):
                    candidate = rows[index]
                    slack[candidate] = norms[index] = slack[candidate] - norms[index] * NORM_UNIT
                for index in range(candidate_count):
                    rows[count] = rows[index]
                    count += np.uint64(norms[index] >= 0)
            for index in range(count):
                candidate = rows[index]
                variance, scale = slack[candidate] + required[candidate], scales[arm, candidate]
                first, second = scale * np.sqrt(variance), scale * np.sqrt(max(variance - error - error, ZERO))
                upper[candidate, arm] = means[arm, candidate] + mean_errors[arm] + max(first, second)
                lower[candidate] = max(lower[candidate], means[arm, candidate] - mean_errors[arm] + min(first, second))
    return upper, lower


@_compile
def _find_leaders(means: Array, scales: Array, typical_stds: Array) -> Array:
    """Return each row's best arm if every arm had its typical std."""
    leaders, highest = np.zeros(means.shape[1], np.uint32), np.full(means.shape[1], -np.inf, np.float32)
    is_higher = np.empty(len(leaders), np.uint32)
    for arm in range(len(means)):
        std = typical_stds[arm]
        for row in range(len(leaders)):
            score = means[arm, row] + scales[arm, row] * std
            is_higher[row], highest[row] = score > highest[row], max(score, highest[row])
        for row in range(len(leaders)):  # a separate loop, since LLVM would turn one into slow masked stores
            leaders[row] = max(leaders[row], np.uint32(is_higher[row] * arm))
    return leaders
