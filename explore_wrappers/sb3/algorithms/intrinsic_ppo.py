"""The agent of the RND paper."""

import warnings
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from explore_wrappers.sb3.algorithms.on_policy_base import ActorCritic
from explore_wrappers.sb3.algorithms.ppo import Evaluation
from explore_wrappers.sb3.buffers.best_episodes import BestEpisodes
from explore_wrappers.sb3.buffers.rollout import Rollout, Sequences
from explore_wrappers.sb3.losses.policy_gradient import compute_gae
from explore_wrappers.sb3.losses.reward_scaler import RewardScaler
from explore_wrappers.sb3.policies import actor_critic as policies
from explore_wrappers.utils.validation import check_number
from explore_wrappers.weighting.budget import get_training_progress

FADE_START, FADE_END = 0.8, 0.95  # the fractions of training between which an adaptive bonus's weight falls to 0
IMITATION_BATCH_SIZE = 64


class IntrinsicPPO(ActorCritic):
    """PPO with separate value heads for the extrinsic and the intrinsic reward.

    It reads `extrinsic_reward` and `intrinsic_reward` from `info`, so it works with any bonus, or none.

    Args:
        policy: A policy alias, or a subclass of `IntrinsicPolicy`.
        env: The env, or its id.
        *args: Positional arguments of PPO.
        gamma: The extrinsic discount factor.
        intrinsic_gamma: The intrinsic discount factor.
        extrinsic_weight: The weight of the extrinsic advantage.
        intrinsic_weight: The weight of the intrinsic advantage.
        episodic_intrinsic: End the intrinsic return at the episode's end. By default it continues into the next
            episode, so that termination does not reduce it.
        normalize_rewards: Each value head learns its reward at unit scale, without the constant reward per step.
            An adaptive bonus is then learned without its coef, which weights the advantage and fades to 0.
            None enables it if the first step has an adaptive bonus.
        imitation_coef: The weight of a loss that clones the successful episodes whose extrinsic return is far above
            the recent median. An LSTM policy trains without it.
        **kwargs: PPO's other arguments, and `sequence_length`.

    References:
        Burda et al. (2018), "Exploration by Random Network Distillation".
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": policies.IntrinsicPolicy,
        "CnnPolicy": policies.IntrinsicCnnPolicy,
        "MultiInputPolicy": policies.IntrinsicMultiInputPolicy,
        "MlpLstmPolicy": policies.IntrinsicLstmPolicy,
        "CnnLstmPolicy": policies.IntrinsicCnnLstmPolicy,
        "MultiInputLstmPolicy": policies.IntrinsicMultiInputLstmPolicy,
    }

    policy: policies.IntrinsicPolicy
    progress_attributes = (
        *ActorCritic.progress_attributes,
        "planned_steps",
        "normalize_rewards",
        "reward_scaler",
        "best_episodes",
    )

    def __init__(
        self,
        policy: str | type[policies.IntrinsicPolicy],
        env: GymEnv | str,
        *args: Any,
        gamma: float = 0.999,
        intrinsic_gamma: float = 0.99,
        extrinsic_weight: float = 2.0,
        intrinsic_weight: float = 1.0,
        episodic_intrinsic: bool = False,
        normalize_rewards: bool | None = None,
        imitation_coef: float = 0.0,
        **kwargs: Any,
    ) -> None:
        check_number("intrinsic_gamma", intrinsic_gamma, 0, 1)
        check_number("extrinsic_weight", extrinsic_weight)
        check_number("intrinsic_weight", intrinsic_weight)
        check_number("imitation_coef", imitation_coef, 0)
        self.normalize_rewards, self.imitation_coef = normalize_rewards, imitation_coef
        self.reward_scaler, self.best_episodes = RewardScaler(), BestEpisodes()
        self.planned_steps = 0
        self._bonus_scale: float | None = None  # of an adaptive bonus
        self.intrinsic_gamma, self.episodic_intrinsic = intrinsic_gamma, episodic_intrinsic
        self.extrinsic_weight, self.intrinsic_weight = extrinsic_weight, intrinsic_weight
        super().__init__(policy, env, *args, gamma=gamma, **kwargs)

    def _setup_model(self) -> None:
        super()._setup_model()
        self._initial_value_weights = self.policy.value_net.weight.tolist()
        if self.imitation_coef and self.policy.lstm is not None:
            warnings.warn("An LSTM policy trains without self-imitation. imitation_coef=0 silences this.", stacklevel=1)
            self.imitation_coef = 0.0

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "best_episodes", "_bonus_scale", "_initial_value_weights"]

    def _read_rewards(self, rewards: np.ndarray, infos: list[dict[str, Any]]) -> np.ndarray:
        normalizer = self._vec_normalize_env
        if self.normalize_rewards is None:
            # The value heads of a trained zip of format version 1 are in reward units.
            self.normalize_rewards = "intrinsic_scale" in infos[0] and self._n_updates == 0
        if "intrinsic_reward" not in infos[0]:
            if self.normalize_rewards and normalizer is not None:
                rewards = normalizer.get_original_reward()
            return np.stack([rewards, np.zeros_like(rewards)], axis=1, dtype=np.float32)
        components = np.array([(info["extrinsic_reward"], info["intrinsic_reward"]) for info in infos], np.float32)
        if not self.normalize_rewards:
            return components if normalizer is None else normalizer.normalize_reward(components)
        if "intrinsic_scale" in infos[0]:
            scales = [info["intrinsic_scale"] for info in infos]
            components[:, 1] /= scales
            self._bonus_scale = sum(scales) / len(scales)
        return components

    def _compute_advantages(
        self, rollout: Rollout, next_values: np.ndarray, next_step_values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.imitation_coef:
            self.best_episodes.add_rollout(rollout)
        self.logger.record("rollout/intrinsic_reward_mean", float(rollout.rewards[..., 1].mean()))
        is_episodic, gammas = np.array([True, self.episodic_intrinsic]), np.array([self.gamma, self.intrinsic_gamma])
        weights, rewards = np.array([self.extrinsic_weight, self.intrinsic_weight], np.float32), rollout.rewards
        next_values = np.where(is_episodic, next_values, next_step_values)
        if self.normalize_rewards:
            rewards, ratios = self.reward_scaler.normalize(
                rewards, rollout.dones, rollout.truncated, gammas, self.gae_lambda
            )
            if self.reward_scaler.rollout_count == 1 and self._has_loaded_weights():
                ratios = np.ones_like(ratios)  # trained heads are at unit scale already; a ratio of 0 would erase them
            self._rescale_values(rollout, ratios)
            next_values *= ratios
            weights *= self.reward_scaler.scales * [1, self._get_bonus_weight()]
            weights /= np.abs(weights).max() or 1
        dones = rollout.dones[..., None] & is_episodic
        advantages = compute_gae(rewards, rollout.values, next_values, dones, gammas, self.gae_lambda)
        return advantages @ weights, advantages + rollout.values

    def _has_loaded_weights(self) -> bool:
        return self.policy.value_net.weight.tolist() != self._initial_value_weights

    @torch.no_grad()
    def _rescale_values(self, rollout: Rollout, ratios: np.ndarray) -> None:
        """Convert the heads and their past outputs to the new scales, so that the values in reward units stay equal."""
        for head, ratio in zip((self.policy.value_net, self.policy.intrinsic_value_net), ratios.tolist(), strict=True):
            for parameter in head.parameters():
                parameter.mul_(ratio)
        rollout.set_values(rollout.values * ratios)

    def _get_bonus_weight(self) -> float:
        if self._bonus_scale is None:
            return 1.0
        self.planned_steps = self.planned_steps or self._total_timesteps
        is_first_plan = self._total_timesteps == self.planned_steps  # also when a checkpoint is resumed
        progress = get_training_progress(self, 0 if is_first_plan else None) or 0.0
        return self._bonus_scale * float(np.interp(progress, [FADE_START, FADE_END], [1, 0]))

    def _add_inputs(self, batch: Sequences) -> Sequences:
        batch = super()._add_inputs(batch)
        if not self.imitation_coef:
            return batch
        return batch._replace(extras=self.best_episodes.sample(IMITATION_BATCH_SIZE))

    def _evaluate_batch(self, batch: Sequences) -> Evaluation:
        evaluation = super()._evaluate_batch(batch)
        if not batch.extras:
            return evaluation
        obs, actions, weight = batch.extras
        loss = -self.policy.get_distribution(obs).log_prob(actions).mean() * weight
        return evaluation._replace(extra_losses={"imitation_loss": (self.imitation_coef, loss)})
