"""Validation of a logged DataFrame, and its conversion to arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from explore_wrappers.bandits.arms import format_arm
from explore_wrappers.bandits.offline.files import normalize_column_name
from explore_wrappers.bandits.validation import MAX_MAGNITUDE, POSITIVE_BOUNDS, REAL_BOUNDS, Array, Bounds
from explore_wrappers.utils.validation import format_unknown_choice

if TYPE_CHECKING:
    import pandas as pd

ARM_SEPARATOR = "|"
PROPENSITY_BOUNDS = (POSITIVE_BOUNDS[0], 1.0)
BOOLEAN_NUMBERS = {"true": "1", "false": "0"}


class LogColumns(NamedTuple):
    """The names of a log's columns."""

    arm: str
    reward: str
    propensity: str
    context: Sequence[str]
    available_arms: str | None


class ParsedLog(NamedTuple):
    """A validated log without its blank rows. Arms are identified by `format_arm`."""

    arm_names: list[str]
    available_sets: list[frozenset[str] | None]  # the distinct values of the column; None is all arms
    source_row_count: int
    # The rest have one entry per row.
    source_rows: Array  # positions in the DataFrame
    arms: Array  # indices into arm_names
    rewards: Array
    propensities: Array
    contexts: Array  # (rows, features), with no columns for a log without contexts
    available_set_indices: Array

    def select_rows(self, rows: slice) -> "ParsedLog":
        return self._replace(**{name: getattr(self, name)[rows] for name in self._fields[3:]})


def parse_log(frame: "pd.DataFrame", columns: LogColumns) -> ParsedLog:
    """Validate `frame`, or raise ValueError with the column, the row's index label and the value."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"log must be a pandas DataFrame; got {type(frame).__name__}. Read a file with read_log.")
    arms, arm_names = _factorize_arms(_get_column(frame, columns.arm, "arm"))
    source_row_count, source_rows = len(frame), np.arange(len(frame))
    if (has_no_arm := arms < 0).any():
        is_blank = _is_blank(frame[has_no_arm]).all(axis="columns")
        if not is_blank.all():
            raise ValueError(f"Row {is_blank.idxmin()} has no value in column {columns.arm!r}. Fill in or delete it.")
        frame, arms, source_rows = frame[~has_no_arm], arms[~has_no_arm], source_rows[~has_no_arm]
    if len(frame) < 2:
        raise ValueError(f"The log needs at least 2 rows; it has {len(frame)}.")

    propensity_column = _get_column(frame, columns.propensity, "propensity")
    reward_column = _get_column(frame, columns.reward, "reward")
    # A propensity has no thousands separator, so it shows whether 1,234 is a decimal number elsewhere.
    is_text = not pd.api.types.is_numeric_dtype(propensity_column)
    decimal_mark = "," if is_text and propensity_column.astype(str).str.contains(",", regex=False).any() else "."
    context_names = [columns.context] if isinstance(columns.context, str) else list(columns.context)
    contexts = np.empty((len(frame), len(context_names)))
    for index, name in enumerate(context_names):
        contexts[:, index] = _parse_numbers(_get_column(frame, name, "context"), decimal_mark, REAL_BOUNDS)
    available_sets: list[frozenset[str] | None] = [None]
    set_indices = np.zeros(len(frame), dtype=np.uint8)
    if columns.available_arms is not None:
        column = _get_column(frame, columns.available_arms, "available_arms")
        set_indices, available_sets = _parse_available_arms(column, arms, arm_names)
    rewards = _parse_numbers(reward_column, decimal_mark, REAL_BOUNDS)
    propensities = _parse_numbers(propensity_column, decimal_mark, PROPENSITY_BOUNDS)
    return ParsedLog(
        arm_names, available_sets, source_row_count, source_rows, arms, rewards, propensities, contexts, set_indices
    )


def _get_column(frame: "pd.DataFrame", name: str, role: str) -> "pd.Series":
    normalized = normalize_column_name(name)
    matches = [index for index, label in enumerate(frame.columns) if normalize_column_name(label) == normalized]
    if len(matches) > 1:
        matches = [index for index in matches if frame.columns[index] == name] or matches
    if len(matches) > 1:
        raise ValueError(f"The log has {len(matches)} columns named {name!r}. Rename or delete all but one.")
    if not matches:
        parameter = "context_columns" if role == "context" else f"{role}_column"
        raise ValueError(
            f"{format_unknown_choice('log column', name, map(str, frame.columns))} "
            f"Name it with {parameter} (--{parameter.replace('_', '-')})."
        )
    return frame.iloc[:, matches[0]]


def _is_blank(cells: "pd.DataFrame") -> "pd.DataFrame":
    return cells.isna() | cells.map(lambda cell: isinstance(cell, str) and not cell.strip()).astype(bool)


def _factorize_arms(column: "pd.Series") -> tuple[Array, list[str]]:
    """Return each row's index into the sorted names, or -1 for a blank cell, and those names."""
    try:
        codes, values = column.factorize()
    except TypeError as error:
        raise ValueError(f"Column {column.name!r} must hold one arm per row ({error}). Explode its lists.") from error
    texts = [format_arm(value) for value in values.tolist()]
    names = sorted(set(texts) - {""})
    indices = {name: index for index, name in enumerate(names)}
    return np.array([*(indices.get(text, -1) for text in texts), -1])[codes], names


