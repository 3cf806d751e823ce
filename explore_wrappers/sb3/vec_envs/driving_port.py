"""VecEnvs over this package's numba port of highway-env, for training. Evaluation uses highway-env itself."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from explore_wrappers.envs.driving.port.scenario import Road, Scenario
from explore_wrappers.envs.driving.port.tasks import SCENARIOS, Highway
from explore_wrappers.envs.driving.task import KINEMATICS_ROWS, DrivingTask
from explore_wrappers.envs.driving_stock import make_highway
from explore_wrappers.sb3.vec_envs.native import NativeVecEnv
from explore_wrappers.utils.validation import check_choice


class ScenarioVecEnv(NativeVecEnv):
    """Steps one `Scenario` per env. After `seed(s)`, env i has the episodes of highway-env's `reset(seed=s + i)`.

    Args:
        scenarios: The envs.
        table_shape: The shape of one kinematics table.
        spaces: The observation space and the action space.
        seed: The first env's seed.
    """

    simulator = "numba"

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        table_shape: tuple[int, ...],
        spaces: tuple[gym.Space, gym.Space],
        seed: int,
    ) -> None:
        super().__init__(len(scenarios), *spaces)
        self.scenarios = scenarios
        self._tables = np.zeros((len(scenarios), *table_shape), np.float32)
        self.seed(seed)

    def convert_observations(self, indices: np.ndarray) -> np.ndarray:
        """Return the observations of the envs at `indices`, in a new array."""
        return self._tables[indices]

    def convert_rewards(self, rewards: np.ndarray, speeds: np.ndarray, crashes: np.ndarray) -> np.ndarray:
        return rewards

    def reset(self) -> np.ndarray:
        for scenario, seed in zip(self.scenarios, self._seeds, strict=True):
            if seed is not None:
                scenario.rng = np.random.default_rng(seed)
        self._reset_seeds()
        return self._reset_envs(np.arange(self.num_envs))

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions.tolist()
        if not set(self._actions) <= set(range(len(self.scenarios[0].action_offsets))):
            raise ValueError(f"actions must be in {self.action_space}; got {actions}.")
        if not len(self.scenarios[0].vehicles):  # compiled code does not check bounds
            raise gym.error.ResetNeeded("Call reset() before step().")

    def step_wait(self) -> VecEnvStepReturn:
        results = np.empty((self.num_envs, 5))
        for index, (scenario, action) in enumerate(zip(self.scenarios, self._actions, strict=True)):
            reward, is_terminal = scenario.step(action, self._tables[index])
            ego = scenario.ego
            results[index] = reward, ego["speed"], ego["crashed"], is_terminal, scenario.step_count >= scenario.duration
        rewards, speeds = results.T[:2]
        crashes, terminated, truncated = results.T[2:] > 0
        infos = [{"speed": s, "crashed": c} for s, c in zip(speeds.tolist(), crashes.tolist(), strict=True)]
        obs, dones = self.convert_observations(np.arange(self.num_envs)), terminated | truncated
        done_indices = dones.nonzero()[0]
        for index in done_indices:
            infos[index] |= {"terminal_observation": obs[index].copy(), "TimeLimit.truncated": not terminated[index]}
        if len(done_indices):
            obs[done_indices] = self._reset_envs(done_indices)
        return obs, self.convert_rewards(rewards, speeds, crashes).astype(np.float32), dones, infos

    def close(self) -> None:
        """The envs hold no resources."""

    def _reset_envs(self, indices: np.ndarray) -> np.ndarray:
        for index in indices:
            self.scenarios[index].reset(self._tables[index])
        return self.convert_observations(indices)


class HighwayTaskVecEnv(ScenarioVecEnv):
    """One of highway-env's tasks, at its default config.

    Args:
        env_id: "merge-v0", "roundabout-v0" or "intersection-v0".
        n_envs: Number of envs.
        seed: The first env's seed.
    """

    def __init__(self, env_id: str, n_envs: int, seed: int = 0) -> None:
        check_choice("ported highway-env task", env_id, SCENARIOS)
        with make_highway(env_id) as env:
            road = Road(env.get_wrapper_attr("road").network)
            spaces = env.observation_space, env.action_space
        super().__init__([SCENARIOS[env_id](road) for _ in range(n_envs)], spaces[0].shape or (), spaces, seed)


class DrivingVecEnv(ScenarioVecEnv):
    """`explore/DrivingSafety-v0`, also with ranges of `lanes_count` and `vehicles_density`.

    Args:
        n_envs: Number of envs.
        seed: The first env's seed.
        **env_kwargs: The fields of `DrivingTask`.
    """

    def __init__(self, n_envs: int, seed: int = 0, **env_kwargs: Any) -> None:
        self.task = DrivingTask.from_options(env_kwargs)
        scenarios = [Highway(self.task) for _ in range(n_envs)]
        super().__init__(scenarios, (KINEMATICS_ROWS, 5), self.task.make_spaces(), seed)

    def convert_observations(self, indices: np.ndarray) -> np.ndarray:
        lane_counts = [len(self.scenarios[index].road.lanes) for index in indices.tolist()]
        return self.task.compute_features(self._tables[indices], lane_counts)

    def convert_rewards(self, rewards: np.ndarray, speeds: np.ndarray, crashes: np.ndarray) -> np.ndarray:
        return self.task.compute_reward(speeds, crashes)
