"""The minibatches of SB3's rollout buffers, from tensors that are moved to the device once for all epochs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.type_aliases import RolloutBufferSamples

from explore_wrappers.nn.compilation.graph import map_leaves


def prepare_minibatches(buffer: RolloutBuffer, batch_size: int) -> Callable[[], Iterator[Any]]:
    """Return a function that yields what `buffer.get(batch_size)` does, and draws the same random numbers."""
    if type(buffer) not in (RolloutBuffer, DictRolloutBuffer) or buffer.generator_ready:
        return partial(buffer.get, batch_size)
    actions = buffer.actions.astype(np.float32, copy=False)
    arrays: Any = buffer.observations, actions, buffer.values, buffer.log_probs, buffer.advantages, buffer.returns
    columns = map_leaves(
        lambda array: torch.as_tensor(array, device=buffer.device).flatten(0, 1),
        RolloutBufferSamples(*arrays),
        np.ndarray,
    )

    def iterate_minibatches() -> Iterator[RolloutBufferSamples]:
        # SB3 numbers the rows env by env, and these tensors are time-major.
        envs, steps = np.divmod(np.random.permutation(buffer.buffer_size * buffer.n_envs), buffer.buffer_size)  # noqa: NPY002
        for rows in torch.as_tensor(steps * buffer.n_envs + envs, device=buffer.device).split(batch_size):
            yield map_leaves(partial(torch.index_select, dim=0, index=rows), columns, torch.Tensor)

    return iterate_minibatches
