"""The probabilities that the evaluated (target) policy gives each arm on the rows of a log."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from explore_wrappers.bandits.arms import format_arm
from explore_wrappers.bandits.chunks import CHUNK_ELEMENTS, iterate_chunks, iterate_groups
from explore_wrappers.bandits.offline.log import ParsedLog
from explore_wrappers.bandits.policies.base import Policy
from explore_wrappers.bandits.validation import UNIT_BOUNDS, Array, Bounds, validate_float_array

SUM_TOLERANCE = 1e-3  # accepts probabilities that were rounded for a file


class OverlapError(ValueError):
    """The log lacks the decisions that the evaluated policy would make, so it cannot give an estimate."""


class ArmTable:
    """A value for each arm: one number, or one for each row of the DataFrame.

    Args:
        name: The parameter's name, for error messages.
        table: A dict from arms to values, a Series indexed by arm, or a DataFrame with a column for each arm.
        log: The log whose rows the values belong to, by position.
        bounds: The valid range.
    """

    def __init__(self, name: str, table: Any, log: ParsedLog, bounds: Bounds) -> None:
        items = list(table.items()) if hasattr(table, "items") else []
        self.arm_names = [format_arm(arm) for arm, _ in items]
        if not items or len(set(self.arm_names)) < len(items):
            raise ValueError(f"{name} must be a dict or a DataFrame with each arm once, such as {{'red': 1.0}}.")
        self._columns = []
        for arm, values in items:
            column = np.asarray(values)
            if column.shape not in ((), (log.source_row_count,)):
                raise ValueError(
                    f"{name}[{arm!r}] must be one number, or one for each of the log's {log.source_row_count} rows; "
                    f"got shape {column.shape}."
                )
            column = column[log.source_rows] if column.size > len(log.source_rows) else column
            self._columns.append(validate_float_array(f"{name}[{arm!r}]", column, bounds))

    def get_rows(self, rows: Array | slice) -> Array:
        """Return shape (rows, arms), or (1, arms) if every value is one number."""
        columns = np.broadcast_arrays(*(column[rows] if column.ndim else column for column in self._columns))
        return np.array(columns).reshape(len(columns), -1).T


class TargetChunk(NamedTuple):
    rows: Array | slice
    probabilities: Array  # (rows, arms), or (1, arms) if all rows have the same


class Target:
    """A `Policy`, or a table of probabilities, applied to `log` in chunks so that no (rows, arms) array exists.

    Attributes:
        arm_names: The columns of each chunk's probabilities.
    """

    def __init__(self, policy: Policy | Mapping[Any, Any], log: ParsedLog) -> None:
        self._log = log
        self._source = policy if isinstance(policy, Policy) else ArmTable("policy", policy, log, UNIT_BOUNDS)
        if isinstance(self._source, ArmTable):
            self.arm_names = self._source.arm_names
            return
        self.arm_names = [format_arm(arm) for arm in self._source.arms]
        self._feature_count = getattr(policy, "n_features", 0)
        if self._source.runs is not None:
            raise ValueError(f"evaluate_offline needs a single learner; got runs={self._source.runs}. Omit runs.")
        if self._feature_count not in (0, log.contexts.shape[1]):
            raise ValueError(
                f"{type(policy).__name__} has n_features={self._feature_count}, but context_columns "
                f"(--context-columns) names {log.contexts.shape[1]}. Name one column per feature, in order."
            )

    def iterate_chunks(self) -> Iterator[TargetChunk]:
        """Yield the probabilities for every row once, restricted to the row's available arms."""
        log = self._log
        row_size = max(len(self.arm_names), log.contexts.shape[1])
        for set_index, set_rows in iterate_groups(log.available_set_indices, len(log.available_sets)):
            available_names = log.available_sets[set_index]
            is_available = np.array([available_names is None or name in available_names for name in self.arm_names])
            probabilities = None
            for chunk in iterate_chunks(len(set_rows), row_size, CHUNK_ELEMENTS // 4):
                rows = chunk if len(set_rows) == len(log.arms) else set_rows[chunk]
                if probabilities is None or isinstance(self._source, ArmTable) or self._feature_count:
                    probabilities = self._compute_probabilities(rows, is_available)
                yield TargetChunk(rows, probabilities)

    def _compute_probabilities(self, rows: Array | slice, is_available: Array) -> Array:
        if isinstance(self._source, ArmTable):
            weights = self._source.get_rows(rows)
            totals = weights.sum(axis=1)
            if (deviations := np.abs(totals - 1)).max() > SUM_TOLERANCE:
                raise ValueError(f"policy's probabilities must sum to 1; got {totals[deviations.argmax()]:g}.")
            if not is_available.all():
                weights *= is_available
                totals = weights.sum(axis=1)
            if totals.all():
                return np.divide(weights, totals[:, None], out=weights)
        elif is_available.any():
            contexts = self._log.contexts[rows] if self._feature_count else None
            weights, _ = self._source.compute_probabilities(contexts, np.flatnonzero(is_available))
            probabilities = np.zeros((len(weights), len(is_available)))
            probabilities[:, is_available] = weights
            return probabilities
        raise OverlapError("No overlap: on some rows, none of the arms that the policy selects was available.")
