"""Counts of SimHash codes (Tang et al. 2017)."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from explore_wrappers.bonuses.base import ScoredBatch, select_inputs
from explore_wrappers.bonuses.common.count_based import CountBasedBonus
from explore_wrappers.bonuses.common.count_tables import CountMinSketch
from explore_wrappers.features.batching import get_sample
from explore_wrappers.features.inputs import Inputs
from explore_wrappers.features.simhash import SimHash
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_finite


class HashCounts(CountBasedBonus):
    """1 / sqrt(N), where N is the visit count of the next state's SimHash code.

    Unlike the paper, it standardizes the state with statistics that are frozen after a warm-up, and adds an offset.

    Args:
        bits: The code length. More bits give smaller cells. None uses 32, or 256 for images.
        key: The paper's g(s): a function from one observation to the vector to hash.
        warmup: The number of transitions to fit the statistics to. None uses 1,000 steps of each env.
        image_size: The maximum image side. Larger sides are downsampled.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
        sketch_width: The number of cells in each of the count-min sketch's four rows.

    References:
        Tang et al. 2017, "#Exploration: A Study of Count-Based Exploration for Deep Reinforcement Learning".
    """

    learned = (*CountBasedBonus.learned, "simhash")
    table: CountMinSketch

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        bits: int | None = None,
        key: Callable[[Any], Any] | None = None,
        warmup: int | None = None,
        image_size: int = 42,
        frame_stack: int = 1,
        sketch_width: int = 2**20,
        **options: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        self.key = key
        if key is None:
            self.inputs = Inputs(self.get_input_leaves(), image_size, frame_stack=frame_stack)
            mean, std = (
                np.concatenate(moments, axis=None) for moments in zip(*self.inputs.get_prior_moments(), strict=True)
            )
        else:
            width = np.size(key(copy.deepcopy(observation_space).sample()))  # a copy, so its generator does not advance
            mean, std = np.zeros(width), np.ones(width)
        if bits is None:
            bits = 256 if key is None and self.inputs.has_images else 32
        self.simhash = SimHash(mean, std, bits, warmup, self.rng)
        self.table = CountMinSketch(sketch_width)
        self.signature |= {"width": len(mean), "bits": bits, "sketch_width": sketch_width}

    def compute_keys(self, batch: Transitions) -> list[int]:
        return self.simhash(self._read_vectors(batch))

    def update_learned_state(self, scored: ScoredBatch) -> None:
        super().update_learned_state(scored)
        if self.simhash.warmup_left > 0 and (keys := self.simhash.warm_up(self._read_vectors(scored.batch))):
            self.table.clear()
            self.table.add(keys)

    def _read_vectors(self, batch: Transitions) -> np.ndarray:
        if self.key is not None:
            vectors = np.array([np.ravel(self.key(get_sample(batch.next_obs, i))) for i in range(len(batch))], float)
            check_finite(vectors, "key")
            return vectors
        arrays = [array.reshape(len(batch), -1) for array in self.inputs.read(select_inputs(batch))]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=1)
