"""PPO with a compilable update, which IntrinsicPPO and VPC extend."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.utils import explained_variance, obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from explore_wrappers.features.spaces import get_action_offset
from explore_wrappers.nn.compilation.method import compilable
from explore_wrappers.nn.compilation.recorder import read_scalar
from explore_wrappers.nn.optimization import apply_gradients, compute_gradients
from explore_wrappers.sb3.acceleration.policy import accelerate_policy
from explore_wrappers.sb3.algorithms.compiled import MIN_ACTION_CALLS, MIN_UPDATES, CompiledAlgorithm
from explore_wrappers.sb3.algorithms.divergence import check_loss
from explore_wrappers.sb3.algorithms.state import StatefulAlgorithm
from explore_wrappers.sb3.buffers.minibatches import prepare_minibatches
from explore_wrappers.sb3.losses.policy_gradient import compute_clipped_surrogate


class Evaluation(NamedTuple):
    """The current policy's outputs for a minibatch. `extra_losses` maps a loss name to its weight and value."""

    values: Tensor
    log_prob: Tensor
    entropy: Tensor | None
    extra_losses: dict[str, tuple[float, Tensor]]


class PolicyStep(NamedTuple):
    """The policy's part of one step of all envs. `actions` is `sampled` as an array, before clipping or offsets."""

    obs: PyTorchObs
    sampled: Tensor
    actions: np.ndarray
    env_actions: np.ndarray
    values: Tensor
    log_probs: Tensor


