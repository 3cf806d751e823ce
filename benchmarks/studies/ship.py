"""Trains and exports the pretrained agents that zoo/agents/ lacks.

Each is from the first seed, whatever the others scored.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import common  # isort: split

import archive_maze
import atari_ram
import atari_sparse
import doom
import driving_traffic
import entries
import hard_minigrid
import minigrid_recipe
from runs import train_with_zoo

from zoo import load_agent
from zoo.evaluation.export import export_agent
from zoo.evaluation.model_card import README_FILE, format_model_card
from zoo.storage.records import CARD_FILE, Card, read_record

ROOT = common.RESULTS_DIRECTORY.resolve().parents[1]


def make_run_arguments(algo, env, bonus="none", size=None, **overrides):
    env_options = {"env_kwargs": {"size": size}} if size else {}
    return {
        "algo": algo,
        "env": env,
        "bonus": bonus,
        "seed": 0,
        "overrides": {"test_episodes": 2} | overrides,
    } | env_options


def pair_with_baseline(arguments, **changes):
    return arguments, arguments | {"bonus": "none"} | changes


DRIVER_TRAFFIC = {"lanes_count": [3, 4], "vehicles_density": [0.8, 2.2], "crash_penalty": 3}
DRIVER_SETTINGS = {
    "n_timesteps": 6e6,
    "n_envs": 64,
    "batch_size": 256,
    "buffer_size": 1_500_000,
    "learning_starts": 5000,
    "n_steps": 2,
    "double_q": True,
    "target_update_interval": 4096,
    "exploration_initial_eps": 0.3,
    "exploration_final_eps": 0.005,
    "exploration_fraction": 0.5,
    "policy_kwargs": {"net_arch": [256, 256], "n_quantiles": 16},
    "risk_level": 0.25,
    "explore_cautiously": False,
    "compile": True,
}
DEEP_SEA = "explore/DeepSea-v0"
VALUE_AGENTS = {  # of the entries' study
    "CartPole": ("qrdqn", "dltv", "bootstrapped_dqn"),
    "Acrobot": ("qrdqn", "dltv", "bootstrapped_dqn"),
    "LunarLander": ("dltv",),
    "highway-fast": ("dltv",),
}


def get_first_seed_runs(name):
    task = entries.TASKS[name]
    return [entries.make_final_grid(task, search)[0] for search in task.searches]


def iterate_agents():
    """Yield the run arguments of each agent, and of its baseline or None."""
    for bonus in ("counts", "hash", "rnd", "icm"):
        yield pair_with_baseline(make_run_arguments("ppo", DEEP_SEA, bonus, size=16))
    yield pair_with_baseline(make_run_arguments("intrinsic_ppo", DEEP_SEA, "rnd", size=16))
    yield pair_with_baseline(make_run_arguments("bootstrapped_dqn", DEEP_SEA, size=20, n_timesteps=40_000), algo="dqn")
    yield pair_with_baseline(make_run_arguments("ppo", "explore/MazeA-v0", "exemplar"))
    for maze in "AB":
        yield pair_with_baseline(make_run_arguments("vpc", f"explore/Maze{maze}-v0"), algo="ppo")
    for task, (_, bonus) in hard_minigrid.TASKS.items():
        yield hard_minigrid.make_grid(task, bonus)[0], hard_minigrid.make_grid(task, "none")[0]
    yield tuple(minigrid_recipe.make_grid("KeyCorridorS6R3-v0", bonus)[0] for bonus in (minigrid_recipe.BONUS, "none"))
    yield make_run_arguments("dltv", driving_traffic.ENV, **DRIVER_SETTINGS) | {"env_kwargs": DRIVER_TRAFFIC}, None
    for name, algos in VALUE_AGENTS.items():
        yield from ((arguments, None) for arguments in get_first_seed_runs(name) if arguments["algo"] in algos)
    yield get_first_seed_runs("MountainCarContinuous")[::-1]
    for task in ("Dense", "Sparse"):
        yield doom.make_grid(task, "intrinsic_ppo", "hash", 1)[0], None
    # One update can collapse this policy, so the checkpoint is selected on validation episodes.
    yield (
        make_run_arguments("intrinsic_ppo", "explore/DoomVerySparse-v0", "noveld", eval_freq=30_720, eval_episodes=20),
        None,
    )
    yield atari_ram.make_grid("Seaquest", "dltv")[0], None
    for game, algo in (("Freeway", "bootstrapped_dqn"), ("Venture", "intrinsic_ppo")):
        yield atari_sparse.make_grid(game, algo, "none", 1)[0], None
    yield tuple(archive_maze.make_run_arguments(archive_maze.SEEDS[0], has_archive) for has_archive in (True, False))


def export_if_missing(arguments, baseline_arguments):
    name_parts = [arguments["env"].rpartition("/")[2], arguments["algo"], arguments.get("bonus", "none")]
    agent_directory = ROOT / "zoo" / "agents" / "_".join(part for part in name_parts if part != "none")
    if not agent_directory.exists():
        agent, baseline = (
            run_arguments and load_agent(train_with_zoo(**run_arguments)[0].best)
            for run_arguments in (arguments, baseline_arguments)
        )
        export_agent(agent, agent_directory, 50, baseline)


def add_traffic_scores():
    """Copy the results of driving_traffic.py into the driver's card."""
    directory = ROOT / "zoo" / "agents" / driving_traffic.DRIVER
    card = read_record(Card, directory / CARD_FILE)
    card.scores["traffic"] = driving_traffic.make_traffic_scores()
    card.write(directory / CARD_FILE)
    readme = format_model_card(card, needs_trust=False, uses_action_masks=False)
    (directory / README_FILE).write_text(readme, encoding="utf-8")


if __name__ == "__main__":
    for arguments, baseline in iterate_agents():
        export_if_missing(arguments, baseline)
    add_traffic_scores()
