"""Conformance tests for every policy."""

import copy
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from explore_wrappers import bandits
from explore_wrappers.bandits import POLICIES, load_policy, make_policy
from tests.bandits.policies.helpers import CONTEXTUAL_POLICIES, build_policy, make_context, parametrize_policies


def run_policy(policy, name, steps, means=(0.2, 0.8, 0.4)):
    rng, arms = np.random.default_rng(1), []
    for _ in range(steps):
        arms.append(policy.select(make_context(name)))
        policy.update(arms[-1], rng.random() < means[arms[-1]], make_context(name))
    return arms


@parametrize_policies
def test_policy_learns_from_delayed_batched_rewards(name):
    options = {"memory": 500} if name.startswith("neural") else {}
    policy, rng, means = build_policy(name, **options), np.random.default_rng(0), np.array([0.05, 0.95, 0.1])
    pending, pulled = [], []
    for _ in range(100):
        pending.append([policy.select(make_context(name)) for _ in range(5)])
        if len(pending) > 2:
            arms = pending.pop(0)
            policy.update(arms, rng.random(5) < means[arms], make_context(name, 5))
            pulled += arms
    assert {type(arm) for arm in pulled} == {int}
    assert pulled[-200:].count(1) > 160


@parametrize_policies
@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0.0, 0.25, 1.0])), min_size=1, max_size=15))
def test_batch_update_equals_sequential_updates(name, pulls):
    batched, sequential = build_policy(name), build_policy(name)
    batched.update(*zip(*pulls, strict=True), make_context(name, len(pulls)))
    for arm, reward in pulls:
        sequential.update(arm, reward, make_context(name))
    np.testing.assert_equal(batched.state_dict(), sequential.state_dict())


@pytest.mark.parametrize("name", [name for name in POLICIES if not name.startswith("neural")])
def test_vectorized_run_matches_single_policy(name):
    rng = np.random.default_rng(0)
    arms, rewards = rng.integers(3, size=(20, 4)), rng.random((20, 4))
    batch, single = build_policy(name, runs=4), build_policy(name)
    batch.update(arms, rewards, make_context(name, 20, 4))
    single.update(arms[:, 2], rewards[:, 2], make_context(name, 20))
    for key, value in single.state_dict().items():
        if isinstance(value, np.ndarray):
            np.testing.assert_allclose(getattr(batch, key)[2], value[0])


@parametrize_policies
@pytest.mark.parametrize("rounds", [0, 3])
def test_ties_break_at_random(name, rounds):
    runs = 1_500
    policy = build_policy(name, runs=runs)
    for arm in [0, 1, 2] * rounds:
        policy.update(np.full(runs, arm), np.ones(runs), make_context(name, runs))
    pulls = np.bincount(policy.select(make_context(name, runs)), minlength=3)
    assert stats.chisquare(pulls).pvalue > 1e-4


def test_tie_break_selects_only_best_arms():
    policy = bandits.Greedy(4, seed=0)
    policy.update([0, 1, 2, 3], [1, 0, 1, 0])
    assert {policy.select() for _ in range(40)} == {0, 2}


@parametrize_policies
def test_invalid_input_raises_and_leaves_state_unchanged(name):
    policy = build_policy(name)
    run_policy(policy, name, 12)
    before = copy.deepcopy(policy.state_dict())
    single_context, batch_context = make_context(name), make_context(name, 2)
    cases = [
        ((0, float("nan"), single_context), "reward must be finite"),
        (([0, 1], [1, float("inf")], batch_context), "reward must be finite"),
        ((0, 1e300, single_context), "reward must be from"),
        ((0, None, single_context), "reward must be a number"),
        ((0, "1", single_context), "reward must be a number"),
        ((3, 1, single_context), "Unknown arm 3"),
        (([0, -1], [1, 1], batch_context), "Unknown arm -1"),
        ((0.5, 1, single_context), "Unknown arm"),
        (("a", 1, single_context), "Unknown arm"),
        (([0, 1], 1, batch_context), "shape"),
        (([[0]], [[1]], single_context), "shape"),
        ((0, 1, [1, 2, 3]), "context"),
    ]
    if name in CONTEXTUAL_POLICIES:
        cases += [
            ((0, 1), "context of shape"),
            ((0, 1, [1, np.nan]), "finite"),
            (([0, 1], [1, 1], single_context), "shape"),
        ]
    if name in ("kl_ucb", "thompson", "bayes_ucb", "ids"):
        cases += [((0, 1.5), "from 0 to 1"), (([0, 1], [1, -0.1]), "from 0 to 1")]
    for arguments, message in cases:
        with pytest.raises(ValueError, match=message):
            policy.update(*arguments)
    with pytest.raises(ValueError, match="context"):
        policy.select([1, 2, 3])
    policy.update([], [])
    np.testing.assert_equal(policy.state_dict(), before)


