"""The adaptive coefficient: by hand, and through the adapters."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from explore_wrappers import AutoBonus, add_bonus
from explore_wrappers.envs.scaled_reward import ScaledReward
from explore_wrappers.sb3 import PPO, BonusReplayBuffer
from explore_wrappers.weighting.budget import get_training_progress
from explore_wrappers.weighting.controller import AdaptiveWeighting
from tests.doubles import RandomEnv, RecordingBonus
from tests.helpers import ADAPTERS, assert_same_state, attach_bonus, collect_intrinsic_rewards, make_bonus

ALTERNATING_TRACE = 2 / 1.94  # the decayed sum of 2, -2, 2, ...


def run_episodes(weighting, count, rewards, terminated=False):
    """Feed episodes whose novelty alternates between 2 and -2. Return the corrections of the last one."""
    for _ in range(count):
        corrections = []
        for index, reward in enumerate(rewards, 1):
            done = index == len(rewards)
            corrections += weighting.update(
                [2 * (-1) ** index * weighting.coef], [(reward, terminated and done, done)], [0]
            )
    return corrections


def get_scale(weighting):
    return weighting.coef * weighting.novelty.get_scale()


@pytest.mark.parametrize(
    ("rewards", "terminated", "expected_scale"),
    [
        ([0] * 128, False, 0.2),
        ([-3] * 128, False, 0.5 * 3 / 0.06),
        ([-3] * 128, True, 8 * 3 / 0.06),
        ([0] * 127 + [50], True, 0.05 * 50 * 0.004),
    ],
)
def test_scale(rewards, terminated, expected_scale):
    run_episodes(weighting := AdaptiveWeighting(0.02), 16, rewards, terminated)
    assert get_scale(weighting) == pytest.approx(expected_scale)


def test_novelty_scale_is_the_root_mean_square_of_the_trace():
    run_episodes(weighting := AdaptiveWeighting(0.02), 1, [0] * 4096)
    assert weighting.novelty.get_scale() == pytest.approx(ALTERNATING_TRACE, rel=0.01)


def test_scale_follows_the_gain_and_the_failure_rate():
    weighting = AdaptiveWeighting(0.02)
    run_episodes(weighting, 1, [0] * 127 + [40])
    run_episodes(weighting, 3, [0] * 128)
    assert get_scale(weighting) == pytest.approx(0.05 * 40 * (3 / 4) ** 2)


@pytest.mark.parametrize(("total_steps", "expected_fade"), [(1280 / 0.4, 1), (1280 / 0.55, 0.5), (1280, 1e-4)])
def test_cost_scale_fades_with_the_budget(total_steps, expected_fade):
    run_episodes(weighting := AdaptiveWeighting(0.02, total_steps), 10, [-3] * 128)
    assert get_scale(weighting) == pytest.approx(25 * expected_fade)


def test_budget_is_that_of_a_long_learn_call():
    model = PPO("MlpPolicy", RandomEnv())
    model.num_timesteps, model._num_timesteps_at_start, model._total_timesteps = 60_000, 50_000, 100_000
    assert (get_training_progress(model), get_training_progress(model, 0)) == (0.2, 0.6)
    assert get_training_progress(model, 90_000) is None and get_training_progress(None) is None


def test_failure_costs_the_lost_steps_and_a_goal_costs_nothing():
    weighting = AdaptiveWeighting(0.02)
    run_episodes(weighting, 200, [0] * 64)
    coef, corrections = weighting.coef, run_episodes(weighting, 1, [0] * 4, terminated=True)
    assert corrections == pytest.approx([0, 0, 0, -2 * coef * sum(0.99**step for step in range(60))], rel=1e-3)
    assert run_episodes(weighting, 1, [0, 0, 0, 1], terminated=True) == [0] * 4
    assert run_episodes(weighting, 1, [0] * 4, terminated=False) == [0] * 4


def test_termination_at_a_fixed_length_costs_nothing():
    assert run_episodes(AdaptiveWeighting(0.02), 50, [0] * 14, terminated=True) == [0] * 14


def test_dither_is_added_only_while_successes_have_equal_returns():
    weighting = AdaptiveWeighting(0.02)
    assert not any(run_episodes(weighting, 8, [0] * 9 + [10]))
    run_episodes(weighting, 1, [0] * 9 + [10])
    noise = run_episodes(weighting, 1, [0] * 999 + [11])[:-1]
    assert np.std(noise) == pytest.approx(0.3, rel=0.1) and abs(np.mean(noise)) < 0.03
    assert not any(run_episodes(weighting, 1, [0] * 9 + [10]))


def make_env(scale=1):
    env = ScaledReward(gym.make("explore/DeepSea-v0", size=5), scale)
    env.reset(seed=0)
    return env


def collect_rewards(adapter, env, steps=400):
    actions = np.random.default_rng(0).integers(2, size=steps + 1)
    return collect_intrinsic_rewards(adapter, env, steps, lambda step: actions[step])[0]


@settings(max_examples=5, deadline=None, derandomize=True)
@given(exponent=st.integers(-20, 20), name=st.sampled_from(["auto", "counts", "hash"]), is_outside=st.booleans())
def test_bonus_is_proportional_to_the_reward_scale_inside_or_outside_it(exponent, name, is_outside):
    scale = 2.0**exponent
    scaled = ScaledReward(add_bonus(make_env(), name), scale) if is_outside else add_bonus(make_env(scale), name)
    expected = collect_rewards("env", add_bonus(make_env(), name))
    # The first steps precede the first nonzero reward.
    np.testing.assert_allclose(collect_rewards("env", scaled)[20:] / scale, expected[20:], rtol=0.05)


def test_adapters_agree():
    def make_room():
        return gym.make("explore/SurvivalRoom-v0", max_episode_steps=60)

    actions = np.random.default_rng(0).integers(4, size=700)
    envs = {adapter: attach_bonus(adapter, [make_room], "auto") for adapter in ADAPTERS}
    rewards = [collect_intrinsic_rewards(adapter, env, 600, actions.__getitem__) for adapter, env in envs.items()]
    assert envs["env"].bonus.weighting.get_termination_penalty(0) > 0
    for other in rewards[1:]:
        np.testing.assert_array_equal(other, rewards[0])


def test_loaded_bonus_resumes_bit_identically(tmp_path):
    env, loaded = AutoBonus(make_env()), AutoBonus(make_env(), seed=5)
    collect_rewards("env", env, 1500)
    env.bonus.save(tmp_path / "bonus")
    loaded.bonus.load(tmp_path / "bonus")
    assert loaded.bonus.coef == env.bonus.coef != 0.02
    np.testing.assert_array_equal(collect_rewards("env", loaded), collect_rewards("env", env))


def test_frozen_bonus_keeps_its_coef():
    collect_rewards("env", env := AutoBonus(make_env()))
    env.bonus.frozen, before = True, copy.deepcopy(env.bonus.state_dict())
    collect_rewards("env", env)
    assert_same_state(env.bonus.state_dict(), before)


@pytest.mark.parametrize(
    ("name", "options", "expected_coef"),
    [
        ("hash", {"coef": 0.3}, 0.3),
        ("hash", {"normalize": "rms"}, 0.02),
        ("sum", {"parts": ["hash", "counts"]}, 1),
        (RecordingBonus, {}, 1),
    ],
)
def test_explicit_scale_sum_and_custom_bonus_stay_fixed(name, options, expected_coef):
    env = add_bonus(gym.make("FrozenLake-v1"), name, **options)
    collect_intrinsic_rewards("env", env, 200)
    assert env.bonus.coef == expected_coef and "intrinsic_scale" not in env.step(0)[-1]


def test_custom_bonus_can_be_adaptive():
    collect_rewards("env", env := add_bonus(gym.make("FrozenLake-v1"), RecordingBonus, coef="auto"))
    assert env.bonus.normalize == "centred" and env.bonus.coef < 0.5


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("auto", {"total_steps": 0}, "total_steps"),
        ("auto", {"coef": "adaptive"}, "coef"),
        ("sum", {"parts": {"hash": {"coef": "auto"}, "rnd": {}}}, "not on its part 'hash'"),
    ],
)
def test_invalid_option_raises(name, options, message):
    with pytest.raises(ValueError, match=message):
        make_bonus(name, **options)


def test_non_finite_reward_raises():
    env = AutoBonus(gym.wrappers.TransformReward(make_env(), lambda _: np.nan))
    with pytest.raises(ValueError, match="Non-finite reward"):
        collect_rewards("env", env)


@pytest.mark.parametrize("reward_std", [None, 4])
def test_replay_applies_the_current_coef_and_penalty(reward_std):
    envs = make_vec_env("explore/SurvivalRoom-v0", 2, seed=0)
    options = {"replay_buffer_class": BonusReplayBuffer, "replay_buffer_kwargs": {"bonus": "counts"}}
    replay = DQN("MlpPolicy", envs, buffer_size=2000, learning_starts=2000, seed=0, **options).learn(1500).replay_buffer
    normalizer = VecNormalize(envs, norm_obs=False)
    normalizer.ret_rms.var = (reward_std or 1) ** 2
    bonus, samples = replay.bonus, replay.sample(2000, reward_std and normalizer)
    index = int(samples.next_observations.argmax())  # the lethal cell
    penalty = bonus.weighting.get_termination_penalty(0)
    deaths = ((replay.dones > 0) & (replay.rewards == 0)).sum()
    (novelty,) = bonus.scale_reward(np.array([(deaths + 1) ** -0.5]))
    assert penalty > 0 and samples.rewards[index].item() == pytest.approx((novelty - penalty) / (reward_std or 1), 1e-4)


@pytest.mark.parametrize("scale", [0.01, 100])
@pytest.mark.long_unless({"scale": 100})
def test_ppo_solves_deep_sea_at_any_reward_scale(scale):
    envs = make_vec_env(
        "explore/DeepSea-v0", 16, env_kwargs={"size": 12}, wrapper_class=partial(ScaledReward, scale=scale)
    )
    model = PPO("MlpPolicy", add_bonus(envs), n_steps=64, batch_size=256, learning_rate=1e-3, seed=0).learn(30_000)
    assert np.mean(model.ep_success_buffer) > 0.8


class Coin(gym.Wrapper):
    """Replaces DeepSea's costs by a reward of 0.1 after three steps toward the goal."""

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, max(reward, 0) + 0.1 * (info["position"] == (3, 3)), terminated, truncated, info


