"""Doom from pixels: the best bonus for each task, beside ICM, VPC and no bonus. About three and a half hours."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))


from runs import RunRecords, format_baseline_table, train_and_test, train_until_solved

from zoo.config.hyperparameters import get_packaged_file, read_entries
from zoo.utils.tables import format_markdown_table

ROWS = [  # task, algorithm, bonus, and how many seeds
    ("Sparse", "intrinsic_ppo", "none", 3),
    ("Sparse", "intrinsic_ppo", "hash", 3),
    ("Sparse", "intrinsic_ppo", "icm", 3),
    ("Sparse", "vpc", "none", 3),
    ("Sparse", "intrinsic_ppo", "noveld", 2),
    ("VerySparse", "intrinsic_ppo", "none", 3),
    ("VerySparse", "intrinsic_ppo", "noveld", 3),
    ("Dense", "intrinsic_ppo", "hash", 1),
]
ENTRIES = read_entries(get_packaged_file("intrinsic_ppo"))


def get_borrowed_overrides(algo, bonus, task):
    """Return the settings that a row takes from another hyperparameter entry."""
    if algo == "vpc":  # IntrinsicPPO's in place of the paper's, which needs days, and the bonus scaled as `icm` is
        entry = ENTRIES["doom"]
        shared = {key: value for key, value in entry.items() if key not in ("origin", "intrinsic_gamma", "bonuses")}
        as_ppo = {"frame_stack": None, "normalize_advantage": True, "max_grad_norm": 0.5, "vf_coef": 0.5}
        network = {"features_extractor_class": "stable_baselines3.common.torch_layers.NatureCNN"}
        scale = {"normalize_bonus": "centred", "bonus_coef": 0.02}
        return shared | as_ppo | scale | {"policy_kwargs": entry["policy_kwargs"] | network}
    if (task, bonus) == ("Sparse", "noveld"):
        changed = ("n_timesteps", "n_epochs", "intrinsic_gamma", "gae_lambda", "ent_coef")
        return {key: ENTRIES["explore/DoomVerySparse-v0"][key] for key in changed}
    return {}


def make_grid(task, algo, bonus, seeds):
    overrides = get_borrowed_overrides(algo, bonus, task) | {"eval_episodes": 1, "test_episodes": 100}
    shared = {"algo": algo, "env": f"explore/Doom{task}-v0", "bonus": bonus, "overrides": overrides}
    return [shared | {"seed": seed} for seed in range(seeds)]


def get_runs(*row):
    return RunRecords("doom").map(train_and_test, make_grid(*row))


def make_long_run_grid():
    """The sparse task with `hash`, until it is solved or for 5M base steps."""
    return [
        {"algo": "intrinsic_ppo", "env": "explore/DoomSparse-v0", "bonus": "hash", "seed": seed}
        | {"overrides": {"n_timesteps": 1_250_000}}
        for seed in range(3)
    ]


def make_section():
    groups = [[get_runs(*row) for row in ROWS if row[0] == task] for task in ("Sparse", "VerySparse", "Dense")]
    long_runs = RunRecords("doom").map(train_until_solved, make_long_run_grid())
    solved_at = ", ".join(f"{4 * run['solved_at'] / 1e6:.1f}M" if run["solved_at"] else "never" for run in long_runs)
    by_seed = [
        [
            task,
            algo,
            bonus,
            ", ".join(f"{run['test']['success_rate']:.0%}" for run in get_runs(task, algo, bonus, seeds)),
        ]
        for task, algo, bonus, seeds in ROWS
        if seeds > 1
    ]
    return (
        "Doom",
        "From 42 x 42 pixels alone, with no memory. Each action is repeated for four base steps, and Steps counts the "
        "decisions: 512,000 are 2,048,000 base steps. Each final agent is tested on 100 episodes with sampled "
        "actions. IntrinsicPPO's `doom` entry was chosen with `hash` on seed 100, and its very sparse entry with "
        "`noveld` on seeds 100 and 101. `noveld` has the latter on both tasks. The baselines, `icm` and VPC, which "
        "computes ICM's bonus internally, use their task's entry and were not tuned separately. Neither bonus solves "
        "both tasks: `hash` failed on the very sparse one in 768,000 decisions, on one seed.",
        format_baseline_table(groups),
        "A run mostly either converges to the goal or never does, so the intervals are wide:",
        format_markdown_table(["Task", "Algorithm", "Bonus", "Success by seed"], by_seed),
        "In separate runs of up to 5M base steps, `hash` first had 90% success over 100 training episodes of "
        f"the sparse task at, by seed: {solved_at}.",
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
