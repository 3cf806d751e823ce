"""Chooses each bonus's default normaliser and coefficient, on tasks that choosing.py does not use. About 35 minutes."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))


import common  # isort: split

import numpy as np
import small_tasks  # noqa: F401
from runs import RunRecords, compute_area_under_curve, train_until_solved

from explore_wrappers.bonuses import find_bonus
from zoo.utils.tables import format_markdown_table

SMALL_TASK_OVERRIDES = {"n_envs": 16, "n_steps": 64, "batch_size": 256, "learning_rate": 1e-3, "n_timesteps": 20_480}
TASKS = {  # the env, its config options, and the seeds
    "Lock": ("study/Lock-v0", {"overrides": SMALL_TASK_OVERRIDES}, (100, 101)),
    "Corridor": ("study/Corridor-v0", {"overrides": SMALL_TASK_OVERRIDES}, (100, 101)),
    "Lake": ("FrozenLake8x8-v1", {"overrides": SMALL_TASK_OVERRIDES, "env_kwargs": {"is_slippery": False}}, (100, 101)),
    "DoorKey": ("MiniGrid-DoorKey-8x8-v0", {"overrides": {"n_timesteps": 163_840, "bonuses": None}}, (100,)),
}
CENTRED = (0.1, 0.02, 0.005)
UNCENTRED = {  # each paper's normaliser, with a large and a small coefficient
    **dict.fromkeys(("counts", "hash", "hash_autoencoder"), ("none", 0.1, 0.01)),
    "pseudo_counts": ("none", 0.05, 0.005),
    "rnd": ("return_std", 3.0, 0.3),
    **dict.fromkeys(("vime", "e3b"), ("median", 0.1, 0.005)),
    **dict.fromkeys(("icm", "disagreement", "re3", "noveld", "ride", "ngu"), ("rms", 0.1, 0.005)),
    **dict.fromkeys(("pseudo_counts_pixelcnn", "exemplar", "exemplar_k"), ("rms", 0.1, 0.005)),
}


def list_candidates(bonus):
    normalize, *coefs = UNCENTRED[bonus]
    return [(normalize, coef) for coef in coefs] + [("centred", coef) for coef in CENTRED]


def make_grid(task, bonus, **options):
    env, config_options, seeds = TASKS[task]
    if bonus == "counts" and task == "Corridor":
        options["bins"] = 25
    return [
        {"algo": "ppo", "env": env, "seed": seed, "bonus": bonus, "bonus_kwargs": options, **config_options}
        for seed in seeds
    ]


def compute_scores(bonus, **options):
    records = RunRecords("defaults")
    return [
        np.mean(
            [
                compute_area_under_curve(row)
                for row in records.map(train_until_solved, make_grid(task, bonus, **options))
            ]
        )
        for task in TASKS
    ]


def main():
    def make_row(bonus, setting, bonus_scores):
        return [bonus, setting, *(f"{score:.2f}" for score in bonus_scores), f"{np.mean(bonus_scores):.2f}"]

    scores_by_bonus = {
        bonus: {(name, coef): compute_scores(bonus, normalize=name, coef=coef) for name, coef in list_candidates(bonus)}
        for bonus in UNCENTRED
    }
    rows, default_rows = [], [make_row("none", "", compute_scores("none"))]
    for bonus, bonus_scores in scores_by_bonus.items():
        method = find_bonus(bonus)
        cells = {setting: f"{np.mean(values):.2f}" for setting, values in bonus_scores.items()}
        default = method.default_normalize, method.default_coef
        cells[default] = f"**{cells[default]}**"
        default_rows.append(make_row(bonus, "{}, {}".format(*default), bonus_scores[default]))
        rows.append(
            [
                bonus,
                *(cell if name == "centred" else f"{cell} ({name}, {coef})" for (name, coef), cell in cells.items()),
            ]
        )
    common.write_page(
        "defaults",
        "Choosing the default normaliser and coefficient",
        ("torch", "stable-baselines3", "envpool"),
        "A score is the mean training success rate over a run of PPO, counted as 1 from when 90 of 100 episodes in a "
        "row succeed. The tasks are a combination lock, a corridor observed as one number, FrozenLake 8x8 without "
        "slipping (two seeds each, 20,480 steps), and MiniGrid's DoorKey-8x8 (one seed, 163,840 steps). On all four "
        "the goal ends the episode; on the lake, so does a hole. These are tuning runs, with few seeds: "
        "[Results](../../docs/results.md) tests the outcome on other tasks. `e3b` ran with `include_reset=False`, and "
        "`vime` with `n_samples=1, kl_weight=None, replay_size=0`.",
        "## Every setting tried",
        "The mean over the four tasks. The default, in bold, is the setting with the best mean over all bonuses, "
        "unless a bonus has one that beats it by more than 0.05.",
        format_markdown_table(
            ["Bonus", "Uncentred, large", "Uncentred, small", *(f"centred, {coef}" for coef in CENTRED)], rows
        ),
        "## The defaults, by task",
        format_markdown_table(["Bonus", "Default", *TASKS, "Mean"], default_rows),
    )


if __name__ == "__main__":
    main()
