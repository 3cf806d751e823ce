import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib.common.utils import quantile_huber_loss

from explore_wrappers.sb3.algorithms.quantile_scoring import STD_FUNCTIONS
from explore_wrappers.sb3.losses import quantile as losses
from explore_wrappers.utils.dltv import compute_decay_factor

few_examples = settings(derandomize=True, deadline=None, max_examples=30)
seeds, sizes = st.integers(0, 2**31), st.integers(1, 40)


def sample_pair(seed, batch, n, m, scale, dtype=torch.float32):
    generator = torch.Generator().manual_seed(seed)
    return (scale * torch.randn(batch, k, generator=generator, dtype=dtype) for k in (n, m))


@few_examples
@given(seeds, sizes, st.sampled_from([1, 7, 25, 200]), st.sampled_from([0.1, 1, 10]))
def test_loss_and_gradient_match_sb3_contrib(seed, batch, n, scale):
    quantiles, targets = sample_pair(seed, batch, n, n, scale)
    expected = quantile_huber_loss(quantiles.requires_grad_(), targets)
    expected.backward()
    with torch.no_grad():
        loss = losses.compute_quantile_loss(quantiles, targets, 1).mean()
        gradient = losses.compute_quantile_gradient(quantiles, targets, 1) / batch
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(gradient, quantiles.grad, atol=1e-6, rtol=1e-5)


@few_examples
@given(seeds, sizes, sizes, st.sampled_from([0, 0.01, 0.5, 3]))
def test_loss_and_gradient_match_the_definition_for_any_kappa(seed, n, m, kappa):
    quantiles, targets = sample_pair(seed, 3, n, m, 1, torch.float64)
    errors = targets[:, None, :] - quantiles.requires_grad_()[:, :, None]
    levels = (torch.arange(n, dtype=torch.float64)[:, None] + 0.5) / n
    huber = torch.nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=kappa)
    expected_losses = ((levels - (errors < 0).double()).abs() * huber).mean(dim=2).sum(dim=1)
    expected_losses.sum().backward()
    torch.testing.assert_close(losses.compute_quantile_loss(quantiles.detach(), targets, kappa), expected_losses)
    torch.testing.assert_close(losses.compute_quantile_gradient(quantiles.detach(), targets, kappa), quantiles.grad)


def test_pinball_loss_values():
    # Levels 1/4 and 3/4. Errors: (1, 5) and (-1, 3).
    quantiles, targets = torch.tensor([0.0, 2]), torch.tensor([1.0, 5])
    assert losses.compute_quantile_loss(quantiles, targets, 0) == (0.25 + 1.25) / 2 + (0.25 + 2.25) / 2
    assert losses.compute_quantile_gradient(quantiles, targets, 0).tolist() == [-0.25, -0.25]


def test_standard_deviation_values():
    unsorted = torch.tensor([7.0, 0, 3, 2])  # the upper half is (3, 7)
    assert STD_FUNCTIONS["upper"](unsorted) == pytest.approx(math.sqrt(16 / 8))
    assert losses.compute_full_std(unsorted) == pytest.approx(math.sqrt((16 + 9 + 0 + 1) / 4))


@few_examples
@given(seeds, st.integers(3, 40))
def test_upper_tail_std_ignores_lower_tail_and_order(seed, n):
    quantiles, _ = sample_pair(seed, 1, n, 1, 1)
    shifted = quantiles.sort().values
    shifted[:, : n // 2] -= 100
    assert STD_FUNCTIONS["upper"](shifted.flip(-1)) == STD_FUNCTIONS["upper"](quantiles)


def test_decay_factor_is_positive_and_non_increasing():
    assert compute_decay_factor(100) == pytest.approx(0.214597, abs=1e-6)
    factors = [compute_decay_factor(t) for t in range(50)]
    assert min(factors) > 0
    assert factors == sorted(factors, reverse=True)


def test_risk_measure_values():
    returns = torch.tensor([4.0, -8, 2, 0])
    assert [losses.compute_value_at_risk(returns, level) for level in (0.01, 0.25, 0.3, 1)] == [-8, -8, 0, 4]
    assert losses.compute_cvar(returns, 0.5) == -4
    assert losses.compute_cvar(returns, 0.375) == pytest.approx(-8 / 1.5)
    assert losses.compute_cvar(returns, 1) == returns.mean()


@few_examples
@given(seeds, sizes, st.floats(0.001, 1))
def test_value_at_risk_matches_numpy_and_bounds_cvar(seed, n, level):
    returns = next(sample_pair(seed, 1, n, 1, 1))[0]
    quantile = losses.compute_value_at_risk(returns, level)
    assert quantile == np.quantile(returns.numpy(), level - 1e-12, method="inverted_cdf")
    assert losses.compute_cvar(returns, level) <= quantile + 1e-5


def test_majority_vote_ignores_magnitude_and_breaks_ties_by_mean():
    assert losses.select_by_majority_vote(torch.tensor([[[1.0, 0]], [[1, 0]], [[0, 100]]])) == 0
    assert losses.select_by_majority_vote(torch.tensor([[[1.0, 0, 0.9]], [[0, 1.2, 1.1]]])) == 1
