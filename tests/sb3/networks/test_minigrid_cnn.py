import numpy as np
import pytest
import torch
from gymnasium import spaces

from explore_wrappers.envs.minigrid import encode_one_hot_views, make_view_space
from explore_wrappers.sb3 import MiniGridCNN


def encode_view(key_position, direction):
    image = np.zeros((1, 7, 7, 3), np.uint8)
    image[(0, *key_position)] = 5, 2, 0
    return torch.from_numpy(encode_one_hot_views(image, np.array([direction]))).float()


def test_moving_an_object_moves_its_features():
    extractor = MiniGridCNN(make_view_space(7, 7))
    features, moved_features = extractor(encode_view((2, 3), 0))[0], extractor(encode_view((3, 3), 2))[0]
    assert extractor.features_dim == len(features) == 5 * 5 * 16 + 4
    assert not torch.allclose(features[:-4], moved_features[:-4])
    torch.testing.assert_close(features[:-4].view(5, 5, 16)[:-1], moved_features[:-4].view(5, 5, 16)[1:])
    assert moved_features[-4:].tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("space", "width"),
    [
        (spaces.Dict(view=make_view_space(5, 5), mission=spaces.Box(0, 9, (6,))), 3 * 3 * 16 + 4 + 6),
        (make_view_space(5, 7), 704),
        (spaces.Box(0, 1, (3,)), 3),
        (spaces.Box(0, 255, (3, 56, 56), np.uint8), 256),
    ],
)
def test_other_entries_are_flattened_or_read_as_images(space, width):
    extractor, obs = MiniGridCNN(space), space.sample()
    is_dict = isinstance(obs, dict)
    batch = {key: torch.tensor(value[None]).float() for key, value in (obs if is_dict else {"": obs}).items()}
    assert extractor(batch if is_dict else batch[""]).shape == (1, width) == (1, extractor.features_dim)
