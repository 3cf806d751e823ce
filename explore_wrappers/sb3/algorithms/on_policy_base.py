"""The base class of IntrinsicPPO and VPC."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from torch import Tensor

from explore_wrappers.nn.compilation.method import compilable
from explore_wrappers.sb3.algorithms.compiled import MIN_ACTION_CALLS
from explore_wrappers.sb3.algorithms.ppo import PPO, Evaluation, PolicyStep
from explore_wrappers.sb3.buffers.rollout import Rollout, Sequences, Step
from explore_wrappers.sb3.losses.policy_gradient import compute_gae
from explore_wrappers.sb3.policies.actor_critic import LSTMState, SequencePolicy
from explore_wrappers.transitions import Batch, map_arrays
from explore_wrappers.utils.validation import check_number

DEFAULT_SEQUENCE_LIMIT = 32


class ActorCritic(PPO):
    """PPO on rollouts that store true next observations, with an optional LSTM.

    Args:
        policy: A policy alias, or a subclass of `SequencePolicy`.
        env: The env, or its id.
        *args: Positional arguments of PPO.
        sequence_length: Minibatches consist of sequences of this many steps of one env, through which the LSTM's
            gradient flows. It must divide `n_steps`. With an LSTM, the default is the largest divisor up to 32.
        **kwargs: PPO's other arguments, except `rollout_buffer_class`.
    """

    policy: SequencePolicy
    rollout_buffer: Any  # a `Rollout`, once one has been collected
    action_offset = 0  # the policy adds it
    feed_forward_sequence_limit: ClassVar[int] = 1

    def __init__(
        self,
        policy: str | type[SequencePolicy],
        env: GymEnv | str,
        *args: Any,
        sequence_length: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.sequence_length = sequence_length
        if kwargs.get("rollout_buffer_class"):
            raise ValueError(f"{type(self).__name__} uses its own rollout buffer. Remove rollout_buffer_class.")
        super().__init__(policy, env, *args, **kwargs)

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, base_class := self.policy_aliases["MlpPolicy"]):
            raise ValueError(
                f"{type(self).__name__} cannot use policy={self.policy_class.__name__}. "
                f"Subclass explore_wrappers.sb3.{base_class.__name__}, or one of its Cnn, MultiInput and Lstm forms."
            )
        if self.sequence_length is not None:
            check_number("sequence_length", self.sequence_length, 1, self.batch_size, integer=True)
            if self.n_steps % self.sequence_length:
                raise ValueError(f"sequence_length={self.sequence_length} must divide n_steps={self.n_steps}.")
        super()._setup_model()
        self._lstm_state: LSTMState = None

    def _excluded_save_params(self) -> list[str]:
        return [
            *super()._excluded_save_params(),
            "_lstm_state",
            "_previous_lstm_state",
            "_steps",
            "rollout_buffer_class",
        ]

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        name = tb_log_name or type(self).__name__
        return super().learn(total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar)

    # Rollout collection

    def _start_rollout(self, rollout_buffer: Any) -> None:
        if self.policy.lstm is not None and self._lstm_state is None:
            self._lstm_state = torch.zeros(2, self.n_envs, self.policy.lstm.hidden_size, device=self.device)
        self._steps: list[Step] = []

    @torch.no_grad()
    def _sample_step(self) -> tuple[Batch, Tensor, Tensor, Tensor]:
        obs, self._previous_lstm_state = self._copy_to_device(self._last_obs), self._lstm_state
        starts = None if self._lstm_state is None else np.array(self._last_episode_starts, bool)[None]
        actions, values, log_probs, self._lstm_state = self._act(obs, self._lstm_state, starts)
        return obs, actions, values, log_probs

    @compilable(MIN_ACTION_CALLS)
    def _act(self, obs: Batch, lstm_state: LSTMState, starts: np.ndarray | None) -> tuple[Any, ...]:  # type: ignore[override]
        latent, lstm_state = self.policy.apply_lstm(self.policy.encode(obs), lstm_state, starts)
        distribution = self.policy.get_action_distribution(latent)
        actions = distribution.get_actions()
        return actions, self.policy.compute_values(latent), distribution.log_prob(actions), lstm_state

    def _add_action_offset(self, actions: np.ndarray) -> np.ndarray:
        return self.policy.add_action_offset(actions)

    def _store_step(
        self, rollout_buffer: Any, step: PolicyStep, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]
    ) -> None:
        truncated, finals = np.zeros(self.n_envs, bool), []
        for index in dones.nonzero()[0]:
            truncated[index] = infos[index].get("TimeLimit.truncated", False)
            lstm_state = None if self._lstm_state is None else self._lstm_state[:, index, None]
            finals.append((map_arrays(np.array, infos[index]["terminal_observation"]), lstm_state))
        self._steps.append(
            Step(
                step.obs,
                self._previous_lstm_state,
                np.array(self._last_episode_starts, bool),
                step.sampled,
                step.env_actions,
                step.log_probs,
                step.values,
                self._read_rewards(rewards, infos),
                dones,
                truncated,
                finals,
            )
        )

    def _copy_to_device(self, obs: Batch) -> Batch:
        """Always copy, since VecFrameStack overwrites the array that it returned."""
        return map_arrays(lambda array: torch.tensor(array, device=self.device), obs)

    @torch.no_grad()
    def _finish_rollout(self, rollout_buffer: Any) -> Tensor:
        def concatenate_obs(last: np.ndarray, *finals: np.ndarray) -> np.ndarray:
            return np.concatenate([last, *(final[None] for final in finals)], dtype=last.dtype)

        steps, self._steps = self._steps, []
        final_obs = [obs for step in steps for obs, _ in step.finals]
        final_lstm_states: list[Any] = [state for step in steps for _, state in step.finals]
        # One forward pass evaluates the observations after the last step and the terminal observations.
        bootstrap_obs = self._copy_to_device(map_arrays(concatenate_obs, self._last_obs, *final_obs))
        lstm_state = None if self._lstm_state is None else torch.cat([self._lstm_state, *final_lstm_states], dim=1)
        starts = np.pad(steps[-1].dones, (0, len(final_obs)))
        latent, _ = self.policy.apply_lstm(self.policy.encode(bootstrap_obs), lstm_state, starts[None])
        values = self.policy.compute_values(latent)
        last_values, final_values = np.split(values.cpu().numpy(), [self.n_envs])

        rollout = self.rollout_buffer = Rollout(steps, bootstrap_obs)
        self._postprocess_rewards(rollout)
        next_step_values = np.concatenate([rollout.values[1:], last_values[None]])
        next_values = next_step_values.copy()
        next_values[rollout.dones] = final_values
        next_values[rollout.dones & ~rollout.truncated] = 0
        rollout.advantages, rollout.returns = self._compute_advantages(rollout, next_values, next_step_values)
        return values[: self.n_envs]

    def _read_rewards(self, rewards: np.ndarray, infos: list[dict[str, Any]]) -> np.ndarray:
        """Return one step's reward for each value head."""
        return rewards.astype(np.float32)

    def _postprocess_rewards(self, rollout: Rollout) -> None:
        """Modify the rewards of a complete rollout, in place."""

    def _compute_advantages(
        self, rollout: Rollout, next_values: np.ndarray, next_step_values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return advantages and returns. Unlike `next_values`, `next_step_values` crosses episode boundaries."""
        rewards, values = rollout.rewards, rollout.values
        advantages = compute_gae(rewards, values, next_values, rollout.dones, self.gamma, self.gae_lambda)
        return advantages, advantages + values

    # Training

    def train(self) -> None:
        super().train()
        if self.policy.observation_normalizer is not None:  # afterwards, so that the probability ratios start at 1
            self.policy.observation_normalizer.update(self.rollout_buffer.frames)

    def _prepare_minibatches(self) -> Callable[[], Iterator[Sequences]]:
        return self._iterate_minibatches

    def _iterate_minibatches(self) -> Iterator[Sequences]:
        limit = self.feed_forward_sequence_limit if self.policy.lstm is None else DEFAULT_SEQUENCE_LIMIT
        default_length = max(
            length for length in range(1, min(limit, self.batch_size) + 1) if self.n_steps % length == 0
        )
        for batch in self.rollout_buffer.iterate_minibatches(self.batch_size, self.sequence_length or default_length):
            # Only an LSTM reads `starts`, and an array would prevent compilation.
            yield self._add_inputs(batch)._replace(starts=None if self.policy.lstm is None else batch.starts)

    def _add_inputs(self, batch: Sequences) -> Sequences:
        """Return `batch` with the observations and any other tensors that `_evaluate_batch` reads."""
        return batch._replace(observations=self.rollout_buffer.get_observations(batch.rows))

    def _evaluate_batch(self, batch: Sequences) -> Evaluation:
        return self._evaluate_features(batch, self.policy.encode(batch.observations))

    def _evaluate_features(self, batch: Sequences, features: Tensor) -> Evaluation:
        latent, _ = self.policy.apply_lstm(features, batch.lstm_state, batch.starts)
        distribution = self.policy.get_action_distribution(latent)
        return Evaluation(
            self.policy.compute_values(latent), distribution.log_prob(batch.actions), distribution.entropy(), {}
        )
