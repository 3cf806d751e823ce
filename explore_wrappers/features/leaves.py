"""Flattens a nested space into leaves, each of which reads one array from a batch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from explore_wrappers.features.grid_layouts import find_dict_layout, find_view_layout
from explore_wrappers.features.spaces import is_byte_box, is_image
from explore_wrappers.transitions import Batch
from explore_wrappers.utils.one_hot import encode_one_hot, get_group_offsets
from explore_wrappers.utils.validation import format_unknown_choice

Path = tuple[str | int, ...]

UNBOUNDED_THRESHOLD = 1e9  # envs declare a missing bound as inf or as the largest float32


class Leaf:
    """A Box or MultiBinary subspace. `shape` and `read` are channels-last, whichever layout the env uses.

    Args:
        space: The subspace.
        path: The Dict keys and Tuple indices that lead from a batch to this leaf's array.
    """

    def __init__(self, space: spaces.Space, path: Path) -> None:
        self.path = path
        self.dtype = np.dtype(space.dtype)
        self._env_shape = self.shape = tuple(space.shape or ())
        self._axes = _get_channels_last_axes(space)
        if self._axes:
            self.shape = tuple(self._env_shape[axis - 1] for axis in self._axes[1:])
        self.width = math.prod(self.shape)
        self.is_continuous = self.dtype.kind == "f"
        self.is_binary = isinstance(space, spaces.MultiBinary)
        self._bounds = (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{list(self.path)}{self.shape}"

    def select_array(self, batch: Batch) -> np.ndarray:
        """Return this leaf's array from `batch`, in the env's layout."""
        for key in self.path:
            batch = batch[key]
        return batch

    def read(self, batch: Batch) -> np.ndarray:
        """Return this leaf's values with shape (n, *shape), possibly as a view."""
        return self._to_channels_last(self.select_array(batch))

    def encode(self, batch: Batch) -> np.ndarray:
        """Return the network input, with shape (n, width)."""
        return self.read(batch).reshape(-1, self.width)

    def get_bounds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (low, high, is_bounded), each of shape (width,). An unbounded dimension has the bounds -1 and 1."""
        low, high = (
            self._to_channels_last(np.broadcast_to(bound, self._env_shape)).ravel().astype(float)
            for bound in self._bounds
        )
        is_bounded = (low > -UNBOUNDED_THRESHOLD) & (high < UNBOUNDED_THRESHOLD) & (low < high)
        return np.where(is_bounded, low, -1.0), np.where(is_bounded, high, 1.0), is_bounded

    def get_integer_ranges(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return each dimension's minimum and number of values, or None if the leaf is continuous or unbounded."""
        low, high, is_bounded = self.get_bounds()
        return None if self.is_continuous or not is_bounded.all() else (low, high - low + 1)

    def _to_channels_last(self, array: np.ndarray) -> np.ndarray:
        array = array.reshape(-1, *self._env_shape)
        return array.transpose(self._axes) if self._axes else array


class Image(Leaf):
    """An image, read as (height, width), (height, width, channels) or (height, width, frames, channels)."""

    def read_frames(self, batch: Batch) -> np.ndarray:
        """Return shape (n, height, width, channels), with the newest frame's channels last."""
        array = self.read(batch)
        return array.reshape(*array.shape[:3], -1)


class OneHots(Leaf):
    """A leaf whose encoded values are bounded by 0 and 1."""

    def get_bounds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.zeros(self.width), np.ones(self.width), np.ones(self.width, bool)


