"""Tunes and then measures the zoo's small entries, each beside a baseline with the same search. About 100 minutes."""

import sys
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

import common  # isort: split

import gymnasium as gym
import numpy as np
from driving_episodes import SLOWER, get_returns, make_constant_policy, run_reference_episodes
from runs import RunRecords, format_baseline_table, get_test_returns, train_and_test, train_and_validate

from explore_wrappers.envs.driving_stock import make_highway
from zoo.config.hyperparameters import resolve_config
from zoo.utils.tables import format_markdown_table


class Search(NamedTuple):
    """One method's three candidates for one setting, which is the bonus's if there is a bonus.

    Without `values`, the entry is measured as it is.
    """

    algo: str
    bonus: str
    key: str
    values: tuple


class Task(NamedTuple):
    """The first search is the baseline's. `size` is DeepSea's, whose mapping follows the seed."""

    env: str
    searches: list[Search]
    tuning_seeds: tuple = (100, 101)
    episodes: int = 100
    steps: int | None = None
    size: int | None = None
    seeds: range = range(5)


def make_value_agent_searches(exploration_fraction=(0.03, 0.15, 0.5), c=(5, 50, 250), prior_scale=(3, 30, 100)):
    return [
        Search("qrdqn", "none", "exploration_fraction", exploration_fraction),
        Search("dltv", "none", "c", c),
        Search("bootstrapped_dqn", "none", "prior_scale", prior_scale),
    ]


def make_ppo_searches(*bonuses, coefs=(0.02, 0.005, 0.08)):
    searches = [Search("ppo", bonus, "coef", coefs) for bonus in bonuses]
    return [Search("ppo", "none", "ent_coef", (0.01, 0, 0.03)), *searches]


SAC = [Search("sac", "none", "ent_coef", ("auto", 0.01, 0.1)), Search("sac", "hash", "coef", (0.3, 1, 3))]
TASKS = {
    "CartPole": Task("CartPole-v1", make_value_agent_searches(prior_scale=(3, 1, 10)), episodes=30),
    "Acrobot": Task("Acrobot-v1", make_value_agent_searches(c=(5, 20, 100), prior_scale=(1, 10, 50)), (100,)),
    # On these three tasks, lower seeds showed that the settings had to change, so they count as tuning seeds.
    "MountainCar": Task(
        "MountainCar-v0", make_value_agent_searches((), (), (10, 30, 100)), (100,), seeds=range(10, 15)
    ),
    "LunarLander": Task("LunarLander-v3", make_value_agent_searches((), (), ()), episodes=50, seeds=range(5, 10)),
    "highway-fast": Task(
        "highway-fast-v0", make_value_agent_searches(prior_scale=(0.3, 1, 3)), (100,), 30, seeds=range(5, 10)
    ),
    "DeepSea 12": Task(
        "explore/DeepSea-v0", make_value_agent_searches(prior_scale=(50, 10, 150)), episodes=2, steps=24_000, size=12
    ),
    "DeepSea 16": Task("explore/DeepSea-v0", make_ppo_searches("counts", "hash", "rnd", "icm"), episodes=2, size=16),
    "MazeA": Task("explore/MazeA-v0", make_ppo_searches("exemplar"), episodes=50, seeds=range(20)),
    "MountainCar, PPO": Task("MountainCar-v0", make_ppo_searches("exemplar", coefs=(1, 0.3, 3))),
    "MountainCarContinuous": Task("MountainCarContinuous-v0", SAC, (100,), 20),
}
PUBLISHED = {  # benchmark.md in DLR-RM/rl-baselines3-zoo
    "CartPole": "QR-DQN: 500 in 50k",
    "Acrobot": "QR-DQN: -69 in 100k",
    "MountainCar": "QR-DQN: -106 in 120k",
    "LunarLander": "QR-DQN: 70 in 100k",
    "MountainCarContinuous": "SAC: 94.7 in 50k",
}


def make_run_arguments(task, search, seed, value=None):
    """Return the arguments of a run of the packaged entry, with the searched setting at `value` if given."""
    run = {"algo": search.algo, "env": task.env, "bonus": search.bonus, "seed": seed}
    run |= {"overrides": {"n_timesteps": task.steps} if task.steps else {}}
    if task.size:
        run |= {"env_kwargs": {"size": task.size, "mapping_seed": seed}}
    if value is not None:
        run.setdefault("overrides" if search.bonus == "none" else "bonus_kwargs", {})[search.key] = value
    return run


def compute_tuning_scores(task, search):
    scores = {}
    for value in search.values:
        grid = [
            make_run_arguments(task, search, seed, value) | {"episodes": task.episodes} for seed in task.tuning_seeds
        ]
        scores[value] = np.mean([row["return"] for row in RunRecords("entries").map(train_and_validate, grid)])
    return scores


