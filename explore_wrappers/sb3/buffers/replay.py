"""A replay buffer for every off-policy agent, with n-step returns, Dict observations and frame deduplication."""

# ruff: noqa: NPY002  (SB3 seeds and samples through NumPy's global generator)

from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.preprocessing import get_obs_shape
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from explore_wrappers.sb3.buffers.device_frames import DeviceFrames
from explore_wrappers.sb3.buffers.observation_storage import FrameStack, FrameStore, PlainStore, infer_stack_depth
from explore_wrappers.transitions import Batch, map_arrays
from explore_wrappers.utils.validation import check_number


class CompactReplayBuffer(ReplayBuffer):
    """A drop-in for SB3's replay buffers, for this package's agents and for stock DQN, SAC and TD3.

    Args:
        buffer_size: The capacity, in transitions over all envs.
        observation_space: One env's observation space.
        action_space: One env's action space.
        device: The device of the samples.
        n_envs: The number of envs.
        optimize_memory_usage: Ignored. `frame_stack` saves more memory, and is lossless.
        handle_timeout_termination: Bootstrap from truncated episodes.
        n_steps: The length of the returns, which stop at an episode's end.
        gamma: The agent's discount factor; required if `n_steps` > 1.
        frame_stack: The number of frames in an image observation, each of which is stored once. "auto" infers it
            from the channel count; None stores whole observations.
    """

    reads_observations = False  # whether `_compute_rewards` needs them on the host

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        *,
        n_steps: int = 1,
        gamma: float | None = None,
        frame_stack: FrameStack = "auto",
    ) -> None:
        check_number("n_steps", n_steps, 1, integer=True)
        if frame_stack not in ("auto", None):
            check_number("frame_stack", frame_stack, 1, integer=True)
        if n_steps > 1 and gamma is None:
            raise ValueError(f"n_steps={n_steps} requires the discount factor: add gamma to replay_buffer_kwargs.")
        size = max(buffer_size // n_envs, 1)
        # Skip ReplayBuffer's constructor, which would allocate whole observations.
        BaseBuffer.__init__(self, size, observation_space, action_space, device, n_envs)
        self.optimize_memory_usage = False
        self.handle_timeout_termination = handle_timeout_termination
        self.n_steps, self.gamma, self.mask_probability = n_steps, gamma or 0.0, 1.0

        def make_store(space: spaces.Space) -> PlainStore | FrameStore:
            shape: Any = get_obs_shape(space)
            depth = infer_stack_depth(space, frame_stack)
            layout = (size, n_envs, shape, space.dtype)
            return PlainStore(*layout) if depth == 1 else FrameStore(*layout, depth)

        is_dict = isinstance(observation_space, spaces.Dict)
        self.stores = map_arrays(make_store, dict(observation_space) if is_dict else observation_space)  # type: ignore[call-overload]
        self.actions = np.zeros((size, n_envs, self.action_dim), self._maybe_cast_dtype(action_space.dtype))
        self.rewards, self.dones, self.timeouts = np.zeros((3, size, n_envs), np.float32)
        self.masks = np.zeros((size, n_envs, 0), bool)
        self.n_added = 0

    @property
    def observations(self) -> Batch:  # type: ignore[override]
        """The ring buffer of observations, as in SB3. It is not available for frame stacks."""
        return map_arrays(lambda store: store.obs, self.stores)

    @property
    def next_observations(self) -> Batch:  # type: ignore[override]
        return map_arrays(lambda store: store.next_obs, self.stores)

    @property
    def nbytes(self) -> int:
        """The memory use of the full buffer, in bytes."""
        stores = self.stores.values() if isinstance(self.stores, dict) else [self.stores]
        return sum(part.nbytes for part in (*stores, *self._get_columns().values()))

    def add(
        self,
        obs: Batch,
        next_obs: Batch,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        def store_pair(store: PlainStore | FrameStore, store_obs: np.ndarray, store_next_obs: np.ndarray) -> None:
            if store_obs.ndim == 1:  # Discrete observations are stored as columns
                store_obs, store_next_obs = store_obs[:, None], store_next_obs[:, None]
            store.add(self.n_added, store_obs, store_next_obs)

        if self.n_steps > 1 and self.n_added:
            self._mark_truncated(self._detect_resets(obs))
        map_arrays(store_pair, self.stores, obs, next_obs)
        self.actions[self.pos] = action.reshape(self.n_envs, self.action_dim)
        self.rewards[self.pos] = reward
        self.dones[self.pos] = done
        timed_out = [info.get("TimeLimit.truncated", False) for info in infos]
        self.timeouts[self.pos] = timed_out if self.handle_timeout_termination else 0
        if self.masks.size:
            self.masks[self.pos] = np.random.random(self.masks.shape[1:]) < self.mask_probability
        self._move_to(self.n_added + 1)

    def enable_masks(self, n_masks: int, probability: float) -> None:
        """Store `n_masks` Bernoulli(`probability`) flags with each transition, including those already stored."""
        self.mask_probability = probability
        if n_masks != self.masks.shape[-1]:
            self.masks = np.zeros((self.buffer_size, self.n_envs, n_masks), bool)
            filled = self.masks[: self.size()]
            filled[:] = np.random.random(filled.shape) < probability

    def _detect_resets(self, obs: Batch) -> np.ndarray:
        """Return a mask of the envs that were reset mid-episode, as `learn` does without notifying the buffer."""
        expected = self._get_next_observations(np.full(self.n_envs, self.n_added - 1), np.arange(self.n_envs))
        pairs = [(obs[key], expected[key]) for key in obs] if isinstance(obs, dict) else [(obs, expected)]
        differs = [
            actual.reshape(self.n_envs, -1).astype(stored.dtype) != stored.reshape(self.n_envs, -1)
            for actual, stored in pairs
        ]
        return np.hstack(differs).sum(axis=1) > 0

    def _mark_truncated(self, envs: np.ndarray | bool = True) -> None:
        """Mark the latest steps of `envs` as truncated, so that no return extends into another episode."""
        running = envs & (self.dones[self.pos - 1] == 0)
        self.dones[self.pos - 1, running] = self.timeouts[self.pos - 1, running] = 1

    def reset(self) -> None:
        self.load_state_dict({**self.state_dict(), "n_added": 0})

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        return self.sample_with_masks(batch_size, env)[0]

    def sample_with_masks(
        self, batch_size: int, env: VecNormalize | None = None
    ) -> tuple[ReplayBufferSamples, torch.Tensor]:
        """Sample transitions uniformly.

        Args:
            batch_size: The number of transitions.
            env: Normalizes the observations and rewards, if given.

        Returns:
            The batch, and its masks, (batch_size, n_masks).

        Raises:
            ValueError: If the buffer is empty.
        """
        if not self.n_added:
            raise ValueError("The replay buffer is empty. Collect some steps before training.")
        rows = np.random.randint(0, self.size(), size=batch_size)
        envs = np.random.randint(0, self.n_envs, size=batch_size)
        return self.gather(rows, envs, env), self.to_torch(self.masks[rows, envs], copy=False)

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> ReplayBufferSamples:
        return self.gather(batch_inds, np.random.randint(0, self.n_envs, size=len(batch_inds)), env)

    def gather(self, rows: np.ndarray, envs: np.ndarray, env: VecNormalize | None = None) -> Any:
        """Return the n-step transitions that start at `rows` of `envs`, both (n,), normalized by `env` if given."""
        newest = self.n_added - 1
        steps = last_steps = newest - (newest - rows) % self.buffer_size
        on_device = env is None and not self.reads_observations
        obs = self._get_observations(steps, envs, on_device)
        if self.n_steps == 1:
            next_obs, discounts = self._get_next_observations(steps, envs, on_device), None
            returns = self._compute_rewards(steps, envs, env, (obs, next_obs))
        else:
            returns, lengths = self._compute_n_step_returns(steps, envs, env)
            last_steps = steps + lengths - 1
            next_obs = self._get_next_observations(last_steps, envs, on_device)
            discounts = self._to_column(self.gamma**lengths)
        last_rows = last_steps % self.buffer_size
        samples = DictReplayBufferSamples if isinstance(obs, dict) else ReplayBufferSamples
        return samples(
            observations=self._to_tensors(self._normalize_obs(obs, env)),
            actions=self._to_tensors(self.actions[rows, envs]),
            next_observations=self._to_tensors(self._normalize_obs(next_obs, env)),
            dones=self._to_column(self.dones[last_rows, envs] * (1 - self.timeouts[last_rows, envs])),
            rewards=self._to_column(returns),
            discounts=discounts,
        )

    def _compute_n_step_returns(
        self, steps: np.ndarray, envs: np.ndarray, env: VecNormalize | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the discounted reward sums, and the number of steps in each."""
        offsets = np.arange(self.n_steps)
        window = steps[:, None] + offsets
        window_envs = np.broadcast_to(envs[:, None], window.shape)
        stops = (self.dones[window % self.buffer_size, window_envs] > 0) | (window == self.n_added - 1)
        stops[:, -1] = True
        lengths = stops.argmax(axis=1) + 1
        is_included = offsets < lengths[:, None]
        rewards = np.zeros(window.shape, np.float32)
        rewards[is_included] = self._compute_rewards(window[is_included], window_envs[is_included], env)
        return rewards @ self.gamma**offsets, lengths

    def _compute_rewards(
        self,
        steps: np.ndarray,
        envs: np.ndarray,
        normalizer: VecNormalize | None,
        observations: tuple[Batch, Batch] | None = None,
    ) -> np.ndarray:
        """Return one-step rewards. `observations` are those of the same steps, if the caller has them."""
        return self._normalize_reward(self.rewards[steps % self.buffer_size, envs], normalizer)

    def _get_observations(self, steps: np.ndarray, envs: np.ndarray, on_device: bool = False) -> Batch:
        return map_arrays(
            lambda store: store.get_observations(steps, envs, self._upload(store, on_device)), self.stores
        )

    def _get_next_observations(self, steps: np.ndarray, envs: np.ndarray, on_device: bool = False) -> Batch:
        return map_arrays(
            lambda store: store.get_next_observations(steps, envs, self._upload(store, on_device)), self.stores
        )

    def _upload(self, store: PlainStore | FrameStore, on_device: bool) -> torch.Tensor | None:
        return self._device_frames.synchronize(store, self.n_added, self.device) if on_device else None

    @cached_property
    def _device_frames(self) -> DeviceFrames:
        return DeviceFrames()

    def _to_tensors(self, batch: Batch) -> Any:
        return map_arrays(lambda array: torch.as_tensor(array, device=self.device), batch)

    def _to_column(self, values: np.ndarray) -> torch.Tensor:
        return self._to_tensors(values.astype(np.float32, copy=False)[:, None])

    def _get_columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("actions", "rewards", "dones", "timeouts", "masks")}

    def _move_to(self, n_added: int) -> None:
        self.n_added, self.pos, self.full = n_added, n_added % self.buffer_size, n_added >= self.buffer_size

    def _describe_layout(self) -> str:
        """Checkpoints store this text, and it is compared verbatim on resume."""
        depths = map_arrays(lambda store: store.depth, self.stores)
        return (
            f"{self.buffer_size} rows of {self.n_envs} envs, observations {self.obs_shape}, "
            f"frame_stack {depths}, {self.action_dim} action columns, {self.masks.shape[-1]} masks"
        )

    def state_dict(self) -> dict[str, Any]:
        """Return the filled part of the buffer, as array views and plain values."""
        return {
            "layout": self._describe_layout(),
            "n_added": self.n_added,
            "columns": {name: column[: self.n_added] for name, column in self._get_columns().items()},
            "stores": map_arrays(lambda store: store.state_dict(self.n_added), self.stores),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state`, and mark unfinished episodes as truncated.

        Raises:
            ValueError: If `state` is from a buffer with a different layout.
        """
        if state["layout"] != self._describe_layout():
            raise ValueError(
                f"The saved replay has {state['layout']}; this buffer has {self._describe_layout()}. "
                "Resume with the settings that it was saved with."
            )
        for name, column in self._get_columns().items():
            column[: len(state["columns"][name])] = state["columns"][name]
        map_arrays(lambda store, saved: store.load_state_dict(saved), self.stores, state["stores"])
        self._device_frames = DeviceFrames()
        self._move_to(state["n_added"])
        if self.n_added:
            self._mark_truncated()
