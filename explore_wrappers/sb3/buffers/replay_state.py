"""The contents of a replay buffer as plain data: through its `state_dict`, or by class for SB3's buffers."""

import warnings
from typing import Any, Protocol, runtime_checkable

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer

from explore_wrappers.transitions import map_arrays
from explore_wrappers.wrappers.her import IntrinsicRewardInfos

STOCK_BUFFERS = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer, HerReplayBuffer)
TRANSITION_ARRAYS = ("observations", "actions", "rewards", "dones", "timeouts")
HER_ARRAYS = ("ep_start", "ep_length", "_current_ep_start")


@runtime_checkable
class StatefulBuffer(Protocol):
    """A replay buffer that exposes its own state, as `CompactReplayBuffer` does."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def get_replay_state(buffer: ReplayBuffer) -> dict[str, Any]:
    """Return the filled part of `buffer`, as array views and plain values."""
    if isinstance(buffer, StatefulBuffer):
        return buffer.state_dict()
    arrays = map_arrays(lambda array: array.tolist() if array.dtype.hasobject else array, _get_filled_arrays(buffer))
    return {"pos": buffer.pos, "full": buffer.full, "arrays": arrays}


def set_replay_state(buffer: ReplayBuffer, state: dict[str, Any]) -> None:
    """Restore `state`, a result of `get_replay_state`, into `buffer`, and truncate the unfinished episodes."""
    if isinstance(buffer, StatefulBuffer):
        buffer.load_state_dict(state)
        return
    buffer.pos, buffer.full = state["pos"], state["full"]
    for name, array in _get_filled_arrays(buffer).items():
        if name in state["arrays"]:  # format version 1 has no intrinsic_rewards
            map_arrays(np.copyto, array, state["arrays"][name])
    # Training resumes with new episodes, so no sample may extend past the last stored step.
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings(action="ignore"):
            buffer.truncate_last_trajectory()
    elif isinstance(buffer, NStepReplayBuffer) or buffer.optimize_memory_usage:
        last_row = buffer.pos - 1
        if not buffer.optimize_memory_usage:
            buffer.timeouts[last_row][buffer.dones[last_row] == 0] = 1
        buffer.dones[last_row] = 1


def _get_filled_arrays(buffer: ReplayBuffer) -> dict[str, Any]:
    """Return views of the filled rows, plus the row where `optimize_memory_usage` keeps the next observation."""

    def slice_filled_rows(array: np.ndarray) -> np.ndarray:
        return array[: buffer.pos + 1] if len(array) == buffer.buffer_size and not buffer.full else array

    if type(buffer) in STOCK_BUFFERS:
        arrays = {name: getattr(buffer, name) for name in TRANSITION_ARRAYS}
        if not buffer.optimize_memory_usage:
            arrays["next_observations"] = buffer.next_observations
    else:  # a user's subclass may add arrays, such as priorities
        arrays = {name: value for name, value in vars(buffer).items() if _is_array_tree(value)}
    if isinstance(buffer, HerReplayBuffer):
        arrays |= {name: getattr(buffer, name) for name in HER_ARRAYS}
        infos: Any = buffer.infos
        arrays |= {"intrinsic_rewards": infos.rewards} if isinstance(infos, IntrinsicRewardInfos) else {"infos": infos}
    return map_arrays(slice_filled_rows, arrays)


def _is_array_tree(value: Any) -> bool:
    return isinstance(value, np.ndarray) or (isinstance(value, dict) and all(map(_is_array_tree, value.values())))
