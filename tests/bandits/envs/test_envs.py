import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

from explore_wrappers import add_bonus
from explore_wrappers.bandits import (
    BernoulliBandit,
    DatasetBandit,
    GaussianBandit,
    LinearBandit,
    SkewedBandit,
    WheelBandit,
)

ENV_IDS = [f"explore/{name}Bandit-v0" for name in ("Bernoulli", "Gaussian", "Skewed", "Linear", "Wheel")]


def sample_arm_rewards(env, arm, n=100_000):
    rng = np.random.default_rng(0)
    return env.pull(env.sample_round(np.repeat(env.arms[None], n, axis=0), rng), np.full(n, arm), rng)[0]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_env_passes_check_env_and_terminates_after_one_pull(env_id):
    env = gym.make(env_id, render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset(seed=0)
    _, _, terminated, truncated, info = env.step(1)
    assert (terminated, truncated) == (True, False)
    assert info["regret"] >= 0


@pytest.mark.parametrize("cls", [BernoulliBandit, GaussianBandit, SkewedBandit, LinearBandit])
def test_problem_seed_is_independent_of_reset_seed(cls):
    def collect_rewards(env, seed):
        env.reset(seed=seed)
        return [env.step(arm)[1] for arm in list(range(10)) * 3]

    env = cls(problem_seed=3)
    assert collect_rewards(env, 1) == collect_rewards(cls(problem_seed=3), 1) != collect_rewards(env, 2)
    assert np.array_equal(env.arms, cls(problem_seed=3).arms)
    assert not np.array_equal(env.arms, cls(problem_seed=4).arms)
    assert np.array_equal(cls().arms, cls().arms)


def test_reward_distributions():
    assert sample_arm_rewards(BernoulliBandit(means=[0.2, 0.7]), 1).mean() == pytest.approx(0.7, abs=0.005)
    noise_mean = math.exp(0.5)
    for env, arm, sign, distribution in [
        (GaussianBandit(means=[1, 2], std=[3, 4]), 0, 1, stats.norm(1, 3)),
        (GaussianBandit(means=[1, 2], std=5, best_std=1), 0, 1, stats.norm(1, 5)),
        (GaussianBandit(means=[1, 2], std=5, best_std=1), 1, 1, stats.norm(2, 1)),
        (SkewedBandit(means=[1, 2]), 1, 1, stats.lognorm(1, loc=2 - noise_mean)),
        (SkewedBandit(means=[1, 2]), 0, -1, stats.lognorm(1, loc=-1 - noise_mean)),
    ]:
        assert stats.kstest(sign * sample_arm_rewards(env, arm, 20_000), distribution.cdf).pvalue > 0.001


def test_linear_means_and_regret():
    env = LinearBandit(weights=[[1, 0], [0, 2]], std=0)
    for seed in range(10):
        (x, y), _ = env.reset(seed=seed)
        _, reward, _, _, info = env.step(0)
        assert (reward, info["regret"]) == pytest.approx((x, max(2 * y - x, 0)), abs=1e-6)


def test_wheel_geometry():
    env, rng = WheelBandit(delta=0.7), np.random.default_rng(0)
    contexts, means, _ = env.sample_round(env.make_arms_per_run(2_000, rng), rng)
    quadrant_arms = {(True, True): 1, (False, True): 2, (False, False): 3, (True, False): 4}
    for (x, y), actual in zip(contexts, means, strict=True):
        expected = [1.2, 1, 1, 1, 1]
        if math.hypot(x, y) > 0.7:
            expected[quadrant_arms[x > 0, y > 0]] = 50
        assert actual.tolist() == expected
    assert stats.kstest((contexts**2).sum(axis=1), "uniform").pvalue > 0.001


def test_dataset_bandit_rewards_the_correct_label():
    env = DatasetBandit([[0, 7], [1, 7], [2, 7]], ["dog", "cat", "dog"])
    check_env(env, skip_render_check=True)
    assert env.classes.tolist() == ["cat", "dog"]
    for seed in range(10):
        observation, _ = env.reset(seed=seed)
        _, reward, _, _, info = env.step(0)
        assert reward == (observation[0] == 1) == 1 - info["regret"]


def test_lai_robbins_constants():
    kl = 0.25 * math.log(0.25 / 0.5) + 0.75 * math.log(0.75 / 0.5)
    assert BernoulliBandit(means=[0.5, 0.25, 0.5]).compute_lai_robbins_constant() == pytest.approx(0.25 / kl)
    assert GaussianBandit(means=[1, 0.5, -1], std=[9, 1, 2]).compute_lai_robbins_constant() == pytest.approx(4 + 4)
    assert SkewedBandit().compute_lai_robbins_constant() is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BernoulliBandit(means=[0.5, 1.5]), "from 0 to 1"),
        (lambda: BernoulliBandit(means=[]), "means"),
        (lambda: BernoulliBandit(3, means=[0.5, 0.5]), "each of 3"),
        (lambda: BernoulliBandit(10**9), "n_arms"),
        (lambda: GaussianBandit(3, std=[1, 2]), "std"),
        (lambda: GaussianBandit(std=-1), "std"),
        (lambda: LinearBandit(n_features=3, weights=[[1, 2]]), "columns"),
        (lambda: LinearBandit(n_features=10**8), "n_features"),
        (lambda: WheelBandit(delta=2), "delta"),
        (lambda: DatasetBandit([[1], [np.nan]], [0, 1]), "finite"),
        (lambda: DatasetBandit([[1], [2]], [0]), "shape"),
        (lambda: DatasetBandit([[1], [2]], [0, np.nan]), "missing"),
        (lambda: DatasetBandit([[1], [2]], ["a", None]), "missing"),
    ],
)
def test_invalid_arguments_raise(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_invalid_step_raises():
    env = BernoulliBandit()
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    for action in (-1, 10, 0.5, [0, 1]):
        with pytest.raises(ValueError, match="arm"):
            env.step(action)


def test_ppo_learns_a_contextual_bandit():
    envs = make_vec_env("explore/LinearBandit-v0", 4, env_kwargs={"weights": [[1, 0], [-1, 0]], "std": 0.1})
    agent = PPO("MlpPolicy", envs, n_steps=32, n_epochs=4, learning_rate=3e-3, seed=0).learn(512)
    assert agent.predict(np.array([[1, 0], [-1, 0]]), deterministic=True)[0].tolist() == [0, 1]


def test_dqn_learns_the_best_arm_with_a_bonus():
    env = add_bonus(gym.make("explore/BernoulliBandit-v0", means=[0.1, 0.9, 0.2]), "counts")
    agent = DQN("MlpPolicy", env, learning_rate=3e-3, seed=0).learn(400)
    assert agent.predict(np.array(0), deterministic=True)[0] == 1


@pytest.mark.parametrize("env_id", ENV_IDS)
@pytest.mark.parametrize("bonus", ["hash", "rnd", "icm"])
def test_bonus_adds_intrinsic_reward_and_keeps_regret_info(env_id, bonus):
    env = add_bonus(gym.make(env_id), bonus, seed=0)
    for step in range(20):
        env.reset(seed=step)
        _, reward, _, _, info = env.step(step % 5)
        assert reward == pytest.approx(info["extrinsic_reward"] + info["intrinsic_reward"])
        assert "regret" in info
