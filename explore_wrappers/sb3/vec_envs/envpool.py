"""EnvPool's C++ port of a task, as an SB3 VecEnv that matches the reference (Python) simulator."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from explore_wrappers.sb3.vec_envs.native import NativeVecEnv
from explore_wrappers.utils.introspection import import_extra


class EnvPoolVecEnv(NativeVecEnv):
    """Base class whose subclasses convert EnvPool's observations, rewards and infos to the reference simulator's.

    Args:
        task_id: EnvPool's id of the task.
        n_envs: Number of envs.
        observation_space: Space of the converted observations.
        action_space: The task's action space.
        seed: Seed from which the envs' seeds are derived.
        **pool_options: Passed to `envpool.make`.
    """

    simulator = "envpool"

    def __init__(
        self,
        task_id: str,
        n_envs: int,
        observation_space: gym.Space,
        action_space: gym.Space,
        seed: int = 0,
        **pool_options: Any,
    ) -> None:
        self._envpool = import_extra("envpool", "fast")
        self._pool_options = {"task_id": task_id, "num_envs": n_envs, "num_threads": 1, **pool_options}
        super().__init__(n_envs, observation_space, action_space)
        self.seed(seed)

    @abstractmethod
    def convert_observations(self, raw_obs: Any) -> np.ndarray:
        """Return the reference simulator's observations, in a new array."""

    def convert_step_result(
        self, raw_obs: Any, rewards: np.ndarray, terminated: np.ndarray, raw_info: dict[str, Any]
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """Return the reference simulator's rewards, and a new info per env. May correct `terminated` in place."""
        return rewards, [{} for _ in range(self.num_envs)]

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        seeds = super().seed(seed)
        # EnvPool is seeded only at construction. With consecutive env seeds, runs 0 and 1 would share all but one.
        env_seeds = np.random.default_rng(seeds[0]).integers(2**31 - 1, size=self.num_envs).tolist()
        self.pool = self._envpool.make(env_type="gymnasium", env_seed=env_seeds, **self._pool_options)
        return seeds

    def reset(self) -> np.ndarray:
        return self.convert_observations(self.pool.reset()[0])

    def step_async(self, actions: np.ndarray) -> None:
        self.pool.send(actions)

    def step_wait(self) -> VecEnvStepReturn:
        raw_obs, rewards, terminated, truncated, raw_info = self.pool.recv()
        obs = self.convert_observations(raw_obs)
        rewards, infos = self.convert_step_result(raw_obs, rewards, terminated, raw_info)
        dones = terminated | truncated
        done_indices = dones.nonzero()[0]
        for index in done_indices:
            infos[index]["terminal_observation"] = obs[index].copy()
            infos[index]["TimeLimit.truncated"] = not terminated[index]
        if len(done_indices):  # otherwise EnvPool uses the next step for the reset
            obs[done_indices] = self.convert_observations(self.pool.reset(done_indices)[0])
        return obs, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.pool.close()