def _parse_numbers(column: "pd.Series", decimal_mark: str, bounds: Bounds) -> Array:
    import pandas as pd

    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, texts = column.astype(str).factorize(use_na_sentinel=False)
        numbers = np.array([_parse_number(str(text), decimal_mark) for text in texts.tolist()])[codes]
    low, high = bounds
    if low <= numbers.min() and numbers.max() <= high:
        return numbers
    row = int(np.argmin((numbers >= low) & (numbers <= high)))
    if pd.isna(column.iloc[row]) or column.iloc[row] == "":
        fix = "Fill in the missing value. Deleting the row biases the estimates unless it is missing at random."
    elif not np.isfinite(numbers[row]):
        fix = f"Expected a finite number with the decimal mark {decimal_mark!r}, and no thousands separator or unit."
    elif bounds == PROPENSITY_BOUNDS:
        fix = f"Expected the probability with which the logged arm was selected, from {low:g} to 1."
    else:
        fix = f"Rescale the column to within ±{MAX_MAGNITUDE:g}."
    raise ValueError(f"Row {column.index[row]} has {str(column.iloc[row])!r} in column {column.name!r}. {fix}")


def _parse_number(text: str, decimal_mark: str) -> float:
    """Return NaN for anything but a number or a boolean."""
    if decimal_mark == "," and "." in text:
        return np.nan
    try:
        return float(
            BOOLEAN_NUMBERS.get(text.strip().lower(), text).replace(decimal_mark, ".").replace("\N{MINUS SIGN}", "-")
        )
    except ValueError:
        return np.nan


def _parse_available_arms(column: "pd.Series", arms: Array, arm_names: list[str]) -> tuple[Array, list[Any]]:
    """Return each row's index into the distinct sets of available arms, and those sets."""
    cells = column.astype(object).where(column.notna(), "")
    cells = cells.map(lambda cell: tuple(cell) if isinstance(cell, list | set | np.ndarray) else cell)
    codes, values = cells.factorize()
    sets = [_parse_arm_set(value) for value in values.tolist()]
    _, first_rows = np.unique(codes * len(arm_names) + arms, return_index=True)
    for row in np.sort(first_rows).tolist():
        available, arm = sets[codes[row]], arm_names[arms[row]]
        if available is not None and arm not in available:
            raise ValueError(
                f"Row {column.index[row]} logs arm {arm!r}, but has {column.iloc[row]!r} in column {column.name!r}. "
                f"List all its available arms, separated by {ARM_SEPARATOR!r}, or leave the cell blank for all arms."
            )
    return codes, sets


def _parse_arm_set(cell: Any) -> frozenset[str] | None:
    names = cell if isinstance(cell, tuple) else format_arm(cell).split(ARM_SEPARATOR)
    return frozenset(map(format_arm, names)) - {""} or None
