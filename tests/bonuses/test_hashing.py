import numpy as np
import pytest
from gymnasium import spaces

from tests.helpers import make_batch, make_bonus

PLANE = spaces.Box(-np.inf, np.inf, (2,), np.float64)


def make_warmed_up_bonus(points, **options):
    bonus = make_bonus("hash", PLANE, coef=1, normalize="none", **options)
    bonus.compute_reward(make_batch(points))
    return bonus


def test_codes_are_the_signs_of_the_projected_standardized_state():
    points = np.random.default_rng(0).normal(size=(1000, 2)) * [1, 50] + [3, -20]
    bonus = make_warmed_up_bonus(points, bits=8, form="inverse")
    simhash = bonus.method.simhash
    codes = (points - points.mean(0)) / points.std(0) @ simhash.projection + simhash.offset > 0
    _, cell, counts = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
    assert bonus.relabel_rewards(make_batch(points)) == pytest.approx(1 / (counts[cell] + 1))


@pytest.mark.parametrize(("scale", "center"), [(1, 0), (1e-6, 0), (1e3, 1e7)])
def test_a_plane_has_far_more_than_2k_cells_at_any_scale(scale, center):
    points = np.random.default_rng(0).normal(size=(2000, 2)) * scale + center
    assert len(set(make_warmed_up_bonus(points).method.compute_keys(make_batch(points)))) > 3 * 2 * 32


def test_codes_do_not_drift_after_the_warm_up():
    rng = np.random.default_rng(0)
    bonus = make_warmed_up_bonus(points := rng.normal(size=(1000, 2)), warmup=1000)
    before = bonus.method.compute_keys(make_batch(points))
    bonus.compute_reward(make_batch(rng.normal(50, 10, size=(5000, 2))))
    assert bonus.method.compute_keys(make_batch(points)) == before


def test_key_function_selects_the_hashed_vector():
    bonus = make_bonus("hash", PLANE, coef=1, normalize="none", form="inverse", key=lambda obs: obs[:1])
    assert [bonus.compute_reward(make_batch([point])).item() for point in ([1.0, 5.0], [1.0, -9.0], [-1.0, 5.0])] == [
        1,
        0.5,
        1,
    ]


def test_images_default_to_256_bits():
    assert make_bonus("hash", spaces.Box(0, 255, (84, 84), np.uint8)).method.simhash.offset.shape == (256,)
