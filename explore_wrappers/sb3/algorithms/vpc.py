"""Value prediction consistency."""

from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from explore_wrappers.nn.dynamics_models import compute_forward_error
from explore_wrappers.normalizers import NORMALIZERS
from explore_wrappers.sb3.algorithms.on_policy_base import ActorCritic
from explore_wrappers.sb3.algorithms.ppo import Evaluation
from explore_wrappers.sb3.buffers.rollout import Rollout, Sequences
from explore_wrappers.sb3.losses.policy_gradient import compute_consistency_error
from explore_wrappers.sb3.policies import actor_critic as policies
from explore_wrappers.utils.validation import check_choice, check_number
from explore_wrappers.wrappers.stack import disable_bonuses


class VPC(ActorCritic):
    """ICM on the policy's encoder, with a loss on the Bellman consistency of the predicted next state's value.

    VPC computes the ICM intrinsic reward internally, and disables an `ICMBonus` on its env during `learn`. Unlike
    the authors' code, it is synchronous, and excludes terminal steps from the consistency loss.

    Args:
        policy: A policy alias, or a subclass of `VPCPolicy`.
        env: The env, or its id.
        *args: Positional arguments of PPO.
        bonus_coef: The intrinsic reward is this times the forward model's error. At 0, an `ICMBonus` on the env
            stays enabled.
        normalize_bonus: A normalizer name, as in `add_bonus`. The paper uses none. With "centred", use a
            `bonus_coef` of about 0.02.
        inverse_coef: The weight of the inverse model's loss.
        forward_coef: The weight of the forward model's loss.
        vpc_coef: The weight of the consistency loss. 0 is the paper's PRED.
        clip_reward: The limit on the magnitude of the total reward, or None for no clipping.
        clip_task_reward: Also clip a larger extrinsic reward, as the authors' code does. By default the limit
            increases to that reward's magnitude, since clipping it would change the objective.
        vf_coef: The weight of the value loss.
        ent_coef: The weight of the entropy loss.
        **kwargs: PPO's other arguments, and `sequence_length`.

    References:
        Brunner et al. (2018), "Using State Predictions for Value Regularization in Curiosity Driven Deep
        Reinforcement Learning".
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": policies.VPCPolicy,
        "CnnPolicy": policies.VPCCnnPolicy,
        "MultiInputPolicy": policies.VPCMultiInputPolicy,
        "MlpLstmPolicy": policies.VPCLstmPolicy,
        "CnnLstmPolicy": policies.VPCCnnLstmPolicy,
        "MultiInputLstmPolicy": policies.VPCMultiInputLstmPolicy,
    }
    progress_attributes = (*ActorCritic.progress_attributes, "paid", "bonus_normalizer")
    unguarded_attributes = (*ActorCritic.unguarded_attributes, "paid")
    policy: policies.VPCPolicy
    feed_forward_sequence_limit = 8  # consecutive steps share a state, which is then encoded once

    def __init__(
        self,
        policy: str | type[policies.VPCPolicy],
        env: GymEnv | str,
        *args: Any,
        bonus_coef: float = 5e-4,
        normalize_bonus: str = "none",
        inverse_coef: float = 0.008,
        forward_coef: float = 0.002,
        vpc_coef: float = 0.1,
        clip_reward: float | None = 1.0,
        clip_task_reward: bool = False,
        vf_coef: float = 0.25,
        ent_coef: float = 0.01,
        **kwargs: Any,
    ) -> None:
        self.bonus_coef, self.clip_reward, self.clip_task_reward = bonus_coef, clip_reward, clip_task_reward
        self.inverse_coef, self.forward_coef, self.vpc_coef = inverse_coef, forward_coef, vpc_coef
        check_choice("normalize_bonus", normalize_bonus, NORMALIZERS)
        self.bonus_normalizer = NORMALIZERS[normalize_bonus]()
        self.paid = 0.0  # the total intrinsic reward
        super().__init__(policy, env, *args, vf_coef=vf_coef, ent_coef=ent_coef, **kwargs)

    def _setup_model(self) -> None:
        for name in ("bonus_coef", "inverse_coef", "forward_coef", "vpc_coef"):
            check_number(name, getattr(self, name), 0)
        check_number("gamma", self.gamma, 1e-3, 1)  # the consistency target divides by it
        if self.clip_reward is not None:
            check_number("clip_reward", self.clip_reward, 0)
        super()._setup_model()
        has_convolutions = any(isinstance(module, torch.nn.Conv2d) for module in self.policy.modules())
        self._is_convolution_bound = has_convolutions and self.device.type == "cpu"

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_transition_tensors", "_is_convolution_bound"]

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        with disable_bonuses(self.env, "icm") if self.bonus_coef and self.env else nullcontext():
            return super().learn(*args, **kwargs)

    def get_total_intrinsic_reward(self) -> float:
        return self.paid

    def _postprocess_rewards(self, rollout: Rollout) -> None:
        size = rollout.dones.size
        encoded = self.policy.actions.read(rollout.env_actions.reshape(size, *rollout.env_actions.shape[2:]))
        actions = torch.as_tensor(encoded, device=self.device)
        min_limit = 0 if self.clip_task_reward else np.abs(rollout.rewards)
        if self.bonus_coef:
            chunk_starts = range(0, size + self.n_envs + rollout.dones.sum(), chunk_size := max(self.batch_size, 256))
            phi = torch.cat(
                [self.policy.encode(rollout.get_observations(slice(row, row + chunk_size))) for row in chunk_starts]
            )
            errors = self.policy.forward_model.compute_error(phi[:size], actions, phi[rollout.next_rows])
            bonus = errors.cpu().numpy().astype(float).reshape(rollout.rewards.shape)
            for step in bonus:
                self.bonus_normalizer.update(step, np.arange(self.n_envs))
                step[:] = self.bonus_normalizer.apply(step, self.bonus_coef)
            rollout.rewards += bonus
            self.paid += float(bonus.sum())
            self.logger.record("rollout/intrinsic_reward_mean", float(bonus.mean()))
        if self.clip_reward is not None:
            limit = np.maximum(min_limit, self.clip_reward, dtype=np.float32)
            rollout.rewards = rollout.rewards.clip(-limit, limit)
        self._transition_tensors = (
            actions,
            rollout.to_tensor(rollout.rewards),
            rollout.to_tensor(rollout.dones & ~rollout.truncated),
        )

    def _add_inputs(self, batch: Sequences) -> Sequences:
        """Add each step's true next observation. `extras` has their indices, the actions, rewards and terminations."""
        if not (self.inverse_coef or self.forward_coef or self.vpc_coef):
            return super()._add_inputs(batch)
        rollout, (length, n_sequences) = self.rollout_buffer, batch.starts.shape
        next_indices = np.arange(length * n_sequences) + n_sequences
        # Consecutive steps share a state, unless an episode starts. A graph needs constant shapes, so shares none.
        needs_encoding = np.concatenate([batch.starts[1:].ravel(), np.ones(n_sequences, bool)])
        if self.policy.lstm is None and (self.compile is True or not self._is_convolution_bound):
            needs_encoding[:] = True
        next_indices[needs_encoding] = length * n_sequences + np.arange(needs_encoding.sum())
        extra_indices, feature_indices = (
            torch.as_tensor(array, device=self.device) for array in (needs_encoding.nonzero()[0], next_indices)
        )
        return batch._replace(
            observations=rollout.get_observations(
                torch.cat([batch.rows, rollout.next_rows[batch.rows[extra_indices]]])
            ),
            extras=(feature_indices, *(column[batch.rows] for column in self._transition_tensors)),
        )

    def _evaluate_batch(self, batch: Sequences) -> Evaluation:
        if not batch.extras:
            return super()._evaluate_batch(batch)
        policy = self.policy
        next_indices, actions, rewards, terminated = batch.extras
        features = policy.encode(batch.observations)
        phi, next_phi = features[: len(actions)], features.index_select(0, next_indices)
        predicted = policy.forward_model.predict(phi, actions)
        losses = {
            "inverse_loss": (self.inverse_coef, policy.inverse_model.compute_error(phi, actions, next_phi).mean()),
            "forward_loss": (self.forward_coef, compute_forward_error(predicted, next_phi).mean()),
        }
        if self.vpc_coef:
            # As in the authors' code, an LSTM is unrolled a second time, over the predictions.
            predicted_values = policy.compute_values(policy.apply_lstm(predicted, batch.lstm_state, batch.starts)[0])
            errors = compute_consistency_error(predicted_values, batch.old_values, rewards, terminated, self.gamma)
            losses["vpc_loss"] = self.vpc_coef, errors.mean()
        return self._evaluate_features(batch, phi)._replace(extra_losses=losses)