@pytest.mark.long
@pytest.mark.parametrize(("wrapper", "size"), [(partial(ScaledReward, offset=0.01), 14), (Coin, 18)])
def test_ppo_searches_past_a_distractor_reward(wrapper, size):
    envs = make_vec_env("explore/DeepSea-v0", 16, env_kwargs={"size": size}, wrapper_class=wrapper)
    envs = add_bonus(envs, total_steps=200_000)
    model = PPO("MlpPolicy", envs, n_steps=64, batch_size=256, learning_rate=1e-3, seed=0).learn(80_000)
    assert np.mean(model.ep_success_buffer) > 0.8


def test_reward_scale_covers_the_dither():
    run_episodes(weighting := AdaptiveWeighting(0.02), 8, [0] * 9 + [10])
    assert weighting.get_reward_scale() == weighting.coef
    run_episodes(weighting, 2, [0] * 9 + [10])
    assert weighting.get_reward_scale() == pytest.approx(0.03 * 10)


def test_gain_of_every_untrained_episode_is_no_success():
    weighting = AdaptiveWeighting(0.02)
    run_episodes(weighting, 20, [2] + [0] * 127)
    assert get_scale(weighting) == pytest.approx(0.05 * 2)
    run_episodes(weighting, 1, [2] + [0] * 126 + [50])
    assert get_scale(weighting) == pytest.approx(0.05 * 50 * (20 / 21) ** 2)


