"""PPO explores more with each bonus than the baseline without one."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from explore_wrappers import add_bonus
from tests.helpers import BONUS_NAMES

pytestmark = pytest.mark.long

# On DeepSea no state repeats within an episode, and neither the exemplars nor VIME rank its one-hots well.
COVERAGE_BONUSES = ["e3b", "ride", "ngu", "exemplar", "exemplar_k", "vime", "product", "etd", "deir", "feature_counts"]
PARTS = {"sum": {"parts": ["counts", "rnd"]}, "product": {"parts": {"hash": {"episodic": True}, "rnd": {}}}}


class Room(gym.Env):
    """15 x 15 cells and no reward. The agent starts in a corner, and has 40 steps."""

    observation_space = gym.spaces.Box(0, 14, (2,))
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.path = [(0, 0)]
        return np.zeros(2, np.float32), {}

    def step(self, action):
        (x, y), (right, down) = self.path[-1], [(1, 0), (0, 1), (-1, 0), (0, -1)][action]
        self.path.append((min(max(x + right, 0), 14), min(max(y + down, 0), 14)))
        return np.float32(self.path[-1]), 0.0, len(self.path) > 40, False, {"cells": len(set(self.path))}


def make_model(envs, name, seed):
    envs = envs if name is None else add_bonus(envs, name, seed=seed, **PARTS.get(name, {}))
    return PPO("MlpPolicy", envs, n_steps=64, batch_size=256, learning_rate=1e-3, seed=seed)


def measure_coverage(name, seed):
    model = make_model(make_vec_env(Room, 16, monitor_kwargs={"info_keywords": ["cells"]}), name, seed).learn(12_000)
    return np.mean([episode["cells"] for episode in model.ep_info_buffer])


def solves_deep_sea(name, seed):
    model = make_model(
        make_vec_env("explore/DeepSea-v0", 16, env_kwargs={"size": 14, "mapping_seed": seed}), name, seed
    )
    for _ in range(60):
        model.learn(1024, reset_num_timesteps=False)
        if np.mean([episode["r"] for episode in model.ep_info_buffer]) >= 0.9:
            return True
    return False


@pytest.fixture(scope="module")
def baseline_coverage():
    return np.mean([measure_coverage(None, seed) for seed in range(2)])


@pytest.mark.parametrize("name", COVERAGE_BONUSES)
def test_state_coverage_exceeds_the_baseline(name, baseline_coverage):
    assert np.mean([measure_coverage(name, seed) for seed in range(2)]) > 1.2 * baseline_coverage


@pytest.mark.parametrize("name", [name for name in BONUS_NAMES if name not in COVERAGE_BONUSES])
def test_solves_deep_sea(name):
    assert any(solves_deep_sea(name, seed) for seed in range(2))


def test_baseline_does_not_solve_deep_sea():
    assert not any(solves_deep_sea(None, seed) for seed in range(2))
