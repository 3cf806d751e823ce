"""The studies' own envs. Importing this registers them under study/."""

import gymnasium as gym
import numpy as np

from explore_wrappers.envs.noisy_tv import NoisyTV


class Lock(gym.Env):
    """A code of `digits` ternary digits. A wrong digit resets the progress, and a correct one costs 0.001."""

    def __init__(self, digits=11):
        self.observation_space, self.action_space = gym.spaces.Discrete(digits + 1), gym.spaces.Discrete(3)
        self.code = np.random.default_rng(0).integers(3, size=digits).tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.correct_count = 0
        return 0, {}

    def step(self, action):
        is_correct = action == self.code[self.correct_count]
        self.correct_count = self.correct_count + 1 if is_correct else 0
        is_open = self.correct_count == len(self.code)
        return self.correct_count, is_open - 0.001 * is_correct, is_open, False, {}


def make_corridor():
    """The goal is 24 steps to the right. The agent sees its position as one number."""
    lake = gym.make("FrozenLake-v1", desc=["S" + "F" * 23 + "G"], is_slippery=False).unwrapped
    space = gym.spaces.Box(0, 1, (1,))
    return gym.wrappers.TransformObservation(lake, lambda cell: np.float32([cell / 24]), space)


def make_noisy_deep_sea(size, mapping_seed):
    return NoisyTV(gym.make("explore/DeepSea-v0", size=size, mapping_seed=mapping_seed).unwrapped)


gym.register("study/Lock-v0", Lock, max_episode_steps=22)
gym.register("study/Corridor-v0", make_corridor, max_episode_steps=40)
gym.register("study/NoisyDeepSea-v0", make_noisy_deep_sea)
