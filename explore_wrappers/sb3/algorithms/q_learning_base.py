"""The action selection and training loop that DQN, QR-DQN, DLTV and bootstrapped DQN share."""

# ruff: noqa: NPY002  (SB3 seeds and samples through NumPy's global generator)

from abc import abstractmethod
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import PyTorchObs, ReplayBufferSamples
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from explore_wrappers.features.spaces import get_action_offset
from explore_wrappers.nn.compilation.graph import map_leaves
from explore_wrappers.nn.compilation.method import compilable
from explore_wrappers.nn.optimization import apply_gradient_step
from explore_wrappers.sb3.algorithms.compiled import MIN_ACTION_CALLS, MIN_UPDATES, CompiledAlgorithm
from explore_wrappers.sb3.algorithms.divergence import check_loss
from explore_wrappers.sb3.algorithms.state import StatefulAlgorithm
from explore_wrappers.sb3.buffers.n_step import NStepAlgorithm
from explore_wrappers.sb3.buffers.replay import CompactReplayBuffer
from explore_wrappers.sb3.losses.quantile import gather_action_quantiles
from explore_wrappers.transitions import Batch

LOSS_LOG_INTERVAL = 100  # updates; training needs only the gradient, which is cheaper than the loss
MAX_GROUP_ELEMENTS = 2**16  # observation elements per replay sample; more would exceed the CPU cache
MAX_CUDA_GROUP_ELEMENTS = 2**24  # each sample's upload waits for the updates before it
STOCK_BUFFERS = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer)


