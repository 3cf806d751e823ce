"""The best trajectory to each cell, and how many episodes have visited it."""

import numpy as np

from explore_wrappers.archive.trajectories import Waypoint

CELL_OVERHEAD_BYTES = 130  # of the Python objects
EVICTED_COUNTS_PER_CELL = 8


class CellTable:
    """Maps cell keys to waypoints, visit counts and regions.

    Attributes:
        indices: The index of each cell key in `waypoints`.
        waypoints: The end of the best trajectory to each cell.
        evicted_keys: The sorted keys of evicted cells. One that is found again keeps its count, since the search
            would otherwise keep returning to it.
        evicted_counts: Their visit counts.
    """

    def __init__(self) -> None:
        self.set_cells([], [], np.zeros(0, np.int64), np.zeros(0, np.uint64))
        self.evicted_keys, self.evicted_counts = np.zeros(0, np.uint64), np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self.waypoints)

    @property
    def visit_counts(self) -> np.ndarray:
        """The number of episodes that have visited each cell since its return last improved."""
        return self._visit_counts[: len(self)]

    def get_regions(self) -> np.ndarray:
        """Return the region key of each cell."""
        indices = self._cell_regions[: len(self)]  # first, since another thread may be adding regions
        return np.array(list(self._region_indices), np.uint64)[indices]

    def set_cells(
        self, keys: list[int], waypoints: list[Waypoint], visit_counts: np.ndarray, regions: np.ndarray
    ) -> None:
        """Replace all cells."""
        self.indices = {key: index for index, key in enumerate(keys)}
        self.waypoints, self._visit_counts = waypoints, visit_counts.copy()
        region_keys, self._cell_regions = np.unique(regions, return_inverse=True)
        self._region_indices = {key: index for index, key in enumerate(region_keys.tolist())}

    def accepts(self, key: int, total_reward: float, step: int) -> bool:
        """Return whether a trajectory to the cell is the first, has a higher return, or the same and is shorter."""
        index = self.indices.get(key)
        return index is None or not self.waypoints[index].is_better(total_reward, step)

    def store(self, key: int, waypoint: Waypoint, region: int) -> None:
        """Make `waypoint` the cell's trajectory. A higher return resets its count. Its first `region` is kept."""
        index = self.indices.setdefault(key, len(self))
        if index == len(self):
            if index == len(self._visit_counts):
                self._visit_counts = np.pad(self._visit_counts, (0, index + 1))
                self._cell_regions = np.pad(self._cell_regions, (0, index + 1))
            self._cell_regions[index] = self._region_indices.setdefault(region, len(self._region_indices))
            self.waypoints.append(waypoint)
            self._visit_counts[index] = self._get_evicted_count(key)
        elif waypoint.total_reward > self.waypoints[index].total_reward:
            self._visit_counts[index] = 0
        self.waypoints[index] = waypoint

    def count_visit(self, key: int) -> None:
        """Add one episode to the count of the cell, unless it has been evicted."""
        if (index := self.indices.get(key)) is not None:
            self._visit_counts[index] += 1

    def sample(self, rng: np.random.Generator) -> Waypoint:
        """Draw a region, and then a cell in it, each with the weight 1 / sqrt(visit count + 1).

        Moving sprites multiply a region's cells. With one draw among all cells, such a region would get most of them.
        """
        weights, regions = (self.visit_counts + 1.0) ** -0.5, self._cell_regions[: len(self)]
        if len(self._region_indices) > 1:
            region_weights = (np.bincount(regions, self.visit_counts) + 1) ** -0.5
            weights *= (region_weights / np.bincount(regions, weights))[regions]
        cumulative_weights = np.cumsum(weights)
        return self.waypoints[np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1])]

    def evict_most_visited(self, cell_count: int) -> None:
        """Remove the `cell_count` cells with the highest counts. Among equal counts, the oldest go first."""
        order, keys = np.argsort(-self.visit_counts, kind="stable"), np.array(list(self.indices), np.uint64)
        evicted, kept = order[:cell_count], np.sort(order[cell_count:])
        self._add_evicted_counts(keys[evicted], self.visit_counts[evicted], EVICTED_COUNTS_PER_CELL * len(kept))
        waypoints = [self.waypoints[index] for index in kept]
        self.set_cells(keys[kept].tolist(), waypoints, self.visit_counts[kept], self.get_regions()[kept])

    def measure_bytes(self) -> int:
        """Return the memory use without the waypoints."""
        return CELL_OVERHEAD_BYTES * len(self) + self.evicted_keys.nbytes + self.evicted_counts.nbytes

    def _add_evicted_counts(self, keys: np.ndarray, counts: np.ndarray, capacity: int) -> None:
        """Add or replace the counts of `keys`, and keep the `capacity` highest."""
        keys, first_indices = np.unique(np.append(keys, self.evicted_keys), return_index=True)
        counts = np.append(counts, self.evicted_counts)[first_indices]
        kept = np.sort(np.argsort(-counts, kind="stable")[:capacity])
        self.evicted_keys, self.evicted_counts = keys[kept], counts[kept]

    def _get_evicted_count(self, key: int) -> int:
        index = self.evicted_keys.searchsorted(np.uint64(key))
        is_found = index < len(self.evicted_keys) and self.evicted_keys[index] == key
        return int(self.evicted_counts[index]) if is_found else 0
