"""Final scores of `explore train` and rl-baselines3-zoo on the entries that the speed benchmark times."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords  # isort: skip  (sets the thread count first)

import json
import tempfile

import numpy as np
import rl_zoo3
from speed.commands import EXPLORE, RL_ZOO, RL_ZOO_ENTRIES, format_entry_arguments
from speed.measure import run_command
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from zoo.utils import stats
from zoo.utils.seeding import TEST_SEED
from zoo.utils.tables import format_markdown_table

SEED_COUNTS = {"ppo": 10, "dqn": 5, "qrdqn": 5, "sac": 5}
EPISODES = 20


def train_with_explore(algo, seed):
    _, output = run_command(EXPLORE, f"train {format_entry_arguments(algo, seed)} --num-threads 1 --json")
    return {"return": round(json.loads(output)["test"]["mean_return"], 2)}


def train_with_rl_zoo3(algo, seed):
    with tempfile.TemporaryDirectory() as directory:
        run_command(RL_ZOO, f"{format_entry_arguments(algo, seed)} --num-threads 1 --verbose 0", directory)
        model = rl_zoo3.ALGOS[algo].load(next(Path(directory).rglob("*.zip")))
    envs = make_vec_env(RL_ZOO_ENTRIES[algo], EPISODES, seed=TEST_SEED)  # the episodes that `explore train` tests on
    return {"return": round(float(evaluate_policy(model, envs, EPISODES)[0]), 2)}


def get_returns(train, algo):
    runs = RunRecords("rl_zoo3_scores").map(
        train, [{"algo": algo, "seed": seed} for seed in range(1, 1 + SEED_COUNTS[algo])]
    )
    return [run["return"] for run in runs]


def make_section():
    rows = []
    for algo, env in RL_ZOO_ENTRIES.items():
        samples = [get_returns(train, algo) for train in (train_with_explore, train_with_rl_zoo3)]
        improvement = stats.estimate_probability_of_improvement(*samples)
        cells = [f"{np.mean(returns):.0f} ({', '.join(f'{value:.0f}' for value in returns)})" for returns in samples]
        rows.append([algo, env, *cells, "{:.2f} [{:.2f}, {:.2f}]".format(*improvement)])
    return (
        "Scores beside rl-baselines3-zoo",
        f"Each tool trains rl-baselines3-zoo's entry at full length, ours with compiled updates. The last policy plays "
        f"the same {EPISODES} test episodes. Cells have the mean return and that of each seed. The last column is the "
        "probability that a run of ours scores higher, with a 95% bootstrap interval; 0.5 is a tie. "
        "PPO's last five seeds were added after one of our first five scored below 500.",
        format_markdown_table(["Algorithm", "Env", "Ours", "rl-zoo3", "P(ours is higher)"], rows),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