@pytest.mark.parametrize("step_reward", [0, -1])
@pytest.mark.parametrize(("episode_count", "is_small"), [(3, True), (2, False)])
def test_scale_stays_small_if_the_untrained_policy_has_several_gains(step_reward, episode_count, is_small):
    weighting, failure = AdaptiveWeighting(0.02), [step_reward] * 128
    run_episodes(weighting, 32 - episode_count, failure)
    run_episodes(weighting, episode_count, [step_reward + 1, *failure[1:]])
    run_episodes(weighting, 32 * 10, failure)  # enough windows for the largest stall multiplier
    factor = 0.01 if is_small else 4 * (0.25 if step_reward else 0.05)
    assert get_scale(weighting) == pytest.approx(factor * (1 - 0.8 * episode_count / 32) ** 2)


def test_search_resumes_once_an_early_gain_is_learned():
    weighting, success = AdaptiveWeighting(0.02), [2] + [0] * 127
    run_episodes(weighting, 16, [0] * 128)
    run_episodes(weighting, 32 * 10, success)
    assert weighting.progress.has_early_gains and get_scale(weighting) == pytest.approx(0.05 * 2, rel=1e-3)


def test_constant_positive_reward_does_not_hide_the_action_costs():
    costs = -np.random.default_rng(0).integers(2, size=128) / 100
    run_episodes(shifted := AdaptiveWeighting(0.02), 17, 0.1 + costs)
    run_episodes(unshifted := AdaptiveWeighting(0.02), 17, costs)
    assert get_scale(shifted) == pytest.approx(get_scale(unshifted)) and get_scale(shifted) > 0.3


