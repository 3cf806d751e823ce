"""VIME's gain and loss, compared with autograd, torch's distributions and hand-computed values."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import pad, softplus

from explore_wrappers.nn.bayesian import BayesianLayer, compute_multi_sample_gain
from tests.helpers import make_bonus, make_random_batch

UNSCALED = {"coef": 1, "normalize": "none"}


def predict_with_output_noise(inputs, layers, mus, sigmas):
    """Return one prediction for each row of the layers' noise."""

    def sample_outputs(x, index):
        return x @ mus[index] + (x**2 @ sigmas[index] ** 2).sqrt() * layers[index].noise

    return sample_outputs(pad(sample_outputs(inputs, 0).relu(), (0, 1), value=1.0), 1)


def predict_with_weight_noise(inputs, layers, mus, sigmas):
    noises = [((layer.weight - layer.mu) / softplus(layer.rho)).detach() for layer in layers]
    first, second = (mu + sigma * noise for mu, sigma, noise in zip(mus, sigmas, noises, strict=True))
    return ((inputs @ first).relu() @ second[:-1] + second[-1])[None]


def compute_newton_divergence(layers, inputs, next_state, predict):
    """Take the Newton step of size 0.01 on one transition, and return the posterior's exact KL divergence."""
    mus, rhos = (
        [getattr(layer, name).detach().double().requires_grad_() for layer in layers] for name in ("mu", "rho")
    )
    predictions = predict(inputs, layers, mus, [softplus(rho) for rho in rhos])
    (-Normal(predictions, 5.0).log_prob(next_state).sum(dim=1).mean()).backward()
    divergence = 0
    for mu, rho in zip(mus, rhos, strict=True):
        sigma = softplus(rho)
        new_rho = rho - 0.01 * rho.grad * sigma**2 / (2 * rho.sigmoid() ** 2)
        new = Normal(mu - 0.01 * mu.grad * sigma**2, softplus(new_rho))
        divergence += kl_divergence(new, Normal(mu, sigma)).sum().item()
    return divergence


@settings(max_examples=12, deadline=None, derandomize=True)
@given(n_samples=st.sampled_from([1, 2, 10]), initial_std=st.floats(0.05, 0.5), seed=st.integers(0, 99))
def test_gain_equals_the_kl_divergence_after_a_newton_step(n_samples, initial_std, seed):
    options = {"n_samples": n_samples, "initial_std": initial_std, "batch_size": 3, "learning_rate": 0.1}
    bonus, rng = make_bonus("vime", **UNSCALED, **options, seed=seed), np.random.default_rng(seed)
    bonus.compute_reward(make_random_batch(rng))  # after an update, the weights have different sigmas
    step, layers = make_random_batch(rng), (bonus.method.first, bonus.method.second)
    predict = predict_with_weight_noise if n_samples == 1 else predict_with_output_noise
    rows = zip(*(tensor.double() for tensor in bonus.method.run_networks(step).training_batch), strict=True)
    expected = [compute_newton_divergence(layers, *row, predict) for row in rows]
    assert bonus.relabel_rewards(step) == pytest.approx(expected, rel=0.02)


def test_gain_averages_the_gradients_before_squaring_them():
    first, second = (BayesianLayer(1, 1, prior_std=1, initial_std=1, sample_count=2) for _ in range(2))
    first.mu.data, second.mu.data = torch.tensor([[0.0], [-1.0]]), torch.zeros(2, 1)
    first.set_output_noise(torch.zeros(2, 1))
    second.set_output_noise(torch.tensor([[1.0], [-1.0]]))
    # The hidden unit is inactive, so the predictions are the output bias's samples, ±1, and the errors are -2 and -4.
    # Then g_mu = -3, and g_sigma = (-2 + 4) / 2 = 1.
    gain = compute_multi_sample_gain(first, second, torch.ones(1, 2), torch.tensor([[3.0]]))
    assert gain.item() == pytest.approx(3**2 + 1**2 / 2)


@pytest.mark.parametrize(("options", "expected_weight"), [({}, 1 / 50), ({"kl_weight": None}, 1 / 6)])
def test_loss_is_the_expected_likelihood_plus_the_weighted_prior_divergence(options, expected_weight):
    bonus, rng = make_bonus("vime", hidden=4, initial_std=0.4, likelihood_std=0.1, **options), np.random.default_rng(0)
    bonus.compute_reward(make_random_batch(rng, 6))
    method, generator = bonus.method, torch.Generator().manual_seed(0)
    inputs, next_state = (tensor.clone() for tensor in method.run_networks(make_random_batch(rng, 1)).training_batch)
    posteriors = [Normal(layer.mu, softplus(layer.rho)) for layer in (method.first, method.second)]
    first, second = (q.mean + q.stddev * torch.randn(50_000, *q.mean.shape, generator=generator) for q in posteriors)
    predictions = pad((inputs @ first).relu(), (0, 1), value=1.0) @ second
    likelihood_term = (predictions - next_state).square().sum(dim=2).mean().item() / (2 * 0.1**2)
    divergence = sum(kl_divergence(q, Normal(0, 0.5)).sum().item() for q in posteriors)
    loss = method.compute_loss(inputs.expand(50_000, -1), next_state).item()
    assert loss == pytest.approx(likelihood_term + expected_weight * divergence, rel=0.02)
    method.variance = 1e12  # removes the likelihood term
    assert method.compute_loss(inputs, next_state).item() == pytest.approx(expected_weight * divergence, rel=1e-4)


@pytest.mark.parametrize("options", [{"n_samples": 0}, {"kl_weight": -1}, {"replay_size": -1}, {"replay_ratio": 0}])
def test_invalid_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_bonus("vime", **options)
