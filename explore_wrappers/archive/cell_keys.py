"""Maps an observation to its cell, with the keys of the `counts` bonus."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from explore_wrappers.features.batching import Batcher
from explore_wrappers.features.inputs import get_channel_count
from explore_wrappers.features.leaves import Image, find_leaves, get_keys_without_goal
from explore_wrappers.features.state_keys import ExactKeys, hash_value
from explore_wrappers.transitions import Batch

CELL_SHAPE, CELL_LEVELS = (8, 11), 12  # height and width, and grey levels; at 8, a small sprite's moves are lost
REGION_SHAPE, REGION_LEVELS = (2, 2), 16
CONTINUOUS_CELL_COUNT = 4096  # the default `bins` divides it among the continuous dimensions
MIN_BINS, MAX_BINS = 2, 64


class CellKeys:
    """Computes the 64-bit cell key of one observation, and its region.

    Args:
        space: The observation space.
        key: A function from an observation to its cell. It replaces `bins` and `keys`.
        bins: Cells per continuous dimension: one integer, or one per dimension.
        keys: The Dict keys or Tuple indices to read. For a goal env, None selects `achieved_goal`.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
    """

    def __init__(
        self,
        space: spaces.Space,
        key: Callable[[Any], Any] | None,
        bins: int | Sequence[int] | None,
        keys: Sequence[Any] | None,
        frame_stack: int,
    ) -> None:
        self._key = key
        self._region_quantizers: list[ImageQuantizer] = []
        if key is not None:
            if not callable(key):
                raise ValueError(f"key must be a function of one observation; got {key!r}. For Dict keys, pass keys=.")
            if bins is not None or keys is not None:
                raise ValueError(f"key= cannot be combined with bins= or keys=; got bins={bins}, keys={keys}.")
            return
        leaves = find_leaves(space, ["achieved_goal"] if keys is None and get_keys_without_goal(space) else keys)
        # An image with fewer values holds codes, which downsampling would mix.
        images = [
            leaf
            for leaf in leaves
            if isinstance(leaf, Image) and (leaf.is_continuous or leaf.get_bounds()[1].max() >= 255)
        ]
        others = [leaf for leaf in leaves if leaf not in images]
        if bins is None and (width := sum(leaf.width for leaf in others if leaf.is_continuous)):
            bins = int(np.clip(round(CONTINUOUS_CELL_COUNT ** (1 / width)), MIN_BINS, MAX_BINS))
        self._batcher = Batcher(space)
        self._quantizers = [ImageQuantizer(image, frame_stack, CELL_SHAPE, CELL_LEVELS) for image in images]
        self._region_quantizers = [ImageQuantizer(image, frame_stack, REGION_SHAPE, REGION_LEVELS) for image in images]
        self._exact_keys = ExactKeys(others, bins) if others else None

    def __call__(self, obs: Any) -> int:
        if self._key is not None:
            return hash_value(self._key(obs))
        batch = self._batcher.batch_sample(obs)
        keys: list[Any] = self._exact_keys(batch) if self._exact_keys else []
        return (
            hash_value(keys + [quantizer(batch).tobytes() for quantizer in self._quantizers])
            if self._quantizers
            else keys[0]
        )

    def compute_region(self, obs: Any) -> int:
        """Return a 64-bit key that depends on an image's scenery, and hardly on its sprites. It is 0 without images."""
        if not self._region_quantizers:
            return 0
        batch = self._batcher.batch_sample(obs)
        return hash_value([quantizer(batch).tobytes() for quantizer in self._region_quantizers])


class ImageQuantizer:
    """Averages the newest frame of an image to a grey one of `shape`, with `level_count` levels."""

    def __init__(self, image: Image, frame_stack: int, shape: tuple[int, int], level_count: int) -> None:
        self._image, self._level_count = image, level_count
        low, high, _ = image.get_bounds()
        self._low, self._levels_per_unit = float(low.min()), level_count / float(high.max() - low.min())
        self._channel_count = get_channel_count(image, frame_stack)
        self._row_weights, self._column_weights = map(compute_area_weights, image.shape[:2], shape)

    def __call__(self, batch: Batch) -> np.ndarray:
        """Return the uint8 levels of the first image in `batch`."""
        frame = self._image.read_frames(batch)[0, ..., -self._channel_count :].astype(np.float32)
        grey = frame[..., 0] if self._channel_count == 1 else frame.mean(axis=-1)
        levels = (self._row_weights @ grey @ self._column_weights.T - self._low) * self._levels_per_unit
        return levels.clip(0, self._level_count - 1).astype(np.uint8)


def compute_area_weights(input_size: int, output_size: int) -> np.ndarray:
    """Return the (output, input) matrix that averages the input pixels under each output pixel, by their overlap."""
    edges = np.linspace(0, input_size, min(output_size, input_size) + 1)[:, None]
    overlaps = np.diff((edges - np.arange(input_size)).clip(0, 1), axis=0)
    return (overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32)
