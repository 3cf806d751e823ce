"""Episodic first visits to the values of single dimensions, weighted by their rarity across episodes."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from explore_wrappers.bonuses.base import ScoredBatch, StandardBonus, select_inputs
from explore_wrappers.features.cells import PIXEL_LEVELS, DiscreteCells
from explore_wrappers.features.leaves import Image, Leaf
from explore_wrappers.features.state_keys import Grid
from explore_wrappers.transitions import Batch, Transitions, map_arrays
from explore_wrappers.utils.validation import check_number

MAX_FEATURE_COUNT = 2**18  # bounds each env's memory; values of a wider range share features


class FeatureIndexer:
    """Maps each (dimension, value) of a state to a feature index below `feature_count`.

    Args:
        leaves: The leaves to read.
        bins: Cells per continuous dimension.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
    """

    def __init__(self, leaves: list[Leaf], bins: int, frame_stack: int) -> None:
        continuous = [leaf for leaf in leaves if leaf.is_continuous and not isinstance(leaf, Image)]
        discrete = [leaf for leaf in leaves if leaf not in continuous]
        self._grids = [(leaf, Grid(leaf, np.full(leaf.width, bins))) for leaf in continuous]
        self._cells = [DiscreteCells(discrete, frame_stack)] if discrete else []
        width = sum(leaf.width for leaf in continuous) + sum(cells.width for cells in self._cells)
        unbounded_count = 2 * max(bins, PIXEL_LEVELS)  # cells continue beyond the declared bounds
        ranges = [leaf.get_integer_ranges() for leaf in leaves]
        value_count = max(unbounded_count if bounds is None else int(bounds[1].max()) for bounds in ranges)
        bit_count = max(min((value_count - 1).bit_length(), (MAX_FEATURE_COUNT // width).bit_length() - 1), 1)
        self.feature_count = width << bit_count
        self._mask, self._offsets = (1 << bit_count) - 1, np.arange(width) << bit_count

    def compute_indices(self, inputs: Batch) -> np.ndarray:
        """Return the feature index of each dimension, shape (n, width)."""
        columns = [grid.get_cell_indices(leaf.encode(inputs)) for leaf, grid in self._grids]
        columns += [cells.read(inputs) for cells in self._cells]
        indices = columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
        indices &= self._mask
        indices += self._offsets
        return indices


class NewFeatures(NamedTuple):
    """The features that a batch adds to its episodes: `indices[i]` is added by the transition `rows[i]`."""

    rows: np.ndarray
    indices: np.ndarray


class FeatureCounts(StandardBonus):
    """sqrt(sum of (E + 1) / (N(f) + 1)) over the features f of the next state that are new in its episode.

    A feature is one value of one dimension. E counts all episodes, and N(f) those that had f. Unlike whole states,
    features do not multiply when the agent rearranges objects.

    Args:
        bins: Cells per continuous dimension.
        frame_stack: The number of frames in a stacked image. Only the newest is read.

    References:
        Lipovetzky and Geffner 2012, "Width and Serialization of Classical Planning Problems".
    """

    learned = ("feature_episode_counts", "episode_count")
    rescorable = False

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        bins: int = 16,
        frame_stack: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        check_number("bins", bins, 1, 2**31, integer=True)
        self._indexer = FeatureIndexer(self.get_input_leaves(), bins, frame_stack)
        self.signature["feature_count"] = feature_count = self._indexer.feature_count
        self.feature_episode_counts, self.episode_count = np.zeros(feature_count, np.int64), 0
        self._is_unseen = np.ones((0, feature_count), bool)  # by env, in its current episode

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        indices, start_rows = self._indexer.compute_indices(select_inputs(batch)), batch.first.nonzero()[0]
        is_new = self._pad_memory(batch).take(indices + batch.env_ids[:, None] * self._indexer.feature_count)
        start_indices = indices[:0]
        if len(start_rows):
            start_indices = self._indexer.compute_indices(map_arrays(lambda array: array[start_rows], (batch.obs,)))
            is_new[start_rows] = indices[start_rows] != start_indices
        positions = np.flatnonzero(is_new)
        rows, new_indices = positions // indices.shape[1], indices.take(positions)
        weights = (self.episode_count + 1) / (self.feature_episode_counts[new_indices] + 1)
        added = NewFeatures(np.append(rows, start_rows.repeat(indices.shape[1])), np.append(new_indices, start_indices))
        return ScoredBatch(batch, np.sqrt(np.bincount(rows, weights, len(batch))), added)

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        batch, added = scored.batch, scored.encoding
        self._is_unseen = self._pad_memory(batch)
        self._is_unseen[batch.env_ids[batch.first]] = True
        self._is_unseen[batch.env_ids[added.rows], added.indices] = False

    def update_learned_state(self, scored: ScoredBatch) -> None:
        np.add.at(self.feature_episode_counts, scored.encoding.indices, 1)
        self.episode_count += int(scored.batch.first.sum())

    def _pad_memory(self, batch: Transitions) -> np.ndarray:
        """Return the episodic memory, or a padded copy if it has no row for one of the batch's envs."""
        missing_count = batch.env_ids.max() + 1 - len(self._is_unseen)
        if missing_count <= 0:
            return self._is_unseen
        return np.pad(self._is_unseen, ((0, missing_count), (0, 0)), constant_values=True)
