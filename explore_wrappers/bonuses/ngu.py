"""The intrinsic reward of Never Give Up (Badia et al. 2020)."""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.dynamics import DynamicsBonus
from explore_wrappers.bonuses.common.memory import EpisodeFeatures
from explore_wrappers.bonuses.rnd import RND
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

CLUSTER_DISTANCE = 0.008
KERNEL_EPSILON = 1e-4
PSEUDO_COUNT = 0.001
MAX_SIMILARITY = 8.0
MAX_MULTIPLIER = 5.0
SHARED_WITH_RND = (
    "keys",
    "device",
    "learning_rate",
    "batch_size",
    "update_proportion",
    "precision",
    "encoder",
    "compile",
)


def compute_episodic_novelty(distances: np.ndarray) -> np.ndarray:
    """Return the episodic reward from squared neighbor distances divided by their running mean: (n, k) -> (n,)."""
    kernel = KERNEL_EPSILON / ((distances - CLUSTER_DISTANCE).clip(min=0) + KERNEL_EPSILON)
    similarity = np.sqrt(kernel.sum(axis=1)) + PSEUDO_COUNT
    return np.where(similarity > MAX_SIMILARITY, 0, 1 / similarity)


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def find_nearest_distances(
    ring_buffers: np.ndarray, env_ids: np.ndarray, sizes: np.ndarray, pairs: np.ndarray, k: int
) -> np.ndarray:
    """Return the `k` smallest squared distances from each next state to its env's memory, padded with infinity.

    Args:
        ring_buffers: The episodic memories, shape (envs, capacity, width).
        env_ids: Each transition's env, shape (n,).
        sizes: The number of valid rows in each transition's memory, shape (n,).
        pairs: The features of (obs, next_obs), shape (n, 2, width). Those of obs replace an empty memory.
        k: The number of neighbors.
    """
    nearest = np.full((len(pairs), k), np.inf)
    for row in range(len(pairs)):
        memories = ring_buffers[env_ids[row], : sizes[row]] if sizes[row] else pairs[row, :1]
        for memory in range(len(memories)):
            distance = np.float32(0)
            for column in range(pairs.shape[2]):
                distance += (memories[memory, column] - pairs[row, 1, column]) ** 2
            slot = k
            while slot and distance < nearest[row, slot - 1]:  # an insertion sort
                slot -= 1
                if slot + 1 < k:
                    nearest[row, slot + 1] = nearest[row, slot]
                nearest[row, slot] = distance
    return nearest


class NGU(DynamicsBonus):
    """Episodic novelty among the `k` nearest features, times clip(1 + the z-score of RND's error, 1, 5).

    The episodic memory starts with the episode's first observation, so that there is always a neighbor.

    Args:
        k: The number of neighbors.
        max_episode_states: The number of most recent feature vectors to keep per env.
        frame_stack: The number of frames in a stacked image. RND reads only the newest.
        rnd_options: Options for the RND bonus.

    References:
        Badia et al. 2020, "Never Give Up: Learning Directed Exploration Strategies".
    """

    learned = (*DynamicsBonus.learned, "rnd", "error_sums", "distance_sums")
    default_coef = 0.005
    rescorable = False
    vector_features = 32

    def __init__(
        self,
        *spaces: Any,
        k: int = 10,
        max_episode_states: int = 3000,
        frame_stack: int = 1,
        rnd_options: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*spaces, **options)
        check_number("k", k, 1, integer=True)
        check_number("max_episode_states", max_episode_states, 1, integer=True)
        self.k = k
        self.memory = EpisodeFeatures(max_episode_states, self.features)
        shared_options = {name: options[name] for name in SHARED_WITH_RND if name in options} | (rnd_options or {})
        self.rnd = RND(*spaces, frame_stack=frame_stack, seed=int(self.rng.integers(2**63)), **shared_options)
        self.error_sums = np.zeros(3)  # the count, sum and sum of squares of RND's errors
        self.distance_sums = np.zeros(2)  # the count and sum of the neighbor distances

    def compute_output(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        return torch.stack([phi, next_phi], dim=1)

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        forward_pass, sizes = self.run_networks(batch), self.memory.get_sizes(batch)
        distances = find_nearest_distances(self.memory.ring_buffers, batch.env_ids, sizes, forward_pass.output, self.k)
        finite_distances = distances[np.isfinite(distances)]
        distance_sums = self.distance_sums + np.array([len(finite_distances), finite_distances.sum()])
        mean_distance = distance_sums[1] / distance_sums[0] or 1.0
        rnd_scored = self.rnd.score_batch(batch)
        scores = compute_episodic_novelty(distances / mean_distance) * self._compute_multiplier(rnd_scored.scores)
        return ScoredBatch(batch, scores, forward_pass, (distance_sums, rnd_scored))

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        super().update_episodic_memory(scored)
        env_ids, pairs = scored.batch.env_ids, scored.encoding.output
        is_empty = self.memory.get_sizes(scored.batch) == 0
        if is_empty.any():
            self.memory.add(env_ids[is_empty], True, pairs[is_empty, 0])
        self.memory.add(env_ids, False, pairs[:, 1])

    def update_learned_state(self, scored: ScoredBatch) -> None:
        self.distance_sums, rnd_scored = scored.intermediates
        errors = rnd_scored.scores
        self.error_sums = self.error_sums + np.array([len(errors), errors.sum(), errors.dot(errors)])
        self.rnd.update_learned_state(rnd_scored)
        super().update_learned_state(scored)

    def _compute_multiplier(self, errors: np.ndarray) -> np.ndarray:
        _, mean, mean_square = self.error_sums / max(self.error_sums[0], 1)
        std = math.sqrt(max(mean_square - mean**2, 0)) or math.inf
        return (1 + (errors - mean) / std).clip(1, MAX_MULTIPLIER)
