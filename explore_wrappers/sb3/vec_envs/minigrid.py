"""EnvPool's MiniGrid, with the observations and infos of `OneHotView(MiniGridInfo(env))`."""

from typing import Any

import gymnasium as gym
import numpy as np

from explore_wrappers.envs.minigrid import encode_one_hot_views, make_view_space
from explore_wrappers.sb3.vec_envs.envpool import EnvPoolVecEnv

# Each has a parity test against the reference simulator, on which all other ids train.
# MultiRoom is excluded: EnvPool generates doors that lead into walls, so many of its layouts are unsolvable.
# ObstructedMaze-Full-v1 is excluded too: EnvPool starts the agent in the east room, not the central one.
PORTED_IDS = (
    "MiniGrid-Empty-5x5-v0",
    "MiniGrid-Empty-8x8-v0",
    "MiniGrid-FourRooms-v0",
    "MiniGrid-DoorKey-5x5-v0",
    "MiniGrid-DoorKey-8x8-v0",
    "MiniGrid-DoorKey-16x16-v0",
    "MiniGrid-KeyCorridorS3R1-v0",
    "MiniGrid-KeyCorridorS3R2-v0",
    "MiniGrid-KeyCorridorS3R3-v0",
    "MiniGrid-KeyCorridorS4R3-v0",
    "MiniGrid-KeyCorridorS5R3-v0",
    "MiniGrid-KeyCorridorS6R3-v0",
    "MiniGrid-LavaCrossingS9N1-v0",
    "MiniGrid-LockedRoom-v0",
    "MiniGrid-ObstructedMaze-2Dlh-v0",
)


class MiniGridPool(EnvPoolVecEnv):
    """MiniGrid on EnvPool.

    Args:
        env_id: One of `PORTED_IDS`.
        n_envs: Number of envs.
        seed: Seed from which the envs' seeds are derived.
    """

    def __init__(self, env_id: str, n_envs: int, seed: int = 0) -> None:
        super().__init__(env_id, n_envs, make_view_space(7, 7), gym.spaces.Discrete(7), seed)

    def convert_observations(self, raw_obs: Any) -> np.ndarray:
        return encode_one_hot_views(raw_obs["image"], raw_obs["direction"])

    def convert_step_result(
        self, raw_obs: Any, rewards: np.ndarray, terminated: np.ndarray, raw_info: dict[str, Any]
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        infos: list[dict[str, Any]] = [{"position": (x, y)} for x, y in raw_info["agent_pos"].tolist()]
        terminated |= rewards > 0  # EnvPool reports a goal on the last step as a truncation
        truncated = raw_info["elapsed_step"] >= self.pool.spec.config.max_episode_steps
        for index in (terminated | truncated).nonzero()[0]:
            infos[index]["is_success"] = bool(rewards[index] > 0)
        return rewards, infos
