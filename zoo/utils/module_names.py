"""Finds the top-level package in an import path or an env's entry point, without importing it."""

from gymnasium.envs.registration import EnvSpec


def get_package(name: str) -> str:
    """Return the top-level module of `module.attribute` or `module:attribute`."""
    return name.replace(":", ".").partition(".")[0]


def get_entry_point_package(spec: EnvSpec) -> str:
    """Return the top-level module that defines the entry point of `spec`."""
    entry_point = spec.entry_point
    return get_package(entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", ""))
