"""Archive resets with vector envs, monitors, bonuses and SB3's agents."""

import copy
import csv
from functools import partial

import gymnasium as gym
import gymnasium.utils.env_checker
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize

from explore_wrappers import CountBonus, add_archive_reset, add_bonus, disable_archive_resets, search_archive
from tests.archive.archive_envs import Chain, LockedChain

OPTIONS = {"episode_steps": 4, "real_fraction": 0.5, "search_steps": 300}
COUNTS = {"coef": 1.0, "normalize": "none"}


def make_chain():
    """A real episode of action 0 has 10 steps and a return of 0. The search finds the goal."""
    return Chain(length=8, max_steps=10)


def add_archive(env):
    return add_archive_reset(env, **OPTIONS)


def make_single(wrap):
    return DummyVecEnv([lambda: wrap(make_chain())])


MONITORED_STACKS = {
    "inner": lambda path: add_archive(DummyVecEnv([lambda: Monitor(make_chain(), path, allow_early_resets=False)])),
    "inner_replay": lambda path: make_single(lambda _: add_archive(Monitor(LockedChain(length=8, max_steps=10), path))),
    "outer": lambda path: make_single(lambda env: Monitor(add_archive(env), path, info_keywords=("is_success",))),
    "outer_bonus": lambda path: make_single(lambda env: Monitor(CountBonus(add_archive(env), **COUNTS), path)),
    "inner_bonus": lambda path: make_single(lambda env: add_archive(Monitor(CountBonus(env, **COUNTS), path))),
    "vector_inner": lambda path: add_archive(VecMonitor(DummyVecEnv([make_chain] * 3), path)),
    "vector_outer": lambda path: VecMonitor(add_bonus(add_archive(DummyVecEnv([make_chain] * 3)), monitor=False), path),
    "workers": lambda path: VecMonitor(SubprocVecEnv([lambda: add_archive(make_chain())] * 2, "fork"), path),
}


@pytest.mark.parametrize("name", MONITORED_STACKS)
def test_sb3_monitors_record_only_real_episodes(name, tmp_path):
    envs = MONITORED_STACKS[name](str(tmp_path / "monitor.csv"))
    envs.reset()
    last_infos = [info for _ in range(150) for info in get_last_infos(envs)]
    envs.close()
    real_infos = [info for info in last_infos if not info["from_archive"]]
    assert 0 < len(real_infos) < len(last_infos)
    for info in last_infos:
        assert (
            ("episode" not in info)
            == ("archive_episode" in info)
            == (info["is_success"] is None)
            == info["from_archive"]
        )
    assert load_results(tmp_path)[["r", "l"]].values.tolist() == [[0, 10]] * len(real_infos)


def test_a_monitor_ignores_the_search_when_a_failed_call_is_repeated():
    monitor = Monitor(LockedChain())
    with pytest.raises(ValueError, match="cannot be restored"):
        add_archive_reset(monitor, restore="copy")
    search_archive(add_archive_reset(monitor), 300)
    assert monitor.episode_returns == []


def get_last_infos(envs):
    _, _, dones, infos = envs.step(np.zeros(envs.num_envs, int))
    return [info for info, done in zip(infos, dones, strict=True) if done]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_gymnasium_statistics_record_only_real_episodes(mode):
    factories = [lambda: gym.wrappers.RecordEpisodeStatistics(make_chain(), stats_key="inner")] * 3
    envs = gym.wrappers.vector.RecordEpisodeStatistics(add_archive(SyncVectorEnv(factories, autoreset_mode=mode)))
    envs.reset(seed=0)
    lengths = []
    for _ in range(100):
        if "episode" in (info := envs.step([0, 0, 0])[-1]):
            lengths += info["episode"]["l"][info["_episode"]].tolist()
    real_count = len(envs.env.archive.recent_episodes["real"])
    assert lengths == list(envs.length_queue) == [10] * real_count
    assert [length for env in envs.unwrapped.envs for length in env.env.length_queue] == lengths
    assert envs.episode_count == real_count
    assert len(envs.env.archive.recent_episodes["archive"]) > 5


