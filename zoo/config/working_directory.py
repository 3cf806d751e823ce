"""Imports the user's modules from the working directory, which is never put on `sys.path`.

On `sys.path`, a file such as `triton.py` would run whenever a library probes for an optional package.
"""

import inspect
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import gymnasium as gym

from zoo.utils.module_names import get_package


class WorkingDirectoryFinder:
    """Finds a module that the user named, and those that it imports or registers as an env's entry point."""

    def __init__(self) -> None:
        self.named: set[str] = set()
        self._resolved: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is not None or not (name in self.named or self._is_requested_by_user_code(name)):
            return None
        if spec := PathFinder.find_spec(name, [str(Path.cwd())]):
            self._resolved.add(name)
        return spec

    def _is_requested_by_user_code(self, name: str) -> bool:
        if not self._resolved:
            return False
        frame = inspect.currentframe()
        while frame and (importer := get_package(frame.f_globals.get("__name__", ""))) in ("importlib", "zoo"):
            frame = frame.f_back
        entry_points = (spec.entry_point for spec in gym.registry.values() if isinstance(spec.entry_point, str))
        return importer in self._resolved or name in map(get_package, entry_points)


FINDER = WorkingDirectoryFinder()


def allow_import(name: str) -> None:
    """Allow importing the package of `name` from the working directory, if it is not installed."""
    FINDER.named.add(get_package(name))
    if FINDER not in sys.meta_path:
        sys.meta_path.append(FINDER)
