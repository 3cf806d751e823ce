"""Batch decisions compared with MABWiser, and off-policy evaluation compared with Open Bandit Pipeline (OBP)."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from mabwiser.mab import MAB, LearningPolicy
from obp import ope
from scipy.linalg import toeplitz
from sklearn.linear_model import Ridge
from speed.measure import measure_cpu_seconds, time_interleaved

from explore_wrappers.bandits import evaluate_offline, make_policy
from zoo.utils.tables import format_markdown_table

ARM_COUNT, FEATURE_COUNT, BATCH_SIZE = 100, 50, 10_000
PEER_POLICIES = {
    "linucb": LearningPolicy.LinUCB(alpha=1, l2_lambda=1),
    "linear_thompson": LearningPolicy.LinTS(alpha=1, l2_lambda=1),
    "thompson": LearningPolicy.ThompsonSampling(),
    "ucb1": LearningPolicy.UCB1(alpha=1),
}
BATCH_CASES = [  # policy, pulls per arm, correlation of adjacent features
    *(("linucb", pulls_per_arm, 0) for pulls_per_arm in (5, 20, 40, 50, 100, 1_000)),
    *(("linucb", pulls_per_arm, 0.8) for pulls_per_arm in (20, 40, 100, 1_000)),
    *(("linear_thompson", pulls_per_arm, 0) for pulls_per_arm in (20, 1_000)),
    ("thompson", 1_000, 0),
    ("ucb1", 1_000, 0),
]
BATCH_REPEATS = 9
LOG_ARM_COUNT, LOG_FEATURE_COUNT, LOG_ROW_COUNT, BOOTSTRAP_SAMPLES = 10, 5, 1_000_000, 100


def measure_batch_rates(name, pulls_per_arm, correlation):
    rng, pull_count, is_contextual = np.random.default_rng(0), ARM_COUNT * pulls_per_arm, "lin" in name
    mixing = np.linalg.cholesky(toeplitz(correlation ** np.arange(FEATURE_COUNT)), upper=True)
    contexts, requests = (rng.normal(size=(count, FEATURE_COUNT)) @ mixing for count in (pull_count, BATCH_SIZE))
    arms = rng.integers(ARM_COUNT, size=pull_count)
    weights = rng.normal(size=(ARM_COUNT, FEATURE_COUNT)) / FEATURE_COUNT**0.5
    rewards = np.vecdot(contexts, weights[arms]) + rng.normal(size=pull_count)
    history = (arms, rewards, contexts) if is_contextual else (arms, (rewards > 0).astype(int))
    policy = make_policy(name, ARM_COUNT, seed=0, **({"n_features": FEATURE_COUNT} if is_contextual else {}))
    policy.update(*history)
    peer = MAB(list(range(ARM_COUNT)), PEER_POLICIES[name])
    peer.fit(*history)
    select = partial(policy.select_batch, **({"contexts": requests} if is_contextual else {"size": BATCH_SIZE}))

    def update_and_select(rows):
        policy.update(*(column[rows] for column in history))
        select()

    if name == "linucb":
        assert select().tolist() == peer.predict(requests)
    updates = (partial(update_and_select, rows) for rows in (0, np.unique(arms, return_index=True)[1]))
    *seconds, peer_seconds = time_interleaved(select, *updates, partial(peer.predict, requests), repeats=BATCH_REPEATS)
    rates = [f"{BATCH_SIZE / elapsed:,.0f}" for elapsed in (seconds[0], peer_seconds)]
    return [*rates, *(f"{peer_seconds / elapsed:.1f}" for elapsed in seconds)]


def make_batch_sections():
    header = ["policy", "pulls per arm", "correlation", "ours, decisions/s", "MABWiser, decisions/s", "ratio"]
    rows = [
        [f"`{name}`", f"{pulls:,}", correlation, *measure_batch_rates(name, pulls, correlation)]
        for name, pulls, correlation in BATCH_CASES
    ]
    return [
        "### `select_batch`",
        f"{BATCH_SIZE:,} requests, {ARM_COUNT} arms and {FEATURE_COUNT} normal features, beside MABWiser's `predict` "
        "on the same batch. The correlation is that of adjacent features. "
        "Both have learned the same uniformly random pulls, whose linear signal and noise have "
        "variance 1. Both LinUCBs return the same arms. A linear policy skips the arms that cannot win, which is "
        "hardest with about as many pulls per arm as features. It recomputes an arm's bounds in the first batch "
        "after its update; the last two ratios include those updates. `thompson` and `ucb1` ignore the features. "
        "Timing noise can change a ratio by a third between runs.",
        format_markdown_table([*header, "after updating one arm", "after updating all"], rows),
    ]


def make_offline_jobs(row_count):
    """Return our evaluation, OBP's, and OBP's point estimates from a fitted reward model, all on one random log."""
    rng = np.random.default_rng(0)
    contexts, arms = rng.normal(size=(row_count, LOG_FEATURE_COUNT)), rng.integers(LOG_ARM_COUNT, size=row_count)
    rewards = (rng.random(row_count) < 0.05 + 0.01 * arms * (contexts[:, 0] > 0)).astype(int)
    probabilities = np.eye(LOG_ARM_COUNT)[(contexts @ rng.normal(size=(LOG_FEATURE_COUNT, LOG_ARM_COUNT))).argmax(1)]
    log = pd.DataFrame(contexts).add_prefix("x")
    context_columns = list(log)
    log = log.assign(arm=arms, reward=rewards, propensity=1 / LOG_ARM_COUNT)
    pulls = {"context": contexts, "action": arms, "reward": rewards}
    estimators = [
        ope.ReplayMethod(),
        ope.InverseProbabilityWeighting(),
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.DoublyRobust(),
    ]
    peer = ope.OffPolicyEvaluation(pulls | {"position": None, "pscore": log["propensity"].to_numpy()}, estimators)
    inputs = {"action_dist": probabilities[..., None]}

    def evaluate_with_peer():
        model = ope.RegressionModel(base_model=Ridge(), n_actions=LOG_ARM_COUNT)
        inputs["estimated_rewards_by_reg_model"] = model.fit_predict(**pulls)
        peer.summarize_off_policy_estimates(**inputs, n_bootstrap_samples=BOOTSTRAP_SAMPLES)

    evaluate = partial(evaluate_offline, log, pd.DataFrame(probabilities), context_columns=context_columns)
    return evaluate, evaluate_with_peer, lambda: peer.estimate_policy_values(**inputs)


def measure_peak_megabytes(job):
    tracemalloc.start()
    job()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def make_offline_sections():
    rows = []
    for row_count in (LOG_ROW_COUNT // 4, LOG_ROW_COUNT):
        evaluate, evaluate_with_peer, estimate_with_peer = make_offline_jobs(row_count)
        megabytes = [f"{measure_peak_megabytes(job):,.0f}" for job in (evaluate, evaluate_with_peer)]
        peer_seconds = measure_cpu_seconds(evaluate_with_peer)
        seconds, point_seconds = time_interleaved(evaluate, estimate_with_peer)
        times = f"{seconds:.2f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}", f"{point_seconds:.2f}"
        rows.append([f"{row_count:,}", *times, *megabytes])
    header = ["rows", "ours, s", "OBP, s", "ratio", "OBP without model or intervals, s", "ours, MB", "OBP, MB"]
    return [
        "### `evaluate_offline` beside Open Bandit Pipeline",
        f"{LOG_ARM_COUNT} arms and {LOG_FEATURE_COUNT} features. Each library gets the target's probabilities for "
        "every row, fits its ridge reward model, and computes four estimates with intervals. OBP's intervals take its "
        f"default of {BOOTSTRAP_SAMPLES} bootstrap samples, and it is timed once; ours have a closed form. Memory is "
        "the peak that `tracemalloc` reports, without the inputs.",
        format_markdown_table(header, rows),
    ]
