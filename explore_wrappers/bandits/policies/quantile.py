"""Policies that learn each arm's reward quantiles, and use their standard deviation as a bonus."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from explore_wrappers.bandits.policies.base import Policy
from explore_wrappers.bandits.policies.counting import CountingPolicy
from explore_wrappers.bandits.validation import (
    NON_NEGATIVE_BOUNDS,
    POSITIVE_BOUNDS,
    Array,
    validate_allocation,
    validate_float,
    validate_float_array,
    validate_integer,
)
from explore_wrappers.utils.dltv import compute_decay_factor, compute_upper_tail_std

RELATIVE_STEP_SIZE = 0.25


def compute_quantile_update_direction(quantiles: Array, samples: Array, levels: Array) -> Array:
    """Compute the negative gradient of the pinball loss: (runs, N), (runs,), (N,) -> (runs, N)."""
    return levels - (samples[:, None] < quantiles)


@dataclass(eq=False, kw_only=True)
class QuantileNaive(CountingPolicy):
    """Maximises mean + c std of the learned quantiles. The bonus includes reward noise, so it never vanishes.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        c: Bonus coefficient: a scalar, or shape (runs,) to tune it in one simulation.
        n_quantiles: Quantiles per arm, stored relative to the sample mean.
        initial_std: The quantiles start as those of a normal with this standard deviation. It must be well above the
            reward noise, because it is the only source of optimism for rarely pulled arms.

    References:
        Mavrin et al. (2019), "Distributional Reinforcement Learning for Efficient Exploration".
    """

    c: ArrayLike = 0.25
    n_quantiles: int = 16
    initial_std: float = 10.0

    state_names = ("quantiles", "spreads")
    has_deterministic_scores = True

    def __post_init__(self) -> None:
        super().__post_init__()
        c = validate_float_array("c", self.c, NON_NEGATIVE_BOUNDS)
        if c.shape not in ((), self.run_shape):
            raise ValueError(f"c must be one number, or one for each run; got shape {c.shape}.")
        self.c, self._c = c.tolist(), c.reshape(-1, 1).copy()
        self.initial_std = validate_float("initial_std", self.initial_std, POSITIVE_BOUNDS)
        n = validate_integer("n_quantiles", self.n_quantiles, low=3)
        shape = validate_allocation("The quantiles", *self.shape, n)
        self.levels = (np.arange(n) + 0.5) / n
        self.quantiles = np.full(shape, self.initial_std * special.ndtri(self.levels))
        self.spreads = self.compute_std(self.quantiles)

    def compute_std(self, quantiles: Array) -> Array:
        return quantiles.std(axis=-1)

    def get_decay_factor(self) -> float:
        return 1.0

    def scores(self, contexts: Any) -> Array:
        return self.prioritize_unpulled_arms(self.means + self.get_decay_factor() * self._c * self.spreads)

    def learn(self, arms: Array, rewards: Array, contexts: Any) -> None:
        super().learn(arms, rewards, contexts)
        pulled_indices = self.run_indices, arms
        counts = self.counts[pulled_indices]
        errors = rewards - self.sums[pulled_indices] / counts
        quantiles = self.quantiles[pulled_indices]
        # Proportional to the quantiles' range, so the step size is invariant to the reward scale.
        step_size = RELATIVE_STEP_SIZE * (quantiles[:, -1] - quantiles[:, 0]) / np.sqrt(counts)
        quantiles += step_size[:, None] * compute_quantile_update_direction(quantiles, errors, self.levels)
        self.quantiles[pulled_indices] = quantiles
        self.spreads[pulled_indices] = self.compute_std(quantiles)

    learn_batch = Policy.learn_batch  # gradient steps depend on their order
    learn_aggregates = Policy.learn_aggregates  # a sum determines no quantiles


@dataclass(eq=False, kw_only=True)
class QuantileDecayed(QuantileNaive):
    """Maximises mean + c sqrt(ln t / t) std of the learned quantiles. See `QuantileNaive` for the arguments."""

    c: ArrayLike = 3.0

    def get_decay_factor(self) -> float:
        return compute_decay_factor(round(self.get_effective_update_count()) + 1, min_step=1)


@dataclass(eq=False, kw_only=True)
class DLTV(QuantileDecayed):
    """`QuantileDecayed` with the standard deviation above the median, so that the lower tail adds no bonus.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        c, n_quantiles, initial_std: See `QuantileNaive`.

    References:
        Mavrin et al. (2019), "Distributional Reinforcement Learning for Efficient Exploration".
    """

    c: ArrayLike = 6.0

    def compute_std(self, quantiles: Array) -> Array:
        return compute_upper_tail_std(np.sort(quantiles, axis=-1))
