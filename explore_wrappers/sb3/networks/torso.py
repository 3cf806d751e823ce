"""Feature extraction in the fastest memory layout and precision."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from explore_wrappers.nn.networks import CNN, compute_output_width

BFLOAT16_MIN_BATCH = 8  # below this, converting the weights costs more than it saves


class SmallCNN(BaseFeaturesExtractor):
    """ICM's four convolutions, as an SB3 features extractor. A 42 x 42 image gives 288 features.

    Args:
        observation_space: An image space, (channels, height, width).
    """

    def __init__(self, observation_space: spaces.Space) -> None:
        if len(observation_space.shape or ()) != 3:
            raise ValueError(f"SmallCNN requires images; got {observation_space}. Use MlpPolicy or MultiInputPolicy.")
        channels, *sides = observation_space.shape or ()
        cnn = CNN("small", (*sides, channels))
        super().__init__(observation_space, compute_output_width(cnn, [(*sides, channels)]))
        self.cnn = cnn.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]  # SB3 views weights

    def forward(self, images: Tensor) -> Tensor:
        return self.cnn.forward(images.permute(0, 2, 3, 1))


LAYOUT_AGNOSTIC_CNNS = (NatureCNN, SmallCNN)  # a user's CNN may call `view`, which requires the contiguous layout


def run_torso(
    layers: Sequence[nn.Module], obs: PyTorchObs, space: spaces.Space, normalize_images: bool, bfloat16: bool
) -> Tensor:
    """Apply SB3's preprocessing and then `layers`.

    Args:
        layers: A features extractor, followed by any hidden layers.
        obs: A batch of n observations.
        space: The observation space.
        normalize_images: Scale images to [0, 1].
        bfloat16: Compute in bfloat16, if n is at least `BFLOAT16_MIN_BATCH`.

    Returns:
        Float32 features, (n, width).
    """
    first_input = next(iter(obs.values())) if isinstance(obs, dict) else obs
    use_bfloat16 = bfloat16 and len(first_input) >= BFLOAT16_MIN_BATCH
    hidden: Any
    if (
        type(layers[0]) in LAYOUT_AGNOSTIC_CNNS
        and normalize_images
        and first_input.dtype == torch.uint8
        and space.dtype == np.uint8
    ):
        # Convert from uint8 once, in the layout that is fastest for convolutions.
        pixels = first_input.contiguous(memory_format=torch.channels_last)
        hidden = pixels.to(torch.bfloat16 if use_bfloat16 else torch.float32).div_(255.0)
    else:
        hidden = preprocess_obs(obs, space, normalize_images)
    with torch.autocast(first_input.device.type, torch.bfloat16) if use_bfloat16 else nullcontext():
        for layer in layers:
            hidden = layer(hidden)
    return hidden.float() if use_bfloat16 else hidden
