"""DQN and SAC with `auto` and with no bonus, on sparse tasks of the development suite. About half a core-hour."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords, collect_task_results, train_suite_task  # isort: skip  (sets the thread count first)

from zoo.config.suites import read_suite
from zoo.experiments.benchmark import summarize_tasks
from zoo.reporting.benchmark import format_table
from zoo.utils.tables import format_markdown_table

SEEDS = range(1000, 1005)
TASKS = {
    "dqn": ["deep_sea_14_x100", "deep_sea_14_x0.01", "deep_sea_24", "mountain_car"],
    "sac": ["drone"],
}
OVERRIDES = {
    "dqn": {"n_envs": 16, "train_freq": 1},
    "sac": {"n_envs": 16, "batch_size": 128, "policy_kwargs": {"net_arch": [64, 64]}},
}


def train_task(task, algo, bonus, seed):
    return train_suite_task("development", task, algo, bonus, seed, OVERRIDES[algo])


def make_section():
    records, results = RunRecords("auto_off_policy"), []
    for algo, names in TASKS.items():
        methods = [(algo, "auto"), (algo, "none")]
        results += collect_task_results(records, train_task, read_suite("development", names), methods, SEEDS)
    header, *rows = format_table(summarize_tasks(results), "task")
    return (
        "Auto with DQN and SAC",
        f"Five sparse tasks of the development suite, with seeds {SEEDS[0]} to {SEEDS[-1]}. To save time, each "
        "`default` entry has 16 envs and one update per step of all envs, and SAC has two layers of 64 and batches of "
        "128. Neither agent was tuned.",
        format_markdown_table(header, rows),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
