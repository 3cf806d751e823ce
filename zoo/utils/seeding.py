"""The global random generators that SB3 uses, and the seeds of training and evaluation episodes."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import set_random_seed

# The seed ranges of training (below VALIDATION_SEED), validation and test episodes are disjoint.
VALIDATION_SEED = 2**31  # for selecting the best agent and for tuning
TEST_SEED = 2**31 + 2**30  # for reported scores


def derive_training_seed(seed: int, steps: int) -> int:
    """Return the seed of the training envs of run `seed`, when it starts or resumes at `steps`.

    SB3 seeds env i with the seed plus i, so consecutive run seeds would otherwise share all env seeds but one.
    """
    return int(np.random.default_rng([seed, steps]).integers(2**30))


def get_global_rng_state() -> dict[str, Any]:
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),  # noqa: NPY002
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
    }


def seed_cpu_generators(seed: int) -> None:
    """Seed the global CPU generators. `torch.manual_seed` also queues a call for each device type, which is slow."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)


def hash_global_rng_state() -> int:
    """Return a value that changes when the global CPU generator of Python, NumPy or torch is used."""
    state = get_global_rng_state()
    _, numpy_key, *numpy_position = state["numpy"]
    return hash((state["python"][1], numpy_key.tobytes(), *numpy_position, state["torch"].numpy().tobytes()))


def set_global_rng_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])  # noqa: NPY002
    torch.set_rng_state(state["torch"])
    torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])


@contextmanager
def use_temporary_seed(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch, and restore their state on exit."""
    previous_state = get_global_rng_state()
    set_random_seed(seed)
    try:
        yield
    finally:
        set_global_rng_state(previous_state)
