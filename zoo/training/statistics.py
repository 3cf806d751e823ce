"""Training statistics of the env without its bonus: returns, the first reward and state coverage."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from explore_wrappers.features.state_counter import DistinctStateCounter
from explore_wrappers.transitions import map_arrays
from explore_wrappers.utils.serialization import Stateful
from explore_wrappers.wrappers.stack import find_archive
from explore_wrappers.wrappers.task_statistics import (
    FROM_ARCHIVE_KEY,
    TaskStatistics,
    get_episode_window_size,
    get_success,
    read_extrinsic_rewards,
)
from zoo.training.visit_counts import VisitCounts
from zoo.utils.step_info import get_room_id

MAX_MAGNITUDE = 1e15  # of an observation or reward; squares of much larger ones overflow float32


class EnvError(ValueError):
    """The env raised an exception or returned an invalid value. The algorithm has not received that step."""


def _validate_magnitude(description: str, values: Any) -> None:
    values = np.asarray(values)
    # The norm bounds the maximum, and is several times faster to compute. The factor allows for its rounding error.
    if values.dtype.kind != "f" or float(np.vdot(values, values)) < 0.25 * MAX_MAGNITUDE**2:
        return
    if not float(magnitude := np.abs(values).max(initial=0)) < MAX_MAGNITUDE:
        raise EnvError(
            f"returned {description} of magnitude {magnitude:.3g}; it must be finite and below {MAX_MAGNITUDE:g}. "
            "Fix the env, or clip or scale it with an env_wrapper"
        )


_validate_observation = partial(_validate_magnitude, "an observation")


class VecTrainingStatistics(VecEnvWrapper, Stateful):
    """Validates observations and rewards, and accumulates episode and exploration statistics.

    Besides observations, it counts the optional `info["position"]` (x, y) and the distinct values of `info["room"]`.

    Args:
        venv: The training envs, before the run's bonus is added.
        env_call_context: Entered for each `reset` and `step` of `venv`.
    """

    learned = (
        "step_count",
        "episode_count",
        "total_return",
        "recent_episodes",
        "first_reward_step",
        "state_counter",
        "visits",
        "rooms",
        "task_statistics",
    )

    def __init__(self, venv: VecEnv, env_call_context: AbstractContextManager[None] | None = None) -> None:
        super().__init__(venv)
        self._env_call_context = env_call_context or nullcontext()
        self._archive = find_archive(venv)
        self.step_count = 0
        self.episode_count = 0
        self.total_return = 0.0
        self.recent_episodes: list[tuple[float, int, bool | None]] = []
        self.first_reward_step: int | None = None
        self.state_counter = DistinctStateCounter(venv.observation_space)
        self.visits = VisitCounts()
        self.rooms: set[str] = set()
        self.task_statistics = TaskStatistics(self.num_envs)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        # A checkpoint of format version 1 has no task statistics.
        super().load_state_dict({"task_statistics": self.task_statistics.state_dict(), **state})

    def reset(self) -> VecEnvObs:
        self.task_statistics.discard_running_episodes()
        with self._env_call_context:
            obs = self.venv.reset()
        map_arrays(_validate_observation, obs)
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        with self._env_call_context:
            self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        try:
            with self._env_call_context:
                obs, rewards, dones, infos = self.venv.step_wait()
        except Exception as error:
            raise EnvError(
                f"raised {type(error).__name__}: {error} (explore --traceback shows the traceback)"
            ) from error
        _validate_magnitude("a reward", rewards)
        map_arrays(_validate_observation, obs)
        done_indices = dones.nonzero()[0].tolist()
        for index in done_indices:
            map_arrays(_validate_observation, infos[index]["terminal_observation"])
        self.step_count += self.num_envs
        self.state_counter.add(obs, self.num_envs)
        extrinsic_rewards = read_extrinsic_rewards(rewards, infos)  # env_wrapper can hold a bonus
        self.task_statistics.record_step(extrinsic_rewards, done_indices, infos)
        if self._archive is None:
            self._record_discoveries(extrinsic_rewards, infos)
        elif indices := [index for index, info in enumerate(infos) if not info[FROM_ARCHIVE_KEY]]:
            self._record_discoveries([extrinsic_rewards[i] for i in indices], [infos[i] for i in indices])
        for index in done_indices:
            if episode := infos[index].get("episode"):  # absent if the simulator was not reset
                self.recent_episodes.append((float(episode["r"]), int(episode["l"]), get_success(infos[index])))
                self.episode_count += 1
                self.total_return += float(episode["r"])
                del self.recent_episodes[: -get_episode_window_size(self.num_envs)]
        return obs, rewards, dones, infos

    def get_log_values(self) -> dict[str, Any]:
        """Return the statistics by log column. Reward statistics cover the steps since the last call."""
        values: dict[str, Any] = self.task_statistics.pop_log_values() | {
            "time/episodes": self.episode_count,
            "explore/distinct_states": len(self.state_counter),
        }
        if self._archive is not None:
            values |= self._archive.get_log_values()
        if self.rooms:
            values["explore/rooms"] = len(self.rooms)
        if self.episode_count >= self.num_envs:  # the first episodes to end are biased toward short ones
            returns, lengths, successes = zip(*self.recent_episodes, strict=True)
            values |= {"rollout/ep_rew_mean": np.mean(returns), "rollout/ep_len_mean": np.mean(lengths)}
            if any(success is not None for success in successes):
                values["rollout/success_rate"] = np.mean(list(map(bool, successes)))
        return values

    def _record_discoveries(self, rewards: list[float], infos: list[dict[str, Any]]) -> None:
        """Add the steps of the episodes that started from the env's own reset."""
        if self.first_reward_step is None and max(rewards) > 0:
            self.first_reward_step = self.step_count
        if "position" in infos[0] and np.shape(infos[0]["position"]) == (2,):
            self.visits.add_positions([info["position"] for info in infos if "position" in info])
        if get_room_id(infos[0]) is not None:
            self.rooms.update(room_id for info in infos if (room_id := get_room_id(info)) is not None)
