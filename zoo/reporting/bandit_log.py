"""Tables and plots of off-policy estimates."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from explore_wrappers.bandits import Estimate, OfflineEvaluation
from explore_wrappers.bandits.offline.evaluation import ESTIMATORS
from explore_wrappers.utils.serialization import atomic_write
from zoo.reporting.figures import save_figure
from zoo.utils.tables import format_text_table

LOGGING_POLICY = "logged"
MAX_LABEL_LENGTH = 60

Results = Mapping[str, OfflineEvaluation]


def summarize_evaluations(results: Results, errors: Mapping[str, str]) -> dict[str, Any]:
    """Return the results for JSON, by policy."""
    summary = {
        label: vars(result) | {"estimates": {name: estimate._asdict() for name, estimate in result.estimates.items()}}
        for label, result in results.items()
    }
    return summary | {label: {"error": error} for label, error in errors.items()}


def format_evaluation_table(results: Results, errors: Mapping[str, str]) -> str:
    """Format one row per estimate, followed by the warnings and errors."""
    rows = [
        [label, name, f"{value:.4g}", f"{low:.4g} to {high:.4g}", f"{result.effective_sample_size:,.0f}"]
        for label, result in results.items()
        for name, (value, low, high, _) in result.estimates.items()
    ]
    header = ["policy", "estimator", "mean reward", "95% interval", "effective sample size"]
    warnings = [f"Warning for {label}: {text}" for label, result in results.items() for text in result.warnings]
    skipped = [f"Skipped {label}: {error}" for label, error in errors.items()]
    return "\n".join([format_text_table(header, rows, right_aligned=(2, 4)), *warnings, *skipped])


def save_evaluation_csv(path: Path, results: Results) -> None:
    """Write one row per estimate. A label such as arm:=1+1 starts with a letter, so a spreadsheet keeps it as text."""
    with atomic_write(path) as temporary_path, temporary_path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["policy", "estimator", *Estimate._fields, "effective_sample_size", "warnings"])
        for label, result in results.items():
            for name, estimate in result.estimates.items():
                writer.writerow([label, name, *estimate, result.effective_sample_size, " ".join(result.warnings)])


def save_evaluation_plot(path: Path, results: Results, title: str) -> None:
    """Plot each candidate's estimates with their intervals, against the logging policy's mean reward."""
    candidates = {label: result for label, result in results.items() if label != LOGGING_POLICY}
    labels = [label if len(label) <= MAX_LABEL_LENGTH else f"{label[:MAX_LABEL_LENGTH]}…" for label in candidates]
    figure = Figure(figsize=(6 + 0.08 * max(map(len, labels)), 1.8 + 0.55 * len(labels)), layout="constrained")
    axes = figure.subplots()
    (logged,) = results[LOGGING_POLICY].estimates.values()
    axes.axvline(logged.value, color="black", linestyle="--", linewidth=1, label=LOGGING_POLICY)
    axes.axvspan(logged.low, logged.high, color="black", alpha=0.1, linewidth=0)
    names = list(next(iter(candidates.values())).estimates)
    for index, name in enumerate(names):
        values, lows, highs, _ = zip(*(result.estimates[name] for result in candidates.values()), strict=True)
        offsets = [row + 0.18 * (index - (len(names) - 1) / 2) for row in range(len(labels))]
        color = f"C{ESTIMATORS.index(name)}"
        axes.hlines(offsets, lows, highs, color=color)
        axes.plot(values, offsets, "o", color=color, markersize=4, label=name)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set(xlabel="mean reward, with 95% interval", ylim=(len(labels) - 0.5, -0.5))
    axes.set_title(title, parse_math=False, fontsize="medium")
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=len(names) + 1, fontsize="small", frameon=False)
    save_figure(figure, path, dpi=90)
