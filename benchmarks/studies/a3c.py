"""The VPC authors' A3C on a table of a maze's transitions, several times as fast as `VPC`'s emulation of it.

In each round, every worker computes the gradient of one rollout with the weights that acted. Adam then applies the
gradients in turn. As in the authors' code, a rollout ends with its episode, and a time limit is terminal.
"""

from itertools import accumulate
from typing import NamedTuple

import numba
import numpy as np
import torch
from torch.nn.functional import one_hot
from worker_network import ENCODER, LstmStep, WorkerNetwork

ADAM_BLOCK_SIZE = 1024  # these parameters and their moments stay in the L1 cache for all workers' steps


class MazeTables(NamedTuple):
    """A deterministic env, by cell. Cell 0 is the start."""

    observations: np.ndarray  # (cells, height, width, channels)
    next_cells: np.ndarray  # (cells, actions), like the next two
    rewards: np.ndarray
    terminated: np.ndarray
    time_limit: int


class Variant(NamedTuple):
    bonus_coef: float
    inverse_coef: float
    forward_coef: float
    vpc_coef: float
    model_encoder: str = ENCODER


class Rollout(NamedTuple):
    cells: np.ndarray  # (workers, steps + 1)
    actions: np.ndarray  # (workers, steps), like the next two
    rewards: np.ndarray
    is_valid: np.ndarray  # False after the episode's end
    is_done: np.ndarray  # (workers,), like the next one
    is_success: np.ndarray
    lstm_steps: list  # the initial state, and one step for each of `cells`


