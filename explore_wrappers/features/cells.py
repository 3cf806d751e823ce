"""Quantizes any observation into integer cells, and continuous values also into overlapping tiles."""

import math
from collections.abc import Sequence

import numpy as np

from explore_wrappers.features.inputs import Inputs, encode_leaves, get_joint_bounds, get_vector_width
from explore_wrappers.features.leaves import Image, Leaf
from explore_wrappers.features.standardizer import Standardizer
from explore_wrappers.transitions import Batch
from explore_wrappers.utils.serialization import Stateful

IMAGE_SIZE = 16
PIXEL_LEVELS = 8
TILING_COUNT = 32
TILE_DIMENSIONS = (2, 2, 3)  # the tilings cycle through these, and through the widths
TILE_WIDTHS = (0.5, 1.0, 2.0, 4.0)  # in standard deviations
PRIOR_STD = 1 / 12  # of the range between the bounds, until the first fit
MIN_FIT_SAMPLES, MAX_FIT_SAMPLES = 256, 4096
MAX_FIT_VALUES = 2**22
INPUT_CLIP = 1e6  # in standard deviations; it only keeps the cell indices within int64


class DiscreteCells:
    """Reads integers as they are, and pixels downsampled to `IMAGE_SIZE` and quantized to `PIXEL_LEVELS`.

    Args:
        leaves: Integer leaves and images.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
    """

    def __init__(self, leaves: Sequence[Leaf], frame_stack: int) -> None:
        bounds = {leaf: leaf.get_bounds() for leaf in leaves if isinstance(leaf, Image)}
        # An image with fewer values holds codes, which downsampling would mix.
        images = [leaf for leaf in bounds if leaf.is_continuous or bounds[leaf][1].max() >= 255]
        self._integers = [leaf for leaf in leaves if leaf not in images]
        self._images = Inputs(images, IMAGE_SIZE, frame_stack=frame_stack)
        self._ranges = [(bounds[leaf][0].min(), bounds[leaf][1].max()) for leaf in images]
        self.width = sum(map(math.prod, [*self._images.shapes, *(leaf.shape for leaf in self._integers)]))

    def read(self, batch: Batch) -> np.ndarray:
        """Return int64 cells, (n, width)."""
        arrays = [leaf.read(batch) for leaf in self._integers]
        for frames, (low, high) in zip(self._images.read(batch), self._ranges, strict=True):
            arrays.append(np.floor((frames - low) * (PIXEL_LEVELS / (high - low))).clip(-INPUT_CLIP, INPUT_CLIP))
        columns = [array.reshape(len(array), -1) for array in arrays]
        return np.ascontiguousarray(np.concatenate(columns, axis=1, dtype=np.int64, casting="unsafe"))


class TileCoder(Stateful):
    """Standardizes continuous values, and locates them on each axis and in random grids over two or three axes.

    The statistics are refitted whenever the sample count doubles, and then frozen.

    Args:
        leaves: Continuous leaves.
        rng: The generator of the grids.

    References:
        Sutton and Barto 2018, "Reinforcement Learning: An Introduction", section 9.5.4.
    """

    learned = ("standardizer", "samples", "sample_count", "axis_offsets", "axes", "tile_offsets")

    def __init__(self, leaves: list[Leaf], rng: np.random.Generator) -> None:
        self._leaves, self.width = leaves, get_vector_width(leaves)
        low, high = get_joint_bounds(leaves)
        self.standardizer = Standardizer((low + high) / 2, (high - low) * PRIOR_STD, INPUT_CLIP)
        self.samples: list[np.ndarray] = []
        self.sample_count = 0
        self._max_samples = min(MAX_FIT_SAMPLES, MAX_FIT_VALUES // self.width)
        size = max(TILE_DIMENSIONS)
        self.axis_offsets = rng.random(self.width, np.float32)
        self.axes = np.array([np.resize(rng.permutation(self.width), size) for _ in range(TILING_COUNT)])
        self.tile_offsets = rng.random((TILING_COUNT, size), np.float32)
        dimensions = np.resize(TILE_DIMENSIONS, (TILING_COUNT, 1)).clip(max=self.width)
        self._resolutions = ((np.arange(size) < dimensions) / np.resize(TILE_WIDTHS, (TILING_COUNT, 1))).astype("f")

    def read(self, batch: Batch) -> np.ndarray:
        """Return the values of `batch`, (n, width)."""
        return encode_leaves(self._leaves, batch)

    def compute_cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the int64 cell on each axis, (n, width), and the coordinates in each tiling, (n, tilings, 3)."""
        scores = self.standardizer(values)
        cells = np.floor(scores + self.axis_offsets)
        coordinates = np.floor(scores.take(self.axes, axis=1) * self._resolutions + self.tile_offsets)
        return cells.astype(np.int64), coordinates.astype(np.int64)

    def warm_up(self, values: np.ndarray) -> np.ndarray | None:
        """Record `values`. After a refit, which moves every cell, return all the recorded values."""
        if self.sample_count >= self._max_samples:
            return None
        previous_count = self.sample_count
        self.samples.append(values.copy())
        self.sample_count += len(values)
        is_last = self.sample_count >= self._max_samples
        has_doubled = self.sample_count.bit_length() > previous_count.bit_length()
        if not (is_last or (has_doubled and self.sample_count >= MIN_FIT_SAMPLES)):
            return None
        self.standardizer.clear_moments()
        self.standardizer.observe(np.concatenate(self.samples))
        samples = self.standardizer.refit()
        self.samples = [] if is_last else [samples]
        return samples
