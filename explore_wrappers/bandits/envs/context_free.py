"""Bandits without context. `arms` holds each arm's mean, and the observation is always 0."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from explore_wrappers.bandits.envs.base import BanditEnv, Round, validate_explicit_arms
from explore_wrappers.bandits.inference.information import compute_bernoulli_kl
from explore_wrappers.bandits.validation import (
    NON_NEGATIVE_BOUNDS,
    REAL_BOUNDS,
    UNIT_BOUNDS,
    Array,
    validate_float,
    validate_float_array,
)

LOG_NORMAL_MEAN = math.exp(0.5)
LOG_NORMAL_STD = math.sqrt(math.e * (math.e - 1))


class ContextFreeBandit(BanditEnv):
    """Base class of the bandits that are parameterised by `means`."""

    mean_bounds: ClassVar[tuple[float, float]] = REAL_BOUNDS

    def __init__(self, n_arms: int | None = None, *, means: ArrayLike | None = None, **kwargs: Any) -> None:
        arms, n_arms = validate_explicit_arms("means", means, 1, self.mean_bounds, n_arms)
        self._means_are_sampled = arms is None
        super().__init__(n_arms, arms=arms, **kwargs)

    def sample_arms(self, runs: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((runs, self.n_arms))

    def sample_round(self, arms: Array, rng: np.random.Generator) -> Round:
        return Round.from_means(None, arms)

    def _get_gaussian_policy_defaults(self, noise_std: float) -> dict[str, Any]:
        prior = (0.0, 1.0) if self._means_are_sampled else None
        return {"posterior": "gaussian", "prior": prior, "noise_std": max(noise_std, 1e-6)}


class BernoulliBandit(ContextFreeBandit):
    """The reward is 1 with the arm's probability, and 0 otherwise.

    Args:
        n_arms: Number of arms. The default is the length of `means`, or 10.
        means: Success probability of each arm, shape (arms,). None samples them from U(0, 1).
        **kwargs: `problem_seed` and `render_mode`; see `BanditEnv`.
    """

    mean_bounds = UNIT_BOUNDS
    has_unit_rewards = True

    def sample_arms(self, runs: int, rng: np.random.Generator) -> Array:
        return rng.random((runs, self.n_arms))

    def sample_rewards(self, pulled_arms: Array, means: Array, is_best: Array, rng: np.random.Generator) -> Array:
        return (rng.random(len(means)) < means).astype(np.float64)

    def compute_lai_robbins_constant(self) -> float:
        best_mean = self.arms.max()
        suboptimal_means = self.arms[self.arms < best_mean]
        return float(((best_mean - suboptimal_means) / compute_bernoulli_kl(suboptimal_means, best_mean)).sum())


class GaussianBandit(ContextFreeBandit):
    """Normally distributed rewards.

    Args:
        n_arms: Number of arms. The default is the length of `means` or `std`, or 10.
        std: Standard deviation of the rewards: a scalar, or shape (arms,).
        best_std: Overrides `std` for the best arm.
        **kwargs: `means` of shape (arms,), by default sampled from N(0, 1); `problem_seed` and `render_mode`.
    """

    def __init__(
        self, n_arms: int | None = None, *, std: ArrayLike = 1.0, best_std: float | None = None, **kwargs: Any
    ) -> None:
        stds = validate_float_array("std", std, NON_NEGATIVE_BOUNDS)
        if n_arms is None and kwargs.get("means") is None and stds.ndim == 1:
            n_arms = len(stds)
        super().__init__(n_arms, **kwargs)
        if stds.shape not in ((), (self.n_arms,)):
            raise ValueError(f"std must be one number, or one for each of {self.n_arms} arms; got {std!r}.")
        self.std = np.full(self.n_arms, stds)
        self.best_std = None if best_std is None else validate_float("best_std", best_std, NON_NEGATIVE_BOUNDS)

    def sample_rewards(self, pulled_arms: Array, means: Array, is_best: Array, rng: np.random.Generator) -> Array:
        std = (
            self.std[pulled_arms] if self.best_std is None else np.where(is_best, self.best_std, self.std[pulled_arms])
        )
        return means + std * rng.standard_normal(len(means))

    def get_policy_defaults(self) -> dict[str, Any]:
        return self._get_gaussian_policy_defaults(max(self.std.max(), self.best_std or 0.0))

    def compute_lai_robbins_constant(self) -> float:
        gaps = self.arms.max() - self.arms
        return float((2 * self.std[gaps > 0] ** 2 / gaps[gaps > 0]).sum())


class SkewedBandit(ContextFreeBandit):
    """Zero-mean log-normal noise, skewed right on the best arm and left on the others.

    Args:
        n_arms: Number of arms. The default is the length of `means`, or 10.
        means: Mean reward of each arm, shape (arms,). None samples them from N(0, 1).
        **kwargs: `problem_seed` and `render_mode`; see `BanditEnv`.
    """

    def sample_rewards(self, pulled_arms: Array, means: Array, is_best: Array, rng: np.random.Generator) -> Array:
        noise = rng.lognormal(size=len(means)) - LOG_NORMAL_MEAN
        return means + np.where(is_best, noise, -noise)

    def get_policy_defaults(self) -> dict[str, Any]:
        return self._get_gaussian_policy_defaults(LOG_NORMAL_STD)