class A3C:
    """`settings` is the `VPC` whose hyperparameters to use. `weights` has its policy's names and shapes."""

    def __init__(self, settings, tables, variant, weights, seed):
        self.settings, self.tables, self.variant, self.rng = settings, tables, variant, np.random.default_rng(seed)
        self.network = WorkerNetwork(weights, tables.observations, settings.n_envs)
        self.moments = {name: np.zeros((2, weight.numel()), np.float32) for name, weight in weights.items()}
        self.update_count, (self.cells, self.lengths) = 0, np.zeros((2, settings.n_envs), int)
        self.lstm_state = LstmStep(*np.zeros((2, settings.n_envs, settings.policy.lstm_hidden_size), np.float32))

    def train_round(self):
        rollout = self.collect_rollout()
        self.apply_gradients(self.network.compute_gradients(self.compute_loss(rollout)))
        return rollout

    def sample_actions(self, hidden):
        logits = hidden @ self.network.weights["action_net.weight"].T + self.network.weights["action_net.bias"]
        return (logits + self.rng.gumbel(size=logits.shape)).argmax(axis=1)

    def collect_rollout(self):
        tables, network, steps = self.tables, self.network, []
        projected = network.project_lstm_inputs(network.encode_table(ENCODER))
        cells, lstm_steps = [self.cells], [self.lstm_state, network.step_lstm(self.lstm_state, projected[self.cells])]
        is_done, is_success = np.zeros((2, len(self.cells)), bool)
        for _ in range(self.settings.n_steps):
            key = cells[-1], self.sample_actions(lstm_steps[-1].hidden)
            steps.append((key[1], tables.rewards[key], ~is_done))
            cells.append(np.where(is_done, cells[-1], tables.next_cells[key]))
            lstm_steps.append(network.step_lstm(lstm_steps[-1], projected[cells[-1]]))
            self.lengths += 1
            is_success |= tables.terminated[key] & ~is_done
            is_done |= is_success | (self.lengths >= tables.time_limit)
        self.cells, self.lengths = cells[-1] * ~is_done, self.lengths * ~is_done
        self.lstm_state = LstmStep(*(values * ~is_done[:, None] for values in lstm_steps[-2][:2]))
        columns = (np.stack(column, axis=1) for column in (cells, *zip(*steps, strict=True)))
        return Rollout(*columns, is_done, is_success, lstm_steps)

    def compute_loss(self, rollout):
        """Return the sum of the workers' losses."""
        settings, variant, network = self.settings, self.variant, self.network
        is_valid, rewards = torch.from_numpy(rollout.is_valid), torch.from_numpy(rollout.rewards).float()
        latents = network.get_lstm_outputs(network.encode(ENCODER, rollout.cells), rollout.lstm_steps)
        values = network.apply_linear("value_net", latents)[..., 0]
        log_probs = network.apply_linear("action_net", latents[:, :-1]).log_softmax(-1)
        actions = one_hot(torch.from_numpy(rollout.actions), log_probs.shape[-1]).float()
        losses = settings.ent_coef * (log_probs.exp() * log_probs).sum(-1)

        if variant.forward_coef:
            phi = network.encode(variant.model_encoder, rollout.cells)
            predicted = network.apply_mlp("forward_model", phi[:, :-1], actions)
            forward_errors = 0.5 * (predicted - phi[:, 1:]).square().sum(-1)
            inverse_log_probs = network.apply_mlp("inverse_model", phi[:, :-1], phi[:, 1:]).log_softmax(-1)
            losses += variant.forward_coef * forward_errors
            losses -= variant.inverse_coef * (actions * inverse_log_probs).sum(-1)
            rewards += variant.bonus_coef * forward_errors.detach()
        rewards, old_values = rewards.clip(-settings.clip_reward, settings.clip_reward) * is_valid, values.detach()

        if variant.vpc_coef:
            projected = network.project_lstm_inputs(predicted.detach().numpy()).swapaxes(0, 1)
            lstm_steps = list(accumulate(projected, network.step_lstm, initial=rollout.lstm_steps[0]))
            predicted_values = network.apply_linear("value_net", network.get_lstm_outputs(predicted, lstm_steps))[
                ..., 0
            ]
            losses += variant.vpc_coef * (predicted_values - (old_values[:, :-1] - rewards) / settings.gamma).square()

        steps = torch.arange(values.shape[1])
        discounts = (settings.gamma ** (steps - steps[:-1, None])).triu()
        returns = torch.column_stack([rewards, old_values[:, -1] * torch.from_numpy(~rollout.is_done)]) @ discounts.T
        losses -= (actions * log_probs).sum(-1) * (returns - old_values[:, :-1])
        losses += settings.vf_coef * (values[:, :-1] - returns).square()
        return (losses * is_valid / is_valid.sum(1, keepdim=True)).sum()

    def apply_gradients(self, gradients):
        """Clip each worker's gradient, and make one Adam step for each. `gradients` are (workers, parameters)."""
        options = self.settings.policy.optimizer.defaults
        norms = np.sqrt(sum(np.vecdot(gradient, gradient) for gradient in gradients.values()))
        scales = self.settings.max_grad_norm / np.maximum(norms, self.settings.max_grad_norm)
        counts = self.update_count + 1 + np.arange(len(scales))
        first, second = (1 - beta**counts for beta in options["betas"])
        steps = np.float32([scales, self.settings.learning_rate * second**0.5 / first, options["eps"] * second**0.5])
        for name, gradient in gradients.items():
            weight = self.network.weights[name].reshape(-1)
            _apply_adam(weight, *self.moments[name], gradient, steps, *np.float32(options["betas"]))
        self.update_count += len(scales)


@numba.njit(fastmath=True, error_model="numpy")
def _apply_adam(weights, means, squares, gradients, steps, beta1, beta2):
    for start in range(0, len(weights), ADAM_BLOCK_SIZE):
        block = slice(start, start + ADAM_BLOCK_SIZE)
        weight, mean, square = weights[block], means[block], squares[block]
        for worker in range(len(gradients)):
            gradient, (scale, step_size, epsilon) = gradients[worker, block], steps[:, worker]
            for i in range(len(weight)):
                value = scale * gradient[i]
                mean[i] = value + beta1 * (mean[i] - value)
                square[i] = value * value + beta2 * (square[i] - value * value)
                weight[i] -= step_size * mean[i] / (np.sqrt(square[i]) + epsilon)
