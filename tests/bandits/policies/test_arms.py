"""Named arms, changes to the set of arms, priors, warm starts and discounting."""

import copy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.bandits import IDS, UCB1, Greedy, LinUCB, Thompson, load_policy
from explore_wrappers.utils.serialization import load_state
from tests.bandits.policies.helpers import (
    CONTEXTUAL_POLICIES,
    build_policy,
    make_context,
    parametrize_policies,
    select_many,
    train_policy,
)

NAMES = ["red", "007", 12]
V1_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "v1" / "bandits"


def get_arm_state(policy, arm):
    index = policy.arms.index(arm)
    names = ("counts", "sums", "quantiles", "spreads", "theta", "factor")
    state = {name: getattr(policy, name)[:, index].copy() for name in names if hasattr(policy, name)}
    if hasattr(policy, "layers"):
        state["head"] = [part[..., index].copy() for part in policy.layers[-1]]
        state["memory"] = policy.past_rewards[(policy.past_arms == index) & (policy.past_rewards != 0)]
        state["hidden"] = copy.deepcopy(policy.layers[:-1])
    assert state
    return state


@parametrize_policies
def test_named_arms_behave_as_their_indices(name):
    named, indexed = (train_policy(build_policy(name, **options), name) for options in ({"arms": NAMES}, {}))
    np.testing.assert_equal(named.state_dict(), indexed.state_dict())
    context = make_context(name)
    assert [named.select(context) for _ in range(5)] == [NAMES[indexed.select(context)] for _ in range(5)]
    assert select_many(named, name, 5).tolist() == [NAMES[index] for index in select_many(indexed, name, 5)]


@parametrize_policies
@pytest.mark.parametrize("options", [{}, {"arms": NAMES, "discount": 0.9}], ids=["integers", "names"])
def test_changing_arms_keeps_other_arms_state_across_save_and_load(name, options, tmp_path):
    policy = train_policy(build_policy(name, **options), name)
    first, removed, last = policy.arms
    expected = [get_arm_state(policy, arm) for arm in (first, last)]
    for change, arm in (("add_arm", "green"), ("remove_arm", removed), ("add_arm", removed)):
        getattr(policy, change)(arm)
        policy.save(tmp_path / "policy")
        loaded = load_policy(tmp_path / "policy", seed=0)
        for candidate in (policy, loaded):
            np.testing.assert_equal([get_arm_state(candidate, arm) for arm in (first, last)], expected)
    assert loaded.arms == (first, last, "green", removed)
    initial_state = get_arm_state(build_policy(name, **options), first)
    for key in initial_state.keys() - {"head", "hidden"}:
        np.testing.assert_equal(get_arm_state(loaded, removed)[key], initial_state[key])
    np.testing.assert_equal(train_policy(loaded, name).state_dict(), train_policy(policy, name).state_dict())


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1, 2, 5, "a", "b"])), max_size=25))
def test_counts_match_a_dict_under_any_sequence_of_changes(operations):
    policy, expected = Greedy(3), dict.fromkeys(range(3), 0)
    for is_update, arm in operations:
        if arm not in expected:
            policy.add_arm(arm)
            expected[arm] = 0
        elif is_update:
            policy.update(arm, 1.0)
            expected[arm] += 1
        elif len(expected) > 1:
            policy.remove_arm(arm)
            del expected[arm]
    assert list(zip(policy.arms, policy.counts[0], strict=True)) == list(expected.items())


@parametrize_policies
def test_version_1_file_loads_whole_and_takes_a_new_arm(name):
    path = V1_DIRECTORY / f"{name}.safetensors"
    policy = load_policy(path, seed=0)
    np.testing.assert_equal(policy.state_dict(), load_state(path, kind="bandit policy", version=1)["state"])
    policy.add_arm("new")
    assert policy.select(make_context(name), available_arms=["new"]) == "new"
    assert (policy.arms, policy.discount) == ((0, 1, 2, "new"), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda policy: policy.add_arm("a"), "Duplicate arm 'a'"),
        (lambda policy: policy.add_arm("7"), "Duplicate arm '7'"),
        (lambda policy: policy.add_arm(1.5), "string or an integer"),
        (lambda policy: policy.add_arm("c", prior=(0.5, 1)), "1 or more"),
        (lambda policy: policy.remove_arm("c"), "Unknown arm 'c'"),
        (lambda policy: policy.update(["a", 0], [1, 1]), "Unknown arm 0"),
        (lambda policy: policy.select(available_arms=[]), "at least one arm"),
        (lambda policy: policy.select(available_arms="a"), "must be a list"),
        (lambda policy: policy.select(available_arms=["a", "c"]), "Unknown arm 'c'"),
        (lambda policy: policy.select(available_arms=["a", "a"], k=2), "k=2 exceeds"),
        (lambda policy: policy.select_batch(5), "size=N"),
        (lambda policy: policy.get_action_probabilities(position=2), "position"),
        (lambda policy: policy.warm_start(["a", 7], [5, 5], [1, 6]), "reward_sums / counts must be from 0 to 1"),
        (lambda policy: policy.warm_start("a", 0.5, 0), "counts must be integers"),
        (lambda policy: policy.warm_start(["a", 7], [5], [1]), "one length"),
        (lambda _: Thompson(["a", "b"]), r"arms=\["),
        (lambda _: Thompson(3, arms=["a"]), "Omit n_arms"),
        (lambda _: Thompson(2, discount=0), "discount"),
        (lambda _: Thompson(2, arm_priors={"a": (1, 1)}), "Unknown arm"),
        (lambda _: Thompson(2, runs=2).select(k=1), "single learner"),
        (lambda _: Thompson(1).remove_arm(0), "only arm"),
        (lambda _: build_policy("dltv").warm_start(0, 5, 1), "individual rewards"),
        (lambda _: build_policy("neural_linucb").warm_start(0, 5, 1, [1, 1]), "individual rewards"),
    ],
)
def test_invalid_call_raises_and_changes_nothing(call, message):
    policy = train_policy(IDS(arms=["a", 7]), "ids")
    before = copy.deepcopy((policy.get_options(), policy.state_dict()))
    with pytest.raises(ValueError, match=message):
        call(policy)
    np.testing.assert_equal((policy.get_options(), policy.state_dict()), before)


