"""The equations of off-policy evaluation, on arrays with one entry per logged row."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from explore_wrappers.bandits.validation import Array


class Estimate(NamedTuple):
    """A policy's mean reward per decision, the bounds of its confidence interval, and its standard error."""

    value: float
    low: float
    high: float
    standard_error: float


class Linearization(NamedTuple):
    """An estimator's value, and each row's influence: to first order, its error is the mean of `influences`."""

    value: float
    influences: Array


def estimate_mean(terms: Array) -> Linearization:
    value = float(terms.mean())
    return Linearization(value, terms - value)


def estimate_weighted_mean(rewards: Array, weights: Array) -> Linearization:
    """Compute sum(w r) / sum(w), with influences from the delta method."""
    value = float(weights @ rewards / weights.sum())
    return Linearization(value, (rewards - value) * weights / weights.mean())


def estimate_doubly_robust(
    rewards: Array, weights: Array, logged_predictions: Array, policy_predictions: Array
) -> Linearization:
    """Compute the mean of the model's prediction for the policy, plus the weighted error for the logged arm."""
    return estimate_mean(policy_predictions + weights * (rewards - logged_predictions))


def compute_effective_sample_size(weights: Array) -> float:
    """Compute sum(w)² / sum(w²): the number of unweighted rows whose mean has the same variance."""
    scaled = weights / weights.max()  # the squares of tiny weights would underflow
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def compute_interval(linearization: Linearization, confidence: float, min_margins: Array) -> Estimate:
    """Compute an interval that allows for skewed and heavy-tailed influences, as from rare clicks or revenue.

    It is a score interval in which the variance is linear in the mean, with the slope that the third moment gives it.
    For 0/1 rewards that approximates Wilson's interval. The variance is itself uncertain if a few rows dominate it, so
    its multiplier is Student's t, with Satterthwaite's degrees of freedom from the fourth moment.

    Args:
        linearization: The estimator.
        confidence: The interval's level.
        min_margins: The least distances from the value to the lower and the upper bound.
    """
    value, influences = linearization
    row_count, squares = len(influences), np.square(influences)
    square_sum = float(squares.sum())
    variance = square_sum / (row_count * (row_count - 1))
    variance_fractions = squares / (square_sum or 1.0)
    variance_slope = variance_fractions @ influences / row_count
    relative_variance_of_variance = float(variance_fractions @ variance_fractions) - 1 / row_count
    degrees_of_freedom = 2 / max(relative_variance_of_variance, 2 / (row_count - 1))
    level = (1 + confidence) / 2
    shift = special.ndtri(level) ** 2 * variance_slope / 2
    half_width = math.sqrt(shift**2 + special.stdtrit(degrees_of_freedom, level) ** 2 * variance)
    below, above = np.maximum([half_width - shift, half_width + shift], min_margins).tolist()
    return Estimate(value, value - below, value + above, math.sqrt(variance))


def compute_min_margins(rewards: Array, mean: float, effective_sample_size: float, confidence: float) -> Array:
    """Compute the margins below and above `mean` for a rare reward that no weighted row happened to get.

    Without them, a policy whose rows have no click would get the interval [0, 0]. This is Wilson's bound for a count
    of zero, times the size-biased mean of the log's deviations from `mean` on that side.
    """
    is_constant = rewards.min() == rewards.max()
    deviations = (np.array([0.0, 1.0]) if is_constant else rewards) - mean
    sides = np.maximum(-deviations, 0.0), np.maximum(deviations, 0.0)
    z_squared = special.ndtri((1 + confidence) / 2) ** 2
    max_unobserved_fraction = z_squared / (effective_sample_size + z_squared)
    return max_unobserved_fraction * np.array([side @ side / (side.sum() or 1.0) for side in sides])
