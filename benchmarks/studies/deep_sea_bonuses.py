"""SB3's PPO on DeepSea 16 with each bonus at coef=0.02, beside no bonus. About 6 minutes on one core."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import common  # noqa: F401  # isort: split
import gymnasium as gym
import numpy as np
from runs import RunRecords
from stable_baselines3 import PPO

from explore_wrappers import add_bonus
from zoo.utils import stats
from zoo.utils.tables import format_markdown_table

SEEDS = range(5)
STEP_BUDGET = 100_000
SOLVED_THRESHOLD = 0.9


def train_ppo(bonus, seed):
    """Return the steps to solve (None if unsolved), and the mean return of the last 100 episodes."""
    env = gym.make("explore/DeepSea-v0", size=16, mapping_seed=seed)
    model = PPO("MlpPolicy", env if bonus == "none" else add_bonus(env, bonus, coef=0.02, seed=seed), seed=seed)
    while model.num_timesteps + model.n_steps <= STEP_BUDGET:
        model.learn(model.n_steps, reset_num_timesteps=False)
        score = np.mean([episode["r"] for episode in model.ep_info_buffer])
        if score >= SOLVED_THRESHOLD:
            return {"solved_at": model.num_timesteps, "score": score}
    return {"solved_at": None, "score": score}


def make_section():
    rows = []
    for bonus in ("counts", "hash", "rnd", "none"):
        runs = RunRecords("deep_sea_bonuses").map(train_ppo, [{"bonus": bonus, "seed": seed} for seed in SEEDS])
        steps, scores = ([run[key] for run in runs] for key in ("solved_at", "score"))
        times = ", ".join("never" if count is None else f"{count / 1000:.0f}k" for count in steps)
        score = stats.estimate_interquartile_mean(np.round(scores, 3))
        rows.append([bonus, f"{sum(map(bool, steps))} of {len(SEEDS)}", times, score])
        print(rows[-1], file=sys.stderr)
    return (
        "Bonuses on DeepSea 16",
        f"SB3's PPO at its defaults, each bonus at `coef=0.02`, one env, at most {STEP_BUDGET:,} steps. "
        "A run stops when the "
        f"mean extrinsic return of its last 100 training episodes reaches {SOLVED_THRESHOLD}. Seeds 0 to 4 set the "
        "agent, the bonus and the action mapping. Brackets hold 95% bootstrap intervals.",
        format_markdown_table(["Bonus", "Solved", "Steps to solve", "Return at the stop, IQM"], rows),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
