"""Labels configs with the settings that distinguish them from the others in a table or a plot."""

from collections.abc import Collection, Sequence
from typing import Any

from zoo.config.schema import NO_BONUS, RunConfig

Settings = dict[str, Any]


def get_settings(config: RunConfig, ignored: Collection[str] = ()) -> Settings:
    """Return what must be equal among the seeds of one method, besides `env`, `algo` and `bonus`, by dotted key."""
    excluded = {"env", "algo", "bonus", "seed", "gym_packages", *ignored}
    return _flatten({key: value for key, value in config.get_outcome_settings().items() if key not in excluded})


def is_task_key(key: str) -> bool:
    """Return whether runs that differ in `key` have returns that are not comparable."""
    return key.startswith("env.") or key in ("atari", "eval_max_steps")


def is_bonus_key(key: str) -> bool:
    """Return whether `key` has an effect only on runs with a bonus."""
    return key.startswith("bonus.") or key == "rescore"


def describe_differences(configs: Sequence[RunConfig], ignored: Collection[str] = ()) -> list[str]:
    """Return `key=value, ...` for each config, over the keys on which another config of the same scope differs."""
    settings = [get_settings(config, ignored) for config in configs]
    scopes: dict[tuple[str, ...], set[str]] = {}
    for key in {key for flat in settings for key in flat}:
        for config, flat in zip(configs, settings, strict=True):
            scopes.setdefault(_get_scope(config, key), set()).add(repr(flat[key]) if key in flat else "")
    return [
        ", ".join(f"{key}={value}" for key, value in sorted(flat.items()) if len(scopes[_get_scope(config, key)]) > 1)
        for config, flat in zip(configs, settings, strict=True)
    ]


def format_label(config: RunConfig, differences: str) -> str:
    """Return `algo + bonus`, followed by `differences`, an item of `describe_differences`."""
    name = config.algo if config.bonus == NO_BONUS else f"{config.algo} + {config.bonus}"
    return f"{name}, {differences}" if differences else name


def _get_scope(config: RunConfig, key: str) -> tuple[str, ...]:
    """Return the group in which `key` is compared. An algorithm's or a bonus's name implies its own settings."""
    if is_task_key(key) or key == "n_timesteps":
        return key, config.env_id
    return key, config.env_id, config.algo, config.bonus if is_bonus_key(key) else ""


def _flatten(settings: Settings, prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in settings.items():
        nested_prefix = "" if key == "agent_kwargs" else f"{prefix}{key.removesuffix('_kwargs')}."
        flat |= _flatten(value, nested_prefix) if isinstance(value, dict) and value else {prefix + key: value}
    return {key: value for key, value in flat.items() if value != {} or key == "normalize"}
