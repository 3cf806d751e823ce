"""`explore list`."""

from typing import Any

from zoo.cli import options
from zoo.cli.common import JsonFlag, print_result
from zoo.config.algorithms import ALGOS
from zoo.utils.tables import format_text_table


def list_entries(
    algo: options.OptionalAlgo = None,
    env: options.OptionalEnv = None,
    conf_file: options.ConfFile = None,
    as_json: JsonFlag = False,
) -> None:
    """List the algorithms, the bonuses, the hyperparameter entries and the pretrained agents."""
    from explore_wrappers.bonuses import BONUSES
    from explore_wrappers.utils.validation import check_choice
    from zoo.config.env_families import strip_module
    from zoo.config.hyperparameters import find_conf_file, read_entries, resolve_entry
    from zoo.storage.pretrained import read_pretrained_cards

    env_id = env and strip_module(env)
    if algo is not None:
        check_choice("algorithm", algo, ALGOS)
    entries: list[dict[str, Any]] = []
    for name in [algo or "ppo"] if algo or conf_file else ALGOS:
        path = find_conf_file(name, conf_file)
        for key, entry in read_entries(path).items():
            if env_id in (None, strip_module(key)):
                config = resolve_entry(entry, f"{path}, entry {key}", algo=name, env=key)
                metadata = {"origin": entry.get("origin", "untuned"), "bonuses": list(entry.get("bonuses") or ())}
                entries.append({"algo": name, "env": key, "n_timesteps": config.n_timesteps} | metadata)
    agents = [
        card.config.model_dump(include={"algo", "env", "bonus"}) | {"return": card.scores["test"]["mean_return"]}
        for card in read_pretrained_cards().values()
        if algo in (None, card.config.algo) and env_id in (None, card.config.env_id)
    ]
    names = f"Algorithms: {', '.join(ALGOS)}\nBonuses:    {', '.join(BONUSES)}"
    text = "\n\n".join([names, f"Entries:\n{_format_rows(entries)}", f"Pretrained agents:\n{_format_rows(agents)}"])
    print_result({"algos": list(ALGOS), "bonuses": list(BONUSES), "entries": entries, "agents": agents}, text, as_json)


def _format_rows(rows: list[dict[str, Any]]) -> str:
    if not rows:
        return "(none)"
    return format_text_table(list(rows[0]), [[_format_cell(value) for value in row.values()] for row in rows])


def _format_cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}" if isinstance(value, float) else value
