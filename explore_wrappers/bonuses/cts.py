"""Pseudo-counts from a context tree switching density (Bellemare et al. 2016)."""

import math
from typing import Any

import numba
import numpy as np

from explore_wrappers.bonuses.base import ScoredBatch, StandardBonus, select_inputs
from explore_wrappers.features.quantization import LEVELS, Symbols
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

MAX_DEPTH = 4
# A node stores a count per symbol, their total, and its own estimator's weight minus 1/2, so a new node is all 0.
TOTAL, WEIGHT, NODE_SIZE = LEVELS, LEVELS + 1, LEVELS + 2


def compute_pseudo_count(log_before: np.ndarray, log_after: np.ndarray) -> np.ndarray:
    """Return N = p (1 - p') / (p' - p) from ln p and ln p', before and after an update. Infinite if p' <= p."""
    gain = (log_after - log_before).clip(max=700)
    return np.divide(-np.expm1(log_after), np.expm1(gain), out=np.full(len(gain), np.inf), where=gain > 0)


@numba.njit(cache=True, error_model="numpy", fastmath=True)
def compute_log_density(
    trees: np.ndarray, contexts: np.ndarray, rows: np.ndarray, transition_count: int, learn: bool
) -> np.ndarray:
    """Return the log density of each row before and after an update on it, shape (2, n).

    Args:
        trees: One context tree per position, shape (nodes, length, NODE_SIZE).
        contexts: The indices of each position's context symbols, shape (length, depth).
        rows: The symbols, shape (n, length + 1).
        transition_count: The number of earlier updates, which sets the switching rate.
        learn: Write the updates to `trees`.
    """
    depth = contexts.shape[1]
    log_densities = np.zeros((2, len(rows)))
    path = np.zeros(depth + 1, np.int64)
    for index, row in enumerate(rows):
        switch_rate = 1 / (transition_count + index * learn + 2)
        product_before = product_after = 1.0
        for position in range(len(contexts)):
            symbol = row[position]
            for level in range(depth):
                path[level + 1] = path[level] * LEVELS + 1 + row[contexts[position, level]]
            before = after = 0.0
            for level in range(depth, -1, -1):  # from the longest context to the empty one
                node = path[level]
                count, total = trees[node, position, symbol] + 1 / LEVELS, trees[node, position, TOTAL] + 1.0
                inverse = 1 / (total * (total + 1))  # one division for both estimates
                node_before, node_after = count * (total + 1) * inverse, (count + 1) * total * inverse
                if level == depth:
                    before, after = node_before, node_after
                else:
                    weight = trees[node, position, WEIGHT] + 0.5
                    stay, split = weight * node_before, (1 - weight) * before
                    before = stay + split
                    weight = ((1 - switch_rate) * stay + switch_rate * split) / before
                    after = weight * node_after + (1 - weight) * after
                    if learn:
                        trees[node, position, WEIGHT] = weight - 0.5
                if learn:
                    trees[node, position, symbol] += 1
                    trees[node, position, TOTAL] += 1
            product_before *= before
            product_after *= after
            if position % 16 == 15 or position == len(contexts) - 1:  # the logarithm dominates the cost
                log_densities[0, index] += math.log(product_before)
                log_densities[1, index] += math.log(product_after)
                product_before = product_after = 1.0
    return log_densities


class CTS(StandardBonus):
    """1 / sqrt(N + 0.01), where N is the pseudo-count under a context tree for each pixel or digit.

    A pixel's context is its left, upper, upper-left and upper-right neighbors; a digit's is the four preceding digits.

    Args:
        bins: The number of bins per continuous dimension.
        pack_bits: Pack binary vectors three values per symbol.
        image_size: The maximum image side. Larger sides are downsampled.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
        max_megabytes: The memory limit of the trees. Contexts are shortened to fit it.

    References:
        Bellemare et al. 2016, "Unifying Count-Based Exploration and Intrinsic Motivation".
    """

    learned = ("transitions",)

    def __init__(
        self,
        *spaces: Any,
        bins: int = 8,
        pack_bits: bool = True,
        image_size: int = 42,
        frame_stack: int = 1,
        max_megabytes: float = 400,
        **options: Any,
    ) -> None:
        super().__init__(*spaces, **options)
        self.symbols = Symbols(self.get_input_leaves(), image_size, frame_stack, bins, pack_bits)
        nodes = np.cumsum(LEVELS ** np.arange(MAX_DEPTH + 1))
        megabytes = nodes * self.symbols.length * NODE_SIZE * 4 / 1e6
        check_number("max_megabytes", max_megabytes, megabytes[0])
        depth = int((megabytes <= max_megabytes).sum()) - 1
        self._contexts = np.ascontiguousarray(self.symbols.contexts[:, :depth])
        self.trees = np.zeros((nodes[depth], self.symbols.length, NODE_SIZE), np.float32)
        self.transitions = 0
        self.signature |= {"trees": list(self.trees.shape), "bins": bins}

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        symbols = self.symbols.read(select_inputs(batch))
        log_densities = compute_log_density(self.trees, self._contexts, symbols, self.transitions, False)
        return ScoredBatch(batch, (compute_pseudo_count(*log_densities).clip(min=0) + 0.01) ** -0.5, symbols)

    def update_learned_state(self, scored: ScoredBatch) -> None:
        compute_log_density(self.trees, self._contexts, scored.encoding, self.transitions, True)
        self.transitions += len(scored.batch)

    def state_dict(self) -> dict[str, Any]:
        nodes = self.trees.reshape(-1, NODE_SIZE)
        used = nodes[:, TOTAL].nonzero()[0]
        return super().state_dict() | {"used": used, "nodes": nodes[used]}

    def load_state_dict(self, state: Any) -> None:
        super().load_state_dict(state)
        self.trees = np.zeros(self.trees.shape, np.float32)
        self.trees.reshape(-1, NODE_SIZE)[state["used"]] = state["nodes"]
