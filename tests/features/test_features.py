import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.envs.minigrid import OneHotView
from explore_wrappers.features.batching import Batcher
from explore_wrappers.features.inputs import Actions, Inputs
from explore_wrappers.features.leaves import find_leaves
from explore_wrappers.features.standardizer import Standardizer


def read_inputs(space, sample, image_size=84):
    return Inputs(find_leaves(space), image_size).read(Batcher(space).batch_sample(sample))


def test_categories_become_one_hots():
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(2)])
    assert read_inputs(space, (1, [1, 0], [1, 1]))[0].tolist() == [[0, 0, 1, 0, 1, 1, 0, 1, 1]]
    for outside in (-2, 2):
        with pytest.raises(ValueError, match="outside its space"):
            read_inputs(space, (outside, [1, 0], [1, 1]))


def test_minigrid_encoding_matches_the_one_hot_view_wrapper():
    env = gym.make("MiniGrid-DoorKey-8x8-v0")
    obs, _ = env.reset(seed=0)
    (vector,) = read_inputs(env.observation_space, obs)
    expected = OneHotView(env).observation(obs)
    assert vector.sum() == 7 * 7 * 3 + 1
    np.testing.assert_array_equal(np.roll(vector[0], -4), expected)  # a Dict puts the direction first
    np.testing.assert_array_equal(read_inputs(env.observation_space["image"], obs["image"])[0][0], expected[:-4])


def test_small_image_with_the_minigrid_shape_is_encoded_losslessly():
    space = spaces.Box(0, 255, (7, 7, 3), np.uint8)
    assert len({read_inputs(space, np.full((7, 7, 3), value))[0].tobytes() for value in range(256)}) == 256


def test_downsampling_preserves_a_one_pixel_object():
    image = np.zeros((210, 160), np.uint8)
    image[101, 77] = 255
    (small,) = read_inputs(spaces.Box(0, 255, image.shape, np.uint8), image, image_size=42)
    assert small.shape == (1, 42, 42, 1) and small.max() > 0


def test_box_actions_are_scaled_to_their_bounds():
    actions = Actions(find_leaves(spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf]))))
    assert actions.read(np.array([[7.5, 3.0]])).tolist() == [[0.5, 3.0]]


def test_values_that_do_not_match_their_space_raise():
    batcher = Batcher(spaces.Box(0, 9, (2,), np.int64))
    with pytest.raises(ValueError, match=r"shape \(4,\) does not fit"):
        batcher.batch_sample(np.zeros(4, int))
    with pytest.raises(ValueError, match="Non-finite"):
        batcher.batch_sample(np.array([1, np.nan]))


def test_space_above_the_width_limit_raises():
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        Inputs(find_leaves(spaces.Discrete(10**9)), 84)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(2, 20), min_size=1, max_size=5))
def test_standardizer_matches_numpy_however_the_data_is_split(sizes):
    chunks = [np.random.default_rng(size).normal(1e6, 3, (size, 2)) for size in sizes]
    standardizer = Standardizer(np.zeros(2), np.ones(2), clip=100)
    for chunk in chunks:
        standardizer.observe(chunk)
        standardizer.refit()
    data = np.concatenate(chunks)
    np.testing.assert_allclose(standardizer(data), (data - data.mean(0)) / data.std(0), atol=1e-5)