class Categories(OneHots):
    """A Discrete or MultiDiscrete subspace, one-hot encoded."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete, path: Path) -> None:
        super().__init__(space, path)
        self.sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        self.width = sum(self.sizes)
        self._start = np.ravel(space.start).astype(np.int64)
        self._offsets = get_group_offsets(self.sizes)

    def encode(self, batch: Batch) -> np.ndarray:
        indices = self.select_array(batch).reshape(-1, len(self.sizes)).astype(np.int64) - self._start
        if (indices.view(np.uint64) >= self.sizes).any():  # the unsigned view also detects negative indices
            raise ValueError(
                f"A value in {(indices + self._start).tolist()} is outside its space, which has {self.sizes} "
                f"categories from {self._start.tolist()}. Fix the env or its declared space."
            )
        return encode_one_hot(indices, self._offsets, self.width)

    def get_integer_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return self._start, np.array(self.sizes)


class GridCodes(OneHots):
    """A uint8 grid with one categorical code per channel, one-hot encoded.

    The space may also describe a small image, so a value v outside its channel's range sets its whole group to v / 255.

    Args:
        space: The grid's space.
        path: As in `Leaf`.
        code_counts: The number of categories in each channel.
    """

    def __init__(self, space: spaces.Space, path: Path, code_counts: Sequence[int]) -> None:
        super().__init__(space, path)
        self._set_sizes(code_counts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if tables := vars(self).pop("_tables", None):  # format version 1 stores a lookup table per channel
            self._set_sizes([table.shape[1] for table in tables])

    def encode(self, batch: Batch) -> np.ndarray:
        codes = self.read(batch).reshape(-1, len(self._sizes))
        is_outside = codes >= self._sizes
        if not is_outside.any():
            return encode_one_hot(codes, self._offsets, self.width)
        one_hots = encode_one_hot(np.where(is_outside, 0, codes), self._offsets, self.width)
        intensities = (codes / 255).astype(np.float32).repeat(self._sizes, axis=1)
        return np.where(is_outside.repeat(self._sizes, axis=1), intensities, one_hots)

    def get_integer_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(self._sizes), self._sizes

    def _set_sizes(self, code_counts: Sequence[int]) -> None:
        self._sizes = np.resize(code_counts, math.prod(self.shape))
        self._offsets = get_group_offsets(self._sizes)
        self.width = int(self._sizes.sum())


def find_leaves(
    space: spaces.Space, keys: Sequence[Any] | None = None, path: Path = (), strict: bool = True
) -> list[Leaf]:
    """Return the leaves of `space`, in the space's order.

    Args:
        space: Any space.
        keys: The Dict keys or Tuple indices to include. None selects all but a grid layout's `ignored_keys`.
        path: A prefix for each leaf's path.
        strict: If False, skip unsupported subspaces.

    Raises:
        ValueError: If `keys` does not match `space`, or `strict` is set and a subspace is unsupported.
    """
    if isinstance(space, spaces.Dict):
        return _find_entry_leaves(dict(space), keys, path, strict)
    if isinstance(space, spaces.Tuple):
        return _find_entry_leaves(dict(enumerate(space)), keys, path, strict)
    if keys is not None:
        raise ValueError(f"keys={keys!r} needs a Dict or Tuple space; got {space}. Remove keys=.")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return [Categories(space, path)]
    if isinstance(space, spaces.Box) and is_image(space):
        return [Image(space, path)]
    if layout := find_view_layout(space):
        return [GridCodes(space, path, layout.code_counts)]
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return [Leaf(space, path)]
    if strict:
        raise ValueError(
            f"Unsupported space {space}. Bonuses read Box, Discrete, MultiDiscrete, MultiBinary, and Dicts and "
            "Tuples of those. Select other entries with keys=, pass a key= function to counts, "
            "or convert the space with an ObservationWrapper."
        )
    return []


def get_keys_without_goal(space: spaces.Space) -> list[str] | None:
    """Return a goal env's keys except `desired_goal`, which is resampled each episode. None for other spaces."""
    if isinstance(space, spaces.Dict) and {"achieved_goal", "desired_goal"} <= space.keys():
        return [key for key in space if key != "desired_goal"]
    return None


def _find_entry_leaves(entries: dict[Any, spaces.Space], keys: Any, path: Path, strict: bool) -> list[Leaf]:
    layout = find_dict_layout(entries)
    if keys is None:
        keys = [key for key in entries if layout is None or key not in layout.ignored_keys]
    keys = [keys] if isinstance(keys, str | int) else list(keys)
    if not keys:
        raise ValueError("The observation space or keys= is empty. Select at least one entry.")
    for key in keys:
        if key not in entries:
            raise ValueError(format_unknown_choice("observation key", key, map(str, entries)))
    leaves: list[Leaf] = []
    for key in (key for key in entries if key in keys):
        if layout and key == layout.grid_key and layout.matches_grid(entries[key]):
            leaves.append(GridCodes(entries[key], (*path, key), layout.code_counts))
        else:
            leaves += find_leaves(entries[key], None, (*path, key), strict)
    return leaves


def _get_channels_last_axes(space: spaces.Space) -> tuple[int, ...]:
    """Return the batch transposition that puts height and width first, or () if none is needed."""
    if not isinstance(space, spaces.Box) or not (is_byte_box(space) or is_image(space)):
        return ()
    match space.shape:
        case (first, second, third) if first <= min(second, third) and first != third:
            return (0, 2, 3, 1)
        case (_frames, first, _, third):
            return (0, 3, 4, 1, 2) if first < third else (0, 2, 3, 1, 4)
    return ()
