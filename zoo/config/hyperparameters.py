"""Resolves a hyperparameter file and command-line flags into one run's config."""

import difflib
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from explore_wrappers.bonuses import BONUSES
from explore_wrappers.utils.serialization import StrPath
from explore_wrappers.utils.validation import check_choice, format_unknown_choice
from zoo.config.algorithms import ALGOS
from zoo.config.env_families import get_env_family, get_env_modules, is_ambiguous_id, strip_module
from zoo.config.imports import import_name, is_import_path
from zoo.config.schema import NO_BONUS, RunConfig, Settings, validate_model
from zoo.config.yaml_loader import read_yaml

ORIGINS = ("tuned", "provisional", "paper", "untuned")  # an entry's `origin`; docs/hyperparameters.md defines them


def get_packaged_file(algo: str) -> Path:
    """Return the path of hyperparams/`algo`.yml in the installed package. The file need not exist."""
    return Path(str(resources.files("hyperparams"))) / f"{algo}.yml"


def find_conf_file(algo: str, conf_file: StrPath | None) -> Path:
    """Return `conf_file`, or else `algo`'s packaged file. A path under hyperparams/ falls back to the package."""
    path = Path(conf_file or get_packaged_file(algo))
    is_packaged = not path.exists() and path.parts[0] == "hyperparams"
    return get_packaged_file(algo).parent.joinpath(*path.parts[1:]) if is_packaged else path


def read_entries(path: Path) -> dict[str, dict[str, Any]]:
    """Return a file's entries by name. An algorithm without a packaged file has one empty entry, `default`."""
    if not path.exists() and path in map(get_packaged_file, ALGOS):
        return {"default": {}}
    entries = read_yaml(path)
    if not isinstance(entries, dict):
        raise ValueError(f"{path} must map env ids to their settings, such as 'CartPole-v1:' with keys below it.")
    for name, entry in entries.items():
        if not isinstance(entry, dict | None):
            raise ValueError(f"{path}: {name!r} should be an env id with its settings indented below it.")
    return {str(name): entry or {} for name, entry in entries.items()}


def resolve_config(
    algo: str,
    env: str,
    bonus: str = NO_BONUS,
    *,
    seed: int = 0,
    conf_file: StrPath | None = None,
    entry_name: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    bonus_kwargs: Mapping[str, Any] | None = None,
    gym_packages: Sequence[str] = (),
) -> tuple[RunConfig, str | None]:
    """Resolve the config of one run.

    The entry is the env's, or else its family's (a key of `FAMILIES`), or else `default`.

    Args:
        algo: A key of `ALGOS`.
        env: `Id` or `module:Id`.
        bonus: A bonus name, `module:Class`, or "none".
        seed: The run's seed.
        conf_file: The hyperparameter file. None selects the algorithm's packaged file.
        entry_name: If set, the entry to use whatever the env is.
        overrides: Keys that replace the entry's.
        env_kwargs: Merged into the entry's `env_kwargs`.
        bonus_kwargs: Merged into the entry's options for `bonus`.
        gym_packages: Modules that register env ids.

    Returns:
        The config, and a message for the user if the env has no entry of its own, or else None.

    Raises:
        ValueError: If the file, a name or a value is invalid.
    """
    check_choice("algorithm", algo, ALGOS)
    path = find_conf_file(algo, conf_file)
    entries = read_entries(path)
    env_id = strip_module(env)
    if is_ambiguous_id(env):
        for module in get_env_modules(env, gym_packages):
            import_name(module)
    same_id_names = [name for name in entries if strip_module(name) == env_id]
    candidates = [entry_name] if entry_name else [env, env_id, *same_id_names, get_env_family(env), "default"]
    name = next((name for name in candidates if name in entries), None)
    if name is None:
        advice = "Add it." if entry_name else "Add it, or an entry named 'default'."
        raise ValueError(f"{path}: {format_unknown_choice('entry', entry_name or env, entries)} {advice}")
    file_name = conf_file or f"hyperparams/{path.name}"
    source = f"{file_name}, entry {name}" + (" and the flags" if overrides or env_kwargs or bonus_kwargs else "")
    note = None
    if not path.exists():
        note = f"{file_name} does not exist, so {env} trains on the defaults of {algo}'s constructor."
    elif name not in same_id_names:
        close_matches = difflib.get_close_matches(env_id, entries, n=1, cutoff=0.9)
        note = f"{file_name} has no entry for {env}, so it trains on the defaults in '{name}'."
        note += f" The nearest entry is {close_matches[0]}." if close_matches else ""

    entry = entries[name] | dict(overrides or {})
    config = resolve_entry(entry, source, algo=algo, env=env, bonus=bonus, seed=seed, gym_packages=list(gym_packages))
    return merge_kwargs(config, env_kwargs or {}, bonus_kwargs or {}), note


def merge_kwargs(config: RunConfig, env_kwargs: Mapping[str, Any], bonus_kwargs: Mapping[str, Any]) -> RunConfig:
    """Return a validated copy of `config` with these arguments added to those of its env and its bonus."""
    merged = {
        "env_kwargs": config.env_kwargs | dict(env_kwargs),
        "bonus_kwargs": {} if config.bonus == NO_BONUS else config.bonus_kwargs | dict(bonus_kwargs),
    }
    return validate_model(RunConfig, dict(config) | merged, config.source)


def resolve_entry(entry: Mapping[str, Any], source: str, bonus: str = NO_BONUS, seed: int = 0, **run: Any) -> RunConfig:
    """Return the validated config of one entry.

    Args:
        entry: The entry's keys. Those that `Settings` lacks become `agent_kwargs`.
        source: The file and entry name, for error messages.
        bonus: The bonus whose options are read from the entry's `bonuses`.
        seed: The run's seed.
        **run: The other fields of `RunConfig`, at least `algo` and `env`.
    """
    _check_bonus_name("--bonus", bonus)
    bonuses = entry.get("bonuses") or {}
    if not isinstance(bonuses, dict):
        raise ValueError(f"{source}: bonuses must map names to options, such as counts: {{coef: 0.1}}.")
    for name in bonuses:
        _check_bonus_name(f"{source}: bonuses", str(name))
    if entry.get("origin", "untuned") not in ORIGINS:
        raise ValueError(f"{source}: {format_unknown_choice('origin', entry['origin'], ORIGINS)}")
    settings = {key: value for key, value in entry.items() if key in Settings.model_fields}
    agent_kwargs = {key: value for key, value in entry.items() if key not in (*settings, "bonuses", "origin")}
    run |= {"bonus": bonus, "bonus_kwargs": bonuses.get(bonus), "seed": seed, "source": source}
    return validate_model(RunConfig, settings | run | {"agent_kwargs": agent_kwargs}, source)


def _check_bonus_name(source: str, name: str) -> None:
    if name not in (*BONUSES, NO_BONUS) and not is_import_path(name):
        message = format_unknown_choice("bonus", name, [*BONUSES, NO_BONUS])
        raise ValueError(f"{source}: {message} Write a custom bonus as module:Class.")
