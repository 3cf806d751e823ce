"""SAC with one compilable update."""

from functools import reduce

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import PyTorchObs, ReplayBufferSamples
from stable_baselines3.common.utils import obs_as_tensor, polyak_update
from torch import Tensor
from torch.nn.functional import mse_loss

from explore_wrappers.nn.compilation.method import compilable
from explore_wrappers.nn.optimization import apply_gradient_step
from explore_wrappers.sb3.acceleration.policy import accelerate_policy, enable_fused_adam
from explore_wrappers.sb3.algorithms.compiled import MIN_ACTION_CALLS, MIN_UPDATES, CompiledAlgorithm
from explore_wrappers.sb3.algorithms.divergence import check_loss
from explore_wrappers.sb3.algorithms.state import StatefulAlgorithm
from explore_wrappers.sb3.buffers.n_step import NStepAlgorithm


class SAC(StatefulAlgorithm, CompiledAlgorithm, NStepAlgorithm, stable_baselines3.SAC):
    """A drop-in for SB3's SAC, with the same arguments, losses, weights and logs.

    References:
        Haarnoja et al. (2018), "Soft Actor-Critic Algorithms and Applications".
    """

    def _setup_model(self) -> None:
        super()._setup_model()
        accelerate_policy(self.policy)
        enable_fused_adam(self.ent_coef_optimizer)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the env actions and their scaled form for replay, without the input checks of `predict`."""
        if self.num_timesteps < learning_starts:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        with torch.no_grad():
            sampled = self._act(obs_as_tensor(self._last_obs, self.device))  # type: ignore[arg-type]
        scaled = sampled.cpu().numpy().reshape(-1, *self.action_space.shape or ())
        if action_noise is not None:
            scaled = np.clip(scaled + action_noise(), -1, 1)
        return self.policy.unscale_action(scaled), scaled

    @compilable(MIN_ACTION_CALLS)
    def _act(self, obs: PyTorchObs) -> Tensor:
        return self.policy._predict(obs, deterministic=False)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        assert self.replay_buffer is not None
        self.policy.set_training_mode(True)
        optimizers = (self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer)
        self._update_learning_rate([optimizer for optimizer in optimizers if optimizer is not None])
        logs = []
        for step in range(gradient_steps):
            batch = self.replay_buffer.sample(batch_size, env=self._vec_normalize_env)
            logs.append(self._update(batch, step % self.target_update_interval == 0))
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        means = {name: sum(log[name].item() for log in logs) / len(logs) for name in logs[0]}
        check_loss(self, means["critic_loss"])
        for name, mean in means.items():
            self.logger.record(f"train/{name}", mean)

    @compilable(MIN_UPDATES)
    def _update(self, batch: ReplayBufferSamples, updates_target: bool) -> dict[str, Tensor]:
        """Update the entropy coefficient, the critics, the actor and the target once, and return the values to log."""
        if self.use_sde:
            self.actor.reset_noise()
        actions, log_prob = self.actor.action_log_prob(batch.observations)
        logs = {}
        if self.ent_coef_optimizer is None or self.log_ent_coef is None:
            ent_coef = self.ent_coef_tensor
        else:
            ent_coef = self.log_ent_coef.detach().exp()
            logs["ent_coef_loss"] = -self.log_ent_coef * (log_prob.detach().mean() + self.target_entropy)  # type: ignore[operator]
            apply_gradient_step(self.ent_coef_optimizer, logs["ent_coef_loss"])

        targets = self._compute_targets(batch, ent_coef)
        errors = [mse_loss(values, targets) for values in self.critic(batch.observations, batch.actions)]
        critic_loss = 0.5 * torch.stack(errors).sum()
        apply_gradient_step(self.critic.optimizer, critic_loss)

        values = reduce(torch.minimum, self.critic(batch.observations, actions))
        actor_loss = ent_coef * log_prob.mean() - values.mean()
        apply_gradient_step(self.actor.optimizer, actor_loss)
        if updates_target:
            polyak_update(self.critic.parameters(), self.critic_target.parameters(), self.tau)
            polyak_update(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)
        logs |= {"ent_coef": ent_coef, "critic_loss": critic_loss, "actor_loss": actor_loss}
        return {name: value.detach() for name, value in logs.items()}

    @torch.no_grad()
    def _compute_targets(self, batch: ReplayBufferSamples, ent_coef: Tensor) -> Tensor:
        actions, log_prob = self.actor.action_log_prob(batch.next_observations)
        values = reduce(torch.minimum, self.critic_target(batch.next_observations, actions))
        discounts = self.gamma if batch.discounts is None else batch.discounts
        return batch.rewards + (1 - batch.dones) * discounts * (values - ent_coef * log_prob.reshape(-1, 1))
