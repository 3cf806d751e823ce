"""Contextual policies with a ridge regression for each arm: LinUCB and linear Thompson sampling."""

import threading
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from explore_wrappers.bandits.inference.information import compute_best_arm_probabilities
from explore_wrappers.bandits.inference.posteriors import Gaussian
from explore_wrappers.bandits.inference.ridge import (
    discount_ridge,
    orthogonalize_factor,
    predict_ridge,
    predict_ridge_batch,
    update_ridge,
)
from explore_wrappers.bandits.policies.base import Policy
from explore_wrappers.bandits.validation import (
    MAX_FEATURES,
    NON_NEGATIVE_BOUNDS,
    POSITIVE_BOUNDS,
    Array,
    validate_allocation,
    validate_bool,
    validate_float,
    validate_float_array,
    validate_integer,
)

MIN_PRUNED_ROWS, MIN_PRUNED_SCORES = 100, 2**15  # in smaller batches, the bounds cost more than they save
_BOUNDS_LOCK = threading.Lock()  # threads may select at once; a lock per policy would prevent pickling
MIN_SCORE_STD = 1e-100  # for alpha=0 or a zero context: the integration needs a density


@dataclass(eq=False)
class LinearPolicy(Policy):
    """Base class of the policies that model each arm's mean as x·theta, for a context x.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        n_features: Context size.
        alpha: Scale of the uncertainty. Set it to the scale of the rewards.
        ridge: L2 penalty.
        intercept: Whether to append a constant 1 to x.

    Attributes:
        theta: The ridge estimates, shape (runs, arms, regressors).
        factor: S with S S' = A⁻¹ for the regularised Gram matrix A, shape (runs, arms, regressors, regressors).
    """

    n_features: int = None  # type: ignore[assignment]  # required, but it follows the optional n_arms
    _: KW_ONLY
    alpha: float = 1.0
    ridge: float = 1.0
    intercept: bool = False

    state_names: ClassVar[tuple[str, ...]] = ("theta", "factor")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.n_features = validate_integer("n_features", self.n_features, high=MAX_FEATURES)
        self.alpha = validate_float("alpha", self.alpha, NON_NEGATIVE_BOUNDS)
        self.ridge = validate_float("ridge", self.ridge, POSITIVE_BOUNDS)
        size = self.get_regressor_count() + validate_bool("intercept", self.intercept)
        shape = validate_allocation("The regressions", *self.shape, size, size)
        self.theta = np.zeros(shape[:-1])
        self.factor = np.full(shape, np.eye(size) / np.sqrt(self.ridge))
        self._variance_bounds: Any = None  # a cache, which must be told of each change to `factor`

    @abstractmethod
    def get_std_multipliers(self, shape: tuple[int, ...]) -> Array | float:
        """Return z in score = estimate + alpha z std: a scalar, or an array of `shape`."""

    def get_regressor_count(self) -> int:
        return self.n_features

    def compute_regressors(self, contexts: Array) -> Array:
        """Map contexts to regression inputs: (runs, n, features) -> (runs, n, regressors)."""
        if self.intercept:
            return np.concatenate([contexts, np.ones((*contexts.shape[:2], 1))], axis=2)
        return contexts

    def scores(self, contexts: Array) -> Array:
        estimates, stds = predict_ridge(self.theta, self.factor, self.compute_regressors(contexts[:, None])[:, 0])
        return estimates + self.alpha * self.get_std_multipliers(self.shape) * stds

    def score_batch(self, contexts: Array, row_count: int, available: Array) -> Array:
        estimates, stds = self._predict_batch(contexts, available)
        return estimates + self.alpha * self.get_std_multipliers(stds.shape) * stds

    def rank_batch(self, contexts: Array, row_count: int, available: Array, k: int) -> Array:
        if k > 1 or row_count < MIN_PRUNED_ROWS or row_count * len(available) < MIN_PRUNED_SCORES:
            return super().rank_batch(contexts, row_count, available, k)
        from explore_wrappers.bandits.inference.pruning import find_best_arms  # loads numba
        from explore_wrappers.bandits.inference.variance_bounds import VarianceBounds

        x = self.compute_regressors(contexts[None])[0]
        self._variance_bounds = bounds = self._variance_bounds or VarianceBounds(*self.theta.shape[1:])
        with _BOUNDS_LOCK:
            bounds.refresh(self.factor[0], self.ridge, x)
        multipliers = self.alpha * self.get_std_multipliers((row_count, len(available)))
        return find_best_arms(self.theta[0], self.factor[0], bounds, x, multipliers, available, self.rng)[:, None]

    def _predict_batch(self, contexts: Array, available: Array) -> tuple[Array, Array]:
        arms = slice(None) if len(available) == self.n_arms else available  # a slice does not copy the factors
        x = self.compute_regressors(contexts[None])[0]
        return predict_ridge_batch(self.theta[0, arms], self.factor[0, arms], x)

    def learn(self, arms: Array, rewards: Array, contexts: Array) -> None:
        if self.discount < 1:
            self.theta, self.factor = discount_ridge(self.theta, self.factor, self.discount, self.ridge)
            self._variance_bounds = None
        self._update_regressions(arms, rewards, self.compute_regressors(contexts[:, None])[:, 0])
        self.n_updates += 1

    def learn_aggregates(self, arms: Array, counts: Array, sums: Array, contexts: Array) -> None:
        for group in np.flatnonzero(counts):
            # n pulls at x add n x x' to A and sum x to the moments, as does this one scaled observation.
            scale = np.sqrt(counts[group])
            x = self.compute_regressors(contexts[[group]])[0]
            self._update_regressions(arms[[group]], sums[[group]] / scale, scale * x)

    def _update_regressions(self, arms: Array, rewards: Array, x: Array) -> None:
        # For one learner, basic indexing avoids two copies.
        pulled = (self.run_indices, arms) if self.run_shape else (slice(None), arms.item())
        self.theta[pulled], factor = update_ridge(self.theta[pulled], self.factor[pulled], x, rewards)
        self.factor[pulled] = orthogonalize_factor(factor) if self.discount < 1 else factor
        if self._variance_bounds:
            self._variance_bounds.is_stale[arms] = True

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._variance_bounds = None

    def _validate_contexts(self, context: ArrayLike | None, batch_shape: tuple[int, ...]) -> Array:
        shape = (*batch_shape, self.n_features)
        contexts = None if context is None else validate_float_array("context", context, hint="Rescale the context.")
        if contexts is None or contexts.shape != shape:
            actual_shape = "none" if contexts is None else contexts.shape
            raise ValueError(f"{type(self).__name__} needs a context of shape {shape}; got {actual_shape}.")
        return contexts.reshape(-1, len(self.run_indices), self.n_features)


