"""Iteration over chunks and groups of rows, which bounds the memory of vectorised code."""

from collections.abc import Iterator

import numpy as np

from explore_wrappers.bandits.validation import Array

CHUNK_ELEMENTS = 2**20
CACHE_ELEMENTS = 2**16  # 512 kB of float64, which fits in an L2 cache


def iterate_chunks(row_count: int, row_size: int, max_elements: int = CHUNK_ELEMENTS) -> Iterator[slice]:
    """Yield consecutive slices of at least one row, and otherwise of at most `max_elements` elements."""
    step = max(1, max_elements // row_size)
    for start in range(0, row_count, step):
        yield slice(start, min(start + step, row_count))


def iterate_groups(codes: Array, code_count: int) -> Iterator[tuple[int, Array]]:
    """Yield each value that occurs in `codes`, which are from 0 to `code_count - 1`, and its ascending indices."""
    order = codes.astype(np.min_scalar_type(code_count)).argsort(kind="stable")  # a radix sort, up to 16 bits
    start = 0
    for code, count in enumerate(np.bincount(codes).tolist()):
        if count:
            yield code, order[start : start + count]
            start += count
