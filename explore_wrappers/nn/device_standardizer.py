"""Standardizes images on the GPU, so that they are uploaded as bytes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from explore_wrappers.features.standardizer import Standardizer


class DeviceStandardizer:
    """Applies a `Standardizer` to uint8 images, with a cached copy of its statistics."""

    def __init__(self) -> None:
        self._affine: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle as empty."""
        return DeviceStandardizer, ()

    def __call__(self, standardizer: Standardizer, images: np.ndarray, clip: float, device: torch.device) -> Tensor:
        if (affine := standardizer.get_affine()) is not self._affine:
            self._affine, self._tensors = affine, [torch.from_numpy(array).to(device) for array in affine]
        mean, inverse_std = self._tensors
        pixels = torch.from_numpy(images.copy(order="C")).to(device)
        return (pixels - mean).mul_(inverse_std).clamp_(-clip, clip)
