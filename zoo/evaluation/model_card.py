"""The README.md of an exported agent: a model card with the Hugging Face Hub's metadata."""

import re
from typing import Any

import yaml

from zoo.config.schema import NO_BONUS
from zoo.storage.records import Card
from zoo.utils.tables import format_markdown_table

README_FILE = "README.md"
LIBRARY_NAME = "explore-wrappers"
TASK = "reinforcement-learning"
USAGE = """from zoo import load_agent

agent = load_agent({arguments})  # this directory, or "hf://OWNER/NAME"
env = agent.make_env()
obs, info = env.reset(seed=0)
action, state = agent.predict({predict_arguments})"""


def format_model_card(card: Card, needs_trust: bool, uses_action_masks: bool) -> str:
    """Return the Markdown of an export's model card.

    Args:
        card: The export's card, with its test and baseline scores.
        needs_trust: Whether loading the agent requires `trust_code`.
        uses_action_masks: Whether its `predict` takes action masks.
    """
    config, baseline = card.config, card.scores["baseline"]
    method = config.algo if config.bonus == NO_BONUS else f"{config.algo} with {config.bonus}"
    usage = USAGE.format(
        arguments='".", trust_code=True' if needs_trust else '"."',
        predict_arguments='obs, action_masks=env.get_wrapper_attr("action_masks")()' if uses_action_masks else "obs",
    )
    metadata = yaml.safe_dump(_make_metadata(card, method), sort_keys=False, default_style='"', width=float("inf"))
    sections = [
        f"---\n{metadata}---",
        f"# {_escape_markdown(method)} on {_escape_markdown(config.env)}",
        f"A pretrained agent for {LIBRARY_NAME}, after {card.steps:,} steps of training.",
        "## Scores",
        "| Policy | Mean return | 95% interval | Success rate |\n|---|---|---|---|\n"
        f"{_format_row('This agent', card.scores['test'])}\n{_format_row('Baseline: ' + baseline['name'], baseline)}",
        _escape_markdown(card.protocol or ""),
        *([format_traffic_table(card.scores["traffic"])] if "traffic" in card.scores else []),
        "## Usage",
        _format_code_block(usage, "python"),
        "## Training",
        _format_code_block(card.command, "shell") if card.command else "The agent was imported from an SB3 zip.",
        "Versions: " + _escape_markdown(", ".join(f"{name} {version}" for name, version in card.versions.items())),
    ]
    return "\n\n".join(sections) + "\n"


def format_traffic_table(reports: dict[str, Any]) -> str:
    """Tabulate a driver's `traffic` scores: a result of `make_driving_report` for each traffic level."""
    rows = [
        [
            _escape_markdown(level),
            policy_name,
            f"{row['crashes']} of {row['episodes']}",
            "{:.1%} [{:.1%}, {:.1%}]".format(row["crash_rate"], *row["crash_rate_interval"]),
            f"{row['mean_speed']:.1f}",
        ]
        for level, report in reports.items()
        for policy_name, row in (("Agent", report), ("Always slow", report["always_slow"]))
    ]
    return format_markdown_table(["Traffic", "Policy", "Crashes", "Crash rate", "Speed, m/s"], rows)


def _make_metadata(card: Card, method: str) -> dict[str, Any]:
    env_id, score = card.config.env_id, card.scores["test"]
    metric = {"type": "mean_reward", "value": f"{score['mean_return']:.4g} +/- {score['std_return']:.4g}"}
    result = {"task": {"type": TASK}, "dataset": {"name": env_id, "type": env_id}, "metrics": [metric]}
    return {
        "library_name": LIBRARY_NAME,
        "pipeline_tag": TASK,
        "tags": [env_id, card.config.algo, TASK, "deep-reinforcement-learning"],
        "model-index": [{"name": method, "results": [result]}],
    }


def _format_row(name: str, score: dict[str, Any]) -> str:
    interval = "{:.4g} to {:.4g}".format(*score["return_interval"]) if score["return_interval"] else ""
    success_rate = "" if score.get("success_rate") is None else f"{score['success_rate']:.1%}"
    return f"| {_escape_markdown(name)} | {score['mean_return']:.4g} | {interval} | {success_rate} |"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#~$!])", r"\\\1", " ".join(text.split()))


def _format_code_block(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"
