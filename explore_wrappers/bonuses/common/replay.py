"""The base class of neural bonuses that train on a pool of recent transitions."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.memory import ReplayPool
from explore_wrappers.bonuses.common.neural import NeuralBonus
from explore_wrappers.utils.validation import check_number


class ReplayBonus(NeuralBonus):
    """Stores inputs before standardization, so that a sample is standardized by the current statistics.

    Args:
        replay_size: The number of recent transitions to sample from, or fewer if they exceed 64 MB. 0 trains on each
            transition once, with no pool.
        replay_ratio: The gradient steps for each `batch_size` new transitions, which is the mean number of times that
            a transition is sampled.
    """

    learned: ClassVar[tuple[str, ...]] = (*NeuralBonus.learned, "pool", "replay_size")

    def __init__(self, *spaces: Any, replay_size: int, replay_ratio: int, **options: Any) -> None:
        super().__init__(*spaces, **options)
        check_number("replay_size", replay_size, 0, integer=True)
        check_number("replay_ratio", replay_ratio, 1, integer=True)
        if replay_ratio > 1 and not replay_size:
            raise ValueError(f"replay_ratio={replay_ratio} needs a pool to sample from. Set replay_size above 0.")
        self.replay_size, self.replay_ratio = replay_size, replay_ratio
        self.pool = ReplayPool()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__({"pool": ReplayPool(), **state})  # format version 1 has no pool

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict({"pool": ReplayPool().state_dict(), **state})

    @abstractmethod
    def read_pool_columns(self, scored: ScoredBatch) -> list[np.ndarray]:
        """Return the arrays to store for `scored`, with one row per transition."""

    @abstractmethod
    def make_training_batch(self, columns: list[np.ndarray]) -> list[Tensor]:
        """Convert rows of `read_pool_columns` to the arguments of `compute_loss`."""

    def update_learned_state(self, scored: ScoredBatch) -> None:
        if self.replay_size:
            self.pool.add(self.read_pool_columns(scored), self.replay_size)
        super().update_learned_state(scored)

    def _train(self, step_count: int) -> None:
        if not self.replay_size:
            super()._train(step_count)
            return
        new_count, self.queue = sum(len(columns[0]) for columns in self.queue), []
        sample_count = math.ceil(self.update_proportion * new_count / step_count)
        with torch.inference_mode(False), torch.enable_grad():  # callers may step their env under no_grad
            for _ in range(step_count * self.replay_ratio if sample_count else 0):
                training_batch = self.make_training_batch(self.pool.sample(sample_count, self.rng))
                self._recent_losses.append(self._update(training_batch))
