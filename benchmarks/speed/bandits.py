"""Bandit speed compared with MABWiser and Open Bandit Pipeline."""

import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from speed.bandit_service import make_batch_sections, make_offline_sections
from speed.measure import measure_cpu_seconds

from explore_wrappers.bandits import BernoulliBandit, make_policy, simulate
from zoo.utils.tables import format_markdown_table

REPEATS, LIVE_PULLS, HORIZON = 3, 1_000, 1_000
PEER_POLICIES = {
    "ucb1": LearningPolicy.UCB1(alpha=1),
    "thompson": LearningPolicy.ThompsonSampling(),
    "linucb": LearningPolicy.LinUCB(alpha=1, l2_lambda=1),
}
LIVE_CASES = [
    ("ucb1", 10, 0),
    ("ucb1", 100, 0),
    ("thompson", 10, 0),
    ("thompson", 100, 0),
    ("linucb", 10, 5),
    ("linucb", 10, 50),
]


def measure_live_rate(name: str, n_arms: int, n_features: int, peer: bool) -> float:
    """Decisions per second of one learner that has already seen each arm once."""
    rng = np.random.default_rng(0)
    reward_table = (rng.random((LIVE_PULLS, n_arms)) < rng.random(n_arms)).astype(int).tolist()
    contexts = rng.normal(size=(LIVE_PULLS, 1, n_features))
    initial_batch = list(range(n_arms)), reward_table[0], contexts[:n_arms, 0] if n_features else None
    if peer:
        mab = MAB(initial_batch[0], PEER_POLICIES[name])
        mab.fit(*initial_batch)
    else:
        policy = make_policy(name, n_arms, seed=0, **({"n_features": n_features} if n_features else {}))
        policy.update(*initial_batch)

    def run_peer_loop() -> None:
        for rewards, row in zip(reward_table, contexts, strict=True):
            context = row if n_features else None
            arm = mab.predict(context)
            mab.partial_fit([arm], [rewards[arm]], context)

    def run_policy_loop() -> None:
        for rewards, row in zip(reward_table, contexts, strict=True):
            context = row[0] if n_features else None
            arm = policy.select(context)
            policy.update(arm, rewards[arm], context)

    return LIVE_PULLS / measure_cpu_seconds(run_peer_loop if peer else run_policy_loop)


def measure_simulated_rate(name: str, runs: int) -> float:
    return runs * HORIZON / measure_cpu_seconds(lambda: simulate(BernoulliBandit(), name, HORIZON, runs))


def compare_rates(measure_rate: Callable[[], float], peer: Callable[[], float]) -> list[str]:
    """Interleave the measurements, so that load drift affects both equally."""
    rates = [(measure_rate(), peer()) for _ in range(REPEATS)]
    rate, peer_rate = map(statistics.median, zip(*rates, strict=True))
    return [f"{rate:,.0f}", f"{peer_rate:,.0f}", f"{rate / peer_rate:,.1f}"]


def make_sections() -> list[str]:
    simulated = [
        [f"`{name}`", f"{runs:,}", *compare_rates(partial(measure_simulated_rate, name, runs), peer)]
        for name in ("ucb1", "thompson")
        for peer in [partial(measure_live_rate, name, 10, 0, peer=True)]
        for runs in (20, 200, 2_000)
    ]
    live = [
        [f"`{name}`", n_arms, n_features or "", *compare_rates(partial(rate, peer=False), partial(rate, peer=True))]
        for name, n_arms, n_features in LIVE_CASES
        for rate in [partial(measure_live_rate, name, n_arms, n_features)]
    ]
    row = {
        f"`{name}`": measure_cpu_seconds(partial(simulate, BernoulliBandit(), name, HORIZON, 2_000))
        for name in ("ucb1", "thompson", "bayes_ucb", "ids")
    }
    row["all four"] = sum(row.values())
    rates = ["ours, decisions/s", "MABWiser, decisions/s", "ratio"]
    return [
        f"Times are process CPU time on one thread. Rates are medians of {REPEATS} repeats, "
        "with the two libraries interleaved.",
        "### `simulate`",
        f"10 Bernoulli arms, {HORIZON:,} pulls. Ours includes the env and the regret curve. MABWiser runs one "
        "learner at a time, by `predict` and `partial_fit`, on pregenerated rewards.",
        format_markdown_table(["policy", "runs", *rates], simulated),
        "### One live `select` and `update`",
        "Input checks are included on both sides.",
        format_markdown_table(["policy", "arms", "features", *rates], live),
        *make_batch_sections(),
        *make_offline_sections(),
        f"### 2,000 runs of {HORIZON:,} pulls on 10 Bernoulli arms",
        format_markdown_table(["policy", "seconds"], [[name, f"{elapsed:.1f}"] for name, elapsed in row.items()]),
    ]
