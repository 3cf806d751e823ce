"""Visit counts by 64-bit key, in bounded memory."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from explore_wrappers.utils.validation import check_number


class ExactTable:
    """Exact counts by key.

    Args:
        max_states: The capacity. When it is exceeded, the less visited half of the keys is evicted.
    """

    def __init__(self, max_states: int) -> None:
        check_number("max_states", max_states, 2, integer=True)
        self.max_states = max_states
        self.counts: Counter[int] = Counter()

    def get_counts(self, keys: list[int]) -> np.ndarray:
        """Return the count of each key as a float array."""
        count = self.counts.get
        return np.array([count(key, 0) for key in keys], float)

    def add(self, keys: list[int]) -> None:
        self.counts.update(keys)
        if len(self.counts) > self.max_states:
            state = self.state_dict()
            kept = np.sort(np.argsort(state["counts"], kind="stable")[-(self.max_states // 2) :])
            self.load_state_dict({name: array[kept] for name, array in state.items()})

    def state_dict(self) -> dict[str, np.ndarray]:
        return {
            "keys": np.fromiter(self.counts, np.uint64),
            "counts": np.fromiter(self.counts.values(), np.int64),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counts = Counter(dict(zip(state["keys"].tolist(), state["counts"].tolist(), strict=True)))


class CountMinSketch:
    """Approximate counts: each key has one cell in each of four rows, and its count is the minimum over them.

    When half of the cells are in use, the least visited keys are evicted, so that an unseen key still counts about 0.

    Args:
        width: The number of cells per row.

    References:
        Cormode and Muthukrishnan 2005, "An Improved Data Stream Summary: The Count-Min Sketch and its Applications".
    """

    MULTIPLIERS = np.array(  # odd, so each is a bijection of the 64-bit keys
        [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64
    )

    def __init__(self, width: int) -> None:
        check_number("sketch_width", width, 1, 2**30, integer=True)
        self.width = np.uint64(width)
        self._row_starts = np.arange(len(self.MULTIPLIERS), dtype=np.uint64) * self.width
        self.clear()

    def clear(self) -> None:
        self.cells = np.zeros(len(self.MULTIPLIERS) * int(self.width), np.uint32)
        vars(self).pop("_used_count", None)

    @cached_property
    def _used_count(self) -> int:
        return int(np.count_nonzero(self.cells))

    def get_counts(self, keys: list[int]) -> np.ndarray:
        """Return the estimated count of each key as a float array."""
        return self.cells.take(self._get_cell_indices(keys)).min(axis=1).astype(float)

    def add(self, keys: list[int]) -> None:
        indices = self._get_cell_indices(keys).ravel()
        self._used_count += len(set(indices[self.cells.take(indices) == 0].tolist()))
        np.add.at(self.cells, indices, np.uint32(1))
        if 2 * self._used_count > len(self.cells):
            # Subtracting the 75th percentile frees three quarters of the cells, and barely changes large counts.
            self.cells -= np.minimum(self.cells, np.quantile(self.cells, 0.75, method="higher"))
            del self._used_count

    def state_dict(self) -> dict[str, np.ndarray]:
        used = self.cells.nonzero()[0]
        return {"used": used, "counts": self.cells[used]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.clear()
        self.cells[state["used"]] = state["counts"]

    def _get_cell_indices(self, keys: list[int]) -> np.ndarray:
        hashes = np.array(keys, np.uint64)[:, None] * self.MULTIPLIERS
        return ((hashes >> 32) % self.width + self._row_starts).view(np.int64)
