"""Small envs whose state is restorable in different ways."""

import threading
from dataclasses import dataclass

import gymnasium as gym
import numpy as np


class Chain(gym.Env):
    """Action 1 moves right, and action 0 moves left. The last state terminates the episode with a reward of 1."""

    def __init__(self, length=30, max_steps=60):
        self.length, self.max_steps, self.reset_count = length, max_steps, 0
        self.observation_space, self.action_space = gym.spaces.Discrete(length + 1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.step_count = 0
        self.reset_count += 1
        return 0, {"reset_count": self.reset_count}

    def step(self, action):
        self.position = max(self.position + 2 * int(action) - 1, 0)
        self.step_count += 1
        terminated = self.position == self.length
        info = {"is_success": terminated}
        return self.position, float(terminated), terminated, self.step_count >= self.max_steps, info


class LockedChain(Chain):
    """It holds a native object, so only a replay can restore it."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.lock = threading.Lock()


class NoisyChain(Chain):
    """Each reward is a draw from `np_random`, below 0."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, -self.np_random.random(), *rest


class LockedNoisyChain(NoisyChain, LockedChain):
    pass


class ClosureChain(Chain):
    """Its step count is hidden in a closure, which a snapshot does not see."""

    def __init__(self):
        super().__init__()
        history = []
        self.append_action = lambda action: history.append(action) or len(history)
        self.clear_history = history.clear

    def reset(self, **kwargs):
        self.clear_history()
        return super().reset(**kwargs)

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, -float(self.append_action(action)), *rest


class UnseededChain(Chain):
    """Its rewards depend on a generator that no seed or attribute determines."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.random.default_rng().random(), *rest


@dataclass
class Item:
    name: str
    owner: object = None
