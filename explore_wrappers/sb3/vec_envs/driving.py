"""EnvPool's C++ port of highway-env, for training. Evaluation uses highway-env itself."""

from typing import Any

import gymnasium as gym
import numpy as np

from explore_wrappers.envs.driving.task import KINEMATICS_ROWS, N_ACTIONS, DrivingTask
from explore_wrappers.sb3.vec_envs.envpool import EnvPoolVecEnv


class HighwayPool(EnvPoolVecEnv):
    """`highway-fast-v0` on EnvPool.

    Args:
        n_envs: Number of envs.
        seed: Seed from which the envs' seeds are derived.
        observation_space: The default is the 5 x 5 kinematics table.
        **options: Passed to `envpool.make`.
    """

    def __init__(self, n_envs: int, seed: int = 0, observation_space: gym.Space | None = None, **options: Any) -> None:
        space = observation_space or gym.spaces.Box(-np.inf, np.inf, (5, 5), np.float32)
        super().__init__("HighwayFast-v0", n_envs, space, gym.spaces.Discrete(N_ACTIONS), seed, **options)

    def convert_observations(self, raw_obs: np.ndarray) -> np.ndarray:
        return raw_obs.copy()

    def convert_step_result(
        self, raw_obs: Any, rewards: np.ndarray, terminated: np.ndarray, raw_info: dict[str, Any]
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        speeds, crashes = raw_info["speed"], raw_info["crashed"]
        terminated |= crashes  # EnvPool reports a crash on the last step as a truncation
        return rewards, [{"speed": s, "crashed": c} for s, c in zip(speeds.tolist(), crashes.tolist(), strict=True)]


class DrivingPool(HighwayPool):
    """`explore/DrivingSafety-v0` on EnvPool.

    Args:
        n_envs: Number of envs.
        seed: Seed from which the envs' seeds are derived.
        **env_kwargs: The fields of `DrivingTask`.
    """

    def __init__(self, n_envs: int, seed: int = 0, **env_kwargs: Any) -> None:
        self.task = DrivingTask.from_options(env_kwargs)
        if self.task.has_ranges:
            raise ValueError(
                "DrivingPool needs a fixed lanes_count and vehicles_density. Use DrivingVecEnv for ranges."
            )
        options = {"observation_vehicles_count": KINEMATICS_ROWS, "max_episode_steps": self.task.duration}
        super().__init__(n_envs, seed, self.task.make_spaces()[0], **options | self.task.simulator_config)

    def convert_observations(self, raw_obs: np.ndarray) -> np.ndarray:
        return self.task.compute_features(raw_obs)

    def convert_step_result(
        self, raw_obs: Any, rewards: np.ndarray, terminated: np.ndarray, raw_info: dict[str, Any]
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        _, infos = super().convert_step_result(raw_obs, rewards, terminated, raw_info)
        return self.task.compute_reward(raw_info["speed"], raw_info["crashed"]), infos
