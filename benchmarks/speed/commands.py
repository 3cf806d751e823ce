"""Start-up beside rl-zoo3's, and what a second worker gains."""

import statistics
import sys
from importlib.util import find_spec
from pathlib import Path

from speed.measure import run_command

from zoo.utils.tables import format_markdown_table

EXPLORE = [str(Path(sys.executable).with_name("explore"))]
RL_ZOO = [sys.executable, "-m", "rl_zoo3.train"]
RL_ZOO_ENTRIES = {"ppo": "CartPole-v1", "dqn": "CartPole-v1", "qrdqn": "CartPole-v1", "sac": "Pendulum-v1"}


def get_rl_zoo_file(algo):
    return Path(find_spec("rl_zoo3").origin).with_name("hyperparams") / f"{algo}.yml"


def format_entry_arguments(algo, seed):
    """Return the arguments with which either tool trains rl-baselines3-zoo's entry, without periodic evaluation."""
    return (
        f"--algo {algo} --env {RL_ZOO_ENTRIES[algo]} --seed {seed} --eval-freq -1 --conf-file {get_rl_zoo_file(algo)}"
    )


def measure_compare():
    env = "--env explore/DeepSea-v0"
    grid = f"compare {env} --bonus none counts --seeds 3 --workers"
    one_worker_seconds, two_worker_seconds = (run_command(EXPLORE, f"{grid} {workers}")[0] for workers in (1, 2))
    return [
        f"`explore {grid} 2` takes {two_worker_seconds:.1f} s from start-up to report, and {one_worker_seconds:.1f} s "
        f"with one worker: {one_worker_seconds / two_worker_seconds:.2f} times as fast."
    ]


def measure_startup():
    commands = {
        "rl-zoo3 --help": (RL_ZOO, "--help"),
        "explore --help": (EXPLORE, "--help"),
        "explore list": (EXPLORE, "list"),
    }
    times = {name: statistics.median(run_command(*command)[0] for _ in range(3)) for name, command in commands.items()}
    rows = [[name, f"{seconds:.2f}", f"{seconds / times['rl-zoo3 --help']:.2f}"] for name, seconds in times.items()]
    return ["Wall time, the median of three.", format_markdown_table(["Command", "Seconds", "Ratio to rl-zoo3"], rows)]


def make_sections():
    return [*measure_startup(), *measure_compare()]
