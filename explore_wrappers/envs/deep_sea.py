"""DeepSea: one rewarding action sequence among 2^N, with a small cost for each step along it."""

from typing import Any

import gymnasium as gym
import numpy as np

from explore_wrappers.utils.validation import check_number

MAX_SIZE = 1000


class DeepSea(gym.Env):
    """An N x N grid. The agent starts at the top left, and moves down one row and left or right at each step.

    Moving right costs 0.01 / N, and moving right in the last column has reward 1, so the optimal return is 0.99.
    The observation is a one-hot of the position, and all zeros after the last step. `info` has `position`
    (column, row), and on the last step `is_success`.

    Args:
        size: N, at most 1,000.
        mapping_seed: Seed of the mapping that assigns "right" to action 0 or 1 in each cell.
        render_mode: "rgb_array" or None.

    References:
        Osband et al. (2020), "Behaviour Suite for Reinforcement Learning".
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, size: int = 10, mapping_seed: int = 0, render_mode: str | None = None) -> None:
        check_number("DeepSea's size", size, 1, MAX_SIZE, integer=True)
        self.size = int(size)
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 1, (size, size), np.uint8)
        self.action_space = gym.spaces.Discrete(2)
        self.right_action = np.random.default_rng(mapping_seed).integers(2, size=(size, size))
        self._row = self._column = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = self._column = 0
        return self._get_observation(), {"position": (0, 0)}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1):
            raise ValueError(f"DeepSea's actions are 0 and 1; got {action!r}.")
        last_column = self.size - 1
        moves_right = bool(action == self.right_action[self._row, self._column])
        reached_goal = moves_right and self._column == last_column
        reward = float(reached_goal) - moves_right * 0.01 / self.size
        self._column = min(self._column + 1, last_column) if moves_right else max(self._column - 1, 0)
        self._row += 1
        terminated = self._row == self.size
        info: dict[str, Any] = {"position": (self._column, self._row)}
        if terminated:
            info["is_success"] = reached_goal
        return self._get_observation(), reward, terminated, False, info

    def render(self) -> Any:
        """Draw the reachable cells in blue, the goal in gold and the agent in white."""
        cells = np.full((self.size, self.size, 3), (15, 25, 45), np.uint8)
        cells[np.tril_indices(self.size)] = (35, 90, 150)
        cells[-1, -1] = (240, 190, 40)
        cells[min(self._row, self.size - 1), self._column] = 255
        scale = max(320 // self.size, 1)
        return cells.repeat(scale, axis=0).repeat(scale, axis=1)

    def _get_observation(self) -> np.ndarray:
        obs = np.zeros((self.size, self.size), np.uint8)
        if self._row < self.size:
            obs[self._row, self._column] = 1
        return obs
