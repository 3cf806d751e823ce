"""Estimates over seeds and episodes, with 95% confidence intervals."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special  # scipy.stats takes a second to import, so the estimates of a training run avoid it

RESAMPLE_COUNT = 2000


class Estimate(NamedTuple):
    """A point estimate and the bounds of its 95% confidence interval, which are None for a single sample."""

    value: Any
    low: Any = None
    high: Any = None

    def __str__(self) -> str:
        return f"{self.value:.4g}" + ("" if self.low is None else f" [{self.low:.4g}, {self.high:.4g}]")


def estimate_mean(values: Sequence[float]) -> Estimate:
    """Estimate the mean of `values`, with Student's t interval."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean)
    margin = float(special.stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - margin, mean + margin)


def estimate_proportion(successes: int, trials: int) -> Estimate:
    """Estimate `successes / trials`, with the Wilson score interval."""
    proportion, z = successes / trials, float(special.ndtri(0.975))
    denominator = 2 * (trials + z**2)
    center = (2 * trials * proportion + z**2) / denominator
    margin = z / denominator * math.sqrt(4 * trials * proportion * (1 - proportion) + z**2)
    return Estimate(proportion, center - margin if successes else 0.0, center + margin if successes < trials else 1.0)


def estimate_interquartile_mean(values: Any) -> Estimate:
    """Estimate the interquartile mean (IQM), with a percentile bootstrap interval.

    Args:
        values: Samples of shape (..., sample_count).

    Returns:
        An estimate whose fields are floats or nested lists of shape (...).

    References:
        Agarwal et al. (2021), Deep Reinforcement Learning at the Edge of the Statistical Precipice.
    """
    from scipy import stats

    return _estimate_by_bootstrap(lambda sample, axis: stats.trim_mean(sample, 0.25, axis=axis), values)


def estimate_stratified_interquartile_mean(scores_by_task: Sequence[Sequence[float]]) -> Estimate:
    """Estimate the IQM of the runs of all tasks, with a bootstrap that resamples the seeds within each task.

    References:
        Agarwal et al. (2021), Deep Reinforcement Learning at the Edge of the Statistical Precipice.
    """
    from scipy import stats

    def compute_pooled_iqm(*samples: np.ndarray, axis: int) -> np.ndarray:
        return stats.trim_mean(np.concatenate(samples, axis=axis), 0.25, axis=axis)

    return _estimate_by_bootstrap(compute_pooled_iqm, *scores_by_task)


def compute_performance_profile(scores_by_task: Sequence[Sequence[float]], thresholds: np.ndarray) -> Estimate:
    """Estimate the fraction of all runs whose score is at least each threshold, with the same bootstrap."""

    def compute_fractions(*samples: np.ndarray, axis: int) -> np.ndarray:
        return np.less_equal.outer(thresholds, np.concatenate(samples, axis=axis)).mean(axis=-1)

    return _estimate_by_bootstrap(compute_fractions, *scores_by_task)


def estimate_probability_of_improvement(scores: Sequence[float], baseline_scores: Sequence[float]) -> Estimate:
    """Estimate the probability that a method's run scores above a baseline's run, with a bootstrap interval.

    Args:
        scores: The method's score for each seed.
        baseline_scores: The baseline's score for each seed. A tie counts as 0.5.

    References:
        Agarwal et al. (2021), Deep Reinforcement Learning at the Edge of the Statistical Precipice.
    """

    def compute_probability(sample: np.ndarray, baseline_sample: np.ndarray, axis: int) -> np.ndarray:
        return (np.sign(sample[..., :, None] - baseline_sample[..., None, :]).mean(axis=(-2, -1)) + 1) / 2

    return _estimate_by_bootstrap(compute_probability, scores, baseline_scores)


def _estimate_by_bootstrap(statistic: Callable[..., np.ndarray], *samples: Any) -> Estimate:
    from scipy import stats

    arrays = [np.asarray(sample, float) for sample in samples]
    value = statistic(*arrays, axis=-1).tolist()
    if min(array.shape[-1] for array in arrays) < 2:
        return Estimate(value)
    interval = stats.bootstrap(
        arrays, statistic, axis=-1, n_resamples=RESAMPLE_COUNT, method="percentile", rng=0, batch=200
    ).confidence_interval
    return Estimate(value, interval.low.tolist(), interval.high.tolist())
