"""Normalizers for raw bonuses. Each scale is positive and finite from the first transition on."""

import math
from functools import partial
from typing import ClassVar

import numpy as np

from explore_wrappers.utils.migration import resolve_class
from explore_wrappers.utils.running_median import RecentMedians
from explore_wrappers.utils.serialization import Stateful

__getattr__ = partial(resolve_class, __name__)  # class names in stored pickles


class Normalizer(Stateful):
    """The identity normalizer, and the base class of the others."""

    learned: ClassVar[tuple[str, ...]] = ()

    def update(self, bonus: np.ndarray, env_ids: np.ndarray) -> None:
        """Add raw bonuses, shape (n,), from the envs `env_ids` to the statistics."""

    def get_scale(self) -> float:
        """Return the divisor of the raw bonus."""
        return 1.0

    def apply(self, bonus: np.ndarray, coef: float) -> np.ndarray:
        """Return the normalized `bonus` times `coef`, without updating the statistics."""
        return bonus * (coef / self.get_scale())


class RootMeanSquare(Normalizer):
    """Divides by the root mean square of all bonuses so far."""

    learned: ClassVar[tuple[str, ...]] = ("count", "sum_of_squares")

    def __init__(self) -> None:
        self.count = 0
        self.sum_of_squares = 0.0

    def update(self, bonus: np.ndarray, env_ids: np.ndarray) -> None:
        self.count += len(bonus)
        self.sum_of_squares += float(bonus.dot(bonus))

    def get_scale(self) -> float:
        return math.sqrt(self.sum_of_squares / max(self.count, 1)) or 1.0


class MeanCenteredNormalizer(RootMeanSquare):
    """Subtracts a moving average, then divides by the root mean square. The bonus then adds no survival reward."""

    learned = (*RootMeanSquare.learned, "mean")
    WINDOW = 2000  # transitions

    def __init__(self) -> None:
        super().__init__()
        self.mean = 0.0

    def update(self, bonus: np.ndarray, env_ids: np.ndarray) -> None:
        super().update(bonus, env_ids)
        # The 1 counts the initial mean of 0 as a sample, so that the first bonus is not 0.
        window = max(min(self.count + 1, self.WINDOW), len(bonus))
        self.mean += (sum(bonus.tolist()) - len(bonus) * self.mean) / window

    def apply(self, bonus: np.ndarray, coef: float) -> np.ndarray:
        return super().apply(bonus - self.mean, coef)


class ReturnStd(RootMeanSquare):
    """Divides by the standard deviation of each env's discounted bonus sum, which is not reset between episodes.

    Each env's initial sum of 0 counts as a sample, so the first standard deviation is not 0.

    References:
        Burda et al. 2018, "Exploration by Random Network Distillation".
    """

    learned = (*RootMeanSquare.learned, "total", "returns")
    GAMMA = 0.99

    def __init__(self) -> None:
        super().__init__()
        self.total = 0.0
        self.returns: list[float] = []

    def update(self, bonus: np.ndarray, env_ids: np.ndarray) -> None:
        returns = self.returns
        for env, value in zip(env_ids.tolist(), bonus.tolist(), strict=True):  # faster than NumPy at these sizes
            while env >= len(returns):
                returns.append(0.0)
                self.count += 1
            returns[env] = value = self.GAMMA * returns[env] + value
            self.total += value
            self.sum_of_squares += value * value
        self.count += len(bonus)

    def get_scale(self) -> float:
        count = max(self.count, 1)
        return math.sqrt(max(self.sum_of_squares / count - (self.total / count) ** 2, 0)) or 1.0


class Median(Normalizer):
    """Divides by the mean of the medians of the last ten blocks of bonuses.

    References:
        Houthooft et al. 2016, "VIME: Variational Information Maximizing Exploration".
    """

    learned = ("medians",)
    CLIP = 100.0  # once most states are familiar, the ratio of a novel state's bonus to the median is unbounded

    def __init__(self) -> None:
        self.medians = RecentMedians()

    def update(self, bonus: np.ndarray, env_ids: np.ndarray) -> None:
        self.medians.add(np.abs(bonus[bonus != 0]))  # most of an episodic bonus is 0

    def get_scale(self) -> float:
        return self.medians.value or 1.0

    def apply(self, bonus: np.ndarray, coef: float) -> np.ndarray:
        return (bonus / self.get_scale()).clip(-self.CLIP, self.CLIP) * coef


NORMALIZERS = {
    "none": Normalizer,
    "rms": RootMeanSquare,
    "centred": MeanCenteredNormalizer,
    "return_std": ReturnStd,
    "median": Median,
}
