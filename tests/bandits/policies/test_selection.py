"""Action probabilities, batch selection and top-k."""

import copy
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from explore_wrappers.bandits import UCB1, EpsilonGreedy, LinearThompson, LinUCB, Thompson
from tests.bandits.policies.helpers import build_policy, make_context, parametrize_policies, select_many, train_policy

ARMS = ["a", "b", "c", "d"]


def assert_frequencies_match(selected, probabilities):
    counts = Counter(selected)
    assert sum(probabilities.values()) == pytest.approx(1)
    for arm, probability in probabilities.items():
        margin = 4 * (probability * max(1 - probability, 0) / len(selected)) ** 0.5 + 2 * probabilities.error + 1e-12
        assert abs(counts[arm] / len(selected) - probability) <= margin, (arm, counts, probabilities)


@parametrize_policies
@pytest.mark.parametrize("call_count", [300, pytest.param(5_000, marks=pytest.mark.long)])
def test_probabilities_match_select_frequencies(name, call_count):
    policy, context = train_policy(build_policy(name, arms=ARMS), name, 12), make_context(name)
    for available_arms in (None, ["d", "a", "b"]):
        selected = [policy.select(context, available_arms=available_arms) for _ in range(call_count)]
        assert_frequencies_match(selected, policy.get_action_probabilities(context, available_arms=available_arms))
    assert "c" not in selected


@parametrize_policies
@pytest.mark.parametrize("pull_count", [0, 2, 12])
def test_probabilities_match_batch_and_top_k_frequencies(name, pull_count):
    policy, context = train_policy(build_policy(name, arms=ARMS), name, pull_count), make_context(name)
    assert_frequencies_match(select_many(policy, name, 8_000).tolist(), policy.get_action_probabilities(context))
    available = {"available_arms": {"a", "b", "d"}}
    rankings = select_many(policy, name, 3_000, k=3, **available)
    assert {frozenset(ranking) for ranking in rankings.tolist()} == {frozenset("abd")}
    for position in range(2):
        probabilities = policy.get_action_probabilities(context, position=position, **available)
        assert_frequencies_match(rankings[:, position].tolist(), probabilities)


def test_epsilon_greedy_probabilities_are_exact():
    policy = EpsilonGreedy(arms=ARMS, epsilon=0.3)
    policy.update(ARMS, [1, 1, 0, 2])
    probabilities = policy.get_action_probabilities(available_arms=["a", "b", "c"])
    assert (probabilities, probabilities.error) == (pytest.approx({"a": 0.45, "b": 0.45, "c": 0.1, "d": 0}), 0)


def test_top_k_is_in_descending_order():
    policy = UCB1(arms=ARMS)
    policy.update(ARMS, [0.1, 0.7, 0.4, 0.9])
    assert policy.select(k=3) == ["d", "b", "c"]
    assert policy.select(k=1, available_arms=["a", "c"]) == ["c"]


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.lists(st.tuples(st.integers(0, 6), st.floats(0, 1)), min_size=2, max_size=4))
def test_thompson_probabilities_are_within_their_error_of_scipy(arms):
    policy, counts = Thompson(len(arms)), np.array([10**exponent for exponent, _ in arms])
    sums = counts * [mean for _, mean in arms]
    policy.warm_start(range(len(arms)), counts, sums)
    a, b, levels = 1 + sums, 1 + counts - sums, np.linspace(0, 1, 20_001)
    cdfs = stats.beta.cdf(stats.beta.ppf(levels, a[0], b[0])[:, None], a[1:], b[1:])
    probabilities = policy.get_action_probabilities()
    assert abs(probabilities[0] - integrate.trapezoid(cdfs.prod(axis=1), levels)) < probabilities.error + 3e-5 < 1e-3


def test_linear_thompson_probabilities_for_a_batch_of_contexts():
    policy = LinearThompson(2, 1, alpha=2)
    policy.update(0, 4, [1])  # theta ~ N(2, 4 / 2) for arm 0, and N(0, 4) for arm 1
    expected = stats.norm.cdf(2 / 6**0.5)
    assert policy.get_action_probabilities([[3], [-1], [0]])[0] == pytest.approx(
        [expected, 1 - expected, 0.5], abs=1e-5
    )
    policy.alpha = 0
    assert policy.get_action_probabilities([1]) == pytest.approx({0: 1, 1: 0})


def test_monte_carlo_estimate_is_positive_and_leaves_the_random_stream_unchanged():
    policy = Thompson(3, prior=(0.5, 0.5), seed=0)
    policy.warm_start([0, 1, 2], [2, 3, 1_000], [2, 2, 0])
    state = copy.deepcopy(policy.state_dict())
    probabilities = policy.get_action_probabilities(sample_count=2_500)
    np.testing.assert_equal(policy.state_dict(), state)
    assert probabilities.error == pytest.approx(1.96 * 0.5 / 50) and 0 < probabilities[2] < 1 / 2_500
    assert_frequencies_match(policy.select_batch(size=20_000).tolist(), probabilities)


def test_subclass_that_overrides_scores_inherits_no_formula():
    class NoisyPolicy(UCB1):
        def scores(self, contexts):
            return np.array([[self.rng.random(), 0.25]])

    policy = NoisyPolicy(2, seed=1)
    assert policy.get_action_probabilities() == pytest.approx({0: 0.75, 1: 0.25}, abs=0.02)
    assert policy.select_batch(size=2_000).mean() == pytest.approx(0.25, abs=0.04)


def test_large_batch_follows_updates_and_loads(tmp_path):
    rng, policy = np.random.default_rng(0), LinUCB(20, 3, alpha=5)
    requests = rng.normal(size=(2_000, 3))

    def check_batch():
        probabilities = np.array(list(policy.get_action_probabilities(requests).values()))
        assert probabilities[policy.select_batch(requests), np.arange(2_000)].all()

    policy.save(tmp_path / "initial")
    for _ in range(2):
        check_batch()
        policy.update(rng.integers(20, size=100), rng.normal(size=100), rng.normal(size=(100, 3)))
    check_batch()
    policy.load(tmp_path / "initial")
    assert stats.chisquare(np.bincount(policy.select_batch(requests), minlength=20)).pvalue > 1e-4
    assert policy.select_batch(np.empty((0, 3))).shape == (0,)