def test_load_rejects_the_same_arms_in_another_order(tmp_path):
    Thompson(arms=["a", "b"]).save(tmp_path / "policy")
    with pytest.raises(ValueError, match="saved with arms="):
        Thompson(arms=["b", "a"]).load(tmp_path / "policy")


def test_each_arm_keeps_its_prior(tmp_path):
    policy = Thompson(arms=["a", "b", "c"], prior=(1, 9), arm_priors={"a": (5, 5), "b": (2, 3)})
    policy.update(["b", "c"], [1, 0])
    policy.add_arm("d", prior=(7, 8))
    policy.remove_arm("a")
    policy.add_arm("a")
    policy.save(tmp_path / "policy")
    assert np.array(load_policy(tmp_path / "policy").get_posterior())[:, 0].tolist() == [[3, 1, 7, 1], [3, 10, 8, 9]]


@pytest.mark.parametrize("name", ["ucb1", "thompson", "linucb"])
def test_warm_start_equals_individual_updates(name):
    arms, counts, sums = ["red", 12, "red", "007"], [4, 2, 1, 0], [3, 1, 0, 0]
    contexts = np.array([[1, 2], [0, 1], [3, -1], [5, 5]]) if name in CONTEXTUAL_POLICIES else None
    aggregated, individual = build_policy(name, arms=NAMES), build_policy(name, arms=NAMES)
    aggregated.warm_start(arms, counts, sums, contexts)
    groups = np.repeat(range(4), counts)
    individual.update([arms[i] for i in groups], [1, 1, 1, 0, 1, 0, 0], None if contexts is None else contexts[groups])
    assert aggregated.n_updates == 7
    context = make_context(name, 1)
    np.testing.assert_allclose(aggregated.scores(context), individual.scores(context))


@pytest.mark.parametrize("batch_size", [1, 3])
def test_discounted_ucb_index(batch_size):
    policy, arms, rewards = UCB1(2, discount=0.5), [0, 1, 1], [0.8, 1.0, 0.0]
    for start in range(0, 3, batch_size):
        policy.update(arms[start : start + batch_size], rewards[start : start + batch_size])
    # The weights are 1/4, 1/2 and 1, so t = 1.75.
    expected = [0.8 + (2 * np.log(1.75) / 0.25) ** 0.5, 0.5 / 1.5 + (2 * np.log(1.75) / 1.5) ** 0.5]
    assert policy.scores(None)[0] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "pull_count"), [("linucb", 400), ("neural_linucb", 43)])
def test_discounted_regression_is_weighted_ridge(name, pull_count):
    rng, discount, policy = np.random.default_rng(0), 0.9, build_policy(name, discount=0.9, ridge=2.0)
    contexts, rewards = rng.normal(size=(pull_count, 2)), rng.normal(size=pull_count)
    arms = rng.integers(2, size=pull_count)  # arm 2 is never pulled, and must stay at its prior
    policy.update(arms, rewards, contexts)
    x, weights = policy.compute_regressors(contexts[None])[0], discount ** np.arange(pull_count)[::-1]
    if name == "neural_linucb":
        weights[:15] = 0  # these had left the memory of 25 at the last refit, after pull 40
    for arm in range(3):
        weighted = x.T * (weights * (arms == arm))
        covariance = np.linalg.inv(weighted @ x + 2 * np.eye(x.shape[1]))
        np.testing.assert_allclose(policy.factor[0, arm] @ policy.factor[0, arm].T, covariance, atol=1e-6)
        np.testing.assert_allclose(policy.theta[0, arm], covariance @ weighted @ rewards, atol=1e-6)


@pytest.mark.parametrize("name", ["epsilon_greedy", "thompson", "linucb"])
def test_discounting_tracks_a_change_of_best_arm(name):
    def count_best_pulls(discount):
        policy, context, best_pulls = build_policy(name, discount=discount), make_context(name), 0
        policy.warm_start([0, 1, 2], [5_000] * 3, [4_500, 500, 500], make_context(name, 3))
        for _ in range(400):
            arm = policy.select(context)
            policy.update(arm, 0.9 if arm == 2 else 0.1, context)
            best_pulls += arm == 2
        return best_pulls

    assert count_best_pulls(1.0) < 30 < 130 < count_best_pulls(0.95)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["greedy", "ucb1", "kl_ucb", "bayes_ucb", "thompson", "ids"])
@pytest.mark.parametrize("pull_count", [29, 2_000])
def test_scores_are_not_nan_as_a_discounted_count_underflows(name, pull_count):
    policy = build_policy(name, discount=0.5)
    policy.update([0, 1] + [2] * pull_count, [1, 0.3] + [0.5] * pull_count)
    assert not np.isnan(policy.scores(None)).any()


def test_arms_of_independent_runs_can_change():
    policy = LinUCB(arms=["a", "b"], n_features=1, runs=2, alpha=0)
    policy.add_arm("c")
    policy.update(["c", "b"], [1, 1], [[1], [1]])
    policy.remove_arm("a")
    assert policy.select([[1], [1]]).tolist() == ["c", "b"]
