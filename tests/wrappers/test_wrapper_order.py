"""In any order of wrappers, statistics are those of the stack without the bonus, and the agent gets the bonus."""

import copy
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import PPO
from stable_baselines3.common import atari_wrappers
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize

from explore_wrappers import Bonus, BonusWrapper, RNDBonus, add_bonus, disable_bonuses
from explore_wrappers.sb3 import IntrinsicPPO
from explore_wrappers.sb3.vec_envs.atari import VecClipReward

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class RewardSequenceEnv(gym.Env):
    """Episodes of seven steps, with seeded rewards of either sign."""

    observation_space = gym.spaces.Box(0, 7, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.step_count += 1
        reward = float(self.np_random.integers(-3, 4))
        return np.full(1, self.step_count, np.float32), reward, self.step_count == 7, False, {}

    def get_action_meanings(self):
        return ["NOOP", "FIRE"]


class ConstantBonus(Bonus):
    default_coef = 100.0
    learned = ()

    def score(self, batch):
        return np.ones(len(batch))

    def update(self, batch):
        pass


class ShapeReward(gym.Wrapper):
    """Represents a user's own wrapper."""

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, 2 * reward + 1, terminated, truncated, dict(info)


ENV_WRAPPERS = {
    "monitor": Monitor,
    "statistics": lambda env: wrappers.RecordEpisodeStatistics(env, stats_key=f"episode_{id(env)}"),
    "time_limit": partial(wrappers.TimeLimit, max_episode_steps=3),
    "autoreset": wrappers.Autoreset,
    "skip": partial(wrappers.MaxAndSkipObservation, skip=2),
    "sb3_skip": partial(atari_wrappers.MaxAndSkipEnv, skip=2),
    "noop_reset": partial(atari_wrappers.NoopResetEnv, noop_max=1),
    "sign": atari_wrappers.ClipRewardEnv,
    "normalize": wrappers.NormalizeReward,
    "shape": ShapeReward,
}
VEC_WRAPPERS = {
    "monitor": VecMonitor,
    "stack": partial(VecFrameStack, n_stack=2),
    "sign": VecClipReward,
    "normalize": partial(VecNormalize, norm_reward=False),
}
VECTOR_WRAPPERS = {
    "statistics": lambda env: wrappers.vector.RecordEpisodeStatistics(env, stats_key=f"episode_{id(env)}"),
    "clip": partial(wrappers.vector.ClipReward, min_reward=-1, max_reward=1),
    "normalize": wrappers.vector.NormalizeReward,
}
VECTORIZERS = {
    "vec_env": (DummyVecEnv, VEC_WRAPPERS),
    "next_step": (SyncVectorEnv, VECTOR_WRAPPERS),
    "same_step": (partial(SyncVectorEnv, autoreset_mode=AutoresetMode.SAME_STEP), VECTOR_WRAPPERS),
}


def apply_wrappers(env, names, table, get_bonus_options, layers):
    """Skips each "bonus" if `get_bonus_options` is None. Appends the wrappers to `layers`."""
    for name in names:
        if name != "bonus":
            layers.append(env := table[name](env))
        elif get_bonus_options is not None:
            env = add_bonus(env, ConstantBonus, **get_bonus_options)
    return env


def run_stack(env_names, vectorizer, vector_names, get_bonus_options):
    """Each step's rewards and intrinsic rewards, and what every statistics wrapper has recorded."""
    layers = []

    def make_env():
        return apply_wrappers(RewardSequenceEnv(), env_names, ENV_WRAPPERS, get_bonus_options, layers)

    if vectorizer is None:
        env = make_env()
    else:
        make_vector, table = VECTORIZERS[vectorizer]
        env = apply_wrappers(make_vector([make_env] * 2), vector_names, table, get_bonus_options, layers)
    if vectorizer == "vec_env":
        env.seed(0)
        env.reset()
    else:
        env.reset(seed=0)
    rewards, episodes = [], []
    for _ in range(20):
        _, reward, *flags, info = env.step(0 if vectorizer is None else np.zeros(2, int))
        rewards.append(reward)
        if vectorizer == "vec_env" and "monitor" in env_names + vector_names:
            episodes += [(item["episode"]["r"], item["episode"]["l"]) for item in info if "episode" in item]
        if vectorizer is None and any(flags) and env_names[-1] != "autoreset":
            env.reset()
    for layer in layers:
        if isinstance(layer, Monitor):
            episodes.append((layer.episode_returns, layer.episode_lengths))
        elif "return_queue" in vars(layer):
            episodes.append((list(layer.return_queue), list(layer.length_queue)))
    return np.array(rewards), episodes


@st.composite
def draw_stacks(draw):
    vectorizer = draw(st.sampled_from([None, *VECTORIZERS]))
    env_names = draw(st.lists(st.sampled_from(list(ENV_WRAPPERS)), max_size=5))
    if env_names.count("noop_reset") > 1 or ("noop_reset" in env_names and "time_limit" in env_names):
        env_names = [name for name in env_names if name != "noop_reset"]  # it could end an episode inside reset
    vector_names = draw(st.lists(st.sampled_from(list(VECTORIZERS[vectorizer][1])), max_size=3)) if vectorizer else []
    for _ in range(draw(st.integers(1, 2))):
        names = draw(st.sampled_from([env_names, vector_names])) if vectorizer else env_names
        names.insert(draw(st.integers(0, len(names))), "bonus")
    return env_names, vectorizer, vector_names


@settings(max_examples=200, deadline=None, derandomize=True)
@given(draw_stacks(), st.sampled_from([1, 0, 0.5]))
def test_statistics_equal_those_of_the_stack_without_the_bonus(stack, extrinsic_coef):
    expected_rewards, expected_episodes = run_stack(*stack, None)
    rewards, episodes = run_stack(*stack, {"extrinsic_coef": extrinsic_coef})
    assert episodes == expected_episodes
    if extrinsic_coef == 1:
        bonus_counts = (rewards - expected_rewards) / 100
        np.testing.assert_allclose(bonus_counts, bonus_counts.round(), atol=1e-5)
        assert bonus_counts.min() > -1e-5 and bonus_counts.sum() > 5


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["bonus", "monitor"], lambda rewards: rewards + 100),
        (["bonus", "skip", "bonus", "monitor"], lambda rewards: rewards + 300),
        (["bonus", "sign", "shape"], lambda rewards: rewards + 100),
    ],
)
@pytest.mark.parametrize("vectorizer", [None, "vec_env", "same_step"])
def test_the_agent_gets_every_bonus_and_the_weighted_extrinsic_reward(names, expected, vectorizer):
    outer_names = {None: [], "vec_env": ["sign", "monitor"], "same_step": ["clip", "statistics"]}[vectorizer]
    extrinsic, _ = run_stack(names, vectorizer, outer_names, None)
    rewards, _ = run_stack(names, vectorizer, outer_names, {"extrinsic_coef": 0.5})
    np.testing.assert_allclose(rewards[:3], expected(0.5 ** names.count("bonus") * extrinsic[:3]))


