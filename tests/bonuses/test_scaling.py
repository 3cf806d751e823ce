"""Counts and input statistics are correct with many states, many envs, and values outside the declared space."""

import numpy as np
import pytest
from gymnasium import spaces

from explore_wrappers.bonuses.common.count_tables import CountMinSketch
from explore_wrappers.features.leaves import find_leaves
from explore_wrappers.features.quantization import Symbols
from tests.helpers import make_batch, make_bonus

UNIT_BOX = spaces.Box(0, 1, (1,), np.float32)
UNBOUNDED_BOX = spaces.Box(-np.inf, np.inf, (1,), np.float32)


def test_values_outside_the_declared_box_get_cells_of_the_same_width():
    get_keys = make_bonus("counts", UNIT_BOX, bins=10).method.compute_keys
    assert len(set(get_keys(make_batch(np.arange(-100, 100, dtype=np.float32)[:, None] / 10 + 0.05)))) == 200
    last_cell, upper_bound, beyond = get_keys(make_batch(np.float32([[0.95], [1], [1.05]])))
    assert last_cell == upper_bound != beyond


@pytest.mark.parametrize("space", [UNIT_BOX, UNBOUNDED_BOX])
def test_pseudo_counts_distinguish_out_of_range_values(space):
    symbols = Symbols(find_leaves(space), 42, 1, bins=8).read(np.geomspace(5, 500, 200, dtype=np.float32)[:, None])
    assert len(np.unique(symbols[:, 0])) == 8


def test_an_unseen_key_stays_novel_after_ten_keys_for_each_cell():
    sketch, rng = CountMinSketch(2**12), np.random.default_rng(0)
    unseen_bonuses = []
    for _ in range(400):
        sketch.add([*rng.integers(2**63, size=100).tolist(), 7, 7])
        unseen_bonuses.append(((sketch.get_counts(rng.integers(2**63, size=500).tolist()) + 1) ** -0.5).mean())
    assert min(unseen_bonuses) > 0.96 and sketch.get_counts([7]) == pytest.approx(800, rel=0.05)


@pytest.mark.parametrize("name", ["hash", "re3"])
def test_frozen_input_statistics_do_not_depend_on_the_env_count(name):
    def get_standardizer(n_envs):
        bonus = make_bonus(
            name, UNBOUNDED_BOX, **{"max_states": 4, "features": 2, "hidden": 2} if name == "re3" else {}
        )
        for step in range(1100):  # every env counts from 0 to 99, in each episode
            bonus.compute_reward(make_batch(np.full((n_envs, 1), step % 100, np.float32)))
        return bonus.method.simhash.standardizer if name == "hash" else bonus.method.standardizers[0]

    for standardizer in map(get_standardizer, (1, 1024)):
        assert (standardizer.mean, standardizer.get_std()) == pytest.approx((49.5, 28.87), abs=0.01)


@pytest.mark.parametrize("n_envs", [12, 128])
def test_image_statistics_sample_every_env(n_envs):
    bonus = make_bonus("re3", spaces.Box(0, 255, (1, 84, 84), np.uint8), image_size=84, max_states=4)
    standardizer = bonus.method.standardizers[0]
    frames = np.zeros((n_envs, 84, 84, 1), np.uint8)
    frames[np.arange(n_envs), 0, np.arange(n_envs) % 84, 0] = 255  # each env sets a different pixel
    for _ in range(20):
        for _ in range(-(-128 // n_envs)):
            standardizer.observe(frames)
        standardizer.refit(2**18)
    assert (standardizer.mean[0, : min(n_envs, 84), 0] > 0).all() and standardizer.count < 20 * 128
