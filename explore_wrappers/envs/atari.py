"""Atari under the standard evaluation protocol, on ale-py's Gymnasium envs."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from explore_wrappers.utils.introspection import import_extra
from explore_wrappers.utils.validation import check_choice

FRAME_SKIP = 4
SCREEN_SIZE = 84
PROTOCOL = {"repeat_action_probability": 0.25, "max_num_frames_per_episode": 108_000, "full_action_space": False}
# SB3 treats the RAM's shape as an image, and so scales its bytes to [0, 1].
OBSERVATION_SHAPES = {"pixels": (1, SCREEN_SIZE, SCREEN_SIZE), "ram": (1, 8, 16)}
MONTEZUMA_ROOM_ADDRESS = 3
# Montezuma's Revenge is a pyramid of rooms, numbered row by row.
ROOM_POSITIONS = [(column, row) for row in range(4) for column in range(3 - row, 6 + row)]
# Venture's addresses are AtariARI's (Anand et al. 2019). Inside a room, the hall addresses hold the arrow's position.
VENTURE_ROOM_ADDRESS, VENTURE_HALL_XY_ADDRESSES, VENTURE_ROOM_XY_ADDRESSES = 90, [85, 26], [79, 20]
VENTURE_FIRST_HALL = 8


def make_atari(env_id: str, observe: str = "pixels", **kwargs: Any) -> gym.Env:
    """Make an Atari env with a frame skip of 4, sticky actions, full games and unclipped rewards.

    Args:
        env_id: An Atari id, such as "ALE/Pong-v5".
        observe: "pixels" (the greyscale maximum of the last two frames, 1 x 84 x 84) or "ram" (1 x 8 x 16).
        **kwargs: Passed to `gym.make`. They override `PROTOCOL`.

    Raises:
        ValueError: If `kwargs` has `obs_type` or `frameskip`.

    References:
        Machado et al. (2018), "Revisiting the Arcade Learning Environment".
    """
    check_choice("observe", observe, OBSERVATION_SHAPES)
    import_extra("ale_py", "atari")
    if reserved_keys := sorted(kwargs.keys() & {"obs_type", "frameskip"}):
        raise ValueError(
            f"The standard protocol sets {reserved_keys[0]}. Omit it, and set observe to 'pixels' or 'ram'."
        )
    max_episode_steps = kwargs.pop("max_episode_steps", None)
    kwargs = PROTOCOL | kwargs
    if observe == "ram":
        env = gym.make(env_id, obs_type="ram", frameskip=FRAME_SKIP, **kwargs)
    else:
        env = gym.make(env_id, obs_type="grayscale", frameskip=1, **kwargs)
        env = gym.wrappers.AtariPreprocessing(env, noop_max=0, frame_skip=FRAME_SKIP, screen_size=SCREEN_SIZE)
    env = gym.wrappers.ReshapeObservation(env, OBSERVATION_SHAPES[observe])
    env = RoomInfo(env) if gym.spec(env_id).kwargs["game"] == "montezuma_revenge" else env
    return env if max_episode_steps in (None, -1) else gym.wrappers.TimeLimit(env, max_episode_steps)


def describe_protocol(observe: str, **kwargs: Any) -> str:
    """Describe the protocol that `make_atari` uses with these arguments."""
    settings = PROTOCOL | kwargs
    return (
        f"From {observe}; {FRAME_SKIP} frames a step; sticky actions {settings['repeat_action_probability']}; "
        f"whole games of at most {settings['max_num_frames_per_episode']:,.0f} frames; unclipped scores."
    )


def get_native_frame_stack(env: Any) -> int:
    """Return how many frames ale-py's native vector env stacks, or 1 for any other env."""
    return env.single_observation_space.shape[0] if type(env).__name__ == "AtariVectorEnv" else 1


def clip_reward(reward: Any) -> Any:
    """Return the reward's sign, for training. Reported scores are unclipped."""
    return np.sign(reward)


def venture_cell(ram: np.ndarray) -> bytes:
    """Return Venture's room and the player's quantised position in `ram`, as a `key` for count bonuses."""
    ram = ram.ravel()
    room = ram[VENTURE_ROOM_ADDRESS]
    x, y = ram[VENTURE_HALL_XY_ADDRESSES if room >= VENTURE_FIRST_HALL else VENTURE_ROOM_XY_ADDRESSES]
    return bytes((room, x // 8, y // 4))


class ResumeAfterLifeLoss(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """After a lost life, takes the actions that SB3's EpisodicLifeEnv and FireResetEnv take on reset in training.

    An agent trained with those wrappers has not learned to press FIRE, which Breakout requires to resume.

    Args:
        env: An Atari env.
        press_fire: Whether training used FireResetEnv.
    """

    def __init__(self, env: gym.Env, press_fire: bool) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, press_fire=press_fire)
        super().__init__(env)
        self._resume_actions = (0, 1, 2) if press_fire else (0,)  # NOOP, FIRE, and the action after it

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        ale = self.unwrapped.ale  # type: ignore[attr-defined]
        previous_lives = ale.lives()
        obs, reward, terminated, truncated, info = self.env.step(action)
        total_reward = float(reward)
        for resume_action in self._resume_actions if 0 < ale.lives() < previous_lives else ():
            if not (terminated or truncated):
                obs, reward, terminated, truncated, info = self.env.step(resume_action)
                total_reward += float(reward)
        return obs, total_reward, terminated, truncated, info


class RoomInfo(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds Montezuma's Revenge's `room` to `info`, and its `position` in the pyramid."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        room = int(self.unwrapped.ale.getRAM()[MONTEZUMA_ROOM_ADDRESS]) % len(ROOM_POSITIONS)  # type: ignore[attr-defined]
        return obs, reward, terminated, truncated, info | {"room": room, "position": ROOM_POSITIONS[room]}
