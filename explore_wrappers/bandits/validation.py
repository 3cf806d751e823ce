"""Validation of user input. Each function returns the converted value or raises ValueError."""

import math
import numbers
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explore_wrappers.utils.validation import check_number

Array = NDArray[Any]
Bounds = tuple[float, float]  # inclusive

MAX_ARMS = MAX_FEATURES = 100_000
MAX_ARRAY_SIZE = 100_000_000  # 800 MB of float64
MAX_MAGNITUDE = 1e12  # above this, the rounding error in sums of squares exceeds the priors
REAL_BOUNDS = (-MAX_MAGNITUDE, MAX_MAGNITUDE)
POSITIVE_BOUNDS = (1 / MAX_MAGNITUDE, MAX_MAGNITUDE)
NON_NEGATIVE_BOUNDS = (0.0, MAX_MAGNITUDE)
UNIT_BOUNDS = (0.0, 1.0)


def validate_integer(name: str, value: Any, low: int = 1, high: float = MAX_ARRAY_SIZE) -> int:
    """Return `value` as an int from `low` to `high`."""
    check_number(name, value, low, high, integer=True)
    return int(value)


def validate_seed(name: str, value: Any) -> int | None:
    """Return `value` as a non-negative int, or None."""
    return None if value is None else validate_integer(name, value, 0, math.inf)


def validate_float(name: str, value: Any, bounds: Bounds = REAL_BOUNDS) -> float:
    """Return `value`, a scalar or a 0-d array, as a float within `bounds`."""
    array = _to_float_array(name, value)
    check_number(name, value if array.ndim else array.item(), *bounds)
    return array.item()


def validate_bool(name: str, value: Any) -> bool:
    """Return `value`, a Python or NumPy boolean, as a bool."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {reprlib.repr(value)}.")
    return bool(value)


def validate_float_array(name: str, value: Any, bounds: Bounds = REAL_BOUNDS, hint: str = "") -> Array:
    """Return `value` as a float64 array within `bounds`. `hint` ends the message for a finite value outside them."""
    array = _to_float_array(name, value)
    low, high = bounds
    if not _is_within_bounds(array, low, high):
        invalid_value = array[~((array >= low) & (array <= high))].flat[0]
        if not np.isfinite(invalid_value):
            raise ValueError(f"{name} must be finite; got {invalid_value}. Drop or impute missing values first.")
        raise ValueError(f"{name} must be from {low:g} to {high:g}; got {invalid_value}. {hint}".strip())
    return array


def validate_arm_indices(value: Any, n_arms: int) -> Array:
    """Return `value` as an array of indices from 0 to `n_arms - 1`."""
    array = np.asarray(value)
    if array.size and (array.dtype.kind not in "iu" or not _is_within_bounds(array, 0, n_arms - 1)):
        invalid_value = array[(array < 0) | (array >= n_arms)].item(0) if array.dtype.kind in "iu" else value
        raise ValueError(f"Unknown arm {reprlib.repr(invalid_value)}: arms are the integers 0 to {n_arms - 1}.")
    return array.astype(np.intp, copy=False)


def validate_allocation(description: str, *shape: int) -> tuple[int, ...]:
    """Return `shape` if it has at most `MAX_ARRAY_SIZE` elements."""
    if math.prod(shape) > MAX_ARRAY_SIZE:
        raise ValueError(
            f"{description} would need {' x '.join(map(str, shape))} elements; the limit is {MAX_ARRAY_SIZE:,}. "
            "Use fewer runs, arms, features or requests."
        )
    return shape


def _to_float_array(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
        kind = array.dtype.kind
        # A data frame with columns of mixed types converts to an object array.
        if kind in "biuf" or (kind == "O" and all(isinstance(item, numbers.Real) for item in array.flat)):
            return array.astype(np.float64, copy=False)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{name} must be a number or a rectangular array of numbers; got {reprlib.repr(value)}.")


def _is_within_bounds(array: Array, low: float, high: float) -> bool:
    if array.ndim == 0:  # a single update: a Python comparison is ten times faster than two reductions
        return low <= array.item() <= high
    return array.size == 0 or bool(low <= array.min() and array.max() <= high)
