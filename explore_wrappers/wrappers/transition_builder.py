"""Builds transitions from the observations that an env returns, across autoresets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from explore_wrappers.features.batching import Batcher
from explore_wrappers.transitions import Batch, Transitions, map_arrays


class TransitionBuilder:
    """Pairs each observation with the previous one of its env.

    It retains the batches that it receives, so pass copies made by the `observations` and `actions` batchers.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, n_envs: int) -> None:
        self.observations = Batcher(observation_space)
        self.actions = Batcher(action_space)
        self._env_ids = np.arange(n_envs)
        self._empty_mask = np.zeros(n_envs, bool)
        self._episode_starts = ~self._empty_mask
        self._obs: Batch = None

    def reset(self, obs: Batch, reset_mask: np.ndarray | None = None) -> None:
        """Start a new episode in the envs of `reset_mask`, or in all."""
        self._obs = obs
        self._episode_starts = ~self._empty_mask if reset_mask is None else self._episode_starts | reset_mask

    def step(
        self,
        actions: Batch,
        obs: Batch,
        reset_mask: np.ndarray | None = None,
        final_obs: Mapping[int, Any] | None = None,
    ) -> Transitions:
        """Return the transitions of one step.

        Args:
            actions: The actions of this step.
            obs: The observations that the step returned.
            reset_mask: The envs whose `obs` starts a new episode, shape (n_envs,).
            final_obs: The last observation of each episode that `obs` replaced, by env index.
        """
        if self._obs is None:
            raise ResetNeeded("Call reset() on the env with the bonus before step().")
        next_obs = map_arrays(np.copy, obs) if final_obs else obs
        for env_index, sample in (final_obs or {}).items():
            map_arrays(lambda array, value, index=env_index: array.__setitem__(index, value), next_obs, sample)
        batch = Transitions(self._obs, actions, next_obs, self._episode_starts, self._env_ids)
        self._obs = obs
        self._episode_starts = self._empty_mask if reset_mask is None else reset_mask.astype(bool)
        return batch
