"""The unit in which `BootstrappedDQN` learns its values."""

import math

import numpy as np
import torch
from torch import Tensor, nn


class RewardScale(nn.Module):
    """Tracks the largest absolute reward. It is a module, so that it is stored with the weights.

    While the best reward is exactly 0, the scale is at least 1: avoidable costs, such as DeepSea's, do not indicate
    the size of an undiscovered reward, and a prior that is scaled down to them would stop exploring.

    Attributes:
        bounds: The lowest and the highest reward so far, (2,).
        value: The scale, a positive scalar.
    """

    bounds: Tensor
    value: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("bounds", torch.tensor([math.inf, -math.inf]).nan_to_num())
        self.register_buffer("value", torch.tensor(1.0))

    def update(self, rewards: np.ndarray, dones: np.ndarray) -> None:
        """Include one step's `rewards`, (n_envs,). A final reward of 0, such as Acrobot's, is ignored."""
        previous_bounds = self.bounds.tolist()
        included = [reward for reward, done in zip(rewards.tolist(), dones.tolist(), strict=True) if reward or not done]
        lowest, highest = bounds = [min([previous_bounds[0], *included]), max([previous_bounds[1], *included])]
        if bounds != previous_bounds:
            self.bounds.copy_(torch.tensor(bounds))
            self.value.fill_(max(-lowest, highest or 1.0))
