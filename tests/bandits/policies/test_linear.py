import numpy as np
import pytest
import torch

from explore_wrappers.bandits import (
    DatasetBandit,
    LinearBandit,
    LinearThompson,
    LinUCB,
    NeuralLinUCB,
    WheelBandit,
    simulate,
)


def solve_ridge(x, rewards, penalty):
    """Solve least squares on augmented data, independently of the policy's update rule."""
    d = x.shape[1]
    return np.linalg.lstsq(np.vstack([x, penalty**0.5 * np.eye(d)]), np.r_[rewards, np.zeros(d)])[0]


@pytest.mark.long_unless({"cls": LinUCB})
@pytest.mark.parametrize("cls", [LinUCB, LinearThompson])
def test_estimates_equal_ridge_regression_after_100k_updates_without_inversion(cls, monkeypatch):
    rng, n = np.random.default_rng(0), 100_000
    x = rng.normal(size=(n, 5)) * [1, 1e3, 1e-3, 1, 1] + [0, 0, 0, 1e4, 0]
    x[:, 4] = x[:, 0] + 1e-4 * x[:, 4]  # unequal scales, an offset, and two columns nearly the same
    arms, rewards = rng.integers(2, size=n), x @ [1, 1e-3, 5, 1e-4, -2] + rng.normal(size=n)
    policy = cls(2, 5, ridge=2.0)
    with monkeypatch.context() as patch:
        for routine in ("inv", "pinv", "solve", "cholesky", "eigh", "svd", "qr", "lstsq"):
            patch.delattr(np.linalg, routine)
        policy.update(arms, rewards, x)
        policy.select(x[0])
    for arm in range(2):
        expected = solve_ridge(x[arms == arm], rewards[arms == arm], 2.0)
        np.testing.assert_allclose(policy.theta[0, arm], expected, rtol=1e-7)


def test_linucb_index():
    policy = LinUCB(2, 2, alpha=3)
    policy.update(0, 6, [1, 1])  # A = [[2, 1], [1, 2]], so theta = (2, 2) and A⁻¹[0, 0] = 2/3
    assert policy.scores(np.array([[1.0, 0.0]]))[0] == pytest.approx([2 + 3 * (2 / 3) ** 0.5, 3])


def test_linear_thompson_samples_from_posterior():
    runs = 20_000
    policy = LinearThompson(1, 2, alpha=3, runs=runs, seed=0)
    policy.update(np.zeros(runs, int), np.full(runs, 6), np.ones((runs, 2)))
    samples = policy.scores(np.tile([1.0, 0.0], (runs, 1)))
    assert (samples.mean(), samples.var()) == pytest.approx((2, 6), rel=0.03)


@pytest.mark.parametrize("name", ["linucb", "linear_thompson"])
def test_contextual_policy_beats_context_free_policy(name):
    context_free_regret = simulate(LinearBandit(), "thompson", 500, 20).mean_regret
    assert simulate(LinearBandit(), name, 500, 20).mean_regret < context_free_regret / 2


def test_neural_heads_are_ridge_regressions_on_the_current_features():
    rng = np.random.default_rng(0)
    x, arms, rewards = rng.normal(size=(130, 3)), rng.integers(2, size=130), rng.normal(size=130)
    policy = NeuralLinUCB(2, 3, seed=0)
    untrained = policy.compute_regressors(x[None])
    with torch.no_grad():
        policy.update(arms, rewards, x)
    features = policy.compute_regressors(x[None])[0]
    assert not np.allclose(features, untrained)
    np.testing.assert_allclose(policy.theta[0, 1], solve_ridge(features[arms == 1], rewards[arms == 1], 1), atol=1e-4)


@pytest.mark.parametrize(
    ("neural", "linear"), [("neural_linucb", "linucb"), ("neural_linear_thompson", "linear_thompson")]
)
def test_neural_policy_beats_linear_policy_on_xor(neural, linear):
    features = np.random.default_rng(0).normal(size=(1_000, 2))
    xor = DatasetBandit(features * [1, 100] + [0, 5_000], features.prod(axis=1) > 0)
    assert simulate(xor, neural, 600, 4).mean_regret < 0.5 * simulate(xor, linear, 600, 4).mean_regret


def test_linear_and_neural_policies_beat_ucb1_on_wheel():
    context_free_regret = simulate(WheelBandit(), "ucb1", 800, 4).mean_regret
    for name in ("linucb", "neural_linucb"):
        assert simulate(WheelBandit(), name, 800, 4).mean_regret < context_free_regret / 4
