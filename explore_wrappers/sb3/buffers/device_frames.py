"""Keeps a copy of a replay buffer's frames on the GPU, so that each frame is uploaded once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from explore_wrappers.nn.devices import get_free_accelerator_bytes
from explore_wrappers.sb3.buffers.observation_storage import FrameStore, PlainStore

MAX_MEMORY_FRACTION = 0.5  # of the device's free memory


class DeviceFrames:
    """The copies of a buffer's frame stores. The host's arrays stay complete, for checkpoints and bonuses."""

    def __init__(self) -> None:
        self._copies: dict[FrameStore, tuple[Tensor | None, int]] = {}  # the frames, and the steps uploaded so far

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle as empty."""
        return DeviceFrames, ()

    def synchronize(self, store: FrameStore | PlainStore, step_count: int, device: torch.device) -> Tensor | None:
        """Upload the new frames among the first `step_count` steps of `store`, and return the copy of `store.frames`.

        Returns None if `store` has no frames, or `device` is the CPU or lacks the memory.
        """
        if not isinstance(store, FrameStore):
            return None
        if store not in self._copies:
            fits = store.frames.nbytes <= MAX_MEMORY_FRACTION * get_free_accelerator_bytes(device)
            self._copies[store] = torch.zeros_like(torch.from_numpy(store.frames), device=device) if fits else None, 0
        frames, uploaded_count = self._copies[store]
        if frames is not None:
            first_step = max(uploaded_count, step_count - store.size)
            wrap_step = min(step_count, first_step - first_step % store.size + store.size)
            for start, end in ((first_step, wrap_step), (wrap_step, step_count)):
                rows = np.s_[start % store.size : start % store.size + end - start]
                frames[rows].copy_(torch.from_numpy(store.frames[rows]))
            self._copies[store] = frames, step_count
        return frames
