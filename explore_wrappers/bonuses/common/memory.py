"""State memories: per-env episodic memories, a reservoir sample of the whole run, and a pool of recent rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

MAX_POOL_BYTES = 2**26  # every checkpoint stores the pool


def iterate_episode_starts(batch: Transitions) -> Iterator[tuple[int, bool]]:
    """Yield each transition's env id, and whether the transition starts an episode."""
    return zip(batch.env_ids.tolist(), batch.first.tolist(), strict=True)


class EpisodeCounts:
    """Visit counts by key in each env's current episode.

    Args:
        max_states: The capacity per env. An env's counts are cleared when it is exceeded.
    """

    def __init__(self, max_states: int) -> None:
        check_number("max_episode_states", max_states, 1, integer=True)
        self.max_states = max_states
        self.counts: dict[int, dict[int, int]] = {}

    def get_visit_counts(self, batch: Transitions, keys: list[int]) -> np.ndarray:
        """Return the number of earlier visits to each transition's key in its episode, shape (n,)."""
        visits = zip(keys, iterate_episode_starts(batch), strict=True)
        return np.array([0 if first else self.counts.get(env_id, {}).get(key, 0) for key, (env_id, first) in visits])

    def add(self, batch: Transitions, keys: list[int]) -> None:
        for key, (env_id, first) in zip(keys, iterate_episode_starts(batch), strict=True):
            counts = self.counts.setdefault(env_id, {})
            if first or len(counts) > self.max_states:
                counts.clear()
            counts[key] = counts.get(key, 0) + 1


class EpisodeFeatures:
    """The most recent feature vectors of each env's episode. `ring_buffers` has shape (envs, capacity, width).

    Args:
        capacity: The number of vectors to keep per env.
        width: The length of each vector.
    """

    def __init__(self, capacity: int, width: int) -> None:
        self.ring_buffers = np.zeros((0, capacity, width), np.float32)
        self._added_counts = np.zeros(0, int)

    def get_sizes(self, batch: Transitions) -> np.ndarray:
        """Return the number of stored vectors in each transition's episode, shape (n,)."""
        added_counts = _pad_to_env_count(self._added_counts, batch.env_ids)[batch.env_ids]
        return np.minimum(added_counts, self.ring_buffers.shape[1]) * ~batch.first

    def get_features(self, env_ids: np.ndarray) -> np.ndarray:
        """Return a copy of these envs' ring buffers. Only the first `get_sizes` rows of each are valid."""
        return _pad_to_env_count(self.ring_buffers, env_ids)[env_ids]

    def add(self, env_ids: np.ndarray, episode_starts: np.ndarray | bool, features: np.ndarray) -> None:
        """Store `features` (n, width) for distinct envs, clearing first those where `episode_starts` is set."""
        self.ring_buffers = _pad_to_env_count(self.ring_buffers, env_ids)
        self._added_counts = _pad_to_env_count(self._added_counts, env_ids)
        added_counts = np.where(episode_starts, 0, self._added_counts[env_ids])
        self.ring_buffers[env_ids, added_counts % self.ring_buffers.shape[1]] = features
        self._added_counts[env_ids] = added_counts + 1


def _pad_to_env_count(array: np.ndarray, env_ids: np.ndarray) -> np.ndarray:
    """Return `array`, or a zero-padded copy if it has no row for one of `env_ids`."""
    env_count = max(env_ids.tolist()) + 1
    if env_count <= len(array):
        return array
    padded = np.zeros((env_count, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


class RowStore:
    """Rows stored as one array per column. A subclass decides which rows a new one replaces.

    Args:
        capacity: The maximum number of rows.
    """

    def __init__(self, capacity: int) -> None:
        check_number("max_states", capacity, 1, integer=True)
        self.capacity = capacity
        self.clear()

    def clear(self) -> None:
        self.added = 0
        self._columns: list[np.ndarray] = []

    def get_columns(self) -> list[np.ndarray]:
        return [column[: self.added] for column in self._columns]

    def sample(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Return `count` stored rows, sampled with replacement, as one array per column."""
        rows = rng.integers(min(self.added, self.capacity), size=count)
        return [column[rows] for column in self._columns]

    def state_dict(self) -> dict[str, Any]:
        return {"capacity": self.capacity, "added": self.added, "columns": self.get_columns()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["capacity"] != self.capacity:
            raise ValueError(f"it was saved with max_states = {state['capacity']}, and this one has {self.capacity}.")
        self.added = state["added"]
        self._allocate(state["columns"])
        for stored, column in zip(self.get_columns(), state["columns"], strict=True):
            stored[:] = column

    def _allocate(self, templates: list[np.ndarray]) -> None:
        self._columns = [np.empty((self.capacity, *column.shape[1:]), column.dtype) for column in templates]


class Reservoir(RowStore):
    """A uniform sample of all rows added so far."""

    def add(self, columns: list[np.ndarray], rng: np.random.Generator) -> None:
        if not self._columns:
            self._allocate(columns)
        row_indices = self.added + np.arange(len(columns[0]))
        slots = np.where(
            row_indices < self.capacity, row_indices, (rng.random(len(row_indices)) * (row_indices + 1)).astype(int)
        )
        is_kept = slots < self.capacity
        for stored, column in zip(self._columns, columns, strict=True):
            stored[slots[is_kept]] = column[is_kept]
        self.added += len(row_indices)


class ReplayPool(RowStore):
    """The most recent rows. The first `add` sets the capacity."""

    def __init__(self) -> None:
        super().__init__(1)

    def add(self, columns: list[np.ndarray], max_rows: int) -> None:
        """Store rows in place of the oldest. It keeps `max_rows`, or fewer if they exceed `MAX_POOL_BYTES`."""
        if not self._columns:
            self.capacity = min(max_rows, max(MAX_POOL_BYTES // sum(column[:1].nbytes for column in columns), 1))
            self._allocate(columns)
        slots = (self.added + np.arange(len(columns[0]))) % self.capacity
        for stored, column in zip(self._columns, columns, strict=True):
            stored[slots] = column
        self.added += len(slots)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.capacity = state["capacity"]
        super().load_state_dict(state)
