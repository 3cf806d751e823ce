"""Writes docs/results.md and its figures from the committed runs in results/ and the agents' cards. Trains nothing."""

import sys
from importlib import import_module
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("studies")))

import common  # noqa: F401  # isort: split
import doom
import entries
import hard_minigrid
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from runs import CURVE_POINTS, LABELS, RunRecords

from zoo.reporting.figures import save_figure
from zoo.storage.pretrained import read_pretrained_cards
from zoo.utils.tables import format_markdown_table

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
STUDY_MACHINES = (
    "AMD EPYC, 2 cores; Python 3.11.7, torch 2.13.0+cpu; an Intel Xeon for `hash` and `re3` in `choosing.py`."
)
STUDIES = (
    *("held_out", "auto", "auto_off_policy", "entries", "minigrid_recipe", "hard_minigrid", "archive_maze"),
    *("archive_montezuma", "doom", "atari_sparse", "atari_ram"),
    *("minatar_dltv", "atari_pixels", "choosing", "paper_tasks", "deep_sea_bonuses", "deep_sea_agents", "rescoring"),
    *(
        "value_agent_options",
        "mazes",
        "paper_mazes",
        "driving",
        "driving_traffic",
        "driving_cautious",
        "driving_tasks",
        "rl_zoo3_scores",
    ),
)


def make_pretrained_section():
    rows = []
    for card in read_pretrained_cards().values():
        config, baseline = card.config, card.scores["baseline"]
        task = f"{config.env} {config.env_kwargs.get('size', '')}".strip()
        run_cells = [task, config.algo, config.bonus, f"{card.steps:,}"]
        test = card.scores["test"]
        score_cells = [
            test["episodes"],
            f"{test['mean_return']:.4g}",
            baseline["name"],
            f"{baseline['mean_return']:.4g}",
        ]
        rows.append([*run_cells, *score_cells])
    return (
        "Pretrained agents",
        "Each is one training run, and its return is the mean over its test episodes. To compare methods, read the "
        "studies above. Each is its run's best checkpoint on validation episodes. An agent's `card.json` has its "
        "command, versions and protocol.",
        format_markdown_table(
            ["Env", "Algorithm", "Bonus", "Steps", "Episodes", "Return", "Baseline", "Its return"], rows
        ),
    )


def plot_headline_results():
    mountain_car = entries.TASKS["MountainCar"]
    panels = {
        "MiniGrid KeyCorridorS3R3": {
            f"PPO, {bonus}": hard_minigrid.get_runs("KeyCorridorS3R3", bonus) for bonus in ("none", "counts")
        },
        "Doom sparse, from pixels": {f"IntrinsicPPO, {row[2]}": doom.get_runs(*row) for row in doom.ROWS[:2]},
        "MountainCar": {
            LABELS[search.algo]: entries.get_runs(mountain_car, search) for search in mountain_car.searches
        },
    }
    figure = Figure(figsize=(10.5, 3), layout="constrained")
    for axes, (title, methods) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for (label, runs), color in zip(methods.items(), ("grey", "tab:blue", "tab:orange"), strict=False):
            curves = np.array([run["curve"] for run in runs])
            steps = np.linspace(0, runs[0]["steps"], CURVE_POINTS + 1)[1:]
            axes.plot(steps, curves.mean(axis=0), color=color, label=label)
            axes.fill_between(steps, curves.min(axis=0), curves.max(axis=0), color=color, alpha=0.15, linewidth=0)
        axes.set(title=title, xlabel="agent steps", ylabel="training return")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend(frameon=False, fontsize="small")
    save_figure(figure, DOCS_DIRECTORY / "images" / "headlines.png", dpi=90)


def main():
    RunRecords.allow_training = False
    plot_headline_results()
    page = [
        "# Results",
        "Written by `python benchmarks/results.py` from the runs in `benchmarks/results/*.jsonl`. "
        f"{STUDY_MACHINES} Each section names the script in `benchmarks/studies/` that made its "
        "runs; delete its `.jsonl` to run them again. [Bandits](bandits.md) and [speed](performance.md) have their "
        "own pages.",
        "Unless its section says otherwise, a named bonus has a fixed `coef`: its entry's, or "
        "[its fixed default](methods.md). "
        "Returns are extrinsic, and measured on the reference (Python) simulator. No published seed or test episode "
        "was used in tuning, and no checkpoint was selected. Unless a section says otherwise, brackets hold a 95% "
        "bootstrap interval over five or more seeds, and parentheses the value of each of fewer seeds. A task's first "
        "row is its baseline, and **bold** marks an interval or a range of values that lies above the "
        "baseline's. Seconds is the time of one run on one core, its evaluation included. The runs were made on "
        "several kinds of CPU, so compare Seconds only roughly. A seed repeats exactly only on the same kind.",
    ]
    for name in STUDIES:
        title, description, *rest = import_module(name).make_section()
        page += [
            f"## {title}",
            f"`{name}.py`. {description}" if "```" not in description else f"`{name}.py`:\n\n{description}",
            *rest,
        ]
    title, *rest = make_pretrained_section()
    (DOCS_DIRECTORY / "results.md").write_text("\n\n".join([*page, f"## {title}", *rest]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
