"""Policies that act on a posterior over each arm's mean: Thompson sampling, Bayes-UCB and IDS."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from explore_wrappers.bandits.arms import Arm, validate_arm_name
from explore_wrappers.bandits.chunks import iterate_chunks
from explore_wrappers.bandits.inference import information
from explore_wrappers.bandits.inference.posteriors import (
    Beta,
    Gaussian,
    Posterior,
    Prior,
    compute_beta_posterior,
    compute_gaussian_posterior,
)
from explore_wrappers.bandits.policies.counting import CountingPolicy
from explore_wrappers.bandits.policies.ranking import random_argmax
from explore_wrappers.bandits.validation import (
    NON_NEGATIVE_BOUNDS,
    POSITIVE_BOUNDS,
    REAL_BOUNDS,
    UNIT_BOUNDS,
    Array,
    validate_float,
    validate_integer,
)
from explore_wrappers.utils.validation import check_choice

DIFFUSE_PRIOR_STD = 1e6  # in units of noise_std; under a narrow prior, some arms might never be pulled
MAX_IDS_ARMS = 1_000  # a decision compares every pair of arms
IDS_CHUNK_ELEMENTS = 50_000  # a chunk of runs this large fits in the CPU cache


@dataclass(eq=False, kw_only=True)
class BayesianPolicy(CountingPolicy):
    """Base class of the policies with a conjugate posterior over each arm's mean.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        posterior: "beta" for rewards from 0 to 1, or "gaussian" for any rewards.
        prior: (a, b) for "beta", by default uniform; (mean, std) for "gaussian", by default diffuse.
        arm_priors: The priors of the arms that do not use `prior`, by name.
        noise_std: Standard deviation of the reward noise, for "gaussian".
    """

    posterior: str = "beta"
    prior: tuple[float, float] | None = None
    arm_priors: Mapping[Arm, tuple[float, float]] | None = None
    noise_std: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.noise_std = validate_float("noise_std", self.noise_std, POSITIVE_BOUNDS)
        check_choice("posterior", self.posterior, ("beta", "gaussian"))
        if self.posterior == "beta":
            self.reward_bounds = UNIT_BOUNDS
            self.reward_bounds_hint = "For rewards on another scale, pass posterior='gaussian' and noise_std."
        default = (1.0, 1.0) if self.posterior == "beta" else (0.0, DIFFUSE_PRIOR_STD * self.noise_std)
        self._prior: Prior = default if self.prior is None else self._validate_prior("prior", self.prior)
        if not isinstance(self.arm_priors, Mapping | None):
            raise ValueError(f"arm_priors must be a dict from arms to priors; got {self.arm_priors!r}.")
        self.arm_priors = {
            validate_arm_name(arm): self._validate_prior(f"The prior of arm {arm!r}", prior)
            for arm, prior in (self.arm_priors or {}).items()
        } or None
        if self.arm_priors:
            table = np.tile(np.array(self._prior), (self.n_arms, 1))
            table[self.arm_index.get_indices(list(self.arm_priors))] = list(self.arm_priors.values())
            self._prior = table[:, 0], table[:, 1]

    def _validate_prior(self, name: str, prior: Any) -> tuple[float, float]:
        if np.shape(prior) != (2,):
            raise ValueError(
                f"{name} must be (a, b) for beta or (mean, std) for gaussian; got {prior!r}. "
                "For a prior per arm, pass arm_priors={arm: (a, b)}."
            )
        first, second = prior
        first_bounds = POSITIVE_BOUNDS if self.posterior == "beta" else REAL_BOUNDS
        return validate_float(f"{name}[0]", first, first_bounds), validate_float(f"{name}[1]", second, POSITIVE_BOUNDS)

    def add_arm(self, arm: Arm, prior: tuple[float, float] | None = None) -> None:
        """Append an arm with no pulls, and with its own `prior` if given. The other arms keep their state."""
        added_priors = {} if prior is None else {validate_arm_name(arm): prior}
        self._replace_arms([*self.arms, arm], np.arange(self.n_arms), arm_priors=added_priors)

    def _replace_arms(self, arms: list[Arm], kept_indices: Array, **options: Any) -> None:
        priors, kept_arms = self.arm_priors or {}, arms[: len(kept_indices)]
        kept_priors = {arm: priors[arm] for arm in kept_arms if arm in priors}
        super()._replace_arms(arms, kept_indices, arm_priors=kept_priors | options.get("arm_priors", {}))

    def get_posterior(self, runs: slice = slice(None), arms: Array | None = None) -> Posterior:
        """Return the posterior over each arm's mean, for the selected runs and arm indices."""
        posterior: Posterior
        if self.posterior == "beta":
            posterior = compute_beta_posterior(self.counts[runs], self.sums[runs], self._prior)
        else:
            posterior = compute_gaussian_posterior(self.counts[runs], self.sums[runs], self._prior, self.noise_std)
        return posterior if arms is None else type(posterior)(*(parameter[:, arms] for parameter in posterior))


