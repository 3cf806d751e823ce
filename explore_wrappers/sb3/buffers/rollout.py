"""A rollout with true next observations and LSTM states. Observations keep their dtype, on the policy's device."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from explore_wrappers.transitions import Batch, map_arrays


class Step(NamedTuple):
    """One step of all envs. `lstm_state` is the state before the step."""

    obs: Batch
    lstm_state: Tensor | None
    starts: np.ndarray
    actions: Tensor
    env_actions: np.ndarray
    log_prob: Tensor
    values: Tensor
    rewards: np.ndarray
    dones: np.ndarray
    truncated: np.ndarray
    finals: list[tuple[Batch, Tensor | None]]  # each finished episode's last observation and LSTM state


class Sequences(NamedTuple):
    """A minibatch of equal-length sequences. `rows` indexes the flattened rollout, in time-major order."""

    rows: Tensor
    lstm_state: Tensor | None
    starts: Any
    actions: Tensor
    old_values: Tensor
    old_log_prob: Tensor
    advantages: Tensor
    returns: Tensor
    observations: Batch = None
    extras: tuple[Any, ...] = ()


class Rollout:
    """On-policy data. Its arrays are (steps, envs), with a last axis of value heads if there are several.

    Args:
        steps: The collected steps.
        bootstrap_frames: The observations after the last step, followed by each finished episode's last one.

    Attributes:
        frames: The observations of all steps, flattened, followed by `bootstrap_frames`.
        next_rows: The index in `frames` of each step's true next observation.
    """

    advantages: np.ndarray
    returns: np.ndarray

    def __init__(self, steps: Sequence[Step], bootstrap_frames: Batch) -> None:
        columns = Step(*zip(*steps, strict=True))
        self.frames = map_arrays(lambda *parts: torch.cat(parts), *columns.obs, bootstrap_frames)
        self._lstm_states: Any = columns.lstm_state
        self.actions, self._log_prob = (torch.cat(list(column)) for column in (columns.actions, columns.log_prob))
        self.old_values = torch.cat(list(columns.values))
        self.episode_starts, self.env_actions, self.rewards, self.dones, self.truncated = map(
            np.array, (columns.starts, columns.env_actions, columns.rewards, columns.dones, columns.truncated)
        )
        self.values = self.old_values.cpu().numpy().reshape(self.rewards.shape)
        size, n_envs = self.dones.size, self.dones.shape[1]
        next_rows = np.arange(size) + n_envs
        next_rows[self.dones.ravel()] = size + n_envs + np.arange(self.dones.sum())
        self.next_rows = torch.as_tensor(next_rows, device=self.old_values.device)

    def set_values(self, values: np.ndarray) -> None:
        """Replace the value estimates, (steps, envs, ...)."""
        self.values, self.old_values = values, self.to_tensor(values)

    def to_tensor(self, array: np.ndarray) -> Tensor:
        """Convert `array` (steps, envs, ...) to a tensor (steps * envs, ...) on the device."""
        return torch.as_tensor(array, device=self.old_values.device).flatten(0, 1)

    def get_observations(self, rows: Tensor | slice) -> Batch:
        """Return the observations at `rows` of `frames`."""
        return map_arrays(lambda x: x[rows] if isinstance(rows, slice) else x.index_select(0, rows), self.frames)

    def iterate_minibatches(self, batch_size: int, length: int) -> Iterator[Sequences]:
        """Yield every sequence of `length` steps once, shuffled, in minibatches of at most `batch_size` steps."""
        n_steps, n_envs = self.dones.shape
        rows = np.arange(n_steps * n_envs).reshape(-1, length, n_envs).swapaxes(0, 1).reshape(length, -1)
        lstm_states = self._get_initial_lstm_states(length)
        columns = self.actions, self.old_values, self._log_prob, *map(self.to_tensor, (self.advantages, self.returns))
        order = np.random.permutation(rows.shape[1])  # noqa: NPY002  (SB3 seeds NumPy's global generator)
        rows = rows[:, order]
        device_rows, device_order = (torch.as_tensor(array, device=self.old_values.device) for array in (rows, order))
        for start in range(0, len(order), sequence_count := max(batch_size // length, 1)):
            batch_slice = slice(start, start + sequence_count)
            flat_rows = device_rows[:, batch_slice].flatten()
            lstm_state = None if lstm_states is None else lstm_states[:, device_order[batch_slice]]
            starts = self.episode_starts.ravel()[rows[:, batch_slice]]
            fields: Any = (column.index_select(0, flat_rows) for column in columns)
            yield Sequences(flat_rows, lstm_state, starts, *fields)

    def _get_initial_lstm_states(self, length: int) -> Tensor | None:
        return None if self._lstm_states[0] is None else torch.cat(self._lstm_states[::length], dim=1)
