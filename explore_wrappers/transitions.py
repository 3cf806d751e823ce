"""The batch of transitions that adapters pass to a bonus."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# An array with one row per transition, or dicts and tuples of them, nested as the space is.
Batch = Any


@dataclass(slots=True, eq=False)
class Transitions:
    """A flat batch of n transitions. A batch that a bonus learns from holds each env at most once.

    Args:
        obs: The observations before the step.
        actions: The actions, in the env's units.
        next_obs: The observations after the step. At the end of an episode, this is the final observation.
        first: Whether each transition is the first of its episode, shape (n,).
        env_ids: The index of each transition's env, shape (n,).
    """

    obs: Batch
    actions: Batch
    next_obs: Batch
    first: np.ndarray
    env_ids: np.ndarray

    def __len__(self) -> int:
        return len(self.env_ids)

    def select(self, rows: np.ndarray) -> "Transitions":
        """Return the transitions that `rows` selects, as indices or as a boolean mask."""
        fields = (self.obs, self.actions, self.next_obs, self.first, self.env_ids)
        return Transitions(*map_arrays(lambda array: array[rows], fields))


def map_arrays(function: Callable[..., Any], batch: Batch, *others: Batch) -> Batch:
    """Apply `function` to each array of a batch, and to its counterparts in `others`."""
    if isinstance(batch, dict):
        return {key: map_arrays(function, batch[key], *(other[key] for other in others)) for key in batch}
    if isinstance(batch, tuple):
        return tuple(map_arrays(function, *items) for items in zip(batch, *others, strict=True))
    return function(batch, *others)
