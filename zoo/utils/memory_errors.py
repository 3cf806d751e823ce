"""Recognises failed allocations, which torch reports as RuntimeError."""

import re

ALLOCATION_FAILURE = re.compile(
    r"can't allocate memory|not enough memory|out of memory|bad_alloc|size calculation overflow"
)


def describe_memory_error(error: BaseException) -> str | None:
    """Return the message for `error` if it is a failed allocation, or else None."""
    if not (
        isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and ALLOCATION_FAILURE.search(str(error)))
    ):
        return None
    return (
        f"Out of memory ({str(error) or type(error).__name__}). Reduce a size such as net_arch, buffer_size, n_envs "
        "or max_episode_states, or raise the memory limit."
    )
