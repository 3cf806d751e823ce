"""Tables and plots of bandit regret."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explore_wrappers.bandits import Regret
from zoo.reporting.figures import save_figure
from zoo.utils.tables import format_text_table

LINE_STYLES = ("-", "-.", ":")


def summarize_regret(results: Mapping[str, Regret]) -> dict[str, dict[str, float | None]]:
    """Return each policy's final regret for JSON, which has no NaN: the standard error of one run is None."""
    return {
        name: {
            "mean_regret": regret.mean_regret,
            "stderr": None if math.isnan(regret.stderr) else regret.stderr,
        }
        for name, regret in results.items()
    }


def format_regret_table(results: Mapping[str, Regret]) -> str:
    """Format each policy's final regret, in ascending order."""
    rows = []
    for name, regret in sorted(results.items(), key=lambda item: item[1].mean_regret):
        mean, margin = regret.mean_regret, regret.margin[-1]
        interval = f"{mean - margin:.2f} to {mean + margin:.2f}"
        uncertainty = ["(one run)", ""] if math.isnan(margin) else [f"{regret.stderr:>8.2f}", interval]
        rows.append([name, f"{mean:.2f}", *uncertainty])
    lines = [format_text_table(["policy", "mean regret", "stderr", "95% interval"], rows, right_aligned=(1, 2))]
    first = next(iter(results.values()))
    if first.lai_robbins:
        at_horizon = first.lai_robbins * math.log(first.steps[-1])
        lines.append(f"Lai-Robbins (asymptotic): {first.lai_robbins:.2f} ln t = {at_horizon:.2f}")
    return "\n".join(lines)


def plot_regret(axes: Axes, results: Mapping[str, Regret], title: str, log_time: bool = False) -> None:
    """Plot the mean regret with its 95% confidence band, and the Lai-Robbins bound if it is defined.

    Args:
        axes: The target axes.
        results: The regret of each policy, by label.
        title: The title of the axes.
        log_time: Whether the x-axis is logarithmic.
    """
    lines, labels = [], list(results)
    for index, regret in enumerate(results.values()):
        color, style = colormaps["tab10"](index % 10), LINE_STYLES[index // 10 % len(LINE_STYLES)]
        lines += axes.plot(regret.steps, regret.curve, color=color, linestyle=style)
        band = regret.curve - regret.margin, regret.curve + regret.margin
        axes.fill_between(regret.steps, *band, color=color, alpha=0.2, linewidth=0)
    first = next(iter(results.values()))
    if first.lai_robbins:
        # Small gaps between arms make the bound very large, so limit its effect on the y-axis.
        top = axes.get_ylim()[1]
        lines += axes.plot(first.steps, first.lai_robbins * np.log(first.steps), "k--", linewidth=1)
        labels.append(f"Lai-Robbins, {first.lai_robbins:.1f} ln t")
        axes.set_ylim(top=min(axes.get_ylim()[1], 3 * top))
    axes.set(xlabel="pulls", ylabel="regret", xscale="log" if log_time else "linear")
    axes.set_ylim(bottom=0)
    axes.set_title(title, parse_math=False, fontsize="medium")
    axes.grid(alpha=0.3)
    for text in axes.legend(lines, labels, loc="upper left", fontsize="small").get_texts():
        text.set_parse_math(False)


def save_plot(path: Path, panels: Mapping[str, Mapping[str, Regret]], log_time: bool = False) -> None:
    """Save a figure to `path` with one `plot_regret` panel per entry of `panels`, which is keyed by title."""
    figure = Figure(figsize=(2.5 + 4 * len(panels), 4), layout="constrained")
    for index, (title, results) in enumerate(panels.items()):
        plot_regret(figure.add_subplot(1, len(panels), index + 1), results, title, log_time)
    save_figure(figure, path, dpi=90)
