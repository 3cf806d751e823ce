"""DLTV beside QR-DQN and its ablations on the five MinAtar games.

A run takes about 5 minutes on one core, and uses a GPU if there is one. Start the script once per core. Games as
arguments limit it to those.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import common  # noqa: F401  # isort: split
import torch
from runs import RunRecords, compute_mean_bounds, format_seed_mean, get_test_returns, train_and_test

from zoo.utils.tables import format_markdown_table

GAMES, SEEDS = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"), range(5)
CONSTANT_WEIGHT = 0.35  # the mean of 50 sqrt(ln t / t) over 1M steps
METHODS = {  # the baseline is first
    "QR-DQN": ("qrdqn", {}),
    "DLTV": ("dltv", {}),
    "DLTV, no decay": ("dltv", {"decay": False, "c": CONSTANT_WEIGHT}),
    "DLTV, full variance": ("dltv", {"variance": "full"}),
}
SHARED_OVERRIDES = {"eval_freq": -1, "eval_episodes": 1, "test_episodes": 30}
RECORDS = RunRecords("minatar_dltv")


def train_on_any_device(**arguments):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return train_and_test(device=device, **arguments) | {"device": device}


def make_grid(game, method):
    algo, overrides = METHODS[method]
    arguments = {"algo": algo, "env": f"MinAtar/{game}-v1", "overrides": SHARED_OVERRIDES | overrides}
    return [arguments | {"seed": seed} for seed in SEEDS]


def read_runs(game, method):
    """Return the recorded runs, or none unless every seed has one."""
    grid = make_grid(game, method)
    runs = [run for run in RECORDS.read_all() if run["arguments"] in grid]
    return runs if len(runs) == len(grid) else []


def get_training_rewards(runs):
    return [run["training_reward"] for run in runs]


def format_against_baseline(values, baseline_values, format_spec):
    """Format the mean of `values` and its interval, in bold if the interval lies above the baseline's."""
    text = format_seed_mean(values, format_spec)
    return f"**{text}**" if compute_mean_bounds(values)[0] > compute_mean_bounds(baseline_values)[1] else text


def make_section():
    rows = []
    for game in GAMES:
        baseline_runs = read_runs(game, "QR-DQN")
        for method in METHODS:
            if not (baseline_runs and (runs := read_runs(game, method))):
                continue
            scores = [
                format_against_baseline(get_scores(runs), get_scores(baseline_runs), format_spec)
                for get_scores, format_spec in ((get_training_rewards, "z,.0f"), (get_test_returns, "z.1f"))
            ]
            rows.append([game if method == "QR-DQN" else "", method, f"{runs[0]['steps']:,}", *scores])
    return (
        "DLTV and its ablations on MinAtar",
        f"Each agent's `minatar` entry, on {len(SEEDS)} seeds, with sticky actions "
        "and minimal action sets. No setting was tuned. DLTV has the paper's c = 50. Without decay, the weight is "
        f"{CONSTANT_WEIGHT}, the mean of DLTV's over the run. Cumulative reward, the paper's measure, is the sum of "
        "the scores of all finished training games. The final score is the final agent's mean over "
        f"{SHARED_OVERRIDES['test_episodes']} games, with greedy actions. Of the study's "
        f"{len(GAMES) * len(METHODS)} pairs of a game and an agent, {len(rows)} have been run.",
        format_markdown_table(["Game", "Agent", "Steps", "Cumulative training reward", "Final score"], rows),
    )


if __name__ == "__main__":
    grid = [run for game in sys.argv[1:] or GAMES for method in METHODS for run in make_grid(game, method)]
    RECORDS.map(train_on_any_device, grid)  # in one grid, no process waits for another's run
    if not sys.argv[1:]:
        print(*make_section(), sep="\n\n")
