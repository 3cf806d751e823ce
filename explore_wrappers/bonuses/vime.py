"""Variational information maximizing exploration (Houthooft et al. 2016)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.neural import NetworkOutput
from explore_wrappers.bonuses.common.replay import ReplayBonus
from explore_wrappers.features.inputs import Actions, Inputs
from explore_wrappers.features.leaves import find_leaves
from explore_wrappers.nn.bayesian import (
    BayesianLayer,
    append_bias,
    compute_multi_sample_gain,
    compute_single_sample_gain,
)
from explore_wrappers.nn.compilation.recorder import read_scalar
from explore_wrappers.nn.networks import flatten_parts
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

NEWTON_STEP_SIZE = 0.01  # the information gain is the KL divergence after this step


class VIME(ReplayBonus):
    """The KL divergence of one Newton step on the transition, for a Bayesian network that predicts s' from (s, a).

    Unlike the authors' code, it trains every `batch_size` transitions and not after each rollout, its scoring noise is
    fixed between updates, its weights start with a smaller scale, and Box actions are scaled by their bounds.

    Args:
        hidden: The width of the hidden layer.
        n_samples: The number of samples that a transition's loss is averaged over when it is scored. More than one
            are drawn by the local reparameterization; a single one is a sample of the weights.
        kl_weight: The weight of the KL divergence from the prior, beside one transition's negative log-likelihood.
            None uses 1 / the transition count, which gives the evidence lower bound.
        prior_std: The standard deviation of the weights' prior.
        initial_std: The initial standard deviation of the posterior.
        likelihood_std: The standard deviation of the Gaussian likelihood.
        replay_size: The number of recent transitions that training samples from. 0 trains on each one once.
        replay_ratio: The mean number of times that a transition is sampled.
        image_size: The maximum image side. Larger sides are downsampled.

    References:
        Houthooft et al. 2016, "VIME: Variational Information Maximizing Exploration".
    """

    learned = (*ReplayBonus.learned, "n_samples", "kl_weight")

    def __init__(
        self,
        *spaces: Any,
        hidden: int = 32,
        n_samples: int = 10,
        kl_weight: float | None = 0.02,
        prior_std: float = 0.5,
        initial_std: float = 0.1,
        likelihood_std: float = 5.0,
        replay_size: int = 100_000,
        replay_ratio: int = 1,
        image_size: int = 42,
        **options: Any,
    ) -> None:
        super().__init__(*spaces, replay_size=replay_size, replay_ratio=replay_ratio, **options)
        check_number("hidden", hidden, 1, integer=True)
        check_number("n_samples", n_samples, 1, integer=True)
        check_number("prior_std", prior_std, 1e-6, 100)
        check_number("initial_std", initial_std, 1e-6, 100)
        check_number("likelihood_std", likelihood_std, 1e-6)
        if kl_weight is not None:
            check_number("kl_weight", kl_weight, 0)
        self.n_samples, self.kl_weight, self.variance = n_samples, kl_weight, likelihood_std**2
        self.actions = Actions(find_leaves(self.action_space))
        inputs = Inputs(self.get_input_leaves(), image_size)
        width = sum(map(math.prod, inputs.shapes))
        with self.build_networks(inputs) as networks:
            layer_options = prior_std, initial_std, n_samples
            self.first = networks["first"] = BayesianLayer(width + self.actions.width, hidden, *layer_options)
            self._resample_layer(self.first, torch.randn)
            self.second = networks["second"] = BayesianLayer(hidden, width, *layer_options)
            self._resample_layer(self.second, torch.randn)

    def read_extra_inputs(self, batch: Transitions) -> tuple[Any, ...]:
        return self.read_previous_state(batch), self.to_tensor(self.actions.read(batch.actions))

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        previous, actions = extra_inputs
        encoding, next_encoding = self.encode_transition(
            previous, input_tensors, lambda *tensors: flatten_parts(tensors)
        )
        inputs, next_state = append_bias(torch.cat([encoding.output, actions], dim=1)), next_encoding.output
        compute_gain = compute_single_sample_gain if self.n_samples == 1 else compute_multi_sample_gain
        gain = compute_gain(self.first, self.second, inputs, next_state)
        return NetworkOutput(0.5 * (NEWTON_STEP_SIZE / self.variance) ** 2 * gain, (inputs, next_state), next_encoding)

    def read_pool_columns(self, scored: ScoredBatch) -> list[np.ndarray]:
        batch = scored.batch
        return [self.actions.read(batch.actions), *self.inputs.read((batch.obs,)), *scored.encoding.input_arrays]

    def make_training_batch(self, columns: list[np.ndarray]) -> list[Tensor]:
        actions, *states = columns
        half = len(states) // 2
        state, next_state = (flatten_parts(self.standardize(arrays)) for arrays in (states[:half], states[half:]))
        return [append_bias(torch.cat([state, self.to_tensor(actions)], dim=1)), next_state]

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        negative_log_likelihood = self._compute_squared_error(*training_batch).sum(dim=1).mean() / (2 * self.variance)
        divergence = self.first.compute_prior_divergence() + self.second.compute_prior_divergence()
        if self.kl_weight is None:
            return negative_log_likelihood + divergence / read_scalar(lambda: self.transitions)
        return negative_log_likelihood + self.kl_weight * divergence

    def refresh_derived_state(self) -> None:
        for layer in (self.first, self.second):
            self._resample_layer(layer, self.sample_noise)

    def _compute_squared_error(self, inputs: Tensor, next_state: Tensor) -> Tensor:
        """Return an unbiased estimate of the prediction's squared error under the posterior, (n, outputs)."""
        if self.n_samples == 1:
            first, second = (
                layer.sample_weights(self.sample_noise(*layer.mu.shape)) for layer in (self.first, self.second)
            )
            return (append_bias((inputs @ first).relu()) @ second - next_state).square()
        mean, variance = self.first.compute_moments(inputs)
        hidden = append_bias((mean + variance.sqrt() * self.sample_noise(*mean.shape)).relu())
        mean, variance = self.second.compute_moments(hidden)
        return (mean - next_state).square() + variance

    def _resample_layer(self, layer: BayesianLayer, sample_noise: Callable[..., Tensor]) -> None:
        """Draw the noise that scoring uses until the next update."""
        if self.n_samples == 1:
            layer.set_weight_noise(sample_noise(*layer.mu.shape))
        else:
            layer.set_output_noise(sample_noise(*layer.noise.shape))
