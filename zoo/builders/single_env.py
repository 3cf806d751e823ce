"""Runs SB3's vector wrappers on one Gymnasium env, so that evaluation shares training's code."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from explore_wrappers.transitions import map_arrays
from zoo.builders.episode_statistics import find_monitor


class SingleEnvAdapter(gym.Wrapper):
    """A Gymnasium env whose observations, actions and rewards pass through vector wrappers.

    Args:
        env: An env with a Monitor among its wrappers.
        wrap: Applies the vector wrappers to a `VecEnv` that contains only `env`.
    """

    def __init__(self, env: gym.Env, wrap: Callable[[VecEnv], VecEnv]) -> None:
        super().__init__(env)
        self._base_envs = _NoAutoresetVecEnv([lambda: env])
        self._monitor = find_monitor(env)
        self._wrapped_envs = wrap(self._base_envs)
        self.observation_space = self._wrapped_envs.observation_space
        self.action_space = self._wrapped_envs.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._base_envs.seed(seed)
        self._base_envs.set_options(options)
        return _unbatch(self._wrapped_envs.reset()), self._base_envs.reset_infos[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode_rewards = self._monitor.rewards
        obs, rewards, dones, infos = self._wrapped_envs.step(np.array([action]))
        if dones[0]:  # a vector wrapper ended the episode, and its reset cleared the Monitor that evaluation reads
            self._monitor.rewards = episode_rewards
            terminated = self._base_envs.terminated or not infos[0].get("TimeLimit.truncated", False)
            return infos[0]["terminal_observation"], float(rewards[0]), terminated, not terminated, infos[0]
        return _unbatch(obs), float(rewards[0]), self._base_envs.terminated, self._base_envs.truncated, infos[0]


class _NoAutoresetVecEnv(DummyVecEnv):
    """Never reports done, so that the vector wrappers process the final observation like any other."""

    def step_wait(self) -> VecEnvStepReturn:
        obs, reward, self.terminated, self.truncated, info = self.envs[0].step(self.actions[0])
        self._save_obs(0, obs)
        return self._obs_from_buf(), np.array([reward], float), np.array([False]), [info]


def _unbatch(batch: Any) -> Any:
    return map_arrays(lambda array: array[0].copy(), batch)  # VecFrameStack reuses its array
