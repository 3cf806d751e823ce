"""Statistics of the extrinsic reward and of how episodes end. The zoo and SB3's logger both report them."""

import math
from typing import Any

import numpy as np

from explore_wrappers.utils.moments import MomentAccumulator
from explore_wrappers.utils.serialization import Stateful

FROM_ARCHIVE_KEY = "from_archive"  # in `info`: whether the episode started from a restored state
EPISODE_WINDOW_SIZE = 100  # as in SB3's logs
ENDING_KEYS = {  # by (terminated, has a positive reward)
    (True, True): "explore/terminated_with_reward",
    (True, False): "explore/terminated_without_reward",
    (False, True): "explore/truncated_with_reward",
    (False, False): "explore/truncated_without_reward",
}


def get_episode_window_size(n_envs: int) -> int:
    """Envs that start together time out together, so a shorter window would hold only the episodes that end early."""
    return max(EPISODE_WINDOW_SIZE, 2 * n_envs)


def get_success(info: dict[str, Any]) -> bool | None:
    """Return the success flag of an episode's last `info`, or None if the env reports none."""
    success = info.get("is_success", info.get("success"))
    return None if success is None else bool(np.all(success))


def read_extrinsic_rewards(rewards: np.ndarray, infos: list[dict[str, Any]]) -> list[float]:
    """Return a VecEnv step's rewards without any bonus, and before `extrinsic_coef`."""
    values = rewards.tolist()
    if "extrinsic_reward" not in infos[0]:
        return values
    key = "unweighted_extrinsic_reward" if "unweighted_extrinsic_reward" in infos[0] else "extrinsic_reward"
    return [info.get(key, value) for info, value in zip(infos, values, strict=True)]


class TaskStatistics(Stateful):
    """Follows the steps of a VecEnv with `n_envs` sub-envs."""

    learned = ("endings", "max_episode_length")

    def __init__(self, n_envs: int) -> None:
        self.endings: list[tuple[bool, bool, int, float]] = []  # terminated, has a reward, length, last reward
        self.max_episode_length = 0
        self._n_envs = n_envs
        self._rewards = MomentAccumulator()
        self.discard_running_episodes()

    def discard_running_episodes(self) -> None:
        """Start a new episode in each env."""
        self._step_index = 0
        self._start_indices = [0] * self._n_envs
        self._unrewarded_envs = set(range(self._n_envs))

    def record_step(self, rewards: list[float], done_indices: list[int], infos: list[dict[str, Any]]) -> None:
        """Add one step, given its extrinsic `rewards` and the indices of the envs whose episodes it ends."""
        self._step_index += 1
        if FROM_ARCHIVE_KEY not in infos[0]:
            self._rewards.add_values(rewards)
        elif real_rewards := [
            reward for reward, info in zip(rewards, infos, strict=True) if not info[FROM_ARCHIVE_KEY]
        ]:
            self._rewards.add_values(real_rewards)
        if self._unrewarded_envs and max(rewards) > 0:
            self._unrewarded_envs = {index for index in self._unrewarded_envs if rewards[index] <= 0}
        for index in done_indices:
            length = self._step_index - self._start_indices[index]
            terminated = not infos[index].get("TimeLimit.truncated")
            if not infos[index].get(FROM_ARCHIVE_KEY):
                self.endings.append((terminated, index not in self._unrewarded_envs, length, float(rewards[index])))
                self.max_episode_length = max(self.max_episode_length, length)
            self._start_indices[index] = self._step_index
            self._unrewarded_envs.add(index)
        if done_indices:
            del self.endings[: -get_episode_window_size(self._n_envs)]

    def pop_log_values(self) -> dict[str, float]:
        """Return the statistics of the rewards since the last call and of the recent episodes, by log key."""
        values: dict[str, float] = {}
        if (rewards := self._rewards.pop_moments()).size:
            values |= {"explore/extrinsic_mean": rewards.mean, "explore/extrinsic_std": math.sqrt(rewards.variance)}
        if len(self.endings) < self._n_envs:  # the first episodes to end are biased toward short ones
            return values
        kinds = [ending[:2] for ending in self.endings]
        values |= {key: kinds.count(kind) / len(kinds) for kind, key in ENDING_KEYS.items()}
        values["explore/episode_length"] = sum(length for _, _, length, _ in self.endings) / len(kinds)
        values["explore/max_episode_length"] = self.max_episode_length
        if terminal_rewards := [reward for terminated, _, _, reward in self.endings if terminated]:
            values["explore/terminal_reward"] = sum(terminal_rewards) / len(terminal_rewards)
        return values
