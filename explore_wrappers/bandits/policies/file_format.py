"""The versions of a saved policy: a dict of its class name, options and state."""

from typing import Any

from explore_wrappers.utils.serialization import StrPath, load_state, save_state

KIND, VERSION = "bandit policy", 2


def save_policy_file(path: StrPath, saved: dict[str, Any]) -> None:
    save_state(path, saved, kind=KIND, version=VERSION)


def load_policy_file(path: StrPath) -> dict[str, Any]:
    return load_state(path, kind=KIND, version=VERSION, migrations=[_migrate_version_1])


def _migrate_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Add the options of version 2: integer arms, no discounting and one prior for all arms."""
    options = saved["options"]
    added = {"arms": tuple(range(options["n_arms"])), "discount": 1.0}
    if "posterior" in options:
        added["arm_priors"] = None
    return saved | {"options": added | options}
