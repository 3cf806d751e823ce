"""Observation storage for replay: whole observations, or each frame of a stack stored once.

Both stores are indexed by the absolute step number, which does not wrap around, and by the env index.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from explore_wrappers.features.spaces import is_image
from explore_wrappers.utils.migration import PickleMigration, rename_attributes

FrameStack = int | Literal["auto"] | None


def infer_stack_depth(space: spaces.Space, frame_stack: FrameStack) -> int:
    """Return the number of frames in an observation of `space`, for the buffer's `frame_stack` setting.

    A wrong inference costs memory, but does not change the samples.
    """
    if frame_stack is None or len(space.shape or ()) < 3:
        return 1
    if frame_stack != "auto":
        return frame_stack
    if not is_image(space, min_side=1, as_in_sb3=True):
        return 1
    channels = (space.shape or ())[0]
    return channels // 3 if channels % 3 == 0 else channels


class PlainStore:
    """A ring buffer of both observations of each transition.

    Args:
        size: The capacity, in steps.
        n_envs: The number of envs.
        shape: The shape of one observation.
        dtype: Its data type.
    """

    depth = 1

    def __init__(self, size: int, n_envs: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.size = size
        self.obs = np.zeros((size, n_envs, *shape), dtype)
        self.next_obs = np.zeros((size, n_envs, *shape), dtype)

    @property
    def nbytes(self) -> int:
        return self.obs.nbytes + self.next_obs.nbytes

    def add(self, step: int, obs: np.ndarray, next_obs: np.ndarray) -> None:
        self.obs[step % self.size] = obs
        self.next_obs[step % self.size] = next_obs

    def get_observations(self, steps: np.ndarray, envs: np.ndarray, frames: None = None) -> np.ndarray:
        return self.obs[steps % self.size, envs]

    def get_next_observations(self, steps: np.ndarray, envs: np.ndarray, frames: None = None) -> np.ndarray:
        return self.next_obs[steps % self.size, envs]

    def state_dict(self, n_added: int) -> dict[str, Any]:
        return {"obs": self.obs[:n_added], "next_obs": self.next_obs[:n_added]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.obs[: len(state["obs"])] = state["obs"]
        self.next_obs[: len(state["obs"])] = state["next_obs"]


class PackedStack(NamedTuple):
    """A frame stack without padding: the distinct frames, and each position's frame index (-1 for all zeros)."""

    frames: np.ndarray
    order: list[int]

    @classmethod
    def pack(cls, stack: np.ndarray) -> "PackedStack":
        distinct_positions: list[int] = []
        order = []
        for position, frame in enumerate(stack):
            is_zero = not frame.any()
            if not is_zero and not (distinct_positions and np.array_equal(frame, stack[distinct_positions[-1]])):
                distinct_positions.append(position)
            order.append(-1 if is_zero else len(distinct_positions) - 1)
        return cls(stack[distinct_positions], order)

    def unpack(self) -> np.ndarray:
        zero_frame = np.zeros((1, *self.frames.shape[1:]), self.frames.dtype)
        return np.concatenate([self.frames, zero_frame])[self.order]


