"""Visit counts that decay, so that an abandoned region becomes novel again."""

from typing import Any

import numpy as np

INDEX_BITS = 20
DECAY_INTERVAL = 1024  # transitions
MIN_HALF_LIFE = 2048  # transitions
HALF_LIFE_STEPS = 128  # of each env, if that is longer
MIN_COUNT = 1e-3  # a smaller count is set to 0, before it becomes subnormal


class RecentCounts:
    """Exponentially decayed counts of the cells in each of several columns, in one hash table.

    Args:
        shape: The number of columns, followed by the number of integer coordinates of a cell if there are several.
        rng: The generator of the hash functions.
    """

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        self.multipliers = rng.integers(2**64, size=shape, dtype=np.uint64) | np.uint64(1)
        self.salts = rng.integers(2**64, size=shape[0], dtype=np.uint64)
        self.counts = np.zeros(2**INDEX_BITS, np.float32)
        self.pending_steps = 0  # transitions since the last decay

    def get_indices(self, cells: np.ndarray) -> np.ndarray:
        """Hash int64 `cells`, (n, *shape), to table indices, (n, columns), by multiply-add-shift."""
        products = cells.view(np.uint64) * self.multipliers
        hashes = products if products.ndim == 2 else np.einsum("ijk->ij", products)
        hashes += self.salts
        hashes >>= np.uint64(64 - INDEX_BITS)
        return hashes.view(np.int64)

    def add(self, indices: np.ndarray) -> None:
        """Count one step of each env, given the result of `get_indices`."""
        np.add.at(self.counts, indices.ravel(), np.float32(1))
        self.pending_steps += len(indices)
        if self.pending_steps >= DECAY_INTERVAL:
            self.counts *= 0.5 ** (self.pending_steps / max(MIN_HALF_LIFE, HALF_LIFE_STEPS * len(indices)))
            self.counts *= self.counts >= MIN_COUNT
            self.pending_steps = 0

    def replace(self, indices: np.ndarray) -> None:
        """Discard all counts, and count `indices` without decay."""
        self.counts = np.bincount(indices.ravel(), minlength=len(self.counts)).astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        used = self.counts.nonzero()[0]
        hash_state = {"multipliers": self.multipliers, "salts": self.salts}
        return hash_state | {"used": used, "counts": self.counts[used], "pending_steps": self.pending_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.multipliers, self.salts = state["multipliers"].copy(), state["salts"].copy()
        self.pending_steps, self.counts = state["pending_steps"], np.zeros_like(self.counts)
        self.counts[state["used"]] = state["counts"]
