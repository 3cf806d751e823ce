"""Converts leaves to network inputs: one array per image, then one vector for all other leaves."""

import math
from collections.abc import Sequence

import numpy as np

from explore_wrappers.features.leaves import Categories, Image, Leaf
from explore_wrappers.features.standardizer import Standardizer
from explore_wrappers.transitions import Batch
from explore_wrappers.utils.validation import check_number

MAX_VECTOR_WIDTH = 1_000_000


class Inputs:
    """Reads network inputs from a batch. `shapes` has the shape of each; images are (height, width, channels).

    Args:
        leaves: The leaves to read.
        image_size: The maximum image side. Larger sides are downsampled.
        frame_stack: If set, read only the newest frame of a rank-4 image, or of this many frames stacked along the
            channels. None reads all frames.
    """

    def __init__(self, leaves: Sequence[Leaf], image_size: int, frame_stack: int | None = None) -> None:
        check_number("image_size", image_size, 1, integer=True)
        self._images = [leaf for leaf in leaves if isinstance(leaf, Image)]
        self._others = [leaf for leaf in leaves if not isinstance(leaf, Image)]
        self.has_images = bool(self._images)
        self.has_vector = bool(self._others)
        self.shapes: list[tuple[int, ...]] = [
            (min(leaf.shape[0], image_size), min(leaf.shape[1], image_size), get_channel_count(leaf, frame_stack))
            for leaf in self._images
        ]
        if self._others:
            self.shapes.append((get_vector_width(self._others),))

    def read(self, batch: Batch) -> list[np.ndarray]:
        """Return one array of shape (n, *shape) for each of `shapes`."""
        arrays = [
            _downsample(leaf.read_frames(batch)[..., -shape[2] :], shape[:2])
            for leaf, shape in zip(self._images, self.shapes, strict=False)
        ]
        if self._others:
            arrays.append(encode_leaves(self._others, batch))
        return arrays

    def get_prior_moments(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each input's (mean, standard deviation) under a uniform distribution within its bounds."""
        bounds = []
        for leaf, shape in zip(self._images, self.shapes, strict=False):
            low, high, _ = leaf.get_bounds()
            bounds.append((np.full(shape, low.min()), np.full(shape, high.max())))
        if self._others:
            bounds.append(get_joint_bounds(self._others))
        return [((low + high) / 2, (high - low) / math.sqrt(12)) for low, high in bounds]

    def make_standardizers(self, clip: float) -> list[Standardizer]:
        """Return a standardizer for each input, which starts from the prior moments and clips to ±`clip`."""
        return [Standardizer(mean, std, clip, prior_fades=True) for mean, std in self.get_prior_moments()]


class Actions:
    """Encodes actions as a network's input or target: one-hots, bits, and Box actions scaled to [-1, 1].

    Args:
        leaves: The leaves of the action space.
    """

    def __init__(self, leaves: list[Leaf]) -> None:
        self._leaves = leaves
        self.width = get_vector_width(leaves)
        self.groups: list[tuple[str, int]] = []  # the kind and width of each group of columns
        for leaf in leaves:
            if isinstance(leaf, Categories):
                self.groups += [("category", size) for size in leaf.sizes]
            else:
                self.groups.append(("bits" if leaf.is_binary else "real", leaf.width))
        is_real = np.repeat([kind == "real" for kind, _ in self.groups], [width for _, width in self.groups])
        low, high = get_joint_bounds(leaves)
        self._centre = np.where(is_real, (low + high) / 2, 0).astype(np.float32)
        self._radius = np.where(is_real, (high - low) / 2, 1).astype(np.float32)

    def read(self, batch: Batch) -> np.ndarray:
        """Return the encoded actions, with shape (n, width)."""
        return (encode_leaves(self._leaves, batch).astype(np.float32, copy=False) - self._centre) / self._radius


def encode_leaves(leaves: list[Leaf], batch: Batch) -> np.ndarray:
    """Return the concatenated encodings of `leaves`, with shape (n, total width)."""
    if len(leaves) == 1:
        return leaves[0].encode(batch)
    return np.concatenate([leaf.encode(batch) for leaf in leaves], axis=1)


def get_joint_bounds(leaves: list[Leaf]) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of `encode_leaves`, each of shape (total width,)."""
    lows, highs, _ = zip(*(leaf.get_bounds() for leaf in leaves), strict=True)
    return np.concatenate(lows), np.concatenate(highs)


def get_vector_width(leaves: list[Leaf]) -> int:
    """Return the total width of `leaves`. Raises ValueError above `MAX_VECTOR_WIDTH`."""
    width = sum(leaf.width for leaf in leaves)
    if width > MAX_VECTOR_WIDTH:
        raise ValueError(
            f"This space encodes to a vector of width {width:,}, and the limit is {MAX_VECTOR_WIDTH:,}. "
            "Select fewer entries with keys=, or use the counts bonus, which needs no vector."
        )
    return width


def get_channel_count(image: Image, frame_stack: int | None) -> int:
    """Return the number of channels in the newest of `frame_stack` frames, or in all frames if it is None."""
    channels = math.prod(image.shape[2:])
    if frame_stack is None:
        return channels
    check_number("frame_stack", frame_stack, 1, integer=True)
    if len(image.shape) == 4:
        return image.shape[3]
    return channels // frame_stack if channels % frame_stack == 0 else channels


def _downsample(frames: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    if frames.shape[1:3] == size:
        return frames
    import torch

    dtype = np.uint8 if frames.dtype == np.uint8 else np.float32
    planes = torch.from_numpy(np.ascontiguousarray(frames, dtype)).permute(0, 3, 1, 2)
    # Antialiasing preserves objects that are smaller than one output pixel.
    downsampled = torch.nn.functional.interpolate(planes, size, mode="bilinear", antialias=True)
    return downsampled.permute(0, 2, 3, 1).numpy()
