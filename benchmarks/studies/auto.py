"""`auto` on the development suite, beside no bonus; the README's example; and every bonus in the survival room."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords, collect_task_results, train_suite_task  # isort: skip  (sets the thread count first)

import gymnasium as gym
import numpy as np
import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env

from explore_wrappers import AutoBonus, add_bonus, sb3
from explore_wrappers.bonuses import BONUSES
from zoo.config.suites import read_suite
from zoo.experiments.benchmark import summarize_groups, summarize_tasks
from zoo.reporting.benchmark import format_table
from zoo.utils.tables import format_markdown_table

SEEDS = range(1000, 1005)  # tuning used seeds below 200
README_SEEDS = range(1000, 1010)
ALL_METHODS = [("intrinsic_ppo", "auto"), ("intrinsic_ppo", "none"), ("ppo", "auto"), ("ppo", "none")]
METHODS = {  # by group or task
    "sparse": ALL_METHODS,
    "dense": ALL_METHODS,
    "deceptive": ALL_METHODS,
    **{task: [("intrinsic_ppo", "auto")] for task in ("point_maze", "frozen_lake", "taxi", "noisy_tv")},
}
README_STEPS = 60_000
SURVIVAL_STEPS = 40_000


def train_task(task, algo, bonus, seed):
    return train_suite_task("development", task, algo, bonus, seed)


def train_normalized_task(task, algo, bonus, seed):
    return train_suite_task("development", task, algo, bonus, seed, {"normalize": {"norm_reward": False}})


def train_readme_example(seed):
    env = AutoBonus(gym.make("explore/DeepSea-v0", size=16))
    model = stable_baselines3.PPO("MlpPolicy", env, seed=seed).learn(README_STEPS)
    obs, _ = (test_env := gym.make("explore/DeepSea-v0", size=16)).reset()
    for _ in range(16):
        obs, _, _, _, info = test_env.step(model.predict(obs, deterministic=True)[0].item())
    training_return = np.mean([episode["r"] for episode in model.ep_info_buffer])
    return {"is_solved": info["is_success"], "training_return": round(float(training_return), 3)}


def train_survival_room(bonus, seed):
    envs = make_vec_env("explore/SurvivalRoom-v0", 16, seed=seed)
    envs = envs if bonus == "none" else add_bonus(envs, bonus)
    model = sb3.PPO("MlpPolicy", envs, n_steps=128, batch_size=512, seed=seed).learn(SURVIVAL_STEPS)
    return {"survival_rate": round(float(np.mean([episode["r"] for episode in model.ep_info_buffer])), 2)}


def get_task_results(group, methods, train_function=train_task):
    tasks = read_suite("development", [group])
    return collect_task_results(RunRecords("auto"), train_function, tasks, methods, SEEDS)


def get_normalized_results():
    methods = [("ppo", "auto"), ("ppo", "none")]
    tasks = ("mountain_car", "mountain_car_continuous")
    return [result for task in tasks for result in get_task_results(task, methods, train_normalized_task)]


def get_readme_runs():
    return RunRecords("auto").map(train_readme_example, [{"seed": seed} for seed in README_SEEDS])


def get_survival_rates(bonus):
    runs = RunRecords("auto").map(train_survival_room, [{"bonus": bonus, "seed": seed} for seed in SEEDS])
    return [run["survival_rate"] for run in runs]


def make_section():
    results = [result for group, methods in METHODS.items() for result in get_task_results(group, methods)]
    groups = [row for row in summarize_groups(results) if row["group"] in METHODS]
    tables = [format_table(groups, "group"), format_table(summarize_tasks(results), "task")]
    normalized_header, *normalized_rows = format_table(summarize_tasks(get_normalized_results()), "task")
    readme_runs = get_readme_runs()
    bonuses = ["none", *(name for name in BONUSES if name not in ("sum", "product"))]
    survival = [[bonus, ", ".join(f"{rate:.2f}" for rate in get_survival_rates(bonus))] for bonus in bonuses]
    return (
        "Auto on the development suite",
        "Each algorithm's `default` entry on the [development suite](experiments.md#benchmark), with compiled "
        f"updates and seeds {SEEDS[0]} to {SEEDS[-1]}. `auto` and IntrinsicPPO's entry were tuned on these tasks, with "
        "other seeds, and PPO's entry was not. Brackets hold 95% bootstrap "
        "intervals. Of the `hard` group, `key_corridor` has not been run, and the other four tasks have no baseline.",
        *(format_markdown_table(header, rows) for header, *rows in tables),
        "### PPO with normalized observations",
        "The same runs on the MountainCars, with `normalize: {norm_reward: false}`.",
        format_markdown_table(normalized_header, normalized_rows),
        "### The README's example",
        f"SB3's PPO at its defaults with `AutoBonus`, on DeepSea 16 for {README_STEPS:,} steps. The last policy's "
        f"greedy path reaches the reward on {sum(run['is_solved'] for run in readme_runs)} of {len(readme_runs)} "
        "seeds. The mean return of its last 100 training episodes: "
        f"{', '.join(str(run['training_return']) for run in readme_runs)}.",
        "### Every bonus in the survival room",
        f"PPO with 16 envs and each bonus at its defaults, for {SURVIVAL_STEPS:,} steps. A random policy survives "
        "0.4 of its episodes.",
        format_markdown_table(["Bonus", "Survival in the last 100 training episodes, by seed"], survival),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
