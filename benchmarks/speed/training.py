"""The same entries of rl-baselines3-zoo's own files, trained by each tool's command."""

import json
import re
import statistics
import sys
import tempfile

import common
from speed.breakdown import VecStepTimer, measure_step_costs, train_steps
from speed.commands import EXPLORE, RL_ZOO, RL_ZOO_ENTRIES, format_entry_arguments, get_rl_zoo_file
from speed.measure import format_overhead, run_command

from zoo.builders.envs import make_training_envs
from zoo.builders.model import make_training_model
from zoo.config.hyperparameters import resolve_config
from zoo.utils.tables import format_markdown_table

SBX = "import rl_zoo3.train, sbx; rl_zoo3.ALGOS.update(ppo=sbx.PPO, dqn=sbx.DQN, sac=sbx.SAC); rl_zoo3.train.train()"
TRIAL_STEPS = {"ppo": 5000, "dqn": 3000, "qrdqn": 3000, "sac": 400}  # to select the peer's thread count


def measure_overhead(algo, wall_seconds):
    config, _ = resolve_config(algo, RL_ZOO_ENTRIES[algo], "none", seed=0, conf_file=get_rl_zoo_file(algo))
    model = make_training_model(config, VecStepTimer(make_training_envs(config)), "cpu")
    train_steps(model, getattr(model, "learning_starts", 0) + 1)
    return format_overhead(wall_seconds / config.n_timesteps, *measure_step_costs(model, 50 if algo == "sac" else 512))


def time_rl_zoo(algo, arguments):
    def time_run(threads, extra_arguments=""):
        return run_command(RL_ZOO, f"{arguments} --num-threads {threads} --verbose 0 {extra_arguments}")[0]

    return time_run(min((1, 2), key=lambda threads: time_run(threads, f"-n {TRIAL_STEPS[algo]}")))


def compare_same_entries():
    rows, ratios = [], []
    for algo, env in RL_ZOO_ENTRIES.items():
        arguments = format_entry_arguments(algo, seed=0)
        with tempfile.TemporaryDirectory() as cache:
            (cold_seconds, cold_output), (wall_seconds, output) = (
                run_command(EXPLORE, f"train {arguments} --eval-episodes 1 --json", TORCH_HOME=cache) for _ in range(2)
            )
        assert json.loads(cold_output)["test"] == json.loads(output)["test"], "the seed must repeat"
        peer_seconds = time_rl_zoo(algo, arguments)
        sbx = "not run" if common.JAX_PYTHON is None else "none"
        if common.JAX_PYTHON and algo != "qrdqn":
            sbx_seconds, _ = run_command([common.JAX_PYTHON, "-c", SBX], f"{arguments} --verbose 0")
            sbx = f"{sbx_seconds:.1f} ({sbx_seconds / wall_seconds:.2f})"
        ratios.append(peer_seconds / wall_seconds)
        rows.append([algo, env, f"{json.loads(output)['steps']:,}", f"{wall_seconds:.1f}", f"{cold_seconds:.1f}"])
        rows[-1] += [f"{peer_seconds:.1f} ({ratios[-1]:.2f})", sbx, measure_overhead(algo, wall_seconds)]
        print(rows[-1], file=sys.stderr)
    header = ["Algorithm", "Env", "Steps", "Ours", "Ours, cold cache", "rl-zoo3", "SBX", "Overhead"]
    return [
        "Wall seconds of one run of each command on rl-baselines3-zoo's entry, at full length and with start-up, and "
        "in brackets the ratio to ours with a warm cache. Ours has its defaults, which use one thread here, and also "
        "plays 20 test episodes. rl-zoo3 has the faster of one and two threads, and SBX, which runs through it, may "
        f"use both cores. **The geometric mean beside rl-zoo3 is {statistics.geometric_mean(ratios):.2f}.** "
        "[The scores](results.md#scores-beside-rl-baselines3-zoo) are compared over five seeds or more.",
        format_markdown_table(header, rows),
    ]


def compare_minigrid():
    env = "--algo ppo --env MiniGrid-KeyCorridorS3R3-v0"
    rate = json.loads(run_command(EXPLORE, f"train {env} --bonus counts -n 150000 --json")[1])["steps_per_second"]
    recipe = "--algo ppo --env MiniGrid-KeyCorridorS3R1-v0 -n 10000 --eval-freq -1 --num-threads"
    peers = [
        float(re.findall(r"fps +\| (\d+)", run_command(RL_ZOO, f"{recipe} {threads}")[1])[-1]) for threads in (1, 2)
    ]
    return [
        "### MiniGrid, each with its own hyperparameters",
        "Training steps/s as each tool reports them, without start-up or evaluation. rl-zoo3 has no entry for S3R3, "
        "so it runs its entry for the smaller KeyCorridorS3R1, with the better of one and two threads.",
        format_markdown_table(
            ["The demo's entry", "rl-zoo3", "Ratio"],
            [[f"{rate:,.0f}", f"{max(peers):,.0f}", f"{rate / max(peers):.1f}"]],
        ),
    ]


def make_sections():
    return [*compare_same_entries(), *compare_minigrid()]
