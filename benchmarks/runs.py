"""Training functions, run records and table formatting shared by the studies."""

from common import RESULTS_DIRECTORY  # isort: skip  (sets the thread count first)

import json
import os
from collections import deque
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from scipy.stats import bootstrap

from zoo.agent import Agent
from zoo.builders.envs import apply_vec_wrappers, make_training_envs
from zoo.builders.model import make_training_model
from zoo.config.hyperparameters import resolve_config
from zoo.config.schema import compute_short_digest
from zoo.config.suites import read_suite
from zoo.evaluation.episodes import run_episodes, summarize_episodes
from zoo.experiments.benchmark import TaskResults
from zoo.storage.run_directory import RunDirectory, read_column
from zoo.training.train import train
from zoo.utils.seeding import TEST_SEED, VALIDATION_SEED, derive_training_seed
from zoo.utils.tables import format_markdown_table

LOG_DIRECTORY = Path("logs/studies")
CURVE_POINTS = 20
MIN_INTERVAL_SEEDS = 5
SUCCESS_WINDOW, SOLVED_THRESHOLD = 100, 0.9  # a task is solved at this success rate over this many training episodes
LABELS = {"dqn": "DQN", "qrdqn": "QR-DQN", "dltv": "DLTV", "bootstrapped_dqn": "Bootstrapped DQN"}


def resolve_study_config(algo, env, bonus, **config_options):
    """Resolve a config in which a named bonus without a `coef` has its fixed default, not an adaptive one."""
    config, _ = resolve_config(algo, env, bonus, **config_options)
    if bonus in ("none", "auto", "sum") or config.bonus_kwargs.keys() & {"coef", "normalize"}:
        return config
    return config.model_copy(update={"bonus_kwargs": config.bonus_kwargs | {"normalize": "centred"}})


def build_model(algo, env, seed, bonus="none", **config_options):
    """Return the config and the untrained model that `explore train` would use."""
    config = resolve_study_config(algo, env, bonus, seed=seed, **config_options)
    return config, make_training_model(
        config, apply_vec_wrappers(config, make_training_envs(config), training=True), "cpu"
    )


def get_cpu_seconds():
    """Return the CPU time of this process and its finished children, such as Doom's engines."""
    return sum(os.times()[:4])


class RunRecords:
    """The cache results/NAME.jsonl: one line per run, keyed by the function's name and arguments.

    Delete the file to repeat all runs. Start a study twice to use two cores.
    """

    allow_training = True

    def __init__(self, name):
        self.path = RESULTS_DIRECTORY / f"{name}.jsonl"

    def read_all(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()] if self.path.exists() else []

    def map(self, function, grid):
        """Return the record for each dict of arguments. The first pass skips runs locked by another process."""
        for timeout in (0, -1):
            rows = []
            for arguments in grid:
                lock = FileLock(
                    LOG_DIRECTORY / "locks" / compute_short_digest([self.path.name, arguments]), timeout=timeout
                )
                with suppress(Timeout), lock:
                    rows.append(self.run(function, **arguments))
        return rows

    def run(self, function, **arguments):
        key = {"run": function.__name__, "arguments": arguments}
        record = next((row for row in self.read_all() if key.items() <= row.items()), None)
        if record is None:
            if not self.allow_training:
                raise LookupError(f"{self.path.name} lacks {key}. Run its study first.")
            start = get_cpu_seconds()
            record = key | function(**arguments) | {"cpu_seconds": round(get_cpu_seconds() - start, 1)}
            with self.path.open("a") as file:
                print(json.dumps(record), file=file)
            print(json.dumps(record)[:400], flush=True)
        return record


