"""Regret studies: python benchmarks/studies/bandit_regret.py {principles,dltv,wheel}

Each writes benchmarks/results/bandits_NAME.md and its figures in docs/images/.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
from common import RESULTS_DIRECTORY
from scipy import stats

from explore_wrappers.bandits import (
    BanditEnv,
    BernoulliBandit,
    GaussianBandit,
    Regret,
    SkewedBandit,
    WheelBandit,
    simulate,
)
from explore_wrappers.bandits.envs.context_free import LOG_NORMAL_STD
from explore_wrappers.bandits.simulation import Simulation
from zoo.reporting.bandits import save_plot
from zoo.utils.tables import format_markdown_table

IMAGES_DIRECTORY = Path(__file__).resolve().parents[2] / "docs" / "images"
TUNING_SEED, TEST_SEED = 1, 2

DLTV_HORIZON, DLTV_TUNING_RUNS, DLTV_TEST_RUNS = 100_000, 100, 1_500
DECAYED_GRID = 0.75 * 2.0 ** np.arange(8)
# The schedule is about 1/30 a tenth of the way in, and truncation halves a symmetric distribution's std.
C_GRIDS = {"quantile_naive": DECAYED_GRID / 60, "quantile_decayed": DECAYED_GRID / 2, "dltv": DECAYED_GRID}

WHEEL_HORIZON, WHEEL_TUNING_RUNS, WHEEL_TEST_RUNS = 5_000, 12, 40
ALPHAS = (0.3, 1, 3, 10, 30, 100)


def format_interval(values: np.ndarray, digits: int = 0) -> str:
    margin = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{values.mean():,.{digits}f} ± {margin:,.{digits}f}"


def format_difference(results: dict[str, Regret], first: str, second: str, digits: int = 0) -> str:
    paired = results[first].per_run - results[second].per_run
    lower = f"`{first}` is lower in {(paired < 0).mean():.0%} of runs"
    return f"- `{first}` minus `{second}`, paired by run: {format_interval(paired, digits)}; {lower}."


def compute_late_rate(regret: Regret) -> float:
    """Regret in the second half of the horizon over that in the first: 1 when regret is linear."""
    half = np.interp(regret.steps[-1] / 2, regret.steps, regret.curve)
    return float(regret.mean_regret / half - 1)


def run_principles_study() -> list[str]:
    names = [
        "greedy",
        "epsilon_greedy",
        "decaying_epsilon_greedy",
        "ucb1",
        "kl_ucb",
        "thompson",
        "bayes_ucb",
        "ids",
    ]
    problems = {"Bernoulli, means U(0, 1)": BernoulliBandit(), "Gaussian, means N(0, 1)": GaussianBandit()}
    panels = {
        title: {
            name: simulate(env, name, 1_000, 2_000, seed=TEST_SEED)
            for name in names
            if env.has_unit_rewards or name != "kl_ucb"
        }
        for title, env in problems.items()
    }
    rows = [
        [
            f"`{name}`",
            *(format_interval(panel[name].per_run, 1) if name in panel else "" for panel in panels.values()),
        ]
        for name in names
    ]
    shown = ["epsilon_greedy", "ucb1", "thompson", "bayes_ucb", "ids"]
    plotted = {title: {name: panel[name] for name in shown} for title, panel in panels.items()}
    save_plot(IMAGES_DIRECTORY / "bandit_principles.png", plotted)

    fixed = BernoulliBandit(means=[0.7, 0.5, 0.4, 0.3, 0.2])
    long_horizon_results = {
        name: simulate(fixed, name, 20_000, 100, seed=TEST_SEED) for name in ("ucb1", "kl_ucb", "thompson")
    }
    save_plot(
        IMAGES_DIRECTORY / "bandit_lai_robbins.png",
        {f"Bernoulli, means {fixed.arms.tolist()}": long_horizon_results},
        log_time=True,
    )
    return [
        "# Regret on the standard bandits",
        "10 arms resampled for each of 2,000 runs of 1,000 pulls. Default options; nothing is tuned.",
        format_markdown_table(["policy", *panels], rows),
        "\n".join(f"{format_difference(panel, 'ids', 'thompson', 1)} ({title})" for title, panel in panels.items()),
    ]


def compute_regret_by_c(env: BanditEnv, name: str) -> np.ndarray:
    """One simulation holds the whole grid, and each value of c gets the same arms."""
    grid = C_GRIDS[name]
    c = np.repeat(grid, DLTV_TUNING_RUNS)
    simulation = Simulation(env, name, DLTV_HORIZON, len(c), TUNING_SEED, {"c": c})
    simulation.arms = np.tile(simulation.arms[:DLTV_TUNING_RUNS], (len(grid), 1))
    return simulation.run().per_run.reshape(len(grid), -1).mean(axis=1)


def run_dltv_study() -> list[str]:
    decayed = ["quantile_decayed", "dltv"]
    problems = {
        "Best arm s.d. 1, the others 5": (GaussianBandit(std=5, best_std=1), [*decayed, "quantile_naive"]),
        "Symmetric: normal, s.d. 2.16": (GaussianBandit(std=LOG_NORMAL_STD), decayed),
        "Skewed: log-normal, s.d. 2.16": (SkewedBandit(), decayed),
    }
    parts = [
        "# DLTV's bandit experiments",
        f"10 arms with means from N(0, 1), {DLTV_HORIZON:,} pulls. Each rule gets {len(DECAYED_GRID)} values "
        f"of c, each on {DLTV_TUNING_RUNS} runs, and its best is tested on {DLTV_TEST_RUNS} new runs. Thompson "
        "sampling is an untuned reference that is given the largest s.d. The late rate is the regret of the "
        "second half over that of the first: 1 for linear regret, near 0 for logarithmic.",
    ]
    panels = {}
    for title, (env, names) in problems.items():
        results, rows = {}, []
        for name in [*names, "thompson"]:
            options, tuning = {}, ""
            if name in C_GRIDS:
                regrets = compute_regret_by_c(env, name)
                options["c"] = C_GRIDS[name][regrets.argmin()]
                tuning = "; ".join(f"{c:g}: {r:,.0f}" for c, r in zip(C_GRIDS[name], regrets, strict=True))
            regret = results[name] = simulate(env, name, DLTV_HORIZON, DLTV_TEST_RUNS, seed=TEST_SEED, **options)
            cells = [
                format_interval(regret.per_run),
                f"{np.median(regret.per_run):,.0f}",
                f"{compute_late_rate(regret):.2f}",
            ]
            rows.append([f"`{name}`", options.get("c", ""), *cells, tuning])
        panels[title] = results
        header = ["policy", "best c", "regret", "median", "late rate", "tuning (c: regret)"]
        differences = [format_difference(results, name, "quantile_decayed") for name in names[1:]]
        parts += [f"## {title}", format_markdown_table(header, rows), "\n".join(differences)]
    noisy, *others = panels.items()
    save_plot(IMAGES_DIRECTORY / "bandit_dltv_decay.png", dict([noisy]))
    save_plot(IMAGES_DIRECTORY / "bandit_dltv_truncation.png", dict(others))
    return parts


def run_wheel_study() -> list[str]:
    pairs = [("neural_linucb", "linucb"), ("neural_linear_thompson", "linear_thompson")]
    parts = [
        "# Neural-linear and linear policies on the wheel",
        f"{WHEEL_HORIZON:,} pulls. Each policy gets {len(ALPHAS)} values of alpha, each on {WHEEL_TUNING_RUNS} "
        f"runs, and its best is tested on {WHEEL_TEST_RUNS} new runs. All have an intercept.",
    ]
    panels = {}
    for delta in (0.5, 0.9):
        env, results, rows = WheelBandit(delta=delta), {}, []
        for name in np.ravel(pairs).tolist():
            tuned = {
                alpha: simulate(env, name, WHEEL_HORIZON, WHEEL_TUNING_RUNS, seed=TUNING_SEED, alpha=alpha)
                for alpha in ALPHAS
            }
            best = min(tuned, key=lambda alpha: tuned[alpha].mean_regret)
            results[name] = simulate(env, name, WHEEL_HORIZON, WHEEL_TEST_RUNS, seed=TEST_SEED, alpha=best)
            tuning = "; ".join(f"{alpha:g}: {regret.mean_regret:,.0f}" for alpha, regret in tuned.items())
            rows.append([f"`{name}`", best, format_interval(results[name].per_run), tuning])
        panels[f"Wheel, delta {delta}"] = results
        header = ["policy", "best alpha", "regret", "tuning (alpha: regret)"]
        parts += [
            f"## delta {delta}",
            format_markdown_table(header, rows),
            "\n".join(format_difference(results, *p) for p in pairs),
        ]
    save_plot(IMAGES_DIRECTORY / "bandit_wheel.png", panels)
    return parts


def main() -> None:
    studies = {"principles": run_principles_study, "dltv": run_dltv_study, "wheel": run_wheel_study}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    name = parser.parse_args().study
    title, *parts = studies[name]()
    origin = f"Written by `python benchmarks/studies/bandit_regret.py {name}`. ± is a 95% interval."
    text = "\n\n".join([title, origin, *parts]) + "\n"
    (RESULTS_DIRECTORY / f"bandits_{name}.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