@dataclass(eq=False, kw_only=True)
class Thompson(BayesianPolicy):
    """Thompson sampling: samples each arm's mean from its posterior, and pulls the highest.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        posterior, prior, arm_priors, noise_std: See `BayesianPolicy`.

    References:
        Thompson (1933), "On the Likelihood that One Unknown Probability Exceeds Another in View of the Evidence of
        Two Samples".
    """

    def scores(self, contexts: Any) -> Array:
        return self.get_posterior().sample(self.rng)

    def score_batch(self, contexts: Any, row_count: int, available: Array) -> Array:
        posterior = self.get_posterior(arms=available)
        return type(posterior)(*(np.tile(parameter, (row_count, 1)) for parameter in posterior)).sample(self.rng)

    def apply_probability_formula(self, contexts: Any, available: Array, position: int) -> tuple[Array, float] | None:
        posterior = self.get_posterior(arms=available)
        has_unbounded_density = isinstance(posterior, Beta) and np.min(posterior) < 1
        return None if position or has_unbounded_density else information.compute_best_arm_probabilities(posterior)


@dataclass(eq=False, kw_only=True)
class BayesUCB(BayesianPolicy):
    """Maximises an optimistic statistic of each arm's posterior.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        posterior, prior, arm_priors, noise_std: See `BayesianPolicy`.
        rule: "quantile" (at level 1 - 1/t), "sigma" (mean + c std) or "top" (mean of the upper tail).
        c: Number of standard deviations, for "sigma".
        share: Probability mass of the upper tail, for "top".

    References:
        Kaufmann et al. (2012), "On Bayesian Upper Confidence Bounds for Bandit Problems".
    """

    rule: str = "quantile"
    c: float = 2.0
    share: float = 0.1

    has_deterministic_scores = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("rule", self.rule, ("quantile", "sigma", "top"))
        self.c = validate_float("c", self.c, NON_NEGATIVE_BOUNDS)
        self.share = validate_float("share", self.share, (1e-9, 1.0))

    def scores(self, contexts: Any) -> Array:
        posterior = self.get_posterior()
        if self.rule == "sigma":
            return posterior.mean + self.c * posterior.std
        if self.rule == "top":
            return posterior.compute_upper_tail_mean(self.share)
        return posterior.quantile(1 - 1 / (self.get_effective_update_count() + 1))


@dataclass(eq=False, kw_only=True)
class IDS(BayesianPolicy):
    """Information-directed sampling: samples from the arm distribution that minimises regret² / information gain.

    The gain is the mutual information with the best arm for a Beta posterior, and its variance-based lower bound
    for a Gaussian one. At most 1,000 arms are supported.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        posterior, prior, arm_priors, noise_std: See `BayesianPolicy`.

    References:
        Russo and Van Roy (2018), "Learning to Optimize via Information-Directed Sampling".
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_integer("n_arms for IDS", self.n_arms, high=MAX_IDS_ARMS)
        if self.posterior == "beta" and (lowest := np.array(self._prior).min()) < 1:
            raise ValueError(f"IDS needs a bounded density: use Beta prior parameters of 1 or more, not {lowest}.")

    def compute_regret_and_gain(self, runs: slice = slice(None), arms: Array | None = None) -> tuple[Array, Array]:
        """Compute the expected regret and the information gain, both (runs, arms), among the selected arms."""
        posterior = self.get_posterior(runs, arms)
        if isinstance(posterior, Gaussian):
            posterior = posterior.subtract_highest_mean()
        best_arm, means = information.compute_best_arm_statistics(posterior), posterior.mean
        regret = information.compute_expected_regret(means, best_arm)
        if isinstance(posterior, Beta):
            return regret, information.compute_bernoulli_information_gain(means, best_arm)
        return regret, information.compute_variance_gain(best_arm)

    def scores(self, contexts: Any) -> Array:
        """Return a one-hot of the arm sampled from each run's optimal mixture."""
        scores = np.zeros(self.shape)
        for runs in iterate_chunks(len(scores), self.n_arms * max(self.n_arms, 50), IDS_CHUNK_ELEMENTS):
            weight, is_optimal = self._find_optimal_pairs(runs)
            rows = np.arange(len(weight))
            first, second = np.divmod(random_argmax(is_optimal.reshape(len(rows), -1), self.rng), self.n_arms)
            sampled_arms = np.where(self.rng.random(len(rows)) < weight[rows, first, second], first, second)
            scores[self.run_indices[runs], sampled_arms] = 1.0
        return scores

    def score_batch(self, contexts: Any, row_count: int, available: Array) -> Array:
        """Rank the sampled arm first, and the others by their posterior means."""
        scores = np.tile(self.get_posterior(arms=available).mean, (row_count, 1))
        sampled_arms = self.rng.choice(len(available), row_count, p=self._compute_mixture(available))
        scores[np.arange(row_count), sampled_arms] = np.inf
        return scores

    def apply_probability_formula(self, contexts: Any, available: Array, position: int) -> tuple[Array, float] | None:
        return None if position else (self._compute_mixture(available)[None], 0.0)

    def _compute_mixture(self, available: Array) -> Array:
        """Average the mixtures of one learner's optimal pairs: (len(available),)."""
        (weight,), (is_optimal,) = self._find_optimal_pairs(arms=available)
        return ((weight * is_optimal).sum(axis=1) + ((1 - weight) * is_optimal).sum(axis=0)) / is_optimal.sum()

    def _find_optimal_pairs(self, runs: slice = slice(None), arms: Array | None = None) -> tuple[Array, Array]:
        """Return the weight on i in each pair's best mixture, and whether that is optimal: (runs, i, j)."""
        weight, ratio = information.compute_optimal_mixtures(*self.compute_regret_and_gain(runs, arms))
        # The tolerance keeps rounding error from breaking ties between identical arms.
        return weight, ratio <= ratio.min(axis=(1, 2), keepdims=True) * (1 + 1e-9)
