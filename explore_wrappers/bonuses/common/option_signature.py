"""Describes a bonus's options as plain data, to detect a file that was saved with different options."""

import sys
from collections.abc import Mapping
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from explore_wrappers.utils.introspection import get_constructor_parameters

# These affect only training or capacity, so saved state is valid under any value.
TRAINING_OPTIONS = {
    *("seed", "device", "precision", "learning_rate", "batch_size", "update_proportion", "warmup", "first_refit"),
    *("max_states", "max_episode_states", "max_megabytes", "compile"),
    *("replay_ratio", "rollout_steps", "n_epochs"),
}
# `Bonus.signature`, the shapes of the weights, or each part's own check covers these.
CHECKED_ELSEWHERE = {"observation_space", "action_space", "keys", "frame_stack", "parts", "rnd_options", "encoder"}


def describe_options(method: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `method`'s options and defaults as JSON data. Only keys that both sides have are compared."""
    description = {}
    for name, parameter in get_constructor_parameters(type(method)).items():
        if name in TRAINING_OPTIONS | CHECKED_ELSEWHERE:
            continue
        value = options.get(name, parameter.default)
        if value is None and isinstance(resolved := getattr(method, name, None), int | float | str):
            value = resolved
        if value is not None:
            description[name] = _describe_value(value)
        if getattr(value, "__name__", None) == "<lambda>":  # all have one name, and bytecode varies by version
            description[f"{name}'s code on {sys.implementation.cache_tag}"] = _hash_code(value.__code__)
    return description


def _describe_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, partial):
        value = [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        return [_describe_value(item) for item in value]
    if value is None or isinstance(value, int | float | str):
        return value
    return getattr(value, "__name__", type(value).__name__)


def _hash_code(code: CodeType) -> str:
    constants = [_hash_code(item) if isinstance(item, CodeType) else _describe_value(item) for item in code.co_consts]
    return xxh3_64_hexdigest(repr((code.co_code, code.co_names, constants)).encode())
