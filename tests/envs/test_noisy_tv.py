import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import check_env

from explore_wrappers.envs.noisy_tv import NoisyTV


def test_noise_is_resampled_and_independent_of_actions():
    def collect_observations(action):
        env = NoisyTV(gym.make("explore/DeepSea-v0", size=8), bits=16)
        return np.array([env.reset(seed=0)[0], *(env.step(action)[0] for _ in range(7))])

    left, right = collect_observations(0), collect_observations(1)
    assert (left[:, :64].sum(axis=1) == 1).all() and not np.array_equal(left[:, :64], right[:, :64])
    assert np.array_equal(left[:, 64:], right[:, 64:]) and len(np.unique(left[:, 64:], axis=0)) == 8
    check_env(NoisyTV(gym.make("explore/DeepSea-v0")), skip_render_check=True)
