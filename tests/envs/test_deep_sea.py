import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import explore_wrappers  # noqa: F401


def run_episode(env, actions):
    env.reset()
    steps = [env.step(action) for action in actions]
    assert [step[2] for step in steps] == [False] * (len(actions) - 1) + [True] and not steps[-1][0].any()
    return sum(step[1] for step in steps), steps[-1][-1]["is_success"]


def test_exactly_one_action_sequence_reaches_goal():
    env = gym.make("explore/DeepSea-v0", size=5, mapping_seed=3)
    results = sorted(run_episode(env, actions) for actions in itertools.product((0, 1), repeat=5))
    assert results[-1] == (pytest.approx(0.99), True) and not any(success for _, success in results[:-1])
    costs = [round(-total / 0.002) for total, _ in results[:-1]]
    assert np.bincount(costs).tolist() == [1, 5, 10, 10, 5]  # ways to go right k times in 5


def test_action_mapping_depends_only_on_mapping_seed():
    def get_mapping(mapping_seed, seed):
        env = gym.make("explore/DeepSea-v0", mapping_seed=mapping_seed)
        env.reset(seed=seed)
        return env.unwrapped.right_action.tolist()

    assert get_mapping(1, 0) == get_mapping(1, 5) != get_mapping(2, 0)


def test_env_passes_check_env_and_rejects_invalid_input():
    env = gym.make("explore/DeepSea-v0", size=4, render_mode="rgb_array").unwrapped
    check_env(env)
    assert env.reset()[0].tolist() == [[1, 0, 0, 0], [0] * 4, [0] * 4, [0] * 4]
    with pytest.raises(ValueError, match="0 and 1"):
        env.step(2)
    for size in (0, 2.5, 10**6):
        with pytest.raises(ValueError, match="from 1 to 1000"):
            gym.make("explore/DeepSea-v0", size=size)
