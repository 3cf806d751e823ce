"""IntrinsicPPO's one `minigrid` recipe on six hard tasks, with `feature_counts` and with no bonus.

About 3 core-hours, of which MultiRoom-N12-S10's layout generator takes one. Arguments select tasks by name.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords, format_baseline_table, train_and_test

from zoo.utils.tables import format_markdown_table

SEEDS, BASELINE_SEEDS = range(5), range(2)  # unused in tuning; a baseline that ever succeeded has all seeds
BONUS, SUCCESS_THRESHOLD = "feature_counts", 0.9
ENTRY_TASKS = (
    "MultiRoom-N6-v0",
    "DoorKey-16x16-v0",
    "KeyCorridorS4R3-v0",
    "ObstructedMaze-2Dlh-v0",
    "KeyCorridorS6R3-v0",
)
TASKS = {task: {"env": f"MiniGrid-{task}"} for task in ENTRY_TASKS} | {
    "MultiRoom-N12-S10": {
        "env": "MiniGrid-MultiRoom-N6-v0",
        "env_kwargs": {"minNumRooms": 12, "maxNumRooms": 12, "maxRoomSize": 10},
    }
}


def make_grid(task, bonus):
    episodes = 30 if bonus == "none" else 100  # failed episodes are long
    overrides = {"compile": False, "eval_freq": -1, "eval_episodes": 1, "test_episodes": episodes}
    shared = {"algo": "intrinsic_ppo", "bonus": bonus, "overrides": overrides}
    seeds = BASELINE_SEEDS if bonus == "none" and task != "ObstructedMaze-2Dlh-v0" else SEEDS
    return [shared | TASKS[task] | {"seed": seed} for seed in seeds]


def get_runs(task, bonus):
    return RunRecords("minigrid_recipe").map(train_and_test, make_grid(task, bonus))


def format_success_table(tasks):
    rows = []
    for task in tasks:
        runs = get_runs(task, BONUS)
        rates = [run["test"]["success_rate"] for run in runs]
        solved_count = sum(rate >= SUCCESS_THRESHOLD for rate in rates)
        rows.append([task, f"{runs[0]['steps']:,}", ", ".join(f"{rate:.0%}" for rate in rates), solved_count])
    return format_markdown_table(["Task", "Steps", "Success by seed", f"Seeds at {SUCCESS_THRESHOLD:.0%}"], rows)


def make_section(tasks=tuple(TASKS)):
    return (
        "One recipe for MiniGrid",
        f"IntrinsicPPO's `minigrid` entry with `{BONUS}`, from the 7 x 7 view and the heading alone, with no memory. "
        "Only the number of steps differs by task. Each final agent is tested on 100 reference-simulator episodes "
        "with sampled actions, or 30 for a baseline. The entry was chosen on these tasks by a random search over about "
        "250 settings on a reimplementation, with the bonus on; the baseline shares it, and was not tuned. "
        "MultiRoom trains on the reference simulator, the others on EnvPool. N12-S10 has 12 rooms of up to 10 "
        "cells a side, and its seconds omit most of the layout generator's time.",
        format_success_table(tasks),
        format_baseline_table(
            [[get_runs(task, bonus) for bonus in ("none", BONUS)] for task in tasks], task_names=list(tasks)
        ),
    )


if __name__ == "__main__":
    print(*make_section(sys.argv[1:] or TASKS), sep="\n\n")
