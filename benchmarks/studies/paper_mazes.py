"""The VPC paper's ablation under its authors' conditions, with 10 seeds.

One core trains about 7,000 steps a second. Start the script once per core. Mazes as arguments limit it to those.
"""

import sys
from collections import deque
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords, build_model, format_seed_mean, format_steps_to_solve  # isort: skip  (sets the thread count first)

import gymnasium as gym
import numpy as np
import torch
from a3c import A3C, MazeTables, Variant
from mazes import NO_AUXILIARY_LOSSES
from runs import CURVE_POINTS, SOLVED_THRESHOLD, SUCCESS_WINDOW
from worker_network import ENCODER, MODEL_ENCODER

from zoo.agent import Agent
from zoo.evaluation.episodes import run_episodes, summarize_episodes
from zoo.utils import stats
from zoo.utils.seeding import TEST_SEED
from zoo.utils.tables import format_markdown_table

MAZES, SEEDS = "AB", range(1, 11)  # seed 0 set the step limits; nothing was tuned
MODEL_ENCODER_SEED_OFFSET, TEST_EPISODES = 1000, 20
CONF_FILE = "hyperparams/paper_mazes/vpc.yml"
VARIANTS = {  # changes to the entry's VPC; the baseline is first
    "A3C": NO_AUXILIARY_LOSSES,
    "ICM": {"vpc_coef": 0.0, "model_encoder": MODEL_ENCODER},
    "PRED": {"vpc_coef": 0.0},
    "VPC": {},
}
RECORDS = RunRecords("paper_mazes")


def make_entry_arguments(maze, seed):
    return {"algo": "vpc", "env": f"explore/Maze{maze}-v0", "seed": seed, "conf_file": CONF_FILE}


def tabulate_maze(config):
    """Return the tables of every transition of the stock env."""
    env = gym.make(config.env, **config.env_kwargs)
    maze = env.unwrapped
    observations, positions, transitions = [maze.reset()[0]], [maze.position], []
    for position in positions:  # the loop appends to the list
        for action in range(maze.action_space.n):
            maze.position = position
            observation, reward, terminated, _, _ = maze.step(action)
            if maze.position not in positions:
                positions.append(maze.position)
                observations.append(observation)
            transitions.append((positions.index(maze.position), reward, terminated))
    columns = (np.reshape(column, (len(positions), -1)) for column in zip(*transitions, strict=True))
    return MazeTables(np.moveaxis(observations, 1, -1).astype(np.float32), *columns, env.spec.max_episode_steps)


def make_learner(maze, variant, seed):
    """Return the entry's config and `VPC`, and an A3C with its initial weights. ICM has a second encoder."""
    other_model = build_model(**make_entry_arguments(maze, seed + MODEL_ENCODER_SEED_OFFSET))[1]
    config, model = build_model(**make_entry_arguments(maze, seed))
    weights = dict(model.policy.named_parameters())
    weights |= dict(getattr(other_model.policy, ENCODER).named_parameters(MODEL_ENCODER))
    entry = Variant(model.bonus_coef, model.inverse_coef, model.forward_coef, model.vpc_coef)
    return config, model, A3C(model, tabulate_maze(config), entry._replace(**VARIANTS[variant]), weights, seed)


def train_variant(maze, variant, seed):
    """Train until the maze is solved or the steps are used, then test the final policy on the stock env.

    `solved_at` and `curve` are those of `train_until_solved`.
    """
    torch.set_flush_denormal(True)  # the moments of unused weights decay to denormals, which are slow
    config, model, learner = make_learner(maze, variant, seed)
    step_count, recent, curve, solved_at = 0, deque(maxlen=SUCCESS_WINDOW), [], None
    while step_count < config.n_timesteps and not solved_at:
        rollout = learner.train_round()
        step_count += int(rollout.is_valid.sum())
        recent.extend(rollout.is_success[rollout.is_done].tolist())
        if len(recent) == SUCCESS_WINDOW and sum(recent) >= SOLVED_THRESHOLD * SUCCESS_WINDOW:
            solved_at = step_count
        if len(curve) < CURVE_POINTS * step_count // config.n_timesteps:
            curve.append(sum(recent) / SUCCESS_WINDOW)
    weights = learner.network.get_policy_weights()
    for name, parameter in model.policy.named_parameters():
        parameter.detach().copy_(weights[name])
    scores = summarize_episodes(run_episodes(Agent(config, model), TEST_EPISODES, TEST_SEED))
    return {
        "solved_at": solved_at,
        "steps": config.n_timesteps,
        "curve": curve,
        "return": round(scores["mean_return"], 4),
    }


def make_grid(maze):
    return [{"maze": maze, "variant": variant, "seed": seed} for seed in SEEDS for variant in VARIANTS]


def make_rows(maze):
    """Return the maze's rows, or none unless all its runs are recorded."""
    runs = [run for run in RECORDS.read_all() if run["arguments"] in make_grid(maze)]
    if len(runs) < len(make_grid(maze)):
        return []
    record = {name: [run for run in runs if run["arguments"]["variant"] == name] for name in VARIANTS}
    negated_steps = {name: [-(run["solved_at"] or run["steps"] + 1) for run in record[name]] for name in VARIANTS}

    def format_probability(name, reference):
        estimate = stats.estimate_probability_of_improvement(negated_steps[name], negated_steps[reference])
        return "" if name == reference else "{:.2f} [{:.2f}, {:.2f}]".format(*estimate)

    return [
        [
            f"{maze}, {record[name][0]['steps']:,}",
            name,
            format_steps_to_solve(record[name]),
            *(format_probability(name, reference) for reference in ("A3C", "PRED")),
            format_seed_mean([run["return"] for run in record[name]]),
        ]
        for name in VARIANTS
    ]


def make_section():
    rows = [row for maze in MAZES for row in make_rows(maze)]
    header = ["Maze, steps", "Variant", "Solved, median", "P(faster than A3C)", "P(faster than PRED)", "Final return"]
    return (
        "The VPC paper's ablation under its own conditions",
        f"The network, initial weights and settings of `{CONF_FILE}`, with seeds {SEEDS[0]} to {SEEDS[-1]} and no "
        "tuning. The step limits are about three times what VPC took on seed 0. The learner is not `VPC` but `a3c.py`, "
        "the authors' A3C on a table of the env's transitions. "
        "A test checks that the two have the same gradient. The authors' code has no ICM variant; here it is PRED with "
        "a second encoder for the two models. A maze is solved once 90 of 100 training episodes in a row succeed, and "
        "training then stops. The final return is that of the last weights, loaded into `VPC`, "
        f"over {TEST_EPISODES} episodes with sampled actions. In the probabilities, unsolved runs tie. "
        f"Of the {len(MAZES)} mazes, {len(rows) // len(VARIANTS)} has been run.",
        format_markdown_table(header, rows),
    )


if __name__ == "__main__":
    RECORDS.map(train_variant, [run for maze in sys.argv[1:] or MAZES for run in make_grid(maze)])
    if not sys.argv[1:]:
        print(*make_section(), sep="\n\n")
