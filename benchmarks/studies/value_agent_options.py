"""DLTV's `target_bonus` and `kappa`, and bootstrapped DQN's `normalize_rewards`. About 0.5 core-hours."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import common  # noqa: F401  # isort: split
from entries import TASKS, make_run_arguments
from runs import RunRecords, format_seed_mean, train_and_validate

from zoo.utils.tables import format_markdown_table

SEEDS = range(20, 25)
DLTV_TASKS = ("DeepSea 12", "CartPole", "MountainCar", "Acrobot")
DLTV_VARIANTS = {
    "Defaults": {},
    "`target_bonus`": {"target_bonus": True},
    "`kappa: 0`": {"kappa": 0},
    "Both": {"target_bonus": True, "kappa": 0},
}
REWARD_SCALES = (0.01, 1, 100)


def get_returns(task_name, algo, overrides, seeds=SEEDS):
    """Return the final agents' mean returns, with `overrides` applied to the task's entry."""
    task = TASKS[task_name]
    search = next(search for search in task.searches if search.algo == algo)
    grid = [make_run_arguments(task, search, seed) | {"episodes": task.episodes} for seed in seeds]
    for run in grid:
        run["overrides"] |= overrides
    return [run["return"] for run in RunRecords("value_agent_options").map(train_and_validate, grid)]


def make_scale_overrides(scale, normalize_rewards):
    wrapper = {"explore_wrappers.envs.scaled_reward.ScaledReward": {"scale": scale}}
    return {"env_wrapper": [wrapper], "normalize_rewards": normalize_rewards}


def make_section():
    def format_returns(*arguments):
        return format_seed_mean(get_returns(*arguments))

    dltv_rows = [
        [task, *(format_returns(task, "dltv", overrides) for overrides in DLTV_VARIANTS.values())]
        for task in DLTV_TASKS
    ]
    scale_rows = []
    for normalize_rewards in (False, True):
        variants = [make_scale_overrides(scale, normalize_rewards) for scale in REWARD_SCALES]
        scale_rows.append([normalize_rewards, *(format_returns("CartPole", "bootstrapped_dqn", v) for v in variants)])
    return (
        "Options of the value agents",
        f"Final returns on {len(SEEDS)} seeds. DLTV has each task's entry, whose `c` was tuned with the defaults.",
        format_markdown_table(["Task", *DLTV_VARIANTS], dltv_rows),
        "Bootstrapped DQN with its CartPole entry, trained on scaled rewards. The returns are unscaled.",
        format_markdown_table(["`normalize_rewards`", *(f"Rewards x {scale}" for scale in REWARD_SCALES)], scale_rows),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
