import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from explore_wrappers.bandits import EpsilonGreedy, LinearThompson, LinUCB, OverlapError, Thompson, evaluate_offline

LOG = pd.DataFrame({"arm": list("abab"), "reward": [1, 0, 3, 2], "propensity": [0.5, 0.25, 0.8, 0.5]})
TARGET = {"a": 0.4, "b": 0.6}  # the weights are 0.8, 2.4, 0.5 and 1.2
REPEAT_COUNT = 500


def get_values(result):
    return {name: estimate.value for name, estimate in result.estimates.items()}


def test_estimates_equal_hand_worked_values():
    estimators = ["replay", "ips", "snips", "doubly_robust"]
    result = evaluate_offline(LOG, TARGET, reward_predictions={"a": 2, "b": 0.5}, estimators=estimators)
    assert get_values(result) == pytest.approx(
        {
            "replay": (0.4 * 1 + 0.4 * 3 + 0.6 * 2) / 2,
            "ips": (0.8 + 1.5 + 2.4) / 4,
            "snips": 4.7 / 4.9,
            "doubly_robust": 1.1 + (0.8 * -1 + 2.4 * -0.5 + 0.5 * 1 + 1.2 * 1.5) / 4,
        }
    )
    assert result.effective_sample_size == pytest.approx(4.9**2 / (0.64 + 5.76 + 0.25 + 1.44))
    assert result.estimates["ips"].standard_error == pytest.approx(stats.sem([0.8, 0, 1.5, 2.4]))
    assert "replay is biased" in str(result) and "effective sample size is only 3.0" in str(result)
    assert result.to_frame().loc["ips", "value"] == pytest.approx(1.175)


def test_replay_is_a_default_only_for_equal_propensities():
    assert "replay" not in evaluate_offline(LOG, TARGET).estimates
    assert evaluate_offline(LOG.assign(propensity=0.5), {"a": 1}).estimates["replay"].value == 2


@pytest.mark.parametrize("feature_count", [0, 2])
def test_default_reward_model_equals_refitting_without_each_row(feature_count):
    rng, size = np.random.default_rng(0), feature_count + 1
    contexts, arms, rewards = rng.normal(5, 3, (30, feature_count)), rng.integers(2, size=30), rng.normal(size=30)
    x = np.column_stack([np.ones(30), (contexts - contexts.mean(0)) / contexts.std(0)])
    predictions = np.empty((30, 2))
    for row, arm in np.ndindex(30, 2):
        mask = (arms == arm) & (np.arange(30) != row)
        theta = np.linalg.solve(x[mask].T @ x[mask] + size * np.eye(size), x[mask].T @ (rewards[mask] - rewards.mean()))
        predictions[row, arm] = rewards.mean() + x[row] @ theta
    target = np.array([0.3, 0.7])
    expected = np.mean(predictions @ target + target[arms] / 0.5 * (rewards - predictions[np.arange(30), arms]))
    log = pd.DataFrame(contexts).assign(arm=arms, reward=rewards, propensity=0.5)
    result = evaluate_offline(log, {1: 0.7, 0: 0.3}, context_columns=range(feature_count))
    assert result.estimates["doubly_robust"].value == pytest.approx(expected)


@pytest.mark.parametrize("click_count", [0, 100, 500])
def test_interval_for_clicks_is_wilsons(click_count):
    log = pd.DataFrame({"arm": "a", "reward": np.arange(1_000) < click_count, "propensity": 1})
    estimate = evaluate_offline(log, {"a": 1}, confidence=0.9).estimates["ips"]
    expected = stats.binomtest(click_count, 1_000).proportion_ci(0.9, method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), rel=0.01)


def test_interval_equals_hand_worked_value():
    log = pd.DataFrame({"arm": "a", "reward": [5, 0, 0, 0, 0], "propensity": 1})
    # The deviations are 4 and four of -1. Their squares, cubes and fourth powers sum to 20, 60 and 260.
    shift = 1.96**2 * 60 / (20 * 5) / 2
    half_width = np.hypot(shift, stats.t.ppf(0.975, df=min(2 / (260 / 20**2 - 1 / 5), 4)))
    expected = (1, 1 + shift - half_width, 1 + shift + half_width, 1)
    assert evaluate_offline(log, {"a": 1}).estimates["ips"] == pytest.approx(expected, rel=1e-4)


def simulate_log(rng, scenario):
    """Return a log of 3 arms and one 0/1 feature, and the value of selecting arm 2 * feature with epsilon 0.3."""
    row_count, scale = (4_000, 0.03) if scenario == "rare_clicks" else (600, 1.0)
    means = scale * np.array([[0.5, 0.3, 0.1], [0.2, 0.4, 0.7]])
    logging = np.array([[0.15, 0.25, 0.6], [0.6, 0.3, 0.1]] if "skewed" in scenario else np.full((2, 3), 1 / 3))
    target = np.array([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]])
    feature = rng.integers(2, size=row_count)
    arms = (rng.random((row_count, 1)) > logging.cumsum(axis=1)[feature, :2]).sum(axis=1)
    rewards = rng.random(row_count) < means[feature, arms]
    if scenario == "skewed_revenue":
        rewards = rewards * rng.lognormal(-0.5, 1, row_count)
    log = pd.DataFrame({"x": feature, "arm": arms, "reward": rewards, "propensity": logging[feature, arms]})
    return log, dict(enumerate(target[feature].T)), (target * means).sum() / 2


