"""SimHash codes as count keys: nearby states tend to have the same key."""

import numpy as np

from explore_wrappers.features.inputs import encode_leaves, get_joint_bounds
from explore_wrappers.features.leaves import Leaf
from explore_wrappers.features.standardizer import Standardizer
from explore_wrappers.features.state_keys import ExactKeys, hash_rows
from explore_wrappers.transitions import Batch
from explore_wrappers.utils.serialization import Stateful
from explore_wrappers.utils.validation import check_number

MAX_BITS = 4096
WARMUP_STEPS = 1000
MAX_WARMUP_VALUES = 2**23
INPUT_CLIP = 1e6  # in standard deviations; it only keeps the projection finite


class SimHash(Stateful):
    """Computes sign(A z + b) of the standardized state z. With the offset b, codes depend on the norm of z too.

    The statistics of z are frozen after a warm-up, so that codes do not drift.

    Args:
        prior_mean: The mean before the first fit, shape (width,).
        prior_std: The standard deviation before the first fit, shape (width,).
        bits: The code length.
        warmup: The number of states to fit the statistics to. None uses 1,000 vector env steps, which cover the same
            horizon for any number of envs, with provisional fits once there are 1,000 states.
        rng: The generator for A and b.
    """

    learned = ("standardizer", "projection", "offset", "warmup_left")
    _counts_steps = False

    def __init__(
        self, prior_mean: np.ndarray, prior_std: np.ndarray, bits: int, warmup: int | None, rng: np.random.Generator
    ) -> None:
        check_number("bits", bits, 1, MAX_BITS, integer=True)
        self._counts_steps = warmup is None
        warmup = WARMUP_STEPS if warmup is None else warmup
        check_number("warmup", warmup, 0, integer=True)
        self.standardizer = Standardizer(prior_mean, prior_std, clip=INPUT_CLIP)
        self.projection = rng.standard_normal((len(prior_mean), bits), np.float32)
        self.offset = rng.standard_normal(bits, np.float32)
        self.warmup_left = warmup

    def __call__(self, vectors: np.ndarray) -> list[int]:
        code = self.standardizer(vectors) @ self.projection > -self.offset
        return hash_rows(np.packbits(code, axis=1))

    def warm_up(self, vectors: np.ndarray) -> list[int] | None:
        """Record `vectors` (n, width). After a refit, return the new keys of the recorded states; otherwise None."""
        if self.warmup_left <= 0:
            return None
        self.warmup_left -= 1 if self._counts_steps else len(vectors)
        needs_refit = self.warmup_left <= 0
        if self._counts_steps:
            step_count = WARMUP_STEPS - self.warmup_left
            needs_refit |= step_count.bit_count() == 1 and step_count * len(vectors) >= WARMUP_STEPS
            vectors = vectors[: max(MAX_WARMUP_VALUES // (WARMUP_STEPS * vectors.shape[1]), 1)]  # bounds the memory
        self.standardizer.observe(vectors)
        if not needs_refit:
            return None
        self.standardizer.clear_moments()
        states = self.standardizer.refit()
        if self.warmup_left > 0:
            self.standardizer.observe(states)
        return self(states)


class StateKeys(Stateful):
    """Computes count keys for any space: exact keys if it is discrete, and otherwise SimHash codes.

    Args:
        leaves: The leaves to read.
        rng: The generator for the SimHash projection.
    """

    learned = ("simhash",)

    def __init__(self, leaves: list[Leaf], rng: np.random.Generator) -> None:
        self._leaves = leaves
        self.simhash = None
        if any(leaf.is_continuous for leaf in leaves):
            low, high = get_joint_bounds(leaves)
            self.simhash = SimHash((low + high) / 2, (high - low) / 4, bits=32, warmup=None, rng=rng)
        else:
            self._exact_keys = ExactKeys(leaves)

    def __call__(self, batch: Batch) -> list[int]:
        return self._exact_keys(batch) if self.simhash is None else self.simhash(encode_leaves(self._leaves, batch))

    def warm_up(self, batch: Batch) -> list[int] | None:
        """Apply `SimHash.warm_up` to `batch`. Returns None for exact keys."""
        return self.simhash.warm_up(encode_leaves(self._leaves, batch)) if self.simhash and self.is_warming_up else None

    @property
    def is_warming_up(self) -> bool:
        return self.simhash is not None and self.simhash.warmup_left > 0
