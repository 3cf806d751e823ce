import pytest
import torch
from gymnasium import spaces

from explore_wrappers.sb3.networks.grid_cnn import GridCNN


def test_features_match_a_sum_over_each_window():
    extractor, grids = GridCNN(spaces.Box(0, 1, (4, 5, 2), bool)), torch.rand(3, 4, 5, 2)
    windows = grids.unfold(1, 3, 1).unfold(2, 3, 1)
    expected = torch.einsum("byxcij,fcij->byxf", windows, extractor.convolution.weight) + extractor.convolution.bias
    assert extractor.features_dim == 2 * 3 * 16
    torch.testing.assert_close(extractor(grids), expected.relu().flatten(1))


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (9,)), spaces.Box(0, 1, (2, 9, 4)), spaces.Dict()])
def test_unsupported_space_raises(space):
    with pytest.raises(ValueError, match="height, width, channels"):
        GridCNN(space)
