"""Exact visit counts (MBIE-EB, Strehl and Littman 2008)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from explore_wrappers.bonuses.base import select_inputs
from explore_wrappers.bonuses.common.count_based import CountBasedBonus
from explore_wrappers.bonuses.common.count_tables import ExactTable
from explore_wrappers.features.batching import get_sample
from explore_wrappers.features.state_keys import ExactKeys, hash_value
from explore_wrappers.transitions import Transitions


class Counts(CountBasedBonus):
    """1 / sqrt(N), where N is the visit count of the next state, including the current visit.

    Args:
        bins: Cells per continuous dimension: one integer, or one per dimension. Required for float observations.
        key: A function from one observation to the value to count. It replaces `bins` and `keys`.
        with_actions: Count state-action pairs instead of next states.
        max_states: The table's capacity. When it is exceeded, the less visited half is evicted.

    References:
        Strehl and Littman 2008, "An Analysis of Model-Based Interval Estimation for Markov Decision Processes".
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        bins: int | Sequence[int] | None = None,
        key: Callable[[Any], Any] | None = None,
        with_actions: bool = False,
        max_states: int = 2_000_000,
        **options: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        if key is not None and (bins is not None or self.keys is not None):
            raise ValueError(f"key= cannot be combined with bins= or keys=; got bins={bins}, keys={self.keys}.")
        self.key = key
        self.with_actions = with_actions
        self.table = ExactTable(max_states)
        self._exact_keys = None if key else ExactKeys(self.get_input_leaves(with_actions), bins)
        self.signature |= {"bins": None if bins is None else np.ravel(bins).tolist(), "with_actions": with_actions}

    def compute_keys(self, batch: Transitions) -> list[int]:
        inputs = select_inputs(batch, self.with_actions)
        if self._exact_keys is not None:
            return self._exact_keys(inputs)
        assert self.key is not None
        samples = (get_sample(inputs, index) for index in range(len(batch)))
        return [hash_value((self.key(state), *action)) for state, *action in samples]
