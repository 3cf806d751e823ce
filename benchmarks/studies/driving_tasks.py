"""QR-DQN's entries for merge, roundabout and intersection, beside the best constant action. About 0.4 core-hours."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords, compute_mean_bounds, format_cpu_seconds, format_seed_mean, train_with_zoo  # isort: skip  (sets the thread count first)

import numpy as np
from driving_episodes import (
    count_equal_returns,
    get_returns,
    make_constant_policy,
    make_greedy_policy,
    run_port_episodes,
    run_reference_episodes,
)

from explore_wrappers.envs.driving_stock import make_highway
from explore_wrappers.sb3.vec_envs.driving_port import HighwayTaskVecEnv
from zoo import load_agent
from zoo.evaluation.driving import get_action_names
from zoo.utils.seeding import VALIDATION_SEED
from zoo.utils.tables import format_markdown_table

ALGO, ENVS = "qrdqn", ("merge-v0", "roundabout-v0", "intersection-v0")
SEEDS = range(5)  # the entries were tuned on seed 100
PORT_EPISODES, REFERENCE_EPISODES = 300, 20  # for each seed
RECORDS = RunRecords("driving_tasks")


def get_reference_indices(seed):
    return range(seed * REFERENCE_EPISODES, (seed + 1) * REFERENCE_EPISODES)


def load_trained_policy(env, seed):
    run, _ = train_with_zoo(ALGO, env, seed, overrides={"eval_episodes": 1, "test_episodes": 1})
    return make_greedy_policy(load_agent(run.last))


def select_scores(episodes):
    return {"returns": get_returns(episodes), "crashes": sum(episode.crashed for episode in episodes)}


def train_and_test_on_port(env, seed):
    return select_scores(run_port_episodes(load_trained_policy(env, seed), HighwayTaskVecEnv(env, PORT_EPISODES)))


def evaluate_on_reference(env, seed):
    policy = load_trained_policy(env, seed)
    return select_scores(run_reference_episodes(policy, make_highway(env), get_reference_indices(seed)))


def evaluate_best_constant_action(env):
    """Select the action on the port's validation episodes, and test it on both simulators."""
    envs, reference_env = HighwayTaskVecEnv(env, PORT_EPISODES), make_highway(env)
    policies = {name: make_constant_policy(action) for action, name in get_action_names(reference_env).items()}
    scores = {
        name: np.mean(get_returns(run_port_episodes(policy, envs, VALIDATION_SEED)))
        for name, policy in policies.items()
    }
    name = max(scores, key=scores.get)
    reference = run_reference_episodes(policies[name], reference_env, range(len(SEEDS) * REFERENCE_EPISODES))
    return {
        "action": name,
        "port": select_scores(run_port_episodes(policies[name], envs)),
        "reference": select_scores(reference),
    }


def get_runs(function, env):
    return RECORDS.map(function, [{"env": env, "seed": seed} for seed in SEEDS])


def make_rows(env):
    """Return the task's row in the table of each simulator."""
    port_runs, reference_runs = get_runs(train_and_test_on_port, env), get_runs(evaluate_on_reference, env)
    baseline = RECORDS.run(evaluate_best_constant_action, env=env)
    port, reference = (np.array([run["returns"] for run in runs]) for runs in (port_runs, reference_runs))
    gains = reference - np.reshape(baseline["reference"]["returns"], reference.shape)
    reference_row = [
        env,
        format_seed_mean(reference.mean(axis=1)),
        f"{np.mean(baseline['reference']['returns']):.2f} (`{baseline['action']}`)",
        format_seed_mean(gains.mean(axis=1)),
        f"{sum(run['crashes'] for run in reference_runs)} / {baseline['reference']['crashes']}",
        sum(count_equal_returns(reference[seed], port[seed, get_reference_indices(seed)]) for seed in SEEDS),
    ]
    port_crash_rate = sum(run["crashes"] for run in port_runs) / port.size
    port_row = [
        env,
        "; ".join(f"{mean:.2f}" for mean in port.mean(axis=1)),
        f"{np.mean(baseline['port']['returns']):.2f}",
        sum(compute_mean_bounds(returns - baseline["port"]["returns"])[0] > 0 for returns in port),
        f"{port_crash_rate:.1%} / {baseline['port']['crashes'] / PORT_EPISODES:.1%}",
        format_cpu_seconds(port_runs),
    ]
    return reference_row, port_row


def make_section():
    reference_rows, port_rows = zip(*map(make_rows, ENVS), strict=True)
    return (
        "Merge, roundabout and intersection",
        f"QR-DQN's entries, trained on the numba port with {len(SEEDS)} seeds. The tasks have no reward threshold, so "
        "the baseline is the constant action with the highest validation return. Crashes are the agent's / the "
        f"baseline's. On highway-env, each seed gets {REFERENCE_EPISODES} different episodes, and the baseline all "
        f"{len(SEEDS) * REFERENCE_EPISODES}. The last column counts those whose return is the same on the port.",
        format_markdown_table(
            ["Task", "Return", "Baseline", "Difference", "Crashes", "Same on the port"], reference_rows
        ),
        f"On the port, each seed gets {PORT_EPISODES} episodes. It beats the baseline if the 95% bootstrap interval of "
        "the paired differences is above 0.",
        format_markdown_table(
            ["Task", "Return by seed", "Baseline", "Seeds that beat it", "Crash rate", "Seconds"], port_rows
        ),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
