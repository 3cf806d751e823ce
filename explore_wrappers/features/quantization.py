"""Quantizes a state into symbols from 0 to 7, with the context of each for an autoregressive density model."""

import math

import numpy as np

from explore_wrappers.features.inputs import Inputs
from explore_wrappers.features.leaves import Image, Leaf
from explore_wrappers.features.state_keys import Grid
from explore_wrappers.transitions import Batch
from explore_wrappers.utils.validation import check_number

LEVELS = 8
MAX_SYMBOLS = 100_000
# (up, right) offsets of the preceding pixels, nearest first: left, up, up-left, up-right, then distance 2.
NEIGHBOURS = ((0, -1), (1, 0), (1, -1), (1, 1), (0, -2), (2, 0), (1, -2), (1, 2), (2, -1), (2, 1), (2, -2), (2, 2))


class Symbols:
    """Quantizes an image's newest frame to 3-bit grayscale, and writes other values as base-8 bin indices.

    `contexts` has shape (length, 12): the indices of a pixel's neighbors, or of the symbols that precede a digit.
    A missing neighbor has the index `length`, where `read` stores 0.

    Args:
        leaves: The leaves to read.
        image_size: The maximum image side.
        frame_stack: The number of frames in a stacked image.
        bins: The number of bins per continuous or unbounded dimension.
        pack_bits: Pack binary vectors three values per symbol.
    """

    def __init__(
        self, leaves: list[Leaf], image_size: int, frame_stack: int, bins: int, pack_bits: bool = True
    ) -> None:
        check_number("bins", bins, 2, 2**31, integer=True)
        images = [leaf for leaf in leaves if isinstance(leaf, Image)]
        self.inputs = Inputs(images, image_size, frame_stack=frame_stack)
        self._ranges = [(low.min(), high.max()) for low, high, _ in (image.get_bounds() for image in images)]
        self._digits = [
            Bits(leaf) if pack_bits and _is_binary(leaf) else Digits(leaf, bins)
            for leaf in leaves
            if leaf not in images
        ]
        blocks = [_get_pixel_contexts(*shape[:2]) for shape in self.inputs.shapes]
        count = sum(digits.length for digits in self._digits)
        blocks.append(np.arange(count)[:, None] - np.arange(1, len(NEIGHBOURS) + 1))
        starts = np.cumsum([0, *map(len, blocks)])
        self.length = int(starts[-1])
        if self.length > MAX_SYMBOLS:
            raise ValueError(
                f"This space encodes to {self.length:,} symbols, and the limit is {MAX_SYMBOLS:,}. "
                "Select fewer entries with keys=, or reduce image_size."
            )
        contexts = [
            np.where(block < 0, self.length, block + start) for block, start in zip(blocks, starts, strict=False)
        ]
        self.contexts = np.concatenate(contexts)

    def read(self, batch: Batch) -> np.ndarray:
        """Return uint8 symbols of shape (n, length + 1)."""
        columns = []
        for frames, (low, high) in zip(self.inputs.read(batch), self._ranges, strict=True):
            gray = frames.reshape(len(frames), -1, frames.shape[3]).mean(axis=2, dtype=np.float32)
            columns.append(((gray.clip(low, high) - low) * (LEVELS / (high - low))).clip(max=LEVELS - 1))
        columns += [digits.read(batch) for digits in self._digits]
        return np.concatenate([*columns, np.zeros((len(columns[0]), 1))], axis=1, dtype=np.uint8, casting="unsafe")


class Digits:
    """A leaf as base-8 digits, most significant first. Continuous or unbounded values are discretized into `bins`."""

    def __init__(self, leaf: Leaf, bins: int) -> None:
        self._leaf, self._bins = leaf, bins
        ranges = leaf.get_integer_ranges()
        self._grid = Grid(leaf, np.full(leaf.width, bins)) if ranges is None else None
        low, counts = (np.zeros(leaf.width), np.full(leaf.width, bins)) if ranges is None else ranges
        self._low = low.astype(np.int64)
        lengths = [max(math.ceil((int(count) - 1).bit_length() / 3), 1) for count in counts]
        self.length = sum(lengths)
        self._source = np.repeat(np.arange(len(lengths)), lengths)
        self._shifts = np.concatenate([3 * np.arange(length)[::-1] for length in lengths])

    def read(self, batch: Batch) -> np.ndarray:
        values = self._leaf.read(batch).reshape(-1, len(self._low))
        cells = (
            values.astype(np.int64) - self._low
            if self._grid is None
            else self._grid.get_cell_indices(values) % self._bins  # clipping would merge all values beyond the range
        )
        return (cells[:, self._source] >> self._shifts) & (LEVELS - 1)


class Bits:
    """A binary leaf, packed three values per symbol."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        self.length = math.ceil(leaf.width / 3)

    def read(self, batch: Batch) -> np.ndarray:
        values = self._leaf.encode(batch)
        bits = np.zeros((len(values), 3 * self.length), np.uint8)
        bits[:, : self._leaf.width] = values != 0
        return 4 * bits[:, ::3] + 2 * bits[:, 1::3] + bits[:, 2::3]


def _is_binary(leaf: Leaf) -> bool:
    ranges = leaf.get_integer_ranges()
    return type(leaf) is Leaf and ranges is not None and not ranges[0].any() and bool((ranges[1] == 2).all())


def _get_pixel_contexts(height: int, width: int) -> np.ndarray:
    rows, columns = np.divmod(np.arange(height * width)[:, None], width)
    up, right = np.transpose(NEIGHBOURS)
    rows, columns = rows - up, columns + right
    return np.where((rows >= 0) & (columns >= 0) & (columns < width), rows * width + columns, -1)
