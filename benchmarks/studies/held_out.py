"""`auto` on the `test` suite, beside no bonus, 0.4.0's `noveld`, and RLeXplore's RND and ICM. About 12 core-hours."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords, collect_task_results, train_suite_task  # isort: skip  (sets the thread count first)

from zoo.config.suites import read_suite
from zoo.experiments.benchmark import ALL_TASKS, summarize_groups, summarize_tasks
from zoo.reporting.benchmark import format_table
from zoo.utils.tables import format_markdown_table

SEEDS = range(2000, 2005)
BONUS_SETTINGS = {  # by label: the zoo's bonus, its options, and hyperparameters
    "auto": ("auto", {}, {}),
    "none": ("none", {}, {}),
    "noveld 0.4.0": ("noveld", {"normalize": "centred"}, {}),  # which selects the fixed default coef
    **{
        f"RLeXplore {name}": ("none", {}, {"callback": [{"peer_bonus.PeerCallback": {"name": name}}]})
        for name in ("RND", "ICM")
    },
}
METHODS = [("intrinsic_ppo", "auto"), ("intrinsic_ppo", "none"), *(("ppo", label) for label in BONUS_SETTINGS)]


def train_task(task, algo, bonus, seed):
    name, bonus_kwargs, overrides = BONUS_SETTINGS[bonus]
    return train_suite_task("test", task, algo, name, seed, overrides, bonus_kwargs=bonus_kwargs)


def make_section():
    results = collect_task_results(RunRecords("held_out"), train_task, read_suite("test"), METHODS, SEEDS)
    groups = [row for row in summarize_groups(results) if row["group"] != ALL_TASKS]
    tables = [format_table(groups, "group"), format_table(summarize_tasks(results), "task")]
    return (
        "Auto on the test suite",
        f"Each algorithm's `default` entry on the [test suite](experiments.md#benchmark), with compiled updates and "
        f"seeds {SEEDS[0]} to {SEEDS[-1]}. **The suite has been run twice, and `auto` a third time on two tasks.** "
        "Three tasks are not held out, since `auto` was far below its baseline on them and "
        "[its rules](auto.md#the-adaptive-weight) were changed for that. The rules for state costs and survival "
        "rewards followed `reacher` and `inverted_double_pendulum` in the first run, which was then stopped. The rule "
        "for early gains followed `fetch_reach` in the second, where PPO with `auto` scored -49.9 on the first seed. "
        "The tasks to which a new rule applies were run again: for the last, `fetch_reach` and `breakout`.",
        "RLeXplore's bonuses have their defaults, read a flattened observation unless it is an image, and are added "
        "to each rollout's rewards. Its ICM fails on continuous actions, so we average its inverse loss over their "
        "dimensions. The sparse tasks but `acrobot` and `fetch_reach` ran on an Intel Xeon with torch 2.11, and "
        "`door_key_pixels` on a GPU. Brackets hold 95% bootstrap intervals.",
        *(format_markdown_table(header, rows) for header, *rows in tables),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
