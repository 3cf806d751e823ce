"""PPO with and without archive resets on PointMaze_Large-v3, between its most distant cells. About 0.5 core-hours."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords, format_cpu_seconds, format_seed_mean, train_with_zoo  # isort: skip  (sets the thread count first)

from zoo.config.hyperparameters import resolve_config
from zoo.storage.run_directory import read_column
from zoo.utils.tables import format_markdown_table

ENV_ID = "PointMaze_Large-v3"
SEEDS = range(100, 105)
TEST_EPISODES = 50


def make_run_arguments(seed, has_archive):
    """The baseline also gets the steps that the archive's random search may take."""
    overrides = {"test_episodes": TEST_EPISODES, "compile": True}
    if not has_archive:
        config, _ = resolve_config("ppo", ENV_ID)
        overrides |= {"archive_reset": False, "n_timesteps": config.n_timesteps + config.archive_reset["search_steps"]}
    return {"algo": "ppo", "env": ENV_ID, "seed": seed, "overrides": overrides}


def train_maze(seed, has_archive):
    run, result = train_with_zoo(**make_run_arguments(seed, has_archive))
    record = {"steps": result.steps, "search_steps": 0, "success_rate": result.test["success_rate"]}
    if has_archive:
        record["search_steps"] = int(read_column(run.progress_file, "archive/search_steps")[1][-1])
    return record | {"first_reward_step": result.first_reward_step}


def make_section():
    records, rows = RunRecords("archive_maze"), []
    for has_archive, label in ((True, "PPO with archive resets"), (False, "PPO")):
        runs = records.map(train_maze, [{"seed": seed, "has_archive": has_archive} for seed in SEEDS])
        search_steps = sum(run["search_steps"] for run in runs) / len(runs)
        success = format_seed_mean([run["success_rate"] for run in runs])
        rows.append([label, f"{runs[0]['steps']:,}", f"{search_steps:,.0f}", success, format_cpu_seconds(runs)])
    return (
        "Archive resets on a large point maze",
        f"The `{ENV_ID}` entry of `ppo.yml`: the start and the goal are 19 cells apart, and the reward is sparse. "
        f"Success is that of the last policy on {TEST_EPISODES} episodes from the env's own reset. The baseline "
        f"has the same settings, and the search's budget as further steps. Seeds: {', '.join(map(str, SEEDS))}.",
        format_markdown_table(["Agent", "Steps", "Search steps", "Success", "Seconds"], rows),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
