"""Hashes states to 64-bit count keys. Unlike Python's hash(), the keys are the same in every process."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest as digest

from explore_wrappers.features.leaves import Leaf
from explore_wrappers.transitions import Batch
from explore_wrappers.utils.validation import check_finite, check_number

UNBOUNDED_SPAN = 4.0  # an unbounded dimension has `bins` cells for asinh(x) in [-2, 2], and more beyond
MAX_CELL = 2.0**62  # fits in int64


class ExactKeys:
    """Computes one key per distinct value of the leaves.

    Args:
        leaves: The leaves to read.
        bins: Cells per continuous dimension: one integer, or one per dimension. Required for continuous leaves.
    """

    def __init__(self, leaves: list[Leaf], bins: int | Sequence[int] | None = None) -> None:
        self._leaves = leaves
        self._grids: dict[Leaf, Grid] = {}
        continuous = [leaf for leaf in leaves if leaf.is_continuous]
        if bins is None:
            if continuous:
                raise ValueError(
                    "Exact counts need discrete values, but the space is continuous. "
                    "Pass bins= (cells per dimension, such as bins=10), or use the hash bonus."
                )
            return
        widths = [leaf.width for leaf in continuous]
        per_dimension = list(bins) if isinstance(bins, Sequence | np.ndarray) else [bins]
        for count in per_dimension:
            check_number("bins", count, 1, 2**31, integer=True)
        if len(per_dimension) not in (1, sum(widths)):
            raise ValueError(
                f"bins must be one integer, or one for each of the {sum(widths)} continuous dimensions; got {bins}."
            )
        counts = np.split(np.broadcast_to(per_dimension, sum(widths)), np.cumsum(widths, dtype=int))
        self._grids = {leaf: Grid(leaf, count) for leaf, count in zip(continuous, counts, strict=False)}

    def __call__(self, batch: Batch) -> list[int]:
        columns = []
        for leaf in self._leaves:
            if leaf.is_continuous:
                values = self._grids[leaf].get_cell_indices(leaf.encode(batch))
            else:
                values = np.ascontiguousarray(leaf.read(batch), leaf.dtype)
            columns.append(values.reshape(len(values), -1).view(np.uint8))
        return hash_rows(columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1))


class Grid:
    """Discretizes a leaf into equal cells that continue beyond its bounds. Unbounded dimensions use asinh(x).

    Args:
        leaf: The leaf to discretize.
        bins: The number of cells within the bounds, shape (width,).
    """

    def __init__(self, leaf: Leaf, bins: np.ndarray) -> None:
        low, high, self._bounded = leaf.get_bounds()
        self._low = np.where(self._bounded, low, -UNBOUNDED_SPAN / 2)
        self._cells_per_unit = bins / np.where(self._bounded, high - low, UNBOUNDED_SPAN)
        self._high = np.where(self._bounded, high, -np.inf)
        self._bins = bins

    def get_cell_indices(self, values: np.ndarray) -> np.ndarray:
        """Return the int64 cell index of each value: (n, width) -> (n, width)."""
        position = np.where(self._bounded, values, np.arcsinh(values))
        cells = np.floor((position - self._low) * self._cells_per_unit)
        cells = np.where(position <= self._high, np.minimum(cells, self._bins - 1), cells)  # inclusive upper bound
        return (cells.clip(-MAX_CELL, MAX_CELL) * (self._bins > 1)).astype(np.int64, order="C")

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_bins" not in state:  # a replay file of format version 1
            span = np.where(np.isfinite(state["_last"]), state["_last"] + 1, state["_cells_per_unit"] * UNBOUNDED_SPAN)
            state["_bins"] = span.round().astype(int)
            state["_high"] = np.where(state["_bounded"], state["_low"] + span / state["_cells_per_unit"], -np.inf)
        vars(self).update(state)


def hash_rows(rows: np.ndarray) -> list[int]:
    """Return a key for each row of a contiguous (n, width) uint8 array."""
    data, width = rows.reshape(-1).data, rows.shape[1]
    return [digest(data[start : start + width]) for start in range(0, len(data), width)]


def hash_value(value: Any) -> int:
    """Return a key for the result of a user's key function. Equal values have equal keys, whatever their types."""
    return digest(repr(_canonicalize(value)).encode())


def _canonicalize(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_canonicalize(item) for item in value]
    if isinstance(value, set | frozenset | dict):
        return sorted(map(repr, map(_canonicalize, value.items() if isinstance(value, dict) else value)))
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        check_finite(np.array([value]), "key")
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, str | bytes):
        return value
    raise ValueError(
        f"The key function returned a {type(value).__name__}, which has no stable identity. "
        "Return numbers, strings, bytes or arrays, or tuples of them."
    )
