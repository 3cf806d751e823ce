import numpy as np
import pytest
import torch

from explore_wrappers.features.standardizer import Standardizer
from explore_wrappers.nn.device_standardizer import DeviceStandardizer
from tests.helpers import needs_gpu


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_matches_host_standardizer_after_each_refit(device):
    rng, on_device = np.random.default_rng(0), DeviceStandardizer()
    standardizer = Standardizer(np.full((5, 6, 2), 127.5), np.full((5, 6, 2), 74.0), clip=1.5)
    for high in (256, 20, 100):
        images = rng.integers(high, size=(9, 2, 5, 6), dtype=np.uint8).transpose(0, 2, 3, 1)
        actual = on_device(standardizer, images, 1.5, torch.device(device))
        np.testing.assert_array_equal(actual.cpu(), standardizer(images))
        standardizer.observe(images)
        standardizer.refit()
