"""Conjugate posteriors over each arm's mean. Parameters have shape (runs, arms)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from explore_wrappers.bandits.validation import Array

SUPPORT_STD_COUNT = 5.5  # a normal tail of 2e-8
MIN_VECTORIZED_SAMPLES = 1_500  # from this size, sample_beta_cheng is faster than Generator.beta
MIN_LOG_DENSITY = -100.0  # smaller densities lead to subnormal floats, which are very slow

Prior = tuple[Array | float, Array | float]  # each a scalar, or shape (arms,)


class GridValues(NamedTuple):
    """Functions of a posterior at the grid points x, each of shape (runs, arms, points).

    `lower_partial_moment` is E[(mean - theta) 1(theta < x)].
    """

    pdf: Array
    cdf: Array
    lower_partial_moment: Array


class QuadratureGrid(NamedTuple):
    """A quadrature rule for each run. `x` and `dx` are (runs, 1, points).

    `(f * dx) @ weights` integrates f over the grid, and `(f * dx) @ upper_tail_weights` from each point upward.
    """

    x: Array
    dx: Array
    weights: Array
    upper_tail_weights: Array


class Beta(NamedTuple):
    a: Array
    b: Array

    @property
    def mean(self) -> Array:
        return self.a / (self.a + self.b)

    @property
    def std(self) -> Array:
        total = self.a + self.b
        return np.sqrt(self.a * self.b / (total + 1)) / total

    def sample(self, rng: np.random.Generator) -> Array:
        if self.a.size < MIN_VECTORIZED_SAMPLES or min(self.a.min(), self.b.min()) < 1:
            return rng.beta(self.a, self.b)
        return sample_beta_cheng(self.a, self.b, rng)

    def quantile(self, level: float) -> Array:
        return special.betaincinv(self.a, self.b, level)

    def compute_upper_tail_mean(self, tail_fraction: float) -> Array:
        """Compute the mean of the highest `tail_fraction` of the distribution."""
        return self.mean * special.betainc(self.b, self.a + 1, 1 - self.quantile(1 - tail_fraction)) / tail_fraction

    def get_effective_support(self) -> tuple[Array, Array]:
        """Return bounds that contain all but a negligible probability mass.

        The arcsine of the root of a Beta variable is nearly normal, however skewed the variable is.
        """
        angle = np.arcsin(np.sqrt(self.mean))
        half_width = SUPPORT_STD_COUNT / (2 * np.sqrt(self.a + self.b))
        return np.sin(np.maximum(angle - half_width, 0)) ** 2, np.sin(np.minimum(angle + half_width, math.pi / 2)) ** 2

    def evaluate_on_grid(self, grid: QuadratureGrid) -> GridValues:
        x = grid.x
        exponents = np.stack([self.a - 1, self.b - 1, -special.betaln(self.a, self.b)], axis=2)
        log_pdf = exponents @ np.concatenate([np.log(x), np.log1p(-x), np.ones_like(x)], axis=1)
        pdf = np.exp(np.maximum(log_pdf, MIN_LOG_DENSITY))
        # Integrating the density is far cheaper than the incomplete beta function at every point.
        mass_above = ((pdf * grid.dx).reshape(-1, x.shape[2]) @ grid.upper_tail_weights).reshape(pdf.shape)
        return GridValues(pdf, 1 - mass_above, pdf * (x * (1 - x)) / (self.a + self.b)[..., None])


class Gaussian(NamedTuple):
    mean: Array
    std: Array

    def subtract_highest_mean(self) -> "Gaussian":
        """Shift each run's means to at most 0: only differences rank the arms, and floats are most precise near 0."""
        return Gaussian(self.mean - self.mean.max(axis=1, keepdims=True), self.std)

    def sample(self, rng: np.random.Generator) -> Array:
        return self.mean + self.std * rng.standard_normal(self.mean.shape)

    def quantile(self, level: float) -> Array:
        return self.mean + self.std * special.ndtri(level)

    def compute_upper_tail_mean(self, tail_fraction: float) -> Array:
        """Compute the mean of the highest `tail_fraction` of the distribution."""
        return self.mean + self.std * _compute_normal_pdf(special.ndtri(tail_fraction)) / tail_fraction

    def get_effective_support(self) -> tuple[Array, Array]:
        """Return bounds that contain all but a negligible probability mass."""
        half_width = SUPPORT_STD_COUNT * self.std
        return self.mean - half_width, self.mean + half_width

    def evaluate_on_grid(self, grid: QuadratureGrid) -> GridValues:
        std = self.std[..., None]
        z = (grid.x - self.mean[..., None]) / std
        density = _compute_normal_pdf(z)
        return GridValues(density / std, special.ndtr(z), density * std)


Posterior = Beta | Gaussian


def compute_beta_posterior(counts: Array, sums: Array, prior: Prior) -> Beta:
    """Update a Beta(a, b) prior. A reward between 0 and 1 counts as that fraction of a success."""
    return Beta(prior[0] + sums, prior[1] + (counts - sums))


def compute_gaussian_posterior(counts: Array, sums: Array, prior: Prior, noise_std: float) -> Gaussian:
    """Update a normal (mean, std) prior, for rewards with known noise."""
    prior_mean, prior_std = prior
    prior_count = (noise_std / prior_std) ** 2
    total = counts + prior_count
    return Gaussian((sums + prior_count * prior_mean) / total, noise_std / np.sqrt(total))


def sample_beta_cheng(a: Array, b: Array, rng: np.random.Generator) -> Array:
    """Sample Beta(a, b) exactly, for a, b >= 1: one vectorised rejection round, then NumPy for the rejected entries.

    References:
        Cheng (1978), "Generating Beta Variates with Nonintegral Shape Parameters".
    """
    total = a + b
    sharpness = np.sqrt(1 + 2 * (a - 1) * (b - 1) / np.maximum(total - 2, 1e-300))
    u = np.maximum(rng.random(a.shape), 1e-300)
    log_odds = np.log(u / (1 - u)) / sharpness
    weight = a * np.exp(log_odds)
    denominator = b + weight
    log_acceptance = total * np.log(total / denominator) + (a + sharpness) * log_odds
    rejected = np.flatnonzero(np.exp(log_acceptance) <= 4 * u * u * rng.random(a.shape))
    samples = weight / denominator
    samples.put(rejected, rng.beta(a.take(rejected), b.take(rejected)))
    return samples


def _compute_normal_pdf(z: Array | float) -> Array:
    return np.exp(np.maximum(-0.5 * z * z, MIN_LOG_DENSITY)) / math.sqrt(2 * math.pi)