def test_sub_envs_share_one_archive_under_vector_wrappers():
    envs = VecNormalize(VecFrameStack(make_vec_env("MountainCar-v0", 2), 2))
    assert add_archive_reset(envs, real_fraction=0.0, search_steps=0) is envs
    envs.unwrapped.envs[0].reset(seed=0)
    envs.unwrapped._reset_seeds()
    envs.reset()
    assert [info["from_archive"] for info in envs.unwrapped.reset_infos] == [True, True]
    first_obs, second_obs = envs.get_original_obs()
    np.testing.assert_array_equal(first_obs, second_obs)
    assert len(envs.archive.cells) == 1


@pytest.mark.parametrize("is_bonus_inside", [False, True])
def test_a_bonus_scores_from_the_restored_state_and_the_archive_sees_only_extrinsic_rewards(is_bonus_inside):
    def add_counts(env):
        return CountBonus(env, with_actions=True, episodic=True, **COUNTS)

    env = add_archive(add_counts(make_chain())) if is_bonus_inside else add_counts(add_archive(make_chain()))
    starts = []
    for _ in range(20):
        starts.append(env.reset()[0])
        rewards = [env.step(0)[1] for _ in range(2)]
        assert rewards == [1.0, float(starts[-1] != 0)]  # only the pair (0, left) repeats
    assert len(set(starts)) > 1
    assert {waypoint.total_reward for waypoint in env.get_wrapper_attr("archive").cells.waypoints} == {0.0}


def test_a_seed_options_and_disable_archive_resets_select_the_real_start():
    env = add_archive_reset(Chain(), real_fraction=0.0)
    search_archive(env, 200)
    assert not env.reset(seed=1)[1]["from_archive"]
    assert not env.reset(options={"level": 1})[1]["from_archive"]
    with disable_archive_resets(env):
        assert not env.reset()[1]["from_archive"]
        assert not env.step(1)[-1]["from_archive"]
    assert env.archive.step_counts["real"] == 0
    assert env.reset()[1]["from_archive"]


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
def test_the_wrapper_passes_the_env_checker_and_can_be_copied():
    env = add_archive(gym.make("MountainCar-v0"))
    check_env(env)
    gym.utils.env_checker.check_env(env, skip_render_check=True)
    assert gym.make(env.spec).archive.episode_steps == OPTIONS["episode_steps"]
    search_archive(clone := copy.deepcopy(env), 400)
    assert clone.archive.step_counts["search"] > env.archive.step_counts["search"]


def test_unsupported_envs_raise():
    with pytest.raises(TypeError, match=r"needs Gymnasium envs in this process.*got CartPoleVectorEnv"):
        add_archive_reset(gym.make_vec("CartPole-v1", 2))
    with pytest.raises(ValueError, match="already has archive resets"):
        add_archive_reset(add_archive_reset(Chain()))
    with pytest.raises(ValueError, match="has no archive"):
        search_archive(Chain(), 1)


def test_sb3_logs_and_evaluate_policy_keep_archive_episodes_apart(tmp_path):
    env = add_archive_reset(gym.make("MountainCar-v0", max_episode_steps=20), **OPTIONS)
    model = DQN("MlpPolicy", env, learning_starts=1000, buffer_size=1000, seed=0)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(300)
    model.logger.close()
    with (tmp_path / "progress.csv").open() as file:
        *_, row = csv.DictReader(file)
    assert float(row["rollout/ep_rew_mean"]) == -20 == -float(row["explore/episode_length"])
    assert float(row["archive/ep_len_mean"]) <= 4 < float(row["archive/cell_steps"])
    step_counts = dict(env.archive.step_counts)
    assert evaluate_policy(model, model.get_env(), 5, return_episode_rewards=True) == ([-20] * 5, [20] * 5)
    assert env.archive.step_counts == step_counts


@pytest.mark.long
@pytest.mark.parametrize(("has_archive", "expected_return"), [(True, 1.0), (False, 0.0)])
def test_stock_ppo_solves_a_long_chain_only_with_archive_resets(has_archive, expected_return):
    make_env = partial(Chain, length=30, max_steps=45)  # a random walk succeeds in about 1 of 100,000 episodes
    envs = add_archive_reset(make_vec_env(make_env, 8)) if has_archive else make_vec_env(make_env, 8)
    model = PPO("MlpPolicy", envs, n_steps=32, batch_size=256, n_epochs=4, learning_rate=3e-3, seed=0).learn(10_000)
    assert evaluate_policy(model, Monitor(make_env()), 1)[0] == expected_return
