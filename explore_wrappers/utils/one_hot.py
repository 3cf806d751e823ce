"""One-hot encoding of several categorical variables at once."""

from collections.abc import Sequence

import numpy as np


def get_group_offsets(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the first column of each variable's one-hot group, given each variable's number of categories."""
    return np.cumsum(sizes) - sizes


def encode_one_hot(indices: np.ndarray, offsets: np.ndarray, width: int, dtype: type = np.float32) -> np.ndarray:
    """Return the concatenated one-hot groups of each row, with shape (n, width).

    Args:
        indices: Category indices, shape (n, variables). Their range is not checked.
        offsets: The result of `get_group_offsets`, shape (variables,).
        width: The total number of categories.
        dtype: The dtype of the result.
    """
    one_hots: np.ndarray = np.zeros(len(indices) * width, dtype)
    one_hots[np.arange(0, len(one_hots), width)[:, None] + offsets + indices] = 1
    return one_hots.reshape(-1, width)
