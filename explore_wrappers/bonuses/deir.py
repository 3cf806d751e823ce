"""The discriminative-model-based episodic intrinsic reward (Wan et al. 2023)."""

from collections.abc import Iterable, Iterator
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.episodic_distance import Arrays, EpisodicDistanceBonus, RolloutArrays
from explore_wrappers.bonuses.common.neural import NetworkOutput
from explore_wrappers.features.inputs import Actions
from explore_wrappers.features.leaves import find_leaves
from explore_wrappers.nn.networks import MLP
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

DISTANCE_EPSILON = 1e-6


def compute_discriminator_loss(true_logits: Tensor, negative_logits: Tensor, is_valid: Tensor) -> Tensor:
    """Return the binary cross-entropy, with equal weight on the two classes. All arguments have shape (n,).

    Args:
        true_logits: The logits of the true next states.
        negative_logits: The logits of the negative samples.
        is_valid: 1 where the negative sample differs from the true next state, and 0 elsewhere.
    """
    negative_loss = (softplus(negative_logits) * is_valid).sum() / is_valid.sum().clamp(min=1)
    return (softplus(-true_logits).mean() + negative_loss) / 2


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def compute_min_distance_ratio(
    ring_buffers: np.ndarray, env_ids: np.ndarray, sizes: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Implement `EpisodicDistanceBonus.compute_min_distances` for |e_i - e'|² / (|h_(i-1) - h| + ε)."""
    minima, half = np.full(len(pairs), np.inf), pairs.shape[2] // 2
    for row in range(len(pairs)):
        memories = ring_buffers[env_ids[row], : sizes[row]] if sizes[row] else pairs[row, :1]
        next_features, hidden_state = pairs[row, 1, :half], pairs[row, 1, half:]
        for memory in range(len(memories)):
            past_features, past_hidden_state = memories[memory, :half], memories[memory, half:]
            feature_distance, hidden_distance = np.float32(0), np.float32(0)  # both squared
            for column in range(half):
                feature_distance += (past_features[column] - next_features[column]) ** 2
                hidden_distance += (past_hidden_state[column] - hidden_state[column]) ** 2
            minima[row] = min(minima[row], feature_distance / (np.sqrt(hidden_distance) + DISTANCE_EPSILON))
    return minima


class DEIR(EpisodicDistanceBonus):
    """The minimum of |e_i - e'|² / (|h_(i-1) - h| + 1e-6) over the episode, for features e and GRU states h.

    A discriminator on (h, h', action) trains both, by telling the true next state from a recent novel one.
    A memory row is (e_i, h_(i-1)).

    Args:
        max_states: The capacity of the queue of negative samples.

    References:
        Wan et al. 2023, "DEIR: Efficient and Robust Exploration through Discriminative-Model-Based Episodic
        Intrinsic Rewards".
    """

    learned = (*EpisodicDistanceBonus.learned, "negatives")

    def __init__(self, *spaces: Any, max_states: int = 10_000, **options: Any) -> None:
        super().__init__(*spaces, **options)
        check_number("max_states", max_states, 1, integer=True)
        self.max_states = max_states
        self.negatives: Arrays = []  # one array per input, oldest first

    def build_models(self, hidden: int) -> dict[str, nn.Module]:
        self.actions = Actions(find_leaves(self.action_space))
        self.gru = nn.GRUCell(self.features, self.features)
        self.discriminator = MLP(2 * self.features + self.actions.width, hidden, 1)
        return {"gru": self.gru, "discriminator": self.discriminator}

    def get_row_width(self) -> int:
        return 2 * self.features

    def compute_min_distances(self, *arrays: np.ndarray) -> np.ndarray:
        return compute_min_distance_ratio(*arrays)

    def read_extra_inputs(self, batch: Transitions) -> tuple[Any, ...]:
        previous_hidden_states = np.ascontiguousarray(self.memory.get_newest(batch)[:, self.features :])
        return self.read_previous_state(batch), self.to_tensor(previous_hidden_states)

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        previous, previous_hidden_states = extra_inputs
        (_, features), next_encoding = self.encode_transition(previous, input_tensors, self.encoder.forward)
        hidden_states = self.gru(features, previous_hidden_states).float()
        rows = torch.stack([features, previous_hidden_states, next_encoding.output, hidden_states], dim=1)
        return NetworkOutput(rows.view(len(rows), 2, -1), (), next_encoding)

    def get_rollout_columns(self, scored: ScoredBatch) -> Arrays:
        return [scored.scores, self.actions.read(scored.batch.actions), scored.encoding.output[:, 0, self.features :]]

    def iterate_minibatches(
        self, rollout: RolloutArrays, row_batches: Iterable[np.ndarray]
    ) -> Iterator[tuple[Tensor, ...]]:
        scores, actions, previous_hidden_states = rollout.columns
        self.add_negatives(rollout.next_inputs, scores)
        for rows in row_batches:
            negative_rows, is_valid = self.sample_negatives([array[rows] for array in rollout.next_inputs])
            yield (
                *map(self.to_tensor, (actions[rows], previous_hidden_states[rows], is_valid.astype(np.float32))),
                *self.standardize_rows(rollout.inputs, rows),
                *self.standardize_rows(rollout.next_inputs, rows),
                *self.standardize_rows(self.negatives, negative_rows),
            )

    def add_negatives(self, input_arrays: Arrays, scores: np.ndarray) -> None:
        """Enqueue the states whose `scores` are at least their mean, or all states if the queue is empty."""
        if self.negatives:
            is_novel = scores >= scores.mean()
            pairs = zip(self.negatives, input_arrays, strict=True)
            input_arrays = [np.concatenate([queued, array[is_novel]]) for queued, array in pairs]
        self.negatives = [array[-self.max_states :].copy() for array in input_arrays]

    def sample_negatives(self, next_inputs: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of `negatives` for each state, and whether it differs from that state. It draws two for each."""
        candidates = self.rng.integers(len(self.negatives[0]), size=(2, len(next_inputs[0])))
        pairs = zip(self.negatives, next_inputs, strict=True)
        differs = np.any([(old[candidates] != new).reshape(*candidates.shape, -1).any(axis=2) for old, new in pairs], 0)
        return np.where(differs[0], candidates[0], candidates[1]), differs.any(axis=0)

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        actions, previous_hidden_states, is_valid, *states = training_batch
        count = len(states) // 3
        features, *next_features = (self.encoder(*states[index * count : (index + 1) * count]) for index in range(3))
        hidden_states = self.gru(features, previous_hidden_states).float()
        true_logits, negative_logits = (
            self.discriminator.forward(torch.cat([hidden_states, next_hidden_states.float(), actions], dim=1))
            for next_hidden_states in (self.gru(candidate, hidden_states) for candidate in next_features)
        )
        return compute_discriminator_loss(true_logits.float().flatten(), negative_logits.float().flatten(), is_valid)
