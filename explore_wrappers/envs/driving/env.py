"""DrivingSafety: make progress through highway-env's traffic without a collision."""

from typing import Any

import gymnasium as gym
import numpy as np

from explore_wrappers.envs.driving.task import KINEMATICS_ROWS, N_ACTIONS, DrivingTask
from explore_wrappers.envs.driving_stock import make_highway


class DrivingSafety(gym.Env[np.ndarray, int]):
    """highway-fast-v0 with a different observation and reward, modelled on the DLTV paper's task in CARLA.

    A collision costs `crash_penalty` and terminates the episode. Any other step has a reward from 0 at the lowest
    target speed to 0.1 at the highest. `info` has `crashed` and `speed` (m/s).
    `explore_wrappers.sb3.vec_envs.driving_port.DrivingVecEnv` is a much faster port.

    Args:
        render_mode: "human", "rgb_array" or None.
        **settings: The fields of `DrivingTask`.

    References:
        Mavrin et al. (2019), "Distributional Reinforcement Learning for Efficient Exploration".
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.task = DrivingTask.from_options(settings)
        self.render_mode = render_mode
        self.observation_space, self.action_space = self.task.make_spaces()  # type: ignore[assignment]
        config = self.task.simulator_config | {"observation": {"vehicles_count": KINEMATICS_ROWS}}
        self.simulator = make_highway("highway-fast-v0", config, render_mode=render_mode, disable_env_checker=True)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if options and "config" in options:
            raise ValueError("options['config'] cannot change DrivingSafety's settings. Pass them to gym.make.")
        super().reset(seed=seed)
        self.simulator.np_random = self.np_random
        self._lanes_count, density = self.task.sample_traffic(self.np_random)
        traffic = {"lanes_count": self._lanes_count, "vehicles_density": density}
        return self._convert_observation_and_info(*self.simulator.reset(options={"config": traffic}))

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in range(N_ACTIONS):
            raise ValueError(f"DrivingSafety's actions are 0 to {N_ACTIONS - 1}; got {action!r}.")
        table, _, crashed, truncated, raw_info = self.simulator.step(int(action))
        obs, info = self._convert_observation_and_info(table, raw_info)
        reward = float(self.task.compute_reward(info["speed"], info["crashed"]))
        return obs, reward, bool(crashed), bool(truncated and not crashed), info

    def render(self) -> Any:
        return self.simulator.render()

    def close(self) -> None:
        self.simulator.close()

    def _convert_observation_and_info(
        self, table: np.ndarray, info: dict[str, Any]
    ) -> tuple[np.ndarray, dict[str, Any]]:
        obs = self.task.compute_features(table[None], self._lanes_count)[0]
        return obs, {"speed": float(info["speed"]), "crashed": bool(info["crashed"])}
