"""Which rewards count as costs, and which episodes as successes."""

import itertools

import numpy as np
import pytest

from explore_wrappers.weighting.episodes import MAX_EPISODE_STEPS, Episode, EpisodeTracker
from explore_wrappers.weighting.progress import ProgressTracker
from explore_wrappers.weighting.reward_profile import WARMUP_SAMPLES, RewardProfile


def fit_profile(rewards):
    profile, rewards = RewardProfile(), np.resize(rewards, WARMUP_SAMPLES + 1).tolist()
    for previous_reward, reward in itertools.pairwise(rewards):
        profile.add_sample(0, reward, previous_reward, terminated=False)
    return profile


def fit_control_profile(get_action_cost, state_cost_std, env_count=4):
    """Each env's state cost is a slow sine wave of standard deviation `state_cost_std`."""
    profile, rng, previous_rewards = RewardProfile(), np.random.default_rng(0), [0] * env_count
    for step in range(WARMUP_SAMPLES // env_count):
        actions = rng.uniform(-1, 1, (env_count, 3))
        profile.record_actions(np.arange(env_count), actions)
        for env_id, action in enumerate(actions):
            reward = -get_action_cost(action) - state_cost_std * 2**0.5 * (1 + np.sin(step / 8 + 2 * env_id))
            profile.add_sample(env_id, reward, previous_rewards[env_id], terminated=False)
            previous_rewards[env_id] = reward
    return profile


def run_episode(tracker, rewards, terminated):
    for index, reward in enumerate(rewards, 1):
        episode = tracker.record_step(0, reward, terminated and index == len(rewards), index == len(rewards))
    return episode


@pytest.mark.parametrize(
    ("rewards", "step_reward", "gain_threshold"),
    [
        ([0], 0, 0),
        ([1], 1, 0),  # a survival reward
        ([-1], -1, -1),  # a time penalty
        ([-1] * 49 + [0], -1, -1),  # 0 at a rarely reached goal
        ([-1] * 4 + [0], -1, 0),  # one action of five is free
        ([-1, 0], 0, 0),
    ],
)
def test_step_reward_and_gain_threshold(rewards, step_reward, gain_threshold):
    profile = fit_profile(rewards)
    assert (profile.step_reward, profile.gain_threshold) == (step_reward, gain_threshold)


def test_action_cost_is_the_std_of_uncorrelated_costs_alone():
    assert fit_profile(-np.random.default_rng(0).integers(2, size=2000)).action_cost == pytest.approx(0.5, rel=0.1)
    assert fit_profile(np.sin(np.arange(2000) / 10) - 1).action_cost < 1e-4
    assert fit_profile([0] * 9 + [5]).action_cost == 0


@pytest.mark.parametrize("get_action_cost", [lambda a: a @ a, np.linalg.norm, lambda a: np.square(a - 1).sum() / 4])
@pytest.mark.parametrize(("state_cost_std", "expected"), [(0, 0), (0.005, 0), (0.06, 0.06), (3, 3)])
def test_state_cost_is_separated_from_the_action_cost(get_action_cost, state_cost_std, expected):
    assert fit_control_profile(get_action_cost, state_cost_std).state_cost == pytest.approx(expected, rel=0.1)


def test_noise_and_gains_are_no_state_cost():
    assert fit_profile(-np.random.default_rng(0).integers(2, size=2000)).state_cost == 0
    assert fit_profile([-1] * 480 + [0] * 20).state_cost == 0  # the agent stays at a rarely reached goal


@pytest.mark.parametrize(
    ("first_terminated", "expected_kind", "expected_gain"), [(0, "goal", 200), (1, "ambiguous", 0)]
)
def test_termination_under_a_step_cost_is_a_goal_only_if_rare(first_terminated, expected_kind, expected_gain):
    tracker = EpisodeTracker()
    assert not any(run_episode(tracker, [-2] * 100, first_terminated).gain for _ in range(16))
    assert run_episode(tracker, [-2] * 5, terminated=True).gain == pytest.approx(expected_gain)  # 2 / (1 - 0.99)
    assert [tracker.classify_termination(reward) for reward in (-2, -50, 0)] == [expected_kind, "failure", "goal"]


def test_gain_is_the_largest_positive_reward():
    episode = run_episode(EpisodeTracker(), [0, 3, -9, 1], terminated=False)
    assert (episode.gain, episode.total_reward, episode.length) == (3, -5, 4)


def test_endless_episode_is_split():
    tracker = EpisodeTracker()
    assert sum(tracker.record_step(0, 0, False, False).is_over for _ in range(2 * MAX_EPISODE_STEPS)) == 2


def add_window(tracker, mean_return):
    for offset in (-1, 1) * 4:
        tracker.add_episode(Episode(total_reward=mean_return + offset, length=512))
    return tracker.stall_multiplier


def test_stall_multiplier_rises_during_a_stall_and_falls_after_a_significant_rise():
    tracker = ProgressTracker()
    assert [add_window(tracker, 0) for _ in range(10)] == pytest.approx([*1.2 ** np.arange(8), 4, 4])
    # The standard error of a difference is sqrt(2 / 7) = 0.53, so only the accumulated rise of 1.2 is significant.
    assert [add_window(tracker, value) for value in (0.6, 1.2, 5, 9)] == [4, 2, 1, 1]


def test_success_rate_counts_running_successes_and_retains_its_peak():
    tracker = ProgressTracker()
    for gain in (1, 0, 0):
        tracker.add_episode(Episode(gain=gain))
    assert [tracker.estimate_success_rate(count) for count in (0, 1)] == pytest.approx([1 / 3, 1 / 2])
    for gain in [1] * 500 + [0] * 500:
        tracker.add_episode(Episode(gain=gain))
    assert tracker.estimate_success_rate(0) == pytest.approx(0.8)
