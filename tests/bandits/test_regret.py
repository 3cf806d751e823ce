"""`simulate`, and the published regrets."""

import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from explore_wrappers.bandits import BernoulliBandit, GaussianBandit, SkewedBandit, Thompson, simulate

# Mean regret and its standard error: 10 arms resampled for each of 2,000 runs of 1,000 pulls.
REFERENCE_REGRETS = [
    (BernoulliBandit, "ucb1", 130.4, 0.5),
    (BernoulliBandit, "thompson", 27.7, 0.5),
    (GaussianBandit, "thompson", 68.1, 1.0),
    (GaussianBandit, "bayes_ucb", 63.5, 1.0),
]


def assert_regret_matches(regret, mean, stderr):
    assert abs(regret.mean_regret - mean) < 3 * math.hypot(regret.stderr, stderr)


def assert_lower_regret(better, worse):
    assert stats.ttest_rel(better.per_run, worse.per_run, alternative="less").pvalue < 0.01


@pytest.mark.parametrize(("env", "name", "mean", "stderr"), REFERENCE_REGRETS)
def test_independently_reproduced_regrets(env, name, mean, stderr):
    assert_regret_matches(simulate(env(), name, 1_000, 2_000), mean, stderr)


@pytest.mark.long
def test_published_bayes_ucb_regret():
    assert_regret_matches(simulate(BernoulliBandit(), "bayes_ucb", 1_000, 2_000), 22.8, 0.5)


@pytest.mark.long
@pytest.mark.parametrize(("env", "mean", "stderr"), [(BernoulliBandit, 18.0, 0.5), (GaussianBandit, 58.4, 1.0)])
def test_ids_has_its_published_regret_and_beats_thompson(env, mean, stderr):
    ids = simulate(env(), "ids", 1_000, 2_000)
    assert_regret_matches(ids, mean, stderr)
    assert_lower_regret(ids, simulate(env(), "thompson", 1_000, 2_000))


@pytest.mark.parametrize("env", [BernoulliBandit, GaussianBandit])
def test_ids_beats_thompson_on_a_short_horizon(env):
    assert_lower_regret(simulate(env(), "ids", 250, 300), simulate(env(), "thompson", 250, 300))


def test_kl_ucb_beats_ucb1():
    assert_lower_regret(simulate(BernoulliBandit(), "kl_ucb", 300, 50), simulate(BernoulliBandit(), "ucb1", 300, 50))


@pytest.mark.long
def test_without_decay_regret_is_linear():
    env = GaussianBandit(means=[1.0] + [0.5] * 9, std=5, best_std=1)
    growth = {}
    for name in ("quantile_naive", "quantile_decayed", "dltv"):
        half, full = (simulate(env, name, horizon, 20).per_run for horizon in (50_000, 100_000))
        growth[name] = np.median(full / half)  # the median, as some runs converge to a suboptimal arm
    assert growth["quantile_naive"] > 1.9
    assert max(growth["quantile_decayed"], growth["dltv"]) < 1.1


def test_truncation_helps_on_skewed_arms():
    # Truncation halves a symmetric distribution's std, so these two values of c are equivalent except for skew.
    truncated = simulate(SkewedBandit(), "dltv", 2_000, 200, c=12)
    assert_lower_regret(truncated, simulate(SkewedBandit(), "quantile_decayed", 2_000, 200, c=6))


def test_simulate_matches_gymnasium_loop():
    env, sequential_regrets = gym.make("explore/BernoulliBandit-v0", means=[0.3, 0.6, 0.5]), np.zeros(80)
    for run in range(len(sequential_regrets)):
        policy = Thompson(3, seed=run)
        for step in range(60):
            env.reset(seed=None if step else 1_000 + run)
            _, reward, _, _, info = env.step(arm := policy.select())
            policy.update(arm, reward)
            sequential_regrets[run] += info["regret"]
    assert_regret_matches(simulate(env, Thompson, 60, 2_000), sequential_regrets.mean(), stats.sem(sequential_regrets))


def test_regret_curve_and_confidence_interval():
    regret = simulate(BernoulliBandit(means=[0.2, 0.8]), "epsilon_greedy", 1_234, 100, epsilon=1)
    assert (regret.steps[0], regret.steps[-1]) == (1, 1_234)
    assert len(regret.steps) <= 200
    assert regret.curve == pytest.approx(0.3 * regret.steps, rel=0.02, abs=0.5)
    assert regret.stderr == pytest.approx(stats.sem(regret.per_run))
    assert regret.margin[-1] == pytest.approx(1.9842 * regret.stderr, rel=1e-4)


def test_arms_are_resampled_unless_fixed():
    resampled = simulate(GaussianBandit(), "greedy", 10, 5)  # one pull of each arm
    fixed = simulate(GaussianBandit(problem_seed=0), "greedy", 10, 5)
    assert np.ptp(resampled.per_run) > 1
    assert np.ptp(fixed.per_run) < 1e-9
    assert resampled.lai_robbins is None
    assert fixed.lai_robbins > 0
    assert simulate(GaussianBandit(), "ucb1", 10, 5).per_run == pytest.approx(resampled.per_run)


def test_seed_determines_result():
    first, repeated, other = (simulate(BernoulliBandit(), "thompson", 30, 5, seed=seed) for seed in (1, 1, 2))
    assert first.per_run.tolist() == repeated.per_run.tolist() != other.per_run.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("explore/BernouliBandit-v0", "ucb1"), "Did you mean 'explore/BernoulliBandit-v0'"),
        (("CartPole-v1", "ucb1"), "not a BanditEnv"),
        ((GaussianBandit(), "kl_ucb"), "rewards from 0 to 1"),
        ((BernoulliBandit(), "linucb"), "needs contexts"),
        ((BernoulliBandit(), Thompson(10)), "name or class"),
        ((BernoulliBandit(), "ucb1", 0), "horizon"),
        ((BernoulliBandit(), "ucb1", 10, 0), "runs"),
        ((BernoulliBandit(), "ucb1", 10**7, 10**6), "horizon x runs"),
        ((BernoulliBandit(), "ucb1", 1, 10**8), "limit"),
    ],
)
def test_invalid_simulation_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        simulate(*arguments)
