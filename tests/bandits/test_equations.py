"""Each equation against a hand-computed value or an independent implementation."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from explore_wrappers.bandits import (
    DLTV,
    IDS,
    UCB1,
    BayesUCB,
    DecayingEpsilonGreedy,
    EpsilonGreedy,
    QuantileDecayed,
    QuantileNaive,
    Thompson,
)
from explore_wrappers.bandits.inference import information
from explore_wrappers.bandits.inference.posteriors import Beta, Gaussian, sample_beta_cheng
from explore_wrappers.bandits.policies.frequentist import compute_kl_upper_bound
from explore_wrappers.bandits.policies.quantile import compute_quantile_update_direction
from explore_wrappers.utils.dltv import compute_upper_tail_std

hypothesis_settings = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def make_row(*values):
    return np.array([values], dtype=float)


def test_ucb1_index():
    policy = UCB1(3)
    policy.update([0, 0, 0, 1], [1, 0, 0.5, 0.25])
    expected = [0.5 + math.sqrt(2 * math.log(4) / 3), 0.25 + math.sqrt(2 * math.log(4)), math.inf]
    assert policy.scores(None)[0] == pytest.approx(expected)


@hypothesis_settings
@given(st.floats(0, 1), st.floats(-9, 1.3))
def test_kl_upper_bound_matches_bisection(mean, log_max_kl):
    max_kl, top = 10**log_max_kl, 1 - 1e-15

    def compute_excess_kl(q):
        return stats.entropy([mean, 1 - mean], [q, 1 - q]) - max_kl

    expected = (
        1.0 if mean >= top or compute_excess_kl(top) < 0 else optimize.bisect(compute_excess_kl, mean, top, xtol=1e-14)
    )
    assert compute_kl_upper_bound(make_row(mean), make_row(max_kl)).item() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("cls", "options", "rate"), [(EpsilonGreedy, {"epsilon": 0.3}, 0.3), (DecayingEpsilonGreedy, {"c": 1}, 0.2)]
)
def test_epsilon_is_fraction_of_random_pulls(cls, options, rate):
    runs = 20_000
    policy = cls(2, runs=runs, seed=0, **options)
    arms = np.tile([[0]] * 8 + [[1]], runs)
    policy.update(arms, 1.0 - arms)
    assert policy.select().mean() == pytest.approx(rate / 2, abs=0.008)


def test_conjugate_updates():
    beta = Thompson(1, prior=(2, 3))
    beta.update([0, 0, 0], [1, 1, 0])
    assert np.ravel(beta.get_posterior()) == pytest.approx([4, 4])
    gaussian = Thompson(1, posterior="gaussian", prior=(1, 2), noise_std=3)
    gaussian.update([0, 0], [4, 6])
    precision = 1 / 4 + 2 / 9
    assert np.ravel(gaussian.get_posterior()) == pytest.approx([(1 / 4 + 10 / 9) / precision, precision**-0.5])


@pytest.mark.parametrize(
    ("options", "distribution"),
    [({}, stats.beta(3, 2)), ({"posterior": "gaussian", "prior": (0, 1)}, stats.norm(0.5, 0.5))],
)
def test_bayes_ucb_rules(options, distribution):
    expected = {
        "quantile": distribution.ppf(1 - 1 / 4),
        "sigma": distribution.mean() + 2 * distribution.std(),
        "top": distribution.expect(lb=distribution.ppf(0.9), conditional=True),
    }
    for rule, value in expected.items():
        policy = BayesUCB(1, rule=rule, **options)
        policy.update([0, 0, 0], [1, 1, 0])
        assert policy.scores(None).item() == pytest.approx(value)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (1, 40), (40, 1), (1.3, 2), (700, 70), (3, 1e7), (1e9, 1e9)])
def test_vectorised_beta_sampler(a, b):
    samples = sample_beta_cheng(np.full(50_000, float(a)), np.full(50_000, float(b)), np.random.default_rng(0))
    assert stats.kstest(samples, stats.beta(a, b).cdf).pvalue > 0.001


def test_thompson_selection_matches_probability_of_optimality():
    runs = 30_000
    policy = Thompson(2, runs=runs, seed=0)
    policy.update(np.ones(runs, int), np.ones(runs))
    assert policy.select().mean() == pytest.approx(2 / 3, abs=0.01)  # P(Beta(2, 1) > U(0, 1))


def test_information_terms_for_two_uniform_arms():
    # The larger of two uniforms has mean 2/3 and the smaller 1/3.
    regret, gain = IDS(2).compute_regret_and_gain()
    assert regret == pytest.approx(make_row(1 / 6, 1 / 6))
    assert gain[0] == pytest.approx([math.log(2) - stats.entropy([1 / 3, 2 / 3])] * 2)


@pytest.mark.parametrize(
    "posterior",
    [
        Beta(make_row(1, 3, 40, 2), make_row(1, 2, 25, 9)),
        Beta(make_row(1_000, 1_050, 3, 1), make_row(99_000, 99_000, 400, 1)),  # click rates, and one unpulled arm
        Beta(make_row(900, 12, 1.5), make_row(1, 1, 1.5)),
        Gaussian(make_row(0, 0.5, 1), make_row(1, 0.4, 0.03)),
        Gaussian(make_row(5, 5.001, 0), make_row(1e-3, 1e-3, 100)),
    ],
)
def test_quadrature_agrees_with_monte_carlo(posterior):
    rng, size = np.random.default_rng(0), (400_000, posterior[0].size)
    samples = (rng.beta if isinstance(posterior, Beta) else rng.normal)(*posterior, size=size)
    wins = np.eye(size[1])[samples.argmax(axis=1)]
    best, std = information.compute_best_arm_statistics(posterior), posterior.std
    assert best.probability[0] == pytest.approx(wins.mean(axis=0), abs=0.003)
    assert best.mean_shift[0] / std == pytest.approx(wins.T @ (samples - posterior.mean) / size[0] / std, abs=0.005)
    regrets = samples.max(axis=1, keepdims=True) - samples
    error = information.compute_expected_regret(posterior.mean, best)[0] - regrets.mean(axis=0)
    assert (np.abs(error) < 4 * stats.sem(regrets)).all()


def test_variance_gain_for_two_normal_arms():
    upper_mean = integrate.quad(lambda x: 2 * x * stats.norm.pdf(x) * stats.norm.cdf(x), -9, 9)[0]
    gain = information.compute_variance_gain(
        information.compute_best_arm_statistics(Gaussian(make_row(0, 0), make_row(1, 1)))
    )
    assert gain[0] == pytest.approx([upper_mean**2] * 2, rel=1e-5)


@hypothesis_settings
@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(0.001, 1)), min_size=2, max_size=5))
def test_optimal_pair_minimizes_information_ratio(arms):
    regret, gain = np.array(arms).T
    weight, ratio = (part[0] for part in information.compute_optimal_mixtures(regret[None], gain[None]))
    i, j = np.unravel_index(ratio.argmin(), ratio.shape)
    mix = np.array([weight[i, j], 1 - weight[i, j]])
    assert (mix @ regret[[i, j]]) ** 2 / (mix @ gain[[i, j]]) == pytest.approx(ratio.min())
    random_mixtures = np.random.default_rng(0).dirichlet(np.full(len(arms), 0.3), 3_000)
    assert ratio.min() <= ((random_mixtures @ regret) ** 2 / (random_mixtures @ gain)).min() * (1 + 1e-9)


def test_ids_mixes_two_arms_in_the_optimal_proportion():
    runs = 5_000
    policy = IDS(2, runs=runs, seed=0, posterior="gaussian", prior=(0, 1))
    policy.update(np.zeros((200, runs), int), np.ones((200, runs)))
    regret, gain = (part[0] for part in policy.compute_regret_and_gain())
    weights = np.linspace(0, 1, 1_001)
    mixes = np.stack([1 - weights, weights], axis=1)
    best = weights[((mixes @ regret) ** 2 / (mixes @ gain)).argmin()]
    assert 0.05 < best < 0.95
    assert policy.select().mean() == pytest.approx(best, abs=0.015)


def test_quantile_equations():
    assert DLTV(1).compute_std(make_row(7, -9, 1, 3)) == pytest.approx(math.sqrt(16 / 8))
    direction = compute_quantile_update_direction(make_row(0, 2), np.array([1.0]), np.array([0.25, 0.75]))
    assert direction.tolist() == [[0.25, -0.25]]


def test_quantile_policy_scores():
    decay = math.sqrt(math.log(4) / 4)
    for cls, factor, compute_std in [
        (QuantileNaive, 1, np.std),
        (QuantileDecayed, decay, np.std),
        (DLTV, decay, lambda quantiles: compute_upper_tail_std(np.sort(quantiles))),
    ]:
        policy = cls(1, c=5)
        policy.update([0, 0, 0], [1, 2, 6])
        assert policy.scores(None).item() == pytest.approx(3 + 5 * factor * compute_std(policy.quantiles[0, 0]))


@pytest.mark.parametrize("scale", [0.1, 100])
def test_quantiles_converge_from_above_and_from_below(scale):
    distribution, shape = stats.lognorm(1, loc=50, scale=scale), (10_000, 8)
    policy = DLTV(1, runs=shape[1], n_quantiles=8)
    policy.update(np.zeros(shape, int), distribution.rvs(shape, random_state=0))
    learned = (policy.quantiles[:, 0] + policy.means).mean(axis=0)
    assert distribution.cdf(learned) == pytest.approx(policy.levels, abs=0.02)