def train_deep_sea(algo, size, seed, episodes, bonus="none", stop_when_solved=False, **config_options):
    """Train on DeepSea. `solved_at` is the first episode at which the cumulative success rate exceeds 10%."""
    _, model = build_model(
        algo, "explore/DeepSea-v0", seed, bonus, env_kwargs={"size": size, "mapping_seed": seed}, **config_options
    )
    progress = {"solved_at": None, "episodes": 0, "successes": 0}

    def on_step(local_variables, _):
        for info in local_variables["infos"]:
            if "is_success" in info:
                progress["episodes"] += 1
                progress["successes"] += info["is_success"]
                if progress["solved_at"] is None and 10 * progress["successes"] > progress["episodes"]:
                    progress["solved_at"] = progress["episodes"]
        return not (stop_when_solved and progress["solved_at"])

    model.learn(size * episodes, on_step, log_interval=None)
    return progress


def train_until_solved(algo, env, seed, bonus="none", test_episodes=0, **config_options):
    """Train until the task is solved or the step budget is used, then test on the reference simulator.

    `curve` is the success rate of the last 100 training episodes at each twentieth of the budget, until the run stops.
    """
    config, model = build_model(algo, env, seed, bonus, **config_options)
    model.env.seed(derive_training_seed(seed, 0))
    recent, curve, row = deque(maxlen=SUCCESS_WINDOW), [], {"solved_at": None}

    def on_step(local_variables, _):
        for index in local_variables["dones"].nonzero()[0]:
            info = local_variables["infos"][index]
            recent.append(bool(info.get("is_success", info["episode"]["r"] > 0.5)))
            if len(recent) == SUCCESS_WINDOW and sum(recent) >= SOLVED_THRESHOLD * SUCCESS_WINDOW:
                row["solved_at"] = model.num_timesteps
        if len(curve) < min(CURVE_POINTS * model.num_timesteps // config.n_timesteps, CURVE_POINTS):
            curve.append(sum(recent) / SUCCESS_WINDOW)
        return row["solved_at"] is None

    with closing(model.env):
        model.learn(config.n_timesteps, on_step, log_interval=None)
    row |= {"steps": config.n_timesteps, "curve": curve}
    if test_episodes:
        row["test"] = _select_scores(summarize_episodes(run_episodes(Agent(config, model), test_episodes, TEST_SEED)))
    return row


def train_and_validate(algo, env, seed, bonus, episodes, **config_options):
    """Train, and evaluate the final agent on the validation episodes."""
    config, model = build_model(algo, env, seed, bonus, **config_options)
    model.env.seed(derive_training_seed(seed, 0))
    with closing(model.env):
        model.learn(config.n_timesteps, log_interval=None)
    return {
        "return": round(
            summarize_episodes(run_episodes(Agent(config, model), episodes, VALIDATION_SEED))["mean_return"], 4
        )
    }


def compute_area_under_curve(row):
    """Average the success rate over a run of `train_until_solved`, counting it as 1 once solved."""
    return (sum(row["curve"]) + CURVE_POINTS - len(row["curve"])) / CURVE_POINTS


def train_with_zoo(algo, env, seed, bonus="none", device="cpu", threads=1, **config_options):
    """Train as `explore train` does. A finished run is not repeated."""
    config = resolve_study_config(algo, env, bonus, seed=seed, **config_options)
    return train(config, lambda: RunDirectory.for_config(LOG_DIRECTORY, config), device=device, num_threads=threads)


def train_suite_task(suite, task, algo, bonus, seed, overrides=None, **config_options):
    """Make the run that `explore benchmark --compile` makes."""
    overrides = {"compile": True} | (overrides or {})
    config = read_suite(suite)[task].resolve_config(algo, bonus, overrides, seed=seed, **config_options)
    _, result = train(config, lambda: RunDirectory.for_config(LOG_DIRECTORY, config), num_threads=1, vec_env="dummy")
    return {"return": round(result.test["mean_return"], 4), "training_seconds": round(result.seconds, 1)}


def collect_task_results(records, train_function, tasks, methods, seeds):
    """Return the `TaskResults` of each task, by name, under each (algo, bonus) in `methods`."""
    results = []
    for name, task in tasks.items():
        for algo, bonus in methods:
            grid = [{"task": name, "algo": algo, "bonus": bonus, "seed": seed} for seed in seeds]
            returns = [run["return"] for run in records.map(train_function, grid)]
            results.append(TaskResults(name, task, algo, bonus, returns))
    return results


def train_and_test(**arguments):
    """Return a record of `train_with_zoo`. `curve` is the mean training return at each twentieth of the steps."""
    run, result = train_with_zoo(**arguments)
    steps, returns = read_column(run.progress_file, "rollout/ep_rew_mean")
    points = np.linspace(0, result.steps, CURVE_POINTS + 1)[1:]
    return {
        "steps": result.steps,
        "first_reward_step": result.first_reward_step,
        "training_reward": result.training_reward,
        "curve": [float(f"{value:.4g}") for value in np.interp(points, steps, returns)] if steps else [],
        "validation": _select_scores(result.validation),
        "test": _select_scores(result.test),
    }


def compute_mean_bounds(values):
    """Return the 95% bootstrap interval of the mean over seeds, or with too few seeds their range."""
    if len(values) < MIN_INTERVAL_SEEDS:
        return min(values), max(values)
    return tuple(bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval)


def format_seed_mean(values, format_spec="z.2f"):
    """Format the mean over seeds with its interval in brackets, or with too few seeds each value in parentheses."""
    mean = format(np.mean(values), format_spec)
    if len(values) >= MIN_INTERVAL_SEEDS:
        return "{0} [{1:{3}}, {2:{3}}]".format(mean, *compute_mean_bounds(values), format_spec)
    return f"{mean} ({'; '.join(format(value, format_spec) for value in values)})" if len(values) > 1 else mean


def get_test_returns(rows):
    return [row["test"]["mean_return"] for row in rows]


def is_above_baseline(rows, baseline_rows):
    """Return whether the bounds of the mean test return lie above the baseline's. One seed shows nothing."""
    (low, _), (_, baseline_high) = (compute_mean_bounds(get_test_returns(runs)) for runs in (rows, baseline_rows))
    return min(len(rows), len(baseline_rows)) > 1 and low > baseline_high


def format_cpu_seconds(rows):
    """Format the mean CPU time of the runs, each of which had one core."""
    return f"{np.mean([row['cpu_seconds'] for row in rows]):,.0f}"


def format_baseline_table(groups, published=None, task_names=None):
    """Tabulate `train_and_test` records. Each group lists one task's runs by method, with the baseline first."""
    rows = []
    for index, group in enumerate(groups):
        for runs in group:
            arguments = runs[0]["arguments"]
            task = f"{arguments['env'].rpartition('/')[2]} {arguments.get('env_kwargs', {}).get('size', '')}".strip()
            task = task_names[index] if task_names else task
            score, is_better = format_seed_mean(get_test_returns(runs)), is_above_baseline(runs, group[0])
            successes = [run["test"]["success_rate"] for run in runs]
            rows.append([task if runs is group[0] else "", arguments["algo"], arguments.get("bonus", "none")])
            rows[-1] += [f"{runs[0]['steps']:,}", len(runs), f"**{score}**" if is_better else score]
            rows[-1] += ["" if None in successes else f"{np.mean(successes):.0%}", format_cpu_seconds(runs)]
            rows[-1] += [published[index] if runs is group[0] else ""] if published else []
    header = ["Task", "Algorithm", "Bonus", "Steps", "Seeds", "Return", "Success", "Seconds"]
    return format_markdown_table(header + ["Published"] * bool(published), rows)


def format_steps_to_solve(rows):
    """Format the count of solved runs and their median steps. An unsolved run counts as infinite."""
    steps = [row["solved_at"] or np.inf for row in rows]
    median = np.median(steps)
    return f"{np.isfinite(steps).sum()}/{len(rows)}" + (f", {median / 1000:,.0f}k" if np.isfinite(median) else "")


def _select_scores(scores):
    kept = {key: scores[key] for key in ("episodes", "mean_return", "success_rate", "rooms") if key in scores}
    return {key: value and round(value, 4) for key, value in kept.items()}
