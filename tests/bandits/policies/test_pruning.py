from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.bandits import LinUCB, NeuralLinUCB
from explore_wrappers.bandits.inference import integer_norms, pruning
from explore_wrappers.bandits.inference.variance_bounds import VarianceBounds


def compute_variance_bounds(factor, ridge, x):
    bounds = VarianceBounds(*factor.shape[:2])
    bounds.refresh(factor, ridge, x)
    return bounds


def assert_finds_highest_scores(theta, factor, x, multipliers, available, ridge=1.0):
    scores = x @ theta[available].T + multipliers * np.linalg.norm(x @ factor[available], axis=2).T
    bounds = compute_variance_bounds(factor, ridge, x)
    best = pruning.find_best_arms(theta, factor, bounds, x, multipliers, available, np.random.default_rng(0))
    np.testing.assert_allclose(scores[np.arange(len(x)), best], scores.max(axis=1), rtol=1e-11)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    feature_count=st.sampled_from([1, 2, 7, 16, 50, 65]),
    pull_count=st.sampled_from([0, 10, 300]),
    scale_exponent=st.sampled_from([0, 3]),
    reward_scale=st.sampled_from([0, 1e-4, 1, 1e9]),
    multiplier=st.sampled_from([0.0, 1.0, 1.0, "sampled"]),
    ridge=st.sampled_from([1e-3, 1, 100]),
    discount=st.sampled_from([1, 1, 0.9]),
)
def test_pruned_argmax_equals_exhaustive_argmax(
    feature_count, pull_count, scale_exponent, reward_scale, multiplier, ridge, discount
):
    rng, policy = np.random.default_rng(0), LinUCB(12, feature_count, ridge=ridge, discount=discount)
    scales, row_count = 10 ** rng.uniform(-scale_exponent, scale_exponent, feature_count), pruning.MAX_CHUNK_ROWS + 7
    history, x = ((rng.normal(size=(count, feature_count)) + 1) * scales for count in (pull_count, row_count))
    x[0] = 0
    policy.update(rng.integers(12, size=pull_count), reward_scale * rng.normal(size=pull_count), history)
    multipliers = rng.normal(size=(row_count, 10)) if multiplier == "sampled" else multiplier
    assert_finds_highest_scores(policy.theta[0], policy.factor[0], x, multipliers, np.arange(2, 12), ridge)


@pytest.mark.parametrize(("weight_gap", "factor_gap", "multiplier"), [(1e-8, 0, 0.0), (0, 1e-5, 1.0)])
def test_differences_below_the_bounds_precision_decide(weight_gap, factor_gap, multiplier):
    rng, clusters = np.random.default_rng(0), np.arange(30) % 3
    theta = rng.normal(size=(3, 20))[clusters] + weight_gap * rng.normal(size=(30, 20))
    factor = (rng.normal(size=(3, 20, 20))[clusters] + factor_gap * rng.normal(size=(30, 20, 20))) / 12
    assert_finds_highest_scores(theta, factor, rng.normal(size=(500, 20)), multiplier, np.arange(30))


@pytest.mark.parametrize(
    ("policy_class", "options"),
    [(LinUCB, {}), (LinUCB, {"discount": 0.5}), (NeuralLinUCB, {"train_every": 20, "train_steps": 5, "width": 4})],
)
def test_batches_follow_updates_of_few_arms(policy_class, options):
    rng, policy = np.random.default_rng(0), policy_class(20, 3, alpha=5, seed=0, **options)
    contexts = rng.normal(size=(2_000, 3))
    for count in rng.integers(1, 4, size=40):
        policy.update(rng.integers(20, size=count), 5 * rng.normal(size=count), rng.normal(size=(count, 3)))
        x, best = policy.compute_regressors(contexts[None])[0], policy.select_batch(contexts)
        scores = x @ policy.theta[0].T + 5 * np.linalg.norm(x @ policy.factor[0], axis=2).T
        np.testing.assert_allclose(scores[np.arange(len(x)), best], scores.max(axis=1), rtol=1e-11)


def test_threads_share_one_refresh_of_the_bounds():
    rng, policy = np.random.default_rng(0), LinUCB(60, 40, alpha=5)
    scales = np.logspace(-1, 1, 40)
    batches = [rng.normal(size=(600, 40)) * scales**exponent for exponent in (1, -1, 1, -1)]  # they favour two metrics
    for _ in range(6):
        policy.update(rng.integers(60, size=300), rng.normal(size=300), rng.normal(size=(300, 40)) * scales)
        with ThreadPoolExecutor(len(batches)) as pool:
            for x, best in zip(batches, pool.map(policy.select_batch, batches), strict=True):
                scores = x @ policy.theta[0].T + 5 * np.linalg.norm(x @ policy.factor[0], axis=2).T
                np.testing.assert_allclose(scores[np.arange(len(x)), best], scores.max(axis=1), rtol=1e-11)


def test_zero_context_ties_all_arms():
    rng, policy = np.random.default_rng(0), LinUCB(4, 3, seed=0)
    policy.update(np.repeat(range(4), [1, 10, 100, 1_000]), rng.normal(size=1_111), rng.normal(size=(1_111, 3)))
    assert np.bincount(policy.select_batch(np.zeros((20_000, 3)))) / 20_000 == pytest.approx([0.25] * 4, abs=0.015)


@pytest.mark.parametrize(("feature_scales", "is_whitened"), [([1, 1, 1], False), ([1, 30, 1_000], True)])
def test_whitening_is_used_only_if_it_tightens_the_bounds(feature_scales, is_whitened):
    rng, policy = np.random.default_rng(0), LinUCB(20, 3)
    x = rng.normal(size=(2_000, 3)) * feature_scales
    policy.update(rng.integers(20, size=2_000), np.zeros(2_000), x)
    assert np.array_equal(compute_variance_bounds(policy.factor[0], 1.0, x).metric, np.eye(3)) != is_whitened


def test_integer_norms_equal_numpy():
    rng, size, rows = np.random.default_rng(0), 35, np.array([5, 0, 3, 3, 1, 0, 0, 0], np.uint32)
    matrices = np.triu(rng.integers(-5_000, 5_000, (2, size, size)))
    vectors = rng.integers(-5_000, 5_000, (6, size + 1))
    tiles, norms = integer_norms.allocate_tiles(2, size), np.empty(len(rows), np.float32)
    tiles[:] = integer_norms.pack_tiles(matrices / integer_norms.UNIT)
    compute_norms = numba.njit(lambda a, b, c, d, e, f, g: integer_norms.compute_squared_norms(a, b, c, d, e, f, g))
    for tile in range(3):
        compute_norms(norms, tiles, 1, tile, vectors.astype(np.int16), rows, 5)
        products = vectors[rows[:5], :size] @ matrices[1, 16 * tile : 16 * (tile + 1)].T
        np.testing.assert_allclose(norms[:5], np.square(products).sum(axis=1), rtol=1e-6)