class FrameStore(PickleMigration):
    """A ring buffer of frame stacks that stores only each transition's newest frame.

    A stack that does not continue the previous one, such as an episode's first, is stored separately as a
    `PackedStack`. Continuity is tested on the pixels, so reconstruction is exact for any padding or reset behaviour.

    Args:
        size: The capacity, in steps.
        n_envs: The number of envs.
        shape: The shape of one observation.
        dtype: Its data type.
        depth: The number of frames stacked along the first axis.

    Raises:
        ValueError: If `depth` does not divide `shape[0]`.
    """

    def __init__(self, size: int, n_envs: int, shape: tuple[int, ...], dtype: Any, depth: int) -> None:
        if shape[0] % depth:
            raise ValueError(
                f"Observations of shape {shape} are not a stack of {depth} frames along their first axis. "
                "Set frame_stack to the number of frames that the env stacks."
            )
        self.shape, self.depth = shape, depth
        self.stack_shape = (depth, shape[0] // depth, *shape[1:])
        self.size = size + depth  # the oldest transition needs `depth` earlier frames
        self.frames = np.zeros((self.size, n_envs, *self.stack_shape[1:]), dtype)
        self.ages = np.zeros((self.size, n_envs), np.int16)  # steps since a start, capped at `depth`
        self.starts: dict[tuple[int, int], PackedStack] = {}  # by (step, env): obs without a predecessor
        self.discontinuous_stacks: dict[tuple[int, int], PackedStack] = {}  # next_obs that are not obs plus one frame
        self._expected: np.ndarray | None = None

    @property
    def nbytes(self) -> int:
        packed_bytes = sum(
            stack.frames.nbytes for stack in (*self.starts.values(), *self.discontinuous_stacks.values())
        )
        return self.frames.nbytes + self.ages.nbytes + packed_bytes

    def add(self, step: int, obs: np.ndarray, next_obs: np.ndarray) -> None:
        obs, next_obs = (np.ascontiguousarray(x).reshape(-1, *self.stack_shape) for x in (obs, next_obs))
        if step == 0:  # the buffer is new, or was reset
            self.starts, self.discontinuous_stacks, self._expected = {}, {}, None
        row = step % self.size
        self.frames[row] = next_obs[:, -1]
        self.ages[row] = np.minimum(self.ages[row - 1] + 1, self.depth)
        for env in range(len(obs)):
            self.starts.pop((step - self.size, env), None)
            self.discontinuous_stacks.pop((step - self.size, env), None)
            is_continuous = self._expected is not None and np.array_equal(obs[env], self._expected[env])
            if not is_continuous or (step - 1, env) in self.discontinuous_stacks:
                self.starts[step, env] = PackedStack.pack(obs[env])
                self.ages[row, env] = 0
            if not np.array_equal(next_obs[env, :-1], obs[env, 1:]):
                self.discontinuous_stacks[step, env] = PackedStack.pack(next_obs[env])
        self._expected = next_obs.copy()

    def get_observations(self, steps: np.ndarray, envs: np.ndarray, frames: torch.Tensor | None = None) -> Any:
        """Return stacks as an array, or as a tensor if `frames`, a copy of `self.frames` on a device, is given."""
        return self._rebuild_stacks(steps, envs, frames, shift=0).reshape(-1, *self.shape)

    def get_next_observations(self, steps: np.ndarray, envs: np.ndarray, frames: torch.Tensor | None = None) -> Any:
        stacks = self._rebuild_stacks(steps, envs, frames, shift=1)
        if self.discontinuous_stacks:
            for index, key in enumerate(zip(steps.tolist(), envs.tolist(), strict=True)):
                if key in self.discontinuous_stacks:
                    _overwrite_frames(stacks[index], self.discontinuous_stacks[key].unpack())
        return stacks.reshape(-1, *self.shape)

    def _rebuild_stacks(self, steps: np.ndarray, envs: np.ndarray, frames: torch.Tensor | None, shift: int) -> Any:
        rows = (steps[:, None] + np.arange(shift - self.depth, shift)) % self.size
        stacks = (self.frames if frames is None else frames)[rows, envs[:, None]]
        ages = self.ages[steps % self.size, envs]
        for index in np.flatnonzero(ages + shift < self.depth):  # these include frames of a start
            age = int(ages[index])
            inherited = self.starts[int(steps[index]) - age, int(envs[index])].unpack()[age + shift :]
            _overwrite_frames(stacks[int(index)], inherited)
        return stacks

    def state_dict(self, n_added: int) -> dict[str, Any]:
        return {
            "frames": self.frames[:n_added],
            "ages": self.ages[:n_added],
            "starts": [[*key, *stack] for key, stack in self.starts.items()],
            "discontinuous_stacks": [[*key, *stack] for key, stack in self.discontinuous_stacks.items()],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = rename_attributes(type(self), state)
        self.frames[: len(state["frames"])] = state["frames"]
        self.ages[: len(state["ages"])] = state["ages"]
        self.starts, self.discontinuous_stacks = (
            {(step, env): PackedStack(np.array(frames), order) for step, env, frames, order in state[name]}
            for name in ("starts", "discontinuous_stacks")
        )
        self._expected = None


def _overwrite_frames(stack: Any, frames: np.ndarray) -> None:
    """Replace the first frames of `stack`, an array or a tensor."""
    stack[: len(frames)] = frames if isinstance(stack, np.ndarray) else torch.from_numpy(frames)
