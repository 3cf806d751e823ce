"""Reports which methods of a run's agent and bonuses are compiled."""

from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from explore_wrappers.nn.compilation.method import Compilable
from explore_wrappers.wrappers.stack import find_bonuses


def get_execution_paths(model: BaseAlgorithm) -> dict[str, str]:
    """Return the path of each compilable method that has run, by "Class.method"."""
    replay_bonus = getattr(getattr(model, "replay_buffer", None), "bonus", None)
    return {
        f"{type(owner).__name__}.{name}": path
        for owner in _iterate_compilables([model, replay_bonus, *find_bonuses(model.env)])
        for name, path in owner.get_execution_paths().items()
    }


def _iterate_compilables(owners: list[Any]) -> Iterator[Compilable]:
    """Search `owners` and their saved attributes, which include the parts of a bonus."""
    for owner in owners:
        if isinstance(owner, Compilable):
            yield owner
        for name in getattr(owner, "learned", ()):
            part = getattr(owner, name)
            yield from _iterate_compilables(part if isinstance(part, list) else [part])
