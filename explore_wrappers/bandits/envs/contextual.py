"""Bandits whose best arm depends on a context, which is the observation."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.lib.npyio import NpzFile
from numpy.typing import ArrayLike

from explore_wrappers.bandits.envs.base import BanditEnv, Round, validate_explicit_arms
from explore_wrappers.bandits.validation import (
    MAX_FEATURES,
    NON_NEGATIVE_BOUNDS,
    REAL_BOUNDS,
    UNIT_BOUNDS,
    Array,
    validate_allocation,
    validate_float,
    validate_float_array,
    validate_integer,
)
from explore_wrappers.utils.serialization import StrPath

DEFAULT_FEATURE_COUNT = 5
SAFE_MEAN, SUBOPTIMAL_MEAN, OPTIMAL_MEAN = 1.2, 1.0, 50.0


def sample_unit_vectors(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Sample vectors along the last axis of `shape`, uniformly on the unit sphere."""
    points = rng.standard_normal(shape)
    return points / np.sqrt(np.vecdot(points, points))[..., None]


class ContextualBandit(BanditEnv):
    """Base class of the contextual bandits. Rewards have normal noise with standard deviation `std`."""

    def __init__(self, n_arms: int, std: float, **kwargs: Any) -> None:
        self.std = validate_float("std", std, NON_NEGATIVE_BOUNDS)
        super().__init__(n_arms, **kwargs)

    def sample_rewards(self, pulled_arms: Array, means: Array, is_best: Array, rng: np.random.Generator) -> Array:
        return means + self.std * rng.standard_normal(len(means))

    def get_policy_defaults(self) -> dict[str, Any]:
        return {"n_features": self.n_features, "posterior": "gaussian", "intercept": True}


class LinearBandit(ContextualBandit):
    """Arm a has mean weights[a]·x, for a context x uniform on the unit sphere.

    Args:
        n_arms: Number of arms. The default is the row count of `weights`, or 10.
        n_features: Context size. The default is the column count of `weights`, or 5.
        weights: Shape (arms, features). None samples them from N(0, 1).
        std: Standard deviation of the reward noise.
        **kwargs: `problem_seed` and `render_mode`; see `BanditEnv`.
    """

    def __init__(
        self,
        n_arms: int | None = None,
        *,
        n_features: int | None = None,
        weights: ArrayLike | None = None,
        std: float = 1.0,
        **kwargs: Any,
    ) -> None:
        arms, n_arms = validate_explicit_arms("weights", weights, 2, REAL_BOUNDS, n_arms)
        if n_features is None:
            n_features = DEFAULT_FEATURE_COUNT if arms is None else arms.shape[1]
        self._context_size = validate_integer("n_features", n_features, high=MAX_FEATURES)
        if arms is not None and arms.shape[1] != n_features:
            raise ValueError(f"weights must have n_features={n_features} columns; got shape {arms.shape}.")
        super().__init__(n_arms, std, arms=arms, context_space=Box(-1.0, 1.0, (n_features,)), **kwargs)

    def sample_arms(self, runs: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal(validate_allocation("The weights", runs, self.n_arms, self._context_size))

    def sample_round(self, arms: Array, rng: np.random.Generator) -> Round:
        contexts = sample_unit_vectors((len(arms), self._context_size), rng)
        return Round.from_means(contexts, (arms @ contexts[..., None])[..., 0])

    def get_policy_defaults(self) -> dict[str, Any]:
        return {"n_features": self.n_features, "posterior": "gaussian"}


class WheelBandit(ContextualBandit):
    """The context is uniform in the unit disc. Arm 0 has mean 1.2, and arms 1 to 4 have mean 1.

    Args:
        delta: Beyond this radius, the arm of the context's quadrant (anticlockwise from +x, +y) has mean 50.
            Values closer to 1 make such contexts rarer, and exploration harder.
        std: Standard deviation of the reward noise.
        **kwargs: `render_mode`; see `BanditEnv`.

    References:
        Riquelme et al. (2018), "Deep Bayesian Bandits Showdown".
    """

    def __init__(self, *, delta: float = 0.5, std: float = 0.01, **kwargs: Any) -> None:
        self.delta = validate_float("delta", delta, UNIT_BOUNDS)
        inner_means = np.array([SAFE_MEAN, *[SUBOPTIMAL_MEAN] * 4])
        super().__init__(5, std, arms=inner_means, context_space=Box(-1.0, 1.0, (2,)), **kwargs)

    def sample_round(self, arms: Array, rng: np.random.Generator) -> Round:
        radius_squared, angle_fraction = rng.random((2, len(arms)))
        radius, angle = np.sqrt(radius_squared), 2 * math.pi * angle_fraction
        outside = np.flatnonzero(radius > self.delta)
        means = arms.copy()
        means[outside, 1 + (4 * angle_fraction[outside]).astype(np.intp)] = OPTIMAL_MEAN
        return Round.from_means(np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1), means)

    def get_policy_defaults(self) -> dict[str, Any]:
        return super().get_policy_defaults() | {"alpha": 10.0}  # the bonus must match the scale of OPTIMAL_MEAN


class DatasetBandit(ContextualBandit):
    """Classification with bandit feedback: the reward is 1 for the label of a random row, and 0 otherwise.

    Args:
        features: The contexts, shape (rows, features).
        labels: Numbers or strings, shape (rows,). Arm i is `classes[i]`, the i-th distinct label in sorted order.
        **kwargs: `render_mode`; see `BanditEnv`.
    """

    has_unit_rewards = True

    def __init__(self, features: ArrayLike, labels: ArrayLike, **kwargs: Any) -> None:
        self.features = validate_float_array("features", features, hint="Rescale the features.").copy()
        labels = np.asarray(labels)
        if self.features.ndim != 2 or self.features.size == 0 or labels.shape != self.features.shape[:1]:
            raise ValueError(
                "features must have shape (rows, features) and labels (rows,), and neither may be empty; "
                f"got {self.features.shape} and {labels.shape}."
            )
        self.classes, self._correct_arms = _encode_labels(labels)
        # The margin keeps a constant column from having equal bounds, which Gymnasium warns about.
        bound = (np.abs(self.features).max(axis=0) + 1).astype(np.float32)
        n_arms = len(self.classes)
        super().__init__(n_arms, 0.0, arms=np.arange(n_arms), context_space=Box(-bound, bound), **kwargs)

    @classmethod
    def from_file(cls, path: StrPath) -> "DatasetBandit":
        """Load a file written by `numpy.savez(path, features=..., labels=...)`."""
        try:
            with Path(path).open("rb") as file, NpzFile(file, allow_pickle=False) as arrays:
                features, labels = arrays["features"], arrays["labels"]
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"Cannot read {path} ({error}). Write it with numpy.savez(path, features=..., labels=...), "
                "from arrays of numbers or strings."
            ) from error
        return cls(features, labels)

    def sample_round(self, arms: Array, rng: np.random.Generator) -> Round:
        rows = rng.integers(len(self.features), size=len(arms))
        return Round.from_means(self.features[rows], (arms == self._correct_arms[rows, None]).astype(np.float64))

    def get_policy_defaults(self) -> dict[str, Any]:
        return super().get_policy_defaults() | {"posterior": "beta"}


def _encode_labels(labels: Array) -> tuple[Array, Array]:
    try:
        classes, indices = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError("labels must be all numbers or all strings, with none missing.") from error
    if any(label is None or label != label for label in classes):
        raise ValueError("labels has missing values (NaN or None). Drop those rows.")
    return classes, indices
