"""Bootstrapped DQN with randomized priors."""

# ruff: noqa: NPY002  (SB3 seeds and samples through NumPy's global generator)

from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, PyTorchObs, ReplayBufferSamples, Schedule
from torch import Tensor

from explore_wrappers.sb3.algorithms.qrdqn import QRDQN, merge_policy_kwargs
from explore_wrappers.sb3.algorithms.quantile_scoring import QuantileScorer, RiskMeasureName, VarianceName
from explore_wrappers.sb3.buffers.replay import CompactReplayBuffer
from explore_wrappers.sb3.losses.quantile import select_by_majority_vote
from explore_wrappers.sb3.policies.quantile import (
    BootstrappedCnnPolicy,
    BootstrappedMultiInputPolicy,
    BootstrappedPolicy,
)
from explore_wrappers.utils.validation import check_number


class BootstrappedDQN(QRDQN):
    """An ensemble of value functions. Each env follows one head per episode; evaluation uses a majority vote.

    Heads learn a mean by squared error, as in bsuite. With `n_quantiles` > 1 they learn distributions, and with
    `c` > 0 each head acts by DLTV's rule. `predict(deterministic=False)` returns its active heads in `state`.

    Args:
        policy: A policy alias, or a subclass of `BootstrappedPolicy`.
        env: The env, or its id.
        learning_rate: The learning rate, or its schedule.
        n_heads: Shorthand for the same key of `policy_kwargs`, whose default is 10.
        shared_torso: Likewise, with default True.
        normalize_rewards: Likewise, with default True: the networks, `prior_scale` and `kappa` are in units of the
            largest absolute reward so far.
        mask_probability: The probability that a head trains on a transition. Masks are sampled once, on storage.
        ucb: If positive, explore on the heads' mean + `ucb` x their standard deviation, instead of on one head.
        c: The weight of DLTV's bonus; 0 disables it.
        variance: As in `DLTV`.
        decay: As in `DLTV`.
        target_bonus: As in `DLTV`.
        risk_level: As in `DLTV`.
        risk_measure: As in `DLTV`.
        explore_cautiously: As in `DLTV`.
        n_quantiles: Shorthand for the same key of `policy_kwargs`, whose default is 1.
        prior_scale: Likewise, with default 3.
        exploration_initial_eps: The initial epsilon.
        exploration_final_eps: The final epsilon.
        batch_size: The minibatch size.
        target_update_interval: Env steps between target network updates.
        **kwargs: The other arguments of `QRDQN`.

    References:
        Osband et al. (2016), "Deep Exploration via Bootstrapped DQN".
        Osband et al. (2018), "Randomized Prior Functions for Deep Reinforcement Learning".
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": BootstrappedPolicy,
        "CnnPolicy": BootstrappedCnnPolicy,
        "MultiInputPolicy": BootstrappedMultiInputPolicy,
    }
    progress_attributes = (*QRDQN.progress_attributes, "active_heads")
    policy: BootstrappedPolicy

    def __init__(
        self,
        policy: str | type[BootstrappedPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-3,
        *,
        n_heads: int | None = None,
        shared_torso: bool | None = None,
        normalize_rewards: bool | None = None,
        mask_probability: float = 0.5,
        ucb: float = 0.0,
        c: float = 0.0,
        variance: VarianceName = "upper",
        decay: bool = True,
        target_bonus: bool = False,
        risk_level: float | None = None,
        risk_measure: RiskMeasureName = "cvar",
        explore_cautiously: bool = True,
        n_quantiles: int | None = None,
        prior_scale: float | None = None,
        exploration_initial_eps: float = 0.0,
        exploration_final_eps: float = 0.0,
        batch_size: int = 128,
        target_update_interval: int = 100,
        **kwargs: Any,
    ) -> None:
        self.mask_probability, self.ucb = mask_probability, ucb
        self.c, self.variance, self.decay, self.target_bonus = c, variance, decay, target_bonus
        self.risk_level, self.risk_measure, self.explore_cautiously = risk_level, risk_measure, explore_cautiously
        kwargs = merge_policy_kwargs(
            kwargs,
            n_heads=n_heads,
            shared_torso=shared_torso,
            normalize_rewards=normalize_rewards,
            n_quantiles=n_quantiles,
            prior_scale=prior_scale,
        )
        # The policy's own default is False, which applies to a saved agent whose `policy_kwargs` lack the key.
        kwargs["policy_kwargs"].setdefault("normalize_rewards", True)
        super().__init__(
            policy,
            env,
            learning_rate,
            exploration_initial_eps=exploration_initial_eps,
            exploration_final_eps=exploration_final_eps,
            batch_size=batch_size,
            target_update_interval=target_update_interval,
            **kwargs,
        )

    def _get_adam_defaults(self) -> dict[str, Any]:
        return {}

    def _validate_settings(self) -> None:
        super()._validate_settings()
        check_number("mask_probability", self.mask_probability, 0.001, 1)
        check_number("ucb", self.ucb, 0)
        buffer_class = self.replay_buffer_class or CompactReplayBuffer
        if self.mask_probability < 1 and not issubclass(buffer_class, CompactReplayBuffer):
            raise ValueError(
                f"replay_buffer_class={buffer_class.__name__} cannot store bootstrap masks. Use mask_probability=1, "
                "or a subclass of explore_wrappers.sb3.CompactReplayBuffer."
            )

    def _setup_model(self) -> None:
        super()._setup_model()
        QuantileScorer(self).validate_settings()
        if self.mask_probability < 1:
            assert isinstance(self.replay_buffer, CompactReplayBuffer)
            self.replay_buffer.enable_masks(self.policy.n_heads, self.mask_probability)
        if len(getattr(self, "active_heads", ())) != self.n_envs:  # a loaded agent may be mid-episode
            self.active_heads = self._sample_heads(self.n_envs)

    def _sample_heads(self, count: int) -> np.ndarray:
        return np.random.randint(self.policy.n_heads, size=count)

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: Any,
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        is_normalized = self._vec_normalize_env is not None and self._vec_normalize_env.norm_reward
        if self.policy.reward_scale is not None and not is_normalized:
            self.policy.reward_scale.update(reward, dones)
        if dones.any():  # only this method sees every episode end, including those in the warm-up
            self.active_heads = np.where(dones, self._sample_heads(self.n_envs), self.active_heads)

    def _get_training_episode_state(self) -> tuple[np.ndarray]:
        return (self.active_heads,)

    def _update_episode_state(self, obs: PyTorchObs, state: Any, episode_start: np.ndarray | None) -> Any:
        new_heads = self._sample_heads(len(next(iter(obs.values())) if isinstance(obs, dict) else obs))
        if state is None:
            return (new_heads,)
        return state if episode_start is None else (np.where(episode_start, new_heads, state[0]),)

    @property
    def bonus_weight(self) -> float:
        """The bonus weight c_t for the env steps taken so far."""
        return QuantileScorer(self).compute_bonus_weight()

    def action_scores(self, returns: Tensor) -> tuple[Tensor, Tensor]:
        values, bonuses = QuantileScorer(self).compute_exploration_scores(returns)
        if self.ucb > 0:
            bonuses = bonuses + self.ucb * values.std(dim=0, correction=0)
        return values, bonuses

    def _select_greedy_actions(self, obs: PyTorchObs) -> Tensor:
        if self.risk_level is None:
            return super()._select_greedy_actions(obs)
        return select_by_majority_vote(QuantileScorer(self).compute_values(self.policy.returns(obs)))

    def _select_exploratory_actions(self, obs: PyTorchObs, state: Any) -> Tensor:
        values, bonuses = self.action_scores(self.policy.returns(obs))
        scores = values + bonuses
        if self.ucb > 0:
            return scores.mean(dim=0).argmax(dim=-1)
        return scores.argmax(dim=-1).gather(0, state[0][None])[0]

    def _select_target_actions(self, quantiles: Tensor) -> Tensor:
        return QuantileScorer(self).select_target_actions(quantiles)

    def _on_step(self) -> None:
        super()._on_step()
        self.policy.env_steps.add_(self.n_envs)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        super().train(gradient_steps, batch_size)
        if self.c > 0:
            self.logger.record("rollout/bonus_weight", self.bonus_weight)

    def _sample_replay(self, batch_size: int) -> tuple[ReplayBufferSamples, Tensor | None]:
        if self.mask_probability == 1:
            return super()._sample_replay(batch_size)
        assert isinstance(self.replay_buffer, CompactReplayBuffer)
        # A buffer from `load_replay_buffer` may have masks for a different n_heads.
        self.replay_buffer.enable_masks(self.policy.n_heads, self.mask_probability)
        return self.replay_buffer.sample_with_masks(batch_size, self._vec_normalize_env)

    def _predict_quantiles(self, obs: PyTorchObs, target: bool = False) -> Tensor:
        return self.policy.predict_normalized_returns(obs, target)

    def _compute_targets(self, batch: ReplayBufferSamples) -> Tensor:
        if self.policy.reward_scale is not None:
            batch = batch._replace(rewards=batch.rewards / self.policy.reward_scale.value)
        return super()._compute_targets(batch)

    def _compute_losses(self, estimates: Tensor, targets: Tensor) -> Tensor:
        if self.n_quantiles > 1:
            return super()._compute_losses(estimates, targets)
        return (estimates - targets).square().squeeze(-1)

    def _compute_gradients(self, estimates: Tensor, targets: Tensor) -> Tensor:
        if self.n_quantiles > 1:
            return super()._compute_gradients(estimates, targets)
        return 2 * (estimates - targets)
