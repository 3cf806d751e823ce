"""Arm names, and their mapping to the indices of a policy's state arrays."""

import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from explore_wrappers.bandits.validation import MAX_ARMS, Array, validate_arm_indices, validate_integer

Arm = str | int


def format_arm(arm: Any) -> str:
    """Return the text that identifies `arm` in a log. pandas reads an integer column with blank rows as floats."""
    text = str(int(arm) if isinstance(arm, float) and arm.is_integer() else arm)
    return unicodedata.normalize("NFC", text.strip())


def validate_arm_name(arm: Any) -> Arm:
    """Return `arm` as a Python str or int."""
    if isinstance(arm, str) and arm.strip():
        return str.__str__(arm)  # str() of a str-valued Enum member is its name, not its value
    if isinstance(arm, Integral) and not isinstance(arm, bool):
        return int(arm)
    raise ValueError(f"An arm's name must be a non-blank string or an integer; got {reprlib.repr(arm)}.")


def validate_arm_list(name: str, arms: Any) -> list[Arm]:
    """Return the names in the non-empty collection `arms`."""
    is_collection = isinstance(arms, Iterable) and not isinstance(arms, str | bytes)
    names = [validate_arm_name(arm) for arm in arms] if is_collection else []
    if not names:
        raise ValueError(f"{name} must be a list of at least one arm; got {reprlib.repr(arms)}.")
    # A set's iteration order differs between processes, which would defeat `seed` and `load`.
    return sorted(names, key=str) if isinstance(arms, set | frozenset) else names


class ArmIndex:
    """An immutable, ordered set of arm names.

    Args:
        n_arms: Number of arms. Without `arms`, they are named 0 to `n_arms - 1`.
        arms: The names.
    """

    def __init__(self, n_arms: int | None, arms: Iterable[Arm] | None) -> None:
        if arms is None and (n_arms is None or isinstance(n_arms, list | tuple)):
            raise ValueError(f"Pass the number of arms as n_arms=3, or their names as arms=['a', 'b']; got {n_arms}.")
        if arms is None:
            arms = range(validate_integer("n_arms", n_arms, high=MAX_ARMS))
        self.names = tuple(validate_arm_list("arms", arms))
        count = validate_integer("The number of arms", len(self.names), high=MAX_ARMS)
        if n_arms not in (None, count):
            raise ValueError(f"n_arms={n_arms!r}, but arms has {count} names. Omit n_arms.")
        ((text, occurrences),) = Counter(map(format_arm, self.names)).most_common(1)
        if occurrences > 1:
            raise ValueError(f"Duplicate arm {text!r}: names must be distinct, also when written as text in a log.")
        self._indices = {name: index for index, name in enumerate(self.names)}
        self._is_range = self.names == tuple(range(count))
        is_int64 = all(isinstance(name, int) and abs(name) < 2**63 for name in self.names)
        self._name_array = np.array(self.names, dtype=np.int64 if is_int64 else object)

    def get_index(self, arm: Any) -> int:
        """Return the index of one arm, or raise ValueError."""
        index = self._indices.get(arm if type(arm) in (str, int) else validate_arm_name(arm))
        if index is None:
            raise ValueError(f"Unknown arm {reprlib.repr(arm)}: the arms are {reprlib.repr(list(self.names))}.")
        return index

    def get_indices(self, arms: Any) -> Array:
        """Return the indices of a name or an array of names, in the same shape."""
        if self._is_range:
            return validate_arm_indices(arms, len(self.names))
        if type(arms) in (str, int):
            return np.array(self.get_index(arms))
        names = np.asarray(arms, dtype=object)
        return np.fromiter(map(self.get_index, names.flat), np.intp, names.size).reshape(names.shape)

    def get_available_indices(self, available_arms: Iterable[Arm] | None) -> Array:
        """Return the sorted, distinct indices of `available_arms`, or all indices for None."""
        if available_arms is None:
            return np.arange(len(self.names))
        return np.array(sorted(set(map(self.get_index, validate_arm_list("available_arms", available_arms)))))

    def get_names(self, indices: Array) -> Array:
        """Return the names at `indices`: an int64 array if all names fit one, and otherwise an object array."""
        return indices if self._is_range else self._name_array[indices]


def copy_arm_state(source: Any, initial: Any, kept_indices: Array) -> Any:
    """Return the state `source` for another number of arms.

    An array's arm axis is the one whose length differs between `source` and `initial`, so subclasses declare nothing.

    Args:
        source: A policy's state attribute: an array, a scalar, or nested lists and tuples of those.
        initial: The same attribute of a new policy with the new arms. It supplies the state of added arms.
        kept_indices: The indices in `source` of the new policy's first arms.
    """
    if isinstance(source, list | tuple) and len(source) == len(initial):
        return type(source)(copy_arm_state(*pair, kept_indices) for pair in zip(source, initial, strict=True))
    if not isinstance(source, np.ndarray) or source.shape == initial.shape:
        return source
    (axis,) = np.flatnonzero(np.not_equal(source.shape, initial.shape))
    initial.swapaxes(0, axis)[: len(kept_indices)] = source.swapaxes(0, axis)[kept_indices]
    return initial
