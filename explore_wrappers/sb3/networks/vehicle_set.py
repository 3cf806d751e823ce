"""A features extractor for highway-env's table of vehicles."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

OFFSET_SCALE = 5.0  # highway-env divides positions by 100 m, and a near miss is a few metres


class VehicleSetExtractor(BaseFeaturesExtractor):
    """Encodes each other vehicle beside the ego vehicle, and takes the maximum over them, so their order is ignored.

    Args:
        observation_space: A `Kinematics` table, (vehicles, features), with the ego vehicle in the first row. A row of
            zeros is an absent vehicle.
        width: The number of units in both layers of the encoder.

    References:
        Zaheer et al. (2017), "Deep Sets".
    """

    def __init__(self, observation_space: spaces.Space, width: int = 48) -> None:
        shape = observation_space.shape or ()
        if len(shape) != 2 or shape[0] < 2:
            raise ValueError(
                f"VehicleSetExtractor requires a shape (vehicles, features) with at least 2 vehicles; "
                f"got {observation_space}."
            )
        super().__init__(observation_space, shape[1] + width)
        self.encoder = nn.Sequential(nn.Linear(2 * shape[1], width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())

    def forward(self, tables: Tensor) -> Tensor:
        ego, others = tables[:, :1], tables[:, 1:]
        encoded = self.encoder(torch.cat([others, OFFSET_SCALE * (others - ego)], dim=-1))
        is_present = (others != 0).any(dim=-1, keepdim=True)
        return torch.cat([OFFSET_SCALE * ego[:, 0], (encoded * is_present).amax(dim=1)], dim=1)
