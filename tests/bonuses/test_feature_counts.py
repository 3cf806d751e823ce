"""`feature_counts` against hand-worked values, and an oracle that uses sets."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.bonuses.feature_counts import MAX_FEATURE_COUNT
from tests.helpers import make_batch, make_bonus


def make_raw_bonus(space, **options):
    return make_bonus("feature_counts", space, coef=1, normalize="none", **options)


def score_episode(bonus, states):
    steps = enumerate(pairwise(states))
    return [
        bonus.compute_reward(make_batch([after], [before], first=index == 0)).item() for index, (before, after) in steps
    ]


def test_scores_match_hand_worked_values():
    bonus = make_raw_bonus(spaces.MultiDiscrete([3, 3]))
    # (1, 1) is a new state, but both of its features have been seen.
    assert score_episode(bonus, [(0, 0), (1, 0), (0, 1), (1, 1)]) == pytest.approx([1, math.sqrt(2 / 1), 0])
    # The first step has two known features. The second has two unknown ones, after two episodes have started.
    expected = [math.sqrt(2 / 2 + 2 / 2), math.sqrt(3 / 1 + 3 / 1), 0]
    assert score_episode(bonus, [(0, 0), (1, 1), (2, 2), (0, 0)]) == pytest.approx(expected)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32))
def test_scores_match_an_oracle_on_interleaved_envs(seed):
    bonus, rng = make_raw_bonus(spaces.Box(-2, 2, (4,), np.int8)), np.random.default_rng(seed)
    seen, counts, episode_count = {}, Counter(), 0
    for _ in range(20):
        env_ids = rng.permutation(4)[: rng.integers(1, 5)]
        obs, next_obs = rng.integers(-2, 3, (2, len(env_ids), 4), np.int8)
        starts, expected, added = [env_id not in seen or rng.random() < 0.2 for env_id in env_ids], [], []
        for env_id, is_start, before, after in zip(env_ids, starts, obs, next_obs, strict=True):
            if is_start:
                seen[env_id] = set(enumerate(before))
                added += seen[env_id]
            new_features = set(enumerate(after)) - seen[env_id]
            expected.append(math.sqrt(sum((episode_count + 1) / (counts[feature] + 1) for feature in new_features)))
            seen[env_id] |= new_features
            added += new_features
        counts.update(added)
        episode_count += sum(starts)
        assert bonus.compute_reward(make_batch(next_obs, obs, first=starts, env_ids=env_ids)) == pytest.approx(expected)


def test_bins_set_the_cells_of_a_continuous_dimension():
    states = np.float32([[0.1], [0.2], [0.3], [1.0], [0.8]])
    assert np.sign(score_episode(make_raw_bonus(spaces.Box(0, 1, (1,)), bins=4), states)).tolist() == [0, 1, 1, 0]


def test_memory_is_bounded_for_a_wide_integer_range():
    bonus = make_raw_bonus(spaces.Box(0, 10**8, (3,), np.int64))
    assert len(bonus.method.feature_episode_counts) <= MAX_FEATURE_COUNT
    assert score_episode(bonus, [(0, 0, 0), (0, 0, 10**8 - 1)]) == [1]
