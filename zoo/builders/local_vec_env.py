"""SB3's DummyVecEnv, without its deep copy of every info, which costs more than a small env's step."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cached_property
from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from zoo.builders.episode_statistics import find_monitor


class LocalVecEnv(DummyVecEnv):
    """Steps Gymnasium envs in this process.

    Args:
        env_fns: One factory for each env.
        threads: The thread count. More than 1 is faster only if `step` waits on another process.
    """

    simulator = "stock"

    def __init__(self, env_fns: list[Callable[[], gym.Env]], threads: int = 1) -> None:
        super().__init__(env_fns)
        self._executor = ThreadPoolExecutor(threads) if threads > 1 else None

    def step_wait(self) -> VecEnvStepReturn:
        infos = list((map if self._executor is None else self._executor.map)(self._step_env, range(self.num_envs)))
        obs: Any = self.buf_obs[None].copy() if None in self.buf_obs else self._obs_from_buf()  # type: ignore[index]
        return obs, self.buf_rews.copy(), self.buf_dones.copy(), infos

    def mark_episodes(self) -> None:
        """Keep each Monitor's reward list. A reset replaces it, so the reference then holds the finished episode."""
        self._marked_rewards = [monitor.rewards for monitor in self._monitors]

    def get_marked_episode(self, index: int) -> dict[str, Any] | None:
        """Return the return "r" and length "l" of env `index`'s marked episode, or None if it has not been reset."""
        rewards = self._marked_rewards[index]
        return None if rewards is self._monitors[index].rewards else {"r": round(sum(rewards), 6), "l": len(rewards)}

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown()
        super().close()

    @cached_property
    def _monitors(self) -> list[Monitor]:
        return [find_monitor(env) for env in self.envs]

    def _step_env(self, index: int) -> dict[str, Any]:
        env = self.envs[index]
        obs, self.buf_rews[index], terminated, truncated, info = env.step(self.actions[index])
        info = {**info, "TimeLimit.truncated": truncated and not terminated}
        self.buf_dones[index] = done = terminated or truncated
        if done:
            info["terminal_observation"] = deepcopy(obs)  # an env may reuse its array on reset
            obs, self.reset_infos[index] = env.reset()
        self._save_obs(index, obs)
        return info
