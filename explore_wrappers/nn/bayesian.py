"""VIME's Bayesian network of two layers, and the information gain of each transition in closed form.

The gain is the sum of g² / H over every mu and rho, where g is the gradient of the transition's loss,
H_mu = 1 / sigma² and H_rho = 2 sigmoid(rho)² / sigma². Since g_rho = g_sigma sigmoid(rho), a weight contributes
sigma² (g_mu² + g_sigma² / 2).
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def append_bias(x: Tensor) -> Tensor:
    """Append a column of ones: (..., width) -> (..., width + 1)."""
    return functional.pad(x, (0, 1), value=1.0)


class BayesianLayer(nn.Module):
    """A linear layer with independent Gaussian weights, whose last row is the bias.

    Args:
        inputs: The input width.
        outputs: The output width.
        prior_std: The standard deviation of the zero-mean prior.
        initial_std: The initial standard deviation of the posterior.
        sample_count: The number of rows of `noise`.

    Attributes:
        weight: The weights that scoring uses until the next update: a sample, or the means.
        leverage: The factor of each weight's squared gradient in the gain.
        noise: The standard normal noise of the outputs, (sample_count, outputs), if `weight` holds the means.
    """

    weight: Tensor
    leverage: Tensor
    noise: Tensor

    def __init__(self, inputs: int, outputs: int, prior_std: float, initial_std: float, sample_count: int) -> None:
        super().__init__()
        self.prior_std = prior_std
        self.mu = nn.Parameter(torch.randn(inputs + 1, outputs) / math.sqrt(inputs + 1))
        self.rho = nn.Parameter(torch.full_like(self.mu, math.log(math.expm1(initial_std))))
        self.register_buffer("weight", torch.zeros_like(self.mu))
        self.register_buffer("leverage", torch.zeros_like(self.mu))
        self.register_buffer("noise", torch.zeros(sample_count, outputs))

    @torch.no_grad()
    def set_weight_noise(self, noise: Tensor) -> None:
        """Prepare `compute_single_sample_gain` for standard normal `noise`, (inputs + 1, outputs)."""
        sigma = functional.softplus(self.rho)
        self.weight.copy_(self.mu + sigma * noise)
        self.leverage.copy_(sigma.square() * (1 + noise.square() / 2))  # g_sigma = g_mu noise

    @torch.no_grad()
    def set_output_noise(self, noise: Tensor) -> None:
        """Prepare `compute_multi_sample_gain` for standard normal `noise`, (sample_count, outputs)."""
        self.weight.copy_(self.mu)
        self.leverage.copy_(functional.softplus(self.rho).square())
        self.noise.copy_(noise)

    def sample_weights(self, noise: Tensor) -> Tensor:
        """Return reparameterized weights for standard normal `noise`."""
        return self.mu + functional.softplus(self.rho) * noise

    def compute_moments(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance of the outputs under the posterior, each (n, outputs)."""
        return inputs @ self.mu, inputs.square() @ functional.softplus(self.rho).square()

    def compute_prior_divergence(self) -> Tensor:
        """Return the KL divergence of the posterior from the prior."""
        sigma = functional.softplus(self.rho)
        moments = (sigma.square() + self.mu.square()) / (2 * self.prior_std**2)
        return (moments - (sigma / self.prior_std).log() - 0.5).sum()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        # The state decides the sample count. Format version 1 has one weight sample, and no output noise.
        noise = state_dict.setdefault(f"{prefix}noise", torch.zeros(1, self.mu.shape[1]))
        self.register_buffer("noise", self.mu.new_empty(len(noise), self.mu.shape[1]))
        super()._load_from_state_dict(state_dict, prefix, *args)


def compute_single_sample_gain(first: BayesianLayer, second: BayesianLayer, inputs: Tensor, targets: Tensor) -> Tensor:
    """Return each row's gain, (n,), for half the squared error of one sample of the weights.

    Args:
        first: The hidden layer, after `set_weight_noise`.
        second: The output layer, likewise.
        inputs: The inputs with their bias column, (n, inputs + 1).
        targets: The regression targets, (n, outputs).
    """
    hidden = append_bias((inputs @ first.weight).relu_())
    errors = hidden @ second.weight - targets
    hidden_gradients = (errors @ second.weight.T * (hidden > 0))[:, :-1]
    first_gain = _sum_outer_squares(inputs, hidden_gradients, first.leverage)
    return first_gain + _sum_outer_squares(hidden, errors, second.leverage)


def compute_multi_sample_gain(first: BayesianLayer, second: BayesianLayer, inputs: Tensor, targets: Tensor) -> Tensor:
    """Return each row's gain, (n,), for half the squared error averaged over K samples.

    A sample draws each layer's outputs from their Gaussian, which is the local reparameterization (Kingma et al. 2015).
    The arguments are those of `compute_single_sample_gain`, after `set_output_noise`.
    """
    squared_inputs = inputs.square()
    hidden_std = (squared_inputs @ first.leverage).sqrt_()[:, None]
    hidden = append_bias(((inputs @ first.weight)[:, None] + hidden_std * first.noise).relu_())  # (n, K, width)
    squared_hidden = hidden.square()
    output_std = (squared_hidden @ second.leverage).sqrt_()
    errors = hidden @ second.weight + output_std * second.noise - targets[:, None]

    # The gradients of an output's mean, and twice those of its variance. A weight's g_sigma is sigma x² times these.
    variance_gradients = errors * second.noise / output_std
    hidden_gradients = errors @ second.weight.T + hidden * (variance_gradients @ second.leverage.T)
    hidden_gradients = (hidden_gradients * (hidden > 0))[..., :-1]
    hidden_variance_gradients = hidden_gradients * first.noise / hidden_std

    # The first layer's inputs are equal in all samples, so its summed gradients are still outer products.
    first_mu = _sum_outer_squares(inputs, hidden_gradients.sum(dim=1), first.leverage)
    first_sigma = _sum_outer_squares(squared_inputs, hidden_variance_gradients.sum(dim=1), first.leverage.square())
    second_mu = (hidden.mT @ errors).square_().flatten(1) @ second.leverage.flatten()
    second_sigma = (squared_hidden.mT @ variance_gradients).square_().flatten(1) @ second.leverage.square().flatten()
    return (first_mu + second_mu + (first_sigma + second_sigma) / 2) / len(first.noise) ** 2


def _sum_outer_squares(left: Tensor, right: Tensor, factors: Tensor) -> Tensor:
    """Return each row's sum over i and j of (left_i right_j)² factors_ij, without storing the outer product."""
    return (left.square() @ factors * right.square()).sum(dim=1)
