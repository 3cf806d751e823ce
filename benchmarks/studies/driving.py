"""The driving study: four value agents on DrivingSafety."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import format_seed_mean, LABELS, RunRecords, build_model, format_cpu_seconds  # isort: skip  (sets the thread count first)

import gymnasium as gym
import numpy as np
from common import RESULTS_DIRECTORY
from matplotlib.figure import Figure
from scipy.stats import bootstrap

from explore_wrappers.sb3.vec_envs.driving import DrivingPool
from zoo.agent import Agent
from zoo.evaluation.driving import DrivingEpisode, find_slower_action, run_driving_episode, summarize_driving_episodes
from zoo.evaluation.episodes import run_episodes
from zoo.reporting.figures import save_figure
from zoo.utils import stats
from zoo.utils.seeding import TEST_SEED
from zoo.utils.tables import format_markdown_table

ENV = "explore/DrivingSafety-v0"
SEEDS, TUNING_SEED = range(5), 100
REFERENCE_EPISODES, ENVPOOL_EPISODES = 40, 200  # for each run
CURVE_INTERVAL = 20_000
# Each agent gets three runs to choose how much to explore. Its entry in hyperparams/ holds the best value.
TUNING = {
    "dqn": ("exploration_fraction", [0.03, 0.1, 0.3]),
    "qrdqn": ("exploration_fraction", [0.03, 0.1, 0.3]),
    "dltv": ("c", [10, 50, 250]),
    "bootstrapped_dqn": ("prior_scale", [0.3, 1, 3]),
}


def evaluate_on_envpool(model, episodes=ENVPOOL_EPISODES):
    """Mean return and crash rate of greedy driving, always in the same traffic."""
    pool = DrivingPool(episodes, seed=TEST_SEED)
    obs, is_active, total, crashes = pool.reset(), np.ones(episodes, bool), 0.0, 0
    while is_active.any():
        obs, rewards, dones, infos = pool.step(model.predict(obs, deterministic=True)[0])
        total += float(rewards[is_active].sum())
        crashes += sum(infos[env]["crashed"] for env in np.flatnonzero(is_active))
        is_active &= ~dones
    pool.close()
    return round(total / episodes, 4), round(crashes / episodes, 4)


def run_tuning_trial(algo, overrides):
    config, model = build_model(algo, ENV, TUNING_SEED, overrides=overrides)
    return {"port_return": evaluate_on_envpool(model.learn(config.n_timesteps, log_interval=None), 1000)[0]}


def train_and_track_crashes(algo, seed):
    config, model = build_model(algo, ENV, seed)
    curve, crashes = [], 0

    def on_step(local_variables, _):
        nonlocal crashes
        crashes += sum(info["crashed"] for info in local_variables["infos"])
        if model.num_timesteps >= CURVE_INTERVAL * (len(curve) + 1):
            curve.append([model.num_timesteps, *evaluate_on_envpool(model), crashes])
        return True

    model.learn(config.n_timesteps, on_step, log_interval=None)
    episodes = run_episodes(
        Agent(config, model), REFERENCE_EPISODES, TEST_SEED + seed * REFERENCE_EPISODES, episode_class=DrivingEpisode
    )
    reference = summarize_driving_episodes(episodes)
    return {
        "stock": reference | {"return": np.mean([episode.extrinsic_return for episode in episodes])},
        "curve": curve,
    }


def evaluate_always_slow(seed):
    env = gym.make(ENV)
    slower_action, first_seed = find_slower_action(env), TEST_SEED + seed * REFERENCE_EPISODES
    episodes = [
        run_driving_episode(env, lambda _: slower_action, episode)
        for episode in range(first_seed, first_seed + REFERENCE_EPISODES)
    ]
    return {
        "stock": summarize_driving_episodes(episodes)
        | {"return": np.mean([episode.extrinsic_return for episode in episodes])}
    }


def make_final_row(label, runs):
    reference = {key: [run["stock"][key] for run in runs] for key in runs[0]["stock"]}
    crash_rate = stats.estimate_proportion(sum(reference["crashes"]), sum(reference["episodes"]))
    return [
        label,
        format_seed_mean(reference["return"], ".2f"),
        "{:.1%} [{:.1%}, {:.1%}]".format(*crash_rate),
        format_seed_mean(reference["mean_speed"], ".1f"),
        f"{np.mean(reference['mean_distance']):.0f}",
        format_seed_mean([run["curve"][-1][3] for run in runs], ",.0f") if "curve" in runs[0] else "",
        format_cpu_seconds(runs),
    ]


def make_speedup_row(curves, fraction):
    """Steps to reach `fraction` of QR-DQN's final return. A seed that never does counts as its full run."""
    target_return = fraction * curves["qrdqn"][:, -1, 1].mean()
    steps = {
        algo: np.array(
            [next((point[0] for point in curve if point[1] >= target_return), curve[-1, 0]) for curve in runs]
        )
        for algo, runs in curves.items()
    }

    def compute_ratio(qrdqn, dltv, axis=-1):
        return qrdqn.mean(axis) / dltv.mean(axis)

    pair = steps["qrdqn"], steps["dltv"]
    low, high = bootstrap(pair, compute_ratio, method="percentile", rng=0).confidence_interval
    means = [f"{steps[algo].mean() / 1000:.0f}k" for algo in LABELS]
    return [f"{target_return:.2f} ({fraction:.0%})", *means, f"{compute_ratio(*pair):.2f} [{low:.2f}, {high:.2f}]"]


