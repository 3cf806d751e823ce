"""Uncontrollable observation noise, for testing whether a bonus mistakes it for novelty."""

from typing import Any

import gymnasium as gym
import numpy as np

from explore_wrappers.utils.validation import check_number


class NoisyTV(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Flattens the observation, and appends random bits that are resampled at every step.

    Args:
        env: An env whose observation space flattens to a Box.
        bits: Number of bits.
    """

    def __init__(self, env: gym.Env, bits: int = 16) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, bits=bits)
        super().__init__(env)
        check_number("bits", bits, 1, 100_000, integer=True)
        flat: Any = gym.spaces.flatten_space(env.observation_space)
        self._noise_high = np.ones(bits, flat.dtype)
        low, high = np.append(flat.low, 0 * self._noise_high), np.append(flat.high, self._noise_high)
        self.observation_space = gym.spaces.Box(low, high, dtype=flat.dtype)

    def observation(self, observation: Any) -> np.ndarray:
        flat: Any = gym.spaces.flatten(self.env.observation_space, observation)
        return np.append(flat, self._noise_high * (self.np_random.random(len(self._noise_high)) < 0.5))
