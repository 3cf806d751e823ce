"""The MiniGrid entries that were tuned for one task each, beside their baselines. About 90 minutes."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords, format_baseline_table, train_and_test

PER_TASK_FILE = "hyperparams/minigrid_per_task/intrinsic_ppo.yml"
SEEDS = {  # five, or three where a run takes over two minutes
    "DoorKey-16x16": range(3, 8),  # 0 to 2 helped to choose this entry, and LockedRoom's
    "LockedRoom": range(3, 6),
    "ObstructedMaze-2Dlh": range(3),
}
TASKS = {
    "KeyCorridorS3R3": ("ppo", "counts"),
    "DoorKey-16x16": ("ppo", "sum"),
    "KeyCorridorS4R3": ("ppo", "counts"),
    "MultiRoom-N4-S5": ("ppo", "counts"),
    "MultiRoom-N6": ("intrinsic_ppo", "noveld"),
    "LockedRoom": ("intrinsic_ppo", "counts"),
    "ObstructedMaze-2Dlh": ("intrinsic_ppo", "counts"),
}


def make_grid(task, bonus):
    episodes = 30 if bonus == "none" else 100  # failed episodes are long
    overrides = {"eval_freq": -1, "eval_episodes": 1, "test_episodes": episodes}
    shared = {"algo": TASKS[task][0], "env": f"MiniGrid-{task}-v0", "bonus": bonus, "overrides": overrides}
    if shared["algo"] == "intrinsic_ppo":
        shared["conf_file"] = PER_TASK_FILE
    return [shared | {"seed": seed} for seed in SEEDS.get(task, range(5))]


def get_runs(task, bonus):
    return RunRecords("minigrid").map(train_and_test, make_grid(task, bonus))


def make_section():
    groups = [[get_runs(task, name) for name in ("none", bonus)] for task, (_, bonus) in TASKS.items()]
    return (
        "MiniGrid",
        "From the 7 x 7 view and the heading alone, with no memory. Each final agent is tested on 100 "
        "reference-simulator episodes with sampled actions, or 30 for a baseline. The entries were chosen with the "
        "bonus on; a baseline shares them and was not tuned separately. MultiRoom trains on the reference simulator, "
        f"the others on EnvPool. IntrinsicPPO's entries are those of `--conf-file {PER_TASK_FILE}`.",
        format_baseline_table(groups),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
