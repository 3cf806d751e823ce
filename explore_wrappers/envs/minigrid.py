"""MiniGrid's observation layout and wrappers. This module does not import the simulator."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from explore_wrappers.utils.one_hot import encode_one_hot, get_group_offsets

CODE_COUNTS = (11, 6, 3)  # object types, colors and door states
CELL_WIDTH = sum(CODE_COUNTS)
DIRECTION_COUNT = 4
# The fields of `features.grid_layouts.GridLayout` for MiniGrid's raw observations.
OBSERVATION_LAYOUT: dict[str, Any] = {
    "code_counts": CODE_COUNTS,
    "max_side": 27,  # the largest grid has 25 cells per side; rendered views are larger than this
    "view_shape": (7, 7, 3),
    "dict_keys": frozenset({"image", "direction", "mission"}),
    "grid_key": "image",
    "ignored_keys": frozenset({"mission"}),
}


def make_view_space(height: int, width: int) -> gym.spaces.Box:
    """Return the space of one-hot views of `height` x `width` cells."""
    return gym.spaces.Box(0, 1, (height * width * CELL_WIDTH + DIRECTION_COUNT,), np.uint8)


def encode_one_hot_views(images: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """One-hot encode a batch of MiniGrid observations.

    Args:
        images: Cell codes, shape (n, height, width, 3).
        directions: Agent directions, shape (n,).

    Returns:
        A uint8 array of shape (n, 20 * height * width + 4).
    """
    row_count, height, width, _ = images.shape
    indices = np.concatenate([images.reshape(row_count, -1), directions[:, None]], axis=1)
    return encode_one_hot(
        indices, _get_offsets(height * width), height * width * CELL_WIDTH + DIRECTION_COUNT, np.uint8
    )


@cache
def _get_offsets(cell_count: int) -> np.ndarray:
    return get_group_offsets([*CODE_COUNTS * cell_count, DIRECTION_COUNT])


def ahead_and_in_hand(observation: np.ndarray | dict[str, np.ndarray]) -> bytes:
    """A `key` function for `counts`: return the cell in front of the agent and the carried object.

    Args:
        observation: One observation of `OneHotView`.
    """
    view = observation["view"] if isinstance(observation, dict) else observation
    side = math.isqrt(len(view) // CELL_WIDTH)
    agent_cell = side // 2 * side + side - 1  # MiniGrid encodes the carried object in this cell
    return view[(agent_cell - 1) * CELL_WIDTH : (agent_cell + 1) * CELL_WIDTH].tobytes()


class OneHotView(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Encodes the view and direction as one vector of one-hots. SB3's policies would treat the raw codes as pixels.

    Args:
        env: A MiniGrid env.
        extra_keys: Observation entries to keep. If any, the observation is a Dict of them and the vector, as "view".
    """

    def __init__(self, env: gym.Env, extra_keys: Sequence[str] = ()) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, extra_keys=extra_keys)
        super().__init__(env)
        space: Any = env.observation_space
        view = make_view_space(*space["image"].shape[:2])
        self._extra_spaces = {key: space[key] for key in extra_keys}
        self.observation_space = gym.spaces.Dict({"view": view} | self._extra_spaces) if extra_keys else view

    def observation(self, observation: dict[str, Any]) -> Any:
        view = encode_one_hot_views(observation["image"][None], np.array([observation["direction"]]))[0]
        extras = {key: np.asarray(observation[key], space.dtype) for key, space in self._extra_spaces.items()}
        return {"view": view} | extras if extras else view


class MiniGridInfo(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `position` to `info` at every step, and `is_success` at the end of an episode."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        info["position"] = tuple(map(int, self.unwrapped.agent_pos))  # type: ignore[attr-defined]
        if terminated or truncated:
            info["is_success"] = float(reward) > 0
        return obs, reward, terminated, truncated, info
