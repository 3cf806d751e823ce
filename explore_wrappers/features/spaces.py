"""Predicates on Gymnasium spaces that bonuses, agents and the zoo share."""

from typing import Any

import numpy as np
from gymnasium import spaces

MIN_IMAGE_SIDE = 16  # smaller grids train better as vectors than with strided convolutions


def is_byte_box(space: spaces.Space) -> bool:
    """Return whether `space` is a uint8 Box whose upper bound is 255 everywhere."""
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and bool((space.high == 255).all())


def is_image(space: spaces.Space, min_side: int = MIN_IMAGE_SIDE, *, as_in_sb3: bool = False) -> bool:
    """Return whether `space` holds an image whose height and width are at least `min_side`.

    Args:
        space: Any space.
        min_side: The minimum height and width, in pixels.
        as_in_sb3: Accept only what SB3's policies treat as pixels: three axes of bytes from 0 to 255.
    """
    if not isinstance(space, spaces.Box):
        return False
    if as_in_sb3:
        has_image_rank = len(space.shape) == 3 and is_byte_box(space) and not space.low.any()
    else:  # a float matrix is more often a feature table than an image
        has_image_rank = len(space.shape) in (3, 4) or (len(space.shape) == 2 and is_byte_box(space))
    return has_image_rank and sorted(space.shape)[-2] >= min_side


def get_action_offset(space: spaces.Space) -> Any:
    """Return the offset from a policy's action indices to the env's actions: a discrete space's `start`, or 0."""
    return space.start if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else 0