class QLearningAlgorithm(StatefulAlgorithm, CompiledAlgorithm, NStepAlgorithm):
    """Q-learning with per-env epsilon-greedy. List it before the stock algorithm in a class's bases."""

    counter_attributes = (*StatefulAlgorithm.counter_attributes, "exploration_rate")
    progress_attributes: ClassVar[tuple[str, ...]] = (*StatefulAlgorithm.progress_attributes, "_n_calls")
    unguarded_attributes = (*CompiledAlgorithm.unguarded_attributes, "exploration_rate")
    exploration_rate: float
    max_grad_norm: Any
    double_q = False
    warmup_action_repeat = 1

    @abstractmethod
    def _predict_quantiles(self, obs: PyTorchObs, target: bool = False) -> Tensor:
        """Return each head's return quantiles for each action: (heads, batch, actions, quantiles)."""

    @abstractmethod
    def _compute_losses(self, estimates: Tensor, targets: Tensor) -> Tensor:
        """Return the losses, (heads, batch), for two tensors of shape (heads, batch, quantiles)."""

    @abstractmethod
    def _compute_gradients(self, estimates: Tensor, targets: Tensor) -> Tensor:
        """Return the gradient of `_compute_losses` with respect to `estimates`."""

    # Action selection

    def predict(
        self,
        observation: Batch,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Select actions for one observation or a batch.

        Args:
            observation: An observation, or a batch of them.
            state: The state that the previous call returned, or None.
            episode_start: Whether each observation is the first of its episode, (n,).
            deterministic: Act greedily. Otherwise, explore as in training.

        Returns:
            The actions, and the state for the next call.

        Raises:
            ValueError: If `observation` is the `(obs, info)` pair that `reset` returns.
        """
        if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
            raise ValueError("predict() got the (obs, info) pair that reset() returns. Pass the obs alone.")
        obs, is_batch = self.policy.obs_to_tensor(observation)
        self.policy.set_training_mode(False)
        with torch.no_grad():
            if deterministic:
                actions = self._select_greedy_actions(obs).cpu().numpy()
            else:
                state = self._update_episode_state(obs, state, episode_start)
                actions = self._select_exploratory_actions(obs, self._to_tensors(state)).cpu().numpy()
                actions = self._randomize_actions(actions, self._sample_exploring_envs(len(actions)))
        actions = actions + get_action_offset(self.action_space)
        return actions if is_batch else actions.squeeze(axis=0), state

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the env actions and their indices for replay, without the input checks of `predict`."""
        if self.num_timesteps < learning_starts:
            indices = self._sample_warmup_actions(n_envs)
        else:
            indices, exploring_envs = np.zeros(n_envs, np.int64), self._sample_exploring_envs(n_envs)
            if len(exploring_envs) < n_envs:
                with torch.inference_mode():
                    obs = obs_as_tensor(self._last_obs, self.device)  # type: ignore[arg-type]
                    indices = self._act(obs, self._to_tensors(self._get_training_episode_state())).cpu().numpy()
            indices = self._randomize_actions(indices, exploring_envs)
        return indices + get_action_offset(self.action_space), indices

    def _sample_warmup_actions(self, n_envs: int) -> np.ndarray:
        """Return random action indices, which are resampled every `warmup_action_repeat` steps of each env."""
        if self.num_timesteps // n_envs % self.warmup_action_repeat == 0:
            return np.random.randint(self.action_space.n, size=n_envs)  # type: ignore[attr-defined]
        assert self.replay_buffer is not None
        return self.replay_buffer.actions[self.replay_buffer.pos - 1, :, 0].astype(np.int64)

    @compilable(MIN_ACTION_CALLS)
    def _act(self, obs: PyTorchObs, state: tuple[Tensor, ...] | None) -> Tensor:
        return self._select_exploratory_actions(obs, state)

    def _to_tensors(self, state: tuple[np.ndarray, ...] | None) -> tuple[Tensor, ...] | None:
        return None if state is None else tuple(torch.as_tensor(array, device=self.device) for array in state)

    def _sample_exploring_envs(self, n_envs: int) -> list[int]:
        """Return the indices of the envs that take a random action in this step."""
        samples = np.random.random(n_envs).tolist() if self.exploration_rate > 0 else []
        return [env for env, sample in enumerate(samples) if sample < self.exploration_rate]

    def _randomize_actions(self, actions: np.ndarray, envs: list[int]) -> np.ndarray:
        for env in envs:
            actions[env] = np.random.randint(self.action_space.n)  # type: ignore[attr-defined]
        return actions

    def _select_greedy_actions(self, obs: PyTorchObs) -> Tensor:
        return self.policy._predict(obs)

    def _select_exploratory_actions(self, obs: PyTorchObs, state: Any) -> Tensor:
        return self._select_greedy_actions(obs)

    def _update_episode_state(self, obs: PyTorchObs, state: Any, episode_start: np.ndarray | None) -> Any:
        """Return the exploration state, constant within an episode, for a caller of `predict`."""
        return state

    def _get_training_episode_state(self) -> Any:
        """Return the exploration state of the training envs."""
        return None

    # Training

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        for batch, masks in self._iterate_minibatches(gradient_steps, batch_size):
            estimates, targets = self._update(batch, masks)
            if self._n_updates % LOSS_LOG_INTERVAL == 0 or not hasattr(self, "_loss"):
                losses = self._compute_losses(estimates, targets)
                self._loss = (losses if masks is None else losses * masks.T).mean().item()
                check_loss(self, self._loss)
            self._n_updates += 1
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", self._loss)

    @compilable(MIN_UPDATES)
    def _update(self, batch: ReplayBufferSamples, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        """Take one gradient step, and return the estimates and the targets, both (heads, batch, quantiles)."""
        targets = self._compute_targets(batch)
        estimates = gather_action_quantiles(self._predict_quantiles(batch.observations), batch.actions.long().T)
        gradients = self._compute_gradients(estimates.detach(), targets) / len(batch.actions)
        if masks is not None:
            gradients = gradients * masks.T.unsqueeze(-1)
        apply_gradient_step(self.policy.optimizer, estimates, gradients, self.max_grad_norm)
        return estimates.detach(), targets

    def _iterate_minibatches(self, update_count: int, batch_size: int) -> Iterator[tuple[Any, Any]]:
        """Yield each update's batch and masks. Small batches are slices of one replay sample."""
        group_size = 1
        is_uniform = isinstance(self.replay_buffer, CompactReplayBuffer) or type(self.replay_buffer) in STOCK_BUFFERS
        if is_uniform and update_count > 1:
            element_count = batch_size * max(spaces.flatdim(self.observation_space), 64)
            max_elements = MAX_CUDA_GROUP_ELEMENTS if self.device.type == "cuda" else MAX_GROUP_ELEMENTS
            group_size = max(max_elements // element_count, 1)
        for first_update in range(0, update_count, group_size):
            sample_count = batch_size * min(group_size, update_count - first_update)
            sample = self._sample_replay(sample_count)
            if sample_count == batch_size:
                yield sample
            else:
                for start in range(0, sample_count, batch_size):
                    yield map_leaves(itemgetter(slice(start, start + batch_size)), sample, Tensor)

    def _sample_replay(self, batch_size: int) -> tuple[ReplayBufferSamples, Tensor | None]:
        """Return a batch and its bootstrap masks, (batch, heads), or None if every head uses every sample."""
        assert self.replay_buffer is not None
        return self.replay_buffer.sample(batch_size, env=self._vec_normalize_env), None

    @torch.no_grad()
    def _compute_targets(self, batch: ReplayBufferSamples) -> Tensor:
        """Return r + gamma Z(s', a*) for each head, with a* from `_select_target_actions`: (heads, batch, N)."""
        next_quantiles = self._predict_quantiles(batch.next_observations, target=True)
        selection_quantiles = self._predict_quantiles(batch.next_observations) if self.double_q else next_quantiles
        best_quantiles = gather_action_quantiles(next_quantiles, self._select_target_actions(selection_quantiles))
        discounts = self.gamma if batch.discounts is None else batch.discounts
        return torch.addcmul(batch.rewards, (1 - batch.dones) * discounts, best_quantiles)

    def _select_target_actions(self, quantiles: Tensor) -> Tensor:
        """Return the actions, (heads, batch), with the highest mean of `quantiles` (heads, batch, actions, N)."""
        return quantiles.sum(dim=-1).argmax(dim=-1)
