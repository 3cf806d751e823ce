"""Bootstrapped DQN and epsilon-greedy DQN on DeepSea, by bsuite's rule."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import LABELS, RunRecords, train_deep_sea, format_cpu_seconds  # isort: skip  (sets the thread count first)
from zoo.utils.tables import format_markdown_table

EPISODES = 10_000
SEEDS = range(5)  # each is the run's mapping seed too; tuning used seed 100 only
SWEEP_SIZES, REPORTED_SIZES = (*range(10, 51), 60), range(10, 61, 10)
BASELINE_OVERRIDES = [{}, {"exploration_fraction": 0.5}, {"exploration_final_eps": 0.2}]


def train_until_solved(algo, size, seed, overrides):
    return train_deep_sea(algo, size, seed, EPISODES, overrides=overrides, stop_when_solved=True)


def format_cell(run):
    return f"{run['solved_at']:,}" if run["solved_at"] else f"unsolved ({run['successes']} successes)"


def make_section():
    records = RunRecords("deep_sea_agents")

    def make_row(algo, size, overrides, seeds):
        runs = [records.run(train_until_solved, algo=algo, size=size, seed=seed, overrides=overrides) for seed in seeds]
        label = LABELS[algo] + "".join(f", `{key}: {value}`" for key, value in overrides.items())
        return [label, size, *map(format_cell, runs), *[""] * (len(SEEDS) - len(runs))]

    rows = [make_row("bootstrapped_dqn", size, {}, SEEDS) for size in (10, 20, 30)]
    rows += [make_row("dqn", 20, overrides, SEEDS[: 1 if overrides else 3]) for overrides in BASELINE_OVERRIDES]
    runs = {
        size: records.run(train_until_solved, algo="bootstrapped_dqn", size=size, seed=size, overrides={})
        for size in SWEEP_SIZES
    }
    sweep = [
        ["Episodes", *(format_cell(runs[size]) for size in REPORTED_SIZES)],
        ["Seconds", *(format_cpu_seconds([runs[size]]) for size in REPORTED_SIZES)],
    ]
    solved = sum(bool(run["solved_at"]) for run in runs.values())
    return (
        "Value agents on DeepSea",
        "Episodes until bsuite's rule is met: fewer than 90% of all episodes so far have left the diagonal. "
        f"A run ends there, or after {EPISODES:,} episodes, counted over all its envs. Settings are each agent's "
        "`explore/DeepSea-v0` entry, tuned on mapping seed 100 alone. A run's seed is also its mapping seed.",
        format_markdown_table(["Agent", "Size", *(f"Seed {seed}" for seed in SEEDS)], rows),
        f"With one run for each size from 10 to 50, and 60, it solved {solved} of {len(SWEEP_SIZES)}. The size is the "
        "seed.",
        format_markdown_table(["Size", *REPORTED_SIZES], sweep),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
