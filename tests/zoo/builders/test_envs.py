"""Env construction from an env id and a list of wrappers."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecEnvWrapper

from zoo.builders.envs import apply_vec_wrappers, make_env, make_evaluation_env, make_training_envs
from zoo.builders.episode_statistics import find_monitor
from zoo.config.env_families import get_env_family, import_simulator
from zoo.config.hyperparameters import resolve_config

ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
TIME_LIMIT = {"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 5}}
CLIP = {"gymnasium.wrappers.ClipReward": {"min_reward": -0.5, "max_reward": 0.5}}
BONUS = {"explore_wrappers.RNDBonus": {"coef": 100.0, "normalize": "none"}}
AUTORESET = "gymnasium.wrappers.Autoreset"


class VecTimeLimit(VecEnvWrapper):
    def reset(self):
        self.step_count = 0
        return self.venv.reset()

    def step_wait(self):
        obs, rewards, dones, infos = self.venv.step_wait()
        self.step_count += 1
        if self.step_count < 5:
            return obs, rewards, dones, infos
        infos = [
            info | {"terminal_observation": obs[index], "TimeLimit.truncated": True} for index, info in enumerate(infos)
        ]
        return self.reset(), rewards, np.ones_like(dones), infos


def make_config(env, env_kwargs=None, **overrides):
    return resolve_config("ppo", env, overrides={"n_envs": 1} | overrides, env_kwargs=env_kwargs)[0]


def make_atari_config(env, wrapper_kwargs, env_kwargs=None):
    return make_config(env, env_kwargs, atari=None, frame_stack=None, env_wrapper={ATARI_WRAPPER: wrapper_kwargs})


def collect_done_infos(config, step_count, action=0, vec_env="dummy"):
    with closing(apply_vec_wrappers(config, make_training_envs(config, vec_env=vec_env), training=True)) as envs:
        envs.seed(0)
        envs.reset()
        steps = [envs.step(np.array([action])) for _ in range(step_count)]
    return [infos[0] for _, _, dones, infos in steps if dones[0]]


@pytest.fixture
def vec_time_limit(monkeypatch):
    monkeypatch.setattr(gym.wrappers, "VecTimeLimit", VecTimeLimit, raising=False)
    return "gymnasium.wrappers.VecTimeLimit"


@pytest.mark.parametrize(
    "wrappers",
    [[TIME_LIMIT], [CLIP, TIME_LIMIT, AUTORESET], [BONUS, TIME_LIMIT], [AUTORESET, TIME_LIMIT, CLIP, BONUS]],
)
def test_episodes_that_a_wrapper_ends_are_logged(wrappers):
    infos = collect_done_infos(make_config("MountainCar-v0", env_wrapper=wrappers), 15)
    assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos] == [(-5, 5)] * 3


def test_episodes_that_a_vector_wrapper_ends_are_logged_and_evaluated(vec_time_limit):
    config = make_config("MountainCar-v0", env_wrapper=[CLIP], vec_env_wrapper=[vec_time_limit])
    assert [info["episode"]["r"] for info in collect_done_infos(config, 15)] == [-5] * 3
    env = make_evaluation_env(config)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(5)] == [(False, False)] * 4 + [(False, True)]
    assert sum(find_monitor(env).rewards) == -5


def test_episodes_that_a_wrapper_ends_are_logged_from_a_worker(vec_time_limit):
    for wrappers in ({"env_wrapper": [CLIP, TIME_LIMIT]}, {"vec_env_wrapper": [vec_time_limit]}):
        infos = collect_done_infos(make_config("MountainCar-v0", **wrappers), 15, vec_env="subproc")
        assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos] == [(-5, 5)] * 3


def test_episodes_that_a_vector_wrapper_ends_are_logged_on_a_port(vec_time_limit):
    pytest.importorskip("envpool")
    config = make_config("MiniGrid-Empty-5x5-v0", fast=True, vec_env_wrapper=[vec_time_limit])
    assert [info["episode"]["l"] for info in collect_done_infos(config, 15)] == [5] * 3


def test_life_loss_does_not_end_a_logged_episode():
    infos = collect_done_infos(make_atari_config("ALE/Breakout-v5", {}), 200)
    assert ["episode" in info for info in infos[:5]] == [False] * 4 + [True]


def test_evaluation_presses_fire_after_a_lost_life():
    with make_evaluation_env(make_atari_config("BreakoutNoFrameskip-v4", {})) as env:
        env.reset(seed=0)
        assert any(env.step(0)[2] for _ in range(300))  # without FIRE, the second ball is never served
        assert env.unwrapped.ale.lives() == 0


@pytest.mark.parametrize(
    ("env_id", "wrapper_kwargs", "env_kwargs", "expected"),
    [("ALE/Pong-v5", {"frame_skip": 1}, {}, 4), ("Pong-v4", {}, {}, 4), ("ALE/Pong-v5", {}, {"frameskip": 2}, 8)],
)
def test_atari_frames_per_step(env_id, wrapper_kwargs, env_kwargs, expected):
    with make_env(make_atari_config(env_id, wrapper_kwargs, env_kwargs), training=True) as env:
        env.reset(seed=0)
        start_frame = env.unwrapped.ale.getEpisodeFrameNumber()
        for _ in range(10):
            env.step(0)
        assert env.unwrapped.ale.getEpisodeFrameNumber() - start_frame == 10 * expected


def test_atari_ids_are_recognized_before_registration(monkeypatch):
    import_simulator("ALE/Pong-v5")
    env_ids = [env_id for env_id, spec in gym.registry.items() if spec.entry_point == "ale_py.env:AtariEnv"]
    monkeypatch.setattr(gym, "registry", {})
    assert "Pong-v0" in env_ids and {get_env_family(env_id) for env_id in env_ids} == {"atari"}
    assert make_config("Pong-v4").atari == "pixels"
    gym.registry["Tennis-v0"] = gym.envs.registration.EnvSpec("Tennis-v0", "mine:Tennis")
    assert get_env_family("Tennis-v0") is None


@pytest.mark.parametrize("env", ["minigrid:MiniGrid-Empty-5x5-v0", "ale_py:ALE/Pong-v5", "ale_py:Pong-v4"])
def test_module_prefix_does_not_change_config_or_simulator(env):
    prefixed, plain = make_config(env), make_config(env.partition(":")[2])
    assert prefixed.model_copy(update={"env": prefixed.env_id}) == plain
    assert get_env_family(env) == get_env_family(plain.env) is not None
    with closing(make_training_envs(prefixed)) as envs, closing(make_training_envs(plain)) as expected:
        assert envs.unwrapped.simulator == expected.unwrapped.simulator


def test_list_accepts_a_prefixed_id(explore):
    assert explore("list --env gymnasium:CartPole-v1") == explore("list --env CartPole-v1")


def test_a_numeric_mission_reaches_the_policy():
    env = make_env(
        make_config("MiniGrid-Fetch-5x5-N2-v0", env_wrapper="minigrid.wrappers.DictObservationSpaceWrapper"), True
    )
    observations = [env.reset(seed=seed)[0] for seed in range(5)]
    assert all(observation in env.observation_space for observation in observations)
    assert len({observation["mission"].tobytes() for observation in observations}) > 1
