"""Looks up the family of an env, given as `Id` or `module:Id`."""

from collections.abc import Iterable

from zoo.families import FAMILIES
from zoo.families.base import EnvFamily


def strip_module(env: str) -> str:
    """Return the registered id of `Id` or `module:Id`."""
    return env.rpartition(":")[2]


def get_env_modules(env: str, gym_packages: Iterable[str]) -> list[str]:
    """Return the modules to import before looking up `env`: `gym_packages`, then its `module:` prefix."""
    return [module for module in (*gym_packages, env.rpartition(":")[0]) if module]


def get_env_family(env: str) -> str | None:
    """Return the key in `FAMILIES` of the family of `env`, or None."""
    return next((name for name, family in FAMILIES.items() if family.matches_id(strip_module(env))), None)


def find_family(env: str) -> EnvFamily | None:
    """Return the family of `env`, or None."""
    name = get_env_family(env)
    return None if name is None else FAMILIES[name]


def is_ambiguous_id(env: str) -> bool:
    """Return whether the family of `env` depends on which package registers it, as for Tennis-v0."""
    return any(family.is_ambiguous_id(strip_module(env)) for family in FAMILIES.values())


def get_evaluation_step_limit(env: str) -> int | None:
    """Return the family's default limit on the steps of an evaluation episode, if it has one."""
    family = find_family(env)
    return None if family is None else family.evaluation_step_limit


def import_simulator(env_id: str) -> None:
    """Import the module that registers the family of `env_id`, if it has a family."""
    if family := find_family(env_id):
        family.import_simulator(env_id)
