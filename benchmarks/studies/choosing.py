"""Every named bonus at its fixed default coef, and the baseline, on three tasks. About an hour on one core."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import common  # noqa: F401  # isort: split
import small_tasks  # noqa: F401
from runs import (
    RunRecords,
    format_seed_mean,
    format_steps_to_solve,
    get_test_returns,
    is_above_baseline,
    train_until_solved,
)

from explore_wrappers.bonuses import BONUSES
from zoo.utils.tables import format_markdown_table

SEEDS = range(5)
EXCLUDED_BONUSES = ("auto", "sum", "product", "etd", "deir", "feature_counts")
METHODS = ["none", *(name for name in BONUSES if name not in EXCLUDED_BONUSES)]
DEEP_SEA = {"n_envs": 16, "n_steps": 64, "batch_size": 256, "learning_rate": 1e-3, "n_timesteps": 51_200}
TASKS = {
    "DeepSea 14": ("explore/DeepSea-v0", DEEP_SEA),
    "DeepSea 14 + noisy TV": ("study/NoisyDeepSea-v0", DEEP_SEA),
    "KeyCorridorS3R3": ("MiniGrid-KeyCorridorS3R3-v0", {"n_timesteps": 491_520, "bonuses": None}),
}


def get_runs(task, bonus):
    env, overrides = TASKS[task]
    shared = {"algo": "ppo", "env": env, "bonus": bonus, "overrides": overrides, "test_episodes": 50}
    env_options = [{"env_kwargs": {"size": 14, "mapping_seed": seed}} if "Sea" in task else {} for seed in SEEDS]
    return RunRecords("choosing").map(
        train_until_solved, [shared | {"seed": seed} | env_options[seed] for seed in SEEDS]
    )


def format_cell(task, bonus):
    runs = get_runs(task, bonus)
    text = f"{format_seed_mean(get_test_returns(runs))}; {format_steps_to_solve(runs)}"
    return f"**{text}**" if is_above_baseline(runs, get_runs(task, "none")) else text


def make_section():
    rows = [[bonus, *(format_cell(task, bonus) for task in TASKS)] for bonus in METHODS]
    hours = sum(run["cpu_seconds"] for run in RunRecords("choosing").read_all()) / 3600
    return (
        "Every bonus on three tasks",
        "PPO with each bonus at its fixed default `coef`, which was "
        "[chosen on other tasks](../benchmarks/results/defaults.md); "
        f"seeds 0 to 4; {hours:.1f} core-hours in all. A run stops once 90 of 100 training episodes in a row succeed, "
        "or after 51,200 steps (KeyCorridor: 491,520). Its agent is then tested on 50 episodes of the reference "
        "simulator. Each cell has the mean of that return with its 95% interval over seeds, then the seeds that "
        "solved the task and their median steps. It is bold where the interval lies above the baseline's.",
        "DeepSea uses 16 envs, rollouts of 64 steps, batches of 256 and a learning rate of 1e-3. The noisy TV adds 16 "
        "resampled random bits to each observation. KeyCorridor uses the zoo's entry without its bonus settings, and "
        "trains on EnvPool. `e3b` ran with `include_reset=False`, and `vime` with "
        "`n_samples=1, kl_weight=None, replay_size=0`, which are not their defaults.",
        format_markdown_table(["Bonus", *TASKS], rows),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
