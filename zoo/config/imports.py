"""Imports the code that a config names."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from zoo.config import allowlist
from zoo.config.working_directory import allow_import
from zoo.utils.module_names import get_package

# The short names that rl-baselines3-zoo's files may use.
SHORT_NAMES = {
    "nn": "torch.nn",
    "th": "torch",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike",
    "HerReplayBuffer": "stable_baselines3.her.HerReplayBuffer",
    "NStepReplayBuffer": "stable_baselines3.common.buffers.NStepReplayBuffer",
}
CODE_SUFFIXES = ("_class", "_fn")
BONUS_CODE_OPTIONS = ("key", "encoder")


def is_import_path(name: str) -> bool:
    """Return whether `name` has a module part, unlike an alias such as MlpPolicy."""
    return "." in name or ":" in name


def expand_short_name(name: str) -> str:
    """Return `name` with its first component expanded, such as torch.nn.ReLU for nn.ReLU."""
    head, dot, rest = name.partition(".")
    return SHORT_NAMES.get(head, head) + dot + rest


def allow_user_code(name: str) -> None:
    """Allow importing `name`, which the user gave or trusted, from the working directory.

    Allowlisted packages are excluded, because an untrusted config can name them.
    """
    if get_package(expand_short_name(name)) not in allowlist.PACKAGES:
        allow_import(name)


def import_name(name: str) -> Any:
    """Import a module, `module.attribute` or `module:attribute`: installed, or else from the working directory."""
    allow_user_code(name)
    try:
        return pkgutil.resolve_name(expand_short_name(name))
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{name} needs the package {error.name}, which is missing. Install it, or put it on PYTHONPATH."
        ) from error
    except (AttributeError, ValueError) as error:
        raise ImportError(f"Could not import {name}: {error}. Check the name.") from error


def import_names(kwargs: Mapping[str, Any], code_keys: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return a copy of `kwargs` with the values of `*_class`, `*_fn` and `code_keys` keys imported, at any depth."""
    return {
        key: import_names(value, code_keys)
        if isinstance(value, dict)
        else import_name(value)
        if _is_code_name(key, value, code_keys)
        else value
        for key, value in kwargs.items()
    }


def _is_code_name(key: Any, value: Any, code_keys: tuple[str, ...]) -> bool:
    return isinstance(value, str) and (str(key).endswith(CODE_SUFFIXES) or key in code_keys)