def test_lost_survival_reward_is_no_action_cost():
    weighting = AdaptiveWeighting(0.02)
    for length in [12, 6] * 64:
        run_episodes(weighting, 1, [10] * (length - 1) + [0], terminated=True)
    assert get_scale(weighting) == pytest.approx(0.05 * 10)


class ReachingEnv(gym.Env):
    """Each step costs 1, the squared action, and `distance_weight` times a distance that changes slowly."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-1, 1, (2,))

    def __init__(self, distance_weight):
        self.distance_weight, self.step_count = distance_weight, 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.step_count += 1
        position = np.sin([self.step_count / 8], dtype=np.float32)
        reward = -1 - action @ action - self.distance_weight * (1 + position[0])
        return position, float(reward), False, self.step_count % 50 == 0, {}


@pytest.mark.parametrize(
    ("distance_weight", "expected_scale"),
    [(0.1, 0.05 * 0.1 / 2**0.5), (0, 32 * (8 / 45) ** 0.5 / (1 - 0.94**2) ** 0.5)],  # the variance of a @ a is 8 / 45
)
def test_action_costs_are_outweighed_only_without_a_state_cost(distance_weight, expected_scale):
    env = AutoBonus(ReachingEnv(distance_weight))
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(1152):
        if env.step(env.action_space.sample())[3]:
            env.reset()
    assert get_scale(env.bonus.weighting) == pytest.approx(expected_scale, rel=0.15)


@pytest.mark.parametrize(("window_count", "expected_factor"), [(3, 0.004 * 1.2**2), (5, 0.5), (9, 1)])
def test_search_resumes_on_a_plateau(window_count, expected_factor):
    run_episodes(weighting := AdaptiveWeighting(0.02), 8 * window_count, [0] * 511 + [50], terminated=True)
    assert get_scale(weighting) == pytest.approx(0.05 * 50 * expected_factor)


def test_plateau_search_ends_before_the_run():
    run_episodes(weighting := AdaptiveWeighting(0.02, 50_000), 8 * 9, [0] * 511 + [50], terminated=True)
    assert get_scale(weighting) == pytest.approx(0.05 * 50 * 0.004 * 4)


def test_termination_becomes_a_goal_when_no_new_state_is_left():
    env = AutoBonus(gym.make("FrozenLake-v1", desc=["SFF", "FFF", "FFG"], reward_schedule=(-1, -1, -1)))
    actions = np.random.default_rng(0).integers(4, size=3001)
    kinds, coefs = [], []
    for _ in range(2):
        collect_intrinsic_rewards("env", env, 3000, actions.__getitem__)
        kinds.append(env.bonus.weighting.episodes.classify_termination(-1))
        coefs.append(env.bonus.coef)
    assert kinds == ["ambiguous", "goal"] and coefs[1] < 0.02 * coefs[0]


def run_parallel_envs(env_count, step_count):
    """Each step has a random cost, and 1 env in 16 terminates after 2 steps."""
    weighting, rng = AdaptiveWeighting(0.02), np.random.default_rng(0)
    for step in range(step_count):
        dones = [step == 1 and env_id % 16 == 0 for env_id in range(env_count)]
        outcomes = list(zip((-rng.random(env_count)).tolist(), dones, dones, strict=True))
        weighting.update([0.0] * env_count, outcomes, range(env_count))
    return weighting


def test_statistics_and_default_budget_do_not_depend_on_the_env_count():
    few, many = run_parallel_envs(16, 100), run_parallel_envs(2048, 100)
    assert many.coef == pytest.approx(few.coef, rel=0.2) and not many.episodes.terminates_often
