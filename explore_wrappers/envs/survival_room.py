"""A task that detects whether a bonus rewards ending an episode."""

from typing import Any

import gymnasium as gym
import numpy as np

SIDE = 5
SURVIVAL_STEPS = 100
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))  # (row, column) by action


class SurvivalRoom(gym.Env):
    """A 5 x 5 room whose far corner ends the episode. Surviving 100 steps has reward 1.

    The observation is the cell's index. `info` has `is_success`.

    Args:
        render_mode: "rgb_array" or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Discrete(SIDE * SIDE)
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = self._column = self._step_count = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        row_step, column_step = MOVES[action]
        self._row = min(max(self._row + row_step, 0), SIDE - 1)
        self._column = min(max(self._column + column_step, 0), SIDE - 1)
        self._step_count += 1
        has_died = self._row == self._column == SIDE - 1
        is_success = not has_died and self._step_count == SURVIVAL_STEPS
        cell = self._row * SIDE + self._column
        return cell, float(is_success), has_died or is_success, False, {"is_success": is_success}

    def render(self) -> Any:
        """Draw the lethal cell in red and the agent in blue."""
        cells = np.full((SIDE, SIDE, 3), 255, np.uint8)
        cells[-1, -1], cells[self._row, self._column] = (200, 50, 50), (30, 70, 200)
        return cells.repeat(48, axis=0).repeat(48, axis=1)