@pytest.mark.long_unless({"scenario": "uniform_clicks"}, {"scenario": "skewed_revenue"})
@pytest.mark.parametrize("scenario", ["uniform_clicks", "rare_clicks", "skewed_clicks", "skewed_revenue"])
def test_95_percent_intervals_cover_the_true_value(scenario):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(REPEAT_COUNT):
        log, target, value = simulate_log(rng, scenario)
        estimates = evaluate_offline(log, target, context_columns=["x"]).estimates
        is_covered.append({name: estimate.low <= value <= estimate.high for name, estimate in estimates.items()})
    coverage = pd.DataFrame(is_covered).mean()
    print(scenario, coverage.to_dict())
    assert len(coverage) == (3 if "skewed" in scenario else 4) and coverage.between(0.92, 0.98).all(), coverage


@pytest.mark.parametrize("cls", [EpsilonGreedy, Thompson, LinUCB, LinearThompson])
def test_policy_equals_its_probabilities_under_each_rows_available_arms(cls):
    rng, is_contextual = np.random.default_rng(0), cls in (LinUCB, LinearThompson)
    sets = [[["a", "b", "c"], ["c", "a"]][index] for index in rng.integers(2, size=60)]
    log = pd.DataFrame({"arm": [rng.choice(arms) for arms in sets], "x": rng.normal(size=60), "available": sets})
    log = log.assign(reward=rng.random(60), propensity=[1 / len(arms) for arms in sets])
    policy = cls(arms=["c", "b", "a"], **({"n_features": 1} if is_contextual else {}))
    policy.update(["a", "b", "c"], [0.5, 1, 0], [[1], [1], [-1]] if is_contextual else None)
    table = pd.DataFrame(
        policy.get_action_probabilities([x] if is_contextual else None, available_arms=arms)
        for x, arms in zip(log["x"], sets, strict=True)
    )
    expected = pytest.approx(get_values(evaluate_offline(log, table, context_columns=["x"])))
    for available in (sets, ["" if len(arms) == 3 else "c | a" for arms in sets]):
        columns = {"context_columns": ["x"], "available_arms_column": "available"}
        assert get_values(evaluate_offline(log.assign(available=available), policy, **columns)) == expected
    assert policy.n_updates == 3


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(st.integers(0, 1_000), st.floats(0.1, 100), st.floats(-100, 100))
def test_estimates_ignore_row_order_and_follow_affine_rewards(seed, scale, offset):
    log, _, _ = simulate_log(np.random.default_rng(seed), "skewed_revenue")
    transformed = log.assign(reward=scale * log["reward"] + offset).sample(frac=1, random_state=seed)
    before, after = (evaluate_offline(rows, {0: 0.5, 2: 0.5}, context_columns=["x"]) for rows in (log, transformed))
    for name in ("snips", "doubly_robust"):
        assert after.estimates[name][:3] == pytest.approx(scale * np.array(before.estimates[name][:3]) + offset)


def test_logs_without_overlap_raise():
    feature = np.arange(200) % 2
    deterministic_log = pd.DataFrame({"arm": feature, "reward": 1 - feature, "propensity": 1.0})
    for target, message in [
        ({0: 0.9, "new": 0.1}, r"10.0% of the policy's decisions go to arms that the log lacks: \['new'\]"),
        ({0: feature, 1: 1 - feature}, "never selects the arm that a row logged"),
        ({0: 1.0}, "mean importance weight is 0.5"),
    ]:
        with pytest.raises(OverlapError, match=message):
            evaluate_offline(deterministic_log, target)
    assert evaluate_offline(deterministic_log, {0: 1 - feature, 1: feature}).estimates["ips"].value == 0.5
    with pytest.raises(OverlapError, match="was available"):
        evaluate_offline(deterministic_log.assign(available=feature), {0: 1}, available_arms_column="available")


def test_propensities_that_are_too_low_give_a_warning():
    log = pd.DataFrame({"arm": np.arange(200) % 2, "reward": np.arange(200), "propensity": 0.25})
    (warning,) = evaluate_offline(log, {0: 0.5, 1: 0.5}).warnings
    assert "mean importance weight is 2" in warning


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log": "log.csv"}, "read_log"),
        ({"log": LOG[:1]}, "at least 2 rows"),
        ({"log": LOG.assign(arm=[["a"]] * 4)}, "one arm per row"),
        ({"policy": "thompson"}, "must be a dict"),
        ({"policy": {"a": 0.5, "b": 0.4}}, "sum to 1; got 0.9"),
        ({"policy": {"a": [1, 1]}}, "one for each of the log's 4 rows"),
        ({"policy": pd.DataFrame({"a": 1.0}, index=[3, 2, 1, 0])}, "the log's index"),
        ({"policy": LinUCB(arms=["a", "b"], n_features=2)}, "n_features=2, but context_columns"),
        ({"policy": Thompson(arms=["a", "b"], runs=2)}, "single learner"),
        ({"reward_predictions": {"a": 1}}, "no entry for arm 'b'"),
        ({"estimators": ["dr"]}, "Unknown estimator"),
        ({"confidence": 95}, "confidence"),
        ({"log": LOG.assign(available="a"), "available_arms_column": "available"}, "Row 1 logs arm 'b'"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate_offline(**{"log": LOG, "policy": TARGET} | arguments)


def test_memory_does_not_grow_with_rows_times_arms():
    rng, row_count, arm_count = np.random.default_rng(0), 50_000, 400
    log = pd.DataFrame({"x": rng.normal(size=row_count), "arm": rng.integers(arm_count, size=row_count)})
    log = log.assign(reward=1.0, propensity=1 / arm_count)
    tracemalloc.start()
    result = evaluate_offline(log, LinUCB(arm_count, 1), context_columns=["x"])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.estimates["ips"].value == pytest.approx(1) and peak_bytes < row_count * arm_count * 8 / 4