class PPO(StatefulAlgorithm, CompiledAlgorithm, stable_baselines3.PPO):
    """A drop-in for SB3's PPO, with the same arguments, loss, weights and logs. It supports `Discrete.start`.

    References:
        Schulman et al. (2017), "Proximal Policy Optimization Algorithms".
    """

    unguarded_attributes = (*CompiledAlgorithm.unguarded_attributes, "ent_coef")
    update_methods = ("_update", "_differentiate", "_step_optimizer")  # target_kl is checked between the last two
    action_offset: Any = None  # added to action indices; set at setup, unless a zip has stored one

    def _setup_model(self) -> None:
        super()._setup_model()
        accelerate_policy(self.policy)
        if self.action_offset is None:
            # A trained zip without an offset, such as SB3's own, was trained on raw action indices.
            offset = get_action_offset(self.action_space) if self.num_timesteps == 0 else 0
            self.action_offset = np.asarray(offset).tolist()

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        actions, state = super().predict(*args, **kwargs)
        return np.asarray(actions + self.action_offset) if np.any(self.action_offset) else actions, state

    def _count_rollout_steps(self) -> int:
        return self.n_steps

    def _count_updates(self, step_count: int) -> float:
        return step_count * self.n_epochs / min(self.batch_size, self.n_steps * self.n_envs)

    # Rollout collection

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        """SB3's loop, whose local variables callbacks read, with `_act` in place of the policy."""
        self.policy.set_training_mode(False)
        self._start_rollout(rollout_buffer)
        if self.use_sde:
            self.policy.reset_noise(env.num_envs)
        callback.on_rollout_start()
        for n_steps in range(n_rollout_steps):
            if self.use_sde and self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0:
                self.policy.reset_noise(env.num_envs)
            obs_tensor, sampled, values, log_probs = self._sample_step()
            actions = sampled.cpu().numpy().reshape(-1, *self.action_space.shape or ())
            clipped_actions = self._to_env_actions(actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            dones = dones.astype(bool)  # SuperSuit's are integers
            self.num_timesteps += env.num_envs
            callback.update_locals(locals())
            if continues := callback.on_step():
                self._update_info_buffer(infos, dones)
                policy_step = PolicyStep(obs_tensor, sampled, actions, clipped_actions, values, log_probs)
                self._store_step(rollout_buffer, policy_step, rewards, dones, infos)
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
            if not continues:
                return False
        values = self._finish_rollout(rollout_buffer)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def _start_rollout(self, rollout_buffer: Any) -> None:
        rollout_buffer.reset()

    @torch.no_grad()
    def _sample_step(self) -> tuple[PyTorchObs, Tensor, Tensor, Tensor]:
        """Return the observations as tensors, the sampled actions, the values and the log probabilities."""
        obs = obs_as_tensor(self._last_obs, self.device)  # type: ignore[arg-type]
        return obs, *self._act(obs)

    @compilable(MIN_ACTION_CALLS)
    def _act(self, obs: PyTorchObs) -> tuple[Tensor, Tensor, Tensor]:
        return self.policy(obs)

    def _to_env_actions(self, actions: np.ndarray) -> np.ndarray:
        if not isinstance(self.action_space, spaces.Box):
            return self._add_action_offset(actions)
        if self.policy.squash_output:
            return self.policy.unscale_action(actions)
        return actions.clip(self.action_space.low, self.action_space.high)

    def _add_action_offset(self, actions: np.ndarray) -> np.ndarray:
        return actions + self.action_offset if self.action_offset else actions

    def _store_step(
        self, rollout_buffer: Any, step: PolicyStep, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]
    ) -> None:
        for index in dones.nonzero()[0]:
            final_obs = infos[index].get("terminal_observation")
            if final_obs is not None and infos[index].get("TimeLimit.truncated", False):
                with torch.no_grad():
                    final_value = self.policy.predict_values(self.policy.obs_to_tensor(final_obs)[0])
                rewards[index] += (self.gamma * final_value).item()
        actions = step.actions if self.action_space.shape else step.actions.reshape(-1, 1)
        rollout_buffer.add(self._last_obs, actions, rewards, self._last_episode_starts, step.values, step.log_probs)

    @torch.no_grad()
    def _finish_rollout(self, rollout_buffer: Any) -> Tensor:
        """Compute the advantages, and return the values of the last observations."""
        values = self.policy.predict_values(obs_as_tensor(self._last_obs, self.device))  # type: ignore[arg-type]
        rollout_buffer.compute_returns_and_advantage(last_values=values, dones=self._last_episode_starts)
        return values

    # Training

    def train(self) -> None:
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        rows: list[Tensor] = []  # stay on the device until the last update
        kl_limit_exceeded = False
        iterate_minibatches = self._prepare_minibatches()
        for _ in range(self.n_epochs):
            last_epoch_start = len(rows)
            for batch in iterate_minibatches():
                if self.target_kl is None:
                    names, row = self._update(batch)
                else:
                    names, row, gradients = self._differentiate(batch)
                    kl_limit_exceeded = row[names.index("approx_kl")].item() > 1.5 * self.target_kl
                    if not kl_limit_exceeded:
                        self._step_optimizer(gradients)
                rows.append(row)
                if kl_limit_exceeded:
                    break
            self._n_updates += 1
            if kl_limit_exceeded:
                break
        columns = dict(zip(names, torch.stack(rows).T, strict=True))
        columns |= {"loss": columns["loss"][-1], "approx_kl": columns["approx_kl"][last_epoch_start:]}
        self._record_logs({name: column.mean() for name, column in columns.items()})

    @compilable(MIN_UPDATES)
    def _update(self, batch: Any) -> tuple[list[str], Tensor]:
        names, values, gradients = self._differentiate(batch)
        self._step_optimizer(gradients)
        return names, values

    @compilable(MIN_UPDATES)
    def _differentiate(self, batch: Any) -> tuple[list[str], Tensor, list[Tensor | None]]:
        """Return the names and the values to log, and the gradients of the loss."""
        loss, terms, log_ratio = self._compute_loss(batch)
        gradients = compute_gradients(self.policy.optimizer, loss)
        ratio_change = log_ratio.exp() - 1
        terms |= {
            "loss": loss,
            "approx_kl": (ratio_change - log_ratio).mean(),
            "clip_fraction": (ratio_change.abs() > self._evaluate_schedule("clip_range")).float().mean(),
        }
        with torch.no_grad():
            return list(terms), torch.stack(list(terms.values())), gradients

    @compilable(MIN_UPDATES)
    def _step_optimizer(self, gradients: list[Tensor | None]) -> None:
        apply_gradients(self.policy.optimizer, gradients, self.max_grad_norm)

    def _prepare_minibatches(self) -> Callable[[], Iterator[Any]]:
        """Return a function that yields one epoch's minibatches, with the fields of SB3's `RolloutBufferSamples`."""
        return prepare_minibatches(self.rollout_buffer, self.batch_size)

    def _evaluate_batch(self, batch: Any) -> Evaluation:
        actions = batch.actions if self.action_space.shape else batch.actions.long().flatten()
        values, log_prob, entropy = self.policy.evaluate_actions(batch.observations, actions)
        return Evaluation(values.flatten(), log_prob, entropy, {})

    def _compute_loss(self, batch: Any) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """Return the loss, its unweighted terms, and each action's log probability ratio."""
        values, log_prob, entropy, extra_losses = self._evaluate_batch(batch)
        advantages = batch.advantages
        if self.normalize_advantage and len(advantages) > 1:
            std, mean = torch.std_mean(advantages)
            advantages = (advantages - mean) / (std + 1e-8)
        if self.clip_range_vf is not None:
            limit = self._evaluate_schedule("clip_range_vf")
            values = batch.old_values + (values - batch.old_values).clamp(-limit, limit)
        log_ratio = log_prob - batch.old_log_prob
        loss = -compute_clipped_surrogate(log_ratio.exp(), advantages, self._evaluate_schedule("clip_range")).mean()
        terms = {"policy_gradient_loss": loss}
        head_count = values[0].numel()  # the value loss is summed over heads
        weighted = {
            "value_loss": (self.vf_coef * head_count, torch.nn.functional.mse_loss(values, batch.returns)),
            "entropy_loss": (
                read_scalar(lambda: self.ent_coef),
                log_prob.mean() if entropy is None else -entropy.mean(),
            ),
        }
        for name, (weight, term) in (weighted | extra_losses).items():
            terms[name] = term
            if isinstance(weight, Tensor) or weight:
                loss = loss + weight * term
        return loss, terms, log_ratio.detach()

    def _evaluate_schedule(self, name: str) -> Any:
        return read_scalar(lambda: getattr(self, name)(self._current_progress_remaining))

    def _record_logs(self, logs: dict[str, Tensor]) -> None:
        if hasattr(self.policy, "log_std"):
            logs["std"] = self.policy.log_std.detach().exp().mean()
        values = dict(zip(logs, torch.stack(list(logs.values())).tolist(), strict=True))
        check_loss(self, values["loss"])
        buffer = self.rollout_buffer
        values["explained_variance"] = explained_variance(buffer.values.flatten(), buffer.returns.flatten())
        values["clip_range"] = self._evaluate_schedule("clip_range")
        if self.clip_range_vf is not None:
            values["clip_range_vf"] = self._evaluate_schedule("clip_range_vf")
        for name, value in values.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