def make_bonus_env():
    return BonusWrapper(wrappers.TransformReward(RewardSequenceEnv(), lambda _: 1.0), ConstantBonus)


def test_a_wrapper_that_drops_the_reset_info_in_a_subprocess_is_connected_by_the_first_step():
    class DropResetInfo(gym.Wrapper):
        def reset(self, **kwargs):
            return self.env.reset(**kwargs)[0], {}

    envs = wrappers.vector.RecordEpisodeStatistics(AsyncVectorEnv([lambda: DropResetInfo(make_bonus_env())]))
    envs.reset()
    assert {envs.step(np.zeros(1, int))[1].item() for _ in range(15)} == {101, 0} and envs.return_queue[-1] == 7
    envs.close()


def test_statistics_outside_a_vec_env_hold_no_bonus_from_its_subprocesses():
    envs = VecMonitor(SubprocVecEnv([make_bonus_env] * 2, start_method="fork"))
    envs.reset()
    *_, (_, rewards, _, infos) = (envs.step(np.zeros(2, int)) for _ in range(7))
    assert rewards.tolist() == [101, 101] and [info["episode"]["r"] for info in infos] == [7, 7]
    assert evaluate_policy(PPO("MlpPolicy", envs), envs.venv, 2) == (7, 0)
    envs.close()


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_statistics_outside_a_vector_env_hold_no_bonus_from_its_subprocesses(mode):
    envs = wrappers.vector.RecordEpisodeStatistics(AsyncVectorEnv([make_bonus_env] * 2, autoreset_mode=mode))
    envs.reset()
    assert [envs.step(np.zeros(2, int))[1].tolist() for _ in range(7)] == [[101, 101]] * 7
    assert list(envs.return_queue) == [7, 7]
    envs.close()


@pytest.mark.parametrize("vectorize", [partial(SubprocVecEnv, start_method="fork"), AsyncVectorEnv])
def test_bonuses_are_disabled_at_every_level_and_in_subprocesses(vectorize):
    envs = add_bonus(vectorize([make_bonus_env]), ConstantBonus)
    envs.reset()
    with disable_bonuses(envs):
        assert envs.step(np.zeros(1, int))[1] == 1
    with disable_bonuses(envs, "icm"):
        assert envs.step(np.zeros(1, int))[1] == 201
    envs.close()


