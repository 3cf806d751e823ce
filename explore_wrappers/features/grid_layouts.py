"""Registry of symbolic grid observations, which a space alone does not distinguish from small images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gymnasium import spaces

from explore_wrappers.features.spaces import is_byte_box


@dataclass(frozen=True)
class GridLayout:
    """Describes an env family whose observation is a uint8 grid with one categorical code per channel.

    Args:
        code_counts: The number of categories in each channel.
        max_side: The maximum grid side. A larger array is a rendered image.
        view_shape: The shape, in any axis order, that identifies the grid outside the family's Dict.
        dict_keys: The keys that identify the family's Dict observation.
        grid_key: The key of the grid in that Dict.
        ignored_keys: The keys of that Dict that bonuses skip by default.
    """

    code_counts: tuple[int, ...]
    max_side: int
    view_shape: tuple[int, ...]
    dict_keys: frozenset[str]
    grid_key: str
    ignored_keys: frozenset[str]

    def matches_grid(self, space: spaces.Space) -> bool:
        """Return whether `space` can hold a grid of this layout, with the channels first or last."""
        shape = space.shape or ()
        return (
            is_byte_box(space)
            and len(shape) == 3
            and min(shape) == len(self.code_counts)
            and max(shape) <= self.max_side
        )


GRID_LAYOUTS: list[GridLayout] = []


def register_grid_layout(layout: GridLayout) -> None:
    """Make `find_leaves` one-hot encode the observations that match `layout`."""
    GRID_LAYOUTS.append(layout)


def find_dict_layout(entries: Mapping[Any, spaces.Space]) -> GridLayout | None:
    """Return the layout whose Dict observation has these entries, or None."""
    return next((layout for layout in GRID_LAYOUTS if layout.dict_keys <= entries.keys()), None)


def find_view_layout(space: spaces.Space) -> GridLayout | None:
    """Return the layout whose grid, outside its Dict, has this space, or None."""
    shape = sorted(space.shape or ())
    matches = (layout for layout in GRID_LAYOUTS if shape == sorted(layout.view_shape) and layout.matches_grid(space))
    return next(matches, None)