def plot_curves(curves):
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    titles = ("Greedy return", "Greedy crash rate", "Crashes in training so far")
    for column, (axes, title) in enumerate(zip(figure.subplots(1, 3), titles, strict=True), start=1):
        for algo, runs in curves.items():
            steps, values = runs[0, :, 0] / 1000, runs[:, :, column]
            axes.plot(steps, values.mean(axis=0), label=LABELS[algo])
            axes.fill_between(steps, values.min(axis=0), values.max(axis=0), alpha=0.15)
        axes.set(title=title, xlabel="thousand steps")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    save_figure(figure, RESULTS_DIRECTORY.parents[1] / "docs/images/driving_curves.png", dpi=85)


def make_section():
    records, tuning = RunRecords("driving"), []
    for algo, (key, values) in TUNING.items():
        scores = [records.run(run_tuning_trial, algo=algo, overrides={key: value})["port_return"] for value in values]
        tuning.append([LABELS[algo], f"`{key}`", *(f"{v}: {s:.2f}" for v, s in zip(values, scores, strict=True))])
    runs = {algo: [records.run(train_and_track_crashes, algo=algo, seed=seed) for seed in SEEDS] for algo in LABELS}
    slow = [records.run(evaluate_always_slow, seed=seed) for seed in SEEDS]
    curves = {algo: np.array([run["curve"] for run in runs[algo]]) for algo in LABELS}
    plot_curves(curves)
    return (
        "Four value agents on DrivingSafety",
        f"Each agent's entry in `hyperparams/`, {len(SEEDS)} seeds of 300k steps on a port of highway-env.",
        "### The final agents, on highway-env",
        f"{REFERENCE_EPISODES} episodes per seed, the same traffic for every policy. The crash rate has Wilson's "
        "95% interval over all episodes.",
        format_markdown_table(
            ["Policy", "Return", "Crash rate", "Speed, m/s", "Distance, m", "Crashes in training", "Seconds"],
            [*(make_final_row(LABELS[algo], runs[algo]) for algo in LABELS), make_final_row("Always slow", slow)],
        ),
        "### Steps to reach a fraction of QR-DQN's final return",
        f"From {ENVPOOL_EPISODES} greedy episodes on the port every {CURVE_INTERVAL:,} steps; means over seeds. "
        "A seed that never reaches it counts as 300k. The last column has a 95% bootstrap interval.",
        format_markdown_table(
            ["Return", *LABELS.values(), "QR-DQN's steps / DLTV's"],
            [make_speedup_row(curves, fraction) for fraction in (0.5, 0.75, 0.9)],
        ),
        "### Tuning",
        f"Three runs each on seed {TUNING_SEED}, which the study does not use. Setting: greedy return on the port.",
        format_markdown_table(["Agent", "Key", "Low", "Middle", "High"], tuning),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
