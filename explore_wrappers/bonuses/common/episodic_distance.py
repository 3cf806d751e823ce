"""The base class of bonuses that compare a learned embedding with the cached embeddings of its episode."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.memory import EpisodeFeatures
from explore_wrappers.bonuses.common.neural import REFIT_VALUES, NeuralBonus
from explore_wrappers.features.inputs import Inputs
from explore_wrappers.nn.networks import UserEncoder, compute_output_width, make_encoder
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

MAX_ROLLOUT_SIZE = 2**15  # transitions; bounds the rollout's memory with many envs

Arrays = list[np.ndarray]


class RolloutArrays(NamedTuple):
    """The transitions since the last training phase, oldest first, with inputs before standardization.

    Args:
        inputs: The network inputs of `obs`.
        next_inputs: Those of `next_obs`.
        columns: The arrays of `get_rollout_columns`.
    """

    inputs: Arrays
    next_inputs: Arrays
    columns: Arrays


class EpisodeRows(EpisodeFeatures):
    """`EpisodeFeatures` with access to each episode's newest row."""

    def get_newest(self, batch: Transitions) -> np.ndarray:
        """Return the newest row of each transition's episode, or zeros if it has none, shape (n, width)."""
        _, capacity, width = self.ring_buffers.shape
        rows, has_rows = np.zeros((len(batch), width), np.float32), self.get_sizes(batch) > 0
        env_ids = batch.env_ids[has_rows]
        rows[has_rows] = self.ring_buffers[env_ids, (self._added_counts[env_ids] - 1) % capacity]
        return rows


class NormalizedEncoder(nn.Module):
    """`encoder`, then layer normalization and a ReLU, which fix the scale of its `width` outputs."""

    def __init__(self, encoder: nn.Module, width: int) -> None:
        super().__init__()
        self.encoder, self.norm = encoder, nn.LayerNorm(width)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.norm(self.encoder.forward(*inputs).float()).relu()


