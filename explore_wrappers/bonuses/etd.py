"""Episodic novelty through temporal distance (Jiang et al. 2025)."""

from collections.abc import Iterable, Iterator
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.episodic_distance import Arrays, EpisodicDistanceBonus, RolloutArrays
from explore_wrappers.bonuses.common.neural import NetworkOutput
from explore_wrappers.nn.networks import MLP
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

EMBEDDING_WIDTH = 64  # the first half is the asymmetric part
NORM_EPSILON = 1e-8  # keeps the gradient of a zero distance finite


def compute_quasimetric(sources: Tensor, targets: Tensor) -> Tensor:
    """Return d(x, y) = max relu(a_x - a_y) + |b_x - b_y| for embeddings (a, b): (n, width), (m, width) -> (n, m)."""
    (source_a, source_b), (target_a, target_b) = sources.chunk(2, dim=1), targets.chunk(2, dim=1)
    asymmetric = (source_a[:, None] - target_a).max(dim=2).values.relu()
    symmetric = ((source_b[:, None] - target_b).square().sum(dim=2) + NORM_EPSILON).sqrt()
    return asymmetric + symmetric


def compute_symmetric_infonce(logits: Tensor) -> Tensor:
    """Return the mean cross-entropy of the rows and the columns of `logits` (n, n), whose diagonal is the label."""
    return (logits.logsumexp(dim=0) + logits.logsumexp(dim=1)).mean() / 2 - logits.diagonal().mean()


def sample_future_rows(env_ids: np.ndarray, starts: np.ndarray, discount: float, uniforms: np.ndarray) -> np.ndarray:
    """Return for each transition the row j >= 0 steps later in its episode, with probability ∝ `discount` ** j.

    Args:
        env_ids: Each transition's env, oldest first, shape (n,).
        starts: Whether each transition starts an episode, shape (n,).
        discount: The ratio of the geometric distribution, which is truncated at the episode's last row.
        uniforms: One sample from [0, 1) per transition.
    """
    order, positions = np.argsort(env_ids, kind="stable"), np.arange(len(env_ids))
    is_boundary = starts[order] | (np.diff(env_ids[order], prepend=-1) != 0)
    remaining = np.append(positions[is_boundary], len(order))[is_boundary.cumsum()] - positions
    offsets = np.log1p(-uniforms[order] * (1 - discount**remaining)) / np.log(discount)  # the inverse CDF
    future_rows = np.empty_like(order)
    future_rows[order] = order[positions + np.minimum(offsets.astype(int), remaining - 1)]
    return future_rows


@numba.njit(cache=True, fastmath={"reassoc", "contract", "nsz"})
def compute_min_quasimetric(
    ring_buffers: np.ndarray, env_ids: np.ndarray, sizes: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Implement `EpisodicDistanceBonus.compute_min_distances` for the distance of `compute_quasimetric`."""
    minima, half = np.full(len(pairs), np.inf), pairs.shape[2] // 2
    for row in range(len(pairs)):
        memories = ring_buffers[env_ids[row], : sizes[row]] if sizes[row] else pairs[row, :1]
        target_a, target_b = pairs[row, 1, :half], pairs[row, 1, half:]
        for memory in range(len(memories) - 1, -1, -1):  # recent states are usually the nearest
            source_a, source_b = memories[memory, :half], memories[memory, half:]
            squared_norm, asymmetric = np.float32(0), np.float32(0)
            for column in range(half):
                squared_norm += (source_b[column] - target_b[column]) ** 2
            if squared_norm < minima[row] ** 2:  # otherwise the sum cannot be the minimum
                for column in range(half):
                    asymmetric = max(asymmetric, source_a[column] - target_a[column])
                minima[row] = min(minima[row], asymmetric + np.sqrt(squared_norm))
    # A NaN fails every comparison, and the infinity that remains is reported as a non-finite bonus.
    return minima


class ETD(EpisodicDistanceBonus):
    """The smallest temporal distance d(s, s') from an earlier state s of the episode to the next state.

    d is a quasimetric on embeddings, trained by symmetric InfoNCE on pairs of a state and a later one of its episode.
    Unlike the authors' code, it caches whole embeddings instead of the encoder's features.

    Args:
        discount: The ratio of the geometric distribution of the steps between the two states of a pair.

    References:
        Jiang et al. 2025, "Episodic Novelty Through Temporal Distance".
    """

    def __init__(self, *spaces: Any, discount: float = 0.99, **options: Any) -> None:
        super().__init__(*spaces, **options)
        check_number("discount", discount, 1e-6, 1 - 1e-6)
        self.discount = discount

    def build_models(self, hidden: int) -> dict[str, nn.Module]:
        self.embedding_head = MLP(self.features, hidden, EMBEDDING_WIDTH)
        self.potential_head = MLP(self.features, hidden, 1)
        return {"embedding_head": self.embedding_head, "potential_head": self.potential_head}

    def get_row_width(self) -> int:
        return EMBEDDING_WIDTH

    def compute_min_distances(self, *arrays: np.ndarray) -> np.ndarray:
        return compute_min_quasimetric(*arrays)

    def embed_states(self, *input_tensors: Tensor) -> Tensor:
        """Return the embeddings of standardized states, shape (n, `EMBEDDING_WIDTH`)."""
        return self.embedding_head.forward(self.encoder.forward(*input_tensors)).float()

    def read_extra_inputs(self, batch: Transitions) -> tuple[Any, ...]:
        return (self.read_previous_state(batch),)

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        encoding, next_encoding = self.encode_transition(extra_inputs[0], input_tensors, self.embed_states)
        return NetworkOutput(torch.stack([encoding.output, next_encoding.output], dim=1), (), next_encoding)

    def get_rollout_columns(self, scored: ScoredBatch) -> Arrays:
        return [scored.batch.env_ids, scored.intermediates]

    def iterate_minibatches(
        self, rollout: RolloutArrays, row_batches: Iterable[np.ndarray]
    ) -> Iterator[tuple[Tensor, ...]]:
        env_ids, starts = rollout.columns
        future_rows = sample_future_rows(env_ids, starts, self.discount, self.rng.random(len(env_ids)))
        for rows in row_batches:
            sources = self.standardize_rows(rollout.inputs, rows)
            yield *sources, *self.standardize_rows(rollout.next_inputs, future_rows[rows])

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        half = len(training_batch) // 2
        sources, target_features = self.embed_states(*training_batch[:half]), self.encoder(*training_batch[half:])
        targets = self.embedding_head.forward(target_features).float()
        potentials = self.potential_head.forward(target_features).float()
        return compute_symmetric_infonce(potentials.T - compute_quasimetric(sources, targets))
