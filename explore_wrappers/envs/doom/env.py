"""ViZDoom's My Way Home, with the settings of the ICM paper."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from explore_wrappers.envs.doom.engine import Engine
from explore_wrappers.utils.introspection import import_extra
from explore_wrappers.utils.validation import check_choice, check_number

SCREEN_SIZE = 42
TICS_PER_STEP = 4
EPISODE_STEPS = 525
SPAWNS = {"dense": None, "sparse": (240, -176, 0), "very_sparse": (544, -672, 180)}  # x, y and heading
# Forward, left, right, and a turn by any angle that only `reset` uses.
BUTTONS = ("MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT", "TURN_LEFT_RIGHT_DELTA")
ACTIONS = ([0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0])
GRAYSCALE_WEIGHTS = np.array([0.21, 0.72, 0.07])  # the engine's own weights for red, green and blue
UNITS_PER_CELL = 32


class Doom(gym.Env):
    """Navigation through nine rooms to a vest, which has reward 1 and terminates the episode.

    The actions are no-op, forward, turn left and turn right. The observation is greyscale, 1 x 42 x 42; if the engine
    renders no terminal frame, the previous one is repeated. `info` has `is_success`, `pose` (x, y, heading), and
    `position`, the (column, row) of a cell of 32 map units.

    Args:
        spawn: "dense" (a random spawn point), "sparse" or "very_sparse".
        render_mode: "rgb_array" or None.
        action_repeat: Base steps per action. An episode still has 525 base steps.

    References:
        Pathak et al. (2017), "Curiosity-driven Exploration by Self-supervised Prediction".
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 9}  # noqa: RUF012

    def __init__(self, spawn: str = "dense", render_mode: str | None = None, action_repeat: int = 1) -> None:
        check_choice("spawn", spawn, SPAWNS)
        check_number("action_repeat", action_repeat, 1, EPISODE_STEPS, integer=True)
        for module in ("vizdoom", "psutil"):
            import_extra(module, "doom")
        self.spawn, self.render_mode, self.action_repeat = spawn, render_mode, action_repeat
        self.observation_space = gym.spaces.Box(0, 255, (1, SCREEN_SIZE, SCREEN_SIZE), np.uint8)
        self.action_space = gym.spaces.Discrete(len(ACTIONS))
        self._engine: Engine | None = None  # starts at the first reset

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._engine = self._engine or Engine(self._make_game())
        game = self._engine.game
        game.set_seed(int(self.np_random.integers(2**31)))
        game.new_episode()
        self._remaining_steps = EPISODE_STEPS
        if (spawn := SPAWNS[self.spawn]) is not None:
            x, y, heading = spawn
            game.send_game_command(f"warp {x} {y}")  # warp does not set the heading
            game.make_action([0, 0, 0, game.get_state().game_variables[2] - heading], 1)
        return self._get_observation_and_info(game.get_state())

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1, 2, 3):
            raise ValueError(f"Doom's actions are 0 to 3; got {action!r}.")
        if self._engine is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        steps = max(min(self.action_repeat, self._remaining_steps), 1)
        self._remaining_steps -= steps
        reward = self._engine.game.make_action(ACTIONS[int(action)], steps * TICS_PER_STEP)
        state = self._engine.game.get_state()
        obs, info = self._get_observation_and_info(state)
        reached_goal = reward > 0  # the engine ends the episode a tic later, which can fall in the next step
        truncated = self.action_repeat > 1 and self._remaining_steps <= 0  # TimeLimit counts agent steps only
        return obs, reward, reached_goal or state is None, truncated, info | {"is_success": reached_goal}

    def render(self) -> Any:
        return self._screen.repeat(2, axis=0).repeat(2, axis=1)

    def close(self) -> None:
        if self._engine is not None:
            self._engine.stop()
            self._engine = None

    def _make_game(self) -> Any:
        import vizdoom

        game = vizdoom.DoomGame()
        game.load_config(str(Path(vizdoom.scenarios_path, "my_way_home.cfg")))
        game.set_living_reward(0)
        game.set_episode_timeout(0)  # the engine's timeout would drop the terminal frame
        game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
        game.set_screen_format(vizdoom.ScreenFormat.RGB24 if self.render_mode else vizdoom.ScreenFormat.GRAY8)
        game.set_available_buttons([getattr(vizdoom.Button, name) for name in BUTTONS])
        variables = vizdoom.GameVariable
        game.set_available_game_variables([variables.POSITION_X, variables.POSITION_Y, variables.ANGLE])
        game.add_game_args("+sv_cheats 1")  # for warp
        return game

    def _get_observation_and_info(self, state: Any) -> tuple[np.ndarray, dict[str, Any]]:
        if state is not None:
            self._screen, self._pose = state.screen_buffer, tuple(state.game_variables.tolist())
        grayscale = (self._screen @ GRAYSCALE_WEIGHTS).astype(np.uint8) if self.render_mode else self._screen
        obs = np.array(Image.fromarray(grayscale).resize((SCREEN_SIZE, SCREEN_SIZE), Image.Resampling.BOX))[None]
        x, y, _ = self._pose
        return obs, {"pose": self._pose, "position": (int(x // UNITS_PER_CELL), int(-y // UNITS_PER_CELL))}
