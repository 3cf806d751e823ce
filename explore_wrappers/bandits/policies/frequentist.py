"""Policies that act on sample means: greedy, epsilon-greedy, UCB1 and KL-UCB."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from explore_wrappers.bandits.policies.counting import MIN_COUNT, CountingPolicy
from explore_wrappers.bandits.policies.ranking import compute_rank_probabilities
from explore_wrappers.bandits.validation import NON_NEGATIVE_BOUNDS, UNIT_BOUNDS, Array, validate_float


def compute_hoeffding_bonus(counts: Array, t: float, c: float) -> Array:
    """Compute c sqrt(2 ln t / counts)."""
    return np.sqrt(2 * c * c * math.log(t) / counts)


def compute_kl_upper_bound(means: Array, max_kl: Array) -> Array:
    """Compute the largest q with KL(Bernoulli(mean), Bernoulli(q)) <= max_kl, elementwise, for max_kl > 0.

    In u = -ln(1 - q) the divergence is convex and nearly linear, so Newton's method from above converges fast.
    """
    p = means.clip(1e-300, 1 - 1e-12)
    target = max_kl - p * np.log(p) - (1 - p) * np.log1p(-p)  # the cross-entropy at the bound
    chernoff = p + max_kl + np.sqrt(max_kl * (max_kl + 2 * p * np.minimum(1, 4 * (1 - p))))
    u = target / (1 - p)
    u = np.where(chernoff < 1, np.minimum(u, -np.log1p(-np.minimum(chernoff, 1 - 1e-16))), u)
    for _ in range(50):
        q = -np.expm1(-u)
        step = ((1 - p) * u - p * np.log(q) - target) / (1 - p / q)
        u -= step
        if (np.abs(step) <= 1e-6 * u).all():
            break
    return -np.expm1(-u)


@dataclass(eq=False, kw_only=True)
class Greedy(CountingPolicy):
    """Pulls each arm once, then always the highest sample mean: the baseline without exploration.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
    """

    has_deterministic_scores = True

    def scores(self, contexts: Any) -> Array:
        return self.prioritize_unpulled_arms(self.means)


@dataclass(eq=False, kw_only=True)
class EpsilonGreedy(Greedy):
    """Greedy selection mixed with uniformly random pulls.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        epsilon: Probability of a random pull.
    """

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.epsilon = validate_float("epsilon", self.epsilon, UNIT_BOUNDS)

    def get_exploration_rate(self) -> float:
        return self.epsilon

    def scores(self, contexts: Any) -> Array:
        return self._randomize_rows(super().scores(contexts))

    def score_batch(self, contexts: Any, row_count: int, available: Array) -> Array:
        return self._randomize_rows(np.tile(super().scores(None)[:, available], (row_count, 1)))

    def apply_probability_formula(self, contexts: Any, available: Array, position: int) -> tuple[Array, float]:
        greedy_probabilities = compute_rank_probabilities(super().scores(None)[:, available], position)
        rate = self.get_exploration_rate()
        return (1 - rate) * greedy_probabilities + rate / len(available), 0.0

    def _randomize_rows(self, scores: Array) -> Array:
        scores[self.rng.random(len(scores)) < self.get_exploration_rate()] = 0.0  # a tie among all arms
        return scores


@dataclass(eq=False, kw_only=True)
class DecayingEpsilonGreedy(EpsilonGreedy):
    """Pulls a random arm with probability min(epsilon, c n_arms / t).

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        epsilon: Upper bound on that probability.
        c: Scale of the decay schedule.

    References:
        Auer et al. (2002), "Finite-time Analysis of the Multiarmed Bandit Problem".
    """

    epsilon: float = 1.0
    c: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.c = validate_float("c", self.c, NON_NEGATIVE_BOUNDS)

    def get_exploration_rate(self) -> float:
        return min(self.epsilon, self.c * self.n_arms / (self.get_effective_update_count() + 1))


@dataclass(eq=False, kw_only=True)
class UCB1(CountingPolicy):
    """Maximises mean + c sqrt(2 ln t / n), for t pulls in total and n of the arm.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        c: Scale of the rewards.

    References:
        Auer et al. (2002), "Finite-time Analysis of the Multiarmed Bandit Problem".
    """

    c: float = 1.0

    has_deterministic_scores = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.c = validate_float("c", self.c, NON_NEGATIVE_BOUNDS)

    def scores(self, contexts: Any) -> Array:
        counts = np.maximum(self.counts, MIN_COUNT)
        scores = compute_hoeffding_bonus(counts, max(self.get_effective_update_count(), 1), self.c)
        scores += self.sums / counts
        return self.prioritize_unpulled_arms(scores)


@dataclass(eq=False, kw_only=True)
class KLUCB(CountingPolicy):
    """Maximises the largest q with n KL(mean, q) <= ln t. Rewards must be from 0 to 1.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.

    References:
        Garivier and Cappé (2011), "The KL-UCB Algorithm for Bounded Stochastic Bandits and Beyond".
    """

    has_deterministic_scores = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reward_bounds = UNIT_BOUNDS
        self.reward_bounds_hint = "Rescale the rewards for KL-UCB, or use UCB1."

    def scores(self, contexts: Any) -> Array:
        max_kl = math.log(max(self.get_effective_update_count(), 2)) / np.maximum(self.counts, MIN_COUNT)
        return self.prioritize_unpulled_arms(compute_kl_upper_bound(self.means, max_kl))
