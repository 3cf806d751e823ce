"""Argument checks, with error messages that name the parameter and its value."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_MAGNITUDE = 1e150  # squares of larger numbers overflow


def format_unknown_choice(description: str, name: object, choices: Iterable[str]) -> str:
    """Return the error message for a `name` that is not in `choices`, with the closest match as a suggestion."""
    names = sorted(choices)
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {description} {name!r}.{hint} Choose from: {', '.join(names) or '(none)'}."


def check_choice(description: str, name: object, choices: Iterable[str]) -> None:
    """Raise ValueError unless `name` is a string in `choices`. `description` names the parameter in the message."""
    if not isinstance(name, str) or name not in choices:
        raise ValueError(format_unknown_choice(description, name, choices))


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, integer: bool = False
) -> None:
    """Raise ValueError unless `value` is a finite number in [`low`, `high`].

    Args:
        name: The parameter's name, for the message.
        value: The value to check. Booleans are rejected.
        low: The inclusive lower bound.
        high: The inclusive upper bound.
        integer: Require an integer.
    """
    is_number = isinstance(value, Integral if integer else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and math.isfinite(value)):
        limits = "" if low == -math.inf else f" >= {low:g}" if high == math.inf else f" from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {'an integer' if integer else 'a finite number'}{limits}, not {value!r}.")


def check_finite(array: np.ndarray, description: str) -> None:
    """Raise ValueError if `array`, shape (n, ...), has a NaN or a magnitude above `MAX_MAGNITUDE`."""
    if math.isfinite(np.vdot(array, array)):  # fast path for the common case
        return
    invalid = np.argwhere(~(np.abs(array.astype(float)) <= MAX_MAGNITUDE))
    if len(invalid):
        raise ValueError(
            f"Non-finite {description}: {array[tuple(invalid[0])]} at index {invalid[0][1:].tolist()} "
            f"in row {invalid[0][0]} of the batch. The bonus was not updated. "
            "Fix the value's source, or clip it in a wrapper inside the bonus."
        )