class EpisodicDistanceBonus(NeuralBonus):
    """The smallest distance from an earlier state of the episode to the next state.

    `forward` returns the memory rows of (obs, next_obs), shape (n, 2, width). Each state is embedded once, and the
    networks train only at the end of a rollout, so that most cached rows are from the current weights.

    Args:
        encoder: A torch module, or a function that returns one, to use instead of the default encoder.
        features: The output width of the default encoder.
        hidden: The width of the hidden layers.
        cnn: The image encoder: "small" or "nature".
        image_size: The maximum image side. Larger sides are downsampled.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
        rollout_steps: The number of steps of each env between training phases, up to `MAX_ROLLOUT_SIZE` transitions.
        n_epochs: The number of passes over each rollout.
        batch_size: Transitions per gradient step.
        max_episode_states: The number of most recent embeddings to keep per env.
    """

    learned: ClassVar[tuple[str, ...]] = (*NeuralBonus.learned, "rollout", "rollout_size")
    unguarded_attributes = (*NeuralBonus.unguarded_attributes, "rollout_size")  # type: ignore[assignment]
    default_learning_rates = (1e-3, 3e-4)
    rescorable = False

    def __init__(
        self,
        *spaces: Any,
        encoder: UserEncoder | None = None,
        features: int = 64,
        hidden: int = 128,
        cnn: str = "small",
        image_size: int = 42,
        frame_stack: int = 1,
        rollout_steps: int = 512,
        n_epochs: int = 1,
        batch_size: int = 128,
        max_episode_states: int = 3000,
        **options: Any,
    ) -> None:
        super().__init__(*spaces, batch_size=batch_size, **options)
        check_number("rollout_steps", rollout_steps, 1, integer=True)
        check_number("n_epochs", n_epochs, 1, integer=True)
        check_number("max_episode_states", max_episode_states, 1, integer=True)
        self.rollout_steps, self.n_epochs = rollout_steps, n_epochs
        self.rollout: list[Arrays] = []  # for each step, the fields of `RolloutArrays` in one list
        self.rollout_size = 0  # transitions
        inputs = Inputs(self.get_input_leaves(), image_size, frame_stack=frame_stack)
        with self.build_networks(inputs) as networks:
            network = make_encoder(inputs.shapes, encoder, cnn, hidden, features)
            self.features = compute_output_width(network, inputs.shapes)
            self.encoder = networks["encoder"] = NormalizedEncoder(network, self.features)
            networks.update(self.build_models(hidden))
        self.memory = EpisodeRows(max_episode_states, self.get_row_width())

    @abstractmethod
    def build_models(self, hidden: int) -> dict[str, nn.Module]:
        """Return the models that operate on the encoder's features, by name."""

    @abstractmethod
    def get_row_width(self) -> int:
        """Return the width of a memory row."""

    @abstractmethod
    def compute_min_distances(
        self, ring_buffers: np.ndarray, env_ids: np.ndarray, sizes: np.ndarray, pairs: np.ndarray
    ) -> np.ndarray:
        """Return the smallest distance from each transition's memory to its next state, shape (n,).

        Args:
            ring_buffers: The episodic memories, shape (envs, capacity, width).
            env_ids: Each transition's env, shape (n,).
            sizes: The number of valid rows in each transition's memory, shape (n,).
            pairs: The rows of (obs, next_obs), shape (n, 2, width). That of obs replaces an empty memory.
        """

    @abstractmethod
    def get_rollout_columns(self, scored: ScoredBatch) -> Arrays:
        """Return the arrays that training needs besides the inputs, each with one row per transition."""

    @abstractmethod
    def iterate_minibatches(
        self, rollout: RolloutArrays, row_batches: Iterable[np.ndarray]
    ) -> Iterator[tuple[Tensor, ...]]:
        """Yield the arguments of `compute_loss` for each array of row indices in `row_batches`."""

    def standardize_rows(self, input_arrays: Arrays, rows: np.ndarray) -> list[Tensor]:
        """Return `rows` of `input_arrays` as standardized tensors."""
        return self.standardize([array[rows] for array in input_arrays])

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        forward_pass, sizes = self.run_networks(batch), self.memory.get_sizes(batch)
        scores = self.compute_min_distances(self.memory.ring_buffers, batch.env_ids, sizes, forward_pass.output)
        return ScoredBatch(batch, scores, forward_pass, sizes == 0)

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        super().update_episodic_memory(scored)
        env_ids, pairs, is_start = scored.batch.env_ids, scored.encoding.output, scored.intermediates
        if is_start.any():
            self.memory.add(env_ids[is_start], True, pairs[is_start, 0])
        self.memory.add(env_ids, False, pairs[:, 1])

    def update_learned_state(self, scored: ScoredBatch) -> None:
        arrays = *self.inputs.read((scored.batch.obs,)), *scored.encoding.input_arrays
        self.rollout.append([array.copy() for array in (*arrays, *self.get_rollout_columns(scored))])
        self.rollout_size += len(scored.batch)
        self.transitions += len(scored.batch)
        if len(self.rollout) >= self.rollout_steps or self.rollout_size >= MAX_ROLLOUT_SIZE:
            self._train_on_rollout()

    def _train_on_rollout(self) -> None:
        arrays, count = [np.concatenate(column) for column in zip(*self.rollout, strict=True)], len(self.standardizers)
        rollout = RolloutArrays(arrays[:count], arrays[count : 2 * count], arrays[2 * count :])
        rows = np.concatenate([self.rng.permutation(self.rollout_size) for _ in range(self.n_epochs)])
        self.rollout, self.rollout_size, self._previous_step = [], 0, None
        for standardizer, array in zip(self.standardizers, rollout.next_inputs, strict=True):
            standardizer.observe(array)
            standardizer.refit(REFIT_VALUES)
        # The last minibatch wraps around, so that one compiled graph serves all of them.
        row_batches = np.resize(rows, (-(-len(rows) // self.batch_size), self.batch_size))
        for minibatch in self.iterate_minibatches(rollout, row_batches):
            self.queue.append(minibatch)
            self._train(1)
