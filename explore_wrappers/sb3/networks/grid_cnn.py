"""A features extractor for small grids with one channel per object type."""

from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

FILTER_COUNT, KERNEL_SIZE = 16, 3


class GridCNN(BaseFeaturesExtractor):
    """MinAtar's convolution: 16 filters of 3 x 3, and a ReLU. A 10 x 10 grid gives 1,024 features.

    Args:
        observation_space: A Box of shape (height, width, channels). SB3 transposes uint8 images, so use another dtype.

    References:
        Young and Tian (2019), "MinAtar: An Atari-Inspired Testbed for Thorough and Reproducible Reinforcement
        Learning Experiments".
    """

    def __init__(self, observation_space: spaces.Space) -> None:
        shape = observation_space.shape or ()
        if len(shape) != 3 or min(shape[:2]) < KERNEL_SIZE:
            raise ValueError(
                f"GridCNN requires a shape (height, width, channels) with height and width of at least {KERNEL_SIZE}; "
                f"got {observation_space}."
            )
        height, width, channel_count = shape
        super().__init__(observation_space, FILTER_COUNT * (height - KERNEL_SIZE + 1) * (width - KERNEL_SIZE + 1))
        self.convolution = nn.Conv2d(channel_count, FILTER_COUNT, KERNEL_SIZE)

    def forward(self, grids: Tensor) -> Tensor:
        # The channels stay last in memory, so neither permutation copies.
        return self.convolution(grids.permute(0, 3, 1, 2)).relu().permute(0, 2, 3, 1).flatten(1)
