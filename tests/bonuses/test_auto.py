import numpy as np
import pytest
from gymnasium import spaces

from explore_wrappers.bonuses.common.recent_counts import RecentCounts
from tests.helpers import make_batch, make_bonus


def make_raw_bonus(space):
    return make_bonus("auto", space, coef=1, normalize="none")


def test_discrete_formula():
    bonus = make_raw_bonus(spaces.MultiDiscrete([3, 3]))
    visits = [([0, 0], True), ([0, 1], False), ([0, 0], False), ([0, 0], True), ([1, 1], False)]
    scores = [bonus.compute_reward(make_batch([state], first=first)).item() for state, first in visits]
    # The rarest value's count, then on a first visit in the episode the state's.
    assert scores == pytest.approx([1 + 1.1, 1 + 1.1, 2**-0.5, 3**-0.5 + 3**-0.5 + 0.1, 1 + 1.1])


def test_continuous_formula():
    bonus = make_raw_bonus(spaces.Box(-1, 1, (4,)))
    scores = [bonus.compute_reward(make_batch(np.full((1, 4), value, np.float32))).item() for value in (0, 0, 0, 9)]
    assert scores == pytest.approx([2, 2 * 2**-0.5, 2 * 3**-0.5, 2])


@pytest.mark.parametrize(("env_count", "half_life"), [(1, 2048), (64, 8192)])
def test_counts_halve(env_count, half_life):
    counts = RecentCounts((1,), np.random.default_rng(0))
    old, new = counts.get_indices(np.array([[1], [2]]))
    counts.replace(old.repeat(10))
    for _ in range(half_life // env_count):
        counts.add(new.repeat(env_count))
    assert counts.counts[old] == pytest.approx(5)


def test_rare_value_scores_highest_under_noise():
    bonus, rng = make_raw_bonus(spaces.MultiBinary(41)), np.random.default_rng(0)
    states = np.pad(rng.integers(2, size=(51, 8, 40)), ((0, 0), (0, 0), (0, 1)))
    for batch in states[:-1]:
        bonus.compute_reward(make_batch(batch))
    states[-1, 0, -1] = 1
    scores = bonus.compute_reward(make_batch(states[-1]))
    assert scores[0] > scores[1:].max() + 0.9


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e4, 1e6)])
def test_continuous_novelty_ignores_the_units(scale, offset):
    def score_probes(scale, offset):
        bonus, rng = make_raw_bonus(spaces.Box(-np.inf, np.inf, (2,), np.float64)), np.random.default_rng(0)
        for _ in range(40):
            bonus.compute_reward(make_batch(rng.normal(size=(128, 2)) * [scale, 1] + [offset, 0]))
        return bonus.relabel_rewards(make_batch(np.array([[0, 0], [2.5, 0], [20, 0]]) * [scale, 1] + [offset, 0]))

    scores = score_probes(scale, offset)
    assert scores == pytest.approx(score_probes(1, 0), rel=1e-3) and (np.diff(scores) > 0.05).all()


@pytest.mark.parametrize("high", [1, 255])
def test_moved_object_is_novel_in_pixels_and_in_binary_planes(high):
    bonus = make_raw_bonus(spaces.Box(0, high, (64, 64, 3), np.uint8))
    frames = np.zeros((2, 64, 64, 3), np.uint8)
    size = 1 if high == 1 else 4
    frames[0, 8 : 8 + size, 8 : 8 + size] = frames[1, 40 : 40 + size, 8 : 8 + size] = high
    for _ in range(3):
        bonus.compute_reward(make_batch(frames[:1]))
    assert bonus.relabel_rewards(make_batch(frames, env_ids=[0, 0])) == pytest.approx([0.5, 2.1])