def test_make_vec_env_logs_and_writes_the_extrinsic_return(tmp_path):
    envs = make_vec_env(lambda: RNDBonus(gym.make("CartPole-v1"), coef=100, normalize="none"), monitor_dir=tmp_path)
    episodes = PPO("MlpPolicy", envs, n_steps=128, n_epochs=1).learn(128).ep_info_buffer
    assert episodes and all(episode["r"] == episode["l"] for episode in episodes)
    assert load_results(tmp_path)["r"].tolist() == [episode["l"] for episode in episodes]


def test_vecnormalize_scales_the_sum_and_a_monitor_outside_it_logs_no_bonus(tmp_path):
    def make_envs():
        return VecNormalize(add_bonus(DummyVecEnv([RewardSequenceEnv]), ConstantBonus, monitor=False))

    plain, monitored = make_envs(), VecMonitor(make_envs())
    for envs in (plain, monitored):
        envs.unwrapped.envs[0] = wrappers.TransformReward(envs.unwrapped.envs[0], lambda _: 0.0)
        envs.reset()
    for _ in range(7):
        _, expected, _, _ = plain.step([0])
        _, rewards, _, infos = monitored.step([0])
        assert rewards == expected > 0 and infos[0]["intrinsic_reward"] == 100
    assert infos[0]["episode"]["r"] == 0
    monitored.venv.save(path := tmp_path / "statistics")
    assert b"explore_wrappers" not in path.read_bytes()
    loaded = VecNormalize.load(path, DummyVecEnv([RewardSequenceEnv]))
    loaded.reset()
    assert loaded.step([0])[0].shape == (1, 1)


def test_intrinsic_ppo_learns_from_every_skipped_frame():
    env = wrappers.MaxAndSkipObservation(add_bonus(gym.make("MountainCar-v0"), ConstantBonus), 4)
    model = IntrinsicPPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1).learn(8)
    assert model.rollout_buffer.rewards.reshape(-1, 2).tolist() == [[-4, 400]] * 8


def test_atari_wrapper_clips_the_extrinsic_reward_alone():
    def make_game():
        return gym.make("ale_py:ALE/SpaceInvaders-v5", frameskip=1)

    plain, env = (atari_wrappers.AtariWrapper(game) for game in (make_game(), add_bonus(make_game(), ConstantBonus)))
    for game in (plain, env):
        game.reset(seed=0)
    clipped_return = 0
    for action in np.random.default_rng(0).integers(6, size=150).tolist():
        (_, expected, terminated, *_), (_, reward, *_) = plain.step(action), env.step(action)
        assert reward == expected + 400
        clipped_return += expected
        if terminated:
            break
    assert clipped_return > 0


def test_a_step_spent_on_an_inner_autoreset_is_not_scored():
    env = add_bonus(wrappers.Autoreset(RewardSequenceEnv()), ConstantBonus)
    env.reset()
    assert [env.step(0)[-1]["intrinsic_reward"] for _ in range(9)] == [100] * 7 + [0, 100]


def test_an_inner_layer_still_returns_the_bonus_after_it_has_been_wrapped():
    monitor = Monitor(env := make_bonus_env())
    monitor.reset()
    assert [env.step(0)[1], monitor.step(0)[1], env.step(0)[1]] == [101] * 3 and monitor.rewards == [1]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_a_stack_keeps_its_own_statistics(clone):
    env = Monitor(BonusWrapper(gym.make("MountainCar-v0"), "counts", bins=2, coef=100, normalize="none"))
    env.reset()
    twin = clone(env)
    assert twin.step(0)[1] == 99 and (twin.rewards, env.rewards) == ([-1], [])


class RewardsToTorch(gym.vector.VectorRewardWrapper):
    def rewards(self, rewards):
        return torch.as_tensor(rewards)


@pytest.mark.parametrize("outer", [wrappers.vector.DictInfoToList, RewardsToTorch])
def test_the_bonus_passes_a_wrapper_that_converts_the_result(outer):
    envs = outer(add_bonus(gym.make_vec("MountainCar-v0", 2, "sync"), ConstantBonus))
    envs.reset()
    rewards = envs.step(np.zeros(2, int))[1]
    assert rewards.tolist() == [99, 99] and torch.is_tensor(rewards) == (outer is RewardsToTorch)


@pytest.mark.parametrize("is_shared", [False, True])
def test_evaluating_on_the_training_env_neither_scores_nor_trains_the_bonus(is_shared):
    def wrap(env):
        return add_bonus(env, "rnd", coef=100, normalize="none", extrinsic_coef=0)

    make_env = partial(gym.make, "MountainCar-v0", max_episode_steps=5)
    env = wrap(DummyVecEnv([make_env]) if is_shared else make_env())
    model = PPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1).learn(8)
    assert evaluate_policy(model, model.get_env(), 2) == evaluate_policy(model, env, 2) == (-5, 0)
    assert env.bonus.transitions == 8
    model.learn(8, reset_num_timesteps=False)
    assert env.bonus.transitions == 16
