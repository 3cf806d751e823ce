import pytest
import torch
from gymnasium import spaces

from explore_wrappers.sb3.networks.vehicle_set import VehicleSetExtractor


def test_features_match_a_hand_worked_value():
    extractor = VehicleSetExtractor(spaces.Box(-1, 1, (4, 2)), width=1)
    first_layer, _, second_layer, _ = extractor.encoder
    first_layer.load_state_dict({"weight": torch.tensor([[0.0, 1, 0, 1]]), "bias": torch.zeros(1)})
    second_layer.load_state_dict({"weight": torch.tensor([[2.0]]), "bias": torch.ones(1)})
    tables = torch.tensor([[[1, -0.5], [1, -0.3], [1, -0.4], [0, 0]]])
    # The second row gives 2 (-0.3 + 5 (-0.3 + 0.5)) + 1. The last would give 6, but is absent.
    torch.testing.assert_close(extractor(tables), torch.tensor([[5, -2.5, 2.4]]))


def test_features_ignore_the_order_of_the_other_vehicles():
    extractor, tables = VehicleSetExtractor(spaces.Box(-1, 1, (5, 7))), torch.rand(3, 5, 7)
    features = extractor(tables)
    assert features.shape == (3, extractor.features_dim)
    torch.testing.assert_close(extractor(tables[:, [0, 3, 1, 4, 2]]), features)


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (9,)), spaces.Box(0, 1, (1, 7)), spaces.Dict()])
def test_unsupported_space_raises(space):
    with pytest.raises(ValueError, match="vehicles, features"):
        VehicleSetExtractor(space)
