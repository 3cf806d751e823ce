"""The base class of the context-free policies."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from explore_wrappers.bandits.policies.base import Policy
from explore_wrappers.bandits.validation import Array

MIN_COUNT = 1e-9  # an arm whose discounted count is lower is treated as unpulled


@dataclass(eq=False)
class CountingPolicy(Policy):
    """Base class of the policies whose statistics are each arm's pull count and reward sum.

    Subclasses implement `scores`. The arguments are those of `Policy`.

    Attributes:
        counts: Discounted pulls of each arm, shape (runs, arms).
        sums: Discounted total reward of each arm, shape (runs, arms).
    """

    state_names: ClassVar[tuple[str, ...]] = ("counts", "sums")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.counts = np.zeros(self.shape)
        self.sums = np.zeros(self.shape)
        self._run_offsets = self.run_indices * self.n_arms

    @property
    def means(self) -> Array:
        """Sample mean rewards, shape (runs, arms); 0 for an unpulled arm."""
        return self.sums / np.maximum(self.counts, MIN_COUNT)

    def get_effective_update_count(self) -> float:
        """Return t for confidence bounds and schedules: the total weight of `n_updates` discounted rewards."""
        if self.discount == 1:
            return self.n_updates
        return (1 - self.discount**self.n_updates) / (1 - self.discount)

    def prioritize_unpulled_arms(self, scores: Array) -> Array:
        """Set the scores of unpulled arms to infinity, in place."""
        scores[self.counts < MIN_COUNT] = np.inf
        return scores

    def learn(self, arms: Array, rewards: Array, contexts: Any) -> None:
        pull_count = arms.size // len(self.run_indices)
        weights: Array | float = 1.0
        if self.discount < 1:
            weights = np.repeat(self.discount ** np.arange(pull_count)[::-1], len(self.run_indices))
            rewards = weights * rewards.ravel()
            self.counts *= self.discount**pull_count
            self.sums *= self.discount**pull_count
        self._accumulate(arms, weights, rewards)
        self.n_updates += pull_count

    def learn_batch(self, arms: Array, rewards: Array, contexts: Any) -> None:
        self.learn(arms, rewards, contexts)  # add.at sums repeated arms, so a batch needs no loop

    def learn_aggregates(self, arms: Array, counts: Array, sums: Array, contexts: Any) -> None:
        self._accumulate(arms, counts, sums)

    def _accumulate(self, arms: Array, counts: Array | float, sums: Array) -> None:
        flat_indices = (self._run_offsets + arms if self.run_shape else arms).ravel()
        np.add.at(self.counts.reshape(-1), flat_indices, counts)
        np.add.at(self.sums.reshape(-1), flat_indices, sums.ravel())