@dataclass(eq=False)
class LinUCB(LinearPolicy):
    """Maximises x·theta + alpha sqrt(x' A⁻¹ x).

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        n_features, alpha, ridge, intercept: See `LinearPolicy`.

    References:
        Li et al. (2010), "A Contextual-Bandit Approach to Personalized News Article Recommendation".
    """

    has_deterministic_scores = True

    def get_std_multipliers(self, shape: tuple[int, ...]) -> float:
        return 1.0


@dataclass(eq=False)
class LinearThompson(LinearPolicy):
    """Maximises x·theta for theta ~ N(estimate, alpha² A⁻¹), by sampling the scalar x·theta directly.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        n_features, alpha, ridge, intercept: See `LinearPolicy`.

    References:
        Agrawal and Goyal (2013), "Thompson Sampling for Contextual Bandits with Linear Payoffs".
    """

    def get_std_multipliers(self, shape: tuple[int, ...]) -> Array:
        return self.rng.standard_normal(shape)

    def apply_probability_formula(self, contexts: Array, available: Array, position: int) -> tuple[Array, float] | None:
        if position:
            return None
        estimates, stds = self._predict_batch(contexts, available)
        return compute_best_arm_probabilities(Gaussian(estimates, np.maximum(self.alpha * stds, MIN_SCORE_STD)))
