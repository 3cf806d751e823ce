"""A delivery task with a step cost, a lethal zone and one distant reward."""

from typing import Any

import gymnasium as gym
import numpy as np

START, GOAL, HAZARD = np.array([0.1, 0.1]), np.array([0.85, 0.2]), np.array([0.15, 0.55])
START_JITTER = 0.03
RADIUS = 0.12  # of the goal and of the hazard
WALL_X, WALL_TOP = 0.5, 0.6
MAX_SPEED = 0.08
BATTERY_DRAIN = 0.01
STEP_COST, SUCCESS_REWARD = 0.01, 100.0

Observation = dict[str, np.ndarray]


class Drone(gym.Env):
    """A point in the unit square flies around a wall to a goal. The route passes a hazard, which ends the episode.

    Each step costs 0.01 and the goal has reward 100, so until the goal is found, a crash is the best outcome.
    `info` has `position`, `is_success` and `crashed`.

    Args:
        render_mode: "rgb_array" or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Dict(
            position=gym.spaces.Box(0, 1, (2,)), velocity=gym.spaces.Box(-1, 1, (2,)), battery=gym.spaces.Box(0, 1)
        )
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = START + self.np_random.uniform(-START_JITTER, START_JITTER, 2)
        self._velocity, self._battery = np.zeros(2), 1.0
        return self._get_observation(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._velocity = (self._velocity + np.clip(action, -1, 1)) / 2
        position = (self._position + MAX_SPEED * self._velocity).clip(0, 1)
        crosses_wall = (position[0] < WALL_X) != (self._position[0] < WALL_X) and position[1] < WALL_TOP
        if crosses_wall:
            position[0], self._velocity[0] = self._position[0], 0
        self._position, self._battery = position, max(self._battery - BATTERY_DRAIN, 0)
        is_success, crashed = (bool(np.hypot(*position - center) < RADIUS) for center in (GOAL, HAZARD))
        info = {"position": tuple(position.tolist()), "is_success": is_success, "crashed": crashed}
        return self._get_observation(), SUCCESS_REWARD * is_success - STEP_COST, is_success or crashed, False, info

    def render(self) -> Any:
        """Draw the wall in black, the goal in green, the hazard in red and the drone in blue."""
        x, y = np.meshgrid(np.linspace(0, 1, 256), np.linspace(1, 0, 256))
        pixels = np.full((*x.shape, 3), 255, np.uint8)
        pixels[(np.abs(x - WALL_X) < 0.01) & (y < WALL_TOP)] = 0
        discs = (GOAL, RADIUS, (40, 160, 70)), (HAZARD, RADIUS, (200, 50, 50)), (self._position, 0.025, (30, 70, 200))
        for (center_x, center_y), radius, color in discs:
            pixels[np.hypot(x - center_x, y - center_y) < radius] = color
        return pixels

    def _get_observation(self) -> Observation:
        entries = {"position": self._position, "velocity": self._velocity, "battery": [self._battery]}
        return {key: np.array(value, np.float32) for key, value in entries.items()}
