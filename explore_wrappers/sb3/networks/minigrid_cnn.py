"""A features extractor for MiniGrid's one-hot views."""

import math
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor
from torch import Tensor, nn

from explore_wrappers.envs.minigrid import CELL_WIDTH, DIRECTION_COUNT, make_view_space
from explore_wrappers.sb3.networks.grid_cnn import KERNEL_SIZE, GridCNN


class ViewEncoder(nn.Module):
    """Applies `GridCNN` to the cells of a `OneHotView` of `side` x `side` cells, and appends the direction."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.grid_shape = (side, side, CELL_WIDTH)
        self.cnn = GridCNN(spaces.Box(0, 1, self.grid_shape))

    def forward(self, views: Tensor) -> Tensor:
        cells, directions = views[:, :-DIRECTION_COUNT], views[:, -DIRECTION_COUNT:]
        return torch.cat([self.cnn(cells.reshape(-1, *self.grid_shape)), directions], dim=1)


class MiniGridCNN(CombinedExtractor):
    """Convolves each square `OneHotView` in an observation, so that what is learned at one cell holds at the others.

    Args:
        observation_space: Any space of SB3. Anything but a view is read as by `CombinedExtractor`.
    """

    def __init__(self, observation_space: spaces.Space) -> None:
        is_dict = isinstance(observation_space, spaces.Dict)
        entries: Any = observation_space if is_dict else spaces.Dict(view=observation_space)
        super().__init__(entries)
        for key, space in entries.items():
            side = math.isqrt(math.prod(space.shape) // CELL_WIDTH)
            if side >= KERNEL_SIZE and space.shape == make_view_space(side, side).shape:
                self.extractors[key] = encoder = ViewEncoder(side)
                self._features_dim += encoder.cnn.features_dim - math.prod(encoder.grid_shape)

    def forward(self, observations: Any) -> Tensor:
        return super().forward(observations if isinstance(observations, dict) else {"view": observations})
