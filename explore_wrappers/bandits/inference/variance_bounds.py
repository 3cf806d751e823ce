"""Each arm's x' A⁻¹ x as a difference whose partial sums are upper bounds."""

import numpy as np

from explore_wrappers.bandits.chunks import CACHE_ELEMENTS, iterate_chunks
from explore_wrappers.bandits.inference.integer_norms import TILE_ROWS, UNIT, allocate_tiles, pack_tiles
from explore_wrappers.bandits.validation import Array

MAX_METRIC_CONDITION = 1e12
SQUARING_COUNT = 4  # the Frobenius norm of C^16 bounds C's largest eigenvalue within a factor of d^(1/32)
VARIANCE_TOLERANCE = 1e-6  # relative
TILE_OVERHEAD_COLUMNS = 12  # a tile's fixed cost, as a number of its columns
METRIC_LIFETIME = 2  # recomputed bounds per arm, after which W is chosen again
SAMPLE_ARMS, SAMPLE_ROWS = 6, 128  # for the choices that affect only speed
# By exponent, a factor on the bound. Whitening costs a product, and full whitening leaves less to R's first tile.
WHITENING_PENALTIES = {0.5: 1.1, 1.0: 1.3}


class VarianceBounds:
    """x' A⁻¹ x = max_std² (|u|² - |R u|²), for u = x W and each arm's upper triangular R. Call `refresh` before use.

    Args:
        arm_count: The number of arms.
        size: The number of regressors, d.

    Attributes:
        is_stale: The owner sets it for each arm whose A changes.
        metric: W, shape (d, d).
        groups: A label that two arms share only if their factors are equal, as those of unpulled arms are.
        max_stds: Shape (arms,).
        typical_stds: Those of a typical unit vector u, relative to `max_stds`.
        tiles: Each arm's R, from `pack_tiles`.
        tile_orders: The indices of each arm's tiles, by their mean reduction of the bound per unit of time.
        rounding_error: That of |R u|², for a unit vector u.
    """

    def __init__(self, arm_count: int, size: int) -> None:
        self.is_stale, self.groups = np.ones(arm_count, bool), np.zeros(arm_count, np.intp)
        self.max_stds, self.typical_stds = np.empty(arm_count), np.empty(arm_count, np.float32)
        self.tiles = allocate_tiles(arm_count, size)
        self.tile_orders = np.empty(self.tiles.shape[:2], np.intp)
        # Rounding moves each element of R and u by up to half a unit, and |R u| <= 1. The rest covers float32.
        norm_error = 0.52 * (np.sqrt(size * (size + 1) / 2) + np.sqrt(size)) / UNIT
        self.rounding_error = np.float32(norm_error * (2 + norm_error))
        self._remaining_lifetime = 0

    def refresh(self, factor: Array, ridge: float, x: Array) -> None:
        """Recompute the stale arms' bounds. They hold for every context, and are tight for those like the rows of `x`.

        Args:
            factor: S with S S' = A⁻¹, shape (arms, d, d).
            ridge: No eigenvalue of A is below it.
            x: Shape (rows, d).
        """
        stale_count = int(self.is_stale.sum())
        if not stale_count:
            return
        self._remaining_lifetime -= stale_count
        self.is_stale |= self._remaining_lifetime <= 0
        arms, first_arms = np.flatnonzero(self.is_stale), dict[bytes, int]()
        representatives = np.array([first_arms.setdefault(factor[arm].tobytes(), arm) for arm in arms.tolist()])
        distinct_arms = np.unique(representatives)
        if self._remaining_lifetime <= 0:
            x = _sample_evenly(x, SAMPLE_ROWS)
            self.metric, self.inverse_metric = _choose_metric(factor[distinct_arms], ridge, x)
            energies = np.square(x @ self.metric).sum(axis=0)
            self._energies = energies / (energies.sum() or 1.0)  # each coordinate's mean share of |u|²
            self._remaining_lifetime = METRIC_LIFETIME * len(factor)
        # Larger temporary arrays would cost page faults.
        for chunk in iterate_chunks(len(distinct_arms), factor[0].size, CACHE_ELEMENTS // 2):
            self._compute_arm_bounds(distinct_arms[chunk], factor, ridge)
        for values in (self.max_stds, self.typical_stds, self.tiles, self.tile_orders):
            values[arms] = values[representatives]
        self.groups[arms], self.is_stale[:] = self.groups.max() + 1 + representatives, False

    def _compute_arm_bounds(self, arms: Array, factor: Array, ridge: float) -> None:
        size = factor.shape[1]
        covariances, max_variances = _transform_covariances(factor[arms], self.inverse_metric, ridge)
        covariances /= max_variances[:, None, None]
        triangular = np.linalg.cholesky(np.eye(size) - covariances, upper=True)
        self.max_stds[arms], self.tiles[arms] = np.sqrt(max_variances), pack_tiles(triangular)
        self.typical_stds[arms] = np.sqrt(np.linalg.diagonal(covariances) @ self._energies)
        tile_starts = np.arange(0, size, TILE_ROWS)
        reductions = np.add.reduceat(np.square(triangular) @ self._energies, tile_starts, axis=1)
        self.tile_orders[arms] = np.argsort(-reductions / (size - tile_starts + TILE_OVERHEAD_COLUMNS))


def _sample_evenly(values: Array, max_count: int) -> Array:
    return values[:: -(-len(values) // max_count)]


def _choose_metric(factor: Array, ridge: float, x: Array) -> tuple[Array, Array]:
    """Return the W with the lowest bounds on `x`, and its inverse. W W' is a power of the arms' mean A⁻¹.

    Correlated or unscaled features distort all arms alike, and W removes that distortion. With fewer pulls than
    features, half of it is better removed. Its best-explored directions come first, so that R's first tile has them.
    """
    identity, sample = np.eye(factor.shape[1]), _sample_evenly(factor, SAMPLE_ARMS)
    normalized = np.divide(factor.mT, _compute_frobenius_norms(factor)[:, None, None], order="C")
    columns = normalized.reshape(-1, len(identity))
    eigenvalues, eigenvectors = np.linalg.eigh(columns.T @ columns)
    scales = np.sqrt(np.maximum(eigenvalues, eigenvalues[-1] / MAX_METRIC_CONDITION))

    candidates = [(identity, identity, 1.0)]
    for exponent, penalty in WHITENING_PENALTIES.items():
        candidates.append((eigenvectors * scales**exponent, (eigenvectors / scales**exponent).T, penalty))

    def estimate_cost(candidate: tuple[Array, Array, float]) -> float:
        metric, inverse, penalty = candidate
        max_variance = np.exp(np.log(_transform_covariances(sample, inverse, ridge)[1]).mean())
        return penalty * max_variance * np.square(x @ metric).sum()

    return min(candidates, key=estimate_cost)[:2]


def _transform_covariances(factor: Array, inverse_metric: Array, ridge: float) -> tuple[Array, Array]:
    """Return each arm's C with u' C u = x' A⁻¹ x, and a strict upper bound on its eigenvalues."""
    transformed = inverse_metric @ factor
    covariances = transformed @ transformed.mT.copy()  # the copy selects gemm, which is faster than syrk at this size
    norms = _compute_frobenius_norms(covariances)
    power = covariances / norms[:, None, None]
    for _ in range(SQUARING_COUNT):
        power = power @ power
    # The prior's bound is the tighter one with fewer pulls than features. W's inverse has orthogonal rows.
    prior_bound = np.square(inverse_metric).sum(axis=1).max() / ridge
    bounds = np.minimum(norms * _compute_frobenius_norms(power) ** (0.5**SQUARING_COUNT), prior_bound)
    return covariances, bounds * (1 + VARIANCE_TOLERANCE)


def _compute_frobenius_norms(matrices: Array) -> Array:
    flat = matrices.reshape(len(matrices), -1)
    return np.sqrt(np.vecdot(flat, flat))