@pytest.mark.parametrize(
    ("name", "n_arms", "options", "message"),
    [
        ("ucb", 3, {}, "Did you mean 'ucb1'"),
        ("ucb1", 0, {}, "n_arms"),
        ("ucb1", 10**9, {}, "n_arms"),
        ("ucb1", 1_000, {"runs": 10**7}, "limit"),
        ("ucb1", 3, {"c": float("nan")}, "finite"),
        ("ucb1", 3, {"seed": -1}, "seed"),
        ("epsilon_greedy", 3, {"epsilom": 1}, "Did you mean 'epsilon'"),
        ("epsilon_greedy", 3, {"epsilon": 2}, "from 0 to 1"),
        ("thompson", 3, {"posterior": "gauss"}, "Did you mean 'gaussian'"),
        ("thompson", 3, {"prior": (0, 1)}, "prior"),
        ("thompson", 3, {"prior": 1}, "prior"),
        ("bayes_ucb", 3, {"rule": "tpo"}, "rule"),
        ("ids", 3, {"prior": (0.5, 0.5)}, "1 or more"),
        ("ids", 5_000, {}, "n_arms for IDS .* 1,?000"),
        ("dltv", 3, {"c": [1, 2]}, "one for each run"),
        ("linucb", 3, {}, "needs contexts"),
        ("linucb", 3, {"n_features": 10**4}, "limit"),
        ("linucb", 3, {"n_features": 2, "ridge": 0}, "ridge"),
    ],
)
def test_invalid_options_raise(name, n_arms, options, message):
    with pytest.raises(ValueError, match=message):
        make_policy(name, n_arms, **options)


@parametrize_policies
def test_loaded_policy_resumes_exactly(name, tmp_path):
    path = tmp_path / "a $policy {0}.safetensors"
    original, in_place = build_policy(name, seed=5), build_policy(name, seed=5)
    run_policy(original, name, 33)
    original.save(path)
    in_place.load(path)
    expected = run_policy(original, name, 20)
    for restored in (in_place, load_policy(path, seed=5)):
        assert run_policy(restored, name, 20) == expected
        np.testing.assert_equal(restored.state_dict(), original.state_dict())


@pytest.mark.parametrize("saved_seed", [None, 0])
def test_loads_have_independent_random_streams_unless_seeded(saved_seed, tmp_path):
    def select_arms(policy):
        return tuple(policy.select() for _ in range(20))

    def load_in_place(seed):
        (policy := bandits.Thompson(10, seed=seed)).load(path)
        return policy

    bandits.Thompson(10, seed=saved_seed).save(path := tmp_path / "policy")
    for load in (load_in_place, lambda seed: load_policy(path, seed=seed)):
        assert len({select_arms(load(seed)) for seed in (None, None, 1, 2)}) == 4
        assert select_arms(load(1)) == select_arms(load(1))


def test_mismatched_or_corrupt_file_raises(tmp_path):
    path = tmp_path / "policy"
    bandits.UCB1(3).save(path)
    for other in (bandits.UCB1(4), bandits.UCB1(3, c=2), bandits.Thompson(3)):
        with pytest.raises(ValueError, match="saved with"):
            other.load(path)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(ValueError, match="damaged"):
        load_policy(path)


@pytest.mark.parametrize("name", ["thompson", "bayes_ucb", "ids"])
def test_default_gaussian_prior_handles_large_means(name):
    env = bandits.GaussianBandit(means=[1_000, 1_001, 1_003])
    assert bandits.simulate(env, name, 200, 30).per_run.max() < 40


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [("kl_ucb", {})]
    + [(name, {"posterior": kind}) for name in ("thompson", "bayes_ucb", "ids") for kind in ("beta", "gaussian")],
)
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(st.integers(-1, 10), st.floats(0, 1)), min_size=3, max_size=3))
def test_scores_are_not_nan_for_extreme_counts(name, options, arms):
    policy = build_policy(name, **options)
    policy.counts[0] = [int(10.0**exponent) for exponent, _ in arms]
    policy.sums[0] = policy.counts[0] * [mean for _, mean in arms] * (1e12 if "gaussian" in options.values() else 1)
    policy.n_updates = int(policy.counts.sum())
    assert not np.isnan(policy.scores(None)).any()
    if name == "ids":
        assert np.isfinite(policy.compute_regret_and_gain()).all()


@parametrize_policies
def test_single_arm_is_always_selected(name):
    options = {"n_features": 2} if name in CONTEXTUAL_POLICIES else {}
    assert run_policy(make_policy(name, 1, **options), name, 5) == [0] * 5


def test_custom_policy_simulates_and_load_policy_rejects_it(tmp_path):
    @dataclass(eq=False, kw_only=True)
    class OptimisticPolicy(bandits.CountingPolicy):
        prior_sum: float = 1.0

        def scores(self, contexts):
            return (self.sums + self.prior_sum) / (self.counts + 1)

    assert (
        bandits.simulate(bandits.BernoulliBandit(means=[0, 1]), OptimisticPolicy, 50, 5, prior_sum=2).mean_regret == 1
    )
    OptimisticPolicy(2).save(tmp_path / "policy")
    with pytest.raises(ValueError, match="custom class"):
        load_policy(tmp_path / "policy")


def test_importing_does_not_load_torch_or_pandas():
    code = "import sys, explore_wrappers.bandits; sys.exit('torch' in sys.modules or 'pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
