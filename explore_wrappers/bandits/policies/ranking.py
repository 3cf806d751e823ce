"""Scores to arms and to probabilities, with ties broken uniformly at random."""

import numpy as np

from explore_wrappers.bandits.validation import Array


def random_argmax(scores: Array, rng: np.random.Generator) -> Array:
    """Return the argmax of each row: (rows, n) -> (rows,)."""
    best = scores.argmax(axis=1)
    # A live decision has one row, for which fancy indexing would be a tenth of its time.
    is_best = scores == (scores.item(best.item()) if len(best) == 1 else scores[np.arange(len(best)), best][:, None])
    if np.count_nonzero(is_best) > len(best):
        last_best = scores.shape[1] - 1 - is_best[:, ::-1].argmax(axis=1)
        tied_rows = np.flatnonzero(best != last_best)
        tie_break_noise = rng.random((len(tied_rows), scores.shape[1]))
        best[tied_rows] = (tie_break_noise + is_best[tied_rows]).argmax(axis=1)
    return best


def random_top_k(scores: Array, k: int, rng: np.random.Generator) -> Array:
    """Return the indices of each row's `k` highest scores, in descending order: (rows, n) -> (rows, k)."""
    if k == 1:
        return random_argmax(scores, rng)[:, None]
    return np.lexsort((rng.random(scores.shape), -scores))[:, :k]


def compute_rank_probabilities(scores: Array, position: int = 0) -> Array:
    """Compute the probability that `random_top_k` puts each column at index `position`: (rows, n) -> (rows, n)."""
    score_at_position = -np.partition(-scores, position)[:, position] if position else scores.max(axis=1)
    is_tied = scores == score_at_position[:, None]
    return is_tied / np.count_nonzero(is_tied, axis=1, keepdims=True)
