"""Starts a run from a trained agent, and protects that agent from the training state that is new."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import Schedule

from zoo.agent import Agent
from zoo.storage.inference_state import get_normalizer_statistics, set_normalizer_statistics

OFF_POLICY_WARMUP_UPDATES = 200
ON_POLICY_WARMUP_UPDATES = 20  # PPO counts epochs
ENTROPY_SAMPLE_SIZE = 1024
ENTROPY_COEF_RANGE = (1e-4, 1.0)


def load_trained_weights(model: BaseAlgorithm, agent: Agent) -> None:
    """Copy the networks of `agent`, with their targets and priors, and its normalizer statistics into `model`."""
    statistics, trained_statistics = get_normalizer_statistics(model), agent.get_inference_state()["statistics"]
    if statistics.keys() - {"return"} != trained_statistics.keys() - {"return"}:
        raise ValueError(
            "Fine-tuning cannot change whether observations are normalized: the trained agent has "
            f"normalize={agent.config.normalize}. Keep its norm_obs and norm_obs_keys."
        )
    try:
        model.policy.load_state_dict(agent.actor.policy.state_dict())
    except RuntimeError as error:
        raise ValueError(
            f"Fine-tuning cannot change the network. Remove the settings that do, such as policy_kwargs. {error}"
        ) from error
    set_normalizer_statistics(model, statistics | trained_statistics)


@dataclass
class ScaledSchedule:
    """`schedule` multiplied by `factor`."""

    schedule: Schedule
    factor: float = 0.0

    def __call__(self, progress_remaining: float) -> float:
        return self.factor * self.schedule(progress_remaining)


class FineTuningCallback(BaseCallback):
    """Warms up the learning rate, and fills the replay buffer with the policy's actions instead of random ones.

    Its behavior depends only on the model's counters, so a resumed run needs no state from it.

    Args:
        model: The algorithm, which is modified here.
    """

    def __init__(self, model: BaseAlgorithm) -> None:
        super().__init__()
        # The first steps of a new Adam optimizer move every weight by the full learning rate.
        self._schedule = model.lr_schedule = ScaledSchedule(model.lr_schedule)
        self._warmup_updates = ON_POLICY_WARMUP_UPDATES
        if isinstance(model, OffPolicyAlgorithm):
            self._warmup_updates = OFF_POLICY_WARMUP_UPDATES
            # SB3's learning_starts both delays the updates and selects random actions.
            self._fill_steps, self._gradient_steps = model.learning_starts, model.gradient_steps
            model.learning_starts = 0

    def _on_training_start(self) -> None:
        self._update_warmup_factor()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        model = self.model
        self._update_warmup_factor()
        if isinstance(model, OffPolicyAlgorithm):
            is_filled = model.num_timesteps > self._fill_steps
            model.gradient_steps = self._gradient_steps if is_filled else 0
            if is_filled and model._n_updates == 0 and getattr(model, "ent_coef", None) == "auto":
                model.log_ent_coef.data.fill_(np.log(estimate_entropy_coef(model)))  # type: ignore[attr-defined]

    def _update_warmup_factor(self) -> None:
        self._schedule.factor = min((self.model._n_updates + 1) / self._warmup_updates, 1.0)


def estimate_entropy_coef(model: Any) -> float:
    """Return the entropy coefficient under which the standard deviation of a SAC or TQC actor is closest to optimal.

    An agent does not store it. At an optimum of the actor's loss, coef * grad(log_prob) = grad(Q), which this solves
    by least squares on replay samples.
    """
    actor = model.actor
    observations = model.replay_buffer.sample(ENTROPY_SAMPLE_SIZE, env=model.get_vec_normalize_env()).observations
    if model.use_sde:
        actor.reset_noise(ENTROPY_SAMPLE_SIZE)
    actions, log_prob = actor.action_log_prob(observations)
    outputs = model.critic(observations, actions)
    values = torch.cat(outputs, dim=1).amin(dim=1) if isinstance(outputs, tuple) else outputs  # TQC's are quantiles
    std_parameter = actor.log_std if model.use_sde else actor.log_std.weight
    entropy_gradient, value_gradient = (
        torch.autograd.grad(term.mean(), std_parameter, retain_graph=True)[0].flatten() for term in (log_prob, values)
    )
    coef = entropy_gradient.dot(value_gradient) / entropy_gradient.square().sum()
    return float(coef.nan_to_num().clamp(*ENTROPY_COEF_RANGE))
