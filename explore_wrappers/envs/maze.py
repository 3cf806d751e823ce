"""The two corridor mazes of the VPC paper."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from explore_wrappers.utils.validation import check_choice

VIEW_HEIGHT, VIEW_WIDTH = 10, 30
WORLD_SHAPE = (44, 84)  # contains the view around every floor cell
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # up, down, left, right
STEP_COST = 0.001
LANDMARK_COUNT = 60
FLOOR, LANDMARK, WALL, GOAL, AGENT = 0, 100, 150, 200, 255  # grey levels
COLORS = {FLOOR: (20, 25, 40), LANDMARK: (70, 130, 90), WALL: (130, 140, 160), GOAL: (240, 190, 40), AGENT: (255,) * 3}
RENDER_SCALE = 6
CHARACTERS = {FLOOR: " ", WALL: "#", GOAL: "@", AGENT: "P"}
BAND_CHARACTERS, BAND_HEIGHT, FIRST_BAND_ROW = "zt", 6, 10  # these fill the space outside the walls


class Layout(NamedTuple):
    floor: tuple[tuple[int, int, int, int], ...]  # rectangles: first and last row, first and last column
    start: tuple[int, int]
    goal: tuple[int, int]


LAYOUTS = {
    "A": Layout(((21, 33, 60, 62), (18, 20, 52, 62), (11, 17, 52, 54)), (33, 61), (11, 53)),
    "B": Layout(((21, 33, 29, 31), (18, 20, 21, 31), (8, 17, 21, 23), (5, 7, 21, 39)), (33, 30), (6, 39)),
}


class Maze(gym.Env):
    """A corridor three cells wide, observed through a 1 x 10 x 30 window centred on the agent.

    The actions are up, down, left and right. Every step costs 0.001; the goal has reward 1 and terminates the episode.
    Landmarks outside the walls make each cell's observation unique. Their positions are random, not the paper's.
    `info` has `position` (column, row) and `is_success`.

    Args:
        layout: "A" or "B".
        render_mode: "rgb_array" or None.
        characters: Observe character codes from 32 to 122 in three equal channels, as the paper's agent does. Bands
            of two characters then replace the landmarks, so observations are not unique.

    References:
        Brunner et al. (2018), "Using State Predictions for Value Regularization in Curiosity Driven Deep
        Reinforcement Learning".
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 12}  # noqa: RUF012

    def __init__(self, layout: str = "A", render_mode: str | None = None, characters: bool = False) -> None:
        check_choice("layout", layout, LAYOUTS)
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 255, (3 if characters else 1, VIEW_HEIGHT, VIEW_WIDTH), np.uint8)
        self.action_space = gym.spaces.Discrete(len(MOVES))
        rectangles, self.start, self.goal = LAYOUTS[layout]
        self.position = self.start
        self._world = np.full(WORLD_SHAPE, FLOOR, np.uint8)
        self._world.flat[np.random.default_rng(0).choice(self._world.size, LANDMARK_COUNT, replace=False)] = LANDMARK
        for margin, level in ((1, WALL), (0, FLOOR)):
            for top, bottom, left, right in rectangles:
                self._world[top - margin : bottom + 1 + margin, left - margin : right + 1 + margin] = level
        self._world[self.goal] = GOAL
        self._image = self._encode_characters(rectangles) if characters else self._world[None]
        self._agent_value = ord(CHARACTERS[AGENT]) if characters else AGENT

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = self.start
        return self._get_observation(), {"position": self.position[::-1]}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1, 2, 3):
            raise ValueError(f"Maze's actions are 0 to 3; got {action!r}.")
        (row, column), (row_step, column_step) = self.position, MOVES[int(action)]
        if self._world[row + row_step, column + column_step] != WALL:
            self.position = row + row_step, column + column_step
        reached_goal = self.position == self.goal
        info = {"position": self.position[::-1], "is_success": reached_goal}
        return self._get_observation(), reached_goal - STEP_COST, reached_goal, False, info

    def render(self) -> Any:
        """Draw the maze, dimmed outside the agent's view."""
        levels = self._world.copy()
        levels[self.position] = AGENT
        image = np.zeros((*WORLD_SHAPE, 3), np.uint8)
        for level, color in COLORS.items():
            image[levels == level] = color
        dimmed = image // 2
        dimmed[self._get_view_slices()] = image[self._get_view_slices()]
        return dimmed.repeat(RENDER_SCALE, axis=0).repeat(RENDER_SCALE, axis=1)

    def _get_view_slices(self) -> tuple[slice, slice]:
        top, left = self.position[0] - VIEW_HEIGHT // 2, self.position[1] - VIEW_WIDTH // 2
        return slice(top, top + VIEW_HEIGHT), slice(left, left + VIEW_WIDTH)

    def _encode_characters(self, rectangles: tuple[tuple[int, int, int, int], ...]) -> np.ndarray:
        bands = (np.arange(WORLD_SHAPE[0]) - FIRST_BAND_ROW) // BAND_HEIGHT % len(BAND_CHARACTERS)
        image = np.empty((3, *WORLD_SHAPE), np.uint8)
        image[:] = np.array([*map(ord, BAND_CHARACTERS)])[bands, None]
        image[:, self.start[0] + 1 :] = ord(CHARACTERS[WALL])
        for top, bottom, left, right in rectangles:
            image[:, top : bottom + 1, left : right + 1] = ord(CHARACTERS[FLOOR])
        for level in (WALL, GOAL):
            image[:, self._world == level] = ord(CHARACTERS[level])
        return image

    def _get_observation(self) -> np.ndarray:
        rows, columns = self._get_view_slices()
        view = self._image[:, rows, columns].copy()
        view[:, VIEW_HEIGHT // 2, VIEW_WIDTH // 2] = self._agent_value
        return view
