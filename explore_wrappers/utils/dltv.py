"""The two factors of the DLTV bonus, shared by the bandit policy (NumPy) and the agent (torch).

References:
    Mavrin et al. (2019), "Distributional Reinforcement Learning for Efficient Exploration".
"""

import math
from typing import Any, TypeVar, cast

import numpy as np

ArrayT = TypeVar("ArrayT")  # a NumPy array or a torch tensor


def compute_upper_tail_std(sorted_quantiles: ArrayT) -> ArrayT:
    """Compute the standard deviation above the median: sqrt(sum over i >= N/2 of (q_i - median)² / 2N).

    Args:
        sorted_quantiles: Array or tensor of shape (..., N), ascending along the last axis.

    Returns:
        Array or tensor of shape (...).
    """
    quantiles = cast(Any, sorted_quantiles)
    n_quantiles = quantiles.shape[-1]
    upper_half = quantiles[..., n_quantiles // 2 :]
    deviations = upper_half - upper_half[..., :1]
    # Each library's fused reduction avoids a temporary array of squares.
    if isinstance(deviations, np.ndarray):
        return np.sqrt(np.vecdot(deviations, deviations) / (2 * n_quantiles))
    return deviations.norm(dim=-1) / math.sqrt(2 * n_quantiles)


def compute_decay_factor(step: int, min_step: int = 3) -> float:
    """Compute sqrt(ln t / t) for t = max(step, min_step).

    Args:
        step: The time step.
        min_step: Lower bound on t. The default is the peak: the factor is undefined at t = 0 and zero at t = 1.
    """
    t = max(step, min_step)
    return math.sqrt(math.log(t) / t)
