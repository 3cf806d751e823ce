"""Shared constants, factories and assertions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.vec_env import DummyVecEnv

from explore_wrappers import IntrinsicReward, Transitions, add_bonus
from explore_wrappers.bonuses import BONUSES, find_bonus
from explore_wrappers.features.batching import Batcher
from explore_wrappers.intrinsic import get_bonus_options
from explore_wrappers.transitions import map_arrays
from tests.doubles import VECTOR_SPACE

BONUS_NAMES = list(BONUSES)
COMBINATIONS = {"sum": ["hash", "icm"], "product": ["counts", "rnd"]}
ADAPTERS = ["env", "vec_env", *AutoresetMode]
EXAMPLE_ENV_IDS = {
    "atari": "ALE/Pong-v5",
    "doom": "explore/DoomDense-v0",
    "minatar": "MinAtar/Breakout-v1",
    "minigrid": "MiniGrid-Empty-5x5-v0",
}  # by family
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def get_fast_options(name):
    """Return options with which the bonus trains within a few steps."""
    options = {"bins": 4, "warmup": 4, "sketch_width": 1024, "batch_size": 4, "first_refit": 4, "max_megabytes": 5}
    options["rollout_steps"] = 2
    if name in COMBINATIONS:
        return {"parts": {part: get_fast_options(part) for part in COMBINATIONS[name]}}
    return {key: value for key, value in options.items() if key in get_bonus_options(find_bonus(name))}


def make_bonus(name, observation_space=VECTOR_SPACE, action_space=None, **options):
    action_space = spaces.Discrete(3) if action_space is None else action_space
    return IntrinsicReward(name, observation_space, action_space, **options)


def make_batch(next_obs, obs=None, actions=None, first=False, env_ids=None):
    next_obs = map_arrays(np.asarray, next_obs)
    n = len(next(iter(next_obs.values())) if isinstance(next_obs, dict) else next_obs)
    return Transitions(
        next_obs if obs is None else np.asarray(obs),
        np.zeros(n, int) if actions is None else np.asarray(actions),
        next_obs,
        np.broadcast_to(first, n),
        np.arange(n) if env_ids is None else np.asarray(env_ids),
    )


def make_random_batch(rng, n=3, first=False):
    obs, next_obs = rng.uniform(-1, 1, (2, n, 3)).astype(np.float32)
    return make_batch(next_obs, obs, rng.integers(3, size=n), first)


def attach_bonus(adapter, env_factories, name, **options):
    if adapter == "env":
        return add_bonus(env_factories[0](), name, **options)
    envs = DummyVecEnv(env_factories) if adapter == "vec_env" else SyncVectorEnv(env_factories, autoreset_mode=adapter)
    return add_bonus(envs, name, **options)


def collect_intrinsic_rewards(adapter, envs, steps, act=lambda step: 0):
    """Return each env's first `steps` intrinsic rewards, excluding autoreset steps. `act` takes the step index."""
    n = 1 if adapter == "env" else envs.num_envs
    space = envs.single_action_space if isinstance(adapter, AutoresetMode) else envs.action_space
    intrinsic_rewards, resetting = [[] for _ in range(n)], np.zeros(n, bool)
    envs.reset()
    while min(map(len, intrinsic_rewards)) < steps:
        env_actions = [act(len(env_rewards)) for env_rewards in intrinsic_rewards]
        actions = Batcher(space).copy_batch(concatenate(space, env_actions, create_empty_array(space, n)))
        if adapter == "env":
            _, reward, terminated, truncated, info = envs.step(env_actions[0])
            rewards, infos = [reward], [info]
            if terminated or truncated:
                envs.reset()
        elif adapter == "vec_env":
            _, rewards, _, infos = envs.step(actions)
        else:
            _, rewards, terminated, truncated, info = envs.step(actions)
            infos = [{key: info[key][i] for key in ("extrinsic_reward", "intrinsic_reward")} for i in range(n)]
            if adapter == AutoresetMode.DISABLED and (terminated | truncated).any():
                envs.reset(options={"reset_mask": terminated | truncated})
        for env_rewards, reward, info, was_reset in zip(intrinsic_rewards, rewards, infos, resetting, strict=True):
            assert isinstance(info["intrinsic_reward"], float) and isinstance(info["extrinsic_reward"], float)
            np.testing.assert_allclose(reward, info["extrinsic_reward"] + info["intrinsic_reward"], rtol=1e-6)
            if was_reset:
                assert reward == 0
            else:
                env_rewards.append(info["intrinsic_reward"])
        if adapter == AutoresetMode.NEXT_STEP:
            resetting = terminated | truncated
    return np.array([env_rewards[:steps] for env_rewards in intrinsic_rewards])


def assert_same_state(first, second):
    np.testing.assert_equal(_to_plain_data(first), _to_plain_data(second))


def _to_plain_data(state):
    if isinstance(state, dict):
        return {key: _to_plain_data(value) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return [_to_plain_data(value) for value in state]
    return state.numpy(force=True) if hasattr(state, "numpy") else state
