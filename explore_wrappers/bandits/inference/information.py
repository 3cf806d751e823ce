"""Information-directed sampling's equations (Russo and Van Roy, 2018), and each arm's probability of being best.

Every term is a one-dimensional integral over the best arm's mean, computed by quadrature on a grid adapted to the
posteriors. The result is deterministic, and stays accurate as the posteriors narrow.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from explore_wrappers.bandits.chunks import CACHE_ELEMENTS, iterate_chunks
from explore_wrappers.bandits.inference.posteriors import Gaussian, Posterior, QuadratureGrid
from explore_wrappers.bandits.validation import Array

EPSILON = 1e-30
PROBABILITY_GRID_SIZES = (32, 48, 96, 192, 384)
PROBABILITY_TOLERANCE = 1e-4
TRUNCATION_ERROR = 1e-5  # the mass outside the effective supports, which no grid size detects


class BestArmStatistics(NamedTuple):
    """Posterior statistics of the identity of the best arm."""

    probability: Array  # (runs, i): P(i is best)
    mean_shift: Array  # (runs, i, j): P(i is best) (E[mean of j | i is best] - E[mean of j])


def get_grid_size(n_arms: int, log_range: float) -> int:
    """Use more points for many arms, whose maximum has a sharper peak, and for very unequal posterior widths."""
    return 40 if n_arms <= 16 and log_range <= 5 else 128


@cache
def _make_gauss_legendre_rule(size: int) -> tuple[Array, Array, Array]:
    """Nodes and weights on [0, 1], and the matrix that integrates from each node up to 1."""
    nodes, weights = legendre.leggauss(size)
    interpolants = np.linalg.inv(legendre.legvander(nodes, size - 1))
    upper_tail_weights = -legendre.legval(nodes, legendre.legint(interpolants, lbnd=1))
    return (nodes + 1) / 2, weights / 2, upper_tail_weights / 2


def make_maximum_grid(posterior: Posterior, size: int | None = None) -> QuadratureGrid:
    """Build a grid over the effective support of the highest mean.

    A narrow posterior can overlap only the lower end of that range, because its lower bound would otherwise raise
    the range. The spacing therefore starts at the narrowest scale there, and grows geometrically.
    """
    lows, highs = posterior.get_effective_support()
    low, high = lows.max(axis=1, keepdims=True), highs.max(axis=1, keepdims=True)
    scale = np.where(highs > low, highs - lows, high - low).min(axis=1, keepdims=True) / 2
    log_range = np.arcsinh((high - low) / scale)
    size = size or get_grid_size(lows.shape[1], log_range.max())
    nodes, weights, upper_tail_weights = _make_gauss_legendre_rule(size)
    x = low + scale * np.sinh(log_range * nodes)
    dx = scale * log_range * np.cosh(log_range * nodes)
    return QuadratureGrid(x[:, None], dx[:, None], weights, upper_tail_weights)


def _evaluate_integrands(posterior: Posterior, grid_size: int | None = None) -> tuple[Array, Array, Array]:
    """Return the mass of "arm i is best, with mean x", the CDF and the lower partial moment: (runs, i, x)."""
    grid = make_maximum_grid(posterior, grid_size)
    pdf, cdf, lower_partial_moment = posterior.evaluate_on_grid(grid)
    cdf = np.maximum(cdf, EPSILON)
    all_below = cdf.prod(axis=1, keepdims=True) * (grid.dx * grid.weights)
    return pdf / cdf * all_below, cdf, lower_partial_moment


def compute_best_arm_probabilities(posterior: Posterior) -> tuple[Array, float]:
    """Compute P(arm is best), (runs, arms), and its error. A run's grid is refined until two successive sizes agree."""
    if isinstance(posterior, Gaussian):
        posterior = posterior.subtract_highest_mean()
    run_count, arm_count = posterior[0].shape
    probabilities, errors = np.full((run_count, arm_count), np.inf), np.full(run_count, np.inf)
    for grid_size in PROBABILITY_GRID_SIZES:
        pending_runs = np.flatnonzero(errors > PROBABILITY_TOLERANCE)
        for chunk in iterate_chunks(len(pending_runs), arm_count * grid_size, CACHE_ELEMENTS):
            runs = pending_runs[chunk]
            selected = type(posterior)(*(parameter[runs] for parameter in posterior))
            masses = _evaluate_integrands(selected, grid_size)[0].sum(axis=2)
            errors[runs] = np.abs(masses - probabilities[runs]).max(axis=1) + np.abs(masses.sum(axis=1) - 1)
            probabilities[runs] = masses
    return probabilities / probabilities.sum(axis=1, keepdims=True), float(errors.max()) + TRUNCATION_ERROR


def compute_best_arm_statistics(posterior: Posterior) -> BestArmStatistics:
    best_at_x, cdf, lower_partial_moment = _evaluate_integrands(posterior)
    mean_shift = -best_at_x @ (lower_partial_moment / cdf).swapaxes(1, 2)  # i is best at x, so j lies below x
    arms = np.arange(cdf.shape[1])
    mean_shift[:, arms, arms] = 0.0
    mean_shift[:, arms, arms] = -mean_shift.sum(axis=1)  # averaged over which arm is best, the shifts sum to zero
    probability = best_at_x.sum(axis=2)
    return BestArmStatistics(probability / probability.sum(axis=1, keepdims=True), mean_shift)


def compute_expected_regret(means: Array, best_arm: BestArmStatistics) -> Array:
    """Compute E[highest mean] - E[mean of each arm]."""
    gaps = means.max(axis=1, keepdims=True) - means
    expected_max_excess = np.trace(best_arm.mean_shift, axis1=1, axis2=2) - (best_arm.probability * gaps).sum(axis=1)
    return gaps + np.maximum(expected_max_excess, 0.0)[:, None]


def compute_variance_gain(best_arm: BestArmStatistics) -> Array:
    """Compute the variance, over which arm is best, of each arm's expected reward."""
    return (best_arm.mean_shift**2 / np.maximum(best_arm.probability, EPSILON)[..., None]).sum(axis=1)


def compute_bernoulli_information_gain(means: Array, best_arm: BestArmStatistics) -> Array:
    """Compute the mutual information, in nats, between the best arm and one Bernoulli pull of each arm."""
    probability, mean = best_arm.probability[..., None], means[:, None]
    given_best = (mean + best_arm.mean_shift / np.maximum(probability, EPSILON)).clip(EPSILON, 1 - 1e-16)
    return np.maximum((probability * compute_bernoulli_kl(given_best, mean)).sum(axis=1), 0.0)


def compute_bernoulli_kl(p: Array, q: Array) -> Array:
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def compute_optimal_mixtures(regret: Array, gain: Array) -> tuple[Array, Array]:
    """For each pair (i, j), compute the weight on i that minimises regret² / gain, and that ratio: (runs, i, j)."""
    gain = np.maximum(gain, EPSILON * gain.max(axis=1, keepdims=True) + 1e-200)
    regret_j, gain_j = regret[:, None], gain[:, None]
    regret_difference, gain_difference = regret[..., None] - regret_j, gain[..., None] - gain_j
    # Mixing in i helps only if it has both more regret and more gain; (j, i) covers the other order.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        stationary = regret_j / regret_difference - 2 * gain_j / gain_difference
    weight = np.where((regret_difference > 0) & (gain_difference > 0), stationary, 0.0).clip(0, 1)
    return weight, (regret_j + weight * regret_difference) ** 2 / (gain_j + weight * gain_difference)
