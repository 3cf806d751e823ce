"""Standardizes inputs with running statistics that change only in `refit`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from explore_wrappers.utils.serialization import Stateful


class Standardizer(Stateful):
    """Computes (x - mean) / std, clipped.

    Args:
        prior_mean: The mean before the first fit, with the shape of one row.
        prior_std: The standard deviation of each dimension that has not varied yet.
        clip: The maximum absolute output.
        prior_fades: Shrink `prior_std` as samples accumulate, so that a dimension's first change has a large z-score.
    """

    learned = ("count", "mean", "squared_deviations", "observed")

    def __init__(self, prior_mean: np.ndarray, prior_std: np.ndarray, clip: float, prior_fades: bool = False) -> None:
        self.count = 0
        self.mean = prior_mean
        self.squared_deviations = np.zeros_like(prior_mean)
        self.observed: list[np.ndarray] = []
        self._prior_std = prior_std
        self._prior_fades = prior_fades
        self._clip = clip
        self._update_affine()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__(state)
        self._update_affine()

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` (n, *shape) standardized and clipped, as float32."""
        # Float vectors may be large or far from zero; pixels and one-hots are faster in single precision.
        mean, inverse_std = self._affine64 if rows.dtype.kind == "f" and rows.ndim == 2 else self._affine32
        result: np.ndarray = rows.astype(mean.dtype, order="C")
        result -= mean
        result *= inverse_std
        return result.clip(-self._clip, self._clip, out=result).astype(np.float32, copy=False)

    def get_affine(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the inverse standard deviation as float32. It is the same object until they change."""
        return self._affine32

    def get_std(self) -> np.ndarray:
        """Return the standard deviation of each dimension, or its prior where the data has none."""
        std = np.sqrt(self.squared_deviations / max(self.count, 1))
        prior = self._prior_std / np.sqrt(1 + self.count * self._prior_fades)
        return np.where(std > 1e-12 * np.abs(self.mean) + 1e-30, std, prior)

    def observe(self, rows: np.ndarray) -> None:
        """Store a copy of `rows` for the next `refit`."""
        self.observed.append(rows.copy())

    def clear_moments(self) -> None:
        """Make the next `refit` use the observed rows alone."""
        self.count, self.squared_deviations = 0, np.zeros_like(self.squared_deviations)

    def refit(self, max_values: int | None = None) -> np.ndarray:
        """Merge the observed rows into the statistics, subsampled to about `max_values` values. Returns all of them."""
        rows = np.concatenate(self.observed)
        self.observed = []
        sample = rows
        if max_values and (stride := rows.size // max_values) > 1:
            # A fixed stride would always sample the same envs.
            size = math.ceil(len(rows) / stride)
            sample = rows[np.random.default_rng(self.count).choice(len(rows), size, replace=False)]
        sample = sample.astype(np.float64)
        # Chan's formula for merging the moments of two samples.
        sample_mean = sample.mean(axis=0)
        sample -= sample_mean
        total = self.count + len(sample)
        shift = sample_mean - self.mean
        between_samples = shift**2 * (self.count * len(sample) / total)
        self.squared_deviations = (
            self.squared_deviations + np.einsum("i...,i...->...", sample, sample) + between_samples
        )
        self.mean = self.mean + shift * (len(sample) / total) if self.count else sample_mean
        self.count = total
        self._update_affine()
        return rows

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._update_affine()

    def _update_affine(self) -> None:
        mean, inverse_std = self._affine64 = self.mean.astype(np.float64), 1 / self.get_std()
        with np.errstate(over="ignore"):  # only float vectors can overflow, and they use float64
            self._affine32 = mean.astype(np.float32), inverse_std.astype(np.float32)
