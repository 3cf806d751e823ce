"""Copies env outputs into batches with the shapes and dtypes that their space declares."""

from typing import Any

import numpy as np
from gymnasium import spaces

from explore_wrappers.transitions import Batch, map_arrays
from explore_wrappers.utils.validation import check_finite

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Batcher:
    """Builds batches for one space. Values that are not arrays, such as text, are stored in object arrays.

    Args:
        space: The space of a single env.
    """

    def __init__(self, space: spaces.Space) -> None:
        self._templates = _make_templates(space)

    def batch_sample(self, sample: Any) -> Batch:
        """Return a copy of one env's sample as a batch of size 1."""
        return map_arrays(_copy_sample, self._templates, sample)

    def copy_batch(self, samples: Any) -> Batch:
        """Return a copy of a vector env's samples."""
        return map_arrays(_copy_samples, self._templates, samples)


def get_sample(batch: Batch, index: int) -> Any:
    """Return row `index` of `batch`, nested as the space is."""
    return map_arrays(lambda array: array[index], batch)


def _make_templates(space: spaces.Space) -> Any:
    """Return an empty batch for each array subspace and None for any other, nested as the space is."""
    if isinstance(space, spaces.Dict):
        return {key: _make_templates(subspace) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_make_templates(subspace) for subspace in space)
    return np.empty((0, *(space.shape or ())), space.dtype) if isinstance(space, ARRAY_SPACES) else None


def _copy_samples(template: np.ndarray | None, samples: Any) -> np.ndarray:
    if template is None:
        return np.fromiter(samples, object)
    array = np.array(samples)
    if array.dtype != template.dtype:
        if array.dtype.kind == "f" and template.dtype.kind != "f":  # the cast would hide a NaN
            check_finite(array, "observation or action")
        array = array.astype(template.dtype)
    try:
        return array.reshape(len(array), *template.shape[1:])
    except ValueError:
        raise ValueError(
            f"A value of shape {array.shape[1:]} does not fit its space, which has shape {template.shape[1:]}. "
            "Fix the env or its declared space."
        ) from None


def _copy_sample(template: np.ndarray | None, sample: Any) -> np.ndarray:
    return _copy_samples(template, (sample,))
