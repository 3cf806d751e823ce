"""The episodic bonuses, compared with hand-computed values and reference implementations."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces
from torch import nn

from explore_wrappers.bonuses.common.memory import Reservoir
from explore_wrappers.bonuses.ngu import compute_episodic_novelty
from tests.doubles import RecordingBonus
from tests.helpers import make_batch, make_bonus, make_random_batch

UNSCALED = {"coef": 1, "normalize": "none"}
# Before any update this space has an identity standardization, so with these options the features equal the state.
UNIT_VARIANCE_SPACE = spaces.Box(-(3**0.5), 3**0.5, (2,), np.float64)
IDENTITY_ENCODER = {**UNSCALED, "encoder": nn.Identity(), "batch_size": 10_000}


def step_through(bonus, *states, first=True):
    """Return the intrinsic rewards of one env that visits `states` in order."""
    steps = itertools.pairwise(states)
    return [
        bonus.compute_reward(make_batch([after], [state], first=first and not i)).item()
        for i, (state, after) in enumerate(steps)
    ]


def test_e3b_matches_a_direct_inverse_and_resets_per_episode():
    states = np.random.default_rng(0).uniform(-1, 1, (30, 2))
    bonus = make_bonus("e3b", UNIT_VARIANCE_SPACE, **IDENTITY_ENCODER)
    expected = [phi @ np.linalg.solve(0.1 * np.eye(2) + states[:i].T @ states[:i], phi) for i, phi in enumerate(states)]
    assert step_through(bonus, *states) == pytest.approx([0, *expected[2:]], rel=1e-4)
    # C is diag(1.1, 1.1) after the reset and the first step, then diag(2.1, 1.1).
    assert step_through(bonus, (1, 0), (0, 1), (1, 0), (1, 0)) == pytest.approx([0, 1 / 1.1, 1 / 2.1])


def test_e3b_without_the_reset_observation_scores_the_first_step():
    bonus = make_bonus("e3b", UNIT_VARIANCE_SPACE, **IDENTITY_ENCODER, include_reset=False)
    assert step_through(bonus, (1, 0), (1, 0), (1, 0)) == pytest.approx([10, 1 / 1.1])


def test_e3b_resets_only_the_env_that_starts_an_episode():
    bonus = make_bonus("e3b", UNIT_VARIANCE_SPACE, **IDENTITY_ENCODER)
    x, y = (1.0, 0.0), (0.0, 1.0)
    bonus.compute_reward(make_batch([x, x], [x, x], first=True))
    assert bonus.compute_reward(make_batch([x, y], [x, y], first=[False, True])) == pytest.approx([1 / 2.1, 0])
    assert bonus.compute_reward(make_batch([x, x], [x, y])) == pytest.approx([1 / 3.1, 10])


def test_ride_divides_feature_distance_by_sqrt_visit_count():
    bonus = make_bonus("ride", UNIT_VARIANCE_SPACE, **IDENTITY_ENCODER)
    assert step_through(bonus, (0, 0), (0.6, 0.8), (0, 0), (0.6, 0.8), (0.6, 0.8)) == pytest.approx([1, 1, 2**-0.5, 0])
    assert step_through(bonus, (0, 0), (0.6, 0.8)) == pytest.approx([1])


def test_noveld_is_the_clipped_novelty_difference_on_first_visits():
    bonus = make_bonus("noveld", spaces.Discrete(50), **UNSCALED, features=9, batch_size=10_000)
    rnd = make_bonus("rnd", spaces.Discrete(50), **UNSCALED, features=9)
    rnd.method.networks.load_state_dict(bonus.method.networks.state_dict())
    novelty = np.sqrt(9 * rnd.relabel_rewards(make_batch(range(50))))
    high, low = novelty.argmax(), novelty.argmin()
    bonus.method.alpha = 0.9
    assert step_through(bonus, low, high, low, high) == pytest.approx(
        [novelty[high] - 0.9 * novelty[low], 0, 0], rel=1e-4
    )
    bonus.method.alpha = 0.5
    assert step_through(bonus, high, high) == pytest.approx([novelty[high] / 2], rel=1e-4)


def test_ngu_kernel_matches_reference_values():
    distances = np.array([[0, 0, 0, 0], [0.0081, np.inf, np.inf, np.inf]])
    assert compute_episodic_novelty(distances) == pytest.approx([1 / 2.001, 1 / (0.5**0.5 + 0.001)])
    assert compute_episodic_novelty(np.zeros((1, 100))) == 0


def test_ngu_counts_repeats_and_scales_by_rnd():
    bonus = make_bonus("ngu", UNIT_VARIANCE_SPACE, **IDENTITY_ENCODER, k=3)
    assert step_through(bonus, *[(1, 0)] * 6) == pytest.approx(1 / (np.sqrt([1, 2, 3, 3, 3]) + 0.001), rel=1e-6)
    assert step_through(bonus, (1, 0), (1, 0)) == pytest.approx([1 / 1.001], rel=1e-6)
    bonus.method.error_sums = np.array([2, 4, 10.0])  # the errors 1 and 3
    assert bonus.method._compute_multiplier(np.array([0, 3.5, 99])).tolist() == [1, 2.5, 5]


def test_re3_uses_the_kth_nearest_neighbor_distance():
    bonus = make_bonus("re3", UNIT_VARIANCE_SPACE, **IDENTITY_ENCODER, k=2)
    bonus.compute_reward(make_batch([(0, 0), (0, 0.3), (1, 0)]))
    assert bonus.relabel_rewards(make_batch([(0.4, 0), (0, 0)])) == pytest.approx(np.log([1.5, 1.3]))


def test_re3_features_are_fixed_after_warmup():
    bonus, rng = make_bonus("re3", k=1, warmup=64, **UNSCALED), np.random.default_rng(0)
    steps = [make_random_batch(rng, 32) for _ in range(6)]
    for step in steps:
        bonus.compute_reward(step)
    assert bonus.relabel_rewards(steps[2]).max() < 1e-4 < bonus.relabel_rewards(steps[1]).min()


def test_disagreement_is_the_variance_of_five_models():
    bonus = make_bonus("disagreement", UNIT_VARIANCE_SPACE, **IDENTITY_ENCODER)
    w1, b1, w2, b2 = (weight.detach().numpy() for weight in bonus.method.networks["models"])
    predictions = [np.maximum([0.5, -1, 0, 1, 0] @ w1[i] + b1[i], 0) @ w2[i] + b2[i] for i in range(5)]
    assert bonus.relabel_rewards(make_batch([(0, 0)], [(0.5, -1)], [1])) == pytest.approx(
        np.var(predictions, axis=0).mean(), rel=1e-4
    )


@pytest.mark.parametrize("name", ["e3b", "ngu", "ride", "noveld", "exemplar_k"])
def test_episodic_memory_is_per_env(name):
    def get_rewards_per_env(states_of_first):
        bonus = make_bonus(name, spaces.Discrete(9), **UNSCALED, frozen=True)
        states = np.column_stack([states_of_first, [1, 2, 1, 2]])
        for step in range(3):
            bonus.compute_reward(make_batch(states[step + 1], states[step], first=step == 0))
        return bonus.relabel_rewards(make_batch([3], [2], env_ids=[1])), bonus.relabel_rewards(
            make_batch([3], [2], env_ids=[0])
        )

    (second, first), (second_again, first_changed) = (
        get_rewards_per_env([5, 6, 5, 6]),
        get_rewards_per_env([3, 3, 3, 3]),
    )
    assert second == pytest.approx(second_again) and first != pytest.approx(first_changed)


@pytest.mark.parametrize(
    ("name", "limit", "size"),
    [
        ("re3", "max_states", lambda method: len(method.reservoir.get_columns()[0])),
        ("exemplar", "max_states", lambda method: len(method.reservoir.get_columns()[0])),
        ("exemplar_k", "max_states", lambda method: len(method.reservoir.get_columns()[0])),
        ("ngu", "max_episode_states", lambda method: method.memory.get_sizes(make_batch([0])).item()),
        ("ride", "max_episode_states", lambda method: len(method.episodes.counts[0]) - 1),
        ("noveld", "max_episode_states", lambda method: len(method.episodes.counts[0]) - 1),
        ("hash_autoencoder", "sketch_width", lambda method: len(method.table.cells) / 4),
    ],
)
def test_memory_is_bounded_ten_times_past_its_limit(name, limit, size):
    bonus, rng, sizes = make_bonus(name, **{limit: 12}), np.random.default_rng(0), []
    for _ in range(120):
        assert np.isfinite(bonus.compute_reward(make_random_batch(rng, 1)))
        sizes.append(size(bonus.method))
    assert max(sizes) == 12 and len(getattr(bonus.method, "online_autoencoder", bonus.method).queue) < 32


def test_the_reservoir_is_uniform():
    reservoir, rng = Reservoir(1000), np.random.default_rng(0)
    for chunk in np.arange(20_000).reshape(-1, 50):
        reservoir.add([chunk], rng)
    assert np.histogram(reservoir.get_columns()[0], 4, (0, 20_000))[0] == pytest.approx([250] * 4, abs=45)


def test_sum_and_product_combine_scaled_parts():
    parts = {"counts": {"episodic": True, "normalize": "none"}, RecordingBonus: {"coef": 3, "normalize": "none"}}
    options = {"parts": parts, "coef": 2, "normalize": "none"}
    product, total = (make_bonus(name, spaces.Discrete(9), **options) for name in ("product", "sum"))
    assert step_through(product, 0, 4, 5, 4) == [24, 30, 0] and step_through(total, 0, 4, 5, 4) == pytest.approx(
        [24.04, 30.04, 24]
    )
    assert [part.normalize for part in make_bonus("product", parts=["hash", "rnd"]).method.parts] == ["none", "rms"]
    assert not product.method.rescorable and make_bonus("sum", parts=["hash", "rnd"]).method.rescorable
    with pytest.raises(ValueError, match="two or more"):
        make_bonus("sum", parts=["rnd"])