def make_final_grid(task, search):
    """Return the published runs: of the entry, or for a bonus's baseline of its best candidate."""
    scores = compute_tuning_scores(task, search)
    best_value = max(scores, key=scores.get, default=None)
    is_bonus_baseline = search.bonus == "none" and task.searches[-1].bonus != "none"
    if not is_bonus_baseline:
        entry, expected = (
            resolve_config(**make_run_arguments(task, search, 0, value))[0] for value in (None, best_value)
        )
        assert entry.compute_digest() == expected.compute_digest(), (
            f"Put {search.key}: {best_value} into {entry.source} ({search.bonus})."
        )
    grid = [make_run_arguments(task, search, seed, best_value if is_bonus_baseline else None) for seed in task.seeds]
    for run in grid:
        run["overrides"] |= {"eval_freq": -1, "eval_episodes": 1, "test_episodes": task.episodes}
    return grid


def get_runs(task, search):
    return RunRecords("entries").map(train_and_test, make_final_grid(task, search))


def make_section():
    groups = [[get_runs(task, search) for search in task.searches] for task in TASKS.values()]
    return (
        "Classic control, highway-fast, DeepSea and a maze",
        "Each method, the baseline too, has the best of [three candidates](../benchmarks/results/entries.md) for its "
        "own exploration setting, except on LunarLander, and for QR-DQN and DLTV on MountainCar, whose random warm-up "
        "holds each action for 30 steps. The value agents' baseline is QR-DQN. Success is reaching the env's published "
        "threshold, or its goal. Final agents act deterministically, except on the maze. highway-fast trains on "
        "EnvPool. The maze got 15 more seeds after the first five were inconclusive. The published scores are "
        "rl-baselines3-zoo's, each from one run; its LunarLander is v2, and its SAC explores by state-dependent noise.",
        format_baseline_table(groups, [PUBLISHED.get(name, "") for name in TASKS]),
    )


def evaluate_always_slow(env, episodes):
    policy = make_constant_policy(SLOWER)
    return {
        "return": round(np.mean(get_returns(run_reference_episodes(policy, make_highway(env), range(episodes)))), 1)
    }


def get_threshold(name):
    task = TASKS[name]
    if name in PUBLISHED:
        return gym.spec(task.env).reward_threshold
    return RunRecords("entries").run(evaluate_always_slow, env=task.env, episodes=task.episodes)["return"]


def format_threshold_table():
    """Tabulate each seed's test return, for the tasks that have a threshold."""
    rows = []
    for name, task in TASKS.items():
        if name in (*PUBLISHED, "highway-fast"):
            threshold = get_threshold(name)
            for search in task.searches:
                returns = get_test_returns(get_runs(task, search))
                passed = f"{sum(value >= threshold for value in returns)}/{len(returns)}"
                cells = ", ".join(f"{value:z.3g}" for value in returns)
                rows.append([name, search.algo, search.bonus, threshold, cells, passed])
    return format_markdown_table(["Task", "Algorithm", "Bonus", "Threshold", "Returns", "Seeds that reach it"], rows)


def main():
    rows = []
    for name, task in TASKS.items():
        for search in task.searches:
            get_runs(task, search)
            if not (scores := compute_tuning_scores(task, search)):
                continue
            best_value = max(scores, key=scores.get)
            cells = [
                f"{value}: {score:z.4g}".join(["**" * (value == best_value)] * 2) for value, score in scores.items()
            ]
            rows.append([name, search.algo, search.bonus, f"`{search.key}`", len(task.tuning_seeds), *cells])
    hours = (
        sum(run["cpu_seconds"] for run in RunRecords("entries").read_all() if run["run"] == train_and_validate.__name__)
        / 3600
    )
    common.write_page(
        "entries",
        "How the small entries were tuned",
        ("torch", "stable-baselines3", "gymnasium", "highway-env", "envpool"),
        "All methods on a task share every setting but one. The shared ones come from a few trial runs on seed 100 "
        "(with DLTV, or with the bonus on), so they may favour that method. The LunarLander entries, and QR-DQN's and "
        "DLTV's on MountainCar, come from trial runs alone, on seeds 100 to 102. Each other gets three candidates "
        "for its own exploration setting, on seed 100 or on 100 and 101, and keeps the one whose final agent has the "
        f"highest mean return on validation episodes; a tie goes to the first. That took {hours:.1f} core-hours. "
        "The selected candidates' scores on other seeds are in [Results](../../docs/results.md).",
        format_markdown_table(["Task", "Algorithm", "Bonus", "Setting", "Seeds", "Candidate: return", "", ""], rows),
        "highway-fast has no published threshold. Its row has the always-slow driver's return on the same episodes.",
        format_threshold_table(),
    )


if __name__ == "__main__":
    main()
