"""The equations of the actor-critic agents."""

import numpy as np
import torch
from torch import Tensor


def compute_gae(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    dones: np.ndarray,
    gamma: np.ndarray | float,
    gae_lambda: float,
) -> np.ndarray:
    """Compute generalized advantage estimates. All arrays have time as their first axis.

    Args:
        rewards: Shape (steps, ...).
        values: The value of each step's state.
        next_values: The value of each step's next state; 0 after a terminal step.
        dones: Where the recursion stops.
        gamma: The discount factor, or one per value head.
        gae_lambda: The trace decay.

    Returns:
        The advantages, with the shape of `rewards`.

    References:
        Schulman et al. (2016), "High-Dimensional Continuous Control Using Generalized Advantage Estimation".
    """
    errors = (rewards + gamma * next_values - values).astype(np.float32)
    return compute_discounted_sums(errors, (gamma * gae_lambda * ~dones).astype(np.float32))


def compute_discounted_sums(terms: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """Compute S[t] = terms[t] + decay[t] S[t + 1] along the first axis, in the dtype of `terms`."""
    sums = terms.copy()
    for step in reversed(range(len(sums) - 1)):
        sums[step] += decay[step] * sums[step + 1]
    return sums


def compute_clipped_surrogate(ratio: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """Compute PPO's objective for each sample. At a ratio of 1, its gradient is the policy gradient.

    Args:
        ratio: New over old action probabilities, (n,).
        advantages: Shape (n,).
        clip_range: The limit on the distance of `ratio` from 1.
    """
    return torch.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip_range, 1 + clip_range))


def compute_consistency_error(
    predicted_values: Tensor, old_values: Tensor, rewards: Tensor, terminated: Tensor, gamma: float
) -> Tensor:
    """Compute VPC's (V(predicted s') - (V(s) - r) / gamma)² for each sample.

    Args:
        predicted_values: V(predicted s'), (n,).
        old_values: V(s) at collection time, (n,). No gradient flows to it.
        rewards: Shape (n,).
        terminated: Terminal steps, (n,). Their error is 0, since V(s) = r + gamma V(s') does not hold there.
        gamma: The discount factor.
    """
    target = ((old_values - rewards) / gamma).detach()
    return (predicted_values - target).square() * ~terminated
